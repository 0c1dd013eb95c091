"""Finds equal numbers or equal texts: in one hash table where that fits, and otherwise a share at a time."""

import contextlib
import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from dqengine.runtime import memory, parallel
from dqengine.table import arrays, shares
from dqengine.table.arrays import Array, Mask, Texts
from dqkernels import hashing

Keys: TypeAlias = Array | Texts  # NaN and null equal nothing

_FEW = 1 << 16
_LONG = 1 << 18  # a slice for work that takes almost no time for each number
_PATIENCE = 100  # a search that passes this many taken slots shows that the table is too full
_NONE = np.empty(0, np.int32)


class Repeats(NamedTuple):
    at: Array = _NONE  # the keys that equal an earlier one, in rising order
    first: Array = _NONE  # for each of those, the first key that it equals

    def firsts(self, size: int) -> Array:
        """For every key, the position of the first key that equals it, which may be its own."""
        firsts = np.arange(size, dtype=np.int32)
        firsts[self.at] = self.first
        return firsts


def repeats(keys: Keys) -> Repeats:
    numbers = as_numbers(keys)
    if len(keys) <= _FEW or (suspects := _sift(numbers)) is None:
        return _repeats(keys, numbers)
    numbers = numbers[suspects]
    found = _repeats(numbers, numbers)
    if not _agree(keys, keys, Repeats(suspects[found.at], suspects[found.first])):
        found = _repeats(arrays.take(keys, suspects), numbers)
    return Repeats(suspects[found.at], suspects[found.first])


def among(these: Keys, those: Keys, is_share: bool = False) -> Mask:
    """Which of these equal one of those."""
    found = np.zeros(len(these), np.bool_)
    turned = len(those) > 4 * len(these)  # the hash table is built from the smaller side
    listed, sought = (these, those) if turned else (those, these)
    for seed in itertools.count():
        if (table := _Table.of(listed, as_numbers(listed, seed), is_share)) is None:
            return _among_by_shares(these, those)
        hits = table.find(as_numbers(sought, seed))
        if _agree(sought, listed, hits) and (not turned or _agree(listed, listed, table.repeats)):
            found[hits.first if turned else hits.at] = True
            if turned:
                found[table.repeats.at] = found[table.repeats.first]
            break
    return found


def _among_by_shares(these: Keys, those: Keys) -> Mask:
    count, found = shares.count_for(these, those), np.zeros(len(these), np.bool_)
    mine, theirs = (shares.Shares(keys, as_numbers(keys), count) for keys in (these, those))
    for number in range(count):
        share = mine.share(number)
        share.note(among(share.keys, theirs.share(number).keys, is_share=True), found)
    return mine.restored(found)


def _repeats(keys: Keys, numbers: Array, is_share: bool = False) -> Repeats:
    seeds = itertools.count(1)
    while table := _Table.of(keys, numbers, is_share):
        if _agree(keys, keys, table.repeats):
            return table.repeats
        numbers = as_numbers(keys, next(seeds))  # two different texts share a hash, so all are hashed anew
    dealt, firsts = shares.Shares(keys, numbers, count := shares.count_for(keys)), np.full(len(keys), -1, np.int32)
    for number in range(count):
        share = dealt.share(number)
        at, first = _repeats(share.keys, as_numbers(share.keys), is_share=True)
        if len(at):
            own = np.full(len(share.keys), -1, np.int32)
            own[at] = dealt.positions(share)[first]
            share.note(own, firsts)
    firsts = dealt.restored(firsts)

    def repeated(part: slice, at: Array, first: Array) -> int:
        found = np.flatnonzero(firsts[part] >= 0) + part.start
        at[: len(found)], first[: len(found)] = found, firsts[found]
        return len(found)

    return _listed(repeated, len(keys))


def as_numbers(keys: Keys, seed: int = 0) -> Array:
    if isinstance(keys, np.ndarray):
        return keys
    hashes, (offsets, heap), wanted = np.empty(len(keys)), arrays.buffers(keys), arrays.present(keys).view(np.uint8)
    seed = (seed + 1) << 40
    parallel.in_slices(lambda s: hashing.hash_texts(offsets[s.start :], heap, wanted[s], seed, hashes[s]), len(keys))
    return hashes


def _agree(these: Keys, those: Keys, pairs: Repeats) -> bool:
    """Whether the texts of equal hashes are equal."""
    if isinstance(these, np.ndarray):
        return True
    mine, theirs = arrays.buffers(these), arrays.buffers(those)
    at, first = pairs
    return all(parallel.in_slices(lambda s: hashing.texts_agree(*mine, at[s], *theirs, first[s]), len(at)))


def extent(numbers: Array) -> tuple[float, float, bool]:
    """The least and the greatest number, and whether all are whole. NaN is passed over."""
    parts = (numbers[start : start + _LONG] for start in range(0, max(len(numbers), 1), _LONG))
    lows, highs, wholes = zip(*parallel.each(hashing.number_range, parts), strict=True)
    return min(lows), max(highs), all(wholes)


def _dense(numbers: Array, spread: int) -> range | None:
    """The numbers' range, if they are whole and close enough together to index a table directly."""
    low, high, whole = extent(numbers)
    if low > high:
        return range(1)
    close = whole and high - low < spread * len(numbers) and max(-low, high) < 2**53
    return range(int(low), int(high) + 1) if close else None


class Sieve:
    """Shows which numbers may repeat, in a tenth of a hash table's memory. Any thread may add to it."""

    def __init__(self, places: int, dense: bool) -> None:
        with memory.for_lookups():
            self.marks, self.dense = np.zeros(self.bytes_for(places) // 8, np.int64), dense

    @staticmethod
    def bytes_for(places: int) -> int:
        return 8 << (places >> 5).bit_length()

    def add(self, numbers: Array) -> int:
        """Returns how many of these may equal one that was added before."""
        return hashing.sift(numbers, self.dense, self.marks)

    def suspects(self, numbers: Array) -> Array:
        found = np.empty(len(numbers), np.int32)
        return found[: hashing.list_suspects(numbers, self.dense, self.marks, found)]


def _sift(numbers: Array) -> Array | None:
    """The positions of the numbers that may repeat, or None if many do."""
    span = _dense(numbers, 8)
    if not memory.fits(Sieve.bytes_for(places := len(span) if span else 4 * len(numbers))):
        return None
    sieve, parts, count = Sieve(places, bool(span)), arrays.slices(len(numbers)), 0
    with contextlib.closing(parallel.ordered(lambda part: sieve.add(numbers[part]), parts)) as counts:
        for part, again in zip(parts, counts, strict=True):
            if 4 * (count := count + again) > part.stop + _FEW * (parallel.threads() - 1):
                return None
    found = parallel.each(lambda part: sieve.suspects(numbers[part]) + np.int32(part.start), parts if count else ())
    return np.concatenate([_NONE, *found])


class _Table:
    repeats: Repeats

    def __init__(self, numbers: Array, span: range | None, size: int) -> None:
        with memory.for_lookups():
            self.numbers, self.slots = numbers, np.zeros(size, np.int32)
        self.dense, self.low = bool(span), span.start if span else 0

    @classmethod
    def of(cls, keys: Keys, numbers: Array, is_share: bool) -> "_Table | None":
        """A table of these keys, or None if it would not fit in memory. A share of the keys is made to fit."""
        span, ample = _dense(numbers, 4), 1 << (2 * len(numbers)).bit_length()
        key_bytes = 0 if span else 8 if keys is numbers else 8 + keys.nbytes // max(len(keys), 1)
        # Many repeats of few numbers are far faster in a table that stays in the cache.
        cached = [size for size in (1 << 16, 1 << 21, 1 << 24) if 8 * size <= ample]
        for size in [len(span)] if span else [*cached, ample]:
            if not is_share and not memory.fits(4 * size + key_bytes * min(size // 2, len(keys))):
                break
            if (table := cls(numbers, span, size))._fill(may_be_too_small=not span and size < ample):
                return table
        return None

    def _fill(self, may_be_too_small: bool) -> bool:
        """Returns whether the numbers had room."""
        numbers, slots, places = self.numbers, self.slots, np.empty(len(self.numbers), np.int32)
        patience, room = (_PATIENCE, len(slots) // 2) if may_be_too_small else (len(slots), len(slots))

        def insert(part: slice) -> tuple[int, int]:
            return hashing.insert(numbers, part.start, self.dense, self.low, patience, slots, places[part])

        def repeats(part: slice, at: Array, first: Array) -> int:
            return hashing.list_repeats(numbers, part.start, slots, places[part], at, first)

        has_repeats = False
        with contextlib.closing(parallel.ordered(insert, arrays.slices(len(numbers)))) as counts:
            for new, again in counts:
                room, has_repeats = room - new, has_repeats or again > 0
                if new < 0 or room < 0:
                    return False
        self.repeats = _listed(repeats, len(numbers)) if has_repeats else Repeats()
        return True

    def find(self, sought: Array) -> Repeats:
        def match(part: slice, at: Array, first: Array) -> int:
            count = hashing.match(self.numbers, sought[part], self.dense, self.low, self.slots, at, first)
            at[:count] += part.start
            return count

        return _listed(match, len(sought))


def _listed(find: Callable[[slice, Array, Array], int], size: int) -> Repeats:
    """The pairs that `find` lists for each slice, end to end."""

    def in_slice(part: slice) -> Array:
        pairs = np.empty((2, part.stop - part.start), np.int32)
        return pairs[:, : find(part, *pairs)]

    at, first, count = np.empty(size, np.int32), np.empty(size, np.int32), 0
    for pairs in parallel.ordered(in_slice, arrays.slices(size)):
        here, count = slice(count, count + pairs.shape[1]), count + pairs.shape[1]
        at[here], first[here] = pairs
    return Repeats(at[:count].copy(), first[:count].copy()) if count < size // 4 else Repeats(at[:count], first[:count])
