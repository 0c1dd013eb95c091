"""Pairs the rows of two tables by key, and finds the cells in which a pair may differ."""

from dqkernels.hashing import _mix
from dqkernels.intrinsics import inner_word, prefetch
from dqkernels.kernel import Bytes, Int32s, Ints, OutBytes, OutInt32s, OutInts, kernel
from dqkernels.spans import copy, head, same

_AHEAD = 32  # how far prefetching runs ahead
_CACHED = 1 << 14  # a table of this many items needs none
_USED_UP = -1


@kernel
def chain(keys: Int32s, low: int, heads: OutInt32s, following: OutInt32s) -> bool:
    """Index the rows whose keys lie in the range that the zeroed `heads` cover, from `low`. True if a key repeats.

    A head is its key's first row + 1, and `following` has the same for the next row of that key. Zero ends a chain.
    """
    repeats = False
    for done in range(len(keys)):
        row = len(keys) - 1 - done
        prefetch(heads, keys[max(row - _AHEAD, 0)] - low)
        place = keys[row] - low
        if 0 <= place < len(heads):
            if heads[place]:
                following[row], repeats = heads[place], True
            heads[place] = row + 1
    return repeats


@kernel
def claim(keys: Int32s, low: int, heads: OutInt32s, following: Int32s, partners: OutInt32s) -> bool:
    """Give each row the next free row of its key's chain, or -1. True if a row came back to a chain that had ended.

    `following` may be empty if no chain is longer than one row.
    """
    repeats = False
    for row in range(len(keys)):
        prefetch(heads, keys[min(row + _AHEAD, len(keys) - 1)] - low)
        place = keys[row] - low
        if 0 <= place < len(heads):
            head = heads[place]
            repeats |= head == _USED_UP
            partners[row] = max(head, 0) - 1
            later = following[head - 1] if head > 0 and len(following) else 0
            heads[place] = later if later else _USED_UP
    return repeats


@kernel
def place(keys: Int32s, first_row: int, heads: OutInt32s) -> None:
    """Set the head of each key to its row + 1. If a key repeats, any of its rows may win."""
    for i in range(len(keys)):
        prefetch(heads, keys[min(i + _AHEAD, len(keys) - 1)])
        heads[keys[i]] = first_row + i + 1


@kernel
def pick(keys: Int32s, heads: Int32s, seen: OutBytes, partners: OutInt32s) -> None:
    """Give each row the row that `place` left for its key, or -1, and mark the key as seen."""
    for i in range(len(keys)):
        prefetch(heads, keys[min(i + _AHEAD, len(keys) - 1)])
        prefetch(seen, keys[min(i + _AHEAD, len(keys) - 1)])
        partners[i], seen[keys[i]] = heads[keys[i]] - 1, 1


@kernel
def strike_out(rows: Int32s, marks: OutBytes) -> None:
    """Clear the mark of each row that is not negative."""
    for i in range(len(rows)):
        prefetch(marks, rows[min(i + _AHEAD, len(rows) - 1)])
        if rows[i] >= 0:
            marks[rows[i]] = 0


@kernel
def pick_records(records: Bytes, size: int, rows: Ints, picked: OutBytes) -> None:
    """Copy records that are asked for in no order."""
    for i in range(len(rows)):
        soon = rows[min(i + _AHEAD, len(rows) - 1)] * size
        prefetch(records, soon)
        prefetch(records, soon + size)
        copy(records, rows[i] * size, size, picked, i * size)


@kernel
def unequal_tokens(tokens: Ints, codes: Ints, other_tokens: Ints, other_codes: Ints, found: OutInts) -> int:
    """List the places at which the two codes stand for different tokens, and count them."""
    count, looks_ahead = 0, len(codes) - _AHEAD if len(tokens) + len(other_tokens) > _CACHED else 0
    for i in range(len(codes)):
        if i < looks_ahead:
            prefetch(tokens, codes[i + _AHEAD])
            prefetch(other_tokens, other_codes[i + _AHEAD])
        if tokens[codes[i]] != other_tokens[other_codes[i]]:
            found[count] = i
            count += 1
    return count


@kernel
def unequal_texts(
    offsets: Ints, heap: Bytes, given: Bytes, codes: Ints,
    other_offsets: Ints, other_heap: Bytes, other_given: Bytes, other_codes: Ints, found: OutInts,
) -> int:  # fmt: skip
    """The same for texts, byte by byte. A text that is not `given` is always listed."""
    count, last = 0, len(codes) - 1
    for i in range(len(codes)):
        later, soon = min(i + _AHEAD, last), min(i + _AHEAD // 2, last)
        prefetch(offsets, codes[later])
        prefetch(other_offsets, other_codes[later])
        prefetch(other_given, other_codes[later])
        prefetch(heap, offsets[codes[soon]])
        prefetch(other_heap, other_offsets[other_codes[soon]])
        prefetch(other_heap, other_offsets[other_codes[soon] + 1])
        this, that = codes[i], other_codes[i]
        at, to = offsets[this], other_offsets[that]
        length = offsets[this + 1] - at
        comparable = given[this] and other_given[that] and other_offsets[that + 1] - to == length
        if not comparable or not same(heap, at, other_heap, to, length):
            found[count] = i
            count += 1
    return count


@kernel
def fingerprint_rows(data: Bytes, spans: Ints, width: int, positions: Ints, seed: int, prints: OutInts) -> None:
    """Hash each row's cells at these positions. `spans` is [row, column], flattened, with `width` columns."""
    for row in range(len(prints)):
        total = 0
        for i in range(len(positions)):  # each cell is hashed alone first, so that the cells need not wait in line
            at, left = spans[row * width + positions[i]] & 0xFFFFFFFF, spans[row * width + positions[i]] >> 32
            state = _mix(seed ^ i << 32 ^ left)
            while left > 8:
                state, at, left = _mix(state ^ inner_word(data, at)), at + 8, left - 8
            total = _mix(total ^ _mix(state ^ head(data, at, left)))
        prints[row] = total


@kernel
def checksum(words: Ints, pairs: Int32s, seed: int) -> int:
    """Hash each row's word with the number of its pair, and combine the hashes in a way that ignores their order.

    A row that has no partner has a negative number, and is left out.
    """
    total = 0
    for i in range(len(words)):
        mixed = _mix(_mix(pairs[i] ^ seed) ^ words[i])
        total ^= _mix(mixed) if pairs[i] >= 0 else 0
    return total
