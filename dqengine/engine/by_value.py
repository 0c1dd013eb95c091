"""Flags the rows for the rules that one column's values decide. Only rows with a notable value need be looked at."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dqengine.engine.outcome import Outcome, Settled, empty_bitmap
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.codes import Block
from dqengine.table.column import Column
from dqengine.table.sweep import Notable
from dqkernels import verdicts as kernels
from dqkernels.verdicts import COLUMN, FLAG, RULE_WORDS, START, WANTED


class Decided(NamedTuple):
    """A rule's verdicts on its column's values, as bitmaps."""

    outcome: Outcome
    column: Column
    fails: Array
    notable: Array  # the values that fail or are skipped

    @classmethod
    def of(cls, outcome: Outcome, column: Column, verdicts: Array) -> "Decided | None":
        """None if all the values pass, and therefore all the rows."""
        failed, skipped = kernels.settle(verdicts, fails := empty_bitmap(len(verdicts)), arrays.NO_INTS)
        return cls(outcome, column, fails, arrays.pack(verdicts) if skipped else fails) if failed or skipped else None


class Settler:
    """The rules of columns that are swept together. One call serves them all, since Python's part of it is serial."""

    def __init__(self, decided: Mapping[Column, Sequence[Decided]], columns: Sequence[Column], rows: int) -> None:
        places = {column: place for place, column in enumerate(columns)}
        own = [rule for column in columns for rule in decided[column]]
        bitmaps = [bitmap for rule in own for bitmap in (rule.fails, rule.notable)]
        starts = [0, *itertools.accumulate(map(len, bitmaps))]
        self.outcomes, self.bitmaps = [rule.outcome for rule in own], np.concatenate(bitmaps)
        width = (rows + 63) // 64 * 8
        self.flags, self.rules = np.zeros(len(own) * width, np.uint8), np.zeros((len(own), RULE_WORDS), np.int64)
        self.rules[:, : FLAG + 1] = [
            (places[rule.column], starts[2 * i], starts[2 * i + 1], i * width) for i, rule in enumerate(own)
        ]
        for i, outcome in enumerate(self.outcomes):
            outcome.keep_flag_in(self.flags[i * width :][: (rows + 7) // 8])

    def settle(self, notable: Notable, block: Block) -> list[Settled]:
        rules, (_, edges, rows, codes) = self.rules.copy(), notable
        rules[:, WANTED] = [outcome.codes_wanted for outcome in self.outcomes]
        room = np.minimum(rules[:, WANTED], (edges[1:] - edges[:-1])[rules[:, COLUMN]]).sum()
        failing, flags = np.empty(room + 1, np.int32), self.flags[block.start // 8 :]
        kernels.settle_notable(rows, codes, edges, rules.ravel(), self.bitmaps, flags, failing)
        return [
            (outcome, skipped, failing[start:stop].copy())
            for outcome, (start, stop, skipped) in zip(self.outcomes, rules[:, START:].tolist(), strict=True)
            if skipped or start < stop
        ]
