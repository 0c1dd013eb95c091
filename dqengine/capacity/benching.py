"""Measures what a rehearsal cannot show of a machine: its speed beside another's, its cores, and its idle memory."""

import datetime as dt
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dqengine.capacity.calibration import NEW_BYTE, YARDSTICK, Calibration, this_machine, yardstick
from dqengine.capacity.rehearsal import Figures, rehearse
from dqengine.ruleset.model import Ruleset
from dqengine.runtime import memory, parallel, progress
from dqengine.table import arrays
from dqengine.version import __version__

_ROWS_A_SECOND, _MOST_ROWS = 400_000, 10_000_000
_BYTES_A_SECOND = 5e7
_RULES = {
    "Twice": {"unique": "id"},
    "Free": {"range": "price", "min": 1},
    "Loss": {"require": "price > cost / 100"},
    "Mail": {"format": "mail", "is": "email"},
}


def measure(folder: Path, seconds: float) -> Calibration:
    deadline, threads = time.perf_counter() + seconds, parallel.threads()
    job, least = _job(folder / "job", min(_MOST_ROWS, int(seconds * _ROWS_A_SECOND))), _job(folder / "least", 0)
    starts: list[Figures] = []
    touches: list[float] = []
    yardsticks: list[float] = []
    runs: dict[int, list[Figures]] = {1: [], threads: []}
    # All is measured in rounds, so that a slow spell of the machine affects every figure alike.
    while not touches or time.perf_counter() < deadline:
        touches.append(_touch(int(min(seconds * _BYTES_A_SECOND, 1e9, memory.available() / 4))))
        yardsticks.append(yardstick())
        starts.append(rehearse(least))
        for count, done in progress.track(runs.items(), "Measuring", len(runs)):
            done.append(rehearse(job | {"threads": count}))
    # Whatever disturbs a run slows it, so the fastest runs are the ones to compare.
    fixed, one, many = (min(run.total_seconds for run in some) for some in (starts, runs[1], runs[threads]))
    gain = (one - fixed) / max(many - fixed, 0.001)
    start, usual = Figures.median(starts), Figures.median(runs[threads])
    errors = [abs(run.total_seconds / usual.total_seconds - 1) for run in runs[threads]]
    return Calibration(
        dqengine=__version__,
        measured=dt.date.today(),
        machine=this_machine(),
        threads=threads,
        efficiency=round(min(max((gain - 1) / max(threads - 1, 1), 0), 1), 3),
        scatter=round(min(float(np.quantile(errors, 0.9)), 10), 3) if len(errors) > 1 else 0.5,
        start_seconds=round(start.total_seconds, 3),
        base_bytes=start.peak,
        costs={NEW_BYTE: round(statistics.median(touches), 4), YARDSTICK: statistics.median(yardsticks)},
    )


def _touch(size: int) -> float:
    """How many more nanoseconds it takes to touch a byte of long-idle memory than a byte that was just freed."""

    def fill() -> float:
        started = time.perf_counter()
        np.ones(size // 3 + 1, np.uint8)
        return (time.perf_counter() - started) * 1e9 / (size // 3 + 1)

    _recent = np.ones(2 * size // 3, np.uint8)  # this takes what the jobs have freed
    return max(fill() - fill(), 0.001)


def _job(folder: Path, rows: int) -> dict[str, Any]:
    """Write a text file of at least 100 rows. Returns the options of a check that makes a flagged QVD of it."""
    folder.mkdir()
    random, rows, path = np.random.default_rng(1), max(rows, 100), folder / "facts.csv"
    columns = {
        "id": np.arange(rows),
        "price": random.integers(0, rows // 20, rows) / 100,
        "cost": random.integers(0, 5000, rows),
        "mail": arrays.join("person", arrays.to_texts(random.integers(0, rows // 20, rows)), "@example.org"),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return {"ruleset": Ruleset.load({"tables": {"t": {"source": path, "rules": _RULES}}}), "out": folder / "out"}
