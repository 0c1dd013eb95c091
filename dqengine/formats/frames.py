"""Arrow tables, and whatever can become one, as a source."""

import sys
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine import parallel
from dqengine.errors import FileError, RulesetError
from dqengine.formats.source import Source, distinct_names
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
        table, wanted = self.table[:limit], [name for name in self.names if name in names]
        with parallel.suited_to(table.num_rows):
            columns = parallel.each(lambda name: from_arrow(name, table[name], self.zone), wanted)
        return Table(table.num_rows, dict(zip(wanted, columns, strict=True)), notes=list(self._notes))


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


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


class Strings:
    """Encodes up to `size` strings, a chunk at a time."""

    def __init__(self, size: int) -> None:
        self.dictionary, self.codes, self.count = Dictionary(size), np.empty(size, np.int32), 0

    def add(self, chunk: pa.Array) -> None:
        codes = self.codes[self.count : self.count + len(chunk)]
        codes[:], self.count = self.dictionary.add_texts(chunk), self.count + len(chunk)
        if chunk.null_count:
            codes[~arrays.present(chunk)] = -1

    def column(self, name: str) -> Column:
        codes = self.codes[: self.count]
        if codes.min(initial=0) < 0:
            codes[codes < 0] = self.dictionary.count
        texts = self.dictionary.texts(then_null=True)
        return Column(name, Held(texts=texts), Listed(codes), Origin.STRINGS, own_texts=texts)


def from_arrow(name: str, array: pa.ChunkedArray, zone: str) -> Column:
    kind = array.type
    if is_text(kind):
        strings = Strings(len(array))
        for chunk in array.chunks:
            strings.add(chunk)
        return replace(strings.column(name), arrow=array)
    if pa.types.is_dictionary(kind):
        kind, encoded = kind.value_type, arrays.whole(array)
        size = len(encoded.dictionary)
        codes = encoded.indices.cast(pa.int32()).fill_null(size).to_numpy()
        # A category that no row holds must have no say in how the column is read.
        unused = np.append(np.bincount(codes, minlength=size)[:size] == 0, True)
        entries = arrays.to_texts(encoded.dictionary) if is_text(kind) else encoded.dictionary
        values = _values(entries.take(pa.array(np.arange(size + 1), mask=unused)), zone)
        return Column(name, values, Listed(codes), Origin.STRINGS if is_text(kind) else Origin.TYPED, arrow=array)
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
    parts = [Listed(_filled(chunk, high + 1)) for chunk in chunks]
    return values, Chained(parts, [-low] * len(parts))


def _filled(integers: pa.Array, null: int) -> Array:
    if not integers.null_count:
        return integers.to_numpy()
    return arrays.computed(lambda part: integers[part].fill_null(null).to_numpy(), len(integers))


def _floats(array: pa.Array) -> Array:
    if array.type == pa.float64() and not array.null_count:
        return array.to_numpy()

    def floats(part: slice) -> Array:  # a float32's 0.1 means 0.1, which its shortest spelling recovers
        some = arrays.to_texts(array[part]) if array.type == pa.float32() else array[part]
        return some.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    return arrays.computed(floats, len(array))


def _values(array: pa.Array, zone: str) -> Values:
    kind, types = array.type, pa.types
    if types.is_null(kind) or is_text(kind):
        return Held(texts=arrays.to_texts(array))
    if types.is_boolean(kind):
        truths = Held(_floats(array), arrays.to_texts(array))
        truths.spelled_freely = False
        return truths
    if types.is_integer(kind):
        numbers = _floats(array)
        if max(-(values := Held(numbers)).extent[0], values.extent[1]) < LONG_FROM:
            return values
        long = np.abs(numbers) >= LONG_FROM
        return Held(numbers, arrays.only(arrays.to_texts(array), long), long * np.uint8(LONG))
    if types.is_floating(kind):
        return Held(_floats(array), traits=np.broadcast_to(np.uint8(DECIMALS), len(array)))
    if types.is_decimal(kind):
        texts = arrays.to_texts(array)
        numbers, shows, _ = parsing.parse_numbers(texts)
        return Held(numbers, texts, shows & (DECIMALS | LONG))
    if types.is_temporal(kind) and not types.is_interval(kind):
        return _temporal(array, zone)
    return Held(texts=_as_duckdb_prints(array))


def _temporal(array: pa.Array, zone: str) -> Values:
    kind, absent = array.type, ~arrays.present(array)
    ticks = _filled(array.view(pa.int32() if kind.bit_width == 32 else pa.int64()), 0).astype(np.int64, copy=False)
    utc = None
    if pa.types.is_date(kind):
        days, number_format = (
            ticks // (1 if kind.bit_width == 32 else 86_400_000) + float(clock.UNIX_EPOCH),
            display.DATE,
        )
    elif pa.types.is_timestamp(kind):
        micros = ticks // 1000 if kind.unit == "ns" else ticks * int(_MICROS[kind.unit])
        days, number_format = arrays.computed(lambda part: clock.to_days(micros[part]), len(micros)), display.TIMESTAMP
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
