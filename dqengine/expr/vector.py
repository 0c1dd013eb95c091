"""A sequence of SQLite values, held as arrays."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask, Texts
from dqkernels.sqlite import BLOB, INTEGER, NULL, REAL, TEXT

CLASS_NAMES = ("null", "integer", "real", "text", "blob")
_CLASSES = {type(None): NULL, int: INTEGER, float: REAL, str: TEXT, bytes: BLOB}
_BINARY = pa.large_binary()


@dataclass(frozen=True)
class Vector:
    kinds: Array  # each cell's storage class, from NULL to BLOB
    bits: Array  # an integer, a double's bits, or an index into the pool; a truth value is one byte until widened
    pool: pa.LargeBinaryArray | None = None  # texts and blobs; None when there are none
    hazards: Array | None = None

    @classmethod
    def of_texts(cls, texts: Texts) -> "Vector":
        return cls(arrays.present(texts) * np.uint8(TEXT), np.arange(len(texts)), texts.view(_BINARY))

    @classmethod
    def of_numbers(cls, numbers: Array, known: Mask) -> "Vector":
        return cls(known * np.uint8(REAL if numbers.dtype == np.float64 else INTEGER), numbers.view(np.int64))

    @classmethod
    def of_truth(cls, true: Mask, known: Mask | None = None) -> "Vector":
        return cls(
            np.full(len(true), INTEGER, np.uint8) if known is None else known.view(np.uint8), true.view(np.uint8)
        )

    @classmethod
    def of_objects(cls, objects: Sequence[Any]) -> "Vector":
        types = set(map(type, objects))
        if types == {str}:
            return cls.of_texts(pa.array(objects, arrays.TEXT))
        if types in ({int}, {float}):
            return cls.of_numbers(np.array(objects, types.pop()), np.ones(len(objects), np.bool_))
        kinds = np.fromiter(map(_CLASSES.__getitem__, map(type, objects)), np.uint8, len(objects))
        boxed, bits = np.array(objects, object), np.zeros(len(objects), np.int64)
        bits[kinds == INTEGER] = boxed[kinds == INTEGER]
        bits.view(np.float64)[kinds == REAL] = boxed[kinds == REAL]
        pooled = kinds >= TEXT
        bits[pooled] = np.arange(np.count_nonzero(pooled))
        return cls(kinds, bits, pa.array(boxed[pooled].tolist(), _BINARY) if pooled.any() else None)

    @classmethod
    def joined(cls, parts: Sequence["Vector"]) -> "Vector":
        return parts[0] if len(parts) == 1 else cls.streamed(parts, sum(map(len, parts)))

    @classmethod
    def streamed(cls, parts: Iterable["Vector"], size: int) -> "Vector":
        """The parts end to end. Each part can be freed as soon as it has been copied."""
        kinds, bits, hazards = np.empty(size, np.uint8), np.empty(size, np.int64), np.zeros(size, np.uint8)

        def pools() -> Iterator[Texts]:
            done = pooled = 0
            for part in parts:
                here, done = slice(done, done + len(part)), done + len(part)
                kinds[here], bits[here] = part.kinds, part.bits
                if part.hazards is not None:
                    hazards[here] = part.hazards
                if part.pool is not None and len(texts := part.texts(cells := part.pooled)):
                    bits[here][cells] = np.arange(pooled, pooled := pooled + len(texts))
                    yield texts

        pool = arrays.stitched(pools(), size)
        return cls(kinds, bits, pool.view(_BINARY) if len(pool) else None, hazards if hazards.any() else None)

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def reals(self) -> Array:
        return self.bits.view(np.float64)

    @property
    def doubles(self) -> Array:
        """Every number as a double."""
        return np.where(self.kinds == INTEGER, self.bits.astype(np.float64), self.reals)

    @property
    def known(self) -> Mask:
        return self.kinds != NULL

    @property
    def numeric(self) -> Mask:
        return (self.kinds - np.uint8(INTEGER)) <= REAL - INTEGER

    @property
    def pooled(self) -> Mask:
        return self.kinds >= TEXT

    @property
    def hazard_bits(self) -> Array:
        return np.zeros(len(self), np.uint8) if self.hazards is None else self.hazards

    @property
    def buffers(self) -> tuple[Array, Array]:
        return (arrays.NO_INTS, arrays.NO_BYTES) if self.pool is None else arrays.buffers(self.pool)

    def texts(self, where: Array) -> Texts:
        """The bytes of pooled cells. They need not be UTF-8."""
        if self.pool is None:
            return pa.nulls(0, arrays.TEXT)
        return arrays.take(self.pool.view(arrays.TEXT), self.bits[where])

    def widened(self) -> "Vector":
        return self if self.bits.itemsize == 8 else replace(self, bits=self.bits.astype(np.int64))

    def take(self, rows: Array | slice) -> "Vector":
        hazards = None if self.hazards is None else self.hazards[rows]
        return Vector(self.kinds[rows], self.bits[rows], self.pool, hazards)

    def repeated(self, size: int) -> "Vector":
        hazards = None if self.hazards is None else np.full(size, self.hazards[0])
        return Vector(*_filled(int(self.kinds[0]), int(self.bits[0]), size), self.pool, hazards)

    def marked(self, hazards: Array | None) -> "Vector":
        if hazards is None or hazards is self.hazards or not hazards.any():
            return self
        return replace(self, hazards=hazards if self.hazards is None else hazards | self.hazards)

    def only(self, keep: Mask) -> "Vector":
        """NULL outside `keep`."""
        return replace(self, kinds=self.kinds * keep)

    def put(self, where: Mask, cells: "Vector") -> "Vector":
        """Replace the cells at `where`, adding the new cells' hazards."""
        if len(cells) == len(self):
            return cells.marked(self.hazards)
        (kept, cells), pool = _pooled_together([self.only(~where), cells])
        kinds, bits, hazards = kept.kinds.copy(), kept.bits.copy(), np.zeros(len(self), np.uint8)
        kinds[where], bits[where], hazards[where] = cells.kinds, cells.bits, cells.hazard_bits
        return Vector(kinds, bits, pool, self.hazards).marked(hazards)

    def objects(self, decode: bool = True) -> Array:
        boxed = np.full(len(self), None, object)
        for kind in np.flatnonzero(np.bincount(self.kinds, minlength=1)[1:]) + 1:
            cells = self.kinds == kind
            if kind < TEXT:
                boxed[cells] = (self.bits if kind == INTEGER else self.reals)[cells]
            else:
                stored = self.texts(cells).view(_BINARY)
                boxed[cells] = (stored.cast(arrays.TEXT) if kind == TEXT and decode else stored).to_numpy(False)
        return boxed


@functools.lru_cache(16)
def _filled(kind: int, bits: int, size: int) -> tuple[Array, Array]:
    return np.full(size, kind, np.uint8), np.full(size, bits, np.int64)


def choose(first: Mask, a: Vector, b: Vector) -> Vector:
    """Cells of `a` where `first` holds and of `b` elsewhere, each with its own hazards."""
    pool = None
    if a.pool is not None or b.pool is not None:
        (a, b), pool = _pooled_together([a.only(first), b.only(~first)])
    hazards = None if a.hazards is None and b.hazards is None else np.where(first, a.hazard_bits, b.hazard_bits)
    return Vector(np.where(first, a.kinds, b.kinds), np.where(first, a.bits, b.bits), pool, hazards)


def _pooled_together(parts: Sequence[Vector]) -> tuple[list[Vector], pa.LargeBinaryArray | None]:
    """The same vectors, pointing into one pool."""
    pools = {id(part.pool): part.pool for part in parts if part.pool is not None and part.pooled.any()}
    if len(pools) <= 1:
        return list(parts), next(iter(pools.values()), None)
    moved, pieces, size = [], [], 0
    for part in parts:
        pooled, bits = part.pooled, part.bits.copy()
        if part.pool is not None and len(part.pool) <= np.count_nonzero(pooled):
            pieces.append(part.pool)
            bits[pooled] += size
        else:
            pieces.append(part.texts(pooled).view(_BINARY))
            bits[pooled] = np.arange(size, size + len(pieces[-1]))
        size += len(pieces[-1])
        moved.append(replace(part, bits=bits))
    return moved, arrays.stitched((piece.view(arrays.TEXT) for piece in pieces), size).view(_BINARY)


def is_true(a: Vector) -> Mask:
    true = (a.bits != 0) & a.known
    return true & ~((a.kinds == REAL) & (a.reals == 0)) if a.kinds.max(initial=0) == REAL else true
