"""Sorts keys into buckets by a hash, so that the equal keys of many files can meet."""

import numpy as np

from dqkernels.intrinsics import as_bits, shift_right, word, wrapping_multiply
from dqkernels.kernel import Bytes, Floats, Int32s, Ints, OutInt32s, OutInts, helper, kernel
from dqkernels.numbers import eight_digits


@kernel
def mix_in(routes: Floats, hashes: OutInt32s) -> None:
    """Mix each route into its hash of 31 bits. NaN counts as 0.

    The constants differ from those in `hashing`, or the keys of one bucket would crowd together in its tables.
    """
    for i in range(len(hashes)):
        route = routes[i]
        value = as_bits(route + 0.0 if route == route else 0.0) ^ wrapping_multiply(hashes[i], 0x3C79AC492BA7B653)
        value = wrapping_multiply(value ^ shift_right(value, 31), 0x1C69B3F74AC4AE35)
        hashes[i] = shift_right(wrapping_multiply(value ^ shift_right(value, 27), 0x7FB5D329728EA185), 33)


@helper
def _bucket(hashed: int, buckets: int) -> int:
    return int(np.int64(hashed)) * buckets >> 31


@kernel
def sort_into_buckets(hashes: Int32s, wanted: Bytes, edges: OutInts, places: OutInts) -> None:
    """List the wanted items bucket by bucket, in their own order within each.

    `edges` must be zeros, one more than there are buckets. It gets where each bucket begins, and then their end.
    """
    buckets, start = len(edges) - 1, 0
    for i in range(len(hashes)):
        edges[_bucket(hashes[i], buckets) + 1] += wanted[i]
    for bucket in range(1, buckets + 1):
        edges[bucket], start = start, start + edges[bucket]
    for i in range(len(hashes)):
        if wanted[i]:
            bucket = _bucket(hashes[i], buckets) + 1
            places[edges[bucket]] = i
            edges[bucket] += 1


@kernel
def are_own_digits(numbers: Floats, offsets: Ints, heap: Bytes, wanted: Bytes) -> bool:
    """Whether each wanted text is just the digits of its number, with no leading zero and at most 14 in all."""
    for i in range(len(numbers)):
        if not wanted[i]:
            continue
        start, length = offsets[i], offsets[i + 1] - offsets[i]
        if not 0 < length <= 14 or (heap[start] == 48 and length > 1):
            return False
        extra = max(length - 8, 0)
        high, low = eight_digits(word(heap, start), extra), eight_digits(word(heap, start + extra), length - extra)
        if high < 0 or low < 0 or high * 100_000_000 + low != numbers[i]:
            return False
    return True
