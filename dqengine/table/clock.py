"""Qlik day numbers, and the time zone that they are in."""

import datetime as dt
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.table.arrays import Array, Mask

MICROS_A_DAY = 86_400_000_000
UNIX_EPOCH = 25569
FIRST_DAY, LAST_DAY = -693593, 2958465  # 0001-01-01 and 9999-12-31
_HOUR = 3_600_000_000


def is_day(numbers: Array) -> Mask:
    return (numbers >= FIRST_DAY) & (numbers < LAST_DAY + 1)


def to_days(micros: Array) -> Array:
    days, rest = np.divmod(micros, MICROS_A_DAY)
    return (days + UNIX_EPOCH) + rest / MICROS_A_DAY


def to_micros(days: Array) -> Array:
    """Microseconds since 1970. A double blurs the last of them, so what is within 5 of a millisecond snaps to it."""
    whole = np.floor(days)
    rest = (days - whole) * MICROS_A_DAY
    millis = np.rint(rest / 1000) * 1000
    blur = np.maximum(5, np.spacing(np.abs(days)) * MICROS_A_DAY)
    rest = np.where(np.abs(rest - millis) <= blur, millis, np.rint(rest))
    return (whole.astype(np.int64) - UNIX_EPOCH) * MICROS_A_DAY + rest.astype(np.int64)


def day_number(moment: dt.datetime) -> float:
    """The day number of a wall-clock time."""
    micros = (moment.replace(tzinfo=None) - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)
    return float(to_days(np.array([micros]))[0])


def local_days(utc_micros: Array, zone: str) -> Array:
    """Day numbers on the zone's wall clock."""

    def wall(micros: Array) -> Array:
        return pc.local_timestamp(pa.array(micros).view(pa.timestamp("us", zone))).view(pa.int64()).to_numpy()

    micros = wall(utc_micros)
    days = to_days(micros)
    # When the clocks go back an hour is shown twice. One step of the double keeps its two passes distinct keys.
    return np.where(wall(utc_micros - _HOUR) == micros, np.nextafter(days, np.inf), days)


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
