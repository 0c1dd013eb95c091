"""The hash table behind a dictionary of texts.

A cell is given as a span: its start in the lower half of a word, and its length in the upper half. `spans` is
[row, column], flattened, with `width` columns.

A slot is two words. The second word has a tag in its upper half, and the text's index plus one in its lower half.
For a short text, the first word is its first 8 bytes, and the tag is its other bytes and its length, mixed with a hash
of those 8. For a long text, the first word packs its place in the heap with its length, and the tag is its hash, which
is always negative. A search begins with the four slots of one cache line, whose tags are compared at once.

One thread may add texts while others look them up. A reader is told how many texts there were when it began, and takes
a slot with a later index for an empty one. So it never relies on anything that is being written.
"""

from dqkernels.intrinsics import (
    add_atomically,
    bytes_at,
    count_ones,
    equal_halves,
    inner_word,
    ints_at,
    prefetch,
    shift_right,
    trailing_zeros,
    truncated_quotient,
    word,
    wrapping_multiply,
)
from dqkernels.kernel import Bytes, Int32s, Ints, OutBytes, OutInt32s, OutInts, helper, kernel
from dqkernels.spans import copy, same

# What `look_up` is told of each column: its position, its row in the codes, and its dictionary's arrays and count.
_POSITION, _TARGET, _SLOTS, _WORDS, _OFFSETS, _HEAP, _COUNT = range(7)
_FIELDS = 7

# Cells are worked on in tiles, each of 64 rows of one column, so that a word has a bit for each cell. These are the
# places of a tile's working arrays, and of its word with the cells that are still to be found.
_TILE = 64
_SPAN, _KEY, _TAG, _HOME, _FIRST, _SECOND, _LEFT, _TILE_WORDS = range(0, 8 * _TILE, _TILE)
_LAG, _TILES = 3, 8  # by how many tiles each step follows the one before, and how many tiles are under way
SCRATCH = _TILES * _TILE_WORDS

_SHORT = 11  # the most bytes that a slot holds itself
_LOW = 0xFFFFFFFF
_LENGTH_BITS = 24
_LONGEST = (1 << _LENGTH_BITS) - 1  # stands for any greater length too
_ODD, _OTHER_ODD, _THIRD_ODD = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D, 0x1B03738712FAD5C9


@helper
def _shift(slots: Ints) -> int:
    return 64 - count_ones(len(slots) - 1)


@helper
def _home(tag: int, shift: int) -> int:
    """It takes a product's upper bits, so a table that grows is written in order."""
    return shift_right(wrapping_multiply(tag, _OTHER_ODD), shift) & -8


@helper
def _short_key(first: int, second: int, length: int) -> tuple[int, int]:
    """The first word and the tag of a short text, from the two words at its start."""
    bits = 4 * min(length, 8)
    key, rest = first & ~(-1 << bits << bits), second & ~(-1 << 8 * min(max(length - 8, 0), _SHORT - 8))
    return key, (rest | (length & 15) << 24) ^ shift_right(wrapping_multiply(key ^ shift_right(key, 29), _ODD), 33)


@helper
def _stirred(state: int, more: int) -> int:
    state = wrapping_multiply(state ^ more, _ODD)
    return state ^ shift_right(state, 29)


@helper
def _key(data: Bytes, span: int) -> tuple[int, int]:
    """A short text's first word, or a long text's span; and the tag."""
    at, length = span & _LOW, span >> 32
    if length <= _SHORT:
        return _short_key(word(data, at), word(data, at + 8), length)
    state, other, last = length, _THIRD_ODD, at + length - 8
    while at + 8 < last:  # two chains, since each waits for its own multiplications
        state, other, at = _stirred(state, inner_word(data, at)), _stirred(other, inner_word(data, at + 8)), at + 16
    state, other = _stirred(state, inner_word(data, min(at, last))), _stirred(other, inner_word(data, last))
    return span, wrapping_multiply(state + wrapping_multiply(other, _THIRD_ODD), _OTHER_ODD) >> 32 | -(1 << 31)


@helper
def _holds(first: int, index: int, offsets: Ints, heap: Bytes, data: Bytes, span: int) -> bool:
    """Whether a slot with this first word and index holds a long text."""
    length = first & _LONGEST if first & _LONGEST < _LONGEST else offsets[index + 1] - offsets[index]
    return length == span >> 32 and same(heap, first >> _LENGTH_BITS, data, span & _LOW, length)


@helper
def _search(
    data: Bytes, key: int, tag: int, place: int, slots: Ints, offsets: Ints, heap: Bytes, count: int
) -> tuple[int, int]:
    """The text's index, or -1, and the place where the search ended."""
    while True:
        first, index = slots[place], (slots[place + 1] & _LOW) - 1
        if not 0 <= index < count:
            return -1, place
        has_tag = slots[place + 1] >> 32 == tag
        if has_tag and (first == key if tag >= 0 else _holds(first, index, offsets, heap, data, key)):
            return index, place
        place = place + 2 & len(slots) - 1


@helper
def _make_keys(data: Bytes, slots: Ints, tile: OutInts) -> None:
    """Work out the keys, tags and homes of a tile's spans. The loops with no branch become vector instructions."""
    last, shift, others = len(data) - 16, _shift(slots), 0
    for i in range(_TILE if last >= 0 else 0):
        at = min(tile[_SPAN + i] & _LOW, last)
        tile[_KEY + i], tile[_TAG + i] = inner_word(data, at), inner_word(data, at + 8)
    for i in range(_TILE):
        span = tile[_SPAN + i]
        tile[_KEY + i], tile[_TAG + i] = _short_key(tile[_KEY + i], tile[_TAG + i], span >> 32)
        others |= ((span >> 32 > _SHORT) | (span & _LOW > last)) << i
    while others:
        i, others = trailing_zeros(others), others & others - 1
        tile[_KEY + i], tile[_TAG + i] = _key(data, tile[_SPAN + i])
    for i in range(_TILE):
        tile[_HOME + i] = _home(tile[_TAG + i], shift)


@helper
def _compare_slots(slots: Ints, heap: Bytes, count: int, tile: OutInts, later_slots: Ints, later: Ints) -> None:
    """Take from each home the slot with the right tag, or else the last. That settles most short texts.

    A later tile's slots are fetched meanwhile, one at a time, since the processor would stall on a burst of fetches.
    """
    for i in range(_TILE):
        prefetch(later_slots, later[_HOME + i])
        home = tile[_HOME + i]
        place = home + (trailing_zeros(equal_halves(slots, home, tile[_TAG + i]) & 0x888 | 0x8000) >> 1)
        tile[_FIRST + i], tile[_SECOND + i] = slots[place - 1], slots[place]
    left = 0
    for i in range(_TILE):
        tag, index = tile[_TAG + i], (tile[_SECOND + i] & _LOW) - 1
        fits = (tile[_SECOND + i] >> 32 == tag) & (index >= 0) & (index < count)
        tile[_SECOND + i] = index if fits else -1
        is_found = fits & (tag >= 0) & (tile[_FIRST + i] == tile[_KEY + i])
        left |= ((not is_found) & (index >= 0)) << i  # an empty slot shows that the text is not known
    tile[_LEFT] = left
    while left:
        i, left = trailing_zeros(left), left & left - 1
        if tile[_SECOND + i] < 0:
            prefetch(slots, tile[_HOME + i] + 8)
        else:
            prefetch(heap, tile[_FIRST + i] >> _LENGTH_BITS)
            prefetch(heap, (tile[_FIRST + i] >> _LENGTH_BITS) + (tile[_SPAN + i] >> 32) - 1)


@helper
def _find_the_rest(data: Bytes, slots: Ints, offsets: Ints, heap: Bytes, count: int, tile: OutInts) -> None:
    left = tile[_LEFT]
    while left:
        i, left = trailing_zeros(left), left & left - 1
        key, tag, index = tile[_KEY + i], tile[_TAG + i], tile[_SECOND + i]
        if tag >= 0 or index < 0 or not _holds(tile[_FIRST + i], index, offsets, heap, data, key):
            tile[_SECOND + i] = _search(data, key, tag, tile[_HOME + i], slots, offsets, heap, count)[0]


@helper
def _fetch_share(data: Bytes, spans: Ints, width: int, share: int, shares: int) -> None:
    """Fetch one of several shares of the next rows' bytes, and of the spans of the rows after them."""
    if len(spans) <= _TILE * width or width > 4 * shares:  # with few of many columns, most would be fetched in vain
        return
    start = spans[0] & _LOW
    lines = min(truncated_quotient((spans[_TILE * width] & _LOW) - start >> 6, shares) + 1, _TILE)
    for line in range(share * lines, (share + 1) * lines):
        prefetch(data, start + 64 * line)
    lines = truncated_quotient(_TILE // 8 * width, shares) + 1
    for line in range(share * lines, (share + 1) * lines):
        prefetch(spans, (2 * _TILE) * width + 8 * line)


@kernel
def look_up(
    data: Bytes, spans: Ints, width: int, columns: Ints, codes: OutInt32s, unknown: OutInts, scratch: OutInts
) -> None:
    """Give the cells of some columns their indices, or -1, in `codes`, which is [column, row]. Count each column's -1s.

    A lookup takes three steps, and each may miss the cache. So each step fetches what the next will need, and the
    next is taken only some tiles later.
    """
    rows, count = len(spans) // width, len(columns) // _FIELDS
    tiles = (rows + _TILE - 1) // _TILE * count
    newest_slots, newest = ints_at(0, 0), scratch
    for turn in range(tiles + 2 * _LAG):
        for step in range(3):
            number = turn - step * _LAG
            if not 0 <= number < tiles:
                continue
            stripe = truncated_quotient(number, count)
            column, first = columns[(number - stripe * count) * _FIELDS :], stripe * _TILE
            tile, size, known = scratch[number % _TILES * _TILE_WORDS :], min(rows - first, _TILE), column[_COUNT]
            slots, offsets = ints_at(column[_SLOTS], column[_WORDS]), ints_at(column[_OFFSETS], known + 1)
            heap = bytes_at(column[_HEAP], offsets[known])
            if step == 0:
                own = spans[first * width + column[_POSITION] :]
                for i in range(size):
                    tile[_SPAN + i] = own[i * width]
                for i in range(size, _TILE):
                    tile[_SPAN + i] = 0
                _fetch_share(data, spans[(first + _TILE) * width :], width, number - stripe * count, count)
                _make_keys(data, slots, tile)
                newest_slots, newest = slots, tile
            elif step == 1:
                _compare_slots(slots, heap, known, tile, newest_slots, newest)
            else:
                _find_the_rest(data, slots, offsets, heap, known, tile)
                found, missed = codes[column[_TARGET] * rows + first :], 0
                for i in range(size):
                    found[i] = tile[_SECOND + i]
                    missed += tile[_SECOND + i] < 0
                unknown[column[_TARGET]] += missed


@kernel
def intern(
    data: Bytes, spans: Ints, width: int, codes: OutInt32s, row: int, slots: OutInts, offsets: OutInts, heap: OutBytes,
    count: int, most: int, tile: OutInts,
) -> tuple[int, int]:  # fmt: skip
    """From this row on, give the first column's cells whose code is -1 their indices, adding the texts that are new.

    It stops at `most` texts, or when the heap is full. Returns the row that it reached, and the new count of texts.
    """
    rows = tile[_TILE_WORDS:]
    while row < len(codes):
        size = 0
        while row < len(codes) and size < _TILE:
            unknown, seen = 0, min(len(codes) - row, _TILE)
            for i in range(seen):
                unknown |= (codes[row + i] < 0) << i
            while unknown and size < _TILE:
                rows[size], unknown = row + trailing_zeros(unknown), unknown & unknown - 1
                prefetch(spans, rows[size] * width)
                size += 1
            row += trailing_zeros(unknown) if unknown else seen
        for i in range(_TILE):
            tile[_SPAN + i] = spans[rows[i] * width] if i < size else 0
            prefetch(data, tile[_SPAN + i] & _LOW)
        _make_keys(data, slots, tile)
        for i in range(size):
            prefetch(slots, tile[_HOME + i])
            prefetch(slots, tile[_HOME + i] + 8)
        _compare_slots(slots, heap, count, tile, slots, tile)  # many may have been added since they were looked up
        for i in range(size):
            key, tag, code, place = tile[_KEY + i], tile[_TAG + i], tile[_SECOND + i], 0
            if code < 0 or tile[_LEFT] >> i & 1:
                code, place = _search(data, key, tag, tile[_HOME + i], slots, offsets, heap, count)
            if code < 0:
                used, length = offsets[count], tile[_SPAN + i] >> 32
                if count >= most or used + length > len(heap):
                    return rows[i], count
                copy(data, tile[_SPAN + i] & _LOW, length, heap, used)
                slots[place] = used << _LENGTH_BITS | min(length, _LONGEST) if tag < 0 else key
                slots[place + 1], offsets[count + 1] = tag << 32 | count + 1, used + length
                code, count = count, count + 1
            codes[rows[i]] = code
    return row, count


@kernel
def rehash(slots: Ints, larger: OutInts) -> None:
    shift = _shift(larger)
    for at in range(0, len(slots), 2):
        if slots[at + 1]:
            place = _home(slots[at + 1] >> 32, shift)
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
