"""Runs a query in the sandbox, and words its errors."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from dqengine.checks import query_columns
from dqengine.checks.query import ROW, Headers, QueryTable
from dqengine.checks.query_columns import Stream, Typed
from dqengine.checks.query_text import Query
from dqengine.errors import FileError, Quoting, RulesetError, unknown
from dqengine.redaction import holds_secret
from dqengine.runtime import memory, parallel
from dqengine.runtime.memory import scratch
from dqengine.table import sandbox
from dqengine.table.arrays import Mask
from dqengine.table.clock import Clock
from dqengine.table.column import Column, count_rows, shortened
from dqengine.table.names import ColumnNames

T = TypeVar("T")
Place = tuple[str, str]  # a table, and one of its columns

_EXAMPLES = 3
_MOST_ATTEMPTS = 200
_FAILURES = (duckdb.Error, RuntimeError, OSError, pa.ArrowException)  # a streamed result raises the last three
_UNKNOWN_COLUMN = re.compile(r'(?:Referenced column|column named|^Binder Error: Column) "(.*?)"(?: not| does not|$)')
_OF_TYPES = re.compile(
    r"Could not choose|No function matches|Cannot (compare|mix|combine)|explicit (type )?cast|Conver"
)


class Answer(NamedTuple, Generic[T]):
    found: T
    columns: Mapping[Place, Typed]
    complaints: Mapping[Place, str]  # on the columns that have misfits

    @property
    def notes(self) -> list[str]:
        mixed = (place for place, typed in self.columns.items() if typed.is_mixed)
        return [f'"{name}" in "{table}" has both numbers and words, so the query saw text' for table, name in mixed]


def rehearse(
    query: Query, columns: Mapping[str, Sequence[str]], headers: Headers, clock: Clock, own: str | None
) -> None:
    """Bind the query to empty tables. With `own`, it must return the `_row` of that table.

    No column has a type yet, so each is NULL, which fits nearly anywhere. Only functions of dates need more.
    """
    if own is not None and own not in columns:
        raise RulesetError(f'the query must read "{own}", and return the {ROW} of each row that fails')

    def result_types(dates: Collection[Place]) -> dict[str, str]:
        for table, names in columns.items():
            fields = [(name, pa.date32() if (table, name) in dates else pa.null()) for name in names]
            if own or query.names_rows or not fields:  # the type of a `_row` shows whose it is
                fields.append((ROW, pa.int64() if table == own else pa.uint32()))
            connection.register(table, query_columns.Empty(pa.schema(fields)))
        result = connection.sql(query.text)
        return {name.lower(): str(kind) for name, kind in zip(result.columns[::-1], result.types[::-1], strict=True)}

    named = [(table, name) for table, names in columns.items() for name in names if name.lower() in query.names]
    try:
        with parallel.at_most(1), sandbox.within_limits(clock) as connection:
            types = _first_that_fits(result_types, named)
    except duckdb.Error as error:
        if _is_of_types(error):
            return  # the real types will decide
        if not (column := _UNKNOWN_COLUMN.search(str(error).partition("\n")[0])) or holds_secret(query.text):
            raise _explained(error, query, is_secret=False) from None
        known = ColumnNames(name for table in columns for name in headers[table])
        if known.alike(column[1]):  # it exists, but not where the query looks for it
            raise _explained(error, query, is_secret=False) from None
        raise RulesetError(Quoting(unknown("column", column[1], known), unknown("column", column[1], ()))) from None
    if own is not None and ROW not in types:
        raise RulesetError(_no_rows(own))
    if own is not None and types[ROW] == "UINTEGER":
        raise RulesetError(f'the query returns the {ROW} of another table, but the rule flags the rows of "{own}"')


def _is_of_types(error: Exception) -> bool:
    """Whether the query might do with columns of other types."""
    return bool(_OF_TYPES.search(str(error))) and not _miscounted(str(error))


def _miscounted(error: str) -> str | None:
    """What to say if no form of a function takes as many arguments as it was given, whatever their types."""
    if not (forms := re.findall(r'(?m)^\t("?\w+"?\(.*?\))(?: -> .*)?$', error)):
        return None
    if call := re.search(r"argument types '(.*)'\. You might", error):
        given = len(_arguments(call[1]))
        for form in map(_arguments, forms):
            required = [argument for argument in form if ":=" not in argument and not argument.startswith("*")]
            is_open = any(argument.startswith("*") for argument in form)
            if len(required) <= given and (is_open or given <= len(form)):
                return None
    elif "Candidate macros" not in error:  # a macro's arguments have no types
        return None
    name, shortest = forms[0].partition("(")[0].strip('"'), min(forms, key=len).replace(", /", "")
    return f"{name}() has the wrong number of arguments; one of its forms is {shortest}"


def _arguments(call: str) -> list[str]:
    """Those of a call or a signature, as DuckDB prints it. A type such as DECIMAL(9,2) has commas of its own."""
    inside, is_nested = call.partition("(")[2].removesuffix(")"), 1
    while is_nested:
        inside, is_nested = re.subn(r"\([^()]*\)", "", inside)
    return [argument for argument in inside.split(", ") if argument not in ("", "/")]


def failing_rows(query: Query, tables: Mapping[str, QueryTable], clock: Clock, own: str) -> Answer[Mask]:
    """For each row of the table `own`, whether the query returns its number."""
    rows = tables[own].rows

    def marked(result: duckdb.DuckDBPyRelation) -> Mask:
        if ROW not in (names := [name.lower() for name in result.columns]):
            raise RulesetError(_no_rows(own))
        fails = np.zeros(rows, np.bool_)
        for batch in result.project(f"#{names.index(ROW) + 1}").to_arrow_reader(1 << 16):
            if (numbers := batch.column(0)).null_count:
                raise RulesetError(f"the query returned a NULL {ROW}; to catch rows that are absent, make it a gate")
            numbers = numbers.to_numpy(zero_copy_only=False)
            if numbers.dtype.kind not in "iu" or ((numbers < 1) | (numbers > rows)).any():
                raise RulesetError(f'the query returned a {ROW} that is not the number of a row of "{own}"')
            fails[numbers - 1] = True
        return fails

    return _run(query, tables, clock, marked, is_numbered=True)


def returned_rows(query: Query, tables: Mapping[str, QueryTable], clock: Clock) -> Answer[tuple[int, list[str]]]:
    """How many rows the query returns, and a few of them in words. They are the least, so every run shows the same."""

    def summary(result: duckdb.DuckDBPyRelation) -> tuple[int, list[str]]:
        cells = ", ".join(f"coalesce(#{at}::VARCHAR, 'NULL')" for at in range(1, len(result.columns) + 1))
        ((count, least),) = result.aggregate(f"count(*), min([{cells}], {_EXAMPLES})").fetchall()
        named = (zip(result.columns, row, strict=True) for row in least or ())
        return count, [str(shortened(", ".join(f"{name} = {cell}" for name, cell in row))) for row in named]

    return _run(query, tables, clock, summary, query.names_rows)


def _run(
    query: Query,
    tables: Mapping[str, QueryTable],
    clock: Clock,
    fetch: Callable[[duckdb.DuckDBPyRelation], T],
    is_numbered: bool,
) -> Answer[T]:
    for table in tables.values():
        count_rows((), table.columns)  # one pass shows which values all its columns hold

    def usual_type(column: Column) -> Typed:
        return query_columns.typed(column, column.name.lower() in query.names, column.name.lower() in query.ordered)

    read = {(name, column.name): column for name, table in tables.items() for column in table.columns}
    usual = dict(zip(read, parallel.each(usual_type, read.values()), strict=True))
    named = {place: typed for place, typed in usual.items() if place[1].lower() in query.names}
    # If the query does not fit the usual types, these columns can be read in another way.
    others = {place: query_columns.as_numbers(typed.column) for place, typed in named.items() if typed.is_mixed}
    others |= {p: query_columns.as_dates(typed.column) for p, typed in named.items() if typed.values.type == pa.null()}

    def attempt(changed: Collection[Place]) -> tuple[T, dict[Place, Typed]]:
        columns = usual | {place: others[place] for place in changed}
        streams = {
            name: Stream(table, [columns[name, column.name] for column in table.columns], is_numbered)
            for name, table in tables.items()
        }
        try:
            for name, stream in streams.items():
                connection.register(name, stream)
            return fetch(connection.sql(query.text)), {place: columns[place] for place in named}
        except _FAILURES as error:
            raise next((stream.failure for stream in streams.values() if stream.failure), error) from None

    try:
        with sandbox.within_limits(clock) as connection:
            found, columns = _first_that_fits(attempt, list(others))
    except _FAILURES as error:
        raise _explained(error, query, any(table.is_secret for table in tables.values())) from None
    complaints = {place: typed.complaint(place[0], tables[place[0]].among) for place, typed in columns.items()}
    return Answer(found, columns, {place: complaint for place, complaint in complaints.items() if complaint})


def _first_that_fits(attempt: Callable[[Collection[Place]], T], doubtful: Sequence[Place]) -> T:
    """Change the types of as few doubtful columns as the query needs. If nothing helps, the first error stands."""

    def choices() -> Iterator[Collection[Place]]:
        for size in range(1, len(doubtful)):
            yield from itertools.combinations(doubtful, size)

    errors = []
    for changed in [(), *itertools.islice(choices(), _MOST_ATTEMPTS), *([doubtful] if doubtful else [])]:
        try:
            return attempt(changed)
        except _FAILURES as error:
            if not _is_of_types(error):
                raise
            errors.append(error)
    raise errors[0]


def _no_rows(own: str) -> str:
    return f'the query must return the {ROW} of each row that fails, as in SELECT {ROW} FROM "{own}" WHERE ...'


def _explained(error: Exception, query: Query, is_secret: bool) -> BaseException:
    """An error that is raised while rows are read may quote cells, and one in the query's text may quote secrets."""
    lines = str(error).partition("\n\n")[0].splitlines() or [""]
    kind = match[0] if (match := re.match(r"[A-Za-z ]{2,30} Error(?=:)", lines[0])) else "Error"
    if "interrupt" in kind.lower() or lines[0] == "Query interrupted":
        return KeyboardInterrupt()
    if kind == "Out of Memory Error":
        return FileError("the query needs a higher --memory-limit, or more temporary disk")
    if kind == "IO Error" and not is_secret:
        return scratch.unusable(budget.temp if (budget := memory.current()) else None, lines[0])
    failed = f"the query failed ({kind})"
    is_of_text = isinstance(error, duckdb.BinderException | duckdb.CatalogException)  # raised before any row is read
    if holds_secret(query.text) or (is_secret and not is_of_text):
        return RulesetError(f"{failed}; the rest is left out, since it could show a sensitive value")
    if is_of_text and (problem := _miscounted(str(error))):
        return RulesetError(problem)
    said = " ".join(line for line in lines[:2] if not line.startswith(("\t", "Candidate"))).rstrip(".")
    said = said.replace("Values list ", "Table ")  # which is what DuckDB calls a table that it gets as Arrow
    hint = "; to set a column's type, declare it under columns:" if _OF_TYPES.search(said) else ""
    return RulesetError((said if is_of_text else Quoting(str(shortened(said)), failed)) + hint)
