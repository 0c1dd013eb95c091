"""Spreads work over threads. The kernels, numpy and Arrow all release the GIL."""

import contextlib
import contextvars
import functools
import itertools
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

import pyarrow as pa

from dqengine.errors import RulesetError
from dqengine.runtime import forking, progress

T = TypeVar("T")
R = TypeVar("R")


class _Cores:
    """Counts a run's extra threads, so that nested parallel work never uses more cores than the run was given."""

    def __init__(self, count: int | None = None) -> None:
        self.count, self._taken, self._lock = count, 0, threading.Lock()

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
        """Let another thread use this thread's core while it waits."""
        self.give()
        try:
            yield
        finally:
            self.give(-1)


STEP = 1 << 16  # the items in a slice
_FEW_ROWS = 1 << 16
_OUTSIDE_RUNS = _Cores()
_cores = contextvars.ContextVar("cores", default=_OUTSIDE_RUNS)
_alone = contextvars.ContextVar("alone", default=False)
_most = contextvars.ContextVar("most", default=1 << 16)
# This is called before each job, and again when its result is taken.
# The memory limit uses it to follow a run as it grows.
between_jobs = contextvars.ContextVar[Callable[[], None]]("between_jobs", default=lambda: None)
forking.in_child(lambda: vars(_OUTSIDE_RUNS).update(vars(_Cores())))


@contextlib.contextmanager
def setting(variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    """Set a variable for this thread and the jobs that it starts. Other threads do not see it."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def threads() -> int:
    return 1 if _alone.get() else min(_cores.get().count or pa.cpu_count(), _most.get())


def at_most(count: int) -> contextlib.AbstractContextManager[None]:
    return setting(_most, min(count, _most.get()))


def suited_to(rows: int) -> contextlib.AbstractContextManager[None]:
    """With few rows at a time the work is mostly Python's, and threads would only queue for the GIL."""
    return setting(_alone, rows < _FEW_ROWS)


def limited(count: int | None) -> contextlib.AbstractContextManager[None]:
    """Give a run its own count of threads. The default is Arrow's count, which we read and never change."""
    if count is not None and count < 1:
        raise RulesetError("threads must be at least 1")
    return setting(_cores, _Cores(count or _cores.get().count))


def _do(job: Callable[..., R], *arguments: Any) -> R:
    between_jobs.get()()
    return job(*arguments)


class Crew:
    """Runs jobs on the cores that are free. The thread that owns it also runs jobs while it waits for a result."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Future[Any], contextvars.Context, Callable[[], Any]]] = deque()
        self._pending: deque[Future[Any]] = deque()
        # Not a ThreadPoolExecutor, which refuses work once the caller's main thread has ended.
        self._helpers: list[threading.Thread] = []
        self._calls, self._idle = queue.SimpleQueue[bool](), threading.Semaphore(0)
        self._cores = _cores.get()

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
        with contextlib.nullcontext() if future.done() else self._cores.lent():
            result = future.result()
        between_jobs.get()()
        return result

    def finish(self) -> None:
        while self._pending:
            self.next_result()

    def _recruit(self, most: int) -> None:
        for _ in range(most):
            if not self._cores.take():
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
            self._cores.give()

    def _do_one(self) -> None:
        try:
            future, context, job = self._waiting.popleft()
        except IndexError:  # another thread took the last
            return
        try:
            context.run(progress.shown.set, False)
            future.set_result(context.run(_do, job))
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


def ordered(
    work: Callable[[T], R], items: Iterable[T], ahead: int = 3, most: int = sys.maxsize
) -> Generator[R, None, None]:
    """Like map, but threaded. At most `ahead` results for each thread, and `most` in all, wait to be taken."""
    if threads() == 1:
        yield from (_do(work, item) for item in items)
        return
    jobs = (functools.partial(work, item) for item in items)
    with Crew() as crew:
        crew.start(itertools.islice(jobs, min(ahead * threads(), most)))
        while crew:
            result = crew.next_result()
            crew.start(itertools.islice(jobs, 1))
            yield result


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    listed = list(items)
    return list(ordered(work, listed, len(listed)) if len(listed) > 1 else (_do(work, one) for one in listed))


def drain(work: Callable[[T], object], items: Iterable[T], ahead: int = 8) -> None:
    """Do the work on every item, and keep no results."""
    deque(ordered(work, items, ahead), maxlen=0)


def in_slices(work: Callable[[slice], R], size: int) -> list[R]:
    """Do the work on each slice of one long array. There is always at least one slice."""
    return each(work, (slice(start, start + STEP) for start in range(0, max(size, 1), STEP)))


class once(Generic[R]):
    """A cached property that only one thread computes. Unlike functools' own, it has a lock for each instance."""

    def __init__(self, compute: Callable[[Any], R]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> R:
        if instance is None:
            return self  # type: ignore[return-value]
        state = instance.__dict__
        lock = state.setdefault(f"_{self.name}_lock", threading.RLock())
        if not lock.acquire(blocking=False):
            with _cores.get().lent():
                lock.acquire()
        try:
            if self.name not in state:
                state[self.name] = self.compute(instance)
            return state[self.name]
        finally:
            lock.release()
            if self.name in state:  # a lock would keep its owner from being pickled
                state.pop(f"_{self.name}_lock", None)
