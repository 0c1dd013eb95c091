"""Judges a table's gates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dqengine.checks.gates import Finding, T, Whole
from dqengine.engine.context import Loaded, RuleContext, Tables
from dqengine.engine.plan import Plan, TablePlan
from dqengine.engine.result import GateResult, TableResult, worst
from dqengine.formats.files import InputFile
from dqengine.table import keys
from dqengine.table.clock import Clock
from dqengine.table.column import Column

# A table's figure in its runs that did not fail, oldest first. The figure is a gate's or, if the flag is set, the
# table's own "rows" or "score".
Past = Callable[[str, str, bool], list[float]]


class InMemory:
    """Tables that this process has loaded, each in one part."""

    def __init__(self, own: Loaded, tables: Tables) -> None:
        self.column, self._own, self._tables = RuleContext(own, tables).column, own, tables

    def rows(self, table: str | None) -> int:
        return (self._tables.whole(table) if table else self._own).table.rows

    def of_parts(self, table: str | None, column: str, function: Callable[[Column], T]) -> list[T]:
        return [function(self.column(column, table))]

    def distinct(self, table: str | None, column: str) -> int:
        return keys.count_distinct(found := self.column(column, table), ~found.values.missing)


@dataclass
class _Context:
    table: TablePlan
    whole: Whole
    clock: Clock
    gate: str
    score: float | None
    past: Past

    @property
    def names(self) -> Sequence[str]:
        return self.table.source.names

    @property
    def files(self) -> Sequence[InputFile]:
        return self.table.source.files

    def earlier(self, measure: str) -> list[float]:
        of_table = measure in ("rows", "score")
        return self.past(self.table.name, measure if of_table else self.gate, of_table)


def judge(plan: Plan, table: TablePlan, whole: Whole, past: Past, result: TableResult) -> None:
    for name, gate in table.spec.gates.items():
        if plan.portion and gate.needs_every_row:
            finding = Finding(None, "a partial run cannot judge it")
        else:
            finding = gate.judge(_Context(table, whole, plan.clock, name, result.score, past))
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
