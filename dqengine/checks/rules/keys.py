"""Duplicate keys and orphan keys."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from dqengine.checks.check import Context, Read
from dqengine.checks.keyed import Found, Key, Remark
from dqengine.checks.options import Names, Text
from dqengine.checks.rule import Judge, KeyRule, RuleContext, rows_where
from dqengine.errors import Quoting, counted
from dqengine.runtime.models import Field, model_validator
from dqengine.table import arrays, keys
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Blocks, Listed
from dqengine.table.column import Column
from dqengine.table.reading import Need
from dqengine.table.values import Held


class Unique(KeyRule):
    kind = "unique"
    usual_dimension = "uniqueness"
    usual_answer = 1

    unique: Names
    size_as: Text | None = None

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(name) for name in self.unique]

    def own_key(self, context: Context) -> Key:
        """A skipped row makes no other row a duplicate."""
        return Key(self.compared(context, self.unique), rows_where(context, self.when))

    def find(self, own: Key, *other: Key) -> Found:
        """The answers are how often each key occurs."""
        columns, among = own.columns, own.among
        if len(columns) > 1:
            sizes, failing_keys = keys.repeated_rows(columns, among)
            return Found(sizes, failing_keys, self._kept_apart_by_accents(columns, among, sizes))
        (column,) = columns
        values, others = column.values, column.values.repeats.at
        sizes, missing = keys.group_sizes(column, among), values.missing
        remarks = self._kept_apart_by_accents(columns, among, sizes)
        failing = (sizes[others] > 1) > missing[others]
        counts = (np.count_nonzero((sizes[part] > 1) > missing[part]) for part in arrays.slices(values.size))
        at, first = values.respellings
        if (clashing := sizes[at] > 1).any():
            these, those = values.take(np.array([at, first])[:, clashing.argmax()]).spellings
            both = Quoting(f"{column.quoted(these)} and {column.quoted(those)}", "two spellings of a number")
            text = both + f" are one key, as in Qlik; to tell them apart, declare columns: {{{column.name}: text}}"
            remarks.append(Remark("spellings", text))
        return Found(sizes, int(sum(counts) - np.count_nonzero(failing)), remarks)

    def _kept_apart_by_accents(self, columns: Sequence[Column], among: Mask | None, sizes: Array) -> list[Remark]:
        """Says how many rows have a key that looks the same as another, but is spelled in other code points."""
        composed = list(map(keys.with_composed_accents, columns))
        if composed == list(columns):
            return []
        if len(columns) > 1:
            rows = int(np.count_nonzero(keys.repeated_rows(composed, among)[0] > sizes))
        else:
            counts = columns[0].counts if among is None else columns[0].count_afresh(among)
            alike = (keys.group_sizes(composed[0], among) > sizes) & ~columns[0].values.missing
            rows = int(counts.sum(where=alike, dtype=np.int64))
        text = f"{' + '.join(self.unique)} {keys.BY_ACCENTS} from another row's; as in Qlik, they are different keys"
        return [Remark("accents", text, rows)] if rows else []

    def judge(self, context: RuleContext) -> Judge:
        columns, found = list(map(context.column, self.unique)), context.found()
        judge = self.judge_answers(Key(columns), found, lambda sizes: sizes > 1)
        if self.size_as is not None:
            codes, sizes = np.zeros(columns[0].rows, np.int32), found.answers
            for block in Blocks(len(codes)):
                here = slice(block.start, block.stop)
                by_row = sizes[here] if len(columns) > 1 else columns[0].gather(sizes, block)
                codes[here] = by_row * ~keys.missing_rows(columns, block)
            codes *= True if (among := rows_where(context, self.when)) is None else among
            numbers = np.append(np.nan, np.arange(1, codes.max(initial=0) + 1))
            judge.added.append(Column(self.size_as, Held(numbers), Listed(codes)))
        return judge

    def requirement(self) -> str:
        return f"{' + '.join(self.unique)} occurs once"


class Exists(KeyRule):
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

    @property
    def parent_names(self) -> list[str]:
        return self.key or self.exists

    @property
    def others(self) -> dict[str, str]:
        return {self.table: "in"}

    def own_key(self, context: Context) -> Key:
        return Key(self.compared(context, self.exists))

    def other_key(self, context: Context) -> Key:
        return Key(self.compared(context, self.parent_names))

    def find(self, own: Key, *other: Key) -> Found:
        """The answers are which keys are orphans."""
        children, parents = own.columns, other[0].columns
        # The remarks on a composite key are about its single columns, which only the whole table can show.
        if len(children) > 1 and not ((rows := keys.orphan_rows(children, parents)).any() and own.is_complete):
            return Found(rows)
        orphans = [keys.orphan_values(*pair) > pair[0].values.missing for pair in zip(children, parents, strict=True)]
        remarks = []
        for child, parent, lost in zip(children, parents, orphans, strict=True):
            for cause, values in keys.near_misses(child, parent, lost).items():
                about = f"{child.name} {cause}"
                example = child.quoted(child.values.take(np.flatnonzero(values)[:1]).spellings[0])
                remarks.append(Remark(about, about + Quoting(f", such as {example}"), child.rows_with(values)))
        if len(children) > 1:
            return Found(rows, None, remarks)
        return Found(orphans[0], None if self.when else keys.count_distinct(children[0], orphans[0]), remarks)

    def judge(self, context: RuleContext) -> Judge:
        key = Key(list(map(context.column, self.exists)))
        return self.judge_answers(key, context.found(), lambda orphans: orphans > 0)

    def requirement(self) -> str:
        return f"{' + '.join(self.exists)} is in {self.table}" + (f".{' + '.join(self.key)}" if self.key else "")
