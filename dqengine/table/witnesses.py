"""Lets one file of a table be read as if the others were there.

What is not declared is decided from the whole column: its decimal mark, its order of day and month, its type in
SQLite. Each such decision asks only which kinds of value occur, and how often. So one value of each kind, with the
count of its kind, can stand in for all the files. A file's column takes these on as values that none of its rows holds.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from dqengine.table import arrays, clock, equality, keys, parsing
from dqengine.table.arrays import Array, Texts
from dqengine.table.column import Column, Origin
from dqengine.table.reading import Reading, Witnesses, spread
from dqengine.table.values import Held, Joined, Values

# Every number at which a decision changes.
_EDGES = [-(2.0**63) + 1024, clock.FIRST_DAY, 0, 1, 10_000, clock.LAST_DAY + 1e-9, clock.LAST_DAY + 1, 2.0**63]


def of(column: Column, reading: Reading) -> Witnesses:
    """Of a column that has been loaded, but not interpreted."""
    is_parsed = column.origin is not Origin.TYPED or reading.type is not None
    return _chosen(column.values, column.counts, is_parsed, reading)


def merged(parts: Sequence[Witnesses], reading: Reading) -> Witnesses:
    return _chosen(
        Joined([part.values for part in parts]), np.concatenate([part.rows for part in parts]), True, reading
    )


def with_texts(witnesses: Witnesses, texts: Texts) -> Witnesses:
    """With some more, which have no vote."""
    values = Joined([witnesses.values, Held(texts=texts)])
    return Witnesses(values.take(np.arange(values.size)), np.append(witnesses.rows, np.zeros(len(texts), np.int64)))


def _chosen(values: Values, rows: Array, is_parsed: bool, reading: Reading) -> Witnesses:
    features = [values.has_text, values.missing, values.traits, _magnitude(values.numbers)]
    features += _spelling(values.spellings, reading) if is_parsed else ()
    kinds = equality.repeats(keys.as_one(features)).firsts(values.size)
    chosen = np.flatnonzero(kinds == np.arange(values.size))
    return Witnesses(values.take(chosen), np.bincount(kinds, rows, values.size)[chosen].astype(np.int64))


def _magnitude(numbers: Array) -> Array:
    kinds = 2 * np.searchsorted(_EDGES, numbers, "right") + (numbers == np.floor(numbers)) + 1
    return (kinds * (numbers == numbers)).astype(np.uint8)


def _spelling(texts: Texts, reading: Reading) -> Iterator[Array]:
    """All that `reading` looks at."""
    point, comma = parsing.parse_numbers(texts), parsing.parse_numbers(texts, ",")
    yield from (point.shows, _magnitude(point.numbers), comma.shows, _magnitude(comma.numbers))
    yield point.numbers == comma.numbers
    yield arrays.to_mask(pc.match_substring_regex(texts, r"\..*,"))
    yield parsing.could_be_dates(texts) & arrays.present(texts)
    patterns = [[parsing.compile_format(reading.format)]] if reading.format else []
    for parsed in (parsing.parse_dates(texts, pattern) for pattern in patterns):
        yield from (parsed.shows, _magnitude(parsed.numbers))
    rest = arrays.present(texts) & ~(point.found & comma.found)
    words = arrays.those(texts, rest)
    dmy, mdy = (parsing.parse_dates(words, parsing.in_order(order)) for order in ("DMY", "MDY"))
    for feature in (
        parsing.parse_dates(words, parsing.ISO).shows,
        dmy.shows,
        mdy.shows,
        dmy.numbers == mdy.numbers,
        _magnitude(dmy.numbers),
        _magnitude(mdy.numbers),
    ):
        yield spread(feature, rest, 0)
