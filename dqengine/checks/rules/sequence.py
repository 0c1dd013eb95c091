"""Gaps in a run of numbers or dates."""

import datetime as dt
from collections import abc
from typing import Annotated, Any

import numpy as np

from dqengine.checks import options
from dqengine.checks.check import Context, Read
from dqengine.checks.options import Names, Text
from dqengine.checks.rule import SKIP, Judge, RuleContext, TableRule, Verdicts, by_value, rows_where
from dqengine.checks.sequences.labels import gathered, of_rows
from dqengine.checks.sequences.places import Places, dated, numbered
from dqengine.checks.sequences.runs import Gaps, Summary
from dqengine.errors import counted
from dqengine.runtime.models import PlainValidator
from dqengine.table.column import Column
from dqengine.table.reading import Need

_PERIODS = ("day", "weekday", "week", "month", "year")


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
            return dated(column, self.step)
        return dated(column, "day") if column.is_date(column.measured) else numbered(column)

    @property
    def _stride(self) -> int:
        return self.step if isinstance(self.step, int) else 1

    def summarise(self, context: Context) -> Summary:
        column, *by = (context.column(read.column) for read in self.reads)
        (places, valid, series), among = self._places(column), rows_where(context, self.when)
        if by:
            own, labels = of_rows(column, by, series)
            places, members = gathered(places, own), gathered(valid, own) & (True if among is None else among)
        else:  # then each value need be placed only once
            labels, members = [series], valid & (column.held if among is None else column.count_afresh(among) > 0)
        return Summary.of(places, labels, members, self._stride)

    def merge(self, summaries: abc.Sequence[Summary]) -> Gaps:
        return Summary.merged(summaries, self._stride).gaps(self._stride)

    def judge(self, context: RuleContext) -> Judge:
        (column, *by), gaps = [context.column(read.column) for read in self.reads], context.found()
        places, valid, series = self._places(column)
        if context.is_partial:
            judge = by_value(column, np.where(valid, SKIP, self.verdicts(~valid, column.values.missing)))
            judge.notes.append("a partial run cannot tell a gap from a row that it left out")
            return judge
        follows = np.zeros(column.rows if by else len(valid), np.bool_)
        if len(gaps.after):
            follows = valid & gaps.may_precede(places)
            follows = column.by_row(follows) if by else follows
        if len(items := np.flatnonzero(follows)):
            if by:
                own, labels = of_rows(column.select(items), [each.select(items) for each in by], series)
            else:
                own, labels = items, [series.at(items)]
            follows[items] = gaps.precede(places[own], labels)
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

    def requirement(self) -> str:
        return f"{self.sequence} follows on without a gap" + (f" for its {' + '.join(self.by)}" if self.by else "")
