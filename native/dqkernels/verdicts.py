"""Turns verdicts (0 passes, 1 fails, 2 is skipped) into bitmaps and counts."""

from dqkernels.intrinsics import shift_right, trailing_zeros, word, wrapping_multiply
from dqkernels.kernel import Bytes, Int32s, Ints, OutBytes, OutInt32s, OutInts, brief, kernel

_ONES = 0x0101010101010101


@kernel
def settle(verdicts: Bytes, bitmap: OutBytes, failing: OutInts) -> tuple[int, int]:
    """Count the verdicts that are 1 and 2. The 1s become a bitmap and, as far as there is room, a list of rows."""
    failed = skipped = 0
    for at in range(len(bitmap)):
        eight = word(verdicts, 8 * at)
        marks = eight & _ONES
        bitmap[at] = shift_right(wrapping_multiply(marks, 0x0102040810204080), 56)
        skipped += shift_right(wrapping_multiply(eight >> 1 & _ONES, _ONES), 56)
        while marks:
            if failed < len(failing):
                failing[failed] = 8 * at + (trailing_zeros(marks) >> 3)
            failed += 1
            marks &= marks - 1
    return failed, skipped


@kernel
def sieve(notable: Bytes, codes: Ints, rows: OutInt32s) -> int:
    """List the rows whose values are notable, and return how many they are."""
    count = 0
    for start in range(0, len(codes), 64):  # so that no lookup waits for the one before, and few branches are guessed
        some, marks = codes[start : start + 64], 0
        for i in range(len(some)):
            marks |= (notable[some[i]] != 0) << i
        while marks:
            rows[count] = start + trailing_zeros(marks)
            count, marks = count + 1, marks & marks - 1
    return count


@kernel
@brief
def settle_some(rows: Int32s, codes: Ints, by_value: Bytes, bitmap: OutBytes, failing: OutInt32s) -> tuple[int, int]:
    """`settle`, where only these rows may not pass. `failing` gets codes, and needs room for all the rows."""
    failed = skipped = 0
    for row in rows:
        code = codes[row]
        verdict = by_value[code]
        bitmap[row >> 3] |= (verdict & 1) << (row & 7)
        failing[failed] = code
        failed, skipped = failed + (verdict & 1), skipped + (verdict >> 1)
    return failed, skipped
