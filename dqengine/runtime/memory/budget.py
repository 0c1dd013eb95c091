"""A run's memory limit, and how it is shared out."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from dqengine.errors import FileError, RulesetError
from dqengine.runtime import forking, heap, parallel, trace
from dqengine.runtime.memory import allocator, arenas, scratch
from dqengine.runtime.memory.machine import available, resident
from dqengine.runtime.parallel import once

MB = 1 << 20
LEAST_LIMIT = 256 * MB
LIBRARIES = 160 * MB  # the interpreter and the libraries, before any data
_LONG = 3 * MB
_SURELY_FREE = 64 * MB  # a small job need not find out what is available
THREAD_BYTES = 128 * MB
_PER_FILE_BYTE, _PER_CELL, _PER_ROW = 4, 16, 32  # a rough guess at the bytes that a run needs for its input
_LOOK_EVERY = 0.002  # seconds between looks at how much the process has grown
_FASTEST = 3e10  # bytes a second at which pages can be mapped

_current: ContextVar["Budget | None"] = ContextVar("budget", default=None)
_looking_up = ContextVar("looking_up", default=False)
_for_a_block = ContextVar("for_a_block", default=False)
_running: set["Budget"] = set()
forking.in_child(_running.clear)


class Shares(NamedTuple):
    """How full the heap may be for an array to go there. The rest of the room is for the pages of temporary files."""

    long: int  # for a long array that is read in order
    searched: int  # for an array that is searched at random
    short: int  # for a short array, or the buffer of one block

    @classmethod
    def of(cls, room: int) -> "Shares":
        long = max(0.3 * room, 0.65 * room - 700 * MB)
        return cls(int(long), int(max(0.5 * room, long + 0.1 * room)), int(max(0.6 * room, long + 0.15 * room)))


class Budget:
    def __init__(self, limit: int | None, temp: Path | None, whole_process: bool) -> None:
        self.given, self.temp = limit, temp
        self.peak_before, self._evicted_to = trace.peak_bytes(), 0
        self._at_start = max(resident(), LIBRARIES)
        # What the process held before the run does not count against the limit.
        self.foreign = 0 if limit and whole_process else max(0, self._at_start - allocator.held() - LIBRARIES)
        self.cleanup = contextlib.ExitStack()
        self.database: Any = None
        self.one_query = threading.Lock()  # DuckDB's share of memory is enough for one query at a time
        self.may_spill = False
        self._expected, self._uncounted, self._next_look = 0, 0, 0.0

    @once
    def limit(self) -> int:
        return self.given or max(LEAST_LIMIT, available() * 9 // 10 + max(LIBRARIES, resident() - self.foreign))

    @property
    def held(self) -> int:
        """The bytes that the run has on the heap, including those from before the allocator began to count."""
        return allocator.held() + (self._uncounted if self.may_spill else self._growth())

    def _growth(self) -> int:
        return max(0, resident() - self._at_start)

    def expect(self, size: int) -> None:
        self._expected += size
        self.prepare_for(self._expected)

    def prepare_for(self, size: int) -> None:
        """Install the allocator if the heap may have no room for this many bytes. Most runs never do."""
        if not self.may_spill and (self.given or size > _SURELY_FREE) and size > Shares.of(self.room).long:
            self._uncounted, self.may_spill = self._growth(), True
            allocator.ask_past(0)
        if self.may_spill and self._can_spill:
            allocator.install()

    def follow_growth(self) -> None:
        """A compressed file or a derived column can need far more than was expected, so we also watch the process."""
        if self.may_spill:
            self.prepare_for(0)
            self.release_pages()
        elif (now := time.monotonic()) > self._next_look:
            self._next_look = now + _LOOK_EVERY
            self.prepare_for(2 * self._growth())

    @property
    def has_spilled(self) -> bool:
        return "_watcher" in vars(self)

    def release_pages(self) -> None:
        """Do the watcher's work in a working thread, because on a busy machine the watcher's turn may come too late."""
        if self.has_spilled:
            self._make_way(0)

    @once
    def _can_spill(self) -> bool:
        try:
            allocator.install()
        except Exception as error:
            trace.event("arrays stay in memory", logging.WARNING, cause=error)
            return False
        return True

    @property
    def room(self) -> int:
        return self.limit - LIBRARIES

    @property
    def most_threads(self) -> int:
        return max(1, round(self.room / THREAD_BYTES))

    @property
    def for_queries(self) -> int:
        return max(48 * MB, Shares.of(self.room).searched + self.room // 20 - self.held)

    @once
    def folder(self) -> Path | None:
        """The run's temporary folder. It is None if none can be made and the user gave no limit."""
        try:
            return self.cleanup.enter_context(scratch.folder(self.temp))
        except FileError:
            if self.given:
                raise
            return None

    def place(self, size: int) -> int:
        shares = Shares.of(self.room)
        allocator.ask_past(Shares.of(min(budget.room for budget in (self, *_running))).long - self._uncounted)
        is_short = size < _LONG or _for_a_block.get()
        share = shares.short if is_short else shares.searched if _looking_up.get() else shares.long
        if self.held + size <= share:
            return 0
        try:
            placed = arenas.place(size, self.temp)
        except OSError as error:
            if self.given:
                raise scratch.unusable(self.temp, error.strerror) from None
            return 0  # the user gave no limit, and the heap may still have room
        _ = self._watcher
        if self._make_way(size) < size >= _LONG:
            heap.trim()
        return placed

    @once
    def _watcher(self) -> threading.Thread:
        thread = threading.Thread(target=self._watch, name="dqengine-memory", daemon=True)
        thread.start()
        return thread

    def _make_way(self, size: int) -> int:
        """Near the limit, release the temporary files' pages, which count as ours. Returns how much was spare."""
        now = resident()
        spare = self.limit + self.foreign - max(56 * MB, min(self.room // 6, 512 * MB)) - now
        if spare < size and now + size > self._evicted_to + 16 * MB:  # releasing fewer is not worth it
            arenas.evict()
            self._evicted_to = resident()
        self._evicted_to = min(self._evicted_to, now)
        return spare

    def _watch(self) -> None:
        while self in _running:
            time.sleep(min(max(self._make_way(0) / _FASTEST, 0.0005), 0.05))
        while arenas.close_unused():  # a result keeps its flag arrays after the run
            time.sleep(1)


@contextlib.contextmanager
def limited(limit: int | None, temp: Path | None = None, whole_process: bool = False) -> Iterator[Budget]:
    """Hold a run to a limit. What the process held before does not count, unless `whole_process` is true."""
    if limit is not None and limit < LEAST_LIMIT:
        raise RulesetError(f"the memory limit must be at least {LEAST_LIMIT // MB}MB")
    if temp is not None and not temp.is_dir():
        raise RulesetError(f"{temp}: is not a folder, so it cannot take temporary data; make it, or name another")
    budget = Budget(limit, temp, whole_process)
    _running.add(budget)
    try:
        with (
            parallel.setting(_current, budget),
            parallel.setting(parallel.between_jobs, budget.follow_growth),
            parallel.at_most(budget.most_threads if limit or parallel.threads() > 2 else 2),
            budget.cleanup,
            allocator.placed_by(budget.place),
        ):
            if whole_process:  # a cluster's tasks are cut to fill a worker's room
                budget.prepare_for(budget.room)
            yield budget
    finally:
        _running.discard(budget)
        arenas.close_unused()


def likely_need(file_bytes: int = 0, rows: int = 0, columns: int = 0) -> int:
    """A rough and generous guess at the memory that the work on this much input takes."""
    return file_bytes * _PER_FILE_BYTE + rows * (_PER_ROW + columns * _PER_CELL)


def expect(file_bytes: int = 0, rows: int = 0, columns: int = 0) -> None:
    """Say how much input is about to be worked on, before its arrays are made."""
    if budget := _current.get():
        budget.expect(likely_need(file_bytes, rows, columns))


def current() -> Budget | None:
    return _current.get()


def fits(size: int) -> bool:
    """Whether this many bytes can be searched at random."""
    if (budget := _current.get()) is None or size <= _SURELY_FREE // 2:
        return True
    budget.prepare_for(size + budget.held)
    return size + min(budget.held, Shares.of(budget.room).long) <= 0.8 * budget.room


def for_lookups(so: bool = True) -> contextlib.AbstractContextManager[None]:
    """Arrays made in this block will be searched at random, so they stay on the heap for longer than others."""
    return parallel.setting(_looking_up, so)


def for_a_block() -> contextlib.AbstractContextManager[None]:
    """Arrays made in this block are soon freed, so they stay on the heap. Otherwise each row would go through disk."""
    return parallel.setting(_for_a_block, True)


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
