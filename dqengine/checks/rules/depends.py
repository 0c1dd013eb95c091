"""Rows that disagree with the usual value of their group."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from dqengine.checks.check import Context, Read
from dqengine.checks.keyed import Found, Key, Remark
from dqengine.checks.options import Names, Text
from dqengine.checks.rule import SKIP, Judge, KeyRule, RuleContext, Verdicts, rows_where
from dqengine.runtime import memory, parallel
from dqengine.runtime.models import model_validator
from dqengine.table import arrays, keys, sorting
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block
from dqengine.table.column import folded
from dqengine.table.keys import MISSING
from dqengine.table.reading import Need
from dqkernels import grouping


class Election:
    """Finds each group's usual value, which is the one that more of its rows hold than any other."""

    def __init__(self, votes: Callable[[slice], tuple[Array, Array]], rows: int, groups: int, values: int) -> None:
        """`votes` gives the group and the value of some rows, as identities that are less than `groups` and `values`.

        A row has no vote if either of them is MISSING.
        """
        self._bits = bits = values.bit_length()
        kind = sorting.key_type(all_bits := groups.bit_length() + bits)

        def pairs_of(part: slice) -> Array:
            group, value = votes(part)
            return group.astype(kind) << bits | value  # it is negative if either is

        def elect(pairs: Array) -> tuple[int, int]:
            return grouping.elect(pairs, bits, self.usual)

        self._pairs = arrays.computed(pairs_of, rows)
        with memory.for_lookups():
            self.usual = np.full(groups + 1, MISSING, np.int32)  # it stays MISSING where there is a tie
        counts = sorting.in_order(self._pairs.__getitem__, rows, all_bits, elect, low_bits=bits)
        self.divided_groups, self.tied_rows = map(sum, zip(*counts, strict=True))

    def dissents(self, part: slice) -> Mask:
        """Which of these rows voted for another value than their group's usual one."""
        pairs = self._pairs[part]
        usual = arrays.gather(self.usual, np.maximum(pairs >> self._bits, 0, dtype=np.int64))
        return (usual != pairs & (1 << self._bits) - 1) & (pairs >= 0)


class Depends(KeyRule):
    kind = "depends"
    usual_dimension = "consistency"

    depends: Text
    on: Names

    @model_validator(mode="before")
    @classmethod
    def _restore_on(cls, given: Any) -> Any:
        """PyYAML and other readers of YAML 1.1 turn the key `on` into True."""
        return {"on" if key is True else key: value for key, value in given.items()}

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if folded(self.depends) in map(folded, self.on):
            raise ValueError(f"{self.depends} always agrees with itself; take it out of on")
        return self

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(self.depends, Need.VALUE), *(Read(name, Need.VALUE, option="on") for name in self.on)]

    def own_key(self, context: Context) -> Key:
        on, judged = self.compared(context, self.on), self.compared(context, [self.depends])
        return Key(on, rows_where(context, self.when), judged)

    def find(self, own: Key, *other: Key) -> Found:
        """The answers are which rows disagree."""
        assert own.carried
        (judged,), among = own.carried, own.among
        on = own.columns[0] if len(own.columns) == 1 else None  # the groups of a composite key are found row by row
        group_of, value_of = parallel.each(
            lambda column: keys.identities(column.values) if column else keys.group_of_rows(own.columns), [on, judged]
        )

        def votes(part: slice) -> tuple[Array, Array]:
            block = Block(part.start, part.stop)
            groups = on.gather(group_of, block) if on else group_of[part]
            return groups if among is None else np.where(among[part], groups, MISSING), judged.gather(value_of, block)

        election = Election(votes, judged.rows, len(group_of), len(value_of))
        text = f"no {judged.name} is more common in the group than every other, so all of the group fails"
        remarks = [Remark("ties", text, election.tied_rows)] if election.tied_rows else []
        return Found(arrays.computed(election.dissents, judged.rows), election.divided_groups, remarks)

    def judge(self, context: RuleContext) -> Judge:
        (judged, *on), found = [context.column(read.column) for read in self.reads], context.found()

        def verdicts(block: Block) -> Verdicts:
            fails = found.answers[block.start : block.stop] > 0
            rows = self.verdicts(fails, judged.gather(judged.values.missing, block))
            rows[keys.missing_rows(on, block) > rows] = SKIP
            return Verdicts(rows)

        return Judge(verdicts, [remark.note() for remark in found.remarks], found.failing_keys)

    def requirement(self) -> str:
        return f"{self.depends} is the usual one for its {' + '.join(self.on)}"
