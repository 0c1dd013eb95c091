"""Rehearses a job, carries its figures over to the scale and the machine that were asked about, and judges them."""

import datetime as dt
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dqengine.capacity import caveats
from dqengine.capacity.calibration import NEW_BYTE, YARDSTICK, Calibration, cores, this_machine, yardstick
from dqengine.capacity.curve import Curve, with_idle_memory
from dqengine.capacity.forecast import DOING, Forecast, StageForecast, TableForecast, size, span
from dqengine.capacity.miniature import Miniatures
from dqengine.capacity.rehearsal import FINISH, START, Figures, rehearse
from dqengine.engine.plan import Plan
from dqengine.errors import counted
from dqengine.history.runs import History
from dqengine.io import files
from dqengine.io.locations import Location
from dqengine.runtime import parallel, progress

TIME_RANGE, MEMORY_RANGE = 0.35, 0.2
ROUNDS, _PATIENCE = 3, 30  # no further round of rehearsals begins after so many seconds
_USUAL_SERIAL = 0.15  # the share of a job that only one thread can work on, where `bench` has not measured it
_EARLIER_RUNS = 5
_MONTH = 365.25 / 12


@dataclass(frozen=True)
class Question:
    scale: float
    threads: int
    writes: bool
    window: float | None  # seconds
    memory: int | None
    growth: float | None  # the factor by which the data grows in a month
    options: Mapping[str, Any]  # of `validate`: format, split and per_file
    has_workbook: bool
    certified: Location | None  # the folder of the certified set

    @property
    def has_limits(self) -> bool:
        return self.window is not None or self.memory is not None


class Forecaster:
    def __init__(
        self, plan: Plan, question: Question, calibration: Calibration | None, history: History | None, folder: Path
    ) -> None:
        self.plan, self.question, self.calibration, self.has_history = plan, question, calibration, history is not None
        self.threads_here = min(question.threads, parallel.threads())
        self.job = Miniatures(plan, question.scale, question.writes, question.has_limits or self.has_history)
        self.curve = Curve(self._rehearse(folder))
        self.slowness = 1.0  # of the calibrated machine beside this one
        if calibration and calibration.machine != this_machine() and YARDSTICK in calibration.costs:
            self.slowness = calibration.costs[YARDSTICK] / yardstick()
        ratios = list(self._against_runs(history))[-_EARLIER_RUNS:] if history else []
        self.runs = len(ratios)
        self.time_factor, memory_factor = map(statistics.median, zip(*ratios or [(1, 1)], strict=True))
        # A limit may have held a run's peak down, and a calling program may have raised it.
        self.memory_factor = min(max(memory_factor, 0.8), 1.5)

    def _rehearse(self, folder: Path) -> dict[float, Figures]:
        asked, tasks = self.question, dict[float, dict[str, Any]]()
        for number, scale in enumerate(progress.track(self.job.scales, "Sampling", len(self.job.scales))):
            files.make_folder(home := folder / str(number))
            tasks[scale] = {
                **asked.options,
                "ruleset": self.job.write(scale, home),
                "now": self.plan.clock.now,
                "threads": self.threads_here,
                "temp": home,
                "out": home / "out" if asked.writes else None,
                "issues": home / "issues.xlsx" if asked.has_workbook else None,
            }
        copied = list(self.plan.certified) if asked.writes else []
        # These features compare a run with the one before, so the first round only provides that one.
        skipped = asked.writes and any(spec.key or spec.watch for spec in self.plan.checked.values())
        rounds, deadline = list[list[Figures]](), time.perf_counter() + _PATIENCE
        for _ in progress.track(range(ROUNDS + skipped), "Rehearsing", ROUNDS + skipped):
            if len(rounds) <= skipped or time.perf_counter() < deadline:
                rounds.append([rehearse(task, copied, bool(asked.certified)) for task in tasks.values()])
        # A slow run has met idle memory or another program, and extrapolating would multiply that. So the times are
        # those of the fastest run.
        found = (
            replace(Figures.median(runs), seconds=min(runs, key=lambda run: run.total_seconds).seconds)
            for runs in zip(*rounds[skipped:], strict=True)
        )
        return {scale: self._with_full_records(figures, scale) for scale, figures in zip(tasks, found, strict=True)}

    def _with_full_records(self, figures: Figures, scale: float) -> Figures:
        asked, outputs = self.question, dict(figures.outputs)
        for name, sample in self.job.samples.items():
            copies = (asked.options["format"] == "qvd") * (1 + asked.options["split"]) + (name in self.plan.certified)
            if outputs[name]:
                outputs[name] += copies * sample.bytes_saved(scale, max(scale, asked.scale))
        return replace(figures, outputs=outputs)

    def _predicted(self, scale: float, threads: int) -> tuple[Figures, float]:
        """The figures on the calibrated machine, and how many more seconds the job takes there after a pause."""
        figures, calibration = self.curve.at(scale), self.calibration
        serial = _USUAL_SERIAL if calibration is None or calibration.serial is None else calibration.serial
        gain = cores(threads, serial) / cores(self.threads_here, serial)
        seconds = {
            (table, stage): spent * self.slowness / (gain if table and stage != "certify" else 1)
            for (table, stage), spent in figures.seconds.items()
        }
        for name, sample in self.job.samples.items():
            if sample.read_seconds is not None:  # more threads do not hasten such a source
                seconds[name, "read"] = max(seconds.get((name, "read"), 0), sample.read_seconds * scale)
        byte_seconds = calibration.costs.get(NEW_BYTE, 0) / 1e9 if calibration else 0
        return with_idle_memory(replace(figures, seconds=seconds), byte_seconds, cores(threads, serial))

    def _against_runs(self, history: History) -> Iterator[tuple[float, float]]:
        """How each whole run of these tables compared with the prediction for it, oldest first."""
        runs, names = defaultdict(list), self.plan.checked.keys()
        for row in history.of_tables():
            runs[row["RunID"]].append(row)
        threads = self.calibration.threads if self.calibration else parallel.threads()
        for rows in list(runs.values())[-20 * _EARLIER_RUNS :]:
            first, is_whole = rows[0], all(row["TableStatus"] != "ERROR" for row in rows)
            if is_whole and {str(row["Table"]) for row in rows} == names and first["Seconds"] and first["PeakBytes"]:
                then, _ = self._predicted(sum(row["Rows"] for row in rows) / max(self.job.rows, 1), threads)
                # A run records neither its start nor the writing of its scores.
                unseen = then.seconds[START] + self.curve.at(0).seconds[FINISH]
                yield (first["Seconds"] + unseen) / then.total_seconds, first["PeakBytes"] / then.peak

    def _problems(self, figures: Figures) -> Iterator[str]:
        asked = self.question
        seconds, peak = figures.total_seconds * self.time_factor, figures.peak * self.memory_factor
        if asked.window is not None and seconds > asked.window:
            yield f"{span(seconds)} is past the window of {span(asked.window)}"
        if asked.memory is not None and peak > asked.memory:
            yield f"{size(peak)} is more than the memory of {size(asked.memory)}"

    def _largest_scale(self) -> float:
        low, high = -40.0, 40.0  # powers of two
        for _ in range(20):
            middle = (low + high) / 2
            figures, _ = self._predicted(2**middle, self.question.threads)
            low, high = (low, middle) if any(self._problems(figures)) else (middle, high)
        return 2**low

    def forecast(self) -> Forecast:
        asked = self.question
        figures, idle_seconds = self._predicted(asked.scale, asked.threads)
        seconds, peak = figures.total_seconds * self.time_factor, round(figures.peak * self.memory_factor)
        scatter = self.calibration.scatter if self.calibration else 0
        stretch = 1 + max(TIME_RANGE, scatter) + 0.25 * (asked.threads > self.threads_here or self.slowness != 1)
        tables = {name: self._table(name, figures) for name in self.job.samples}
        problems = list(self._problems(figures))
        (table, stage), most = max(figures.seconds.items(), key=lambda pair: pair[1])
        after_idle = seconds + (0 if self.runs else idle_seconds)  # earlier runs include that cost
        forecast = Forecast(
            seconds=round(seconds, 3),
            seconds_range=(round(seconds / stretch, 3), round(after_idle * stretch, 3)),
            seconds_after_idle=round(after_idle, 3),
            peak_bytes=peak,
            peak_bytes_range=(round(peak / (1 + MEMORY_RANGE)), round(peak * (1 + MEMORY_RANGE))),
            output_bytes=round(sum(figures.outputs.values())),
            start_seconds=round(seconds - sum(table.seconds for table in tables.values()), 3),
            rows=round(self.job.rows * asked.scale),
            rows_rehearsed=round(self.job.rows * min(asked.scale, self.job.scales[-1])),
            scale=asked.scale,
            threads=asked.threads,
            tables=tables,
            dominant=f"{DOING[stage]}{table and f' in {table}'} ({most / figures.total_seconds:.0%})",
            fits=not problems,
            problems=problems,
            runs_used=self.runs,
            notes=[],
        )
        if asked.has_limits:
            largest = self._largest_scale()
            forecast.most_rows = int(float(f"{self.job.rows * largest:.3g}"))
            if asked.growth is not None:
                months = max(0, math.log(largest / asked.scale) / math.log(asked.growth))
                forecast.months_left = round(months, 1)
                forecast.breaks_on = self.plan.clock.now.date() + dt.timedelta(min(months, 12_000) * _MONTH)
        forecast.notes = [
            *caveats.of_limits(forecast, asked.window, asked.memory, asked.options["per_file"]),
            *self._adjustments(),
            *caveats.of_job(self.job, forecast, asked.certified),
        ]
        return forecast

    def _table(self, name: str, figures: Figures) -> TableForecast:
        stages = {
            stage: StageForecast(
                seconds=round(spent * self.time_factor, 3),
                peak_bytes=round(figures.peaks.get((table, stage), 0) * self.memory_factor),
            )
            for (table, stage), spent in figures.seconds.items()
            if table == name and (stage != "values" or spent >= 0.0005)  # most jobs settle their keys in the next stage
        }
        return TableForecast(
            rows=round(self.job.samples[name].rows * self.question.scale),
            seconds=round(sum(stage.seconds for stage in stages.values()), 3),
            peak_bytes=max((stage.peak_bytes for stage in stages.values()), default=0),
            output_bytes=round(figures.outputs[name]),
            stages=stages,
        )

    def _adjustments(self) -> Iterator[str]:
        """Notes on how the rehearsal's figures were changed."""
        threads, calibration = self.question.threads, self.calibration
        if self.runs:
            yield f"the times are multiplied by {self.time_factor:.2f}, to match {counted(self.runs, 'earlier run')}"
        elif self.has_history:
            yield "the history has no whole run of these tables to learn from"
        if threads > self.threads_here:
            yield (
                f"{threads} threads are extrapolated from the {self.threads_here} here, "
                "and the memory that the others take is not counted"
            )
        if self.question.has_workbook and self.question.scale > self.job.scales[-1]:
            yield "the workbook is taken to grow with the rows, although its length is limited"
        if calibration is None:
            yield "there is no calibration, so this is for a busy machine like this one; dqengine bench makes one"
        elif YARDSTICK not in calibration.costs:
            yield (
                f"the calibration is of dqengine {calibration.dqengine}, and cannot compare two machines; "
                "the cores are taken to be as fast as those here, until you run dqengine bench again"
            )
        elif self.slowness != 1:
            yield f"the calibration is of another machine, where a core takes {self.slowness:.2f} times as long as here"
