"""Runs a check as a process of its own, and gathers what each of its stages took."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from dqengine.errors import FileError

Stage = tuple[str, str]  # the table, which is empty for the work of the whole run, and what is being done
START, FINISH = ("", "start"), ("", "finish")

# The command is not one for users, so only this process knows it.
_PROGRAM = "from dqengine import cli; cli.COMMANDS.append('rehearse'); cli.run()"


@dataclass(frozen=True)
class Figures:
    seconds: Mapping[Stage, float]
    peaks: Mapping[Stage, float]
    outputs: Mapping[str, float]  # the bytes written for each table, and under "" for the scores and the report

    @property
    def total_seconds(self) -> float:
        return sum(self.seconds.values())

    @property
    def peak(self) -> float:
        return max(self.peaks.values())

    @classmethod
    def median(cls, runs: Sequence["Figures"]) -> "Figures":
        def middle(each: Iterable[Mapping[Any, float]]) -> dict[Any, float]:
            each = list(each)
            return {key: statistics.median(one.get(key, 0) for one in each) for key in each[0]}

        return cls(middle(r.seconds for r in runs), middle(r.peaks for r in runs), middle(r.outputs for r in runs))


def rehearse(options: Mapping[str, Any], copied: Sequence[str] = (), has_set: bool = False) -> Figures:
    """`options` are those of `validate`. The `copied` tables have a certified copy, and `has_set` is for the set."""
    quiet = {"DQENGINE_ALERT": "", "OPENLINEAGE_DISABLED": "true"}
    task = cloudpickle.dumps((options, copied, has_set))  # plain pickle could not send a plug-in's function
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-P", "-c", _PROGRAM, "rehearse"],
        input=task,
        capture_output=True,
        env=os.environ | quiet | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    elapsed = time.perf_counter() - started
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().removeprefix("error: ")[-1000:]
        raise FileError(f"the job could not be rehearsed on a sample of its tables: {said or 'it was killed'}")
    stages = json.loads(done.stdout.splitlines()[-1])  # a plug-in may have printed something before it
    seconds = {(table, stage): spent for table, stage, spent, _ in stages}
    seconds[START] += elapsed - sum(seconds.values())
    peaks = {(table, stage): peak for table, stage, _, peak in stages}
    return Figures(seconds, peaks, _outputs(options.get("out"), options["ruleset"].tables, copied))


def _outputs(out: Path | None, tables: Iterable[str], copied: Sequence[str]) -> dict[str, float]:
    owners = {name + part: name for part in ("_clean", "_quarantine", "") for name in tables}
    sizes = dict.fromkeys(["", *tables], 0.0)
    for entry in out.iterdir() if out else ():
        owner = owners.get(entry.name if entry.is_dir() else entry.stem, "")
        size = sum(path.stat().st_size for path in (entry.iterdir() if entry.is_dir() else [entry]))
        sizes[owner] += size * (2 if entry.stem in copied else 1)
    return sizes
