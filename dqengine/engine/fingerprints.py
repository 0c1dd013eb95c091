"""Hashes the keys of the failing rows, so that the next run can tell which issues it has seen before.

The hashes are stored, so they must never change. `tests/stored` pins them.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from dqengine.engine.outcome import Outcome, union
from dqengine.runtime import parallel
from dqengine.table import arrays, display, equality, sorting
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column
from dqengine.table.values import CODE, Values

MOST_FOR_A_RULE = 1_000_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


def of_failures(key: Sequence[Column], outcomes: Sequence[Outcome], failed: Mapping[str, int]) -> dict[str, Array]:
    """For each rule within the limit, the fingerprints of its failing rows, in their order."""
    followed = [outcome for outcome in outcomes if failed[outcome.name] <= MOST_FOR_A_RULE]
    found = [outcome for outcome in followed if failed[outcome.name]]
    failing = union((outcome.flag for outcome in found), key[0].rows)

    def read(block: Block) -> tuple[Array, list[Mask]]:
        """The key's codes in the rows that fail any rule, and which of those rows fail each rule."""
        rows = np.flatnonzero(arrays.unpack(block.of(failing), block.size))
        codes = [column.codes.at(rows + block.start, block) if len(rows) else arrays.NO_INTS for column in key]
        return np.array(codes, np.int32), [arrays.unpack(block.of(outcome.flag), block.size)[rows] for outcome in found]

    by_rule = dict.fromkeys((outcome.name for outcome in followed), np.empty(0, np.uint64))
    if found:
        codes, masks = zip(*parallel.each(read, Blocks(key[0].rows)), strict=True)
        parts = map(_hashed, (column.values for column in key), np.concatenate(codes, axis=1))
        hashes = functools.reduce(lambda earlier, later: earlier * _ODD + later, parts)
        chosen = parallel.each(lambda own: hashes[np.concatenate(own)], zip(*masks, strict=True))
        by_rule |= zip((outcome.name for outcome in found), chosen, strict=True)
    return by_rule


def _hashed(values: Values, codes: Array) -> Array:
    """Each value that is needed is hashed once, in the order in which the values lie in memory."""
    needed, hashes = np.flatnonzero(sorting.occurring(codes, values.size)), np.empty(values.size, np.uint64)
    taken = values.take(needed)
    hashes[needed] = arrays.computed(lambda part: _of_values(taken, part), len(needed))
    return arrays.computed(lambda part: hashes[codes[part]], len(codes))


def _of_values(values: Values, part: slice) -> Array:
    """A key goes by its text, but a number by its plainest spelling, so that 7.0 is 7. The code 007 is not."""
    by_number = values.has_number[part] & ~values.keyed_by_text[part] & (values.traits[part] & CODE == 0)
    texts = arrays.put(values.texts[part], by_number, display.plain(values.numbers[part][by_number]))
    return np.where(values.missing[part], np.uint64(0), equality.as_numbers(texts).view(np.uint64))
