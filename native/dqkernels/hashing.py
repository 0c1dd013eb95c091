"""Hash tables that find equal numbers. Texts are compared through their hashes."""

import numpy as np

from dqkernels.intrinsics import as_bits, as_float, or_atomically, prefetch, shift_right, word, wrapping_multiply
from dqkernels.kernel import Bytes, Floats, Int32s, Ints, OutBytes, OutFloats, OutInt32s, OutInts, helper, kernel
from dqkernels.spans import head, same

_AHEAD = 16  # how far prefetching runs ahead of the probes
_TOP = (1 << 63) - 1


@helper
def _ordered(bits: int) -> int:
    return bits ^ (bits >> 63 & _TOP)


@helper
def _mix(value: int) -> int:
    value = wrapping_multiply(value ^ shift_right(value, 32), 0x2545F4914F6CDD1D)
    return wrapping_multiply(value ^ shift_right(value, 29), 0x5851F42D4C957F2D)


@helper
def _hash(number: float) -> int:
    return shift_right(_mix(as_bits(number + 0.0)), 28)  # adding 0.0 turns -0.0 into 0.0


@helper
def _whole(number: float) -> int:
    return int(number if abs(number) < 2**53 else 0)


@kernel
def hash_texts(offsets: Ints, heap: Bytes, wanted: Bytes, seed: int, hashes: OutFloats) -> None:
    """A hash of 62 bits as a double, so that the tables can take it; NaN for the texts that are not wanted."""
    for i in range(len(hashes)):
        at, left = offsets[i], offsets[i + 1] - offsets[i] if wanted[i] else 0
        state = other = seed + left
        while left > 16:  # two chains, since each waits for its own multiplications
            state, other = _mix(state ^ word(heap, at)), _mix(other + word(heap, at + 8))
            at, left = at + 16, left - 16
        state = _mix(_mix(state ^ head(heap, at, left)) + _mix(other + 1) ^ head(heap, at + 8, max(left - 8, 0)))
        hashes[i] = as_float(shift_right(state, 2)) if wanted[i] else np.nan


@kernel
def texts_agree(
    offsets: Ints, heap: Bytes, these: Int32s, other_offsets: Ints, other_heap: Bytes, those: Int32s
) -> bool:
    """Whether, for every i, the text at these[i] equals the other text at those[i]."""
    for i in range(len(these)):
        prefetch(other_offsets, those[min(i + 2 * _AHEAD, len(those) - 1)])
        prefetch(other_heap, other_offsets[those[min(i + _AHEAD, len(those) - 1)]])
        at, to = offsets[these[i]], other_offsets[those[i]]
        length = offsets[these[i] + 1] - at
        if other_offsets[those[i] + 1] - to != length or not same(heap, at, other_heap, to, length):
            return False
    return True


@kernel
def number_range(numbers: Floats) -> tuple[float, float, bool]:
    """The least and the greatest number, and whether all are whole. NaN is passed over."""
    # We compare integers that sort like the doubles, because a loop over doubles that may be NaN is not vectorised.
    low, high, whole = _ordered(as_bits(np.inf)), _ordered(as_bits(-np.inf)), True
    for i in range(len(numbers)):
        number = numbers[i]
        rank, known = _ordered(as_bits(number)), number == number
        low, high = min(low, rank if known else _TOP), max(high, rank if known else -_TOP)
        whole &= not number > np.floor(number)
    return as_float(_ordered(low)), as_float(_ordered(high)), whole


@kernel
def match(
    numbers: Floats,
    sought: Floats,
    adds: bool,
    dense: bool,
    low: int,
    slots: OutInt32s,
    at: OutInt32s,
    first: OutInt32s,
) -> int:
    """List the `sought` that are among the `numbers` in the table, and where each first occurs. NaN equals nothing.

    With `adds` the two arrays are one, and a number that is not found goes into the table. Dense numbers are whole,
    and index the zeroed `slots` directly from `low`. Others are hashed into them, so `slots` is then a power of two.
    Returns the length of the list, or -1 if hashed numbers fill half of the slots.
    """
    mask, found, used = len(slots) - 1, 0, 0
    for i in range(len(sought)):
        number = sought[i]
        if dense:
            if not (low <= number <= low + mask and number == np.floor(number)):
                continue
            place = int(number) - low
        else:
            if number != number:
                continue
            if i + 2 * _AHEAD < len(sought):
                prefetch(slots, _hash(sought[i + 2 * _AHEAD]) & mask)
                prefetch(numbers, slots[_hash(sought[i + _AHEAD]) & mask] - 1)
            place = _hash(number) & mask
            while slots[place] and numbers[slots[place] - 1] != number:
                place = (place + 1) & mask
        if slots[place]:
            at[found], first[found] = i, slots[place] - 1
            found += 1
        elif adds:
            slots[place], used = i + 1, used + 1
            if not dense and 2 * used > len(slots):
                return -1
    return found


@kernel
def sift(numbers: Floats, dense: bool, low: int, marks: OutBytes, suspects: OutInt32s) -> int:
    """List the numbers that may have an equal, through a table of two bits a place: seen, and seen again.

    Returns the length of the list or, as soon as a quarter of the numbers have been seen before, -1.
    """
    mask, count = 4 * len(marks) - 1, 0
    for listing in range(2):
        for i in range(len(numbers)):
            number = numbers[i]
            if number != number:
                continue
            if not dense and i + 2 * _AHEAD < len(numbers):
                prefetch(marks, (_hash(numbers[i + 2 * _AHEAD]) & mask) >> 2)
            place = int(number) - low if dense else _hash(number) & mask
            byte, shift = place >> 2, 2 * (place & 3)
            seen = marks[byte] >> shift
            if listing:
                suspects[count] = i
                count += seen >> 1 & 1
            else:
                marks[byte] |= (1 + 2 * (seen & 1)) << shift
                count += seen & 1
                if 4 * count > i + 4096:
                    return -1
        if not listing and not count:
            return 0
        count *= listing
    return count


@kernel
def all_new(numbers: Floats, marks: OutInts) -> bool:
    """Mark whole numbers in a shared bitmap, whose size is a power of two. Returns whether no bit was set before."""
    mask, seen, place, bits = len(marks) - 1, 0, 0, 0
    for i in range(len(numbers)):
        whole = _whole(numbers[i])
        if whole >> 6 & mask != place:  # neighbours are marked together, because an atomic operation is slow
            prefetch(marks, _whole(numbers[min(i + _AHEAD, len(numbers) - 1)]) >> 6 & mask)
            seen, place, bits = seen | or_atomically(marks, place, bits) & bits, whole >> 6 & mask, 0
        seen, bits = seen | bits & 1 << (whole & 63) | (whole != numbers[i]), bits | 1 << (whole & 63)
    return seen | or_atomically(marks, place, bits) & bits == 0
