"""Lets one file of a table be read as if the others were there.

What is not declared is decided from the whole column: its decimal mark, its order of day and month, its type in
SQLite. Each such decision asks only which kinds of value occur, and how often. So one value of each kind, with the
count of its kind, can stand in for all the files. Those of the kinds that a file lacks are added to its column as
values that no row holds.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from dqengine.table import arrays, clock, compact_dates, hints, months, parsing
from dqengine.table.arrays import Array, Texts
from dqengine.table.column import Column, Content
from dqengine.table.reading import Need, Reading, spread
from dqengine.table.values import Held, Joined, Shown, Values
from dqkernels import kinds as kernels
from dqkernels.numbers import DECORATED

# Every number at which a decision changes.
_EDGES = np.array([1024 - 2.0**63, clock.FIRST_DAY, 0, 1, 10_000, clock.LAST_DAY + 1e-9, clock.LAST_DAY + 1, 2.0**63])
_POWERS_OF_TEN = 10.0 ** np.arange(20)


class Witnesses(NamedTuple):
    """A value of each kind in a column, and how many rows hold that kind."""

    values: Values
    rows: Array
    hints: frozenset[str]  # those of all the files
    # These two are about one file: how many values it has, and for each witness one of them of the same kind, or -1.
    own_size: int
    own_places: Array

    def join(self, column: Column) -> None:
        """Give a freshly loaded column the votes of the whole table, and a value of each kind that it lacks."""
        own, places = column.values, self.own_places
        if own.size != self.own_size:  # a reader that is short of memory keeps more repeats, so the places have moved
            places = np.full(len(places), -1)
        lacking, column.hints = np.flatnonzero(places < 0), self.hints
        if len(lacking) or own.format != self.values.format:
            column.values = Joined([own, self.values.take(lacking)])
            column.values.format = self.values.format
            column.known_counts, column.unused, column.may_be_in_order = None, None, False
            column.stored = own if column.content is Content.TYPED else None
        if len(places):
            column.votes = np.zeros(column.values.size, np.int64)
            column.votes[places[places >= 0]] = self.rows[places >= 0]
            column.votes[own.size :] = self.rows[lacking]


def of(column: Column, reading: Reading) -> Witnesses:
    """The witnesses of a column that has been loaded, but not yet interpreted."""
    values = column.values
    _, firsts, rows = _kinds(values, column.counts, _read_from_texts(column, reading), reading)
    return Witnesses(values.take(firsts), rows, column.hints, values.size, firsts)


def _read_from_texts(column: Column, reading: Reading) -> Iterable[Array]:
    """As much of `_spelling` as can make a difference in this column."""
    values = column.values
    if column.content is Content.CELLS and isinstance(values, Shown) and not reading.format:
        return [_magnitude(values.numbers, _POWERS_OF_TEN)]  # they are all plain whole numbers
    if column.content is not Content.TYPED or reading.type:
        return _spelling(values.spellings, reading)
    if not (reading.need or column.hints) or not values.has_words:
        return ()
    if column.hints or reading.need is not Need.VALUE:
        return _spelling(values.spellings, reading)
    long = hints.with_long_numbers(values)  # a typed source's other texts stay as they are
    return () if long is values else [_magnitude(long.numbers), long.traits]


def none_of(column: Column) -> Witnesses:
    """For a column on whose values nothing is decided. The files then agree only on its format and its hints."""
    values = Held(np.empty(0), number_format=column.values.format)
    return Witnesses(values, arrays.NO_INTS, column.hints, column.values.size, arrays.NO_INTS)


def merged(parts: Sequence[Witnesses], reading: Reading) -> list[Witnesses]:
    """For each file, the witnesses of them all."""
    values, rows = Joined([part.values for part in parts]), np.concatenate([part.rows for part in parts])
    kinds, firsts, rows = _kinds(values, rows, _spelling(values.spellings, reading) if values.size else (), reading)
    chosen, all_hints, agreed = values.take(firsts), frozenset().union(*(part.hints for part in parts)), []
    for part, own in zip(parts, np.split(kinds, np.cumsum([len(part.rows) for part in parts])[:-1]), strict=True):
        places = np.full(len(firsts), -1)
        places[own] = part.own_places
        agreed.append(Witnesses(chosen, rows, all_hints, part.own_size, places))
    return agreed


def with_texts(agreed: Sequence[Witnesses], texts: Texts) -> list[Witnesses]:
    """Add these texts to what `merged` gave, each with a count of zero."""
    joined, none = Joined([agreed[0].values, Held(texts=texts)]), np.zeros(len(texts), np.int64)
    values, rows = joined.take(np.arange(joined.size)), np.append(agreed[0].rows, none)
    return [part._replace(values=values, rows=rows, own_places=np.append(part.own_places, none - 1)) for part in agreed]


def _kinds(values: Values, rows: Array, spelling: Iterable[Array], reading: Reading) -> tuple[Array, Array, Array]:
    """Each value's kind; and for each kind, its first value and its rows."""
    features = [_magnitude(values.numbers), values.has_text, values.missing, values.traits]
    features += [] if values.utc is None else [np.isnan(values.utc)]
    kinds, count = np.zeros(values.size, np.int32), min(values.size, 1)
    for feature in itertools.chain(features, _as_compact_dates(values, reading), spelling) if count else ():
        if feature.min() != feature.max():
            count = kernels.refine(np.ascontiguousarray(feature, np.uint8), kinds, np.zeros(256 * count, np.int32))
    firsts, totals = np.zeros((2, count), np.int64)
    kernels.add_up(kinds, np.ascontiguousarray(rows, np.int64), firsts, totals)
    return kinds, firsts, totals


def _magnitude(numbers: Array, edges: Array = _EDGES) -> Array:
    kernels.magnitudes(np.ascontiguousarray(numbers), edges, found := np.empty(len(numbers), np.uint8))
    return found


def _as_compact_dates(values: Values, reading: Reading) -> Iterator[Array]:
    if Need.DATE in reading.need or reading.type in ("date", "timestamp"):
        yield from (compact_dates.parse(values).shows, values.numbers == 0)


def _spelling(texts: Texts, reading: Reading) -> Iterator[Array]:
    """Every property of a text that a decision in `reading` looks at."""
    point, comma = parsing.parse_numbers(texts), parsing.parse_numbers(texts, ",")
    yield from (point.shows, _magnitude(point.numbers), comma.shows, _magnitude(comma.numbers))
    yield point.numbers == comma.numbers
    only_comma = comma.found > point.found
    yield spread(arrays.to_mask(pc.match_substring_regex(arrays.those(texts, only_comma), r"\..*,")), only_comma)
    yield arrays.present(texts) * np.select([arrays.first_bytes(texts) == mark for mark in b"0+"], [1, 2])
    yield from _as_compact_dates(Held(point.numbers, texts, point.shows), reading)
    texts = months.in_english(texts, reading.locale, has_format=bool(reading.format))
    yield parsing.could_be_dates(texts) & arrays.present(texts)
    patterns = [[parsing.compile_format(reading.format)]] if reading.format else []
    for parsed in (parsing.parse_dates(texts, pattern) for pattern in patterns):
        yield from (parsed.shows, _magnitude(parsed.numbers))
    is_number = (point.found | comma.found) > ((point.shows | comma.shows) & DECORATED != 0)  # and so no date
    rest = arrays.present(texts) > is_number
    words = arrays.those(texts, rest)
    dmy, mdy = (parsing.parse_dates(words, parsing.in_order(order)) for order in ("DMY", "MDY"))
    for feature in (
        parsing.parse_dates(words, parsing.ISO).shows,
        months.foreign_dates(words),
        months.foreign_dates(words, expected=False),
        dmy.shows,
        mdy.shows,
        dmy.numbers == mdy.numbers,
        _magnitude(dmy.numbers),
        _magnitude(mdy.numbers),
    ):
        yield spread(feature, rest)
