"""The Parquet files of one table, as a source."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa

from dqengine.io.files import InputFile
from dqengine.io.parquet import CELLS, loading
from dqengine.io.parquet.file import ParquetFile, Section
from dqengine.io.qvd.header import MAX_ROWS
from dqengine.io.source import Estimate, Source, first_rows
from dqengine.runtime import memory, parallel, trace
from dqengine.table import nesting
from dqengine.table.column import Content, Table


class ParquetSource(Source):
    _by_file = ("sizes", "_matches", "_unverified")

    def __init__(self, files: Sequence[InputFile], zone: str) -> None:
        self.files, self.zone, self.sizes, schemas = files, zone, [], []
        for file in files:
            parquet = ParquetFile(file)
            if len(set(parquet.schema.names)) < len(parquet.schema):
                raise file.error("has two columns of one name; rename one")
            schemas.append(parquet.schema)
            self.sizes.append(parquet.rows)
        self._matches = self.match_names([schema.names for schema in schemas])
        self._unverified = [set(match) for match in self._matches]  # the columns of each file that are still unread
        pairs = list(zip(schemas, self._matches, strict=True))
        self._fields = {name: [s.field(m[name]) for s, m in pairs if name in m] for name in self.names}
        self.types = {name: list(dict.fromkeys(f.type for f in fields)) for name, fields in self._fields.items()}
        if disputed := [name for name, kinds in self.types.items() if len(kinds) > 1]:
            self._drop_types_without_values(disputed)

    def _drop_types_without_values(self, names: list[str]) -> None:
        """A file that has only NULL in a column has no say in its type, which pandas would have given as float."""
        kinds: dict[str, dict[pa.DataType, None]] = {name: {} for name in names}
        for file, match in zip(self.files, self._matches, strict=True):
            parquet = ParquetFile(file)
            for name in names:
                if name in match and not parquet.is_all_null(match[name]):
                    kinds[name][parquet.schema.field(match[name]).type] = None
        self.types |= {name: list(kinds[name]) or self.types[name][:1] for name in names}

    def type_of(self, name: str) -> pa.DataType:
        """A type that holds the column's values in every file. How each tool stores the same text does not count."""
        if len(kinds := self.types[name]) == 1:
            return kinds[0]
        plain = (nesting.takeable(pa.nulls(0, k.value_type if pa.types.is_dictionary(k) else k)).type for k in kinds)
        try:
            shared = pa.unify_schemas([pa.schema([(name, k)]) for k in plain], promote_options="permissive").types[0]
        except pa.ArrowException as error:
            raise self.files[0].error(f"the files of its table disagree on a column's type: {error}") from None
        return pa.dictionary(pa.int32(), shared) if all(map(pa.types.is_dictionary, kinds)) else shared

    def estimate(self) -> Estimate:
        return Estimate("parquet", sum(self.sizes), self.size)

    def holds_cells(self, name: str) -> bool:
        """Whether we wrote the column from a text file's cells. It is then read like those, and gets the same flags."""
        return any(CELLS in (field.metadata or ()) for field in self._fields[name])

    def parts(self, limit: int | None = None) -> list[loading.Part]:
        """The files that hold the first rows, with their footers."""
        parts = []
        for file, match, size in zip(self.files, self._matches, first_rows(self.sizes, limit), strict=True):
            with trace.step("file", path=file.path) as outcome:
                outcome["rows"] = size
                parts += [_part(file, match, size)] if size else []
        return parts

    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        if min(self.sizes) < 0 or (rows := sum(first_rows(self.sizes, limit))) > MAX_ROWS:
            raise self.files[0].error(f"is past the limit of {MAX_ROWS:,} rows")
        memory.expect(rows=rows, columns=len(names))  # a small file can hold many rows
        types = {name: self.type_of(name) for name in self.names if name in names}
        columns = loading.load(self.parts(limit), types, self.zone)
        for name, column in columns.items():
            if rows == sum(self.sizes):
                self.note_verified(name)
            if column.content is Content.STRINGS and self.holds_cells(name):
                column.content = Content.CELLS
        return Table(rows, columns)

    def note_verified(self, name: str) -> None:
        """All the column's rows have been decoded, so it need not be read again to find damage."""
        for unverified in self._unverified:
            unverified.discard(name)

    @contextlib.contextmanager
    def verifying(self, limit: int | None = None, decoded: Collection[str] = ()) -> Iterator[None]:
        """The other columns are decoded and dropped, since only that tests their checksums."""
        sizes, jobs = first_rows(self.sizes, limit), []
        for file, match, unverified, size in zip(self.files, self._matches, self._unverified, sizes, strict=True):
            if size and (own := [name for name in match if name in unverified and name not in decoded]):
                jobs.append(functools.partial(_verify, file, match, own, size))
        with parallel.Crew() as crew:
            crew.start(jobs)
            yield
            crew.finish()
        for unverified in self._unverified if limit is None else ():
            unverified.intersection_update(decoded)


def _part(file: InputFile, match: Mapping[str, str], rows: int) -> loading.Part:
    parquet = ParquetFile(file)
    return loading.Part(parquet, match, parquet.sections(rows))


def _verify(file: InputFile, match: Mapping[str, str], names: list[str], rows: int) -> None:
    part = _part(file, match, rows)

    def decode(job: tuple[loading.Lane, Section]) -> None:
        lane, section = job
        deque(part.parquet.batches(section, [match[name] for name in lane.names], lane.step), maxlen=0)

    parallel.each(decode, itertools.product(loading.lanes([part], names), part.sections))
