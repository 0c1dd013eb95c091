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
# Given a limit, it has the kernel refuse more private memory, and kills a process whose resident memory passes it.
_GO_BETWEEN = """
import os, resource, sys, time
_, report, limit, *command = sys.argv
if limit := int(limit):
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
start, child = time.perf_counter(), os.posix_spawnp(command[0], command, os.environ)
while not (ended := os.wait4(child, os.WNOHANG if limit else 0))[0]:
    if int(open(f"/proc/{child}/statm").read().split()[1]) * resource.getpagesize() > limit:
        os.kill(child, 9)
    time.sleep(0.01)
print(time.perf_counter() - start, ended[2].ru_maxrss, file=open(report, "w"))
sys.exit(os.waitstatus_to_exitcode(ended[1]))
"""


def process(*command, held_to=None):
    os.sync()  # so that nobody pays for writing out the last run's files
    with tempfile.NamedTemporaryFile("r") as usage:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _GO_BETWEEN, usage.name, str(held_to or 0), *map(str, command)],
            capture_output=True,
            text=True,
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
