"""Rules that read a column as numbers or dates."""

import datetime as dt
import math
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.checks.check import Read
from dqengine.checks.options import Bound, Options, Text, Texts
from dqengine.checks.rule import Judge, Rule, RuleContext, ValueRule, Verdicts
from dqengine.runtime import parallel
from dqengine.runtime.models import Field, model_validator
from dqengine.table import arrays, clock, display
from dqengine.table.arrays import Array, Mask
from dqengine.table.clock import Clock
from dqengine.table.codes import Block
from dqengine.table.column import Column
from dqengine.table.reading import Need
from dqengine.table.values import DATE, Values
from dqkernels import records

Test = Callable[[Any, Any], Mask]
_TESTS: dict[str, Test] = {"min": operator.ge, "above": operator.gt, "max": operator.le, "below": operator.lt}
_WORDS = {"min": "at least", "above": "above", "max": "at most", "below": "below"}


def is_number(column: Column) -> Mask:
    """A date is a number, as in Qlik, but a stray date among other numbers is a mistake."""
    values = column.measured
    finite = np.isfinite(values.numbers)
    if values.has_dates and not column.is_date(values):
        return finite & ~values.shows(DATE)
    return finite


def compare_times(values: Values, test: Test, moment: dt.datetime) -> Mask:
    """Compare on the wall clock, but in UTC for values with an offset, so that a repeated hour is in order."""
    outcome = test(values.numbers, clock.day_number(moment))
    if values.utc is None or moment.year in (dt.MINYEAR, dt.MAXYEAR):  # where UTC may be outside the calendar
        return outcome
    return np.where(np.isnan(values.utc), outcome, test(values.utc, clock.day_number(moment.astimezone(dt.UTC))))


class Bounds(Options):
    min: Bound | None = None
    above: Bound | None = None
    max: Bound | None = None
    below: Bound | None = None

    @property
    def bounds(self) -> dict[str, Decimal | dt.datetime]:
        return {name: bound for name in _TESTS if (bound := getattr(self, name)) is not None}

    @property
    def of_dates(self) -> bool:
        return any(isinstance(bound, dt.datetime) for bound in self.bounds.values())

    def check_bounds(self) -> None:
        if not self.bounds:
            raise ValueError("give at least one of min, max, above and below")
        if len({type(bound) for bound in self.bounds.values()}) > 1:
            raise ValueError("the bounds must all be numbers, or all dates")
        for both in ({"min", "above"}, {"max", "below"}):
            if both <= self.bounds.keys():
                raise ValueError(f"give {' or '.join(sorted(both))}, not both")
        if len(self.bounds) == 2:
            ends: list[Any] = [
                clock.in_zone(b, "UTC") if isinstance(b, dt.datetime) else b for b in self.bounds.values()
            ]
            if ends[0] > ends[1] or (ends[0] == ends[1] and self.bounds.keys() != {"min", "max"}):
                raise ValueError(f"no value is {self.in_words()}")

    def in_words(self) -> str:
        return " and ".join(f"{_WORDS[name]} {str(b).removesuffix(' 00:00:00')}" for name, b in self.bounds.items())

    def inside(self, values: Values, zone: str) -> Mask:
        inside = np.ones(values.size, np.bool_)
        for name, bound in self.bounds.items():
            if isinstance(bound, dt.datetime):
                inside &= compare_times(values, _TESTS[name], clock.in_zone(bound, zone))
                continue
            holds = _TESTS[name](values.numbers, float(bound))
            if 2**53 <= abs(bound) < 2**63:  # here neighbouring integers share a double
                integers, _ = values.integers(tied := values.numbers == float(bound))
                holds[tied] = _TESTS[name](
                    integers, math.ceil(bound) if name in ("min", "below") else math.floor(bound)
                )
            inside &= holds
        return inside


class Range(ValueRule, Bounds):
    kind = "range"
    usual_dimension = "accuracy"

    range: Text

    @model_validator(mode="after")
    def _possible(self) -> Self:
        self.check_bounds()
        return self

    @property
    def need(self) -> Need:
        return Need.DATE if self.of_dates else Need.NUMBER

    def fails(self, column: Column, now: Clock) -> Mask:
        values = column.dated if self.of_dates else column.measured
        valid = clock.is_day(values.numbers) if self.of_dates else is_number(column)
        return ~(valid & self.inside(values, now.zone))

    def requirement(self) -> str:
        return f"{self.range} is {self.in_words()}"


class Type(ValueRule):
    kind = "type"
    usual_dimension = "validity"

    type: Text
    wanted: Literal["number", "integer", "date", "timestamp", "text"] = Field(alias="is")

    @property
    def need(self) -> Need:
        return {"text": Need.TEXT, "date": Need.DATE, "timestamp": Need.DATE}.get(self.wanted, Need.NUMBER)

    def fails(self, column: Column, now: Clock) -> Mask:
        if self.wanted == "text":
            return column.values.has_number
        numbers = (column.dated if self.need is Need.DATE else column.measured).numbers
        valid = clock.is_day(numbers) if self.need is Need.DATE else is_number(column)
        return ~(valid & (numbers == np.floor(numbers)) if self.wanted in ("integer", "date") else valid)

    def requirement(self) -> str:
        return f"{self.type} is { {'text': '', 'integer': 'an '}.get(self.wanted, 'a ') }{self.wanted}"


class Total(Rule):
    kind = "total"
    usual_dimension = "consistency"

    total: Text
    of: Texts
    within: Decimal = Field(Decimal(0), ge=0, lt=10**30)

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(self.total, Need.NUMBER), *(Read(name, Need.NUMBER, option="of") for name in self.of)]

    def judge(self, context: RuleContext) -> Judge:
        columns = [context.column(read.column) for read in self.reads]
        numbers = parallel.each(_amounts, columns)
        largest = sum(max(0.0, -low, high) for low, high, _ in (column.measured.extent for column in columns))

        def size(codes: list[Array]) -> Array:
            with np.errstate(over="ignore"):
                return np.sum([np.abs(by_value[at]) for by_value, at in zip(numbers, codes, strict=True)], axis=0)

        def verdicts(block: Block) -> Verdicts:
            every = [column.read(block) for column in columns]
            gap = arrays.gather(numbers[0], every[0])
            for by_value, codes in zip(numbers[1:], every[1:], strict=True):
                records.subtract_gathered(by_value, codes, gap)
            sure = np.abs(gap, out=gap) <= float(self.within)
            if largest > _ROOMY:
                sure &= size(every) <= _ROOMY
            result = np.zeros(block.size, np.uint8)
            if len(rows := np.flatnonzero(~sure)):
                some = [codes[rows] for codes in every]
                missing = np.logical_or.reduce([c.values.missing[at] for c, at in zip(columns, some, strict=True)])
                result[rows] = self.verdicts(self._differs(gap[rows], size(some), columns, some), missing)
            return Verdicts(result)

        return Judge(verdicts)

    def _differs(self, gap: Array, size: Array, columns: list[Column], codes: list[Array]) -> Mask:
        """In decimal terms: a gap that the doubles' own rounding explains is none."""
        rounding = size * len(columns) * 2.0**-53
        fails = ~(gap <= float(self.within) + rounding)
        if (unsure := (np.abs(gap - float(self.within)) <= rounding) & (size > _ROOMY) & (size < 2.0**63)).any():
            exact = [_as_decimals(column.measured.take(at[unsure])) for column, at in zip(columns, codes, strict=True)]
            difference = exact[0]
            for amount in exact[1:]:
                difference = pc.subtract(difference, amount).cast(_DECIMAL)
            fails[unsure] = arrays.to_mask(pc.greater(pc.abs(difference), pa.scalar(round(self.within, 12), _DECIMAL)))
        return fails

    def requirement(self) -> str:
        return f"{self.total} is {' + '.join(self.of)}" + (f", within {self.within}" if self.within else "")


_ROOMY = 1e12  # above this, the rounding of a few doubles nears a cent
_DECIMAL = pa.decimal256(60, 25)


def _amounts(column: Column) -> Array:
    valid, values = is_number(column), column.measured
    return values.numbers if np.array_equal(valid, values.has_number) else np.where(valid, values.numbers, np.nan)


def _as_decimals(values: Values) -> pa.Array:
    texts = display.plain(values.numbers)
    if values.long.any():
        texts = arrays.put(texts, values.long, arrays.to_texts(values.integers(values.long)[0]))
    return texts.cast(_DECIMAL, safe=False)
