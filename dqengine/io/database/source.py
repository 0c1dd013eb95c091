"""Fetches a database's rows once, and reads columns from that copy.

A second fetch could give other rows, or the same rows in another order, and flags would then land on the wrong rows.
"""

import contextlib
import functools
import re
import threading
from collections.abc import Collection, Generator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.errors import FileError, RulesetError
from dqengine.io import arrow_values
from dqengine.io.collector import Collector, keep_within_memory
from dqengine.io.database.client import BufferTooSmallError, Client, Meaning
from dqengine.io.locations import Url
from dqengine.io.opening import Store
from dqengine.io.qvd.header import MAX_ROWS
from dqengine.io.source import Estimate, Source, distinct_names
from dqengine.io.spool import Spool
from dqengine.redaction import redacted
from dqengine.runtime import memory, parallel, trace
from dqengine.table import arrays
from dqengine.table.column import Column, Table

_ABSENT = pa.array(["", "nan", "NaN"], arrays.TEXT)


class Database(Store):
    client: type[Client]

    def _client(self, location: Url) -> Client:
        if not (client := self.client(location)).selected.strip():
            raise RulesetError(
                f"{client.shown} is a database; write source: {{connection: NAME, table: TABLE}} or, outside a "
                "ruleset, end it with ?table=TABLE or ?query=SELECT..."
            )
        return client

    def open(self, location: Url, zone: str, *_: object) -> Source:
        return DatabaseSource(self._client(location), zone)

    def matches(self, location: Url) -> list[Url]:
        return [location]

    def table_name(self, location: Url) -> str:
        client = self._client(location)
        return re.sub(r'["[\]]', "", client.selected.rpartition(".")[2]) if client.kind == "table" else "query"

    def as_connection(self, location: Url) -> tuple[str, str]:
        client = self._client(location)
        return client.for_a_draft(), f"?{client.kind}={client.selected}"


class _Copy:
    """The rows of one fetch."""

    def __init__(self) -> None:
        self.rows, self.schema = 0, pa.schema([])
        self._spool, self._places = Spool(), list[tuple[int, int]]()

    def add(self, batch: pa.RecordBatch) -> None:
        data = batch.serialize()
        self._places.append((self._spool.append(data), data.size))
        self.rows, self.schema = self.rows + len(batch), batch.schema

    def __iter__(self) -> Generator[pa.RecordBatch]:
        for place in self._places:
            with memory.for_a_block():
                data = self._spool.read(*place)
            yield pa.ipc.read_record_batch(pa.py_buffer(data), self.schema)


class DatabaseSource(Source):
    def __init__(self, client: Client, zone: str) -> None:
        self._client, self._zone, self._fields = client, zone, client.fields()
        if not self._fields:
            raise client.error("has no columns")
        self.names, self._notes = distinct_names([field.name for field in self._fields])
        self.location, self.origin = client.location, client.origin
        self._copies: dict[int | None, _Copy] = {}  # by their limit
        self._lock = threading.Lock()

    def describe(self) -> list[dict[str, object]]:
        return [{"path": redacted(self._client.shown), self._client.kind: redacted(self._client.selected)}]

    def estimate(self) -> Estimate:
        with contextlib.suppress(FileError):  # SQL Server cannot count a query that has ORDER BY or WITH
            return Estimate("parquet", self._client.count(), 0)
        return Estimate("parquet", self.load(()).rows, 0)

    def _collect(self, wanted: Mapping[int, str], limit: int | None) -> tuple[int, dict[int, Collector]]:
        """One batch is encoded and kept while the next is fetched."""
        kept, copy, rows = self._copies.get(limit), _Copy(), 0
        batches, collectors = iter(kept) if kept else self._client.batches(self._fields, limit), dict[int, Collector]()
        with contextlib.closing(batches), parallel.Crew() as crew:
            for fetched in batches:
                batch = fetched if limit is None else fetched[: limit - rows]
                if (rows := rows + len(batch)) > MAX_ROWS:
                    raise self._client.error(f"is past the limit of {MAX_ROWS:,} rows")
                crew.finish()
                memory.expect(rows=kept.rows if kept else 2 * rows, columns=len(wanted))
                collectors = collectors or {i: Collector.of(batch[i].type, 0, batch[i]) for i in wanted}
                keep_within_memory(collectors.values(), collectors.values())
                jobs = [functools.partial(collector.take, batch[i]) for i, collector in collectors.items()]
                crew.start(jobs if kept else [functools.partial(copy.add, batch), *jobs])
                if rows == limit:
                    break
            crew.finish()
        self._copies.setdefault(limit, copy)
        return rows, collectors

    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        wanted = {i: name for i, name in enumerate(self.names) if name in names}
        with self._lock, trace.step("fetch", path=self._client.shown) as outcome:
            while "rows" not in outcome:
                with contextlib.suppress(BufferTooSmallError):
                    rows, collectors = self._collect(wanted, limit)
                    outcome["rows"] = rows

        def column(i: int) -> Column:
            found, meaning = collectors[i].column(wanted[i], self._zone), self._fields[i].meaning
            return _as_meant(found, meaning, self._zone) if meaning else found

        with parallel.suited_to(rows):
            columns = parallel.each(column, wanted)
        return Table(rows, dict(zip(wanted.values(), columns, strict=True)), notes=list(self._notes))


def _as_meant(column: Column, meaning: Meaning, zone: str) -> Column:
    """Convert each distinct text. Where no type holds them all, as with a decimal of 80 digits, they stay text."""
    texts = arrays.only(column.values.texts, ~arrays.to_mask(pc.is_in(column.values.texts, _ABSENT)))
    if meaning == "timestamp":
        kinds = [pa.timestamp("us"), pa.timestamp("ns")]
    else:  # a driver may write numbers in the user's locale
        texts = pc.replace_substring(texts, ",", ".")
        # Oracle calls a NUMBER with no stated size a float, even if it holds long integers.
        is_exact = meaning == "decimal" or (meaning == "number" and _are_long_integers(texts))
        kinds = _decimals_for(texts) if is_exact else [pa.float64()]
    for kind in kinds:
        with contextlib.suppress(pa.ArrowInvalid):
            typed = texts.cast(kind)
            return Column(column.name, arrow_values.of(typed, zone), column.codes, own_texts=typed)
    return column


def _are_long_integers(texts: pa.Array) -> bool:
    are_whole = pc.all(pc.match_substring_regex(texts, r"^-?\d+$")).as_py()
    return bool(are_whole and pc.max(pc.binary_length(texts)).as_py() > 15)


def _decimals_for(texts: pa.Array) -> list[pa.DataType]:
    """Arrow would let a decimal overflow in silence, so the digits are counted first."""
    lengths, points = (arrays.filled(found, 0) for found in (pc.binary_length(texts), pc.find_substring(texts, ".")))
    before = np.where(points < 0, lengths, points)
    scale = int((lengths - before - 1).max(initial=0))
    digits = int(before.max(initial=0)) + scale
    return [pa.decimal128(38, scale)] if digits <= 38 else [pa.decimal256(76, scale)] if digits <= 76 else []
