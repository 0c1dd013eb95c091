"""Loops over sorted keys, and the splitting of numbered codes."""

import numpy as np

from dqkernels.kernel import Bytes, Ints, OutInt32s, OutInts, kernel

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
            number, scale = number + scale * (heap[at] - 48), 10 * scale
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
        i, j, shared = i + (mine <= theirs), j + (mine >= theirs), shared + (mine == theirs)
    return shared
