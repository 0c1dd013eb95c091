"""Turns verdicts (0 passes, 1 fails, 2 is skipped) into bitmaps and counts."""

from dqkernels.intrinsics import shift_right, trailing_zeros, word, wrapping_multiply
from dqkernels.kernel import Bytes, Ints, OutBytes, OutInt32s, OutInts, brief, kernel

_ONES = 0x0101010101010101
# `settle_notable` is told of each rule by these words: its column; where its bitmaps of failing values, of values that
# fail or are skipped, and of failing rows begin; and how many failing codes it still wants.
COLUMN, FAILS, NOTABLE, FLAG, WANTED = range(5)
# It fills in where the rule's failing codes are, and how many rows the rule skipped.
START, STOP, SKIPPED = range(5, 8)
RULE_WORDS = 8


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
@brief
def settle_notable(
    rows: Ints, codes: Ints, edges: Ints, rules: OutInts, bitmaps: Bytes, flags: OutBytes, failing: OutInt32s
) -> None:
    """Like `settle`, for many rules, on the notable rows of their columns. All other rows pass.

    `edges` divide `rows` and `codes` by column. `failing` gets the codes of each rule's failures, end to end.
    """
    count = 0
    for at in range(0, len(rules), RULE_WORDS):
        rule, skipped = rules[at : at + RULE_WORDS], 0
        fails, notable, flag, most = bitmaps[rule[FAILS] :], bitmaps[rule[NOTABLE] :], flags[rule[FLAG] :], rule[WANTED]
        rule[START], most = count, count + most
        for i in range(edges[rule[COLUMN]], edges[rule[COLUMN] + 1]):
            byte, bit = codes[i] >> 3, codes[i] & 7
            failed = fails[byte] >> bit & 1
            flag[rows[i] >> 3] |= failed << (rows[i] & 7)
            failing[count] = codes[i]
            count, skipped = min(count + failed, most), skipped + (notable[byte] >> bit & 1) - failed
        rule[STOP], rule[SKIPPED] = count, skipped
