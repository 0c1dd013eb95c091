"""Compares each left row with its partner, a block at a time and as codes."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dqengine.runtime import memory, parallel, progress
from dqengine.runtime.parallel import once
from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block, Blocks, Interleaved, Plain
from dqengine.table.column import Column
from dqengine.table.comparing import pairing
from dqengine.table.comparing.cells import Pair
from dqengine.table.comparing.pairing import Pairing
from dqengine.table.values import Values
from dqkernels import comparing, records

KEPT = 200_000  # how many of a column's changes are searched for the commonest, and for a pattern
_NO_CHANGES = np.empty((3, 0), np.int32)

Fetch = Callable[[Array, Block], Array]  # the codes of rows in any order; columns that share a block ask for the same


@dataclass
class Changes:
    """The pairs of rows that differ in one column."""

    pair: Pair
    bitmap: Array  # over the left rows
    first: Array  # the left rows of its first changes, their left codes and their right codes
    count: int = 0

    def keep_first(self, parts: Sequence[Array]) -> None:
        every = np.concatenate([self.first, *parts], axis=1)
        self.first = every[:, np.argsort(every[0], kind="stable")[:KEPT]]


@dataclass
class Comparison:
    pairing: Pairing
    columns: list[Changes]  # those that have any
    source_rows: Sequence[Array] = ()  # where rows that are the same were left out, which of its rows each side kept

    def row_numbers(self, side: int, rows: Array) -> Array:
        """As the user counts them, from 1."""
        return (self.source_rows[side][rows] if self.source_rows else rows) + 1

    @once
    def changed(self) -> Mask:
        """The left rows that differ from their partners."""
        rows = len(self.pairing.partners)
        bitmap = np.zeros((rows + 7) // 8, np.uint8)
        for changes in self.columns:
            bitmap |= changes.bitmap
        return arrays.unpack(bitmap, rows)

    @property
    def only_left(self) -> Mask:
        return self.pairing.partners < 0


def compare(key: Sequence[Pair], others: Sequence[Pair], among: Mask | None = None) -> Comparison:
    """Without a key the rows are multisets. With `among`, all the rows are paired but only those are compared."""
    if not key:
        return Comparison(pairing.as_multisets(others), [])
    with parallel.Crew() as crew:  # spare cores map the dictionaries while the keys are paired
        crew.start(functools.partial(getattr, pair, "tokens") for pair in others)
        paired = pairing.by_key(key, lambda: others)
        crew.finish()
    partners = paired.partners if among is None else np.where(among, paired.partners, -1)
    return Comparison(paired, _changes(others, partners))


def compare_singly(
    key: Sequence[Pair],
    names: Sequence[str],
    read: Callable[[str], Pair],
    sameness: Callable[[Pairing], Callable[[str], bool]],
) -> tuple[Comparison, list[Pair]]:
    """The same for sources that can read one column alone, so that each thread holds only one at a time.

    `sameness` takes the pairing, and gives a quick test for a column that has no change at all.
    The pairs that come back have only the values of their first changes.
    """
    every: list[Pair] = []

    def read_all() -> list[Pair]:
        every.extend(parallel.each(read, names))
        return every

    paired = pairing.by_key(key, read_all)
    if every:  # the rows of repeated keys have needed all the columns at once
        return Comparison(paired, _changes(every, paired.partners)), every

    is_same = sameness(paired)

    def compare_one(name: str) -> tuple[list[Changes], Pair]:
        if is_same(name):
            return [], Pair(empty := Column(name, Values(0), Plain(0)), empty)
        found = _changes([pair := read(name)], paired.partners)
        first = found[0].first if found else _NO_CHANGES
        pair = pair.cut_to(first[1], first[2])
        for changes in found:
            changes.pair, changes.first[1:] = pair, np.arange(first.shape[1])
        return found, pair

    compared = parallel.each(compare_one, names)
    return Comparison(paired, [changes for found, _ in compared for changes in found]), [pair for _, pair in compared]


def _changes(pairs: Sequence[Pair], partners: Array) -> list[Changes]:
    columns = [Changes(pair, np.zeros((len(partners) + 7) // 8, np.uint8), _NO_CHANGES) for pair in pairs]
    for stripe in _stripes([pair.right.column for pair in pairs]) if pairs else ():
        _compare_stripe(columns, partners, stripe)
    return [changes for changes in columns if changes.count]


def _stripes(columns: Sequence[Column]) -> list[Block]:
    """The right rows are read at random, so only as many as fit in memory are taken at a time. Usually all do."""
    homes = {c.codes.home: c.codes.stride // 8 for c in columns if isinstance(c.codes, Interleaved)}
    listed = (c for c in columns if not isinstance(c.codes, Interleaved))
    row_bytes = sum(homes.values()) + sum(8 if c.is_plain else 4 for c in listed)
    step = rows = columns[0].rows
    while not memory.fits(step * row_bytes):
        step = -(-step // 2)
    return [Block(start, min(start + step, rows)) for start in range(0, rows, max(step, 1))]


def _compare_stripe(columns: Sequence[Changes], partners: Array, stripe: Block) -> None:
    fetches = _fetches([changes.pair.right.column for changes in columns], stripe)

    def compare_block(block: Block) -> list[tuple[int, Array]]:
        rows = partners[block.start : block.stop].astype(np.int64) - stripe.start
        is_here = rows.view(np.uint64) < stripe.size
        rows *= is_here
        found = []
        for i, (changes, fetch) in enumerate(zip(columns, fetches, strict=True)):
            these, those = changes.pair.left.column.codes.read(block), fetch(rows, block)
            at = changes.pair.suspects(these, those)
            if len(at := at[is_here[at]]) and len(at := at[changes.pair.differ(these[at], those[at])]):
                marks = np.zeros(block.size, np.bool_)
                marks[at] = True
                block.of(changes.bitmap)[:] |= arrays.pack(marks)
                found.append((i, np.array([at + block.start, these[at], those[at]], np.int32)))
        return found

    blocks = Blocks(len(partners), 8 * len(columns))
    kept, counts = [list[Array]() for _ in columns], [0] * len(columns)
    for found in progress.track(parallel.ordered(compare_block, blocks), "Comparing", len(blocks)):
        for i, cells in found:
            kept[i] += [cells] if counts[i] < KEPT else []
            counts[i] += cells.shape[1]
    for changes, parts, count in zip(columns, kept, counts, strict=True):
        changes.count += count
        changes.keep_first(parts)


def _fetches(columns: Sequence[Column], stripe: Block) -> list[Fetch]:
    """For each column, a way to read rows of the stripe, which count from its start."""
    listed = [c for c in columns if not isinstance(c.codes, Interleaved | Plain)]
    with memory.for_lookups():
        held = {c: np.empty(stripe.size, np.uint8 if c.values.size <= 256 else np.int32) for c in listed}

    def fill(part: Block) -> None:
        block = Block(stripe.start + part.start, stripe.start + part.stop)
        for column, codes in held.items():
            codes[part.start : part.stop] = column.codes.read(block)

    parallel.drain(fill, Blocks(stripe.size, 8 * len(listed)) if listed else ())

    def fetch_of(column: Column) -> Fetch:
        if isinstance(codes := column.codes, Interleaved):
            return _from_records(codes, codes.records(stripe))
        if isinstance(codes, Plain):
            return lambda rows, _: rows + (codes.first + stripe.start)
        return lambda rows, _: arrays.gather(held[column], rows).astype(np.int64)

    return list(map(fetch_of, columns))


def _from_records(codes: Interleaved, data: Array) -> Fetch:
    """A QVD has all the codes of a row side by side, so one visit to memory serves every column."""
    size = codes.stride // 8

    def pick(rows: Array) -> Array:
        comparing.pick_records(data, size, rows, picked := np.empty(len(rows) * size, np.uint8))
        return picked

    def fetch(rows: Array, block: Block) -> Array:
        picked, found = block.remember((codes.home, "partners"), lambda: pick(rows)), np.empty(len(rows), np.int64)
        records.unpack(picked, codes.stride, *codes.layout, found)
        return found

    return fetch
