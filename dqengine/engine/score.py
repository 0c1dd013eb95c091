"""Scores, gates and samples."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import get_args

import numpy as np

from dqengine import parallel
from dqengine.checks.rule import Dimension
from dqengine.engine.context import Loaded
from dqengine.engine.outcome import Outcome, union
from dqengine.engine.result import Count, Hazard, RuleResult, Sample, Segment, Status, TableResult, worst
from dqengine.errors import RulesetError, counted
from dqengine.expr import hazards
from dqengine.ruleset.model import TableSpec
from dqengine.table import arrays, keys
from dqengine.table.arrays import Array
from dqengine.table.codes import Block
from dqengine.table.column import HIDDEN, Column

SAMPLES = 10
MAX_SEGMENTS = 10_000
_COMMONEST = 5


def issues(outcomes: Sequence[Outcome], rows: int) -> Array:
    return union((outcome.issues for outcome in outcomes if outcome.issues is not None), rows)


def score(loaded: Loaded, outcomes: Sequence[Outcome], partial: bool) -> TableResult:
    spec, rows = loaded.plan.spec, loaded.table.rows

    def share_clean(these: Sequence[Outcome]) -> float | None:
        return (rows - arrays.count_bits(issues(these, rows))) / rows if rows else None

    samples = _Samples(loaded, outcomes)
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
            commonest=[] if loaded.table.malformed and loaded.has_secrets else _commonest(outcome),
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
    table_gates = _table_gates(spec, rows, with_issues, partial)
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


def _table_gates(spec: TableSpec, rows: int, with_issues: int, partial: bool) -> list[str]:
    gates = []
    if rows < spec.rows.min and not (partial and rows):
        gates.append(f"it has {counted(rows, 'row')}, fewer than {spec.rows.min:,}" if rows else "it has no rows")
    if spec.rows.max is not None and rows > spec.rows.max and not partial:
        gates.append(f"it has {counted(rows, 'row')}, more than {spec.rows.max:,}")
    if spec.min_score is not None and rows - with_issues < spec.min_score * rows:
        gates.append(f"its score is below min_score, {(spec.min_score * 100).normalize():f}%")
    return gates


def _commonest(outcome: Outcome) -> list[Count]:
    if not outcome.failing_codes or (column := outcome.columns[0]).sensitive:
        return []
    codes, counts = keys.merge_equal(
        column.values, *np.unique(np.concatenate(outcome.failing_codes), return_counts=True)
    )
    top = np.argsort(-counts, kind="stable")[:_COMMONEST]
    return [
        Count(value=value, rows=rows)
        for value, rows in zip(column.shown(codes[top]), counts[top].tolist(), strict=True)
    ]


def segments(column: Column, issues: Array) -> list[Segment]:
    """The worst first."""
    failing = column.select(np.flatnonzero(arrays.unpack(issues, column.rows))).counts
    groups = keys.identities(column.values) + 1
    rows, bad = (np.bincount(groups, counts, 1).astype(np.int64) for counts in (column.counts, failing))
    held = np.flatnonzero(rows)
    if len(held) > MAX_SEGMENTS:
        raise RulesetError(f'segment_by: "{column.name}" has {len(held):,} values, past the limit of {MAX_SEGMENTS:,}')
    held = held[np.argsort(-bad[held] / rows[held], kind="stable")]
    return [
        Segment(
            value=value if group else None,
            rows=rows[group],
            rows_with_issues=bad[group],
            score=1 - bad[group] / rows[group],
        )
        for group, value in zip(held, column.shown(np.maximum(held - 1, 0)), strict=True)
    ]


class _Samples:
    """The first failing rows' values, fetched once a column however many rules show it."""

    def __init__(self, loaded: Loaded, outcomes: Sequence[Outcome]) -> None:
        self.loaded = loaded
        wanted: dict[Column, set[int]] = defaultdict(set)
        for outcome in outcomes:
            for bitmap in (outcome.flag, *outcome.hazards.values()):
                rows = arrays.first_bits(bitmap, SAMPLES).tolist()
                for column in outcome.columns if rows else ():
                    wanted[column].update(rows)
        self.cells = dict(zip(wanted, parallel.each(lambda c: self._fetch(c, sorted(wanted[c])), wanted), strict=True))

    def _fetch(self, column: Column, rows: list[int]) -> dict[int, str | None]:
        cells = dict(zip(rows, column.shown(column.codes.at(np.array(rows), Block(0, 0))), strict=True))
        if (odd := self.loaded.table.malformed) and self.loaded.has_secrets and column.name in self.loaded.columns:
            cells |= dict.fromkeys(np.intersect1d(rows, odd.rows).tolist(), HIDDEN)  # its cells may have shifted
        return cells

    def of(self, outcome: Outcome, bitmap: Array) -> list[Sample]:
        source_rows = self.loaded.source_rows
        return [
            Sample(
                row=(row if source_rows is None else source_rows[row]) + 1,
                values={column.name: self.cells[column][row] for column in outcome.columns},
            )
            for row in arrays.first_bits(bitmap, SAMPLES).tolist()
        ]
