"""What puts the items of a sequence into groups. An item is a row or, where there is no `by`, a value."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dqengine.runtime import parallel
from dqengine.table import arrays, equality, keys, sorting
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column
from dqengine.table.values import Held, Joined, Values


class Label(NamedTuple):
    """One of the things that put items in a group: the series of a code, or a column of `by`."""

    values: Values
    codes: Array  # for each item

    @classmethod
    def empty(cls, items: int) -> "Label":
        return cls(Held(texts=arrays.no_texts(1)), _zeros(items))

    @property
    def is_empty(self) -> bool:
        return self.values.size == 1 and bool(self.values.missing[0])

    def at(self, items: Array) -> "Label":
        return Label(self.values, self.codes[items])

    def compact(self) -> "Label":
        """The same, without the values that no item holds."""
        if self.values.size == 1:
            return Label(self.values.take(np.zeros(1, np.int64)), self.codes)
        held = sorting.occurring(self.codes, self.values.size)
        kept, places = np.flatnonzero(held), np.empty(len(held), np.int32)
        places[kept] = np.arange(len(kept), dtype=np.int32)
        return Label(self.values.take(kept), gathered(places, self.codes))

    def identities(self) -> Array:
        return gathered(keys.identities(self.values), self.codes)

    @classmethod
    def appended(cls, parts: Sequence["Label"]) -> "Label":
        shifts = itertools.accumulate((part.values.size for part in parts), initial=0)
        codes = [part.codes + shift for part, shift in zip(parts, shifts, strict=False)]
        return cls(Joined([part.values for part in parts]), np.concatenate(codes))


def gathered(by_value: Array, codes: Array) -> Array:
    return arrays.computed(lambda part: arrays.gather(by_value, codes[part].astype(np.int64)), len(codes))


def _zeros(size: int) -> Array:
    """They take no memory."""
    return np.broadcast_to(np.int32(0), size)


def grouped(labels: list[Label]) -> tuple[Array, Callable[[Array], list[Label]]]:
    """A small number for each item, which is equal where all its labels are; and what gives those numbers' labels."""
    size, varied = len(labels[0].codes), [label for label in labels if label.values.size > 1]
    if len(varied) > 1:
        groups = equality.repeats(keys.as_one(parallel.each(Label.identities, varied))).firsts(size)
        return groups, lambda some: [label.at(some) for label in labels]
    # With one label, a group goes by the first of that label's equal values.
    groups = _zeros(size)
    for values, codes in varied:
        firsts = keys.identities(values)
        firsts[values.missing] = values.missing.argmax()
        groups = gathered(firsts, codes)
    return groups, lambda some: [Label(label.values, some * (label.values.size > 1)) for label in labels]


def of_rows(column: Column, by: Sequence[Column], series: Label) -> tuple[Array, list[Label]]:
    """Each row's code in the column, and its labels. One pass reads all of them."""
    own, *others = codes = np.empty((1 + len(by), column.rows), np.int32)

    def read(block: Block) -> None:
        for each, found in zip((column, *by), codes, strict=True):
            found[block.start : block.stop] = each.read(block)

    parallel.drain(read, Blocks(column.rows))
    labels = [series.at(own) if series.values.size > 1 else Label(series.values, _zeros(column.rows))]
    return own, labels + [Label(each.values, found) for each, found in zip(by, others, strict=True)]
