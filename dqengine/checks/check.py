"""What rules, gates and deduplication share: each declares what it reads, how much it must see, and what it costs."""

import enum
from collections.abc import Callable, Sequence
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


class Work(Protocol):
    """The steps in which a check states its cost. `dqengine plan` turns them into seconds and bytes."""

    def test_values(self, column: str, tests: int = 1) -> None:
        """Make some quick comparisons on each value."""

    def read_times(self, column: str) -> None:
        """Find out which values are spelled with a time of day."""

    def read_texts(self, column: str) -> None:
        """Pass over each value's text once."""

    def match_texts(self, column: str, prefix_only: bool = False) -> None:
        """Run a regular expression on each value's text."""

    def combine(self, columns: Sequence[str]) -> None:
        """Calculate with the numbers of each row."""

    def count(self, column: str) -> None:
        """Count the rows of each value, and calculate with those counts."""

    def group(self, columns: Sequence[str]) -> None:
        """Find the rows that share a key."""

    def rank(self, columns: Sequence[str]) -> None:
        """Put the rows of each repeated key in order."""

    def join(self, columns: Sequence[str], table: str, theirs: Sequence[str]) -> None:
        """Look each key up in another table."""

    def sample_periods(self, by: str | None, ignores: Callable[[str], bool]) -> None:
        """Read the newest rows of every column that is not ignored, and describe them by period."""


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

    def cost(self, work: Work) -> None:
        """State the work that it takes. The cost of its expressions is added separately."""
        work.combine([read.column for read in self.reads if not read.table])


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
