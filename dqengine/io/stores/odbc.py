"""Any database that has an ODBC driver, through arrow-odbc."""

import contextlib
import functools
import re
from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa

from dqengine.errors import RulesetError
from dqengine.io.database import postgres
from dqengine.io.database.client import PASSWORD_VARIABLE, BufferTooSmallError, Client, Field, Meaning
from dqengine.io.database.source import Database
from dqengine.io.locations import Url
from dqengine.runtime import memory

_SETTING = re.compile(r"([^=;]+)=\s*(\{(?:[^}]|}})*}|[^;]*)")
_SECRET = re.compile(r"pwd|pass|secret|token|key$", re.IGNORECASE)
_SHOWN = ("dsn", "driver", "server", "host", "port", "database", "dbq")
_TYPES = ("PostgreSQL", "SQL Server", "Oracle", "MySQL", "Snowflake", "Redshift", "Teradata", "Databricks")
_A_READING = re.compile(r"(\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with|values)\b", re.IGNORECASE | re.DOTALL)
_FIRST_ROOM, _MOST_ROOM = 1 << 9, 1 << 27  # for a value in a column that has no stated size
_BUFFER_BYTES = 64 << 20

# These make PostgreSQL's driver stream the rows, and leave the size of a text to us.
_POSTGRES_SETTINGS = ";UseDeclareFetch=1;Fetch=10000;TextAsLongVarchar=1;MaxLongVarcharSize=-4;LFConversion=0"
_POSTGRES_FORMS = postgres.COMMON | {
    "boolean": "{0}::int",
    "money": "{0}::numeric::text",
    postgres.ZONED: f"({postgres.COMMON[postgres.ZONED]}) AT TIME ZONE 'UTC'",
}
_HARD_LETTERS = "\u00e9\u4e2d\U0001f600"  # of two, three and four bytes
_POSTGRES_TYPES = {"boolean": pa.bool_(), postgres.ZONED: pa.timestamp("us", "UTC")}
_POSTGRES_MEANINGS: dict[str, Meaning] = {**postgres.MEANINGS, "real": "double", "double precision": "double"}


def _meaning(kind: pa.DataType) -> Meaning | None:
    """arrow-odbc may take a double for a float32 and a decimal NaN for 0, and refuses the year 9999 in nanoseconds."""
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return "timestamp"
    return "decimal" if pa.types.is_decimal(kind) else "number" if pa.types.is_floating(kind) else None


def _widest(kind: pa.DataType) -> pa.DataType:
    """A driver may understate a column's size, and would then cut its values to fit."""
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return pa.timestamp("us")
    return pa.string() if _meaning(kind) else pa.int64() if pa.types.is_integer(kind) else kind


class _Odbc(Client):
    def __init__(self, location: Url) -> None:
        super().__init__(location)
        self._text, self._room = self.connection.partition(":")[2].rstrip("; "), _FIRST_ROOM
        self._settings = [(key.strip(), value) for key, value in _SETTING.findall(self._text)]
        self.shown = "odbc:" + ";".join(f"{key}={value}" for key, value in self._settings if key.lower() in _SHOWN)
        self.passwords = [value.strip("{}") for key, value in self._settings if _SECRET.search(key)]
        known = {key.lower(): value.strip("{}") for key, value in self._settings}
        named = (name for name in _TYPES if name.lower() in known.get("driver", "").lower())
        self.origin = {"database": known.get("database", ""), "type": next(named, "Unknown")}

    def for_a_draft(self) -> str:
        return "odbc:" + ";".join(f"{k}={PASSWORD_VARIABLE if _SECRET.search(k) else v}" for k, v in self._settings)

    @functools.cached_property
    def _odbc(self) -> Any:
        return self.library("arrow_odbc", "odbc")

    def _connect(self, more: str = "") -> Any:
        with self.explained("connect", self._odbc.Error):
            return self._odbc.connect(self._text + more, login_timeout_sec=30, autocommit=False)

    @functools.cached_property
    def _is_postgres(self) -> bool:
        connection, version = self._connect(), ""
        with contextlib.suppress(self._odbc.Error, pa.ArrowException):  # most databases have no such function
            version = str(self._ask(connection, "SELECT version()")[0][0])
        connection.rollback()
        if found := version.startswith("PostgreSQL") and "Redshift" not in version:
            self.origin["type"] = "PostgreSQL"
        return found

    @contextlib.contextmanager
    def _connected(self, of_rows: bool = False) -> Iterator[Any]:
        """Nothing is ever committed, and a database that can be told to refuse writes is told to."""
        if self.kind == "query" and not _A_READING.match(self.selected):
            raise RulesetError("a source's query may only read, so it must begin with SELECT or WITH")
        connection = self._connect(_POSTGRES_SETTINGS if self._is_postgres else "")
        try:
            with self.explained("read all its rows" if of_rows else "read it", self._odbc.Error, of_rows=of_rows):
                if self._is_postgres:
                    connection.execute(f"{postgres.READ_ONLY}; SET extra_float_digits = 3")
                    connection.commit()
                else:
                    with contextlib.suppress(self._odbc.Error):
                        connection.execute("SET TRANSACTION READ ONLY")
                yield connection
        finally:
            with contextlib.suppress(self._odbc.Error):
                connection.rollback()

    def _reader(self, connection: Any, sql: str, utf8: bool = False, **options: Any) -> Any:
        """Whether a driver's narrow text is UTF-8 depends on the system's locale, so the default is UTF-16."""
        return connection.read_arrow_batches(
            sql,
            max_bytes_per_batch=max(memory.portion(_BUFFER_BYTES), 64 * self._room),
            max_text_size=2 * self._room if utf8 else self._room,
            max_binary_size=self._room,
            falliable_allocations=True,
            payload_text_encoding=self._odbc.TextEncoding.UTF8 if utf8 else self._odbc.TextEncoding.UTF16,
            **options,
        )

    def _ask(self, connection: Any, sql: str, utf8: bool = False) -> pa.Table:
        reader = self._reader(connection, sql, utf8, batch_size=1, fetch_concurrently=False)
        return pa.Table.from_batches(list(reader), reader.schema)

    def _gives_utf8(self, connection: Any) -> bool:
        """Whether PostgreSQL's text arrives unchanged without the detour through UTF-16, which is slow."""
        if not self._is_postgres or self._ask(connection, "SHOW server_encoding")[0][0].as_py() != "UTF8":
            return False
        sql = "SELECT " + " || ".join(f"chr({ord(letter)})" for letter in _HARD_LETTERS)
        with contextlib.suppress(self._odbc.Error, pa.ArrowException, UnicodeError):
            return bool(self._ask(connection, sql, utf8=True)[0][0].as_py() == _HARD_LETTERS)
        return False

    def _query(self) -> str:
        return self.query("`" if re.search("mysql|maria|databricks", self._text, re.IGNORECASE) else '"')

    def _fields(self, connection: Any) -> list[Field]:
        if self._is_postgres:
            return postgres.fields(self.query(), functools.partial(self._ask, connection), _POSTGRES_MEANINGS)
        read = functools.partial(self._reader, connection, batch_size=1, fetch_concurrently=False)
        try:
            schema = read(f"SELECT * FROM (\n{self._query()}\n) q WHERE 1 = 0").schema
        except self._odbc.Error:  # SQL Server cannot nest a query that has ORDER BY or WITH
            schema = read(self._query()).schema
        return [Field(field.name, str(field.type), _meaning(field.type)) for field in schema]

    def fields(self) -> list[Field]:
        with self._connected() as connection:
            return self._fields(connection)

    def count(self) -> int:
        with self._connected(of_rows=True) as connection:
            return int(self._ask(connection, f"SELECT COUNT(*) FROM (\n{self._query()}\n) q")[0][0].as_py())

    def batches(self, fields: list[Field], limit: int | None) -> Generator[pa.RecordBatch]:
        with self._connected(of_rows=True) as connection:
            self.demand_same(fields, self._fields(connection))
            sql = postgres.select(self.query(), fields, _POSTGRES_FORMS, limit) if self._is_postgres else self._query()

            def to_fetch(schema: pa.Schema) -> pa.Schema:
                """SQLite's driver guesses a computed column's type from its first row, so that may differ now."""
                pairs = zip(schema, fields, strict=True)
                return pa.schema(
                    [(own.name, pa.string() if said.meaning else _widest(own.type)) for own, said in pairs]
                )

            reader = self._reader(connection, sql, self._gives_utf8(connection), map_schema=to_fetch)
            pairs = zip(reader.schema, fields, strict=True)
            schema = pa.schema([(own.name, _POSTGRES_TYPES.get(field.type, own.type)) for own, field in pairs])
            yield pa.RecordBatch.from_pylist([], schema)  # so that an empty result has its types too
            try:
                yield from (batch.cast(schema) for batch in reader)
            except self._odbc.Error as error:
                if "without truncation" not in str(error):
                    raise
                self._make_room(str(error))
                raise BufferTooSmallError from None
            finally:
                del reader  # its thread must stop before the rollback

    def _make_room(self, message: str) -> None:
        needed = int(found[1]) if (found := re.search(r"Some\((\d+)\)", message)) else None
        # If the value would have fitted our room, the size that the driver states for the column is to blame.
        if self._room >= _MOST_ROOM or (needed is not None and needed < self._room):
            raise self.error(
                "has a value that is longer than the driver says its column can be, or than 128 MB; "
                "cast the column to a wider type in a query"
            )
        self._room = min(max(8 * self._room, 2 * (needed or 0)), _MOST_ROOM)


class Odbc(Database):
    schemes, client = ("odbc",), _Odbc
