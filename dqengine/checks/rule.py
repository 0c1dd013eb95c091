"""The four sorts of rule, one for each scope. A rule says what fails; the engine applies `when`, counts and gates."""

import abc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from dqengine.checks import rules
from dqengine.checks.check import Context, NamedCheck, Read, Scope
from dqengine.checks.keyed import Found, Key, KeyCheck
from dqengine.checks.options import OneOrMany, Text, Tolerance
from dqengine.expr import hazards
from dqengine.expr.vector import is_true
from dqengine.io.registry import Registry
from dqengine.redaction import redacted
from dqengine.table import arrays, compact_dates, keys, months, parsing
from dqengine.table.arrays import Array, Mask
from dqengine.table.clock import Clock
from dqengine.table.codes import Block
from dqengine.table.column import Column, Content
from dqengine.table.reading import Need

Dimension = Literal["completeness", "accuracy", "consistency", "validity", "uniqueness", "timeliness", "integrity"]
AllowedHazards = Annotated[list[hazards.Kind], OneOrMany()]

PASS, FAIL, SKIP = np.uint8(0), np.uint8(1), np.uint8(2)
RULES = Registry[type["Rule"]](rules.__name__, rules.__file__)


class RuleContext(Context, Protocol):
    @property
    def is_partial(self) -> bool: ...

    def found(self) -> Any:
        """What the whole table has shown: a key rule's `Found` for this partition, or a table rule's summary."""


class Verdicts(NamedTuple):
    rows: Array  # PASS, FAIL or SKIP
    hazards: Array | None = None


@dataclass
class Judge:
    """A rule made ready for one partition. It gives the verdicts on any block of rows."""

    verdicts: Callable[[Block], Verdicts]
    notes: list[str] = field(default_factory=list)
    failing_keys: int | None = None
    added: list[Column] = field(default_factory=list)  # output columns besides the flag
    by_value: tuple[Column, Array] | None = None  # the verdicts, where one column's values decide them
    lacking: int = 0  # the rows that the whole table should have and has not; they count against the tolerance


def by_value(column: Column, verdicts: Array) -> Judge:
    return Judge(lambda block: Verdicts(column.gather(verdicts, block)), by_value=(column, verdicts))


class Rule(NamedCheck, abc.ABC):
    """A rule that judges each row by its own cells."""

    scope = Scope.ROW
    registry = RULES
    usual_dimension: ClassVar[Dimension]

    when: Text | None = None
    dimension: Dimension | None = None
    tolerate: Tolerance | None = None
    missing: Literal["skip", "fail"] = "skip"
    allow: AllowedHazards = []

    @property
    def expressions(self) -> list[str]:
        return [] if self.when is None else [self.when]

    @abc.abstractmethod
    def judge(self, context: RuleContext) -> Judge: ...

    def expected(self) -> str:
        """What it asks of a row to which it applies."""
        return redacted(self.requirement()) + (", in any letter case" if getattr(self, "ignore_case", False) else "")

    def described(self) -> str:
        if self.description:
            return super().described()
        return self.expected() + (redacted(f", when {self.when}") if self.when else "")

    def verdicts(self, fails: Mask, missing: Mask) -> Array:
        verdicts = fails.astype(np.uint8)
        verdicts[missing] = FAIL if self.missing == "fail" else SKIP
        return verdicts


def rows_where(context: Context, condition: str | None) -> Mask | None:
    """The rows on which a condition is true. With no condition it is None, which stands for all."""
    if condition is None or not context.rows:
        return None
    node = context.condition(condition)
    return arrays.computed(lambda part: is_true(node.test(Block(part.start, part.stop))), context.rows)


class ValueRule(Rule):
    """A rule on one column. It is decided once for each value, however many rows hold it."""

    scope = Scope.VALUE

    @property
    def column(self) -> str:
        return getattr(self, self.kind)

    @property
    def need(self) -> Need:
        return Need.TEXT

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(self.column, self.need)]

    @abc.abstractmethod
    def fails(self, column: Column, now: Clock) -> Mask:
        """For each value, whether it fails. What it says of missing ones is ignored."""

    def judge(self, context: RuleContext) -> Judge:
        column = context.column(self.column)
        judge = by_value(column, self.verdicts(self.fails(column, context.clock), column.values.missing))
        if Need.DATE in self.need:
            judge.notes += _unread_dates(column)
        return judge


class KeyRule(KeyCheck, Rule):
    """A rule that compares each row with the others of its key, in its own table or another."""

    ignore_case: bool = False

    def compared(self, context: Context, names: Sequence[str]) -> list[Column]:
        """These columns, with their values as the rule compares them."""
        columns = list(map(context.column, names))
        return list(map(keys.without_case, columns)) if self.ignore_case else columns

    def judge_answers(self, key: Key, found: Found, fails: Callable[[Array], Mask]) -> Judge:
        """The judge that fails the rows whose answers `fails` picks. A row with no key is missing."""
        columns, answers = key.columns, found.answers

        def by_row(block: Block) -> Verdicts:
            return Verdicts(self.verdicts(fails(answers[block.start : block.stop]), keys.missing_rows(columns, block)))

        judge = Judge(by_row)
        if key.is_by_value:
            missing = columns[0].values.missing
            verdicts = arrays.computed(lambda part: self.verdicts(fails(answers[part]), missing[part]), len(missing))
            judge = by_value(columns[0], verdicts)
        return replace(judge, notes=[remark.note() for remark in found.remarks], failing_keys=found.failing_keys)


class TableRule(Rule):
    """A rule that holds each row against a summary of all the rows, such as a column's mean."""

    scope = Scope.TABLE

    @abc.abstractmethod
    def summarise(self, context: Context) -> Any:
        """A small summary of one partition, which can be pickled."""

    @abc.abstractmethod
    def merge(self, summaries: Sequence[Any]) -> Any:
        """The summary of the whole table, which `judge` gets from `context.found()`."""


def _unread_dates(column: Column) -> Iterator[str]:
    """Advice on values that look like dates, but that a date rule does not take for any."""
    values = column.dated
    if values.extent[1] >= 19000101 and compact_dates.parse(values).found.any():
        yield f"to read numbers such as 20260131 as dates, declare {column.name}: {{format: YYYYMMDD}}"
    if column.content is Content.TYPED and not column.declared and values.has_words:
        words, declare = arrays.those(values.texts, values.text_only), f"declare {column.name}: {{type: date"
        if months.foreign_dates(words).any():
            yield f"some dates are stored as text; to read them, {declare}, locale: de}}, with their own locale"
        elif parsing.parse_dates(words, parsing.ANY_DATE).found.any():
            yield f"some dates are stored as text; to read them, {declare}}}"
