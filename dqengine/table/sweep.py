"""One pass over the rows, for many columns: how often their values occur, and which rows hold notable ones."""

import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Interleaved
from dqengine.table.tallies import Sightings, Tally
from dqkernels import sweeping
from dqkernels.records import MAX_WIDTH, TILE
from dqkernels.sweeping import BEFORE, HAS_NULL, HIGHEST, NOTABLE, ODD, REACHED, SIGHTED, WORDS

if TYPE_CHECKING:
    from dqengine.table.column import Column


class Notable(NamedTuple):
    """A block's rows that hold notable values, for one column after another of those that share their records."""

    columns: tuple["Column", ...]
    edges: Array  # where each column's rows begin, and then their count
    rows: Array
    codes: Array


class Sweep:
    """Works out `counts` for the counted columns and `held` for the seen ones, where those are not yet known.

    `notable` marks, in a bitmap, the values whose rows are to be listed. A block remembers the codes of `kept` columns.
    """

    def __init__(
        self,
        counted: Iterable["Column"],
        seen: Iterable["Column"],
        notable: Mapping["Column", Array] = {},
        kept: Collection["Column"] = (),
    ) -> None:
        counts = {c: not c.may_be_in_order for c in seen if c.unused is None} | dict.fromkeys(counted, True)
        self.columns = [c for c in counts if c.known_counts is None and not c.is_plain]
        self._tallies = {c: Tally(c.values.size, c.rows) for c in self.columns if counts[c]}
        self._sightings = {c: Sightings(c.values.size) for c in self.columns if not counts[c]}
        self._kept = kept
        homes: dict[Hashable, list[Column]] = {}
        for column in dict.fromkeys([*self._sightings, *notable]):
            homes.setdefault(column.codes.home if isinstance(column.codes, Interleaved) else column, []).append(column)
        self._groups = {columns[0]: _Group(columns, self._sightings, notable) for columns in homes.values()}

    @property
    def marked(self) -> list[tuple["Column", ...]]:
        """The `columns` of each `Notable` that a block gives."""
        return [group.marked for group in self._groups.values() if group.marked]

    def add(self, block: Block) -> list[Notable]:
        marked: list[Notable] = []
        for column in dict.fromkeys([*self._groups, *self._tallies]):
            group, tally, stored = self._groups.get(column), self._tallies.get(column), column.codes
            if tally or not isinstance(stored, Interleaved):
                codes = column.read(block) if column in self._kept else stored.read(block)
            if tally:
                tally.add(codes)
            if group and isinstance(stored, Interleaved):
                marked += group.sweep(stored.records(block), stored.stride, block)
            elif group:  # plain codes are records of one field
                marked += group.sweep(codes.view(np.uint8), 64, block)
        return marked

    def finish(self) -> None:
        for column, tally in self._tallies.items():
            column.known_counts = tally.total()
        for column, sightings in self._sightings.items():
            column.unused = sightings.unused()
            column.may_be_in_order = column.unused is not None


class _Group:
    """Columns that are in the same records."""

    def __init__(
        self, columns: list["Column"], sightings: Mapping["Column", Sightings], notable: Mapping["Column", Array]
    ) -> None:
        columns = sorted(columns, key=lambda column: column not in notable)
        self.columns, self.sightings = columns, sightings
        self.marked = tuple(column for column in columns if column in notable)
        self.fields, bitmaps, words = np.zeros((len(columns), WORDS), np.int64), [arrays.NO_BYTES], 0
        self.fields[:, [HIGHEST, NOTABLE, REACHED, BEFORE]] = -1
        for column, field in zip(columns, self.fields, strict=True):
            codes, size = column.codes, column.values.size
            field[:4] = codes.layout if isinstance(codes, Interleaved) else (0, MAX_WIDTH, 0, size - 1)
            field[SIGHTED] = column in sightings
            if column in notable:
                field[NOTABLE], words = words, words + (size + 63) // 64
                bitmaps += [notable[column], np.zeros(-len(notable[column]) % 8, np.uint8)]
        self.notable = np.concatenate(bitmaps).view(np.int64)

    def sweep(self, records: Array, stride: int, block: Block) -> Iterator[Notable]:
        fields, marks = self.fields.copy(), np.empty((len(self.marked), (block.size + 63) // 64), np.int64)
        sweeping.sweep(
            records, stride, block.size, fields.ravel(), self.notable, np.empty(TILE, np.int64), marks.ravel()
        )
        for column, found in zip(self.columns, fields.tolist(), strict=True):
            if isinstance(column.codes, Interleaved):
                column.codes.note(found[HIGHEST], bool(found[ODD]))
            if found[SIGHTED]:
                self.sightings[column].add(block.start, found[REACHED], found[BEFORE], found[HAS_NULL])
        if self.marked:
            edges = np.array([0, *itertools.accumulate(np.bitwise_count(marks.view(np.uint64)).sum(axis=1).tolist())])
            rows, codes = np.empty((2, edges[-1]), np.int64)
            sweeping.list_marked(rows, codes, marks.ravel(), records, stride, fields[: len(marks)].ravel())
            yield Notable(self.marked, edges, rows, codes)
