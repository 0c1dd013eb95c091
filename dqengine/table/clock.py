"""Qlik day numbers, and the time zone that they are in."""

import bisect
import datetime as dt
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np

from dqengine.table.arrays import Array, Mask
from dqkernels import dates

MICROS_A_DAY = dates.MICROS_A_DAY
UNIX_EPOCH = 25569
FIRST_DAY, LAST_DAY = -693593, 2958465  # 0001-01-01 and 9999-12-31
_WEEK = 7 * MICROS_A_DAY


def is_day(numbers: Array) -> Mask:
    return (numbers >= FIRST_DAY) & (numbers < LAST_DAY + 1)


def to_days(micros: Array) -> Array:
    days, rest = np.divmod(micros, MICROS_A_DAY)
    return (days + UNIX_EPOCH) + rest / MICROS_A_DAY


def to_micros(days: Array) -> Array:
    """Microseconds since 1970. A double blurs the last of them, so what is within 5 of a millisecond snaps to it."""
    micros = np.empty(np.shape(days), np.int64)
    dates.to_micros(np.asarray(days, np.float64).ravel(), UNIX_EPOCH, micros.ravel())
    return micros


def day_number(moment: dt.datetime) -> float:
    """The day number of a wall-clock time."""
    micros = (moment.replace(tzinfo=None) - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)
    return float(to_days(np.array([micros]))[0])


def local_days(utc_micros: Array, zone: str) -> Array:
    """Day numbers on the zone's wall clock."""
    moments, offsets = _offsets(np.unique(utc_micros // _WEEK), ZoneInfo(zone))
    period = np.searchsorted(moments, utc_micros, "right") - 1
    days = to_days(utc_micros + offsets[period])
    # When the clocks go back an hour is shown twice. One step of the double keeps its two passes distinct keys.
    set_back = -np.diff(offsets, prepend=offsets[:1])
    return np.where(utc_micros - moments[period] < set_back[period], np.nextafter(days, np.inf), days)


def _offsets(weeks: Array, zone: ZoneInfo) -> tuple[Array, Array]:
    """From when each UTC offset holds, within these weeks. Arrow cannot say: on older Windows it knows no zones."""

    def offset(second: int) -> int:
        within_calendar = min(max(second, -62_135_000_000), 253_402_000_000)
        moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=within_calendar)
        return int((moment.astimezone(zone).utcoffset() or dt.timedelta()).total_seconds())

    changes = []
    for week in np.union1d(weeks - 1, weeks).tolist():
        seconds = range(week * _WEEK // 10**6, (week + 1) * _WEEK // 10**6 + 1)
        changes.append((seconds[0], first := offset(seconds[0])))
        if (last := offset(seconds[-1])) != first:
            changes.append((seconds[bisect.bisect_left(seconds, True, key=lambda s: offset(s) == last)], last))
    moments, offsets = np.array(changes, np.int64).reshape(-1, 2).T * 10**6
    return moments, offsets


@dataclass(frozen=True)
class Clock:
    """A run's fixed now, in the ruleset's zone."""

    now: dt.datetime
    zone: str

    @classmethod
    def at(cls, now: dt.datetime | None = None, zone: str | None = None) -> "Clock":
        if zone is None:
            import tzlocal

            zone = tzlocal.get_localzone_name() or "UTC"
        return cls(in_zone(now or dt.datetime.now(dt.UTC), zone), zone)

    def ago(self, elapsed: dt.timedelta) -> dt.datetime:
        return in_zone(self.now.astimezone(dt.UTC) - elapsed, self.zone)


def in_zone(moment: dt.datetime, zone: str) -> dt.datetime:
    return moment.astimezone(ZoneInfo(zone)) if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
