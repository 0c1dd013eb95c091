"""A table as ordinary typed Arrow."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from dqengine.io.arrow_columns import Integers
from dqengine.runtime import parallel
from dqengine.table import arrays, clock
from dqengine.table.codes import Bits, Block, Blocks
from dqengine.table.column import Column, Table
from dqengine.table.values import TIME


def typed_values(column: Column) -> pa.Array:
    """The column's values in the one Arrow type that loses none of them."""
    values = column.values
    if isinstance(column.codes, Bits):
        return pa.array(values.numbers.astype(np.int8))
    numbers, absent = values.numbers, ~values.has_number
    low, high, whole = values.extent
    numeric = column.declared in ("number", "integer")
    if values.text_only.any() or (absent.all() and not column.declared) or column.declared == "text":
        return values.spellings
    filled, kind = np.where(absent, 0, numbers), values.format.type
    if not numeric and (absent.all() or clock.is_day(np.array([low, high])).all()):
        if column.is_date():
            timed = column.declared == "timestamp" or kind == "TIMESTAMP" or values.shows(TIME).any()
            if whole and (column.declared == "date" or not timed):
                return pa.array((filled - clock.UNIX_EPOCH).astype(np.int32), mask=absent).view(pa.date32())
            return pa.array(clock.to_micros(filled), mask=absent).view(pa.timestamp("us"))
        if kind in ("TIME", "INTERVAL"):
            micros = pa.array(clock.to_micros(filled) - clock.to_micros(np.zeros(1)), mask=absent)
            return micros.view(pa.time64("us") if kind == "TIME" and low >= 0 and high < 1 else pa.duration("us"))
    if not numeric and column.has_codes():
        return values.spellings  # 05021 is not 5021
    if column.is_integer():
        integers = np.zeros(values.size, np.int64)
        integers[~absent], fits = values.integers(~absent)
        if whole and fits.all():
            return pa.array(integers, mask=absent)
    return values.spellings if values.long.any() else pa.array(numbers, mask=absent)


def _taker(values: pa.Array) -> Callable[[arrays.Array], pa.Array]:
    take = arrays.taker(values)
    if values.type == arrays.TEXT and np.diff(arrays.buffers(values)[0]).max(initial=0) < 1 << 14:
        return lambda codes: take(codes).cast(pa.string())  # no block of such texts can outgrow the ordinary type
    return take


def expander(table: Table, by_value: list[pa.Array | None]) -> Callable[[Block], pa.Table]:
    """A function that gives a block's rows. A column whose values are given as None is a frame's own."""
    takers = [None if values is None else _taker(values) for values in by_value]

    def expand(block: Block) -> pa.Table:
        columns = [
            take(column.codes.read(block)) if take else column.arrow[block.start : block.stop]  # type: ignore[index]
            for column, take in zip(table.columns.values(), takers, strict=True)
        ]
        return pa.table(columns, names=list(table.columns))

    return expand


def blocks(table: Table) -> Iterable[Block]:
    """An empty table has one empty block, which gives its columns their types."""
    return Blocks(table.rows) if table.rows else [Block(0, 0)]


def typed_columns(table: Table) -> list[pa.Array | None]:
    """Each column's typed values, or None for a frame's own column."""

    def typed(column: Column) -> pa.Array | None:
        if column.arrow is not None:
            return None
        if isinstance(column.written, Integers):
            return column.written.typed()
        return typed_values(column) if column.own_texts is None else column.own_texts

    with parallel.suited_to(table.grain):
        return parallel.each(typed, table.columns.values())


def to_arrow(table: Table, by_value: list[pa.Array | None] | None = None) -> pa.Table:
    with parallel.suited_to(table.grain):
        return pa.concat_tables(parallel.each(expander(table, by_value or typed_columns(table)), blocks(table)))
