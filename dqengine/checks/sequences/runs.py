"""Finds the stretches of a sequence that have no gap, and the gaps between them."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from dqengine.checks.sequences.labels import Label, gathered, grouped
from dqengine.runtime import parallel
from dqengine.table import equality, keys, sorting
from dqengine.table.arrays import Array, Mask

T = TypeVar("T")


class Runs(NamedTuple):
    """The stretches that have no gap, in order. There is one for each group, and one more for each gap."""

    groups: Array
    starts: Array
    ends: Array

    def joined(self, step: int) -> "Runs":
        """The same, where the runs that touch have become one."""
        groups, starts, ends = self
        if not len(groups):
            return self
        rises = (starts[1:] > ends[:-1]) & ((starts[1:] - ends[:-1]).view(np.uint64) > step)
        breaks = np.flatnonzero(rises | (groups[1:] != groups[:-1]))
        heads = np.append(0, breaks + 1)
        return Runs(groups[heads], starts[heads], ends[np.append(breaks, -1)])


class Summary(NamedTuple):
    runs: Runs
    labels: list[Label]  # each run's series, then its value in each column of `by`

    @classmethod
    def of(cls, places: Array, labels: list[Label], members: Mask, step: int) -> "Summary":
        """The runs of those items that are members."""
        groups, labels_of = grouped(labels)
        pieces = _in_order(groups, places, members, lambda groups, places: Runs(groups, places, places).joined(step))
        runs = Runs(*map(np.concatenate, zip(*pieces, strict=True))).joined(step)
        return cls(runs, [label.compact() for label in labels_of(runs.groups)])

    @classmethod
    def merged(cls, parts: Sequence["Summary"], step: int) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        groups, labels_of = grouped([Label.appended(some) for some in zip(*(p.labels for p in parts), strict=True)])
        _, starts, ends = map(np.concatenate, zip(*(part.runs for part in parts), strict=True))

        def in_order(places: Array) -> list[Array]:
            pieces = _in_order(groups, places, np.ones(len(places), np.bool_), lambda *both: both)
            return list(map(np.concatenate, zip(*pieces, strict=True)))

        # The runs may overlap. A gap lies where as many have ended as have begun, so starts and ends are sorted apart.
        (ordered, starts), (_, ends) = in_order(starts), in_order(ends)
        runs = Runs(ordered, starts, ends).joined(step)
        return cls(runs, labels_of(runs.groups))

    def gaps(self, step: int) -> "Gaps":
        groups, starts, ends = self.runs
        before = np.flatnonzero(groups[1:] == groups[:-1])
        lacking = ((starts[before + 1] - ends[before]).view(np.uint64) - 1) // step
        return Gaps([label.at(before).compact() for label in self.labels], starts[before + 1], int(lacking.sum()))


class Gaps(NamedTuple):
    labels: list[Label]
    after: Array  # the first place after each gap
    lacking: int  # how many places they hold in all

    def may_precede(self, places: Array) -> Mask:
        """A quick first test, which ignores the groups and rounds huge places. Few places pass it."""
        return equality.among(places.astype(np.float64, copy=False), self.after.astype(np.float64))

    def precede(self, places: Array, labels: list[Label]) -> Mask:
        """Which of these items come just after a gap in their own group."""

        def identities(mine: Label, theirs: Label) -> list[Array]:
            mine = mine.compact()
            own, other = keys.shared_identities(mine.values, theirs.values)
            return [gathered(own, mine.codes), gathered(other, theirs.codes)]

        both = np.append(places.astype(np.int64), self.after)
        distances = (both - both.min()).view(np.uint64)
        # A distance is cut into parts that are as short as identities.
        shifts = range(0, max(1, int(distances.max()).bit_length()), 30)
        parts = [np.split((distances >> shift & (1 << 30) - 1).astype(np.int32), [len(places)]) for shift in shifts]
        varied = (pair for pair in zip(labels, self.labels, strict=True) if not all(side.is_empty for side in pair))
        mine, theirs = zip(*parts, *itertools.starmap(identities, varied), strict=True)
        return keys.rows_among(mine, theirs)


def _in_order(groups: Array, places: Array, members: Mask, work: Callable[[Array, Array], T]) -> list[T]:
    """Sort the members by group and place, and do the work on the groups and the places of each piece."""

    def extent(part: slice) -> list[tuple[int, int, int]]:
        held = places[part][members[part]]
        return [(int(held.min()), int(held.max()), int(groups[part].max()))] if len(held) else []

    extents = [found for some in parallel.in_slices(extent, len(places)) for found in some]
    lows, highs, last_groups = zip(*extents or [(0, 0, 0)], strict=True)
    low, bits = min(lows), (max(highs) - min(lows)).bit_length()
    if (all_bits := max(last_groups).bit_length() + bits) > sorting.MOST_BITS:
        order = np.flatnonzero(members)[np.lexsort((places[members], groups[members]))]
        return [work(groups[order], places[order].astype(np.int64))]

    def keys_of(part: slice) -> Array:
        packed = np.where(members[part], places[part], 0).astype(np.int64) - low
        if all_bits > bits:
            packed |= groups[part].astype(np.int64) << bits
        packed[~members[part]] = -1
        return packed

    return sorting.in_order(
        keys_of, len(places), all_bits, lambda keys: work(keys >> bits, (keys & (1 << bits) - 1) + low)
    )
