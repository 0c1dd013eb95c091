"""Rules about now."""

import datetime as dt
import math
import operator

import numpy as np

from dqengine.checks.options import Duration, Text
from dqengine.checks.rule import ValueRule
from dqengine.checks.rules.numeric import compare_times
from dqengine.table import clock
from dqengine.table.arrays import Mask
from dqengine.table.clock import Clock
from dqengine.table.column import Column
from dqengine.table.reading import Need
from dqengine.table.values import DATE, TIME


def in_words(span: dt.timedelta) -> str:
    return str(span).removesuffix(", 0:00:00")


def is_stale(column: Column, within: dt.timedelta, now: Clock) -> Mask:
    """Dates age by calendar days, and timestamps by elapsed time."""
    values = column.dated
    days = np.floor(values.numbers)
    if column.declared in ("date", "timestamp"):
        timed = np.full(values.size, column.declared == "timestamp")
    else:
        timed = (
            (values.numbers != days) | values.shows(TIME) | ((values.format.type == "TIMESTAMP") & ~values.shows(DATE))
        )
    by_calendar = math.floor(clock.day_number(now.now)) - days > within / dt.timedelta(days=1)
    return np.where(timed, compare_times(values, operator.lt, now.ago(within)), by_calendar) | ~clock.is_day(days)


class Fresh(ValueRule):
    kind = "fresh"
    usual_dimension = "timeliness"

    fresh: Text
    within: Duration

    @property
    def need(self) -> Need:
        return Need.DATE

    def fails(self, column: Column, now: Clock) -> Mask:
        return is_stale(column, self.within, now)

    def requirement(self) -> str:
        return f"{self.fresh} is no older than {in_words(self.within)}"


class NotFuture(ValueRule):
    kind = "not_future"
    usual_dimension = "timeliness"

    not_future: Text

    @property
    def need(self) -> Need:
        return Need.DATE

    def fails(self, column: Column, now: Clock) -> Mask:
        return compare_times(column.dated, operator.gt, now.now) | ~clock.is_day(column.dated.numbers)

    def requirement(self) -> str:
        return f"{self.not_future} is not in the future"
