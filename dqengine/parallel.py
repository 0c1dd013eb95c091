"""Spreads work over threads. The kernels, numpy and Arrow all release the GIL."""

import contextlib
import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import pyarrow as pa

from dqengine import progress
from dqengine.errors import RulesetError

T = TypeVar("T")
R = TypeVar("R")


_FEW_ROWS = 20_000
_alone = contextvars.ContextVar("alone", default=False)


def threads() -> int:
    return 1 if _alone.get() else pa.cpu_count()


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


def _in_worker(work: Callable[[T], R], item: T) -> R:
    progress.shown.set(False)
    return work(item)


def ordered(work: Callable[[T], R], items: Iterable[T], ahead: int = 2) -> Iterator[R]:
    """Like map, but threaded, with at most `ahead` results a thread waiting to be taken."""
    if threads() == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads())
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(contextvars.copy_context().run, _in_worker, work, item))
            if len(pending) >= ahead * threads():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    listed = list(items)
    return list(ordered(work, listed, len(listed)) if len(listed) > 1 else map(work, listed))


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
        with state.setdefault(f"_{self.name}_lock", threading.RLock()):
            if self.name not in state:
                state[self.name] = self.compute(instance)
            return state[self.name]
