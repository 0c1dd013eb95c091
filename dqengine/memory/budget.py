"""A run's memory limit, and how it is shared out."""

import contextlib
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dqengine import heap, parallel, trace
from dqengine.errors import FileError, RulesetError
from dqengine.memory import allocator, arenas, scratch
from dqengine.memory.machine import available
from dqengine.parallel import once

if TYPE_CHECKING:
    import psutil

MB = 1 << 20
LEAST_LIMIT = 256 * MB
LIBRARIES = 160 * MB  # the interpreter and the libraries, before any data
_LONG = 3 * MB
_SURELY_FREE = 64 * MB  # a small job need not find out what is available
_THREAD = 128 * MB
_FASTEST = 3e10  # bytes a second at which pages can be mapped

_current: ContextVar["Budget | None"] = ContextVar("budget", default=None)
_looking_up = ContextVar("looking_up", default=False)
_for_a_block = ContextVar("for_a_block", default=False)
_running: list["Budget"] = []


class Shares(NamedTuple):
    """How full the heap may be for an array to go there. The rest of the room is for the pages of temporary files."""

    long: int
    searched: int  # for one that is searched at random
    short: int  # for a block's

    @classmethod
    def of(cls, room: int) -> "Shares":
        long = max(0.3 * room, 0.65 * room - 700 * MB)
        return cls(int(long), int(max(0.5 * room, long + 0.1 * room)), int(max(0.6 * room, long + 0.15 * room)))


class Budget:
    def __init__(self, limit: int | None, temp: Path | None) -> None:
        self.given, self.temp = limit, temp
        self.peak_before, self._evicted_to = trace.peak_bytes(), 0
        self.foreign = 0  # what the process holds besides, which does not count against the limit
        self.cleanup = contextlib.ExitStack()
        self.database: Any = None
        self.one_query = threading.Lock()  # DuckDB's share is for one at a time

    @once
    def limit(self) -> int:
        if self.given:
            return self.given
        ours = LIBRARIES + allocator.held()
        self.foreign = max(0, self.resident() - ours)
        return max(LEAST_LIMIT, available() * 9 // 10 + ours)

    @property
    def room(self) -> int:
        return self.limit - LIBRARIES

    @property
    def most_threads(self) -> int:
        return max(1, round(self.room / _THREAD))

    @property
    def for_queries(self) -> int:
        return max(48 * MB, Shares.of(self.room).searched + self.room // 20 - allocator.held())

    @once
    def folder(self) -> Path | None:
        """None where there is nowhere to write, and nobody asked for a limit."""
        try:
            return self.cleanup.enter_context(scratch.folder(self.temp))
        except FileError:
            if self.given:
                raise
            return None

    def place(self, size: int) -> int:
        shares = Shares.of(self.room)
        allocator.ask_past(Shares.of(min(budget.room for budget in (self, *_running))).long)
        is_short = size < _LONG or _for_a_block.get()
        share = shares.short if is_short else shares.searched if _looking_up.get() else shares.long
        if allocator.held() + size <= share:
            return 0
        try:
            placed = arenas.place(size, self.temp)
        except OSError as error:
            if self.given:
                raise scratch.unusable(self.temp, error.strerror) from None
            return 0  # nobody asked for a limit, and the heap may yet hold it
        _ = self._watcher
        if self._make_way(size) < size >= _LONG:
            heap.trim()
        return placed

    @once
    def _watcher(self) -> threading.Thread:
        thread = threading.Thread(target=self._watch, name="dqengine-memory", daemon=True)
        thread.start()
        return thread

    @once
    def _process(self) -> "psutil.Process":
        import psutil

        return psutil.Process()

    def resident(self) -> int:
        return self._process.memory_info().rss

    def _make_way(self, size: int) -> int:
        """Pages of the temporary files count as ours while they are mapped, so they are let go near the limit.

        Returns how much was spare.
        """
        resident = self.resident()
        spare = self.limit + self.foreign - max(56 * MB, min(self.room // 6, 512 * MB)) - resident
        if spare < size and resident + size > self._evicted_to + 16 * MB:  # less would only be fetched again
            arenas.evict()
            self._evicted_to = self.resident()
        self._evicted_to = min(self._evicted_to, resident)
        return spare

    def _watch(self) -> None:
        while self in _running:
            time.sleep(min(max(self._make_way(0) / _FASTEST, 0.0005), 0.05))
        while arenas.close_unused():  # a result keeps its flags
            time.sleep(1)


@contextlib.contextmanager
def limited(limit: int | None, temp: Path | None = None, whole_process: bool = False) -> Iterator[Budget]:
    """Unless it is for the `whole_process`, the limit leaves out what the process held before."""
    if limit is not None and limit < LEAST_LIMIT:
        raise RulesetError(f"the memory limit must be at least {LEAST_LIMIT // MB}MB")
    if temp is not None and not temp.is_dir():
        raise RulesetError(f"{temp}: is not a folder, so it cannot take temporary data; make it, or name another")
    budget = Budget(limit, temp)
    if limit and not whole_process:
        budget.foreign = max(0, budget.resident() - allocator.held() - LIBRARIES)
    token = _current.set(budget)
    _running.append(budget)
    allocator.ask_past(0 if any(other.given for other in _running) else _SURELY_FREE)
    try:
        threads = budget.most_threads if limit or parallel.threads() > 2 else 2
        with budget.cleanup, parallel.at_most(threads), allocator.placed_by(budget.place):
            yield budget
    finally:
        _running.remove(budget)
        _current.reset(token)
        arenas.close_unused()


def current() -> Budget | None:
    return _current.get()


def fits(size: int) -> bool:
    """Whether this many bytes can be searched at random."""
    budget = _current.get()
    return (
        budget is None
        or size <= _SURELY_FREE // 2
        or size + min(allocator.held(), Shares.of(budget.room).long) <= 0.8 * budget.room
    )


@contextlib.contextmanager
def _meanwhile(variable: ContextVar[bool], value: bool) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def for_lookups(so: bool = True) -> contextlib.AbstractContextManager[None]:
    """Arrays made here will be searched at random, and so have the better claim to the heap."""
    return _meanwhile(_looking_up, so)


def for_a_block() -> contextlib.AbstractContextManager[None]:
    """Arrays made here are soon freed. Were they taken for long ones, the whole table would pass through the disk."""
    return _meanwhile(_for_a_block, True)


def portion(size: int) -> int:
    """The size of a working buffer, which is smaller under a tight limit."""
    budget = _current.get()
    return size if budget is None else min(size, budget.room // 32)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        problem = "the system has no more memory; give a --memory-limit that it can spare"
        raise allocator.refusal() or FileError(problem) from None
