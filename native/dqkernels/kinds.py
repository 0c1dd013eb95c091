"""Sorts a column's values into kinds, by one feature after another."""

import numpy as np

from dqkernels.kernel import Bytes, Floats, Int32s, Ints, OutBytes, OutInt32s, OutInts, kernel


@kernel
def magnitudes(numbers: Floats, edges: Floats, found: OutBytes) -> None:
    """A byte that says how many of the edges each number reaches, and whether it is whole. NaN gets 0."""
    for start in range(0, len(numbers), 1024):
        stop = min(start + 1024, len(numbers))
        for i in range(start, stop):
            found[i] = (numbers[i] == numbers[i]) + 2 * (numbers[i] == np.floor(numbers[i]))
        for edge in edges:
            for i in range(start, stop):
                found[i] += 4 * (numbers[i] >= edge)


@kernel
def refine(feature: Bytes, kinds: OutInt32s, table: OutInt32s) -> int:
    """Split the kinds by the feature, number them anew in order of appearance, and return how many there are.

    `table` must be zeros, 256 for each of the kinds so far.
    """
    count = 0
    for i in range(len(kinds)):
        slot = 256 * int(np.int64(kinds[i])) + int(np.int64(feature[i]))
        if not table[slot]:
            count += 1
            table[slot] = count
        kinds[i] = table[slot] - 1
    return count


@kernel
def add_up(kinds: Int32s, rows: Ints, firsts: OutInts, totals: OutInts) -> None:
    """Find the first value of each kind, and add its values' rows to `totals`. Kinds are in order of appearance."""
    seen = 0
    for i in range(len(kinds)):
        if kinds[i] == seen:
            firsts[seen] = i
            seen += 1
        totals[kinds[i]] += rows[i]
