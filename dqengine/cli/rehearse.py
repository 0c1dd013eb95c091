"""Run the check that plan sends, and print the time and the memory of each stage.

This is the other end of `capacity.rehearsal`. It is a command so that it starts just as a real check does.
"""

import argparse
import contextlib
import json
import logging
import pickle
import shutil
import sys
import time
from pathlib import Path

from dqengine.runtime import trace


class _Stopwatch(logging.Handler):
    """Gives the time and the memory since the last event to the stage that this event began."""

    def __init__(self) -> None:
        super().__init__()
        self.spent: dict[tuple[str, str], tuple[float, int]] = {}
        self._stage, self._since = ("", "start"), time.perf_counter()

    def emit(self, record: logging.LogRecord) -> None:
        match getattr(record, "qc", None):
            case {"event": "stage", "table": table, "stage": stage}:
                self.begin(table, stage)
            case {"event": "table start", "table": table}:
                self.begin(table, "read")
            case {"event": "table end"}:
                self.begin("", "finish")
            case {"event": "file start"} if self._stage == ("", "start"):
                self.begin("", "open")

    def begin(self, table: str, stage: str) -> None:
        now, (seconds, peak) = time.perf_counter(), self.spent.get(self._stage, (0, 0))
        self.spent[self._stage] = seconds + now - self._since, max(peak, trace.peak_bytes())
        self._stage, self._since = (table, stage), now
        with contextlib.suppress(OSError), open("/proc/self/clear_refs", "r+b", buffering=0) as control:  # noqa: PTH123
            control.write(b"5")  # Linux measures the peak afresh; elsewhere a stage's peak is the highest so far


def declare(parser: argparse.ArgumentParser) -> None:
    """It has no options, because its task comes on the standard input."""


def run(args: argparse.Namespace) -> int:
    from dqengine.api import job
    from dqengine.publish.request import Request

    trace.log.setLevel(logging.DEBUG)
    trace.log.addHandler(watch := _Stopwatch())
    options, copied, has_set = pickle.load(sys.stdin.buffer)
    result = job.perform(Request(**options))
    result.to_json()
    # A miniature may well fail its gates, and would then certify nothing. So that work is done here.
    for path in (options["out"] / name for name in result.outputs):
        if path.stem in copied:
            watch.begin(path.stem, "certify")
            _keep(path, copies=True)
        if has_set:
            watch.begin("", "certify")
            _keep(path, copies=sys.platform == "win32")
    watch.begin("", "end")
    print("\n" + json.dumps([[*stage, *spent] for stage, spent in watch.spent.items()]))
    return 0


def _keep(path: Path, copies: bool) -> None:
    from dqengine.io import files

    files.sync(shutil.copyfile(path, path.parent.parent / "certified") if copies else path)
