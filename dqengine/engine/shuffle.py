"""Brings the equal keys of many partitions together.

Each partition sorts its keys into buckets by a hash, and leaves them in a parcel. A task then reads a range of buckets
from all the parcels, runs the check on those keys, and leaves the unusual answers for their partitions to fetch.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from dqengine.checks.check import Context
from dqengine.checks.keyed import Found, Key, KeyCheck
from dqengine.engine import parcels
from dqengine.engine.executors import Executor
from dqengine.engine.loaded import CheckContext
from dqengine.engine.parcels import Contents, Lane, Parcel
from dqengine.engine.partitions import Partition, Partitions
from dqengine.engine.shifted import AllSensitive
from dqengine.io.qvd.reader import QvdSource
from dqengine.io.qvd.symbols import expect_both_halves
from dqengine.table import arrays, equality, keys, parsing
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Blocks, Listed, Plain
from dqengine.table.column import Column
from dqengine.table.display import NumberFormat
from dqengine.table.values import FINE, Held, Joined, Values
from dqkernels import routing

T = TypeVar("T")

_BUCKET_ROWS, _LEAST_BUCKETS, _MOST_BUCKETS = 1 << 15, 16, 1 << 13
_WORTH_A_TASK = 1 << 19  # keys; the hash table of so many stays in the processor's cache
_WORTH_A_READ = 1 << 13  # keys from one parcel
_BYTES_A_KEY, _WORKING_COPIES = 64, 4  # what a range needs in memory: so much for each key, and copies of its bytes


class Side(NamedTuple):
    """How a partition makes a key, and the columns that it needs for that."""

    columns: Sequence[str]
    key: Callable[[Context], Key]


class Sent(NamedTuple):
    """One partition's keys. An item is a row or, for a key that goes by value, a value with the count of its rows."""

    parcel: Parcel
    items: int
    buckets: int
    empty: Key  # with no rows; it has the columns' names, and how their values are shown
    spellings: list[NumberFormat | None]  # for each column, the format that stands in for its texts
    has_fine: list[bool]  # for each column of the key, whether it has fractions too fine for a double
    values: int | None  # how many the partition had, if its values are known by one of their rows

    def has_texts(self, column: int) -> bool:
        return f"{column} lengths" in self.parcel.lanes


@dataclass(frozen=True)
class Answers:
    """What a check has found in a whole table. Called on a partition, it fetches the answers for that one."""

    check: KeyCheck
    found: Found
    unusual: Sequence[Parcel]  # from each range that had any, with a bucket for each partition
    values: Sequence[int | None]
    is_complete: bool  # whether the check saw all the keys at once

    def __call__(self, context: CheckContext) -> Found:
        index, usual = context.loaded.index, self.check.usual_answer
        parts = [parcel.read(range(index, index + 1)) for parcel in self.unusual]
        places, given = (parcels.joined([part[name] for part in parts]) for name in ("places", "answers"))
        key = self.check.own_key(context)
        column, sent = key.columns[0], self.values[index]
        answers = np.full(column.values.size if key.is_by_value else context.rows, usual, given.dtype)
        if sent is None:
            answers[places] = given
        elif sent == column.values.size:
            answers[column.row_codes()[places]] = given
        else:  # this reading of the file has more or fewer repeats among its values than the one that was sent
            answers[(firsts := column.values.firsts)[column.row_codes()[places]]] = given
            answers = answers[firsts]
        return self.found._replace(answers=answers)


@dataclass
class Shuffle:
    executor: Executor
    folder: Path

    def send(self, table: Partitions, sides: Sequence[Side], rows: int = 0) -> list[Sequence[Sent]]:
        """For each side, what each partition sent. The table is read once for them all.

        Tables whose keys are to meet must be given the same `rows`, which is the size of the largest.
        """
        buckets = min(max((rows or table.rows) // _BUCKET_ROWS, _LEAST_BUCKETS), _MOST_BUCKETS)
        sent = table.each("Sorting keys of", _send, self.folder, sides, buckets) if sides else []
        return list(zip(*sent, strict=True))

    def on_keys(self, function: Callable[..., T], *sides: Sequence[Sent]) -> list[T]:
        """Give the function all the keys of these sides, a range of their hashes at a time."""
        return self._on_ranges(functools.partial(_with_keys, function), sides)

    def settle(self, check: KeyCheck, own: Sequence[Sent], *other: Sequence[Sent]) -> Answers:
        """Have the check answer for every key."""
        left, found = zip(*self._on_ranges(functools.partial(_answer, check, self.folder), (own, *other)), strict=True)
        unusual = [parcel for parcel in left if parcel]
        return Answers(check, check.merge(found), unusual, [sent.values for sent in own], len(found) == 1)

    def _on_ranges(self, task: Callable[..., T], sides: Sequence[Sequence[Sent]]) -> list[T]:
        """The ranges do not depend on the count of threads or workers, so neither do the examples in the notes."""
        every = [sent for side in sides for sent in side]
        items, buckets = sum(sent.items for sent in every), every[0].buckets
        size = _BYTES_A_KEY * items + _WORKING_COPIES * sum(sent.parcel.size for sent in every)
        quickest = min(items // _WORTH_A_TASK, max(items // (_WORTH_A_READ * len(every)), _LEAST_BUCKETS))
        count = min(max(quickest, -(-4 * size // self.executor.room), 1), buckets)
        ranges = itertools.starmap(range, itertools.pairwise(buckets * n // count for n in range(count + 1)))
        # A task on a cluster is pickled, so it gets one description of the key, and not one for each parcel.
        described = [_described(side) for side in sides]
        lean = [[sent._replace(empty=key) for sent in side] for side, key in zip(sides, described, strict=True)]
        tasks = [functools.partial(_on_range, task, lean, some) for some in ranges]
        found = list(self.executor.run(tasks, size // count, items // count))
        for sent in every:
            sent.parcel.path.unlink(missing_ok=True)
        return found


def _described(side: Sequence[Sent]) -> Key:
    """The key with no rows. Its columns are sensitive if they are so in any partition."""
    return max((sent.empty for sent in side), key=lambda key: all(c.sensitive for c in key.carried or key.columns))


def _send(partition: Partition, folder: Path, sides: Sequence[Side], buckets: int) -> list[Sent]:
    loaded = partition.load([column for side in sides for column in side.columns])
    # A QVD's values are always in the same places. Other readers stop looking for repeats when memory is short.
    is_stable = isinstance(loaded.plan.source, QvdSource)
    with loaded.run.at("tables", loaded.plan.name, "rules"):
        return [_send_key(side.key(AllSensitive(loaded)), folder, buckets, is_stable) for side in sides]


def _send_key(key: Key, folder: Path, buckets: int, is_stable: bool) -> Sent:
    every, size = [*key.columns, *(key.carried or ())], None
    for column in every:
        expect_both_halves(column.values)
    if key.is_by_value:
        (column,) = every
        counts = column.counts if key.among is None else column.count_afresh(key.among)
        wanted = (counts > 0) > column.values.missing
        places, edges = _by_bucket([_route(column.values)], wanted, buckets)
        spellings = [parcels.implied_spelling(column.values, wanted)]
        by_column = [parcels.lanes_of(column.values, places, edges, not spellings[0])]
        lanes: dict[str, Lane] = {
            "rows": (arrays.gather(np.ascontiguousarray(parcels.narrowed(counts)), places), edges)
        }
        if not is_stable:
            places, size = places if column.is_plain else _first_rows(column)[places], column.values.size
    else:
        codes = [column.row_codes() for column in key.columns]
        given = [arrays.gather(~column.values.missing, own) for column, own in zip(key.columns, codes, strict=True)]
        wanted = functools.reduce(np.logical_or, given) & (True if key.among is None else key.among)
        routes = map(arrays.gather, (_route(column.values) for column in key.columns), codes)
        places, edges = _by_bucket(routes, wanted, buckets)
        spellings, lanes, by_column = [parcels.implied_spelling(column.values) for column in every], {}, []
        for column, spelling in zip(every, spellings, strict=True):
            own = codes.pop(0) if codes else column.row_codes()
            by_column.append(_by_row(column.values, own, places, edges, not spelling))
    lanes["places"] = places.astype(np.int32), edges
    lanes |= {f"{i} {name}": lane for i, own in enumerate(by_column) for name, lane in own.items()}
    empty = [_emptied(column) for column in every]
    described = Key(empty[: len(key.columns)], carried=None if key.carried is None else empty[len(key.columns) :])
    has_fine = [bool(column.values.shown_traits & FINE) for column in key.columns]
    return Sent(Parcel.write(folder, buckets, lanes), len(places), buckets, described, spellings, has_fine, size)


def _by_bucket(routes: Iterable[Array], wanted: Mask, buckets: int) -> tuple[Array, Array]:
    """The places of the wanted items, bucket by bucket, and where each bucket begins among them."""
    hashes, edges = np.zeros(len(wanted), np.int32), np.zeros(buckets + 1, np.int64)
    for route in routes:
        routing.mix_in(np.ascontiguousarray(route), hashes)
    routing.sort_into_buckets(hashes, wanted.view(np.uint8), edges, places := np.empty(len(wanted), np.int64))
    return places[: edges[-1]], edges


def _by_row(values: Values, codes: Array, rows: Array, edges: Array, with_texts: bool) -> dict[str, Lane]:
    """What these rows hold. If there are few values, every range gets them all, and the rows go as codes."""
    if values.size * len(edges) > 4 * len(rows):
        return parcels.lanes_of(values, arrays.gather(codes, rows), edges, with_texts)
    lanes = parcels.lanes_of(values, np.arange(values.size), None, with_texts)
    return lanes | {"codes": (arrays.gather(parcels.narrowed(codes), rows), edges)}


def _first_rows(column: Column) -> Array:
    """For each value that a row holds, the first such row."""
    rows = np.zeros(column.values.size, np.int32)
    for block in reversed(Blocks(column.rows)):
        rows[column.codes.read(block)[::-1]] = np.arange(block.stop - 1, block.start - 1, -1, dtype=np.int32)
    return rows


def _emptied(column: Column) -> Column:
    values = Held(np.empty(0), number_format=column.values.format)
    return Column(column.name, values, Plain(0), column.content, column.declared, sensitive=column.sensitive)


def _route(values: Values) -> Array:
    """A number that equal keys share. Those that differ only by case, spaces or being text do too, for the notes."""
    if not values.has_words and not values.long.any():
        return values.numbers
    by_number, texts = values.has_number > values.long, values.texts
    numbers = values.numbers if by_number.any() else None

    def route(part: slice) -> Array:
        spelled = parsing.parse_numbers(loose := keys.loosened(texts[part]))
        found = np.where(spelled.found, spelled.numbers, equality.as_numbers(loose))
        found[values.missing[part]] = 0
        return found if numbers is None else np.where(by_number[part], numbers[part], found)

    return arrays.computed(route, values.size)


class _Fetched(NamedTuple):
    """One side's items in a range of buckets, partition by partition."""

    key: Key
    places: Array  # of each item in its partition
    edges: Array  # where each partition's items begin


def _on_range(task: Callable[..., T], sides: Sequence[Sequence[Sent]], buckets: range) -> T:
    return task(*(_fetch(side, buckets) for side in sides))


def _fetch(side: Sequence[Sent], buckets: range) -> _Fetched:
    read = [sent.parcel.read(buckets) for sent in side]
    edges = np.cumsum([0, *(len(contents["places"]) for contents in read)])
    parts = [(sent, contents) for sent, contents in zip(side, read, strict=True) if len(contents["places"])]
    places, empty = parcels.joined([contents["places"] for _, contents in parts], np.int32), side[0].empty
    columns = [_column(like, i, parts) for i, like in enumerate([*empty.columns, *(empty.carried or ())])]
    if empty.is_by_value:
        counts = parcels.joined([contents["rows"] for _, contents in parts])
        columns[0].known_counts = counts.astype(np.int32 if counts.sum(dtype=np.int64) < 1 << 31 else np.int64)
    if is_complete := len(buckets) == side[0].buckets:  # in the table's order, the notes get a whole run's examples
        order = np.argsort(np.repeat(np.arange(len(side)) << 32, np.diff(edges)) + places)
        places, columns = places[order], [_reordered(column, order) for column in columns]
    size = len(empty.columns)
    for i in range(size):
        if not columns[i].values.shown_traits & FINE and any(sent.has_fine[i] for sent in side):
            columns[i] = _with_a_fine_fraction(columns[i])
    return _Fetched(Key(columns[:size], None, empty.carried and columns[size:], is_complete), places, edges)


def _column(like: Column, index: int, parts: Sequence[tuple[Sent, Contents]]) -> Column:
    prefix = f"{index} "
    own = [{name.removeprefix(prefix): a for name, a in lanes.items() if name.startswith(prefix)} for _, lanes in parts]
    values = parcels.values_of(own, [sent.spellings[index] for sent, _ in parts], like.values.format)
    if not any("codes" in lanes for lanes in own):
        return replace(like, values=values, codes=Plain(values.size))
    starts = itertools.pairwise(itertools.accumulate(map(parcels.count_values, own), initial=0))
    codes = [
        np.add(lanes["codes"], start, dtype=np.int32) if "codes" in lanes else np.arange(start, stop, dtype=np.int32)
        for lanes, (start, stop) in zip(own, starts, strict=True)
    ]
    return replace(like, values=values, codes=Listed(np.concatenate(codes)))


def _reordered(column: Column, order: Array) -> Column:
    if not column.is_plain:
        return replace(column, codes=Listed(column.row_codes()[order]))
    counts = None if column.known_counts is None else column.known_counts[order]
    return replace(column, values=column.values.take(order), known_counts=counts)


def _with_a_fine_fraction(column: Column) -> Column:
    """Keys are compared more finely if both tables have such a value, so each range gets one that no row holds."""
    witness = Held(np.array([0.5]), arrays.to_texts(np.array([0.5])), np.array([FINE], np.uint8))
    counts = None if column.known_counts is None else np.pad(column.known_counts, (0, 1))
    return replace(column, values=Joined([column.values, witness]), known_counts=counts)


def _with_keys(function: Callable[..., T], *sides: _Fetched) -> T:
    return function(*(side.key for side in sides))


def _answer(check: KeyCheck, folder: Path, own: _Fetched, *other: _Fetched) -> tuple[Parcel | None, Found]:
    """Run the check on one range of keys, and leave the unusual answers in the folder."""
    found = check.find(own.key, *(side.key for side in other))
    unusual, parcel = np.flatnonzero(found.answers[: len(own.places)] != check.usual_answer), None
    if len(unusual):
        edges, answers = np.searchsorted(unusual, own.edges), parcels.narrowed(found.answers[unusual])
        lanes = {"places": (own.places[unusual], edges), "answers": (answers, edges)}
        parcel = Parcel.write(folder, len(edges) - 1, lanes)
    return parcel, found._replace(answers=arrays.NO_INTS)
