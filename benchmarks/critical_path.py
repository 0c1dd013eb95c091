"""Measures how much of a job no number of cores could shorten: `python benchmarks/critical_path.py check RULESET ...`

The job is told that it has many cores, and so divides its work as it would on a server. But all of it runs on one
thread, where each piece can be timed exactly. A piece's clock begins at that of the code that started it, and code that
takes a result first waits for it. The last clock is then the longest chain of steps that depend on each other.
"""

import contextlib
import io
import itertools
import json
import os
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from dqengine import cli
from dqengine.runtime import heap, parallel
from dqengine.table.tallies import Tally

CORES, ROUNDS = 32, 3


class Step(NamedTuple):
    end: float = 0.0
    place: str = ""
    before: "Step | None" = None


class Clock:
    def __init__(self):
        self.last, self.work, self._since = Step(), 0.0, time.thread_time()

    def lap(self, place=None):
        """End the present step. The time of this bookkeeping is left out."""
        seconds = time.thread_time() - self._since
        self.work += seconds
        self.last = Step(self.last.end + seconds, place or _caller(), self.last)
        self._since = time.thread_time()
        return self.last

    def wait_for(self, step):
        self.last = max(self.lap(), step, key=lambda one: one.end)

    def path(self):
        """The seconds of the critical path, by the place where each step ended."""
        places, step = Counter(), self.last
        while step.before:
            places[step.place] += step.end - step.before.end
            step = step.before
        return places


def _caller():
    frame, names = sys._getframe(2), []
    while frame and len(names) < 3:
        file = frame.f_code.co_filename
        if file not in (__file__, parallel.__file__) and "dqengine" in file and "site-packages" not in file:
            names.append(f"{Path(file).stem}.{frame.f_code.co_name}:{frame.f_lineno}")
        frame = frame.f_back
    return " < ".join(names)


@contextlib.contextmanager
def following():
    clock, start, next_result, get = Clock(), parallel.Crew.start, parallel.Crew.next_result, parallel.once.__get__

    def timed(job, begun):
        named, held = getattr(job, "func", job), [job]

        def run():
            owner, clock.last = clock.lap(), begun
            result = held.pop()()  # so that freeing what the job holds is its own work, as it is on a thread
            ended, clock.last = clock.lap(f"the end of {getattr(named, '__qualname__', named)}"), owner
            return result, ended

        return run

    def take(crew):
        result, ended = next_result(crew)
        clock.wait_for(ended)
        return result

    def shared(once, instance, owner=None):
        """Whoever reads a value that is computed once must wait until it is there."""
        if instance is None:
            return once
        state, mark = vars(instance), f"_{once.name}_ready"
        if once.name not in state:
            clock.lap()
            get(once, instance)
            state[mark] = clock.lap(f"the end of {once.compute.__qualname__}")
        elif mark in state and state[mark].end > clock.last.end:
            clock.wait_for(state[mark])
        return state[once.name]

    def in_turn(function, resource):
        """Calls for the same resource cannot overlap."""
        free = {}

        def call(*arguments):
            clock.wait_for(free.get(key := resource(*arguments), Step()))
            result = function(*arguments)
            free[key] = clock.lap(f"{function.__qualname__}, in turn")
            return result

        return call

    calls = itertools.count()
    with (
        # Linux lets one thread at a time write to a file.
        mock.patch.object(os, "pwrite", in_turn(os.pwrite, lambda file, *_: os.fstat(file).st_ino)),
        mock.patch.object(Tally, "add", in_turn(Tally.add, lambda t, _: (id(t), next(calls) % len(t._shares)))),
        mock.patch.object(parallel._Cores, "take", lambda _: False),
        mock.patch.object(
            parallel.Crew, "start", lambda crew, jobs: start(crew, (timed(j, clock.lap()) for j in jobs))
        ),
        mock.patch.object(parallel.Crew, "next_result", take),
        mock.patch.object(parallel.once, "__get__", shared),
        mock.patch.object(parallel.once, "__set__", lambda o, on, v: vars(on).update({o.name: v}), create=True),
    ):
        yield clock
        clock.lap("the end of the job")


def measure(arguments):
    """A first run is not measured, so that start-up is left out. The `--out` folder is deleted before each other."""
    heap.tune()
    arguments = [*arguments, "--threads", str(CORES)]
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main([*arguments[:-1], "2"])
        clocks = []
        for _ in range(ROUNDS):
            if "--out" in arguments:
                shutil.rmtree(arguments[arguments.index("--out") + 1])
            with following() as clock:
                assert cli.main(arguments) in (0, 1)
            clocks.append(clock)
    clock = min(clocks, key=lambda one: one.work)
    return {"work": clock.work, "path": clock.last.end, "places": dict(clock.path().most_common(25))}


if __name__ == "__main__":
    found = measure(sys.argv[1:])
    for place, seconds in found.pop("places").items():
        print(f"{1000 * seconds:7.1f} ms  {place}", file=sys.stderr)
    print(json.dumps(found | {"share": found["path"] / found["work"]}))
