"""The hash table behind a dictionary of texts.

A cell is given as a span: its start in the lower half of a word, and its length in the upper half. `spans` is
[row, column], flattened, with `width` columns.

A slot is two words. The second word has a tag in its upper half, and the text's index plus one in its lower half.
For a short text, the first word and the tag are the text's view. For a long text, the first word packs its place in the
heap with its length, and the tag is its hash, which is always negative. A search begins at the first of the four slots
of a cache line, which are compared at once.

One thread may add texts while others look them up. A reader is told how many texts there were when it began, and takes
a slot with a later index for an empty one. So it never relies on anything that is being written.
"""

import numpy as np

from dqkernels.intrinsics import (
    add_atomically,
    bytes_at,
    count_ones,
    equal_halves,
    inner_word,
    ints_at,
    prefetch,
    put_word,
    shift_right,
    trailing_zeros,
    wrapping_multiply,
)
from dqkernels.kernel import Bytes, Int32s, Ints, OutBytes, OutInt32s, OutInts, helper, kernel
from dqkernels.spans import INLINE, copy, same, view

# What `look_up` is told of each column: its position, its row in the codes, and its dictionary's arrays and count.
_POSITION, _TARGET, _SLOTS, _WORDS, _OFFSETS, _HEAP, _COUNT = range(7)
_FIELDS = 7

TILE = 512  # the cells whose slots are fetched together, which should all fit in the nearest cache
FEWEST_ROWS = 16  # in a tile

_LOW = 0xFFFFFFFF
_LENGTH_BITS = 24
_LONGEST = (1 << _LENGTH_BITS) - 1  # stands for any greater length too
_ODD, _OTHER_ODD, _THIRD_ODD = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D, 0x1B03738712FAD5C9


@helper
def _shift(slots: Ints) -> int:
    return 64 - count_ones(len(slots) - 1)


@helper
def _home(key: int, tag: int, shift: int) -> int:
    """It takes the hash's upper bits, so a table that grows is written in order."""
    mixed = wrapping_multiply(0 if tag < 0 else key, _ODD) + wrapping_multiply(tag, _THIRD_ODD)
    return shift_right(wrapping_multiply(mixed ^ shift_right(mixed, 32), _OTHER_ODD), shift) & -8


@helper
def _stirred(state: int, more: int) -> int:
    state = wrapping_multiply(state ^ more, _ODD)
    return state ^ shift_right(state, 29)


@helper
def _key(data: Bytes, span: int) -> tuple[int, int]:
    """A short text's view, or a long text's span and tag."""
    at, length = span & _LOW, span >> 32
    if length <= INLINE:
        return view(data, at, length)
    state, other, last = length, _THIRD_ODD, at + length - 8
    while at + 8 < last:  # two chains, since each waits for its own multiplications
        state, other, at = _stirred(state, inner_word(data, at)), _stirred(other, inner_word(data, at + 8)), at + 16
    state, other = _stirred(state, inner_word(data, min(at, last))), _stirred(other, inner_word(data, last))
    return span, wrapping_multiply(state + wrapping_multiply(other, _THIRD_ODD), _OTHER_ODD) >> 32 | -(1 << 31)


@helper
def _search(
    data: Bytes, key: int, tag: int, place: int, slots: Ints, offsets: Ints, heap: Bytes, count: int
) -> tuple[int, int]:
    """The text's index, or -1, and the place where the search ended."""
    while True:
        first, slot = slots[place], slots[place + 1]
        index = (slot & _LOW) - 1
        if not 0 <= index < count:
            return -1, place
        if slot >> 32 == tag:
            if tag >= 0:
                if first == key:
                    return index, place
            else:
                length = first & _LONGEST if first & _LONGEST < _LONGEST else offsets[index + 1] - offsets[index]
                if length == key >> 32 and same(heap, first >> _LENGTH_BITS, data, key & _LOW, length):
                    return index, place
        place = place + 2 & len(slots) - 1


@helper
def _fetch_slots(data: Bytes, spans: Ints, width: int, slots: Ints, size: int, work: OutInts) -> None:
    shift = _shift(slots)
    for i in range(size):
        key, tag = _key(data, spans[i * width])
        home = _home(key, tag, shift)
        prefetch(slots, home)
        work[3 * i], work[3 * i + 1], work[3 * i + 2] = key, tag, home


@helper
def _compare_slots(slots: Ints, heap: Bytes, count: int, codes: OutInt32s, work: OutInts) -> int:
    """Find the short texts that are in their first cache line. The others stay in `work`, and are counted."""
    left = 0
    for i in range(len(codes)):
        key, tag, place = work[3 * i], work[3 * i + 1], work[3 * i + 2]
        equal = equal_halves(slots, place, (key, tag << 32))
        if tag >= 0:
            hits = equal & equal >> 1 & equal >> 3 & 0x1111
            if hits:
                codes[i] = code = (slots[place + (trailing_zeros(hits) >> 1) + 1] & _LOW) - 1
                if np.uint64(code) < np.uint64(count):
                    continue
            prefetch(slots, place + 8)
        elif equal & 0x8888:
            place += trailing_zeros(equal & 0x8888) >> 2 << 1
            prefetch(heap, slots[place] >> _LENGTH_BITS)
            prefetch(heap, (slots[place] >> _LENGTH_BITS) + (key >> 32) - 1)
        else:
            prefetch(slots, place + 8)
        work[3 * left], work[3 * left + 1], work[3 * left + 2] = key, tag, place * TILE + i
        left += 1
    return left


@kernel
def look_up(data: Bytes, spans: Ints, width: int, columns: Ints, codes: OutInt32s, scratch: OutInts) -> None:
    """Give the cells of some columns their indices, or -1, in `codes`, which is [column, row].

    Each step of a lookup is a cache miss. So each is taken for a whole tile of rows, in all the columns, and fetches
    what the next step will need. `scratch` needs 3 words for each cell of a tile, and one for each column.
    """
    rows, count = len(spans) // width, len(columns) // _FIELDS
    tile = max(TILE // count, FEWEST_ROWS)
    for turn in range((rows + tile - 1) // tile):
        first, size = turn * tile, min(tile, rows - turn * tile)
        for step in range(3):
            for n in range(count):
                column, work = columns[n * _FIELDS :], scratch[count + 3 * n * tile :]
                slots, offsets = ints_at(column[_SLOTS], column[_WORDS]), ints_at(column[_OFFSETS], column[_COUNT] + 1)
                heap = bytes_at(column[_HEAP], offsets[column[_COUNT]])
                found = codes[column[_TARGET] * rows + first :][:size]
                if step == 0:
                    _fetch_slots(data, spans[first * width + column[_POSITION] :], width, slots, size, work)
                elif step == 1:
                    scratch[n] = _compare_slots(slots, heap, column[_COUNT], found, work)
                else:
                    for i in range(scratch[n]):
                        key, tag, place, row = work[3 * i], work[3 * i + 1], work[3 * i + 2] // TILE, work[3 * i + 2]
                        found[row & TILE - 1] = _search(data, key, tag, place, slots, offsets, heap, column[_COUNT])[0]


@kernel
def intern(
    data: Bytes, spans: Ints, width: int, codes: OutInt32s, row: int, slots: OutInts, offsets: OutInts, heap: OutBytes,
    count: int, most: int, scratch: OutInts,
) -> tuple[int, int]:  # fmt: skip
    """From this row on, give the first column's cells whose code is -1 their indices, adding the texts that are new.

    It stops at `most` texts, or when the heap is full. Returns the row that it reached, and the new count of texts.
    """
    shift = _shift(slots)
    while row < len(codes):
        size = 0
        while row < len(codes) and 3 * size < len(scratch):
            if codes[row] < 0:
                prefetch(spans, row * width)
                scratch[3 * size] = row
                size += 1
            row += 1
        for i in range(size):
            prefetch(data, spans[scratch[3 * i] * width] & _LOW)
        for i in range(size):
            scratch[3 * i + 1], scratch[3 * i + 2] = key, tag = _key(data, spans[scratch[3 * i] * width])
            prefetch(slots, _home(key, tag, shift))
        for i in range(size):
            at, key, tag = scratch[3 * i], scratch[3 * i + 1], scratch[3 * i + 2]
            code, place = _search(data, key, tag, _home(key, tag, shift), slots, offsets, heap, count)
            if code < 0:
                used, length = offsets[count], key >> 32 if tag < 0 else tag >> 24
                if count >= most or used + length > len(heap):
                    return at, count
                if tag < 0:
                    copy(data, key & _LOW, length, heap, used)
                else:
                    put_word(heap, used, key)
                    put_word(heap, used + 8, tag)
                slots[place] = used << _LENGTH_BITS | min(length, _LONGEST) if tag < 0 else key
                slots[place + 1], offsets[count + 1] = tag << 32 | count + 1, used + length
                code, count = count, count + 1
            codes[at] = code
    return row, count


@kernel
def rehash(slots: Ints, larger: OutInts) -> None:
    shift = _shift(larger)
    for at in range(0, len(slots), 2):
        if slots[at + 1]:
            place = _home(slots[at], slots[at + 1] >> 32, shift)
            while larger[place + 1]:
                place = place + 2 & len(larger) - 1
            larger[place], larger[place + 1] = slots[at], slots[at + 1]


@kernel
def append(data: Bytes, spans: Ints, width: int, used: int, ends: OutInts, heap: OutBytes) -> None:
    """Copy the first column's cells end to end into `heap`, which is a part of a dictionary's that begins at `used`."""
    to = 0
    for row in range(len(ends)):
        prefetch(spans, (row + 32) * width)
        prefetch(data, spans[min(row + 16, len(ends) - 1) * width] & _LOW)
        span = spans[row * width]
        copy(data, span & _LOW, span >> 32, heap, to)
        to += span >> 32
        ends[row] = used + to


@kernel
def squeeze_columns(codes: Int32s, rows: int, places: Ints) -> None:
    """Pack rows of `codes`, which is [column, row], into zeroed words. Other threads may be packing their neighbours.

    A place is four numbers: the column, the address of the words, the bit to begin at, and the bits of a code.
    """
    for n in range(0, len(places), 4):
        own, bit, bits = codes[places[n] * rows :][:rows], places[n + 2], places[n + 3]
        address = places[n + 1] + 8 * (bit >> 6)
        words = ints_at(address, ((bit & 63) + rows * bits >> 6) + 1)
        at, filled, pending, row = 0, bit & 63, 0, 0
        while row < rows:  # each step waits for the one before, so it takes as many codes as are sure to fit
            if bits < 16 and row + 4 <= rows:
                more = own[row] | own[row + 1] << bits | (own[row + 2] | own[row + 3] << bits) << 2 * bits
                size, row = 4 * bits, row + 4
            elif row + 2 <= rows:
                more, size, row = own[row] | own[row + 1] << bits, 2 * bits, row + 2
            else:
                more, size, row = own[row], bits, row + 1
            pending |= more << filled
            filled += size
            if filled >= 64:
                if at:
                    words[at] = pending
                else:
                    add_atomically(address, pending)
                at, filled = at + 1, filled - 64
                pending = more >> size - filled
        add_atomically(address + 8 * at, pending)
