"""DuckDB, held to the run's threads and memory."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from dqengine import memory, parallel
from dqengine.errors import FileError
from dqengine.table.arrays import Array

if TYPE_CHECKING:
    import duckdb

_THREAD = 128 << 20  # with less than this for each, its operators cannot spill


@contextlib.contextmanager
def connected(**tables: pa.Table) -> Iterator["duckdb.DuckDBPyConnection"]:
    import duckdb

    budget = memory.current() or memory.Budget(None, None)
    with budget.one_query, contextlib.nullcontext() if memory.current() else budget.cleanup:
        share = budget.for_queries
        config: dict[str, Any] = {
            "threads": max(1, min(parallel.threads(), share // _THREAD)),
            "memory_limit": f"{share}B",
            "temp_directory": str(budget.folder / "duckdb"),
            "preserve_insertion_order": False,
        }
        try:
            with duckdb.connect(config=config) as connection:
                connection.execute("SET enable_progress_bar = false")
                for name, table in tables.items():
                    connection.register(name, table)
                yield connection
        except duckdb.OutOfMemoryException as error:
            raise FileError(
                f"the keys need a higher memory limit, or more disk: {str(error).splitlines()[0]}"
            ) from None
        except duckdb.IOException as error:
            raise budget.no_room(error) from None


def query(sql: str, **tables: pa.Table) -> Iterator[list[Array]]:
    """The result's columns, some rows at a time."""
    with connected(**tables) as connection:
        for batch in connection.sql(sql).to_arrow_reader(1 << 16):
            yield [column.to_numpy() for column in batch.columns]
