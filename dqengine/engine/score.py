"""A table's scores, and the status of each rule."""

from collections import Counter
from decimal import Decimal

import numpy as np

from dqengine.checks.options import About
from dqengine.engine.counting import Counts, Groups
from dqengine.engine.result import Count, Segment, Status, TableResult, worst
from dqengine.errors import counted
from dqengine.ruleset.model import MALFORMED_ROW, TableSpec
from dqengine.table.column import HIDDEN

COMMONEST = 5


def score(spec: TableSpec, counts: Counts) -> TableResult:
    rows, failures = counts.rows, []
    statuses: list[Status] = []

    def share_clean(with_issues: int) -> float | None:
        return (rows - with_issues) / rows if rows else None

    for name, rule in counts.rules.items():
        rule.commonest = [Count(value=value, rows=n) for value, n in rule._failing_values.most_common(COMMONEST)]
        rule.tolerated = limit = _tolerated(name, spec, rows)
        if limit is None and rule.lacking:  # the score cannot show rows that are not there
            rule.status = "FAIL"
            statuses.append(rule.status)
            failures.append(f"{name} lacks {counted(rule.lacking, 'row')} of the other table, and tolerates none")
        elif limit is not None and rule._against > limit:
            statuses.append("FAIL" if rule.severity == "error" else "WARN")
            rule.status, most = statuses[-1], f"{limit:,}" if limit else "none"
            lacks = f", lacks {rule.lacking:,} of the other table's," if rule.lacking else ""
            failures.append(f"{name} fails {counted(rule._against - rule.lacking, 'row')}{lacks} and tolerates {most}")
        rule._failing_values = Counter()  # there may be many, and a caller may keep the result
    may_have_shifted = MALFORMED_ROW in counts.rules and any(said.sensitive for said in spec.columns.values())
    return TableResult(
        status=worst(statuses),
        rows=rows,
        rows_with_issues=counts.with_issues,
        score=share_clean(counts.with_issues),
        dimensions={name: share_clean(with_issues) for name, with_issues in counts.by_dimension.items()},
        rules=counts.rules,
        failed_gates=failures,
        superseded=counts.superseded,
        segments=_segments(counts.groups, may_have_shifted) if counts.groups else [],
        notes=counts.notes,
    )


def _tolerated(name: str, spec: TableSpec, rows: int) -> int | None:
    """How many rows may fail a rule. It is None for a rule that acts only through the score."""
    rule = spec.rules.get(name)
    if rule is None or rule.tolerate is None:
        return None if spec.min_score is not None and (rule is None or rule.severity == "error") else 0
    if isinstance(rule.tolerate, About):
        return int(About.limit(float(rule.tolerate), rows))
    return int(rule.tolerate * rows) if isinstance(rule.tolerate, Decimal) else rule.tolerate


def _segments(groups: Groups, may_have_shifted: bool) -> list[Segment]:
    """The worst first. A value that only rows with issues have could be a sensitive cell of a damaged row."""
    column, bad = groups
    rows, missing = column.counts, column.values.missing
    order = np.argsort(-bad / rows, kind="stable")
    shown = np.where(may_have_shifted & (bad == rows)[order], HIDDEN, np.array(column.shown(order), object))
    return [
        Segment(value=None if missing[i] else value, rows=rows[i], rows_with_issues=bad[i], score=1 - bad[i] / rows[i])
        for i, value in zip(order, shown, strict=True)
    ]
