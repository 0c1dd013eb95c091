"""Hash tables that find equal texts and equal numbers."""

import numpy as np

from dqkernels.intrinsics import as_bits, prefetch, shift_right, wrapping_multiply
from dqkernels.jit import Bytes, Floats, Ints, OutBytes, OutInt32s, OutInts, helper, kernel
from dqkernels.spans import copy, head

_LOW = 0xFFFFFFFF
_AHEAD = 16  # how far prefetching runs ahead of the probes


@helper
def _mix(value: int) -> int:
    value = wrapping_multiply(value ^ shift_right(value, 32), 0x2545F4914F6CDD1D)
    return wrapping_multiply(value ^ shift_right(value, 29), 0x5851F42D4C957F2D)


@kernel
def intern(
    data: Bytes, starts: Ints, ends: Ints, slots: OutInts, offsets: OutInts, heap: OutBytes, count: int, codes: OutInts
) -> int:
    """Give each span its index in a dictionary of `count` texts, adding the new ones, and return the new count.

    A slot is 32 bits of hash above index + 1. The dictionary needs room for every span, and `slots`, a power of
    two, one to spare. With no slots, every span is added.
    """
    spans, mask = len(codes), len(slots) - 1
    if len(slots):
        for i in range(spans):
            at, left = starts[i], ends[i] - starts[i]
            state = _mix(head(data, at, left) ^ (left << 58))
            while left > 8:
                at += 8
                left -= 8
                state = _mix(state ^ head(data, at, left))
            codes[i] = shift_right(state, 32)
    for i in range(spans):
        start, length = starts[i], ends[i] - starts[i]
        found = -1
        if len(slots):
            if mask > 1 << 17 and i + 2 * _AHEAD < spans:  # a lookup is three dependent cache misses
                prefetch(slots, codes[i + 2 * _AHEAD] & mask)
                prefetch(offsets, slots[codes[i + _AHEAD] & mask] & _LOW)
                prefetch(heap, offsets[max((slots[codes[i + _AHEAD // 2] & mask] & _LOW) - 1, 0)])
            digest = codes[i]
            place = digest & mask
            while found < 0:
                slot = slots[np.uint64(place)]
                if slot == 0:
                    slots[np.uint64(place)] = (digest << 32) | (count + 1)
                    break
                if shift_right(slot, 32) == digest:
                    index = (slot & _LOW) - 1
                    at = offsets[np.uint64(index)]
                    if offsets[np.uint64(index + 1)] - at == length:
                        done = 0
                        while done < length and (
                            head(heap, at + done, length - done) == head(data, start + done, length - done)
                        ):
                            done += 8
                        if done >= length:
                            found = index
                place = (place + 1) & mask
        if found < 0:
            copy(data, start, length, heap, offsets[count])
            offsets[count + 1] = offsets[count] + length
            found = count
            count += 1
        codes[i] = found
    return count


@kernel
def rehash(slots: Ints, larger: OutInts) -> None:
    mask = len(larger) - 1
    for slot in slots:
        if slot:
            place = shift_right(slot, 32) & mask
            while larger[place]:
                place = (place + 1) & mask
            larger[place] = slot


@kernel
def number_range(numbers: Floats) -> tuple[float, float, bool]:
    """The least and the greatest number, and whether all are whole. NaN is passed over."""
    low, high, whole = np.inf, -np.inf, True
    for number in numbers:
        low = number if number < low else low
        high = number if number > high else high
        whole &= not number > np.floor(number)
    return low, high, whole


@kernel
def first_equal(numbers: Floats, dense: bool, low: int, slots: OutInt32s, first: OutInt32s) -> int:
    """Find each number's first occurrence, and return how many are repeats. NaN equals nothing.

    Dense numbers are whole and index the zeroed `slots` directly from `low`. Others are hashed into them, so
    `slots` is then a power of two longer than `numbers`.
    """
    mask, repeats = len(slots) - 1, 0
    for i in range(len(numbers)):
        number = numbers[i]
        first[i] = i
        if number != number:
            continue
        if dense:
            place = int(number) - low
        else:
            if i + _AHEAD < len(numbers):
                prefetch(slots, shift_right(_mix(as_bits(numbers[i + _AHEAD] + 0.0)), 32) & mask)
            place = shift_right(_mix(as_bits(number + 0.0)), 32) & mask  # adding 0.0 turns -0.0 into 0.0
            while slots[place] and numbers[slots[place] - 1] != number:
                place = (place + 1) & mask
        if slots[place]:
            first[i] = slots[place] - 1
            repeats += 1
        else:
            slots[place] = i + 1
    return repeats
