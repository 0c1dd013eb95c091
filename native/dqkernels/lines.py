"""Builds the lines of a text file from cells that have been spelled once for each value."""

from dqkernels.intrinsics import prefetch
from dqkernels.kernel import Bytes, Ints, OutBytes, OutInts, kernel
from dqkernels.spans import copy

_AHEAD = 16  # how far prefetching runs ahead


@kernel
def number_cells(offsets: Ints, codes: Ints, first: int, cells: OutInts) -> int:
    """Turn a column's codes into indices among the cells of all columns. Returns the length of these cells in bytes."""
    length = 0
    for i in range(len(codes)):
        prefetch(offsets, first + codes[min(i + 2 * _AHEAD, len(codes) - 1)])
        cells[i] = cell = first + codes[i]
        length += offsets[cell + 1] - offsets[cell]
    return length


@kernel
def join_cells(offsets: Ints, heap: Bytes, cells: Ints, rows: int, out: OutBytes) -> None:
    """Copy cells to `out` row by row. `cells` has all the rows of the first column, then those of the second."""
    at = 0
    for row in range(rows):
        soon, later = min(_AHEAD, rows - 1 - row), min(2 * _AHEAD, rows - 1 - row)
        i = row
        while i < len(cells):
            prefetch(offsets, cells[i + later])
            prefetch(heap, offsets[cells[i + soon]])
            start = offsets[cells[i]]
            length = offsets[cells[i] + 1] - start
            copy(heap, start, length, out, at)
            at, i = at + length, i + rows
