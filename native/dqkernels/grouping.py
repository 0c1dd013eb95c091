"""The loops of `depends`, `sequence` and `outlier`, and of the comparison of issues."""

import numpy as np

from dqkernels.hashing import _mix
from dqkernels.intrinsics import as_bits, as_float, shift_right
from dqkernels.kernel import Bytes, Floats, Ints, OutFloats, OutInt32s, OutInts, kernel

_MOST_DIGITS = 18


@kernel
def elect(pairs: Ints, bits: int, usual: OutInt32s) -> tuple[int, int]:
    """Give each group its commonest value, or -1 in a tie. The pairs are sorted, and have a value in their low `bits`.

    Returns how many groups hold more than one value, and how many rows the tied groups have.
    """
    divided = tied = group_start = run_start = most = 0
    leader = -1
    for i in range(len(pairs)):
        following = pairs[i + 1] if i + 1 < len(pairs) else -1
        if following == pairs[i]:
            continue
        votes, run_start = i + 1 - run_start, i + 1
        leader = pairs[i] & (1 << bits) - 1 if votes > most else -1 if votes == most else leader
        most = max(most, votes)
        if following >> bits != pairs[i] >> bits:
            usual[pairs[i] >> bits] = leader
            divided += most < run_start - group_start
            tied += run_start - group_start if leader < 0 else 0
            group_start, most = run_start, 0
    return divided, tied


@kernel
def split_numbered(offsets: Ints, heap: Bytes, wanted: Bytes, numbers: OutInts, lengths: OutInts) -> None:
    """Split texts such as INV-0042 into the number at their end, and the length of what comes before it.

    The length is -1 for a text that is not wanted, ends in no digit, or has several lines.
    """
    for i in range(len(lengths)):
        lengths[i] = -1
        if not wanted[i]:
            continue
        start, stop = offsets[i], offsets[i + 1]
        at, number, scale = stop, 0, 1
        while at > max(start, stop - _MOST_DIGITS) and 48 <= heap[at - 1] <= 57:
            at -= 1
            number, scale = number + scale * (int(heap[at]) - 48), 10 * scale
        is_one_line = True
        for before in range(start, at):
            is_one_line &= heap[before] != 10
        if at < stop and is_one_line:
            numbers[i], lengths[i] = number, at - start


@kernel
def count_shared(these: Ints, those: Ints) -> int:
    """How many items of one array can be paired with an equal one of the other. Both are sorted as unsigned numbers."""
    i = j = shared = 0
    while i < len(these) and j < len(those):
        mine, theirs = np.uint64(these[i]), np.uint64(those[j])
        i, j, shared = i + int(mine <= theirs), j + int(mine >= theirs), shared + int(mine == theirs)
    return shared


@kernel
def add_to_bins(numbers: Floats, rows: Ints, bits: int, bins: OutFloats, totals: OutInts) -> int:
    """Add up the rows of the finite numbers that are equal without their last `bits`, in a hash table.

    The table's size is a power of two, and `totals` starts as zeros. Returns how many of the numbers were taken
    before it was a quarter full.
    """
    mask, used = len(bins) - 1, 0
    for i in range(len(numbers)):
        if rows[i] > 0 and abs(numbers[i]) < np.inf:
            kept = as_bits(numbers[i]) >> bits << bits
            place = shift_right(_mix(kept), 32) & mask
            while totals[place] and as_bits(bins[place]) != kept:
                place = place + 1 & mask
            used += totals[place] == 0
            bins[place], totals[place] = as_float(kept), totals[place] + rows[i]
            if 4 * used > mask:
                return i + 1
    return len(numbers)
