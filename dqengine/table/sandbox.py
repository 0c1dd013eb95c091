"""A DuckDB for users' queries. It has no files, no network and no extensions, and its settings are locked."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import duckdb

from dqengine.runtime import forking, memory, parallel
from dqengine.table.clock import Clock
from dqengine.table.database import THREAD_BYTES

_CLOSED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,  # or a table's name could mean a variable of the calling program
}
_NOW = {
    "now": "TIMESTAMPTZ",
    "get_current_timestamp": "TIMESTAMPTZ",
    "transaction_timestamp": "TIMESTAMPTZ",
    "current_localtimestamp": "TIMESTAMP",
    "current_date": "DATE",
    "today": "DATE",
}
# Each run's open databases by their time zone and threads, with the memory that they may use.
_kept = WeakKeyDictionary[memory.Budget, dict[tuple[str, int], tuple[int, duckdb.DuckDBPyConnection]]]()
_one_parser = threading.Lock()
forking.waits_for(_one_parser)


def _connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"temp_directory": "", "threads": 1, **settings, **_CLOSED})
    connection.execute("SET enable_external_access = false")  # last, since the temporary folder cannot be set after it
    return connection


@contextlib.contextmanager
def parser() -> Iterator[duckdb.DuckDBPyConnection]:
    """For reading a query's text. Nothing of the user's is run on it."""
    with _one_parser:
        yield _parser()


_parser = functools.cache(_connect)
forking.in_child(_parser.cache_clear)


def _locked(zone: str, threads: int, share: int, budget: memory.Budget) -> duckdb.DuckDBPyConnection:
    folder = str(budget.folder / f"sql-{threads}") if budget.folder else ""
    database = _connect(temp_directory=folder, memory_limit=f"{share}B", threads=threads)
    budget.cleanup.callback(database.close)
    database.execute("SET GLOBAL TimeZone = ?", [zone]).fetchall()
    database.execute("SET preserve_insertion_order = false; SET lock_configuration = true")
    return database


@contextlib.contextmanager
def within_limits(clock: Clock) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with the run's time, its threads and its share of memory. The rest goes to the temporary folder.

    Starting a database takes longer than a small query, so a run's connections share one while it suits them.
    The tables and macros of a connection are its own.
    """
    with contextlib.ExitStack() as stack:
        budget = memory.current() or stack.enter_context(memory.limited(None))
        stack.enter_context(budget.one_query)
        share, kept = budget.for_queries, _kept.setdefault(budget, {})
        settings = clock.zone, max(1, min(parallel.threads(), share // THREAD_BYTES))
        granted, database = kept.pop(settings, (0, None))
        if database is None or abs(granted - share) > share // 20:
            if database is not None:
                database.close()
            granted, database = share, _locked(*settings, share, budget)
        if budget.may_spill:  # near the limit, its memory must be given back at once
            stack.callback(database.close)
        else:
            kept[settings] = granted, database
        connection, now = stack.enter_context(database.cursor()), f"TIMESTAMPTZ '{clock.now.isoformat()}'"
        connection.execute("".join(f'CREATE TEMP MACRO "{name}"() AS {now}::{kind};' for name, kind in _NOW.items()))
        yield connection
