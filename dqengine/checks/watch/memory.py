"""What is kept of a watched table between runs, and how each run adds to it.

The store holds the memory as it was before the last run, and that run's night apart. The night is only taken in when a
later day's run begins. So a rerun is judged against the same past, and `accept` can still take the night in as normal.
"""

import copy
import dataclasses
import gzip
import zlib
from dataclasses import dataclass, field
from typing import TypeVar

from dqengine.checks.watch.figures import Period, Totals
from dqengine.checks.watch.periods import Calendar, Per
from dqengine.runtime.models import serializer, validator

T = TypeVar("T")

VERSION = 1
WINDOW = 56  # how many earlier periods a period is compared with
MOST_TOTALLED, MOST_COUNTED = 800, 4000  # how many periods keep their totals, and their counts of rows
_RUNS = 28  # how many runs are remembered for how late their data was
RUNS_TO_LEARN = 5
ROWS = ""  # the subject of a finding about the rows. Any other subject is the name of a column.


@dataclass
class Night:
    """What one run measured, and what it made of that."""

    day: int
    fields: list[str]
    rows: dict[int, int]  # by period, up to the run's own
    undated: int = 0
    holds_past: bool = False  # whether the table keeps its earlier periods, unlike a file that holds one day
    periods: dict[int, Period] = field(default_factory=dict)
    totals: dict[str, Totals] = field(default_factory=dict)
    unusual: dict[int, list[str]] = field(default_factory=dict)  # the subjects that departed in each judged period
    faults: list[str] = field(default_factory=list)  # which of "fields", "closed", "undated" and "late" were found
    newest: int | None = None  # the newest period that has come
    reach: dict[str, int] = field(default_factory=dict)  # how many periods back each subject changed
    returned: list[str] = field(default_factory=list)  # subjects that are as they were before they were accepted
    run: str = ""
    failed: bool = False  # whether the table failed, for any reason


@dataclass
class Memory:
    by: str | None = None
    per: Per = "day"
    day: int | None = None  # of the last run that was taken in
    runs: int = 0
    fields: list[str] = field(default_factory=list)
    oldest: int | None = None  # the first period in the table, if the table holds its past
    rolls: bool = False  # whether old periods have been seen to drop out of it
    rows: dict[int, int] = field(default_factory=dict)
    totals: dict[str, Totals] = field(default_factory=dict)
    undated: list[int] = field(default_factory=list)
    periods: dict[int, Period] = field(default_factory=dict)
    unusual: dict[int, list[str]] = field(default_factory=dict)
    unsettled: list[int] = field(default_factory=list)  # periods of a night that failed, which may yet be repaired
    early: dict[int, dict[int, int]] = field(default_factory=dict)  # a period's rows at the ages of 0 and 1
    arrivals: list[tuple[int, int]] = field(default_factory=list)  # a run's own period, and the newest that had come
    reach: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # the run, and how far back it saw changes
    restated: list[str] = field(default_factory=list)  # the subjects whose restatement was once accepted
    accepted: dict[str, list[int]] = field(default_factory=dict)  # the periods with which a new normal began
    pardoned: int | None = None  # the newest period at the time of the last `accept`

    def is_sound(self, period: int, subject: str) -> bool:
        return subject not in self.unusual.get(period, ())

    def with_night(self, night: Night, accepted: bool = False) -> "Memory":
        """The memory after a night. What the night found fault with is left as it was, unless it is accepted."""
        new = copy.deepcopy(dataclasses.replace(self, periods={}, totals={}))
        new.periods, new.totals, new.day, new.runs = dict(self.periods), dict(self.totals), night.day, self.runs + 1
        faults = set() if accepted else {*night.faults}
        if "fields" not in faults and (accepted or not night.failed or not self.fields):
            new.fields = night.fields
        if "undated" not in faults:
            new.undated = [*([] if "undated" in night.faults else self.undated), night.undated][-_RUNS:]
        if night.newest is not None and "late" not in faults:
            arrival = Calendar(self.per).of_day(night.day), night.newest
            new.arrivals = [arrival] * RUNS_TO_LEARN if "late" in night.faults else [*self.arrivals, arrival][-_RUNS:]
        new._take_periods(night, accepted)
        new._take_ledger(night, keeps_closed="closed" in faults)
        if "closed" not in faults:
            for subject, age in night.reach.items():
                # One restatement that is accepted does not make the next one usual. A second does.
                if "closed" not in night.faults or subject in self.restated:
                    new.reach.setdefault(subject, []).append((new.runs, age))
                else:
                    new.restated.append(subject)
        if accepted:
            new._accept(night)
        new._forget()
        return new

    def _take_periods(self, night: Night, accepted: bool) -> None:
        for subject in night.returned:
            for period in self.accepted.pop(subject, []):
                self.unusual.setdefault(period, []).append(subject)
        restated = accepted and "closed" in night.faults
        for period, figures in night.periods.items():
            is_new = period not in self.periods
            if night.failed and not accepted and is_new:
                self.unsettled.append(period)
            elif period in self.unsettled and not night.failed:
                self.unsettled.remove(period)
            if is_new or restated or period in night.unusual:
                self.periods[period] = figures
        for period, subjects in night.unusual.items():
            self.unusual[period] = list(subjects)
        current = Calendar(self.per).of_day(night.day)
        for age in (0, 1):
            if current - age in night.rows:
                self.early.setdefault(current - age, {}).setdefault(age, night.rows[current - age])

    def _take_ledger(self, night: Night, keeps_closed: bool) -> None:
        """Record each period's rows and totals. With `keeps_closed`, the record of the closed periods stands."""
        if not night.holds_past:
            self.rows |= {period: self.periods[period].rows for period in night.periods}
            if not keeps_closed:
                self.oldest, self.totals = None, {}
            return
        oldest = min(night.rows)
        if keeps_closed and self.oldest is not None:
            standing = {period for period in self.rows if period in self.periods or period < max(self.rows)}
            standing -= {period for period, subjects in self.unusual.items() if subjects} | {*self.unsettled}
            self.rows = night.rows | {period: self.rows[period] for period in standing}
            for name, totals in night.totals.items():
                old = self.totals.get(name, totals)
                if old.are_amounts == totals.are_amounts:
                    kept = {period: own for period, own in old.periods.items() if period in standing}
                    self.totals[name] = Totals(old.are_amounts, totals.periods | kept)
            return
        self.rolls |= self.oldest is not None and oldest > self.oldest
        self.rows = {period: rows for period, rows in self.rows.items() if period < oldest} | night.rows
        self.oldest, self.totals = oldest, dict(night.totals)

    def _accept(self, night: Night) -> None:
        """Each subject's new normal begins with its unbroken run of unusual periods up to the newest."""
        judged = sorted(self.periods, reverse=True)
        for subject in self.unusual.get(judged[0], [])[:] if judged else ():
            run = []
            for period in judged:
                if self.is_sound(period, subject):
                    break
                run.append(period)
                self.unusual[period].remove(subject)
            self.accepted[subject] = run[::-1]
        self.unsettled = []
        # The older unusual periods stay out of the usual range, but are no longer held against the table.
        self.pardoned = max([*night.rows, *self.periods], default=None)

    def _forget(self) -> None:
        recent = sorted(self.periods)[-WINDOW:]
        # Some sound periods are kept however long a fault lasts, for otherwise it would become the normal.
        kept = set(recent)
        for subject in self.unusual.get(recent[-1], ()) if recent else ():
            kept.update([period for period in sorted(self.periods) if self.is_sound(period, subject)][-WINDOW // 2 :])
        kept = set(sorted(kept)[-3 * WINDOW :])
        first = min(kept, default=0)
        self.periods = {period: self.periods[period] for period in sorted(kept)}
        self.unusual = _newest({p: some for p, some in self.unusual.items() if some and p >= first}, MOST_TOTALLED)
        self.unsettled = [period for period in self.unsettled if period in kept]
        self.accepted = {subject: run for subject, run in self.accepted.items() if run[0] > first}
        self.early, self.rows = _newest(self.early, _RUNS), _newest(self.rows, MOST_COUNTED)
        self.totals = {
            name: Totals(totals.are_amounts, _newest(totals.periods, MOST_TOTALLED))
            for name, totals in self.totals.items()
            if name in self.fields
        }
        # A run in which changes reached far back is remembered for a year, since some come only at a quarter's end.
        for subject, seen in list(self.reach.items()):
            later = [(run, age) for run, age in seen if run > self.runs - 400]
            self.reach[subject] = [(r, a) for i, (r, a) in enumerate(later) if all(a > b for _, b in later[i + 1 :])]


def _newest(by_period: dict[int, T], most: int) -> dict[int, T]:
    return {period: by_period[period] for period in sorted(by_period)[-most:]}


@dataclass
class Store:
    version: int = VERSION
    memory: Memory = field(default_factory=Memory)
    night: Night | None = None

    @classmethod
    def from_bytes(cls, data: bytes) -> "Store":
        """Raises ValueError, whose message completes a sentence about the file."""
        try:
            text = gzip.decompress(data)
            if (version := validator(_Versioned).validate_json(text).version) == VERSION:
                return validator(Store).validate_json(text)
        except (OSError, EOFError, zlib.error, ValueError):
            raise ValueError("is damaged, or was not written by dqengine") from None
        raise ValueError(f"is of version {version}, which a later release of dqengine wrote")

    def to_bytes(self) -> bytes:
        return gzip.compress(serializer(Store).to_json(self), compresslevel=1, mtime=0)

    def before(self, day: int) -> Memory:
        """The past that a run on this day is judged against."""
        if (night := self.night) is None:
            return self.memory
        # A sound first night is taken in even by a rerun, which would otherwise have no record to go by.
        is_sound = not (night.failed or night.faults or any(night.unusual.values()))
        if night.day < day or (is_sound and night.holds_past and not self.memory.runs):
            return self.memory.with_night(night)
        return self.memory

    def accepted(self) -> "Store":
        return Store(memory=self.memory.with_night(self.night, accepted=True)) if self.night else self

    def hide(self, name: str) -> None:
        """Forget what was stored of a column before it was called sensitive."""
        holders: list[Memory | Night] = [self.memory, self.night] if self.night else [self.memory]
        for holder in holders:
            for period in holder.periods.values():
                if name in period.figures and name not in period.hidden:
                    del period.figures[name], period.common[name]
                    period.below.pop(name, None)
            if name in holder.totals and holder.totals[name].are_amounts:
                del holder.totals[name]


@dataclass
class _Versioned:
    version: int
