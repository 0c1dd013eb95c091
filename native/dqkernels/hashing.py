"""Hash tables that find equal texts and equal numbers."""

import numpy as np

from dqkernels.intrinsics import as_bits, prefetch, put_word, shift_right, word, wrapping_multiply
from dqkernels.kernel import Bytes, Floats, Ints, OutBytes, OutFloats, OutInt32s, OutInts, helper, kernel
from dqkernels.spans import INLINE, copy, head, same

_LOW = 0xFFFFFFFF
_LONG = (INLINE + 1) << 24  # the tag of every long text
_AHEAD = 16  # how far prefetching runs ahead of the probes


@helper
def _mix(value: int) -> int:
    value = wrapping_multiply(value ^ shift_right(value, 32), 0x2545F4914F6CDD1D)
    return wrapping_multiply(value ^ shift_right(value, 29), 0x5851F42D4C957F2D)


@helper
def _place(key: int, tag: int) -> int:
    key += tag << 29
    return shift_right(wrapping_multiply(key ^ shift_right(key, 30), 0x2545F4914F6CDD1D), 32)


@helper
def _likely_index(slots: OutInts, key: int, mask: int) -> int:
    place = _place(key, _LONG) & mask
    while slots[np.uint64(2 * place)] != key and slots[np.uint64(2 * place + 1)]:
        place = (place + 1) & mask
    return max((slots[np.uint64(2 * place + 1)] & _LOW) - 1, 0)


@kernel
def intern(
    data: Bytes, views: Ints, slots: OutInts, offsets: OutInts, heap: OutBytes, count: int, codes: OutInts
) -> int:
    """Give each view its index in a dictionary of `count` texts, adding the new ones, and return the new count.

    A slot is two words: a key, and a tag above index + 1. A short text's view is its key and tag; a long one's key
    is its hash. The dictionary needs room for every view, and the slots, a power of two, one to spare. With no
    slots, every view is added.
    """
    size, mask = len(codes), len(slots) // 2 - 1
    # In a large dictionary each step of a lookup is a cache miss, so each runs a stage ahead of the next.
    lead = 3 * _AHEAD if count > 1 << 15 else 0
    small = mask > 0 and not lead
    if small:  # nearly every short text is in its first slot, which a loop without branches finds
        for i in range(size):
            prefetch(views, 2 * i + 128)
            key, tag = views[2 * i], views[2 * i + 1]
            home = np.uint64(2 * (_place(key, tag) & mask))
            slot = slots[home + np.uint64(1)]
            codes[i] = (slot & _LOW) * ((slots[home] == key) & (slot >> 32 == tag)) - 1
    for ahead in range(size + lead):
        if small and codes[ahead] >= 0:
            continue
        if ahead < size and mask > 0:
            prefetch(views, 2 * ahead + 128)
            key, tag = views[2 * ahead], views[2 * ahead + 1]
            if tag < 0:
                if ahead + _AHEAD < size:
                    prefetch(data, views[2 * (ahead + _AHEAD)])
                at, left, key, tag = key, -tag, tag, _LONG
                while left > 0:
                    key = _mix(key ^ head(data, at, left))
                    at, left = at + 8, left - 8
            codes[ahead] = key
            if lead:
                prefetch(slots, 2 * (_place(key, tag) & mask))
                prefetch(slots, 2 * (_place(key, tag) & mask) + 4)
        i = ahead - lead
        if i < 0:
            continue
        start, tag = views[2 * i], views[2 * i + 1]
        length, found = -tag if tag < 0 else tag >> 24, -1
        if mask > 0:
            if tag < 0:
                tag = _LONG
                if lead and i + 2 * _AHEAD < size:
                    prefetch(offsets, _likely_index(slots, codes[i + 2 * _AHEAD], mask))
                    soon = offsets[_likely_index(slots, codes[i + _AHEAD], mask)]
                    prefetch(heap, soon)
                    prefetch(heap, soon + length)
            key = codes[i]
            place = _place(key, tag) & mask
            while found < 0:
                slot = slots[np.uint64(2 * place + 1)]
                if slot == 0:
                    slots[np.uint64(2 * place)], slots[np.uint64(2 * place + 1)] = key, tag << 32 | count + 1
                    break
                if slots[np.uint64(2 * place)] == key and slot >> 32 == tag:
                    found = (slot & _LOW) - 1
                    if tag == _LONG and (
                        offsets[found + 1] - offsets[found] != length
                        or not same(heap, offsets[found], data, start, length)
                    ):
                        found = -1
                place = (place + 1) & mask
        if found < 0:
            if length > INLINE:
                copy(data, start, length, heap, offsets[count])
            else:
                put_word(heap, offsets[count], start)
                put_word(heap, offsets[count] + 8, tag)
            offsets[count + 1] = offsets[count] + length
            found = count
            count += 1
        codes[i] = found
    return count


@kernel
def rehash(slots: Ints, larger: OutInts) -> None:
    mask = len(larger) // 2 - 1
    for at in range(0, len(slots), 2):
        if slots[at + 1]:
            place = _place(slots[at], slots[at + 1] >> 32) & mask
            while larger[2 * place + 1]:
                place = (place + 1) & mask
            larger[2 * place], larger[2 * place + 1] = slots[at], slots[at + 1]


@kernel
def hash_texts(offsets: Ints, heap: Bytes, wanted: Bytes, seed: int, hashes: OutFloats) -> None:
    """A hash of 52 bits as a double, so that `first_equal` can take it; NaN for the texts that are not wanted."""
    for i in range(len(hashes)):
        at, left = offsets[i], offsets[i + 1] - offsets[i] if wanted[i] else 0
        state = other = seed + left
        while left > 16:  # two chains, since each waits for its own multiplications
            state, other = _mix(state ^ word(heap, at)), _mix(other + word(heap, at + 8))
            at, left = at + 16, left - 16
        state = _mix(_mix(state ^ head(heap, at, left)) + _mix(other + 1) ^ head(heap, at + 8, max(left - 8, 0)))
        hashes[i] = float(shift_right(state, 12)) if wanted[i] else np.nan


@kernel
def texts_agree(offsets: Ints, heap: Bytes, first: OutInt32s) -> bool:
    """Whether every text equals the one that `first` names."""
    for i in range(len(first)):
        prefetch(offsets, first[min(i + 2 * _AHEAD, len(first) - 1)])
        prefetch(heap, offsets[first[min(i + _AHEAD, len(first) - 1)]])
        if first[i] != i:
            at, to, length = offsets[i], offsets[first[i]], offsets[i + 1] - offsets[i]
            if offsets[first[i] + 1] - to != length or not same(heap, at, heap, to, length):
                return False
    return True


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
    `slots` is then a power of two, and the result is -1 if they fill half of it.
    """
    mask, repeats, used = len(slots) - 1, 0, 0
    for i in range(len(numbers)):
        number = numbers[i]
        first[i] = i
        if number != number:
            continue
        if dense:
            place = int(number) - low
        else:
            if i + 2 * _AHEAD < len(numbers):
                prefetch(slots, shift_right(_mix(as_bits(numbers[i + 2 * _AHEAD] + 0.0)), 32) & mask)
                prefetch(numbers, slots[shift_right(_mix(as_bits(numbers[i + _AHEAD] + 0.0)), 32) & mask])
            place = shift_right(_mix(as_bits(number + 0.0)), 32) & mask  # adding 0.0 turns -0.0 into 0.0
            while slots[place] and numbers[slots[place] - 1] != number:
                place = (place + 1) & mask
        if slots[place]:
            first[i] = slots[place] - 1
            repeats += 1
        else:
            slots[place], used = i + 1, used + 1
            if not dense and 2 * used > len(slots):
                return -1
    return repeats
