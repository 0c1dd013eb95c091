"""What rules, gates and deduplication share: each declares what it reads, and how much it must see at once."""

import enum
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from dqengine.checks.options import Options, Text
from dqengine.expr.program import Node
from dqengine.redaction import redacted
from dqengine.table.clock import Clock
from dqengine.table.column import Column
from dqengine.table.reading import Need


class Scope(enum.Enum):
    """How much of a table a check must see at once. It tells the runner what to bring together across partitions."""

    VALUE = enum.auto()  # one value of one column
    ROW = enum.auto()  # one row
    KEY = enum.auto()  # all the rows that share a key
    TABLE = enum.auto()  # a summary of all the rows


class Read(NamedTuple):
    """A column that a check names."""

    column: str
    need: Need = Need.TEXT
    table: str | None = None  # the table that has it, if that is not the check's own
    option: str | None = None  # the option that names it, if that is not the check's kind


class Context(Protocol):
    """One partition of a table. It has the columns that the check has declared."""

    @property
    def clock(self) -> Clock: ...

    @property
    def rows(self) -> int: ...

    def column(self, name: str) -> Column: ...

    def condition(self, source: str) -> Node: ...


class Check(Options):
    scope: ClassVar[Scope]

    @property
    def reads(self) -> Sequence[Read]:
        """The columns that it names outside its expressions."""
        return ()

    @property
    def expressions(self) -> list[str]:
        return []

    @property
    def others(self) -> dict[str, str]:
        """The other tables that it needs, each with the option that names it."""
        return {}


class NamedCheck(Check):
    """A rule or a gate. A subclass that sets `kind` can be written in a ruleset under that key."""

    kind: ClassVar[str]
    registry: ClassVar[dict[str, Any]]

    description: Text | None = None
    severity: Literal["error", "warn"] = "error"
    owner: Text | None = None  # who fixes what it finds, if that is not the table's owner

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            cls.registry[cls.kind] = cls

    @property
    def failing_status(self) -> Literal["FAIL", "WARN"]:
        return "FAIL" if self.severity == "error" else "WARN"

    def requirement(self) -> str:
        """What passes, in words."""
        raise NotImplementedError

    def described(self) -> str:
        return redacted(self.description or self.requirement())
