"""Gates: rules about a whole table. They flag no rows."""

import abc
import datetime as dt
import statistics
from collections.abc import Sequence
from decimal import Decimal
from typing import ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from pydantic import Field, model_validator

from dqengine.checks.numeric import Bounds, is_number
from dqengine.checks.options import Duration, Margin, Names, Options, Share, Text
from dqengine.checks.rule import Context, Read
from dqengine.checks.timeliness import in_words, is_stale
from dqengine.errors import counted
from dqengine.formats.files import InputFile
from dqengine.table import clock, display, keys
from dqengine.table.column import HIDDEN, folded
from dqengine.table.reading import Need
from dqengine.table.values import Held


class TableContext(Context, Protocol):
    """What a gate is given."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def files(self) -> Sequence[InputFile]: ...

    @property
    def score(self) -> float | None: ...

    def rows(self, table: str | None = None) -> int: ...

    def earlier(self, measure: str) -> list[float]:
        """This figure in the runs that did not fail, oldest first."""


class Finding(NamedTuple):
    holds: bool | None  # None where it cannot be judged
    detail: str
    value: float | None = None


class Gate(Options, abc.ABC):
    kind: ClassVar[str]
    needs_every_row: ClassVar[bool] = True

    description: Text | None = None
    severity: Literal["error", "warn"] = "error"

    @property
    def failing_status(self) -> Literal["FAIL", "WARN"]:
        return "FAIL" if self.severity == "error" else "WARN"

    @property
    def reads(self) -> Sequence[Read]:
        return ()

    @property
    def other(self) -> str | None:
        """Another table that it needs."""
        return None

    @abc.abstractmethod
    def judge(self, context: TableContext) -> Finding: ...

    @abc.abstractmethod
    def requirement(self) -> str: ...


class Fields(Gate):
    kind = "fields"
    needs_every_row = False

    fields: Names
    only: bool = False

    def judge(self, context: TableContext) -> Finding:
        """By exact name, as Qlik's LOAD will look for them."""
        alike = {folded(name): f' (there is "{name}")' for name in context.names}
        faults = [
            f'"{name}" is missing{alike.get(folded(name), "")}' for name in self.fields if name not in context.names
        ]
        faults += [f'"{name}" is not expected' for name in context.names if self.only and name not in self.fields]
        return Finding(not faults, "; ".join(faults) or "all are there", len(faults))

    def requirement(self) -> str:
        return f"it has {'just ' * self.only}the fields {', '.join(self.fields)}"


class Newest(Gate):
    kind = "newest"

    newest: Text
    within: Duration

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(self.newest, Need.DATE)]

    def judge(self, context: TableContext) -> Finding:
        """A date after today is a slip, and must not make old data look new."""
        column = context.column(self.newest)
        days = column.measured.numbers
        past = (column.counts > 0) & clock.is_day(days) & (days < np.floor(clock.day_number(context.clock.now)) + 1)
        if not past.any():
            return Finding(False, "it has no date up to today")
        holds = bool((past & ~is_stale(column, self.within, context.clock)).any())
        newest, hidden = float(days[past].max()), column.sensitive
        return Finding(holds, f"the newest is {_spelled(newest, True, hidden)}", None if hidden else newest)

    def requirement(self) -> str:
        return f"the newest {self.newest} is no older than {in_words(self.within)}"


class FileAge(Gate):
    kind = "file_age"
    needs_every_row = False

    file_age: Duration

    def judge(self, context: TableContext) -> Finding:
        if not context.files:
            return Finding(None, "the source is not a file")
        age = context.clock.now.timestamp() - max(file.modified for file in context.files)
        span = in_words(dt.timedelta(seconds=round(max(age, 0))))
        return Finding(age <= self.file_age.total_seconds(), f"it was written {span} ago", age)

    def requirement(self) -> str:
        return f"the newest file is no older than {in_words(self.file_age)}"


class _Figure(NamedTuple):
    value: float | None
    rounding: float = 0  # how far adding doubles in another order could move it
    passed_over: int = 0


class Measure(Gate, Bounds):
    kind = "measure"

    measure: Literal["rows", "score", "sum", "mean", "min", "max", "distinct", "missing"]
    of: Text | None = None
    equals: Text | None = None
    column: Text | None = None
    within: Margin | None = None
    change: Margin | None = None
    drop: Share | None = None
    runs: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if (self.of is None) != (self.measure in ("rows", "score")):
            raise ValueError("rows and score take no column; the other measures need of: COLUMN")
        if not (self.bounds or self.equals or self._looks_back):
            raise ValueError("give bounds, equals: TABLE, change or drop")
        if self.bounds:
            self.check_bounds()
        if self.of_dates and self.measure not in ("min", "max", "mean"):
            raise ValueError(f"{self.measure} is not a date")
        if not self.equals and (self.column or self.within is not None):
            raise ValueError("column and within go with equals: TABLE")
        if self.equals and (self.measure == "score" or (self.column and not self.of)):
            raise ValueError("only the rows, or a column's figure, can be held against another table's")
        return self

    @property
    def _looks_back(self) -> bool:
        return self.change is not None or self.drop is not None

    @property
    def other(self) -> str | None:
        return self.equals

    @property
    def reads(self) -> Sequence[Read]:
        if self.of is None:
            return ()
        need = Need.TEXT if self.measure in ("distinct", "missing") else Need.DATE if self.of_dates else Need.NUMBER
        theirs = [Read(self.column or self.of, need, self.equals, "column")] if self.equals else []
        return [Read(self.of, need, key="of"), *theirs]

    def judge(self, context: TableContext) -> Finding:
        ours = self._figure(context, self.of, None)
        if ours.value is None:
            return Finding(False, "there is nothing to measure")
        column = context.column(self.of) if self.of and self.measure not in ("distinct", "missing") else None
        revealing = [column] if column and self.measure in ("min", "max") else []  # such a figure is someone's value
        revealing += [context.column(self.column or c.name, self.equals) for c in revealing if self.equals]
        hidden = any(c.sensitive for c in revealing)
        as_date = column is not None and self.measure != "sum" and (self.of_dates or column.is_date(column.measured))
        tests, details = [], [f"it is {_spelled(ours.value, as_date, hidden)}"]
        if self.bounds:
            limits = (float(bound) for bound in self.bounds.values() if isinstance(bound, Decimal))
            value = next((limit for limit in limits if abs(limit - ours.value) <= ours.rounding), ours.value)
            tests.append(bool(self.inside(Held(np.array([float(value)])), context.clock.zone)[0]))
        if self.equals:
            theirs = self._figure(context, self.column or self.of, self.equals)
            slack = ours.rounding + theirs.rounding
            tests.append(theirs.value is not None and _near(ours.value, theirs.value, self.within, slack))
            details.append(f"in {self.equals} {_spelled(theirs.value, as_date, hidden)}")
        if self._looks_back:
            if earlier := context.earlier(self.measure)[-self.runs :]:
                usual = statistics.fmean(earlier)
                tests.append(self.change is None or _near(ours.value, usual, self.change, ours.rounding))
                tests.append(
                    self.drop is None or usual - ours.value <= float(self.drop) * abs(usual) + abs(usual) * 1e-15
                )
                details.append(f"was {_spelled(usual, as_date, hidden)}")
            else:
                details.append("there is no earlier run to compare")
        detail = ", and ".join(details)
        if ours.passed_over:
            detail += f"; {counted(ours.passed_over, 'value')} left out as not numeric"
        return Finding(all(tests) if tests else None, detail, None if hidden else ours.value)

    def _figure(self, context: TableContext, name: str | None, table: str | None) -> _Figure:
        if name is None:
            return _Figure(context.rows(table) if self.measure == "rows" else context.score)
        column = context.column(name, table)
        missing = column.values.missing
        if self.measure == "distinct":
            return _Figure(keys.count_distinct(column, ~missing))
        if self.measure == "missing":
            return _Figure(column.rows_with(missing) / column.rows if column.rows else None)
        held = is_number(column) & (column.counts > 0)
        numbers, counts, others = column.measured.numbers[held], column.counts[held], column.rows_with(~held & ~missing)
        if not len(numbers):
            return _Figure(0 if self.measure == "sum" else None, 0, others)
        if self.measure in ("min", "max"):
            return _Figure(float(getattr(numbers, self.measure)()), 0, others)
        terms = numbers * counts / (counts.sum(dtype=np.int64) if self.measure == "mean" else 1)
        return _Figure(float(terms.sum()), float(np.abs(terms).sum()) * 2.0**-51, others)

    def requirement(self) -> str:
        demands = [f"is {self.in_words()}"] if self.bounds else []
        demands += (
            [f"equals that of {self.equals}" + (f" within {self.within}" if self.within else "")] if self.equals else []
        )
        demands += [f"changes by at most {self.change}"] if self.change is not None else []
        demands += [f"drops by at most {(self.drop * 100).normalize():f}%"] if self.drop is not None else []
        name = {"rows": "row count", "distinct": "distinct count", "missing": "missing share"}.get(
            self.measure, self.measure
        )
        return f"the {name}{f' of {self.of}' if self.of else ''} {' and '.join(demands)}"


def _near(value: float, reference: float, margin: str | None, rounding: float) -> bool:
    allowed = float(Decimal((margin or "0").removesuffix("%")))
    if margin and margin.endswith("%"):
        allowed = allowed * abs(reference) / 100
    return abs(value - reference) <= allowed + rounding + (allowed and 2.0**-52 * max(abs(value), abs(reference)))


def _spelled(value: float | None, as_date: bool, hidden: bool) -> str:
    if hidden:
        return HIDDEN
    if value is not None and as_date and clock.is_day(np.array(value)):
        return display.iso(np.array([value]))[0].as_py()
    return "nothing" if value is None else f"{value:,.15g}"
