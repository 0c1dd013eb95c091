"""Writes a table as Parquet. pyarrow encodes each row group as a file of its own, and we join those files."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from dqengine.errors import FileError
from dqengine.io import arrow_values, export
from dqengine.io.parquet import CELLS
from dqengine.io.parquet.joining import join
from dqengine.runtime import parallel, progress
from dqengine.table import arrays, nesting, parsing
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column, Content, Table


def write(table: Table, name: str, out: BinaryIO) -> None:
    expand = export.expander(table, export.typed_columns(table))
    types = _storable(expand(Block(0, min(table.rows, 1)))).schema
    schema = pa.schema(map(_marked, types, table.columns.values()))

    def encode(block: Block) -> pa.Buffer:
        file = pa.BufferOutputStream()  # `join` could not move a page index
        with pq.ParquetWriter(file, schema, write_page_checksum=True, write_page_index=False) as writer:
            writer.write_table(_storable(expand(block)))
        return file.getvalue()

    parts = parallel.ordered(encode, export.blocks(table), ahead=2)
    join(progress.track(parts, f"Writing {name}", len(Blocks(table.rows))), out)


def _marked(field: pa.Field, column: Column) -> pa.Field:
    """The field, with the mark if its strings can be read again as the numbers that they were."""
    values = column.values
    if column.content is not Content.CELLS or not arrow_values.is_text(field.type) or not values.has_number.any():
        return field
    again = parsing.parse_numbers(arrays.those(values.spellings, values.has_number))
    differs = again.found & (again.numbers != values.numbers[values.has_number])  # as 1.234 does with a decimal comma
    return field if differs.any() and not column.is_date() else field.with_metadata({CELLS: b""})


def _storable(rows: pa.Table) -> pa.Table:
    """The same rows in types that Parquet has."""

    def storable(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        try:
            return pa.chunked_array(map(_storable_array, arrays.chunks(column)))
        except pa.ArrowInvalid:
            problem = f"has a {column.type} past the range that Parquet can hold; remove it, or write a QVD"
            raise FileError(f'"{name}" {problem}') from None

    return pa.table(list(map(storable, rows.column_names, rows.columns)), names=rows.column_names)


def _storable_array(array: pa.Array) -> pa.Array:
    return nesting.replaced(nesting.takeable(array), _parquet_may_refuse, _for_parquet)


def _parquet_may_refuse(kind: pa.DataType) -> bool:
    types = pa.types
    if types.is_decimal(kind):
        return not 0 <= kind.scale <= kind.precision
    if types.is_timestamp(kind):
        return bool(kind.unit == "s")
    return bool(types.is_dictionary(kind) or types.is_interval(kind) or types.is_union(kind) or kind == pa.struct([]))


def _for_parquet(array: pa.Array) -> pa.Array:
    kind = array.type
    if pa.types.is_dictionary(kind):
        if not arrow_values.is_text(kind.value_type):
            return _storable_array(nesting.decoded(array))
        return nesting.decoded(array).dictionary_encode().cast(kind) if array.dictionary.null_count else array
    if pa.types.is_timestamp(kind):
        return array.cast(pa.timestamp("ms", kind.tz))
    if pa.types.is_decimal(kind) and (digits := max(kind.precision - min(kind.scale, 0), kind.scale)) <= 76:
        return array.cast((pa.decimal128 if digits <= 38 else pa.decimal256)(digits, max(kind.scale, 0)))
    return arrow_values.of(array, "UTC").spellings
