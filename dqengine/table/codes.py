"""Codes say which value each row holds. They are read a block of rows at a time."""

import abc
import bisect
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqkernels import records

T = TypeVar("T")

BLOCK_ROWS = 1 << 16  # a multiple of 8, so that blocks of a bitmap are whole bytes
_BLOCK_BYTES = 32 << 20

# Once glibc has seen a buffer of this size freed, it reuses smaller ones, such as a block's, instead of handing each
# back to the system and faulting it in again. The buffer is never touched, so this costs nothing anywhere.
np.empty(15 << 20, np.uint8)


class Block:
    """A run of rows that one thread works on, and what has been worked out for them."""

    def __init__(self, start: int, stop: int) -> None:
        self.start, self.stop, self.size = start, stop, stop - start
        self._known: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def part(self, start: int, stop: int) -> "Block":
        """The block for a part of these rows. Callers that ask for the same part share it."""
        return self.remember((start, stop), lambda: Block(start, stop))

    def of(self, bitmap: Array) -> Array:
        return bitmap[self.start // 8 : (self.stop + 7) // 8]


class Blocks:
    """The blocks of a table. Each is made afresh, so that what it remembers is soon freed."""

    def __init__(self, rows: int, row_bytes: int = 1) -> None:
        """Wide rows get shorter blocks, to bound memory. A long table gets longer ones, to halve Python's work."""
        most = BLOCK_ROWS * (2 if rows > 64 * BLOCK_ROWS else 1)
        self.rows, self.step = rows, min(most, max(_BLOCK_BYTES // row_bytes & ~7, 8))

    def __len__(self) -> int:
        return -(-self.rows // self.step)

    def __getitem__(self, index: int) -> Block:
        if index >= len(self):
            raise IndexError(index)
        return Block(index * self.step, min(self.rows, (index + 1) * self.step))

    def __iter__(self) -> "map[Block]":
        return map(self.__getitem__, range(len(self)))


class Codes(Protocol):
    rows: int

    def read(self, block: Block) -> Array:
        """A new array of 64-bit indices into the values, all in range."""

    def at(self, rows: Array, block: Block) -> Array:
        """The codes of some rows, given in rising order. Columns that share a block must ask for the same rows."""


class Interleaved(abc.ABC):
    """Codes that lie bit-packed in records, beside those of other columns. The kernels' `unpack` explains the terms."""

    rows: int
    home: Hashable  # equal for all the columns that share the records
    stride: int
    layout: tuple[int, int, int, int]  # bit, width, bias and null

    @abc.abstractmethod
    def records(self, block: Block) -> Array: ...

    @abc.abstractmethod
    def note(self, highest: int, odd: bool) -> None:
        """Pass on what `unpack` returned. It decides whether the writer can copy the records as they are."""


class Plain:
    """Row n holds value `first` + n."""

    def __init__(self, rows: int, first: int = 0) -> None:
        self.rows, self.first = rows, first

    def read(self, block: Block) -> Array:
        return np.arange(self.first + block.start, self.first + block.stop)

    def at(self, rows: Array, block: Block) -> Array:
        return rows + self.first


class Listed:
    def __init__(self, codes: Array) -> None:
        self.rows, self.codes = len(codes), codes

    def read(self, block: Block) -> Array:
        return self.codes[block.start : block.stop].astype(np.int64)

    def at(self, rows: Array, block: Block) -> Array:
        return self.codes[rows].astype(np.int64)


class Squeezed:
    """Codes of `width` bits each, added a run at a time."""

    def __init__(self, width: int, room: int) -> None:
        self.rows, self.width, self.room, self.data = 0, width, room, np.empty(room * width // 8 + 8, np.uint8)

    @staticmethod
    def bytes_for(rows: int, width: int) -> int:
        """Whole words, and one more, since codes are read and written a word at a time."""
        return 8 * (rows * width // 64 + 2)

    def add(self, codes: Array) -> None:
        records.squeeze(codes, self.width, self.data, self.rows * self.width)
        self.rows += len(codes)

    def read(self, block: Block) -> Array:
        codes = np.empty(block.size, np.int64)
        records.unpack(self.data, self.width, block.start * self.width, self.width, 0, 1 << self.width, codes)
        return codes

    def at(self, rows: Array, block: Block) -> Array:
        bits = rows.astype(np.int64) * self.width
        words = np.ndarray(len(self.data) - 7, np.int64, self.data, strides=1)
        return words[bits >> 3] >> (bits & 7) & (1 << self.width) - 1


class Bits:
    """Codes 0 and 1, as a bitmap."""

    def __init__(self, bitmap: Array, rows: int) -> None:
        self.rows, self.bitmap = rows, bitmap

    def read(self, block: Block) -> Array:
        skipped = block.start % 8
        return arrays.unpack(block.of(self.bitmap), skipped + block.size)[skipped:].astype(np.int64)

    def at(self, rows: Array, block: Block) -> Array:
        return self.bitmap[rows >> 3] >> (rows & 7) & 1


class Chained:
    """The rows of several parts, one after the other. Each part's shift is added to its codes."""

    def __init__(self, parts: Sequence[Codes], shifts: Sequence[int] | None = None) -> None:
        self.parts, self.shifts = parts, shifts or [0] * len(parts)
        self.edges = [0, *itertools.accumulate(part.rows for part in parts)]
        self.rows = self.edges[-1]

    def read(self, block: Block) -> Array:
        pieces = []
        for i in range(bisect.bisect_right(self.edges, block.start) - 1, bisect.bisect_left(self.edges, block.stop)):
            edge = self.edges[i]
            piece = self.parts[i].read(
                block.part(max(block.start - edge, 0), min(self.edges[i + 1], block.stop) - edge)
            )
            pieces.append(np.add(piece, self.shifts[i], out=piece) if self.shifts[i] else piece)
        return pieces[0] if len(pieces) == 1 else np.concatenate([arrays.NO_INTS, *pieces])

    def at(self, rows: Array, block: Block) -> Array:
        codes, cuts = np.empty(len(rows), np.int64), np.searchsorted(rows, self.edges)
        for i in np.flatnonzero(np.diff(cuts)).tolist():
            start, stop = cuts[i : i + 2].tolist()
            codes[start:stop] = (
                self.parts[i].at(rows[start:stop] - self.edges[i], block.part(start, stop)) + self.shifts[i]
            )
        return codes


class Selected:
    """The codes of some chosen rows of another column, in order."""

    def __init__(self, codes: Codes, chosen: Array) -> None:
        self.rows, self.codes, self.chosen = len(chosen), codes, chosen

    def read(self, block: Block) -> Array:
        return self.codes.at(self.chosen[block.start : block.stop], block)

    def at(self, rows: Array, block: Block) -> Array:
        return self.codes.at(self.chosen[rows], block)
