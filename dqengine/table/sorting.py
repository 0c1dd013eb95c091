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
_MOST_MAPPED = 8 << 20  # bytes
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
    stride = max(1, size // (_SAMPLED * min(len(parts), _MOST_PIECES) or 1))

    def sort(part: slice) -> Array:
        keys[part] = keys_of(part)
        keys[part].sort()
        first = part.start // arrays.STEP * 7919 % stride  # a prime, so that the slices give keys of different ranks
        return keys[part][first::stride].copy()

    samples = parallel.each(sort, parts)
    if len(parts) < 2:
        return [work(keys[np.searchsorted(keys, 0) :].astype(np.int64))]

    # Each slice is now in order, so a piece is made of one stretch from each of them.
    sampled = np.sort(np.concatenate(samples))[::_SAMPLED]
    bounds = np.unique(np.append(sampled.clip(0) >> low_bits << low_bits, keys.dtype.type(0)))
    cuts = np.array(
        parallel.each(lambda part: np.append(keys[part].searchsorted(bounds) + part.start, part.stop), parts)
    )
    cuts *= keys.itemsize
    batches = batched(len(parts), keys.nbytes)

    def of_piece(piece: int) -> T:
        starts = cuts[:, piece].copy()
        offsets = np.append(0, np.cumsum(cuts[:, piece + 1] - starts))
        with memory.for_lookups():
            gathered = np.empty(offsets[-1] // keys.itemsize, keys.dtype)
        source, target = keys.view(np.uint8), gathered.view(np.uint8)
        with parallel.at_most(1):  # each copy writes a little past its end
            parallel.each(lambda some: spans.gather_spans(source, starts[some], offsets[some.start :], target), batches)
        gathered.sort()
        return work(gathered.astype(np.int64, copy=False))

    return parallel.each(of_piece, range(len(bounds)))


def batched(slices: int, size: int) -> list[slice]:
    """The slices of an array of `size` bytes, in batches from which a stretch of each may be read in one job.

    The system maps far more of a temporary file than is read, and we can release that only between jobs.
    """
    has_spilled = (budget := memory.current()) is not None and budget.has_spilled
    step = max(1, slices * _MOST_MAPPED // max(size, 1) if has_spilled else slices)
    return [slice(start, min(slices, start + step)) for start in range(0, slices, step)]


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
