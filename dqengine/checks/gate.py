"""What every gate has. A gate judges a whole table, and flags no rows."""

import abc
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from dqengine.checks import gates
from dqengine.checks.anomaly import Anomaly
from dqengine.checks.check import Context, NamedCheck, Read, Scope
from dqengine.checks.figures import WHOLE, Group
from dqengine.checks.keyed import Key
from dqengine.checks.options import Text
from dqengine.errors import Quoting, counted
from dqengine.io.registry import Registry
from dqengine.io.source import Source
from dqengine.redaction import redacted
from dqengine.table import clock, display
from dqengine.table.clock import Clock
from dqengine.table.column import HIDDEN

if TYPE_CHECKING:
    from dqengine.checks.watch.memory import Store

T = TypeVar("T")

_NAMED_GROUPS = 5
GATES = Registry[type["Gate"]](gates.__name__, gates.__file__)


class WholeTable(Protocol):
    """A table, however many partitions it has. The functions given to it may run on other machines."""

    @property
    def rows(self) -> int: ...

    @property
    def source(self) -> Source: ...

    def summaries(
        self, columns: Sequence[str], summarise: Callable[[Context], T], keeps_cells: bool = False
    ) -> list[T]:
        """The function's result for each partition, in order. It may read these columns.

        With `keeps_cells`, a cell that may be a sensitive one in the wrong column is NULL.
        """

    def columns_in(self, expressions: Sequence[str]) -> list[str]: ...

    def by_key(self, columns: Sequence[str], key: Callable[[Context], Key], summarise: Callable[[Key], T]) -> list[T]:
        """The function's result for each of some groups of keys. A key comes with all its rows, and in one group."""


class GateContext(Protocol):
    @property
    def clock(self) -> Clock: ...

    @property
    def table(self) -> WholeTable: ...

    @property
    def rows_with_issues(self) -> int: ...

    @property
    def is_partial(self) -> bool: ...

    def other(self, table: str) -> WholeTable: ...

    def earlier(self, runs: int, of_table: str | None = None) -> list[dict[Group, float]]:
        """The gate's figures in up to this many of the last good runs, oldest first.

        With `of_table`, they are the table's own "rows" or "score", which the history has even if the gate is new.
        """

    def spelled(self, column: str) -> str:
        """A column's name as the table has it, which may differ from the ruleset's in letter case or spaces."""

    def is_sensitive(self, column: str) -> bool: ...

    def watched(self) -> "Store | None":
        """What `watch` has stored of the table, or None if the run has no history."""

    def remember(self, store: "Store") -> None: ...


class Judgement(NamedTuple):
    holds: bool | None  # None where it cannot be judged
    detail: str
    value: float | None = None
    is_hidden: bool = False  # whether the value would give away a sensitive column's
    groups: Mapping[Group, "Judgement"] = {}  # with `by`, the judgement on each group
    anomalies: Sequence[Anomaly] = ()


class Gate(NamedCheck, abc.ABC):
    scope = Scope.TABLE
    registry = GATES
    needs_every_row: ClassVar[bool] = True  # if so, a partial run skips it

    @abc.abstractmethod
    def judge(self, context: GateContext) -> Judgement: ...

    def failure(self, name: str, judgement: Judgement) -> str:
        """The one line that says why it failed."""
        return f"{name}: expected that {self.described()}, but " + judgement.detail


class GroupedGate(Gate):
    """A gate that can be confined to some rows, and can judge each group of them apart."""

    when: Text | None = None
    by: Text | None = None

    @property
    def expressions(self) -> list[str]:
        return [] if self.when is None else [self.when]

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(self.by, option="by")] if self.by else []

    def described(self) -> str:
        scope = (f", for each {self.by}" if self.by else "") + (f", when {self.when}" if self.when else "")
        return super().described() + ("" if self.description else redacted(scope))

    def over_groups(self, groups: Mapping[Group, Judgement], vanished: Collection[Group]) -> Judgement:
        """The gate's judgement, given that on each group. The groups' names are cells, so alerts only count them."""
        if not self.by:
            return groups[WHOLE]
        if not groups:
            return Judgement(False, "there is nothing to measure")
        failing = [group for group, found in groups.items() if found.holds is False and group not in vanished]
        named = [f"for {_label(group)} {groups[group].detail}" for group in failing[:_NAMED_GROUPS]]
        rest = [f"{len(failing) - _NAMED_GROUPS:,} more fail"] if len(failing) > _NAMED_GROUPS else []
        summary = f"{len(failing):,} of {counted(len(groups) - len(vanished), 'group')} failed"
        detail = Quoting("; ".join(named + rest), summary) if failing else summary
        if vanished:
            names = ", ".join(map(_label, list(vanished)[: 2 * _NAMED_GROUPS])) + ", ..." * (
                len(vanished) > 2 * _NAMED_GROUPS
            )
            gone = f"{counted(len(vanished), 'group')} vanished" + Quoting(f": {names}")
            detail = detail + "; " + gone if failing else gone
        if len(vanished) == len(groups):
            return Judgement(False, "there is nothing to measure; " + detail, groups=groups)
        judged = [found.holds for found in groups.values() if found.holds is not None]
        if not judged:
            return Judgement(None, "there is no earlier run to compare", groups=groups)
        return Judgement(all(judged), detail, groups=groups)


def _label(group: Group) -> str:
    return "no value" if group.label is None else f'"{group.label}"'


def spelled(value: float | None, as_date: bool, hidden: bool) -> str:
    """A figure, for a message."""
    if hidden:
        return HIDDEN
    if value is not None and as_date and clock.is_day(np.array(value)):
        return display.iso(np.array([value]))[0].as_py()
    return "nothing" if value is None else f"{value:,.15g}"
