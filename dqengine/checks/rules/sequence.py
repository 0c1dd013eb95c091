"""Gaps in a run of numbers or dates."""

import datetime as dt
from collections import abc
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from dqengine.checks import options
from dqengine.checks.check import Context, Read, Work
from dqengine.checks.options import Names, Text
from dqengine.checks.rule import SKIP, Judge, RuleContext, TableRule, Verdicts, by_value, rows_where
from dqengine.checks.rules.numeric import is_number
from dqengine.errors import counted
from dqengine.runtime.models import PlainValidator
from dqengine.table import arrays, clock, equality, keys
from dqengine.table.arrays import Array, Mask
from dqengine.table.column import Column
from dqengine.table.keys import MISSING
from dqengine.table.reading import Need
from dqengine.table.values import Held, Joined, Values

_PERIODS = ("day", "weekday", "week", "month", "year")
_NUMBERED = r"^(?P<series>.*?)(?P<number>\d{1,18})$"


def _step(given: Any) -> int | str | dt.timedelta:
    if (text := str(given).strip()) in _PERIODS:
        return text
    try:
        step = int(text) if text.isdecimal() and len(text) < 19 else options.duration(given)
    except ValueError:
        step = 0
    if not step:
        raise ValueError(f'"{given}" is no step; give a whole number, a time such as 15m, or {", ".join(_PERIODS)}')
    return step


Step = Annotated[int | str | dt.timedelta, PlainValidator(_step, json_schema_input_type=int | str)]


class Places(NamedTuple):
    """Where each of a column's values lies in its sequence."""

    places: Array  # whole numbers
    valid: Mask
    series: Values | None = None  # where values are codes such as INV-0042, the text before the number


def _numbered(column: Column) -> Places:
    values = column.measured
    valid, places = is_number(column) & (values.numbers == np.floor(values.numbers)), np.zeros(values.size, np.int64)
    places[valid], valid[valid.copy()] = values.integers(valid)
    if not values.has_words:
        return Places(places, valid)
    words = values.text_only
    texts = arrays.those(values.texts, words)

    def part_of(name: str) -> arrays.Texts:
        return arrays.built(lambda part: pc.struct_field(pc.extract_regex(texts[part], _NUMBERED), name), len(texts))

    digits = part_of("number")
    valid[words] = arrays.present(digits)
    places[words] = arrays.computed(lambda part: pc.cast(digits[part], "int64").fill_null(0).to_numpy(), len(digits))
    return Places(places, valid, Held(texts=arrays.put(arrays.no_texts(values.size), words, part_of("series"))))


def _dated(column: Column, step: str | dt.timedelta) -> Places:
    values = column.dated
    valid = clock.is_day(values.numbers)
    days = np.where(valid, values.numbers, 0)
    if isinstance(step, dt.timedelta):
        if values.utc is not None and step < dt.timedelta(days=1):  # a change of the clocks is then no gap
            days = np.where(np.isnan(values.utc), days, values.utc)
        return Places(clock.to_micros(days) // max(1, step // dt.timedelta(microseconds=1)), valid)
    dates = (np.floor(days) - clock.UNIX_EPOCH).astype(np.int64).view("datetime64[D]")
    if step == "weekday":  # Saturday and Sunday count as the Friday before
        return Places(np.busday_count(np.datetime64(0, "D"), dates + 1), valid)
    if step == "week":  # numpy's weeks begin on Thursday, and ours on Monday
        dates = dates + 3
    return Places(dates.astype(f"datetime64[{step[0].upper()}]").view(np.int64), valid)


class Runs(NamedTuple):
    """The stretches that have no gap. There is one for each group, and one more for each gap."""

    labels: list[Values]  # each run's series, then its value in each column of `by`
    starts: Array
    ends: Array


class Gaps(NamedTuple):
    labels: list[Values]
    after: Array  # the first place after each gap
    lacking: int  # how many places they hold in all


def _in_order(groups: Array, places: Array) -> tuple[Array, Array]:
    low, span = int(places.min()), int(places.max()) - int(places.min()) + 1
    if (int(groups.max()) + 1) * span >= 2**62:
        order = np.lexsort((places, groups))
        return groups[order], places[order]
    both = groups * np.int64(span)  # one number that holds both sorts many times as fast
    both += places - low
    both.sort()
    return both // span, both % span + low


def _joined(groups: Array, starts: Array, ends: Array, step: int) -> tuple[Array, Array, Array]:
    """Joins the runs that touch. Returns, in order, an index into the arguments for each run's group, and its ends."""
    if not len(groups):
        return arrays.NO_INTS, starts, ends
    member = np.zeros(int(groups.max()) + 1, np.int64)
    member[groups] = np.arange(len(groups))
    ordered, firsts = _in_order(groups, starts)
    lasts = firsts if ends is starts else _in_order(groups, ends)[1]
    rises = (firsts[1:] > lasts[:-1]) & ((firsts[1:] - lasts[:-1]).view(np.uint64) > step)
    breaks = np.flatnonzero(rises | (ordered[1:] != ordered[:-1]))
    heads = np.append(0, breaks + 1)
    return member[ordered[heads]], firsts[heads], lasts[np.append(breaks, -1)]


def _groups(parts: list[Array], size: int) -> Array:
    """A small number for each item, which is equal where all its identities are."""
    if len(parts) < 2:
        return parts[0] - MISSING if parts else np.zeros(size, np.int32)
    return equality.repeats(keys.as_one(parts)).firsts(size)


class Sequence(TableRule):
    kind = "sequence"
    usual_dimension = "completeness"

    sequence: Text
    by: Names | None = None
    step: Step | None = None

    @property
    def reads(self) -> abc.Sequence[Read]:
        need = Need.DATE if isinstance(self.step, str | dt.timedelta) else Need.NUMBER
        return [Read(self.sequence, need), *(Read(name, Need.VALUE, option="by") for name in self.by or ())]

    def _places(self, column: Column) -> Places:
        if isinstance(self.step, str | dt.timedelta):
            return _dated(column, self.step)
        return _dated(column, "day") if column.is_date(column.measured) else _numbered(column)

    @property
    def _stride(self) -> int:
        return self.step if isinstance(self.step, int) else 1

    def summarise(self, context: Context) -> Runs:
        column, *by = (context.column(read.column) for read in self.reads)
        (places, valid, series), among = self._places(column), rows_where(context, self.when)
        if by:
            members = column.by_row(valid) if among is None else column.by_row(valid) & among
            own, *codes = (each.row_codes()[members] for each in (column, *by))
        else:  # then each value need be placed only once
            own, codes = np.flatnonzero(valid & (column.held if among is None else column.count_afresh(among) > 0)), []
        parts = [keys.identities(series)[own]] if series else []
        parts += [keys.identities(each.values)[at] for each, at in zip(by, codes, strict=True)]
        held = places[own]
        member, starts, ends = _joined(_groups(parts, len(own)), held, held, self._stride)
        labels = [series.take(own[member]) if series else Held(texts=arrays.no_texts(len(member)))]
        return Runs(labels + [each.values.take(at[member]) for each, at in zip(by, codes, strict=True)], starts, ends)

    def merge(self, summaries: abc.Sequence[Runs]) -> Gaps:
        labels = [Joined(parts) for parts in zip(*(runs.labels for runs in summaries), strict=True)]
        starts, ends = np.concatenate([runs.starts for runs in summaries]), np.concatenate([r.ends for r in summaries])
        member, starts, ends = _joined(
            _groups(list(map(keys.identities, labels)), len(starts)), starts, ends, self._stride
        )
        gaps = np.flatnonzero(member[1:] == member[:-1])
        lacking = ((starts[gaps + 1] - ends[gaps]).view(np.uint64) - 1) // self._stride
        return Gaps([label.take(member[gaps]) for label in labels], starts[gaps + 1], int(lacking.sum()))

    def judge(self, context: RuleContext) -> Judge:
        (column, *by), gaps = [context.column(read.column) for read in self.reads], context.found()
        (places, valid, series), ends = self._places(column), np.unique(gaps.after)
        if context.is_partial:
            judge = by_value(column, np.where(valid, SKIP, self.verdicts(~valid, column.values.missing)))
            judge.notes.append("a partial run cannot tell a gap from a row that it left out")
            return judge
        # Few values come after any gap, so only those are looked up with their groups.
        follows = valid & np.isin(places, ends)
        follows = column.by_row(follows) if by else follows
        if len(items := np.flatnonzero(follows)):
            own, *codes = [each.select(items).row_codes() for each in (column, *by)] if by else [items]
            labels = [series.take(own) if series else Held(texts=arrays.no_texts(len(own)))]
            labels += [each.values.take(at) for each, at in zip(by, codes, strict=True)]
            mine, theirs = zip(*map(keys.shared_identities, labels, gaps.labels), strict=True)
            follows[items] = keys.rows_among(
                [np.searchsorted(ends, places[own]), *mine], [np.searchsorted(ends, gaps.after), *theirs]
            )
        own_verdicts = self.verdicts(~valid if by else ~valid | follows, column.values.missing)
        judge = by_value(column, own_verdicts)
        if by:
            judge = Judge(
                lambda block: Verdicts(column.gather(own_verdicts, block) | follows[block.start : block.stop])
            )
        if count := len(gaps.after):
            judge.notes.append(
                f"it lacks {counted(gaps.lacking, 'value')}, in {counted(count, 'gap')}; the rows just after a gap fail"
            )
        return judge

    def cost(self, work: Work) -> None:
        work.group([self.sequence, *(self.by or ())])
        work.test_values(self.sequence, 30)  # a sort

    def requirement(self) -> str:
        return f"{self.sequence} follows on without a gap" + (f" for its {' + '.join(self.by)}" if self.by else "")
