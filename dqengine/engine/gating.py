"""Judges a table's gates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dqengine.checks.gates import Finding
from dqengine.engine.context import Loaded, RuleContext, Tables
from dqengine.engine.result import GateResult, TableResult, worst
from dqengine.formats.files import InputFile

# A table's figure in its runs that did not fail, oldest first. The figure is a gate's or, if the flag is set, the
# table's own "rows" or "score".
Past = Callable[[str, str, bool], list[float]]


@dataclass(kw_only=True)
class _Context(RuleContext):
    gate: str
    score: float | None
    past: Past

    @property
    def names(self) -> Sequence[str]:
        return self.own.plan.source.names

    @property
    def files(self) -> Sequence[InputFile]:
        return self.own.plan.source.files

    def rows(self, table: str | None = None) -> int:
        return (self.tables.whole(table) if table else self.own).table.rows

    def earlier(self, measure: str) -> list[float]:
        of_table = measure in ("rows", "score")
        return self.past(self.own.plan.name, measure if of_table else self.gate, of_table)


def judge(loaded: Loaded, tables: Tables, past: Past, result: TableResult) -> None:
    for name, gate in loaded.plan.spec.gates.items():
        if tables.plan.portion and gate.needs_every_row:
            finding = Finding(None, "a partial run cannot judge it")
        else:
            finding = gate.judge(_Context(loaded, tables, gate=name, score=result.score, past=past))
        result.gates[name] = found = GateResult(
            status="SKIPPED" if finding.holds is None else "PASS" if finding.holds else gate.failing_status,
            severity=gate.severity,
            description=gate.description or gate.requirement(),
            detail=finding.detail,
            value=finding.value,
        )
        if finding.holds is False:
            result.status = worst([result.status, gate.failing_status])
            result.failed_gates.append(f"{name}: expected that {found.description}, but {found.detail}")
