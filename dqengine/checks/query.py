"""What the `sql` rule and the `sql` gate share. DuckDB is imported only once a ruleset has one of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Protocol, Self

from dqengine.checks.check import NamedCheck, Read, Scope
from dqengine.checks.options import Text
from dqengine.runtime.models import AfterValidator
from dqengine.table.arrays import Mask
from dqengine.table.clock import Clock
from dqengine.table.column import Column
from dqengine.table.reading import Need

if TYPE_CHECKING:
    from dqengine.checks.query_text import Query

ROW = "_row"
Headers = Mapping[str, Iterable[str]]  # the names of each table's columns


class QueryTable(NamedTuple):
    """All the rows of a table, in the columns that a query reads."""

    rows: int
    columns: Sequence[Column]
    is_secret: bool  # whether any of these cells may be sensitive
    among: Mask | None = None  # the rows that the query may see, if that is not all of them


class Queryable(Protocol):
    @property
    def names(self) -> Iterable[str]: ...

    def for_query(self, columns: Sequence[str], when: str | None = None) -> QueryTable: ...


def _parsed(text: str) -> "Query":
    from dqengine.checks import query_text

    return query_text.parse(text)


def _one_select(text: str) -> str:
    _parsed(text)
    return text


class QueryCheck(NamedCheck):
    """A check that is written as a query. Which columns it reads is known only once it is `bound` to the headers."""

    scope = Scope.TABLE
    returns_rows: ClassVar[bool]  # whether the query must give the `_row` of its own table

    sql: Annotated[Text, AfterValidator(_one_select)]

    _reads: Sequence[Read] = ()

    @property
    def query(self) -> "Query":
        return _parsed(self.sql)

    @property
    def reads(self) -> Sequence[Read]:
        return self._reads

    @property
    def others(self) -> dict[str, str]:
        return dict.fromkeys(self.query.tables, "sql")

    def bound(self, own: str, headers: Headers, clock: Clock) -> Self:
        """A copy that knows its columns. The query is tried on empty tables, so that its mistakes show at once."""
        from dqengine.checks import query_running

        columns = self.query.columns(headers)
        query_running.rehearse(self.query, columns, headers, clock, own if self.returns_rows else None)
        copy = self.model_copy()
        copy._reads = [
            Read(name, Need.VALUE, None if table == own else table) for table in columns for name in columns[table]
        ]
        return copy

    def inputs(self, tables: Mapping[str, Queryable], when: Mapping[str, str | None]) -> dict[str, QueryTable]:
        """`when` has the conditions that confine some of the tables."""
        columns = self.query.columns({name: table.names for name, table in tables.items()})
        return {name: table.for_query(columns[name], when.get(name)) for name, table in tables.items()}

    def on_one_line(self) -> str:
        return " ".join(self.sql.split())
