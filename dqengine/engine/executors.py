"""Where tasks run."""

import contextlib
import functools
import time
import types
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from dqengine.errors import DQError, FileError, RulesetError
from dqengine.runtime import heap, memory, parallel
from dqengine.runtime.memory.budget import LEAST_LIMIT, LIBRARIES
from dqengine.runtime.memory.machine import resident
from dqengine.version import __version__

T = TypeVar("T")

CONNECT_SECONDS, IDLE_SECONDS = 10, 120  # how long to wait for the scheduler, and for a cluster with no workers
MOST_ROOM = 2 << 30  # a larger task would only take longer to retry
_TASKS_SHARE, _MOST_SHARED = 0.6, 4 << 30  # of memory, for the tasks that run side by side in this process
_SENT_TOGETHER = 16  # tasks; each message costs the scheduler several milliseconds
_WORKERS_SHARE = 0.65  # Dask pauses a worker at 0.8 of its memory


class Executor(Protocol):
    @property
    def room(self) -> int:
        """The memory that one task can count on."""

    def run(self, tasks: Sequence[Callable[[], T]], size: int, rows: int) -> Generator[T, None, None]:
        """The results, in order. A task takes about `size` bytes of memory for about `rows` rows, and may run twice."""


class ThisProcess:
    """Runs as many tasks at once as memory allows. The cores that are left over help within those tasks."""

    @property
    def room(self) -> int:
        return min(budget.room if (budget := memory.current()) else MOST_ROOM, MOST_ROOM)

    def run(self, tasks: Sequence[Callable[[], T]], size: int, rows: int) -> Generator[T, None, None]:
        shared = min(int(budget.room * _TASKS_SHARE) if (budget := memory.current()) else _MOST_SHARED, _MOST_SHARED)
        with parallel.suited_to(rows):
            at_once = min(shared // max(size, 1), 2 * parallel.threads() - 1)
        if at_once <= 1:
            yield from (_suited(rows, task) for task in tasks)
        else:
            yield from parallel.ordered(functools.partial(_suited, rows), tasks, most=at_once)


def _suited(rows: int, task: Callable[[], T]) -> T:
    with parallel.suited_to(rows):
        return task()


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    from distributed import CancelledError, KilledWorker
    from distributed.client import ClosedClientError

    try:
        yield
    except KilledWorker:
        raise FileError("one task killed several workers; see their logs, and lower --memory-limit") from None
    except (CancelledError, ClosedClientError, OSError, ImportError) as error:
        raise FileError(f"the cluster failed: {type(error).__name__}: {' '.join(str(error).split())}") from None


class Dask:
    def __init__(self, client: Any, memory_limit: int | None, threads: int | None) -> None:
        self.client, self._memory_limit = client, memory_limit
        self._on_worker = functools.partial(_sealed, __version__, memory_limit, threads or 1)

    @property
    @_explained()
    def room(self) -> int:
        workers = self.client.scheduler_info(n_workers=-1).get("workers", {}).values()
        limits = ((_limit(self._memory_limit, worker["memory_limit"]), worker["nthreads"]) for worker in workers)
        return min([MOST_ROOM, *((limit - LIBRARIES) // threads for limit, threads in limits if limit)])

    def run(self, tasks: Sequence[Callable[[], T]], size: int, rows: int) -> Generator[T, None, None]:
        futures: list[Any] = []
        try:
            with _explained():
                for start in range(0, len(tasks), _SENT_TOGETHER):
                    futures += self.client.map(self._on_worker, tasks[start : start + _SENT_TOGETHER], pure=False)
            for future in futures:
                if isinstance(outcome := self._outcome(future).content, DQError):
                    raise outcome
                future.release()
                yield outcome
        finally:
            with contextlib.suppress(Exception):  # the scheduler may be gone
                self.client.cancel(futures)

    @_explained()
    def _outcome(self, future: Any) -> Any:
        seen = time.monotonic()
        while True:
            with contextlib.suppress(TimeoutError):
                # The wait is apart from the fetch, since a fetch that times out can break Dask's next one.
                future.exception(timeout=min(5, IDLE_SECONDS))
                return future.result(timeout=IDLE_SECONDS)
            if future.status == "error":  # the TimeoutError came from the task, and not from our wait
                return future.result()
            if self.client.nthreads():
                seen = time.monotonic()
            elif time.monotonic() - seen > IDLE_SECONDS:
                raise FileError(f"the cluster has had no workers for {IDLE_SECONDS} seconds; start some")


def _limit(given: int | None, workers_own: int | None) -> int | None:
    return given or (workers_own and max(LEAST_LIMIT, int(workers_own * _WORKERS_SHARE))) or None


def _sealed(*arguments: Any) -> types.SimpleNamespace:
    """Dask rebuilds the lists and dicts that a task returns, and so turns their named tuples into plain ones."""
    return types.SimpleNamespace(content=_on_worker(*arguments))


def _on_worker(version: str, memory_limit: int | None, threads: int, task: Callable[[], T]) -> T | DQError:
    """An error of ours comes back as a value, so that the worker's log does not get the data that it quotes."""
    from distributed import get_worker

    if version != __version__:
        return FileError(f"a worker has dqengine {__version__}, not {version}; install the same on all")
    worker = get_worker()
    memory_limit = _limit(memory_limit, worker.memory_manager.memory_limit)
    if worker.nanny:  # Dask has started this process with a heap that maps every block's buffer afresh
        heap.tune()
    try:
        with parallel.at_most(threads), memory.limited(memory_limit, whole_process=True), memory.explained():
            return task()
    except DQError as error:
        return error
    finally:
        if resident() > LIBRARIES + (memory_limit or MOST_ROOM) // 8:  # less is not worth faulting in again
            heap.trim()


@contextlib.contextmanager
def opened(scheduler: object, memory_limit: int | None, threads: int | None) -> Iterator[Executor]:
    """`scheduler` is an address, a Dask client, or None for this process."""
    if scheduler is None:
        yield ThisProcess()
        return
    try:
        import distributed
    except ImportError:
        raise RulesetError('a scheduler needs the cluster extra: pip install ".[cluster]"') from None
    if isinstance(scheduler, distributed.Client):
        yield Dask(scheduler, memory_limit, threads)
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise RulesetError("a scheduler is an address, such as tcp://host:8786, or a Dask client")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError, AssertionError) as error:
        raise RulesetError(f"{scheduler}: is not a scheduler's address, such as tcp://host:8786 ({error})") from None
    except (OSError, RuntimeError):
        raise FileError(f"{scheduler}: no Dask scheduler answers there; start it, or correct the address") from None
    with client:
        yield Dask(client, memory_limit, threads)
