"""Times whole processes and warm calls."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

ROUNDS, SLOW = 3, 10.0  # a peer that takes more seconds than this runs once


@dataclass
class Run:
    seconds: float
    peak: int | None = None  # bytes
    output: object = None


# Linux counts a parent's memory in the peak of the process that it forks, so a small go-between does the forking.
_GO_BETWEEN = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def process(*command):
    os.sync()  # so that nobody pays for writing out the last run's files
    with tempfile.NamedTemporaryFile("r") as usage:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _GO_BETWEEN, usage.name, *map(str, command)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-2000:]
        seconds, peak = usage.read().split()
    return Run(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024), done.stdout)


def call(function):
    start = time.perf_counter()
    output = function()
    return Run(time.perf_counter() - start, None, output)


def fastest(runs):
    return min(runs, key=lambda run: run.seconds)
