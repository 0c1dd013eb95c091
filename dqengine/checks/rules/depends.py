"""Rows that disagree with the usual value of their group."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dqengine.checks.check import Context, Read, Work
from dqengine.checks.keyed import Found, Key, Remark
from dqengine.checks.options import Names, Text
from dqengine.checks.rule import SKIP, Judge, KeyRule, RuleContext, Verdicts, rows_where
from dqengine.runtime import parallel
from dqengine.runtime.models import model_validator
from dqengine.table import arrays, equality, keys
from dqengine.table.arrays import Array
from dqengine.table.codes import Block
from dqengine.table.column import folded
from dqengine.table.keys import MISSING
from dqengine.table.reading import Need


def usual_values(groups: Array, values: Array) -> Array:
    """For each group, the value that more of its rows hold than any other, or MISSING if there is a tie.

    Both arrays hold an identity for each row. A row whose group is MISSING has no vote, and looks up the last item.
    """
    size = int(groups.max(initial=0)) + 2
    # Most rows agree, so any row's value is a good guess, and only the rows that differ from it need counting.
    usual, votes = np.full(size, MISSING, np.int32), np.zeros(size, np.int32)
    for part in arrays.slices(len(groups)):
        usual[groups[part]] = values[part]
    usual[MISSING] = MISSING
    differs = arrays.computed(lambda part: (usual[groups[part]] != values[part]) & (groups[part] >= 0), len(groups))
    if not len(others := np.flatnonzero(differs)):
        return usual
    for part in arrays.slices(len(groups)):
        np.add.at(votes, groups[part][~differs[part]], np.int32(1))

    pairs = equality.repeats(keys.as_one([groups[others], values[others]])).firsts(len(others))
    pair_votes = np.bincount(pairs).astype(np.int32)
    rivals = others[np.flatnonzero(pair_votes)]  # one row for each other value in each group
    rival_votes, most = pair_votes[pair_votes > 0], votes.copy()
    np.maximum.at(most, groups[rivals], rival_votes)
    leaders = rivals[rival_votes == most[groups[rivals]]]
    usual[groups[leaders]] = values[leaders]
    usual[np.bincount(groups[leaders], minlength=size) + (votes == most) > 1] = MISSING
    return usual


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
        values, groups = parallel.each(keys.group_of_rows, [own.carried, own.columns])
        groups[values == MISSING if among is None else (values == MISSING) | ~among] = MISSING
        usual = usual_values(groups, values)
        fails = arrays.computed(lambda part: (usual[groups[part]] != values[part]) & (groups[part] >= 0), len(groups))
        failing = groups[fails]
        tied = int(np.count_nonzero(usual[failing] == MISSING))
        text = f"no {judged.name} is more common in the group than every other, so all of the group fails"
        return Found(fails, len(np.unique(failing)), [Remark("ties", text, tied)] if tied else [])

    def judge(self, context: RuleContext) -> Judge:
        (judged, *on), found = [context.column(read.column) for read in self.reads], context.found()

        def verdicts(block: Block) -> Verdicts:
            fails = found.answers[block.start : block.stop] > 0
            rows = self.verdicts(fails, judged.gather(judged.values.missing, block))
            rows[keys.missing_rows(on, block) > rows] = SKIP
            return Verdicts(rows)

        return Judge(verdicts, [remark.note() for remark in found.remarks], found.failing_keys)

    def cost(self, work: Work) -> None:
        work.group(self.on)
        work.group([self.depends])
        work.combine([self.depends, *self.on])

    def requirement(self) -> str:
        return f"{self.depends} is the usual one for its {' + '.join(self.on)}"
