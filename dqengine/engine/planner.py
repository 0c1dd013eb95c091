"""Holds a ruleset against its sources' headers, before any row is read."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dqengine.checks import options
from dqengine.checks.check import Read
from dqengine.engine import matching, queries
from dqengine.engine.gone import gone_columns, gone_from
from dqengine.engine.plan import Plan, TablePlan
from dqengine.errors import FIELD_MISSING, FileError, RulesetError, unknown
from dqengine.io.csv.options import CsvOptions
from dqengine.io.locations import Location, Url, locate
from dqengine.io.opening import open_source
from dqengine.ruleset import loading, paths
from dqengine.ruleset.document import Place
from dqengine.ruleset.model import HAS_ANY_ISSUE, TableSpec
from dqengine.ruleset.origin import Origin
from dqengine.table.clock import Clock
from dqengine.table.names import ColumnNames
from dqengine.table.reading import Need, Reading

if TYPE_CHECKING:  # a ruleset that has no expressions does not import their parser, or SQLite
    from dqengine.expr.syntax import Syntax


def make_clock(now: object, zone: str | None = None) -> Clock:
    try:
        return Clock.at(None if now is None else options.moment(now), zone)
    except (ValueError, OverflowError, KeyError) as error:
        raise RulesetError(f"now or timezone: {error}") from None


def make_plan(
    ruleset: Any,
    sources: Mapping[str, Any] | None,
    now: object,
    variables: Mapping[str, str] | None,
    needs_rules: bool = True,
) -> Plan:
    loaded, problems = loading.load(ruleset, variables or {})
    return complete(Plan(loaded, make_clock(now, loaded.timezone), sources or {}), problems, needs_rules)


def complete(plan: Plan, known: list[str], needs_rules: bool = True) -> Plan:
    """Raises all the ruleset's problems at once, beginning with those already known."""
    planner, specs = _Planner(plan), plan.ruleset.tables
    problems = known + [
        f"a source was given for an {unknown('table', name, specs)}" for name in plan.given if name not in specs
    ]
    if needs_rules and not (known or plan.checked):
        problems.append(f"{plan.ruleset.document.where('tables')}: no table has rules, so nothing would be checked")
    for name in specs:
        planner.check_settings(name)
    for name in specs:
        planner.open(name)
    planner.set_aside()
    queries.bind(plan, planner.noting, planner.give_up_source)
    for name, found in planner.problems.items():
        # With on_error: continue, a column that tonight's file lacks stops only its own table.
        error = RulesetError(*found)
        if plan.ruleset.on_error == "continue" and all(error.code(problem) == FIELD_MISSING for problem in found):
            plan.broken[name] = error
        else:
            problems += found
    if problems:
        raise RulesetError(*problems)
    return plan


def fall_back(plan: Plan, name: str, cause: FileError) -> None:
    """For a source that proves unreadable only once its rows are read."""
    planner = _Planner(plan)
    planner.give_up_source(name, cause)
    planner.set_aside()
    queries.bind(plan, planner.noting, planner.give_up_source)
    plan.broken |= {owner: RulesetError(*found) for owner, found in planner.problems.items()}


class _Planner:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.ruleset = plan, plan.ruleset
        self.problems: dict[str, list[str]] = defaultdict(list)
        self.not_run: dict[str, dict[Place, str]] = defaultdict(dict)
        # For each table, the columns that are read of it, with the table and the place that name each.
        self.reads: dict[str, list[tuple[str, Place, Read]]] = defaultdict(list)
        for owner, spec in self.ruleset.tables.items():
            for place, read in spec.reads():
                self.reads[read.table or owner].append((owner, place, read))
        self.folded_names = Counter(map(str.casefold, self.ruleset.tables))

    @contextlib.contextmanager
    def noting(self, table: str, *place: str | int, about: str = "") -> Iterator[None]:
        try:
            yield
        except (RulesetError, LookupError) as error:
            where = self.ruleset.document.where("tables", table, *place)
            self.problems[table] += [f"{where}: {about}" + problem for problem in error.args]

    def path(self, text: str) -> Location:
        return paths.find(text, self.ruleset, self.plan.clock)

    def check_settings(self, name: str) -> None:
        specs = self.ruleset.tables
        spec = specs[name]
        for other, place in spec.others().items():
            if other not in specs:
                with self.noting(name, *place):
                    raise RulesetError(unknown("table", other, specs))
        with self.noting(name):
            if self.folded_names[name.casefold()] > 1:
                raise RulesetError("two tables differ only by letter case, so their files would collide")
            if both := spec.rules.keys() & spec.gates.keys():
                raise RulesetError(f'"{both.pop()}" names both a rule and a gate; rename one')
            added = [spec.prefix + flag for flag in (*spec.rules, HAS_ANY_ISSUE)]
            added += [*spec.derive, *filter(None, (getattr(rule, "size_as", None) for rule in spec.rules.values()))]
            if len(set(added)) < len(added):
                raise RulesetError(f'two output columns would be named "{max(added, key=added.count)}"; rename one')
        with self.noting(name, "fallback"):
            self.plan.fallbacks += [self.path(spec.fallback)] if spec.fallback else []
        with self.noting(name, "certified"):
            if spec.certified:
                self.plan.certified[name] = path = paths.resolve(spec.certified, self.ruleset, self.plan.clock)
                if path.suffix.lower() != ".qvd":
                    raise RulesetError("a certified copy is a QVD, so its name must end in .qvd")

    def open(self, name: str) -> None:
        spec = self.ruleset.tables[name]
        with self.noting(name, "source"):
            if name not in self.plan.given and spec.source is None:
                raise RulesetError(f'table "{name}" has no source; add source: PATH, or give one when you run it')
            given = written = self.plan.given.get(name, spec.source)
            if name not in self.plan.given or (isinstance(given, str) and paths.is_connected(given)):
                given = self.path(str(given))
            self.plan.inputs += [locate(given)] if isinstance(given, str | os.PathLike | Url) else []
            try:
                self.plan_table(name, given, None)
                self.note_origin(self.plan.tables[name], written)
                self.plan.inputs += [file.path for file in self.plan.tables[name].source.files]
            except FileError as error:
                self.give_up_source(name, error)
        for rule_name, rule in spec.rules.items() if name not in self.plan.tables else ():
            for source in rule.expressions:
                with self.noting(name, "rules", rule_name):
                    _parsed(source)

    def note_origin(self, table: TablePlan, written: object) -> None:
        """A table from a database has an `origin` without being given one. The caller's ruleset is not changed."""
        if table.spec.origin or not (found := table.source.origin):
            return
        is_named = isinstance(written, str) and paths.is_connected(written)
        origin = Origin.of(paths.connection_in(str(written)) if is_named else found["database"], found)
        table.spec = table.spec.model_copy(update={"origin": origin})
        tables = self.ruleset.tables | {table.name: table.spec}
        self.plan.ruleset = self.ruleset = self.ruleset.model_copy(update={"tables": tables})

    def give_up_source(self, name: str, cause: FileError) -> None:
        fallback, was = self.ruleset.tables[name].fallback, self.plan.tables.pop(name, None)
        if fallback is None or (was and was.degraded):
            self.plan.broken[name] = cause
            return
        try:
            self.plan_table(name, self.path(fallback), cause.problems[0])
        except FileError as error:
            problem = cause.problems[0] + "; and its fallback, " + error.problems[0]
            self.plan.tables.pop(name, None)
            self.plan.broken[name] = FileError(problem, code=cause.code(problem), path=cause.path)

    def plan_table(self, name: str, given: object, degraded: str | None) -> None:
        spec, zone = self.ruleset.tables[name], self.plan.clock.zone
        reads = self.reads[name]
        csv, expected = spec.csv, {read.column for _, _, read in reads}.union(spec.columns, _names_in_expressions(spec))
        settings: dict[str, Any] = dict(csv) | {"verbatim": csv.verbatim or spec.verbatim}
        csv_options = CsvOptions(**settings, sheet=spec.sheet, expected=expected)
        source = open_source(given, zone, csv_options)
        headings = ColumnNames(source.names)
        if any(said.sensitive for said in spec.columns.values()) and not any(map(headings.alike, expected)):
            # The file may have come without its header, and then its headings are cells that no message may show.
            source = open_source(given, zone, csv_options._replace(header=0))
        default = Reading(
            zone, dates=self.ruleset.dates, locale=spec.locale or self.ruleset.locale, decimal=csv.decimal
        )
        self.plan.tables[name] = table = TablePlan(name, spec, source, default, ColumnNames(source.names), degraded)
        gone = gone_columns(self.plan, table, expected)

        def can_run(owner: str, place: Place, columns: Iterable[str]) -> bool:
            if lost := next((found for column in columns for found in gone.alike(column)), None):
                self.not_run[owner][place] = gone_from(lost, name, owner)
            return not lost

        for column, derivation in spec.derive.items():
            if not can_run(name, ("derive", column), _names_in(derivation.expression)):
                gone.add(column)
                continue
            with self.noting(name, "derive", column):
                self.expression(table, derivation.expression)
            table.names.add(column)
        for column, said in spec.columns.items():
            with self.noting(name, "columns", column):
                if can_run(name, ("columns", column), [column]):
                    found = table.names.find(column)
                    reading = replace(table.reading(found), locale=said.locale or default.locale)
                    table.readings[found] = replace(
                        reading, type=said.declared, format=said.format, sensitive=said.sensitive
                    )
        for place, check in spec.checks():
            for text in check.expressions:
                with self.noting(name, *place, next(key for key, value in check if value == text)):
                    if can_run(name, place, _names_in(text) if gone else ()):
                        self.expression(table, text)
        for owner, place, read in reads:
            with self.noting(owner, *place, about=f'in table "{name}": ' if read.table else ""):
                if can_run(owner, place[: 1 + (place[0] in ("rules", "gates"))], [read.column]):
                    table.use(read.column, read.need)
        source.demand(table.used)
        table.use_watched()

    def set_aside(self) -> None:
        """Take whatever cannot run out of the tables' plans."""
        for name, places in self.not_run.items():
            if table := self.plan.tables.get(name):
                table.not_run |= places
                table.spec = table.spec.without(places)
        matching.name_columns(self.plan, self.noting)

    def expression(self, table: TablePlan, source: str) -> None:
        from dqengine.expr.expression import Expression

        table.expressions[source] = expression = Expression(source, table.names, self.ruleset.variables)
        for column in expression.columns:
            table.use(column, Need.VALUE)


def _parsed(expression: str) -> "Syntax":
    from dqengine.expr import syntax

    return syntax.parse(expression)


def _names_in(expression: str) -> list[str]:
    try:
        return [part.text for part in _parsed(expression).walk() if part.kind == "name"]
    except RulesetError:  # which is reported, with its line, when the expression is planned
        return []


def _names_in_expressions(spec: TableSpec) -> set[str]:
    sources = [source for _, check in spec.checks() for source in check.expressions]
    sources += [derivation.expression for derivation in spec.derive.values()]
    return {name for source in sources for name in _names_in(source)}
