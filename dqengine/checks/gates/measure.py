"""The gate on one figure of a table, such as its row count or a column's sum."""

import statistics
from collections.abc import Sequence
from decimal import Decimal
from typing import Self

import numpy as np

from dqengine.checks import figures
from dqengine.checks.check import Read
from dqengine.checks.figures import WHOLE
from dqengine.checks.gate import GateContext, GroupedGate, Judgement, spelled
from dqengine.checks.measuring import COUNTS, OF_ROWS, ONE_CELL, Figure, Measurement, Name
from dqengine.checks.options import Margin, Share, Text
from dqengine.checks.rules.numeric import Bounds
from dqengine.errors import Quoting, counted
from dqengine.runtime.models import Field, model_validator
from dqengine.table.reading import Need
from dqengine.table.values import Held

_WORDS = {"rows": "row count", "distinct": "distinct count", "missing": "missing share"}


class Measure(GroupedGate, Bounds):
    kind = "measure"

    measure: Name
    of: Text | None = None
    at: Share | None = None  # which quantile
    where: Text | None = None  # the condition whose share is measured
    equals: Text | None = None
    column: Text | None = None
    within: Margin | None = None
    change: Margin | None = None
    drop: Share | None = None
    runs: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if (self.of is None) != (self.measure in OF_ROWS):
            raise ValueError("rows, score and share take no column; the other measures need of: COLUMN")
        if (self.at is None) == (self.measure == "quantile"):
            raise ValueError("quantile goes with at, as in at: 95%")
        if (self.where is None) == (self.measure == "share"):
            raise ValueError("share goes with where, as in where: Amount = 0")
        if self.measure == "score" and (self.when or self.by):
            raise ValueError("the score is of the whole table; for the scores of groups, give it segment_by")
        if not (self.bounds or self.equals or self._looks_back):
            raise ValueError("give bounds, equals: TABLE, change or drop")
        if self.bounds:
            self.check_bounds()
        if self.of_dates and self.measure not in (*ONE_CELL, "mean"):
            raise ValueError(f"{self.measure} is not a date")
        if not self.equals and (self.column or self.within is not None):
            raise ValueError("column and within go with equals: TABLE")
        if self.equals and (self.measure in ("score", "share") or (self.column and not self.of)):
            raise ValueError("only the rows, or a column's figure, can be held against another table's")
        return self

    @property
    def _looks_back(self) -> bool:
        return self.change is not None or self.drop is not None

    @property
    def others(self) -> dict[str, str]:
        return {self.equals: "equals"} if self.equals else {}

    @property
    def expressions(self) -> list[str]:
        return [*filter(None, [self.where]), *super().expressions]

    @property
    def reads(self) -> Sequence[Read]:
        need = Need.TEXT if self.measure in ("distinct", "missing") else Need.DATE if self.of_dates else Need.NUMBER
        ours = [*([Read(self.of, need, option="of")] if self.of else []), *super().reads]
        theirs = [Read(self.column or self.of, need, self.equals, "column")] if self.of else []
        theirs += [Read(self.by, Need.TEXT, self.equals, "by")] if self.by else []
        return ours + theirs if self.equals else ours

    def judge(self, context: GateContext) -> Judgement:
        at = float(0.5 if self.at is None else self.at)
        measurement = Measurement(self.measure, self.of, self.by, self.when, self.where, at, self.of_dates)
        if self.measure == "score":
            rows = context.table.rows
            ours = {WHOLE: Figure((rows - context.rows_with_issues) / rows if rows else None)}
        else:
            ours = measurement.take(context.table)
        theirs = {}
        if self.equals:  # `when` chooses among our own rows only
            theirs = measurement._replace(of=self.column or self.of, when=None).take(context.other(self.equals))
        is_tables_own = self.measure in ("rows", "score") and not (self.when or self.by)
        earlier = (
            context.earlier(self.runs, self.measure if is_tables_own else None) if self._looks_back or self.by else []
        )
        vanished = figures.absent(earlier[-1:], ours)
        nothing = Figure(0 if self.measure in COUNTS else None)
        ours |= dict.fromkeys(figures.absent([vanished, theirs], ours), nothing)

        other = {group.identity: figure for group, figure in theirs.items()}
        pasts = [{group.identity: value for group, value in run.items()} for run in earlier]
        groups = {}
        for group, figure in ours.items():
            past = [run[group.identity] for run in pasts if group.identity in run]
            groups[group] = self._judge(figure, other.get(group.identity, nothing), past, context.clock.zone)
        for group in vanished:  # it has no figure to remember, and bounds on a mean say nothing of its absence
            holds = groups[group].holds if self.measure in COUNTS or group.identity in other else None
            groups[group] = Judgement(False if self._looks_back else holds, "it has no rows")
        return self.over_groups(groups, vanished)

    def _judge(self, ours: Figure, theirs: Figure, past: list[float], zone: str) -> Judgement:
        if ours.value is None:
            return Judgement(False, "there is nothing to measure")
        hidden = ours.sensitive or theirs.sensitive  # the sum of one row is someone's value too
        as_date = self.measure in (*ONE_CELL, "mean") and (self.of_dates or ours.is_date)
        tests, details = [], [f"it is {spelled(ours.value, as_date, hidden)}"]
        if self.bounds:
            limits = (float(bound) for bound in self.bounds.values() if isinstance(bound, Decimal))
            value = next((limit for limit in limits if abs(limit - ours.value) <= ours.rounding), ours.value)
            tests.append(bool(self.inside(Held(np.array([float(value)])), zone)[0]))
        if self.equals:
            slack = ours.rounding + theirs.rounding
            tests.append(theirs.value is not None and _near(ours.value, theirs.value, self.within, slack))
            details.append(f"in {self.equals} {spelled(theirs.value, as_date, hidden)}")
        if self._looks_back and past:
            usual = statistics.fmean(past)
            tests.append(self.change is None or _near(ours.value, usual, self.change, ours.rounding))
            tests.append(self.drop is None or usual - ours.value <= float(self.drop) * abs(usual) + abs(usual) * 1e-15)
            details.append(f"was {spelled(usual, as_date, hidden)}")
        elif self._looks_back:
            details.append("there is no earlier run to compare")
        detail = ", and ".join(details)
        if ours.passed_over:
            detail += f"; {counted(ours.passed_over, 'value')} left out as not numeric"
        if self.measure in ONE_CELL:
            detail = Quoting(detail, details[-1] if not tests else "it is" if all(tests) else "it is not")
        return Judgement(all(tests) if tests else None, detail, ours.value, hidden)

    def requirement(self) -> str:
        demands = [f"is {self.in_words()}"] if self.bounds else []
        if self.equals:
            demands.append(f"equals that of {self.equals}" + (f" within {self.within}" if self.within else ""))
        demands += [f"changes by at most {self.change}"] if self.change is not None else []
        demands += [f"drops by at most {_percent(self.drop)}"] if self.drop is not None else []
        name = _WORDS.get(self.measure, self.measure) if self.at is None else f"{_percent(self.at)} quantile"
        subject = f" of {self.of}" if self.of else f" of rows where {self.where}" if self.where else ""
        return f"the {name}{subject} {' and '.join(demands)}"


def _percent(share: Decimal) -> str:
    return f"{(share * 100).normalize():f}%"


def _near(value: float, reference: float, margin: str | None, rounding: float) -> bool:
    allowed = float(Decimal((margin or "0").removesuffix("%")))
    if margin and margin.endswith("%"):
        allowed = allowed * abs(reference) / 100
    return abs(value - reference) <= allowed + rounding + (allowed and 2.0**-52 * max(abs(value), abs(reference)))
