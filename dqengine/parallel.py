"""Spreads work over threads. The kernels, numpy and Arrow all release the GIL."""

import contextlib
import contextvars
import functools
import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

import pyarrow as pa

from dqengine import progress
from dqengine.errors import RulesetError

T = TypeVar("T")
R = TypeVar("R")


_FEW_ROWS = 20_000
_alone = contextvars.ContextVar("alone", default=False)
_most = contextvars.ContextVar("most", default=1 << 16)


def threads() -> int:
    return 1 if _alone.get() else min(pa.cpu_count(), _most.get())


@contextlib.contextmanager
def at_most(count: int) -> Iterator[None]:
    """For this context alone."""
    token = _most.set(min(count, _most.get()))
    try:
        yield
    finally:
        _most.reset(token)


@contextlib.contextmanager
def suited_to(rows: int) -> Iterator[None]:
    """With few rows at a time the work is mostly Python's, and threads would only queue for the GIL."""
    token = _alone.set(rows < _FEW_ROWS)
    try:
        yield
    finally:
        _alone.reset(token)


@contextlib.contextmanager
def limited(count: int | None) -> Iterator[None]:
    """Arrow's setting is the one that we, and DuckDB through us, go by."""
    if count is not None and count < 1:
        raise RulesetError("threads must be at least 1")
    before = pa.cpu_count()
    pa.set_cpu_count(count or before)
    try:
        yield
    finally:
        pa.set_cpu_count(before)


class _Cores:
    """Counts the threads at work besides the first, so that work inside work never takes more than it was given."""

    def __init__(self) -> None:
        self._taken, self._lock = 0, threading.Lock()

    def take(self) -> bool:
        with self._lock:
            free = self._taken < threads() - 1
            self._taken += free
            return free

    def give(self, count: int = 1) -> None:
        with self._lock:
            self._taken -= count

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """While this thread waits."""
        self.give()
        try:
            yield
        finally:
            self.give(-1)


_cores = _Cores()


class Crew:
    """Does jobs on the cores that are free. Its owner joins in when it needs a result."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Future[Any], contextvars.Context, Callable[[], Any]]] = deque()
        self._pending: deque[Future[Any]] = deque()
        # Not a ThreadPoolExecutor, which refuses work once the caller's main thread has ended.
        self._helpers: list[threading.Thread] = []
        self._calls, self._idle = queue.SimpleQueue[bool](), threading.Semaphore(0)

    def __enter__(self) -> "Crew":
        return self

    def __len__(self) -> int:
        return len(self._pending)

    def start(self, jobs: Iterable[Callable[[], Any]]) -> None:
        for job in jobs:
            self._pending.append(future := Future[Any]())
            self._waiting.append((future, contextvars.copy_context(), job))
        self._recruit(len(self._waiting))

    def next_result(self) -> Any:
        future = self._pending.popleft()
        while not future.done() and self._waiting:
            self._recruit(len(self._waiting) - 1)
            self._do_one()
        with contextlib.nullcontext() if future.done() else _cores.lent():
            return future.result()

    def finish(self) -> None:
        while self._pending:
            self.next_result()

    def _recruit(self, most: int) -> None:
        for _ in range(most):
            if not _cores.take():
                return
            if not self._idle.acquire(blocking=False):
                self._helpers.append(threading.Thread(target=self._help, daemon=True))
                self._helpers[-1].start()
            self._calls.put(True)

    def _help(self) -> None:
        while self._calls.get():
            while self._waiting:
                self._do_one()
            self._idle.release()
            _cores.give()

    def _do_one(self) -> None:
        try:
            future, context, job = self._waiting.popleft()
        except IndexError:  # another thread took the last
            return
        try:
            context.run(progress.shown.set, False)
            future.set_result(context.run(job))
        except BaseException as error:
            future.set_exception(error)
            if isinstance(error, KeyboardInterrupt) and threading.current_thread() not in self._helpers:
                raise

    def __exit__(self, *_: object) -> None:
        self._waiting.clear()
        for _helper in self._helpers:
            self._calls.put(False)
        for helper in self._helpers:
            helper.join()


def ordered(work: Callable[[T], R], items: Iterable[T], ahead: int = 3) -> Iterator[R]:
    """Like map, but threaded, with at most `ahead` results a thread waiting to be taken."""
    if threads() == 1:
        yield from map(work, items)
        return
    jobs = (functools.partial(work, item) for item in items)
    with Crew() as crew:
        crew.start(itertools.islice(jobs, ahead * threads()))
        while crew:
            result = crew.next_result()
            crew.start(itertools.islice(jobs, 1))
            yield result


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    listed = list(items)
    return list(ordered(work, listed, len(listed)) if len(listed) > 1 else map(work, listed))


def drain(work: Callable[[T], object], items: Iterable[T]) -> None:
    """For work that is done for its effect."""
    deque(ordered(work, items, ahead=8), maxlen=0)


def in_slices(work: Callable[[slice], R], size: int, step: int = 1 << 16) -> list[R]:
    """For work on one long array. There is always at least one slice."""
    return each(work, (slice(start, start + step) for start in range(0, max(size, 1), step)))


class once(Generic[R]):
    """A cached property that threads wait for. In Python 3.11, functools' one locks every instance at once."""

    def __init__(self, compute: Callable[[Any], R]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> R:
        if instance is None:
            return self  # type: ignore[return-value]
        state = instance.__dict__
        lock = state.setdefault(f"_{self.name}_lock", threading.RLock())
        if not lock.acquire(blocking=False):
            with _cores.lent():
                lock.acquire()
        try:
            if self.name not in state:
                state[self.name] = self.compute(instance)
            return state[self.name]
        finally:
            lock.release()
            if self.name in state:  # a lock would keep its owner from being pickled
                state.pop(f"_{self.name}_lock", None)
