"""Deals keys that are too many for memory into shares. Equal keys are in one share, so each can be taken alone."""

from typing import NamedTuple

import numpy as np

from dqengine.runtime import memory, parallel
from dqengine.table import arrays, sorting
from dqengine.table.arrays import Array, Texts

_WORK_BYTES = 48  # what working on a share takes for each key, besides the key itself
_MOST = (1 << 16) - 2
_ODD = np.uint64(0x9E3779B97F4A7C15)


def count_for(*sides: Array | Texts) -> int:
    """How many shares it takes for one of each side to fit in memory together."""
    needed = sum(keys.nbytes + _WORK_BYTES * len(keys) for keys in sides)
    return min(needed // (4 * memory.portion(64 << 20)) + 2, _MOST)


class Shares:
    """The keys of each slice, put in the order of their shares. Reading all the shares then reads each key once."""

    def __init__(self, keys: Array | Texts, numbers: Array, count: int) -> None:
        """`numbers` are equal where the keys are. A key whose number is NaN is in no share."""
        self._positions = np.empty(len(keys), np.int32)  # where each of the dealt keys came from

        def deal(part: slice) -> Array:
            bits = (numbers[part] + 0.0).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
            shares = (((bits ^ bits >> 32) * _ODD >> 32) * np.uint64(count) >> 32).astype(np.uint16)
            shares[np.isnan(numbers[part])] = count
            self._positions[part] = np.argsort(shares, kind="stable") + part.start
            return (np.append(0, np.cumsum(np.bincount(shares, minlength=count)[:count])) + part.start).astype(np.int32)

        self._cuts = np.array(parallel.each(deal, arrays.slices(len(keys))), np.int32).reshape(-1, count + 1)
        self._keys = _taken(keys, self._positions, arrays.slices(len(keys)))

    def share(self, number: int) -> "Share":
        starts, sizes = self._cuts[:, number], self._cuts[:, number + 1] - self._cuts[:, number]
        edges = np.append(0, np.cumsum(sizes)).astype(np.int32)
        batches = sorting.batched(len(sizes), self._keys.nbytes)
        parts = [slice(edges[batch.start], edges[batch.stop]) for batch in batches]
        with memory.for_lookups():
            places = np.repeat(starts - edges[:-1], sizes)
            places += np.arange(len(places), dtype=np.int32)
            return Share(_taken(self._keys, places, parts), places, parts)

    def positions(self, share: "Share") -> Array:
        """Where a share's keys were before they were dealt."""
        with memory.for_lookups():
            return _taken(self._positions, share.places, share.parts)

    def restored(self, by_place: Array) -> Array:
        """Put what is known of the dealt keys back in their original order."""
        restored = np.empty_like(by_place)
        parallel.in_slices(lambda part: restored.__setitem__(self._positions[part], by_place[part]), len(by_place))
        return restored


class Share(NamedTuple):
    keys: Array | Texts  # in their original order
    places: Array  # among all the dealt keys
    parts: list[slice]  # the places of one part lie near enough together for one job

    def note(self, found: Array, by_place: Array) -> None:
        """Keep what was found for each of its keys."""
        parallel.each(lambda part: by_place.__setitem__(self.places[part], found[part]), self.parts)


def _taken(keys: Array | Texts, indices: Array, parts: list[slice]) -> Array | Texts:
    if not isinstance(keys, np.ndarray):
        return arrays.stitched(parallel.ordered(lambda part: keys.take(indices[part]), parts), len(indices))
    taken = np.empty(len(indices), keys.dtype)
    parallel.each(lambda part: taken.__setitem__(part, keys[indices[part]]), parts)
    return taken
