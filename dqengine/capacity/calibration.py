"""What `bench` measured of a machine. This model is also the format of its file."""

import datetime as dt
import hashlib
import json
import os
import platform
import statistics
import time
import zlib
from pathlib import Path
from typing import Annotated

import numpy as np

from dqengine.engine.result import Model
from dqengine.errors import FileError, RulesetError
from dqengine.io import files
from dqengine.runtime.models import Field, ValidationError

VERSION = 2
NEW_BYTE = "new byte"  # what it costs more to touch a byte of long-idle memory than one that was just freed
YARDSTICK = "yardstick"
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def usual_path() -> Path:
    import platformdirs

    return platformdirs.user_data_path("dqengine", appauthor=False) / "calibration.json"


def this_machine() -> str:
    """A hash, so that a calibration can be passed on without the machine's name."""
    return hashlib.sha256(f"{platform.node()} {os.cpu_count()}".encode()).hexdigest()[:16]


def yardstick() -> float:
    """The nanoseconds that one core takes for some fixed work, by which two machines are compared.

    The work is not the engine's, so that a calibration stays true when the engine gets faster.
    """
    numbers = np.random.default_rng(1).permutation(1 << 22)

    def once() -> float:
        started = time.perf_counter_ns()
        np.bincount(numbers[numbers] & 0xFFFF)
        zlib.compress(numbers[: 1 << 17].data, 1)
        sum(map(len, map(str, range(200_000))))
        return time.perf_counter_ns() - started

    return statistics.median(once() for _ in range(5))


def cores(threads: int, serial: float) -> float:
    """How many cores these threads are worth, by Amdahl's law."""
    return threads / (1 + serial * (threads - 1))


class Calibration(Model):
    version: int = VERSION
    dqengine: str
    measured: dt.date
    machine: str | None = None  # format 1 does not say
    threads: int = Field(ge=1)
    efficiency: float = Field(ge=0, le=1)  # the share of a core that each thread after the first adds
    scatter: float = Field(ge=0, le=10)  # the share by which a job's time varied from run to run
    start_seconds: Positive
    base_bytes: Positive
    costs: dict[str, Positive]  # nanoseconds of one thread; format 1 has no yardstick, and many that are not used

    @property
    def serial(self) -> float | None:
        """The share of a job that only one thread can work on. One core cannot show it."""
        if self.threads == 1:
            return None
        return (self.threads / (1 + (self.threads - 1) * self.efficiency) - 1) / (self.threads - 1)

    def cores(self, threads: int) -> float:
        return cores(threads, self.serial or 0)

    def save(self, path: Path) -> None:
        with files.explained(path.parent, "write there"):
            path.parent.mkdir(parents=True, exist_ok=True)
        with files.create(path) as out:
            out.write(self.to_json().encode())

    @classmethod
    def load(cls, path: Path) -> "Calibration":
        if not path.exists():
            raise RulesetError(f"{path}: there is no calibration; run dqengine bench first")
        try:
            with files.explained(path, "read it"), path.open("rb") as file:
                stored = json.loads(file.read(1 << 20))
            if stored["version"] > VERSION:
                raise FileError(f"{path}: is from a later dqengine; upgrade, or remove it and run dqengine bench")
            return cls.model_validate(stored)
        except (ValidationError, ValueError, KeyError, TypeError, RecursionError):
            raise FileError(f"{path}: is not a calibration, or is damaged; have dqengine bench write another") from None
