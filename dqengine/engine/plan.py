"""A run's plan: its settings, and for each table the open source and which columns must be read, and how."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dqengine.checks.check import Check
from dqengine.checks.figures import Group
from dqengine.errors import DQError, RulesetError
from dqengine.io.locations import Location
from dqengine.io.source import Source
from dqengine.ruleset.document import Place
from dqengine.ruleset.model import Ruleset, TableSpec
from dqengine.table.clock import Clock
from dqengine.table.column import Table
from dqengine.table.names import ColumnNames
from dqengine.table.reading import Need, Reading

if TYPE_CHECKING:
    from dqengine.checks.watch.memory import Store
    from dqengine.expr.expression import Expression
    from dqengine.table.witnesses import Witnesses


@dataclass(frozen=True)
class Portion:
    """Which rows a partial run checks."""

    limit: int | None = None
    sample: float | None = None
    seed: int = 0

    def __bool__(self) -> bool:
        return self.limit is not None or self.sample is not None

    def __str__(self) -> str:
        first = [f"the first {self.limit:,} rows"] if self.limit is not None else []
        return " of ".join([f"a {self.sample * 100:g}% sample (seed {self.seed})", *first] if self.sample else first)


class Past:
    """What earlier runs have recorded. This one is for a run that has no history."""

    def baseline(self, table: str, gate: str, severity: str, of_table: str | None) -> dict[str, dict[Group, float]]:
        """A gate's figures in the runs that were good for it, by the run's identity, oldest first."""
        return {}

    def columns(self, table: str) -> Collection[str]:
        """The columns that the ruleset named and the table had."""
        return ()

    def watched(self, table: str) -> "Store | None":
        return None

    def remember(self, table: str, store: "Store") -> None:
        """Keep what `watch` has learned, to be written with the history."""


@dataclass
class TablePlan:
    name: str
    spec: TableSpec  # without the parts that are `not_run`
    source: Source
    default: Reading
    names: ColumnNames  # the source's columns, then the derived ones
    degraded: str | None = None  # why the fallback is used
    readings: dict[str, Reading] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    expressions: dict[str, "Expression"] = field(default_factory=dict)
    not_run: dict[Place, str] = field(default_factory=dict)  # parts of the ruleset whose column is gone, and why
    described: list[dict[str, object]] | None = None  # how its files were read, if by other processes
    derived_witnesses: "dict[str, Witnesses]" = field(default_factory=dict)  # where the source is one file of many

    @property
    def named_columns(self) -> list[str]:
        """The source's columns that the ruleset names."""
        return [name for name in self.source.names if name in self.readings]

    @property
    def derived_from(self) -> list[str]:
        """The columns that the derived ones are computed from."""
        return self.columns_in(derivation.expression for derivation in self.spec.derive.values())

    def columns_in(self, expressions: Iterable[str]) -> list[str]:
        return [column for text in expressions for column in self.expressions[text].columns]

    def columns_of(self, check: Check, table: str | None = None) -> list[str]:
        """What a check reads of this table. For another table's check, `table` is this table's name."""
        named = [read.column for read in check.reads if read.table == table]
        return named if table else [*named, *self.columns_in(check.expressions)]

    def reading(self, name: str) -> Reading:
        return self.readings.get(name, self.default)

    def use(self, name: str, need: Need) -> None:
        found = self.names.find(name)
        reading = self.reading(found)
        self.readings[found] = replace(reading, need=reading.need | need)
        self.used.add(found)

    def use_watched(self) -> None:
        """`watch` reads every column, but asks nothing of them: it names none, and a file of a glob may lack some."""
        if watch := self.spec.watch:
            self.used.update(name for name in self.source.names if not watch.ignores(name))

    def read(self, everything: bool, portion: Portion) -> tuple[Table, np.ndarray | None]:
        """The table and, for a sample, which of the source's rows it has."""
        table = self.source.read(
            set(self.names) if everything else self.used, self.default, self.readings, portion.limit
        )
        if portion.sample is None:
            return table, None
        size = min(table.rows, max(1, round(table.rows * portion.sample)))
        rows = np.sort(np.random.default_rng(portion.seed).choice(table.rows, size, replace=False, shuffle=False))
        return table.select(rows), rows


@dataclass
class Plan:
    ruleset: Ruleset
    clock: Clock
    given: Mapping[str, object]  # sources that replace the ruleset's
    portion: Portion = field(default_factory=Portion)
    splits: bool = False  # whether clean and quarantined rows will be written apart
    past: Past = field(default_factory=Past)
    tables: dict[str, TablePlan] = field(default_factory=dict)
    broken: dict[str, DQError] = field(default_factory=dict)  # tables that cannot be read or checked
    inputs: list[Location] = field(default_factory=list)  # files and patterns
    fallbacks: list[Location] = field(default_factory=list)
    certified: dict[str, Path] = field(default_factory=dict)

    @property
    def checked(self) -> dict[str, TableSpec]:
        return {name: spec for name, spec in self.ruleset.tables.items() if spec.is_checked}

    @contextlib.contextmanager
    def at(self, *place: str) -> Iterator[None]:
        """Give a ruleset error its file and line."""
        try:
            yield
        except RulesetError as error:
            raise RulesetError(*(f"{self.ruleset.document.where(*place)}: " + p for p in error.problems)) from None
