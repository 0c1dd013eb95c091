"""Duplicate keys and orphan keys."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from dqengine.checks.options import Names, Text
from dqengine.checks.rule import Context, Judge, Read, Rule, Verdicts, by_value
from dqengine.errors import counted
from dqengine.expr.operations import is_true
from dqengine.table import arrays, keys
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block, Blocks, Listed
from dqengine.table.column import Column
from dqengine.table.reading import Need
from dqengine.table.values import Held


def _by_row(rule: Rule, fails: Mask, columns: Sequence[Column]) -> Judge:
    def verdicts(block: Block) -> Verdicts:
        return Verdicts(rule.verdicts(fails[block.start : block.stop], keys.missing_rows(columns, block)))

    return Judge(verdicts)


class Unique(Rule):
    kind = "unique"
    usual_dimension = "uniqueness"

    unique: Names
    size_as: Text | None = None

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(name) for name in self.unique]

    def judge(self, context: Context) -> Judge:
        columns = [context.column(name) for name in self.unique]
        among = None
        if self.when is not None:  # a skipped row makes no other row a duplicate
            when = context.condition(self.when)
            among = (
                arrays.computed(lambda part: is_true(when.test(Block(part.start, part.stop))), columns[0].rows)
                if columns[0].rows
                else None
            )
        if len(columns) > 1:
            sizes, count = keys.repeated_rows(columns, among)
            judge = dataclasses.replace(_by_row(self, sizes > 1, columns), failing_keys=count)
            return self._with_sizes(judge, lambda block: sizes[block.start : block.stop], columns, among)

        (column,) = columns
        values, (others, first) = column.values, column.values.repeats
        sizes = keys.group_sizes(column, among)
        missing = values.missing
        verdicts = arrays.computed(lambda part: self.verdicts(sizes[part] > 1, missing[part]), values.size)
        judge, failing = by_value(column, verdicts), (sizes[others] > 1) > missing[others]
        counts = (np.count_nonzero((sizes[part] > 1) > missing[part]) for part in arrays.slices(values.size))
        judge.failing_keys = int(sum(counts) - np.count_nonzero(failing))
        if values.spelled_freely and (numeric := failing & values.has_number[others]).any():
            these, those = values.take(others[numeric]).spellings, values.take(first[numeric]).spellings
            if (differ := arrays.differ(these, those)).any():
                at = int(differ.argmax())
                judge.notes.append(
                    f"{column.quoted(these[at])} and {column.quoted(those[at])} are one key, as in Qlik; "
                    f"to tell them apart, declare columns: {{{column.name}: text}}"
                )
        return self._with_sizes(judge, lambda block: column.gather(sizes, block), columns, among)

    def _with_sizes(
        self, judge: Judge, sizes: Callable[[Block], Array], columns: list[Column], among: Mask | None
    ) -> Judge:
        if self.size_as is not None:
            codes = np.zeros(columns[0].rows, np.int32)
            for block in Blocks(len(codes)):
                codes[block.start : block.stop] = sizes(block) * ~keys.missing_rows(columns, block)
            codes *= True if among is None else among
            numbers = np.append(np.nan, np.arange(1, codes.max(initial=0) + 1))
            judge.added.append(Column(self.size_as, Held(numbers), Listed(codes)))
        return judge

    def requirement(self) -> str:
        return f"{' + '.join(self.unique)} occurs once"


class Exists(Rule):
    kind = "exists"
    usual_dimension = "integrity"

    exists: Names
    table: Text = Field(alias="in")
    key: Names | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.key and len(self.key) != len(self.exists):
            raise ValueError(f"exists names {counted(len(self.exists), 'column')}, but key names {len(self.key)}")
        return self

    @property
    def reads(self) -> Sequence[Read]:
        own = [Read(name, Need.VALUE) for name in self.exists]
        return own + [
            Read(name, Need.VALUE, self.table, "key" if self.key else None) for name in self.key or self.exists
        ]

    def judge(self, context: Context) -> Judge:
        children = [context.column(name) for name in self.exists]
        parents = [context.column(name, self.table) for name in self.key or self.exists]
        orphans = [keys.orphan_values(*pair) & ~pair[0].values.missing for pair in zip(children, parents, strict=True)]
        if len(children) > 1:
            judge = _by_row(self, keys.orphan_rows(children, parents), children)
        else:
            judge = by_value(children[0], self.verdicts(orphans[0], children[0].values.missing))
            if self.when is None:
                judge.failing_keys = keys.count_distinct(children[0], orphans[0])
        for child, parent, lost in zip(children, parents, orphans, strict=True):
            for cause, values in keys.near_misses(child, parent, lost).items():
                rows = counted(child.rows_with(values), "row")
                example = child.values.take(np.flatnonzero(values)[:1]).spellings[0]
                judge.notes.append(f"in {rows}, {child.name} {cause}, such as {child.quoted(example)}")
        return judge

    def requirement(self) -> str:
        return f"{' + '.join(self.exists)} is in {self.table}" + (f".{' + '.join(self.key)}" if self.key else "")
