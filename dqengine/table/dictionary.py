"""Dictionary encoding of text, and finding equal values."""

import numpy as np
import pyarrow as pa

from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask, Texts
from dqkernels import hashing, spans

_STEP = 1 << 15
_TRIALS = [(1 << 17, 0.98), (1 << 21, 0.8)]  # a dictionary of this many texts does not pay if this share was new


class Dictionary:
    """Texts in order of first appearance.

    It stops looking for repeats once nearly every text has proved new.
    """

    def __init__(self) -> None:
        self.count = self.seen = 0
        self.slots = np.zeros(4, np.int64)
        self.offsets = np.zeros(1, np.int64)
        self.heap = np.empty(0, np.uint8)

    @property
    def appending(self) -> bool:
        return not len(self.slots)

    def add(self, data: Array, views: Array) -> Array:
        """The codes of views of `data`, given as [view, 2]."""
        used, wanted = int(self.offsets[self.count]), 3 * self.count // 2 + len(views)
        if any(self.count >= least and self.count > share * self.seen for least, share in _TRIALS):
            self.slots = arrays.NO_INTS
        elif not self.appending and len(self.slots) // 2 <= wanted:
            larger = np.zeros(2 << wanted.bit_length(), np.int64)
            hashing.rehash(self.slots, larger)
            self.slots = larger
        self.offsets = arrays.grown(self.offsets, self.count + 1, self.count + len(views) + 1, self.growth)
        if used + len(data) + 16 > len(self.heap):
            most = len(data)
            if most > 256 * len(views):  # in a wide file, that much room for every column would add up
                most = spans.INLINE * len(views) - int(np.minimum(views[:, 1], 0).sum())
            self.heap = arrays.grown(self.heap, used, used + most + 16, self.growth)
        codes = np.empty(len(views), np.int64)
        self.count = hashing.intern(data, views.ravel(), self.slots, self.offsets, self.heap, self.count, codes)
        self.seen += len(views)
        return codes

    def add_spans(self, data: Array, starts: Array, ends: Array) -> Array:
        views = np.empty((len(starts), 2), np.int64)
        spans.to_views(data, starts, ends, views.ravel())
        return self.add(data, views)

    @property
    def cost(self) -> int:
        """Lookups slow down with the bytes that they range over."""
        return 0 if self.appending else int(self.offsets[self.count])

    @property
    def growth(self) -> int:
        """Room that is never touched costs nothing, and a dictionary that takes every text will need it."""
        return 4 if self.appending else 2

    def add_texts(self, texts: pa.Array) -> Array:
        """The codes of Arrow strings of any layout, whose nulls the caller deals with."""
        codes = np.empty(len(texts), np.int32)
        for start in range(0, len(texts), _STEP):
            edges, heap = arrays.buffers(arrays.to_texts(texts[start : start + _STEP]))
            codes[start : start + _STEP] = self.add_spans(
                heap[edges[0] : edges[-1]], edges[:-1] - edges[0], edges[1:] - edges[0]
            )
        return codes

    def texts(self, then_null: bool = False) -> Texts:
        size = self.offsets[self.count]
        if not then_null:
            return arrays.from_buffers(self.offsets[: self.count + 1], self.heap[:size])
        offsets = arrays.grown(self.offsets, self.count + 1, self.count + 2)[: self.count + 2]
        offsets[-1] = size
        return arrays.from_buffers(offsets, self.heap[:size], np.append(np.ones(self.count, np.bool_), False))


def first_equal_numbers(numbers: Array) -> tuple[Array, int]:
    """For each number, the index of its first occurrence; and how many are repeats. NaN equals nothing."""
    low, high, whole = hashing.number_range(numbers)
    if low > high:
        return np.arange(len(numbers), dtype=np.int32), 0
    dense = whole and high - low < 4 * len(numbers) and max(-low, high) < 2**53
    first, ample = np.empty(len(numbers), np.int32), 1 << (2 * len(numbers)).bit_length()
    # Many repeats of few numbers are far faster in a table that stays in the cache.
    for size in (
        [int(high - low) + 1] if dense else [*(size for size in (1 << 16, 1 << 21) if 8 * size <= ample), ample]
    ):
        repeats = hashing.first_equal(numbers, dense, int(low) if dense else 0, np.zeros(size, np.int32), first)
        if repeats >= 0:
            break
    return first, repeats


def first_equal_texts(texts: Texts, wanted: Mask) -> tuple[Array, int]:
    """The same for the wanted texts, by their hashes. If two different texts share one, all are hashed anew."""
    hashes, seed = np.empty(len(texts)), 0
    while True:
        hashing.hash_texts(*arrays.buffers(texts), wanted.view(np.uint8), seed := seed + 2**40, hashes)
        first, repeats = first_equal_numbers(hashes)
        if not repeats or hashing.texts_agree(*arrays.buffers(texts), first):
            return first, repeats
