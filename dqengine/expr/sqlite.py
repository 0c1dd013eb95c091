"""SQLite itself: it evaluates whatever has no vector kernel, once for each distinct input."""

import functools
import itertools
import operator
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import apsw
import numpy as np
import pyarrow as pa

from dqengine.errors import RulesetError
from dqengine.expr import hazards
from dqengine.expr.vector import Vector
from dqengine.runtime import forking
from dqengine.table import arrays, clock, equality
from dqengine.table.arrays import Array
from dqkernels.sqlite import TEXT

MAX_GROWTH = 1 << 20  # a result may be this many bytes longer than four times its inputs
MAX_BLOCK_GROWTH = 1 << 28
_BATCH = 256
UNIX_JULIAN_MILLIS = 210_866_760_000_000
_NOT_COMPUTATIONS = {"load_extension", "sqlite_log", "changes", "total_changes", "last_insert_rowid", "match"}


def _hash_sha256(value: Any) -> str | None:
    import hashlib  # it loads OpenSSL, which few runs need

    return None if value is None else hashlib.sha256(value).hexdigest()


def _replace_chars(text: Any, old: Any, new: Any) -> str | None:
    """Replace each character of `old` with the one at its place in `new` or, if `new` is too short, with its first."""
    if text is None or old is None or new is None:
        return None
    return text.translate({ord(c): new[i : i + 1] or new[:1] for i, c in reversed(list(enumerate(old)))})


# Replicate's own functions, and what SQLite first casts their arguments to.
EXTENSIONS: dict[str, tuple[Any, int, str]] = {
    "hash_sha256": (_hash_sha256, 1, "BLOB"),
    "replacechars": (_replace_chars, 3, "TEXT"),
}


class _Clocked(apsw.VFS):
    """SQLite asks its file system for the time, so this is where 'now' is fixed."""

    millis = 0

    def xCurrentTimeInt64(self) -> int:
        return self.millis


class _Database:
    """Shared by the whole process. Rows cross into Python one by one, so a second thread would only slow it."""

    def __init__(self) -> None:
        self.clock = _Clocked("dqengine", "")
        self.connection = apsw.Connection(":memory:", vfs="dqengine")
        self.connection.enable_load_extension(False)
        built_in = self.connection.execute("SELECT name FROM pragma_function_list WHERE builtin AND type = 's'")
        self.functions = {str(name) for (name,) in built_in}.difference(_NOT_COMPUTATIONS).union(EXTENSIONS, ["regexp"])
        for name, (function, arity, _) in EXTENSIONS.items():
            self.connection.create_scalar_function(name, function, arity, deterministic=True)
        self.connection.create_scalar_function("regexp", lambda *_: None, 2)  # only so that calls can be checked


_database = functools.cache(_Database)
_lock = threading.RLock()  # held for every use of SQLite; a fork waits for it, so that the child finds SQLite idle
forking.waits_for(_lock)


def function_names() -> set[str]:
    with _lock:
        return _database().functions


def complaint(sql: str) -> str | None:
    """SQLite's error message for an expression, or None if it is valid."""
    with _lock:
        try:
            _database().connection.execute(f"SELECT 1 WHERE {sql} LIMIT 0").fetchall()
        except (apsw.Error, UnicodeError) as error:
            return str(error)
    return None


def run(sql: str, inputs: Sequence[Vector], size: int, now: clock.Clock | None = None, distinct: bool = True) -> Vector:
    """Evaluate `sql`, in which the inputs are column1, column2 and so on. The inputs' hazards are not carried."""
    spread = None
    if distinct and size > 1:
        firsts, spread = _distinct_rows(inputs)
        if spread is not None:
            inputs, size = [vector.take(firsts) for vector in inputs], len(firsts)
    inputs = inputs or [Vector.of_truth(np.zeros(size, np.bool_)).widened()]
    lengths = [_lengths(vector) for vector in inputs]
    with _lock:
        database = _database()
        if now:
            micros = clock.to_micros(np.array(clock.day_number(now.now)))
            database.clock.millis = int(micros) // 1000 + UNIX_JULIAN_MILLIS
        longest = sum(int(length.max(initial=0)) for length in lengths) + len(sql)
        database.connection.limit(apsw.SQLITE_LIMIT_LENGTH, min(MAX_GROWTH + 4 * longest, 10**9))
        budget = MAX_BLOCK_GROWTH + 4 * sum(int(length.sum()) for length in lengths)
        try:
            try:
                result = _in_batches(database.connection, sql, inputs, budget)
            except (apsw.SQLError, UnicodeError, pa.ArrowInvalid):
                result = _one_by_one(database.connection, sql, inputs, budget)
        except apsw.TooBigError:
            raise RulesetError(
                f"the result is past the size limit: {MAX_GROWTH >> 20} MB more than four times its inputs, "
                f"and {MAX_BLOCK_GROWTH >> 20} MB for a block of rows"
            ) from None
    return result if spread is None else result.take(spread)


def _lengths(vector: Vector) -> Array:
    offsets, indices = vector.buffers[0], vector.bits[vector.pooled]
    return offsets[indices + 1] - offsets[indices]


def _distinct_rows(inputs: Sequence[Vector]) -> tuple[Array, Array | None]:
    size = len(inputs[0])
    keys = np.hstack([part.view(np.uint8).reshape(size, -1) for v in inputs for part in (v.bits * v.known, v.kinds)])
    repeats = equality.repeats(arrays.from_buffers(np.arange(size + 1) * keys.shape[1], keys.ravel()))
    first = repeats.firsts(size)
    leads = first == np.arange(size)
    return np.flatnonzero(leads), (np.cumsum(leads) - 1)[first] if len(repeats.at) else None


def _in_batches(connection: apsw.Connection, sql: str, inputs: Sequence[Vector], budget: int) -> Vector:
    width = len(inputs)
    flat = np.stack([vector.objects() for vector in inputs], axis=1).ravel().tolist()
    step, row = width * max(1, min(_BATCH, 4096 // width)), f"({','.join('?' * width)})"
    results: list[Any] = []
    cursor = connection.cursor()
    for start in range(0, len(flat), step):
        values = flat[start : start + step]
        query = f"SELECT {sql} FROM (VALUES {','.join([row] * (len(values) // width))})"
        found = cursor.execute(query, values).get
        results += (found := found if len(values) > width else [found])
        if (budget := budget - sum(map(operator.length_hint, found))) < 0:
            raise apsw.TooBigError
    return Vector.of_objects(results)


def _one_by_one(connection: apsw.Connection, sql: str, inputs: Sequence[Vector], budget: int) -> Vector:
    """The slow route, for when SQLite raises an error on some row, or a text is not UTF-8 and must go as bytes."""
    columns = (f"iif(?, CAST(?{2 * i + 2} AS TEXT), ?{2 * i + 2}) AS column{i + 1}" for i in range(len(inputs)))
    query = (
        "SELECT typeof(v) = 'text', iif(typeof(v) = 'text', CAST(v AS BLOB), v) "
        f"FROM (SELECT {sql} AS v FROM (SELECT {', '.join(columns)}) LIMIT 1 OFFSET 0)"
    )
    parameters = (((vector.kinds == TEXT).tolist(), vector.objects(decode=False)) for vector in inputs)
    outcomes = []
    for row in zip(*itertools.chain.from_iterable(parameters), strict=True):
        try:
            outcomes.append((*connection.execute(query, row).get, 0))
        except (apsw.SQLError, UnicodeError) as error:
            outcomes.append((0, None, hazards.INTEGER_OVERFLOW if "overflow" in str(error) else hazards.SQLITE_ERROR))
        if (budget := budget - operator.length_hint(outcomes[-1][1])) < 0:
            raise apsw.TooBigError
    is_text, values, failures = zip(*outcomes, strict=True)
    result = Vector.of_objects(values)
    result = replace(result, kinds=np.where(is_text, np.uint8(TEXT), result.kinds))
    return result.marked(np.array(failures, np.uint8))
