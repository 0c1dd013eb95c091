"""Looks at many fields of the same records while they are in the cache, and keeps none of their codes."""

import numpy as np

from dqkernels.intrinsics import inner_word, trailing_zeros, word
from dqkernels.kernel import Bytes, Ints, OutInts, brief, helper, kernel
from dqkernels.records import TILE, fetch_tile, unpack_tile

# Each field is described by these words. `records.unpack` explains the first six. NOTABLE is where the bitmap of the
# field's notable values begins, or -1. SIGHTED says whether the order of its codes is to be followed. A field must have
# one of the two, and HIGHEST and ODD are complete only if it is SIGHTED.
BIT, WIDTH, BIAS, NULL, HIGHEST, ODD, NOTABLE, SIGHTED = range(8)
# For a SIGHTED field, REACHED is the highest code other than NULL's, and HAS_NULL says whether NULL occurred. The codes
# are in order of first appearance only if the rows before this block have reached the code BEFORE.
REACHED, BEFORE, HAS_NULL = range(8, 11)
WORDS = 11


@helper
def _sight(tile: OutInts, field: OutInts) -> None:
    null, reached, before, top, has_null = field[NULL], field[REACHED], field[BEFORE], -1, False
    for i in range(len(tile)):
        top, has_null = max(top, -1 if tile[i] == null else tile[i]), has_null | (tile[i] == null)
    for i in range(len(tile) if top > reached else 0):
        code = -1 if tile[i] == null else tile[i]
        before, reached = code - 1 if code > reached + 1 else before, max(reached, code)
    field[REACHED], field[BEFORE], field[HAS_NULL] = reached, before, field[HAS_NULL] | has_null


@helper
def _mark(tile: OutInts, notable: Ints, marks: OutInts) -> None:
    for start in range(0, len(tile), 64):
        found = 0
        for i in range(min(start + 64, len(tile)) - 1, start - 1, -1):
            found = 2 * found + (notable[tile[i] >> 6] >> (tile[i] & 63) & 1)
        marks[start >> 6] = found


@helper
def _mark_records(records: Bytes, size: int, field: OutInts, notable: Ints, marks: OutInts) -> None:
    """Unpack and mark a whole tile in one loop, for records of whole bytes."""
    mask, shift, bias, null = (1 << field[WIDTH]) - 1, field[BIT] & 7, field[BIAS], np.uint64(field[NULL])
    for start in range(0, TILE, 64):
        at, found = (start + 63) * size + (field[BIT] >> 3), 0
        for _ in range(64):
            code = int(np.int64(min(np.uint64((inner_word(records, at) >> shift & mask) + bias), null)))
            at, found = at - size, 2 * found + (notable[code >> 6] >> (code & 63) & 1)
        marks[start >> 6] = found


@kernel
def sweep(
    records: Bytes, stride: int, rows: int, fields: OutInts, notable: Ints, tile: OutInts, marks: OutInts
) -> None:
    """Fill in each field's words. For each field with notable values, `marks` gets a bitmap of their rows."""
    for start in range(0, rows, TILE):
        codes, marks_at = tile[: min(TILE, rows - start)], start >> 6
        is_inner = stride & 7 == 0 and ((start + TILE) * stride >> 3) + 8 <= len(records) and start + TILE <= rows
        fetch_tile(records, stride, (start + TILE) * stride)
        for at in range(0, len(fields), WORDS):
            field = fields[at : at + WORDS]
            if is_inner and not field[SIGHTED]:
                tiled = records[start * stride >> 3 :]
                _mark_records(tiled, stride >> 3, field, notable[field[NOTABLE] :], marks[marks_at:])
            else:
                highest, odd = unpack_tile(
                    records, stride, field[BIT] + start * stride, field[WIDTH], field[BIAS], field[NULL], codes
                )
                field[HIGHEST], field[ODD] = max(field[HIGHEST], highest), field[ODD] | odd
                if field[SIGHTED]:
                    _sight(codes, field)
                if field[NOTABLE] >= 0:
                    _mark(codes, notable[field[NOTABLE] :], marks[marks_at:])
            marks_at += (field[NOTABLE] >= 0) * (rows + 63 >> 6)


@kernel
@brief
def list_marked(rows: OutInts, codes: OutInts, marks: Ints, records: Bytes, stride: int, fields: Ints) -> None:
    """The marked rows and their codes, for one field after another. Give only the fields that `sweep` marked."""
    count, words = 0, len(marks) * WORDS // len(fields)
    for number in range(len(fields) // WORDS):
        field = fields[number * WORDS :]
        first, mask, bias, null = field[BIT], (1 << field[WIDTH]) - 1, field[BIAS], field[NULL]
        for at in range(words):
            found = marks[number * words + at]
            while found:
                row = 64 * at + trailing_zeros(found)
                bit = first + row * stride
                index = (word(records, bit >> 3) >> (bit & 7) & mask) + bias
                rows[count], codes[count] = row, index if 0 <= index < null else null
                count, found = count + 1, found & found - 1
