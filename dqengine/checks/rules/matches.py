"""Rows that must be the same as in another table."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from dqengine.checks.check import Context, Read
from dqengine.checks.keyed import Found, Key, Remark
from dqengine.checks.options import Margin, Names, Text
from dqengine.checks.rule import Judge, KeyRule, RuleContext, Verdicts, rows_where
from dqengine.errors import Quoting, counted
from dqengine.runtime.models import model_validator
from dqengine.table import arrays, keys
from dqengine.table.codes import Block
from dqengine.table.column import Column, folded
from dqengine.table.names import ColumnNames
from dqengine.table.reading import Need

_LACKING = "lacking"


class Matches(KeyRule):
    kind = "matches"
    usual_dimension = "accuracy"

    matches: Text
    key: Names
    columns: Names | None = None
    rename: dict[Text, Text] = {}
    within: Margin | None = None

    _only_here: list[str] = []
    _only_there: list[str] = []
    _has_examples: bool = True

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if both := set(self.key).intersection(self.columns or ()):
            raise ValueError(f'"{min(both)}" is in both key and columns; name it once')
        return self

    def with_shared_columns(self, own: ColumnNames, other: ColumnNames, flag_prefix: str) -> Self:
        """The rule with `columns` filled in: all that both tables have, but for the flags of an earlier check."""
        key = {own.find(name) for name in self.key}
        names = [name for name in own if name not in key and not name.startswith(flag_prefix)]
        shared = [name for name in names if other.alike(self._theirs(name))]
        taken = {other.find(self._theirs(name)) for name in (*self.key, *shared)}
        rule = self.model_copy(update={"columns": shared})
        rule._only_here = [name for name in names if name not in shared]
        rule._only_there = [name for name in other if name not in taken and not name.startswith(flag_prefix)]
        return rule

    def without_examples(self) -> Self:
        """For tables that have a sensitive column, whose cells a malformed row could move into any other."""
        rule = self.model_copy()
        rule._has_examples = False
        return rule

    def lacking_columns(self) -> tuple[list[str], list[str]]:
        """The columns that are not compared because this table lacks them, and because the other does."""
        ours = {folded(theirs): own for own, theirs in self.rename.items()}
        return [ours.get(folded(name), name) for name in self._only_there], list(map(self._theirs, self._only_here))

    def _theirs(self, name: str) -> str:
        return next((theirs for own, theirs in self.rename.items() if folded(own) == folded(name)), name)

    @property
    def _names(self) -> list[str]:
        return [*self.key, *(self.columns or ())]

    @property
    def reads(self) -> Sequence[Read]:
        options = dict.fromkeys(self.rename, "rename") | dict.fromkeys(self.columns or (), "columns")
        options = dict.fromkeys(self.key, "key") | {name: o for name, o in options.items() if name not in self.key}
        own = [Read(name, Need.VALUE, None, option) for name, option in options.items()]
        return own + [Read(self._theirs(name), Need.VALUE, self.matches, option) for name, option in options.items()]

    @property
    def others(self) -> dict[str, str]:
        return {self.matches: "matches"}

    def own_key(self, context: Context) -> Key:
        """Rows that `when` skips are paired too, so that their partners do not count as lacking."""
        columns = list(map(context.column, self._names))
        if (applies := rows_where(context, self.when)) is None:
            applies = np.ones(context.rows, np.bool_)
        return self._key([*columns, Column.flag("", arrays.pack(applies), context.rows)])

    def other_key(self, context: Context) -> Key:
        return self._key([context.column(self._theirs(name)) for name in self._names])

    def _key(self, columns: Sequence[Column]) -> Key:
        from dqengine.table.comparing.routes import Routes

        return Key([Column(c.name, Routes(c.values), c.codes) for c in columns[: len(self.key)]], carried=columns)

    def find(self, own: Key, *other: Key) -> Found:
        """The answers are which rows fail."""
        from dqengine.table.comparing import cells, rows

        *mine, applies = own.carried or ()
        margin, size = cells.Margin.of(self.within), len(self.key)
        pairs = [cells.Pair(*both, margin) for both in zip(mine, other[0].carried or (), strict=True)]
        among = applies.by_row(applies.values.numbers > 0)
        found = rows.compare(pairs[:size], pairs[size:], among)
        absent, remarks = found.only_left & among, []
        for changes in found.columns:
            here, there = (side.column for side in changes.pair.sides)
            example = _quoted(here, changes.first[1, :1]) + " here and " + _quoted(there, changes.first[2, :1])
            example = Quoting(f", such as {example} there") if self._has_examples else ""
            remarks.append(Remark(f"column {here.name}", f"{here.name} differs" + example, changes.count))
        if absent.any():
            remarks.append(Remark("absent", f"{self.matches} has no row for the key", int(absent.sum())))
        for name, repeats in zip(("this table", self.matches), found.pairing.repeats, strict=True):
            remarks += [Remark(f"repeats {name}", f"the key repeats in {name}", repeats.rows)] * bool(repeats.rows)
        if (lacking := found.pairing.only_right).any():
            row, key = np.array([lacking.argmax()]), [pair.right.column for pair in pairs[:size]]
            example = " + ".join(_quoted(column, column.codes.at(row, Block(0, 0))) for column in key)
            example = Quoting(f", such as {example}") if self._has_examples else ""
            remarks.append(Remark(_LACKING, example, int(lacking.sum())))
        return Found((found.changed | absent).view(np.uint8), None, remarks)

    def judge(self, context: RuleContext) -> Judge:
        found, key = context.found(), list(map(context.column, self.key))

        def by_row(block: Block) -> Verdicts:
            fails = found.answers[block.start : block.stop] > 0
            return Verdicts((fails | keys.missing_rows(key, block) if self.missing == "fail" else fails).view(np.uint8))

        remarks = sorted(found.remarks, key=lambda remark: (-remark.rows, remark.subject))
        judge = Judge(by_row, [remark.note() for remark in remarks if remark.subject != _LACKING])
        if context.is_partial:
            judge.notes.append(f"a partial run does not look for rows that only {self.matches} has")
        elif lacking := next((remark for remark in remarks if remark.subject == _LACKING), None):
            judge.lacking = lacking.rows
            judge.notes.insert(0, f"this table lacks {counted(lacking.rows, 'row')} of {self.matches}" + lacking.text)
        if uncompared := self._only_here + self._only_there:
            judge.notes.append(f"not compared, as only one of the tables has it: {', '.join(uncompared)}")
        return judge

    def requirement(self) -> str:
        within = f", within {self.within}" if self.within else ""
        return f"the row is the same as in {self.matches}, by {' + '.join(self.key)}{within}"


def _quoted(column: Column, code: arrays.Array) -> str:
    text = column.values.take(code).spellings[0].as_py()
    return "NULL" if text is None and not column.sensitive else column.quoted(text)
