"""Sorts whole numbers on all cores. With a group in a key's high bits, that also brings each group's rows together."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from dqengine.runtime import memory, parallel
from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask
from dqkernels import spans

T = TypeVar("T")

MOST_BITS = 62
_MOST_PIECES = 512
_SAMPLED = 16  # how many keys are sampled for each piece, to make the pieces of like size


def key_type(bits: int) -> type[np.signedinteger]:
    """Short keys take half the memory, and sort twice as fast."""
    return np.int32 if bits < 32 else np.int64


def in_order(
    keys_of: Callable[[slice], Array], size: int, bits: int, work: Callable[[Array], T], low_bits: int = 0
) -> list[T]:
    """Sort the keys of `size` items, and do the work on each piece of them. There is always at least one piece.

    `keys_of` gives the keys of a slice of the items. They fit in `bits`, and negative ones are left out.
    Keys that differ only in their `low_bits` go into the same piece. The pieces do not depend on the count of threads.
    """
    keys, parts = np.empty(size, key_type(bits)), arrays.slices(size)

    def sort(part: slice) -> None:
        keys[part] = keys_of(part)
        keys[part].sort()

    parallel.each(sort, parts)
    if len(parts) < 2:
        return [work(keys[np.searchsorted(keys, 0) :].astype(np.int64))]

    # Each slice is now in order, so a piece is made of one stretch from each of them.
    stride = max(1, size // (_SAMPLED * min(len(parts), _MOST_PIECES))) | 1
    sampled = np.sort(keys[::stride])[::_SAMPLED]
    bounds = np.unique(np.append(sampled.clip(0) >> low_bits << low_bits, keys.dtype.type(0)))
    cuts = np.array([np.append(np.searchsorted(keys[part], bounds) + part.start, part.stop) for part in parts])
    cuts *= keys.itemsize

    def of_piece(piece: int) -> T:
        starts = cuts[:, piece].copy()
        offsets = np.append(0, np.cumsum(cuts[:, piece + 1] - starts))
        with memory.for_lookups():
            gathered = np.empty(offsets[-1] // keys.itemsize, keys.dtype)
        spans.gather_spans(keys.view(np.uint8), starts, offsets, gathered.view(np.uint8))
        gathered.sort()
        return work(gathered.astype(np.int64, copy=False))

    return parallel.each(of_piece, range(len(bounds)))


def with_counts(ordered: Array) -> tuple[Array, Array]:
    """The distinct items of a sorted array, and how often each occurs."""
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])
    return ordered[starts], np.diff(starts, append=len(ordered))


def occurring(codes: Array, size: int) -> Mask:
    """Which of the numbers below `size` are among these codes."""
    with memory.for_lookups():
        found = np.zeros(size, np.bool_)
    parallel.in_slices(lambda part: found.__setitem__(codes[part].astype(np.int64), True), len(codes))
    return found
