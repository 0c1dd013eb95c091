"""Hash tables that find equal numbers. Texts are compared through their hashes."""

import numpy as np
from numpy.typing import NDArray

from dqkernels.intrinsics import (
    as_bits,
    as_float,
    or_atomically,
    prefetch,
    shift_right,
    swap_if,
    word,
    wrapping_multiply,
)
from dqkernels.kernel import Bytes, Floats, Int32s, Ints, OutFloats, OutInt32s, OutInts, helper, kernel
from dqkernels.spans import head, same

_AHEAD = 16  # how far prefetching runs ahead of the probes
_TOP = (1 << 63) - 1
_SLOT = (1 << 32) - 1  # slots are numbered without a sign
_SEEN = 0x5555555555555555  # the lower bit of each place in a sieve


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
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        count, bits = count + 1, bits & bits - 1
    return count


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


@helper
def _look_ahead(numbers: Floats, slots: OutInt32s, sought: Floats, i: int) -> None:
    if i + 2 * _AHEAD < len(sought):
        prefetch(slots, _hash(sought[i + 2 * _AHEAD]) & len(slots) - 1)
        prefetch(numbers, slots[_hash(sought[i + _AHEAD]) & len(slots) - 1] - 1)


@kernel
def insert(
    numbers: Floats, start: int, dense: bool, low: int, patience: int, slots: OutInt32s, places: OutInt32s
) -> tuple[int, int]:
    """Put some numbers, from `start` on, into a table that threads share. `places` gets the slot of each but NaN.

    A slot ends up with 1 + the first position of its number, in whatever order the threads come. Dense numbers are
    whole, and index the zeroed `slots` directly from `low`. Others are hashed, so `slots` is then a power of two.
    Returns how many numbers were new and how many were not; or -1 if one passed `patience` slots that were taken.
    """
    some, mask, new, again = numbers[start : start + len(places)], len(slots) - 1, 0, 0
    for i in range(len(some)):
        number, own, passed = some[i], start + i + 1, 0
        if number != number:
            continue
        if not dense:
            _look_ahead(numbers, slots, some, i)
        place = int(number) - low if dense else _hash(number) & mask
        while True:
            held = int(slots[place])
            if held and not dense and numbers[held - 1] != number:
                place, passed = place + 1 & mask, passed + 1
                if passed > patience:
                    return -1, 0
            elif 0 < held < own or swap_if(slots, place, (held, own)):
                break
        places[i], new, again = place, new + (held == 0), again + (held != 0)
    return new, again


@kernel
def list_repeats(numbers: Floats, start: int, slots: Int32s, places: Int32s, at: OutInt32s, first: OutInt32s) -> int:
    """Of the numbers that one `insert` took, list those that equal an earlier one, and where that is."""
    found = 0
    for i in range(len(places)):
        if numbers[start + i] == numbers[start + i]:
            prefetch(slots, places[min(i + 2 * _AHEAD, len(places) - 1)] & _SLOT)
            at[found], first[found] = start + i, slots[places[i] & _SLOT] - 1
            found += first[found] != start + i
    return found


@kernel
def match(
    numbers: Floats, sought: Floats, dense: bool, low: int, slots: OutInt32s, at: OutInt32s, first: OutInt32s
) -> int:
    """List the `sought` that are among the `numbers` in the table, and where each first occurs. NaN equals nothing."""
    mask, found = len(slots) - 1, 0
    for i in range(len(sought)):
        number = sought[i]
        if dense:
            if not (low <= number <= low + mask and number == np.floor(number)):
                continue
            place = int(number) - low
        else:
            if number != number:
                continue
            _look_ahead(numbers, slots, sought, i)
            place = _hash(number) & mask
            while slots[place] and numbers[slots[place] - 1] != number:
                place = (place + 1) & mask
        if slots[place]:
            at[found], first[found] = i, slots[place] - 1
            found += 1
    return found


@helper
def _sieve_place(number: float, dense: bool, marks: NDArray[np.int64]) -> int:
    return (int(number if abs(number) < 2**53 else 0) if dense else _hash(number)) & 32 * len(marks) - 1


@helper
def _flush(marks: OutInts, at: int, bits: int) -> int:
    """Returns the places that had been seen before."""
    before = or_atomically(marks, at, bits) & bits & _SEEN
    if before:
        or_atomically(marks, at, before << 1)
    return before


@kernel
def sift(numbers: Floats, dense: bool, marks: OutInts) -> int:
    """Mark numbers in a sieve that threads share, which has two bits for each place: seen, and seen again.

    Its size is a power of two. A dense number is its own place. Returns how many numbers found theirs taken.
    """
    count = at = bits = 0
    for i in range(len(numbers)):
        if numbers[i] != numbers[i]:
            continue
        place = _sieve_place(numbers[i], dense, marks)
        if place >> 5 != at:  # neighbours are marked together, because an atomic operation is slow
            prefetch(marks, _sieve_place(numbers[min(i + 2 * _AHEAD, len(numbers) - 1)], dense, marks) >> 5)
            count, at, bits = count + _count_bits(_flush(marks, at, bits)), place >> 5, 0
        bit = 1 << 2 * (place & 31)
        count, bits = count + (bits & bit != 0), bits | bit | (bits & bit) << 1
    return count + _count_bits(_flush(marks, at, bits))


@kernel
def list_suspects(numbers: Floats, dense: bool, marks: Ints, suspects: OutInt32s) -> int:
    """List the numbers whose place in the sieve was seen again."""
    count = 0
    for i in range(len(numbers)):
        if not dense and i + 2 * _AHEAD < len(numbers):
            prefetch(marks, _sieve_place(numbers[i + 2 * _AHEAD], dense, marks) >> 5)
        place = _sieve_place(numbers[i], dense, marks)
        suspects[count] = i
        count += marks[place >> 5] >> 2 * (place & 31) + 1 & (numbers[i] == numbers[i])
    return count
