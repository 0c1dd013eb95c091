"""Holds a ruleset against its sources' headers, and works out which columns must be read, and how."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from dqengine.errors import FileError, RulesetError, unknown
from dqengine.expr import syntax
from dqengine.expr.expression import Expression
from dqengine.formats.csv.reader import CsvOptions
from dqengine.formats.opening import open_source
from dqengine.formats.source import Source
from dqengine.ruleset.document import Place
from dqengine.ruleset.model import HAS_ANY_ISSUE, Ruleset, TableSpec
from dqengine.table.clock import Clock
from dqengine.table.column import Table, find_name
from dqengine.table.reading import Need, Reading


@dataclass
class TablePlan:
    name: str
    spec: TableSpec
    source: Source
    default: Reading
    names: list[str]  # the source's columns, then the derived ones
    readings: dict[str, Reading] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    expressions: dict[str, Expression] = field(default_factory=dict)

    def use(self, name: str, need: Need) -> None:
        found = find_name(name, self.names)
        reading = self.readings.get(found, self.default)
        self.readings[found] = replace(reading, need=reading.need | need)
        self.used.add(found)

    def read(self, everything: bool) -> Table:
        return self.source.read(set(self.names) if everything else self.used, self.default, self.readings)


@dataclass
class Plan:
    ruleset: Ruleset
    clock: Clock
    tables: dict[str, TablePlan]
    inputs: list[Path] = field(default_factory=list)  # files and patterns

    @contextlib.contextmanager
    def at(self, *place: str) -> Iterator[None]:
        """Give a ruleset error its file and line."""
        try:
            yield
        except RulesetError as error:
            raise RulesetError(*(f"{self.ruleset.document.where(*place)}: {p}" for p in error.problems)) from None


def make(ruleset: Ruleset, problems: list[str], sources: Mapping[str, object], clock: Clock) -> Plan:
    """Raises all the ruleset's problems at once, beginning with those already known."""
    planner = _Planner(Plan(ruleset, clock, {}), list(problems))
    planner.problems += [
        f"a source was given for an {unknown('table', name, ruleset.tables)}"
        for name in sources
        if name not in ruleset.tables
    ]
    if not problems and not any(spec.is_checked for spec in ruleset.tables.values()):
        planner.complain(("tables",), "no table has rules, so nothing would be checked")
    unreadable = []
    for name, spec in ruleset.tables.items():
        if any(other.casefold() == name.casefold() for other in planner.plan.tables):
            planner.complain(("tables", name), "two tables differ only by letter case, so their files would collide")
        try:
            with planner.noting("tables", name):
                planner.open(name, spec, sources)
        except FileError as error:
            unreadable.append(error)
    for name, spec in ruleset.tables.items():
        planner.check(name, spec)
    if planner.problems:
        raise RulesetError(*planner.problems)
    if unreadable:
        raise FileError("\n".join(map(str, unreadable)))
    return planner.plan


@dataclass
class _Planner:
    plan: Plan
    problems: list[str]

    def complain(self, place: Place, problem: str) -> None:
        self.problems.append(f"{self.plan.ruleset.document.where(*place)}: {problem}")

    @contextlib.contextmanager
    def noting(self, *place: str) -> Iterator[None]:
        try:
            yield
        except (RulesetError, LookupError) as error:
            for problem in error.args:
                self.complain(place, problem)

    def open(self, name: str, spec: TableSpec, sources: Mapping[str, object]) -> None:
        ruleset, zone = self.plan.ruleset, self.plan.clock.zone
        if name not in sources and spec.source is None:
            raise RulesetError(f'table "{name}" has no source; add source: PATH, or give one when you run it')
        csv = spec.csv
        options = CsvOptions(
            csv.delimiter, csv.encoding, csv.header, csv.nulls, csv.verbatim or spec.verbatim, spec.sheet,
            expected=self.names_used_in(name),
        )  # fmt: skip
        given = sources[name] if name in sources else ruleset.document.resolve(str(spec.source))
        source = open_source(given, zone, options)
        if isinstance(given, str | os.PathLike):
            self.plan.inputs += [Path(given), *(file.path for file in source.files)]
        default = Reading(zone, dates=ruleset.dates, decimal=csv.decimal)
        self.plan.tables[name] = table = TablePlan(name, spec, source, default, list(source.names))
        for column, declared in spec.columns.items():
            with self.noting("tables", name, "columns", column):
                table.readings[find_name(column, source.names)] = replace(
                    default, type=declared.declared, format=declared.format
                )
        flags = {spec.prefix + flag for flag in (*spec.rules, HAS_ANY_ISSUE)}
        for column, derivation in spec.derive.items():
            with self.noting("tables", name, "derive", column):
                if column in flags:
                    raise RulesetError(f'"{column}" is the name of a flag; choose another')
                self.expression(table, derivation.expression)
            table.names += [column] if column not in table.names else []

    def names_used_in(self, table: str) -> set[str]:
        tables = self.plan.ruleset.tables
        names = set(tables[table].columns)
        for owner, spec in tables.items():
            names |= {
                read.column for rule in spec.rules.values() for read in rule.reads if (read.table or owner) == table
            }
        for source in (source for rule in tables[table].rules.values() for source in rule.expressions):
            with contextlib.suppress(RulesetError):
                names |= {part.text for part in syntax.parse(source).walk() if part.kind == "name"}
        return names

    def check(self, name: str, spec: TableSpec) -> None:
        tables = self.plan.tables
        for rule_name, rule in spec.rules.items():
            place = ("tables", name, "rules", rule_name)
            for source in rule.expressions:
                with self.noting(*place, "when" if source == rule.when else rule.kind):
                    self.expression(tables[name], source) if name in tables else syntax.parse(source)
            for other in {read.table for read in rule.reads if read.table}.difference(self.plan.ruleset.tables):
                self.complain((*place, "in"), unknown("table", other, self.plan.ruleset.tables))
            for read in rule.reads:
                if table := tables.get(read.table or name):
                    try:
                        table.use(read.column, read.need)
                    except LookupError as error:
                        key = next(
                            (k for k in ("key", "of") if read.column in (getattr(rule, k, None) or ())), rule.kind
                        )
                        self.complain(
                            (*place, key), (f'in table "{read.table}": ' if read.table else "") + error.args[0]
                        )

    def expression(self, table: TablePlan, source: str) -> None:
        table.expressions[source] = expression = Expression(source, table.names, self.plan.ruleset.variables)
        for column in expression.columns:
            table.use(column, Need.VALUE)
