"""Gives each row of the left table its row of the right one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dqengine.runtime import memory, parallel
from dqengine.table import arrays, equality, keys
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block, Listed
from dqengine.table.column import Column
from dqengine.table.comparing.cells import Pair, only_values
from dqkernels import comparing

_NO_ROWS = np.empty(0, np.int32)
_MOST_CANDIDATES = 100  # if a key's unlike rows could pair in more ways than this, they pair in order


class Repeats(NamedTuple):
    """The keys that one table has more than once."""

    first_rows: Array = _NO_ROWS  # of each such key, in rising order
    rows: int = 0
    involved: Array = _NO_ROWS  # its rows whose key either table repeats


class Pairing(NamedTuple):
    partners: Array  # for each left row its right row, or -1
    only_right: Mask
    repeats: tuple[Repeats, Repeats] = Repeats(), Repeats()


class _Keys(NamedTuple):
    """For each row of both tables, a number below `bound` that the rows with equal keys share."""

    left: Array
    right: Array
    bound: int


def by_key(key: Sequence[Pair], read_others: Callable[[], Sequence[Pair]]) -> Pairing:
    """Of a repeated key's rows, those that are the most alike in the other columns pair first."""
    found = _together([_keys_of(pair, is_key=True) for pair in key])
    partners = _link_distinct(found)
    partners, has_repeats = _link(found) if partners is None else (partners, False)
    if not has_repeats:
        return Pairing(partners, _unclaimed(partners, len(found.right)))
    is_repeated = [np.bincount(ids, minlength=found.bound) > 1 for ids in found[:2]]
    either = is_repeated[0] | is_repeated[1]
    mine, theirs = np.flatnonzero(either[found.left]), np.flatnonzero(either[found.right])
    among = _Keys(found.left[mine], found.right[theirs], found.bound)
    if len(mine) and len(theirs) and (others := read_others()):
        chosen = _pair_repeats(among, _narrowed(others, mine, theirs))
        partners[mine] = np.where(chosen < 0, -1, theirs[chosen])
    repeats = _repeats(among.left, mine, is_repeated[0]), _repeats(among.right, theirs, is_repeated[1])
    return Pairing(partners, _unclaimed(partners, len(found.right)), repeats)


def as_multisets(columns: Sequence[Pair]) -> Pairing:
    """Each row pairs with one that is the same in all the columns."""
    found = _extended(_keys_of(columns[0], is_key=False), columns[1:])
    partners = _link(found)[0]
    return Pairing(partners, _unclaimed(partners, len(found.right)))


def telling_columns(paired: Pairing, columns: Sequence[Pair]) -> list[str]:
    """The columns in which the rows that found no partner do not hold the same values on both sides."""
    mine, theirs = np.flatnonzero(paired.partners < 0), np.flatnonzero(paired.only_right)
    if not (len(mine) and len(theirs)):
        return []
    fewer = min(len(mine), len(theirs))
    narrowed = _narrowed(columns, mine, theirs)
    return [pair.left.column.name for pair in narrowed if (as_multisets([pair]).partners >= 0).sum() < fewer]


def rows_in_doubt(paired: Pairing, my_prints: Array, their_prints: Array) -> list[Mask]:
    """For each side, all the rows but those whose key occurs once on both, and with the same fingerprint."""
    partners = paired.partners

    def is_unlike(part: slice) -> Mask:
        found = arrays.gather(their_prints, np.maximum(partners[part], 0).astype(np.int64))
        return (partners[part] < 0) | (my_prints[part] != found)

    mine = arrays.computed(is_unlike, len(partners)) if len(their_prints) else np.ones(len(partners), np.bool_)
    theirs = paired.only_right.copy()
    theirs[partners[mine & (partners >= 0)]] = True
    for rows, repeats in zip((mine, theirs), paired.repeats, strict=True):
        rows[repeats.involved] = True
    return [mine, theirs]


def _keys_of(pair: Pair, is_key: bool) -> _Keys:
    *identities, bound = pair.identities(is_key)
    columns = [side.column for side in pair.sides]
    left, right = (ids if c.is_plain else c.by_row(ids) for c, ids in zip(columns, identities, strict=True))
    return _Keys(left, right, bound)


def _together(parts: Sequence[_Keys]) -> _Keys:
    if len(parts) == 1:
        return parts[0]
    numbers = keys.as_one([np.append(part.left, part.right) for part in parts])
    firsts, size = equality.repeats(numbers).firsts(len(numbers)), len(parts[0].left)
    return _Keys(firsts[:size], firsts[size:], max(len(firsts), 1))


def _extended(found: _Keys, columns: Sequence[Pair]) -> _Keys:
    """The keys with these columns as further parts. A few are added at a time, so that no table is held by row."""
    for start in range(0, len(columns), 4):
        found = _together([found, *parallel.each(lambda p: _keys_of(p, is_key=False), columns[start : start + 4])])
    return found


def _link_distinct(found: _Keys) -> Array | None:
    """Where no key repeats, the order of the rows does not matter, so all cores can pair them. Otherwise None."""
    if not memory.fits(5 * found.bound):
        return None
    with memory.for_lookups():
        heads, seen = np.zeros(found.bound, np.int32), np.zeros(found.bound, np.uint8)
    partners = np.empty(len(found.left), np.int32)
    parallel.in_slices(lambda part: comparing.place(found.right[part], part.start, heads), len(found.right))
    parallel.in_slices(lambda part: comparing.pick(found.left[part], heads, seen, partners[part]), len(partners))
    are_distinct = np.count_nonzero(seen) == len(found.left) and np.count_nonzero(heads) == len(found.right)
    return partners if are_distinct else None


def _link(found: _Keys) -> tuple[Array, bool]:
    """Pair the rows of each key in order. Also says whether any key repeats.

    Under a tight memory limit, a range of the keys is done at a time.
    """
    partners, following = np.empty(len(found.left), np.int32), np.zeros(len(found.right), np.int32)
    step, has_repeats = found.bound, False
    while not memory.fits(4 * step):
        step = -(-step // 2)
    for low in range(0, found.bound, step):
        with memory.for_lookups():
            heads = np.zeros(step, np.int32)
        has_chains = comparing.chain(found.right, low, heads, following)
        has_repeats |= comparing.claim(found.left, low, heads, following if has_chains else _NO_ROWS, partners)
        has_repeats |= has_chains
    return partners, has_repeats


def _unclaimed(partners: Array, rows: int) -> Mask:
    marks = np.ones(rows, np.bool_)
    parallel.in_slices(lambda part: comparing.strike_out(partners[part], marks.view(np.uint8)), len(partners))
    return marks


def _pair_repeats(found: _Keys, others: Sequence[Pair]) -> Array:
    partners = _link(_extended(found, others))[0]
    _pair_closest(*_candidates(found, partners), others, partners)
    mine, theirs = np.flatnonzero(partners < 0), np.flatnonzero(_unclaimed(partners, len(found.right)))
    if len(theirs):
        chosen = _link(_Keys(found.left[mine], found.right[theirs], found.bound))[0]
        partners[mine] = np.where(chosen < 0, -1, theirs[chosen])
    return partners


def _candidates(found: _Keys, partners: Array) -> tuple[Array, Array]:
    """Every left row that is still alone with every such right row of its key, for the keys that have few."""
    mine, theirs = np.flatnonzero(partners < 0), np.flatnonzero(_unclaimed(partners, len(found.right)))
    theirs = theirs[np.argsort(found.right[theirs], kind="stable")]
    my_keys, their_keys = found.left[mine], found.right[theirs]
    starts, stops = (np.searchsorted(their_keys, my_keys, side) for side in ("left", "right"))
    _, groups, rivals = np.unique(my_keys, return_inverse=True, return_counts=True)
    ways = (stops - starts) * rivals[groups]
    counts = np.where((ways > 1) & (ways <= _MOST_CANDIDATES), stops - starts, 0)
    places = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return np.repeat(mine, counts), theirs[places]


def _pair_closest(mine: Array, theirs: Array, columns: Sequence[Pair], partners: Array) -> None:
    """Pair the candidates that differ in the fewest columns first. The earlier rows win a tie."""
    distances = np.zeros(len(mine), np.int32)
    for pair in columns if len(mine) else ():
        these, those = pair.left.column.row_codes()[mine], pair.right.column.row_codes()[theirs]
        at = pair.suspects(these, those)
        distances[at[pair.differ(these[at], those[at])]] += 1
    order = np.argsort(distances, kind="stable")
    mine, theirs = mine[order], theirs[order]
    while len(mine):  # each round takes the candidates that are the best left for both of their rows
        best = np.intersect1d(np.unique(mine, return_index=True)[1], np.unique(theirs, return_index=True)[1])
        partners[mine[best]] = theirs[best]
        free = (partners[mine] < 0) & ~np.isin(theirs, theirs[best])
        mine, theirs = mine[free], theirs[free]


def _narrowed(pairs: Sequence[Pair], mine: Array, theirs: Array) -> list[Pair]:
    lefts = rows_of([pair.left.column for pair in pairs], mine)
    rights = rows_of([pair.right.column for pair in pairs], theirs)
    return [Pair(left, right, pair.margin) for left, right, pair in zip(lefts, rights, pairs, strict=True)]


def codes_at(columns: Sequence[Column], rows: Array) -> list[Array]:
    """The codes of each column in some rows, which are given in rising order. A QVD's records are read once for all."""
    found = [np.empty(len(rows), np.int32) for _ in columns]
    for part in arrays.slices(len(rows)):
        block = Block(0, 0)
        for column, codes in zip(columns, found, strict=True):
            codes[part] = column.codes.at(rows[part], block)
    return found


def rows_of(columns: Sequence[Column], rows: Array) -> list[Column]:
    """The columns in some rows, which are given in rising order. Few rows keep only their own values."""

    def narrowed(column: Column, codes: Array) -> Column:
        if len(rows) < column.values.size:
            return only_values(column, codes)
        return Column(column.name, column.values, Listed(codes), column.content, sensitive=column.sensitive)

    return list(map(narrowed, columns, codes_at(columns, rows)))


def _repeats(ids: Array, rows: Array, is_repeated: Mask) -> Repeats:
    repeated = np.flatnonzero(is_repeated[ids])
    firsts = np.unique(ids[repeated], return_index=True)[1]
    return Repeats(rows[repeated[np.sort(firsts)]], len(repeated), rows)
