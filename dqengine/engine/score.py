"""Scores, gates and samples."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import get_args

from dqengine import parallel
from dqengine.checks.rule import Dimension
from dqengine.engine.outcome import Outcome, union
from dqengine.engine.result import Hazard, RuleResult, Sample, Status, TableResult, worst
from dqengine.errors import counted
from dqengine.expr import hazards
from dqengine.ruleset.model import TableSpec
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.column import Column

SAMPLES = 10
_SAMPLE_LENGTH = 200


def issues(outcomes: Sequence[Outcome], rows: int) -> Array:
    return union((outcome.issues for outcome in outcomes if outcome.issues is not None), rows)


def score(spec: TableSpec, rows: int, outcomes: Sequence[Outcome]) -> TableResult:
    def share_clean(these: Sequence[Outcome]) -> float | None:
        return (rows - arrays.count_bits(issues(these, rows))) / rows if rows else None

    samples = _Samples(outcomes)
    rules, gates = {}, []
    for outcome in outcomes:
        failed, against = arrays.count_bits(outcome.flag), arrays.count_bits(outcome.gated)
        status: Status = "PASS"
        if (limit := _tolerated(outcome, spec, rows)) is not None and against > limit:
            status = "FAIL" if outcome.severity == "error" else "WARN"
            gates.append(
                f"{outcome.name} fails {counted(against, 'row')} and tolerates {f'{limit:,}' if limit else 'none'}"
            )
        rules[outcome.name] = RuleResult(
            status=status,
            failed=failed,
            passed=rows - failed - outcome.skipped,
            skipped=outcome.skipped,
            dimension=outcome.dimension,
            severity=outcome.severity,
            description=outcome.description,
            failing_keys=outcome.failing_keys,
            samples=samples.of(outcome, outcome.flag),
            hazards={
                kind: Hazard(
                    rows=arrays.count_bits(bitmap),
                    cure=hazards.CURES[kind.rpartition(" ")[2]],
                    samples=samples.of(outcome, bitmap),
                )
                for kind, bitmap in outcome.hazards.items()
            },
            notes=outcome.notes,
        )
    with_issues = arrays.count_bits(issues(outcomes, rows))
    table_gates = _table_gates(spec, rows, with_issues)
    by_dimension = {name: [o for o in outcomes if o.dimension == name] for name in get_args(Dimension)}
    return TableResult(
        status=worst([*(rule.status for rule in rules.values()), "FAIL" if table_gates else "PASS"]),
        rows=rows,
        rows_with_issues=with_issues,
        score=share_clean(outcomes),
        dimensions={name: share_clean(these) for name, these in by_dimension.items() if these},
        rules=rules,
        failed_gates=table_gates + gates,
    )


def _tolerated(outcome: Outcome, spec: TableSpec, rows: int) -> int | None:
    """None for a rule that acts only through the score."""
    if outcome.tolerate is None:
        return None if spec.min_score is not None and outcome.severity == "error" else 0
    return int(outcome.tolerate * rows) if isinstance(outcome.tolerate, Decimal) else outcome.tolerate


def _table_gates(spec: TableSpec, rows: int, with_issues: int) -> list[str]:
    gates = []
    if rows < spec.rows.min:
        gates.append(f"it has {counted(rows, 'row')}, fewer than {spec.rows.min:,}" if rows else "it has no rows")
    if spec.rows.max is not None and rows > spec.rows.max:
        gates.append(f"it has {counted(rows, 'row')}, more than {spec.rows.max:,}")
    if spec.min_score is not None and rows - with_issues < spec.min_score * rows:
        gates.append(f"its score is below min_score, {(spec.min_score * 100).normalize():f}%")
    return gates


class _Samples:
    """The first failing rows' values, fetched once a column however many rules show it."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        wanted: dict[Column, set[int]] = defaultdict(set)
        for outcome in outcomes:
            for bitmap in (outcome.flag, *outcome.hazards.values()):
                rows = arrays.first_bits(bitmap, SAMPLES).tolist()
                for column in outcome.columns if rows else ():
                    wanted[column].update(rows)
        self.cells = dict(zip(wanted, parallel.each(lambda c: self._fetch(c, sorted(wanted[c])), wanted), strict=True))

    @staticmethod
    def _fetch(column: Column, rows: list[int]) -> dict[int, str | None]:
        texts = column.values.take(column.codes_at(rows)).spellings.to_pylist()
        return dict(zip(rows, map(shortened, texts), strict=True))

    def of(self, outcome: Outcome, bitmap: Array) -> list[Sample]:
        return [
            Sample(row=row + 1, values={column.name: self.cells[column][row] for column in outcome.columns})
            for row in arrays.first_bits(bitmap, SAMPLES).tolist()
        ]


def shortened(text: str | None) -> str | None:
    return text if text is None or len(text) <= _SAMPLE_LENGTH else text[:_SAMPLE_LENGTH] + "..."
