"""Arrow tables, and whatever can become one, as a source."""

import sys
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine import parallel, trace
from dqengine.errors import FileError, RulesetError
from dqengine.formats.files import InputFile
from dqengine.formats.source import Source, distinct_names, match_names
from dqengine.table import arrays, clock, display, parsing
from dqengine.table.arrays import Array, Texts
from dqengine.table.codes import Chained, Codes, Listed, Plain
from dqengine.table.column import Column, Origin, Table
from dqengine.table.dictionary import Dictionary
from dqengine.table.values import DECIMALS, LONG, LONG_FROM, Held, Shown, Values

_MICROS = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}


class FrameSource(Source):
    def __init__(self, frame: Any, zone: str) -> None:
        table = _to_arrow(frame)
        self.names, self._notes = distinct_names(table.column_names)
        self.table, self.zone = table.rename_columns(self.names), zone

    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        return _table(self.table[:limit], [name for name in self.names if name in names], self.zone, self._notes)


class ParquetSource(Source):
    def __init__(self, files: Sequence[InputFile], zone: str) -> None:
        self.files, self.zone = files, zone
        own_names = [self._read(file, None).column_names for file in files]
        self.names, self._matches = own_names[0], match_names(files, own_names)

    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        wanted = [name for name in self.names if name in names] or self.names[:1]
        parts: list[pa.Table] = []
        for file, match in zip(self.files, self._matches, strict=True):
            with trace.step("file", path=file.path) as outcome:
                parts.append(self._read(file, [match[name] for name in wanted], limit).rename_columns(wanted))
                outcome["rows"] = len(parts[-1])
            if limit is not None and not (limit := limit - len(parts[-1])):
                break
        try:
            table = pa.concat_tables(parts, promote_options="permissive")
        except pa.ArrowException as error:
            raise self.files[0].error(f"the files of its table disagree on a column's type: {error}") from None
        return _table(table, [name for name in wanted if name in names], self.zone, [])

    @staticmethod
    def _read(file: InputFile, columns: list[str] | None, limit: int | None = None) -> pa.Table:
        """With no columns named, only the schema."""
        import pyarrow.parquet as pq

        with file.open() as stream:
            try:
                parquet = pq.ParquetFile(stream)
                if columns is None:
                    if len(set(parquet.schema_arrow.names)) < len(parquet.schema_arrow):
                        raise file.error("has two columns of one name; rename one")
                    return parquet.schema_arrow.empty_table()
                sizes = [parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups)]
                needed = len(sizes) if limit is None else int(np.searchsorted(np.cumsum(sizes), limit)) + 1
                table = parquet.read_row_groups(range(len(sizes))[:needed], columns).select(columns)[:limit]
                table.validate(full=True)
                return table
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise file.error(f"is not Parquet, or is damaged: {' '.join(str(error).split())}") from None


def _to_arrow(frame: Any) -> pa.Table:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        frame = frame.reset_index() if any(frame.index.names) and not {*frame.index.names} & {*frame.columns} else frame
        return pa.table([_from_series(series) for _, series in frame.items()], names=list(map(str, frame.columns)))
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # a Polars LazyFrame
        frame = frame.collect()
    if not isinstance(frame, dict) and not any(hasattr(frame, f"__arrow_c_{kind}__") for kind in ("stream", "array")):
        raise RulesetError(
            f"a source is a path, a pyqvd table or a frame that speaks Arrow, not {type(frame).__name__}"
        )
    try:
        return pa.table(frame)
    except (pa.ArrowException, OverflowError) as error:
        raise FileError(f"the frame cannot be read as Arrow: {error}") from error


def _from_series(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of mixed types, such as 4 beside "four"
        return pa.array(series.astype("string"))


def _table(table: pa.Table, names: list[str], zone: str, notes: list[str]) -> Table:
    with parallel.suited_to(table.num_rows):
        columns = parallel.each(lambda name: from_arrow(name, table[name], zone), names)
    return Table(table.num_rows, dict(zip(names, columns, strict=True)), notes=list(notes))


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def from_arrow(name: str, array: pa.ChunkedArray, zone: str) -> Column:
    kind = array.type
    if _is_text(kind):
        dictionary = Dictionary()
        codes = np.concatenate([dictionary.add_texts(chunk) for chunk in array.chunks or [pa.nulls(0)]])
        if array.null_count:
            codes[arrays.to_mask(arrays.whole(array.is_null()))] = dictionary.count
        return Column(name, Held(texts=dictionary.texts(then_null=True)), Listed(codes), Origin.STRINGS, arrow=array)
    if pa.types.is_dictionary(kind):
        kind, encoded = kind.value_type, arrays.whole(array)
        size = len(encoded.dictionary)
        codes = encoded.indices.cast(pa.int32()).fill_null(size).to_numpy()
        # A category that no row holds must have no say in how the column is read.
        unused = np.append(np.bincount(codes, minlength=size)[:size] == 0, True)
        entries = arrays.to_texts(encoded.dictionary) if _is_text(kind) else encoded.dictionary
        values = _values(entries.take(pa.array(np.arange(size + 1), mask=unused)), zone)
        return Column(name, values, Listed(codes), Origin.STRINGS if _is_text(kind) else Origin.TYPED, arrow=array)
    if (pa.types.is_signed_integer(kind) or kind == pa.date32()) and (narrow := _narrow(array, zone)):
        return Column(name, *narrow, arrow=array)
    return Column(name, _values(arrays.whole(array), zone), Plain(len(array)), arrow=array)


def _narrow(array: pa.ChunkedArray, zone: str) -> tuple[Values, Codes] | None:
    """Days and whole numbers within a narrow range are their own codes, with no hashing and no copy."""
    integer = pa.int32() if array.type == pa.date32() else array.type
    chunks = [chunk.view(integer) for chunk in array.chunks]
    low, high = pc.min_max(pa.chunked_array(chunks, integer)).as_py().values()
    if low is None or high - low > len(array) // 4 or high + 1 >= 2 ** (integer.bit_width - 1) or low == -(2**63):
        return None
    every = np.arange(low, high + 2)
    values = _values(pa.array(every, integer, mask=every > high).view(array.type), zone)
    parts = [Listed((chunk.fill_null(high + 1) if chunk.null_count else chunk).to_numpy()) for chunk in chunks]
    return values, Chained(parts, [-low] * len(parts))


def _floats(array: pa.Array) -> Array:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _values(array: pa.Array, zone: str) -> Values:
    kind, types = array.type, pa.types
    if types.is_null(kind) or _is_text(kind):
        return Held(texts=arrays.to_texts(array))
    if types.is_boolean(kind):
        return Held(_floats(array), arrays.to_texts(array))
    if types.is_integer(kind):
        numbers = _floats(array)
        if max(-(values := Held(numbers)).extent[0], values.extent[1]) < LONG_FROM:
            return values
        long = np.abs(numbers) >= LONG_FROM
        return Held(numbers, arrays.to_texts(pc.if_else(long, array, None)), long * np.uint8(LONG))
    if types.is_floating(kind):  # a float32's 0.1 means 0.1, which its shortest spelling recovers
        numbers = _floats(array if kind != pa.float32() else arrays.to_texts(array))
        return Held(numbers, traits=np.broadcast_to(np.uint8(DECIMALS), len(array)))
    if types.is_decimal(kind):
        texts = arrays.to_texts(array)
        numbers, shows, _ = parsing.parse_numbers(texts)
        return Held(numbers, texts, shows & (DECIMALS | LONG))
    if types.is_temporal(kind) and not types.is_interval(kind):
        return _temporal(array, zone)
    return Held(texts=_as_duckdb_prints(array))


def _temporal(array: pa.Array, zone: str) -> Values:
    kind, absent = array.type, ~arrays.present(array)
    ticks = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).fill_null(0).to_numpy().astype(np.int64)
    utc = None
    if pa.types.is_date(kind):
        days, number_format = (
            ticks // (1 if kind.bit_width == 32 else 86_400_000) + float(clock.UNIX_EPOCH),
            display.DATE,
        )
    elif pa.types.is_timestamp(kind):
        micros = ticks // 1000 if kind.unit == "ns" else ticks * int(_MICROS[kind.unit])
        days, number_format = clock.to_days(micros), display.TIMESTAMP
        if kind.tz:
            days, utc = clock.local_days(micros, zone), np.where(absent, np.nan, days)
    else:
        days = ticks * _MICROS[kind.unit] / clock.MICROS_A_DAY
        number_format = display.TIME if pa.types.is_time(kind) else display.INTERVAL
    days[absent] = np.nan
    return Shown(days, number_format, utc)


def _as_duckdb_prints(array: pa.Array) -> Texts:
    """Lists, structs, bytes and the like have no counterpart in Qlik but their text."""
    import duckdb

    try:
        with duckdb.connect() as connection:
            printed = connection.from_arrow(pa.table({"v": array})).project("v::VARCHAR").to_arrow_table()
    except duckdb.Error as error:
        raise FileError(f"a column of type {array.type} cannot be read; cast it to text first") from error
    return arrays.to_texts(arrays.whole(printed.column(0)))
