"""A table is a list of partitions: one that stays in memory, or with `by_file` one for each file of a glob."""

import abc
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from dqengine.checks.check import Context
from dqengine.checks.keyed import Key
from dqengine.checks.query import QueryTable
from dqengine.checks.rule import rows_where
from dqengine.engine.loaded import CheckContext, Loaded
from dqengine.engine.plan import Plan, Portion, TablePlan
from dqengine.engine.shifted import AllSensitive, Blanked
from dqengine.io.source import Source

T = TypeVar("T")


class Partition(Protocol):
    def load(self, columns: Collection[str] | None = None) -> Loaded:
        """At least these columns or, by default, all that the rules and the outputs need."""


class Partitions(abc.ABC):
    """A table as a list of partitions. This is what a gate knows as a `WholeTable`."""

    run: Plan
    plan: TablePlan
    rows: int
    grain: int  # how many rows are worked on at a time
    stems: Sequence[str] | None = None  # what each partition's outputs are called, where each has its own

    @property
    def source(self) -> Source:
        return self.plan.source

    @property
    def names(self) -> Iterable[str]:
        return self.plan.names

    @property
    def sizes(self) -> list[int]:
        """The number of rows in each partition."""
        return [self.rows]

    @abc.abstractmethod
    def each(
        self, doing: str, task: Callable[..., T], *arguments: Any, own: Sequence[Any] = ()
    ) -> Generator[T, None, None]:
        """`task(partition, *arguments)` for each partition, in order. `doing` labels the progress bar.

        If `own` is given, it has one more argument for each partition.
        """

    def agree_on_types(self) -> None:  # noqa: B027 (one partition has nobody to agree with)
        """Let every partition see the same type in each column, even in one whose values no rule looks into."""

    def columns_in(self, expressions: Sequence[str]) -> list[str]:
        return self.plan.columns_in(expressions)

    def summaries(
        self, columns: Sequence[str], summarise: Callable[[Context], T], keeps_cells: bool = False
    ) -> list[T]:
        return list(self.each("Measuring", _summarised, columns, summarise, Blanked if keeps_cells else AllSensitive))

    def in_one(self, columns: Sequence[str]) -> Loaded:
        """These columns of all the partitions together, in this process."""
        return Loaded(self.run, replace(self.plan, used={*columns, *self.plan.derived_from}), False, Portion())

    def for_query(self, columns: Sequence[str], when: str | None = None) -> QueryTable:
        loaded = self.in_one([*columns, *self.columns_in([when] if when else [])])
        read = list(map(loaded.column, columns))
        may_have_shifted = loaded.table.malformed is not None and loaded.has_secrets
        is_secret = may_have_shifted or any(column.sensitive for column in read)
        return QueryTable(loaded.table.rows, read, is_secret, rows_where(CheckContext(loaded), when))

    @abc.abstractmethod
    def by_key(
        self, columns: Sequence[str], key: Callable[[Context], Key], summarise: Callable[[Key], T]
    ) -> list[T]: ...

    @abc.abstractmethod
    def notes(self) -> list[str]:
        """What a reader should know of how it was read."""


class OnePartition(Partitions):
    """The usual case: the whole table is loaded once, and stays in this process."""

    def __init__(self, loaded: Loaded) -> None:
        self.loaded, self.plan, self.rows, self.grain = loaded, loaded.plan, loaded.table.rows, loaded.table.grain
        self.run = loaded.run

    def in_one(self, columns: Sequence[str]) -> Loaded:
        return self.loaded

    def load(self, columns: Collection[str] | None = None) -> Loaded:
        return self.loaded

    def each(
        self, doing: str, task: Callable[..., T], *arguments: Any, own: Sequence[Any] = ()
    ) -> Generator[T, None, None]:
        yield task(self, *arguments, *own)

    def by_key(self, columns: Sequence[str], key: Callable[[Context], Key], summarise: Callable[[Key], T]) -> list[T]:
        return [summarise(key(AllSensitive(self.loaded)))]

    def notes(self) -> list[str]:
        table = self.loaded.table
        return [*table.notes, *([table.malformed.note()] if table.malformed else [])]


def _summarised(
    partition: Partition, columns: Sequence[str], summarise: Callable[[Context], T], view: type[CheckContext]
) -> T:
    return summarise(view(partition.load(columns)))
