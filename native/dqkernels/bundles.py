"""Works on one field of many small QVDs at once. Their bodies lie end to end in one buffer."""

from dqkernels.intrinsics import bytes_equal_to, trailing_zeros, word
from dqkernels.kernel import Bytes, Ints, OutInts, kernel
from dqkernels.symbols import DOUBLE, INT, TEXT

# The words that describe the field in one file. Its records lie STRIDE bits apart, and its first code is at BIT of the
# buffer. The file has rows FIRST_ROW up to LAST_ROW of the table, and its symbols follow BEFORE others.
START, LENGTH, SYMBOLS, BEFORE, FIRST_ROW, LAST_ROW, BIT, STRIDE, WIDTH, BIAS, FIRST_BAD, WORDS = range(12)


@kernel
def skim(data: Bytes, files: Ints) -> tuple[bool, bool]:
    """Returns whether every file has exactly the symbols that it counts, and whether all their texts are ASCII."""
    seen = 0
    for file in range(0, len(files), WORDS):
        at, left = files[file + START], files[file + SYMBOLS]
        stop = at + files[file + LENGTH]
        while left and at < stop:
            tag = data[at]
            if tag == 0 or tag == INT | DOUBLE or tag > DOUBLE | TEXT:
                return False, False
            at, left = at + 1 + 4 * (tag & (INT | DOUBLE)), left - 1
            if tag & TEXT:
                while not bytes_equal_to(word(data, at), 0):
                    seen |= word(data, at)
                    at += 8
                zeros = bytes_equal_to(word(data, at), 0)
                seen |= word(data, at) & ((zeros & -zeros) - 1)
                at += (trailing_zeros(zeros) >> 3) + 1
        if left or at != stop:
            return False, False
    return True, seen & ~0x7F7F7F7F7F7F7F7F == 0


@kernel
def unpack(data: Bytes, files: Ints, null: int, rows: OutInts) -> bool:
    """Replace rows of the table, given in rising order, by their codes. Returns whether all codes are in range."""
    i, is_sound = 0, True
    for file in range(0, len(files), WORDS):
        last_row, stride, bias = files[file + LAST_ROW], files[file + STRIDE], files[file + BIAS]
        origin, mask = files[file + BIT] - files[file + FIRST_ROW] * stride, (1 << files[file + WIDTH]) - 1
        symbols, before, first_bad = files[file + SYMBOLS], files[file + BEFORE], files[file + FIRST_BAD]
        while i < len(rows) and rows[i] < last_row:
            bit = origin + rows[i] * stride
            index = (word(data, bit >> 3) >> (bit & 7) & mask) + bias
            rows[i] = before + index if 0 <= index < symbols else null
            i, is_sound = i + 1, is_sound and index < first_bad
        if i == len(rows):
            break
    return is_sound
