"""Bit-packed QVD records, and the codes that they hold."""

import numpy as np

from dqkernels.intrinsics import inner_word, prefetch, put_word, shift_right, trailing_zeros, word, wrapping_multiply
from dqkernels.kernel import Bytes, Ints, OutBytes, OutInt32s, OutInts, kernel
from dqkernels.spans import copy, head

MAX_WIDTH = 56  # what one word holds at any bit offset
_ONES = 0x0101010101010101
_AHEAD = 48  # how far prefetching runs ahead


@kernel
def unpack(records: Bytes, stride: int, bit: int, width: int, bias: int, null: int, codes: OutInts) -> tuple[int, bool]:
    """Read one field of records that are `stride` bits apart. A negative index becomes `null`.

    Returns the highest index, which the caller must check, and whether any was -1, which Qlik never writes.
    """
    mask, highest, odd = (1 << width) - 1, -1, False
    inner = max(0, min(len(codes), (8 * len(records) - 64 - bit) // stride if stride else 0))
    for row in range(inner):
        at = bit + row * stride
        prefetch(records, (at >> 3) + 2048)
        index = ((inner_word(records, at >> 3) >> (at & 7)) & mask) + bias
        highest, odd, codes[row] = max(highest, index), odd | (index == -1), null if index < 0 else index
    for row in range(inner, len(codes)):
        at = bit + row * stride
        index = ((word(records, at >> 3) >> (at & 7)) & mask) + bias
        highest, odd, codes[row] = max(highest, index), odd | (index == -1), null if index < 0 else index
    return highest, odd


@kernel
def squeeze(codes: Ints, width: int, packed: OutBytes, bit: int) -> None:
    """Append codes of `width` bits to the `bit` that are there."""
    at, filled = bit >> 3, bit & 7
    pending = word(packed, at) & ((1 << filled) - 1)
    for code in codes:
        pending |= code << filled
        put_word(packed, at, pending)
        filled += width
        at, pending, filled = at + (filled >> 3), pending >> (filled & ~7), filled & 7


@kernel
def pack(codes: Ints, stored: OutInt32s, records: OutBytes, size: int, bit: int) -> None:
    """Write stored[code] into each record's zeroed bits."""
    at, shift = bit >> 3, bit & 7
    for i in range(len(codes)):
        prefetch(stored, codes[min(i + _AHEAD, len(codes) - 1)])
        prefetch(records, at + 32 * size)
        put_word(records, at, word(records, at) | (int(np.int64(stored[np.uint64(codes[i])])) << shift))
        at += size


@kernel
def pack_bitmap(bitmap: Bytes, records: OutBytes, size: int, bit: int) -> None:
    """Set one bit in the records that the bitmap marks. Flags are mostly 0, so this visits only the 1s."""
    for at in range(0, len(bitmap), 8):
        marks = word(bitmap, at)
        while marks:
            low = trailing_zeros(marks)
            records[(8 * at + low) * size + (bit >> 3)] |= 1 << (bit & 7)
            marks ^= 1 << low


@kernel
def widen(records: Bytes, size: int, wider: OutBytes, wider_size: int) -> None:
    """Copy each record into a longer, zeroed one."""
    whole = size & ~7
    for row in range(len(records) // size):
        copy(records, row * size, whole, wider, row * wider_size)
        put_word(wider, row * wider_size + whole, head(records, row * size + whole, size - whole))


@kernel
def choose(records: Bytes, size: int, rows: Ints, chosen: OutBytes) -> None:
    for i in range(len(rows)):
        copy(records, rows[i] * size, size, chosen, i * size)


@kernel
def tally(codes: Ints, counts: OutInt32s) -> None:
    for i in range(len(codes)):
        prefetch(counts, codes[min(i + _AHEAD, len(codes) - 1)])
        counts[np.uint64(codes[i])] += 1


@kernel
def gather_bytes(by_value: Bytes, codes: Ints, out: OutBytes) -> None:
    for i in range(len(codes)):
        out[i] = by_value[np.uint64(codes[i])]


@kernel
def gather_words(by_value: Ints, codes: Ints, out: OutInts) -> None:
    for i in range(len(codes)):
        prefetch(by_value, codes[min(i + _AHEAD, len(codes) - 1)])
        out[i] = by_value[np.uint64(codes[i])]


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
def number_kept(kept: Bytes, first: int, numbers: OutInt32s) -> None:
    """Number the marked items from `first`, and give the others 0."""
    for i in range(len(kept)):
        numbers[i] = first * kept[i]
        first += kept[i]
