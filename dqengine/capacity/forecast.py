"""What `plan` says of a job. These models are also the format of its JSON."""

import datetime as dt
import math
from collections.abc import Iterator

from dqengine.engine.result import Model
from dqengine.errors import counted
from dqengine.runtime import terminal

DOING = {
    "start": "starting",
    "open": "opening the files",
    "read": "reading",
    "values": "keys and queries",
    "rows": "rules and gates",
    "write": "writing",
    "certify": "certifying",
    "finish": "the history and the reports",
}


class StageForecast(Model):
    seconds: float
    peak_bytes: int


class TableForecast(Model):
    rows: int
    seconds: float
    peak_bytes: int
    output_bytes: int
    stages: dict[str, StageForecast]


class Forecast(Model):
    version: int = 1
    seconds: float
    seconds_range: tuple[float, float]
    seconds_after_idle: float
    peak_bytes: int
    peak_bytes_range: tuple[int, int]
    output_bytes: int
    start_seconds: float  # all that belongs to no table: starting, opening the files, the scores and the report
    rows: int
    rows_rehearsed: int
    scale: float
    threads: int
    tables: dict[str, TableForecast]
    dominant: str
    fits: bool
    problems: list[str]
    most_rows: int | None = None  # the most that fit; None if no window or memory was given
    months_left: float | None = None
    breaks_on: dt.date | None = None
    runs_used: int = 0
    notes: list[str]

    def __str__(self) -> str:
        return terminal.lines(list(self._lines()))

    def _lines(self) -> Iterator[str]:
        (low, high), rest = self.seconds_range, span(self.start_seconds)
        yield f"{counted(self.rows, 'row')} on {counted(self.threads, 'thread')}"
        yield f"  time    {span(self.seconds)} ({span(low)} to {span(high)}), of which {rest} to start and finish"
        yield f"  memory  {size(self.peak_bytes)} ({' to '.join(map(size, self.peak_bytes_range))})"
        if self.output_bytes:
            yield f"  output  {size(self.output_bytes)}"
        for name, table in self.tables.items():
            yield ""
            yield f"{name}: {counted(table.rows, 'row')}"
            for stage, found in table.stages.items():
                yield f"  {DOING[stage]:<26}{span(found.seconds):>10}{size(found.peak_bytes):>11}"
        yield ""
        yield f"Most time goes to {self.dominant}."
        if self.most_rows is not None:
            yield f"It does not fit: {'; '.join(self.problems)}." if self.problems else "It fits."
            yield f"The most that fit is about {counted(self.most_rows, 'row')}."
        if self.breaks_on and self.fits:
            yield f"Growth ends that in {self.months_left:.1f} months, about {self.breaks_on:%Y-%m}."
        yield from (f"note: {note}" for note in self.notes)


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def size(count: float) -> str:
    power = min(4, max(1, int(math.log(max(count, 1), 1024))))
    return f"{count / 1024**power:,.{1 if power > 2 else 0}f} {'KMGT'[power - 1]}B"
