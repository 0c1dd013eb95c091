"""Makes a column of Arrow's numbers, days or times without hashing them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.io import arrow_values
from dqengine.runtime import parallel
from dqengine.table import arrays
from dqengine.table.codes import Chained, Listed, Plain
from dqengine.table.column import Column
from dqengine.table.values import LONG_FROM, Held


def may_be_narrow(kind: pa.DataType) -> bool:
    return bool(pa.types.is_signed_integer(kind) or kind == pa.date32())


def is_narrow(kind: pa.DataType, low: int, high: int, rows: int) -> bool:
    """Whether whole numbers lie so close together that they can be their own codes."""
    return high - low <= rows // 4 and high + 1 < 2 ** (kind.bit_width - 1) and low > -(2**63)


def every_number(kind: pa.DataType, low: int, high: int) -> pa.Array:
    """The values of a narrow column: the numbers from `low` to `high`, and then NULL."""
    every = (low + np.arange(high - low + 2)).astype(f"i{kind.byte_width}")
    return pa.Array.from_buffers(kind, len(every), [pa.py_buffer(arrays.pack(every <= high)), pa.py_buffer(every)])


def of(name: str, array: pa.ChunkedArray, zone: str) -> Column:
    return _narrow(name, array, zone) or Column(name, arrow_values.of(array, zone), Plain(len(array)), arrow=array)


def _narrow(name: str, array: pa.ChunkedArray, zone: str) -> Column | None:
    if not may_be_narrow(array.type):
        return None
    integer = pa.int32() if array.type == pa.date32() else array.type
    chunks = [chunk.view(integer) for chunk in array.chunks]
    low, high = (bound.as_py() for bound in pc.min_max(pa.chunked_array(chunks, integer)).values())
    if low is None or not is_narrow(array.type, low, high, len(array)):
        return None
    parts = [Listed(arrays.filled(chunk, high + 1)) for chunk in chunks]
    values = arrow_values.of(every_number(array.type, low, high), zone)
    return Column(name, values, Chained(parts, [-low] * len(parts)), arrow=array)


class Integers(Held):
    """64-bit integers that doubles hold exactly, so that only the doubles are kept."""

    def typed(self) -> pa.Array:
        integers = arrays.computed(lambda part: np.nan_to_num(self.numbers[part]).astype(np.int64), self.size)
        buffers = [pa.py_buffer(arrays.pack(self.has_number)), pa.py_buffer(integers)]
        return pa.Array.from_buffers(pa.int64(), self.size, buffers)


def of_own_rows(name: str, flat: arrays.Flat, zone: str) -> Column:
    """Like `of`, for memory that nobody else reads. Integers and doubles become the column's numbers in place."""
    array = pa.chunked_array([flat.array()])
    if array.type not in (pa.int64(), pa.float64()):
        return of(name, array, zone)
    integers, numbers = (flat.data[: 8 * flat.count].view(kind) for kind in (np.int64, np.float64))

    def convert(part: slice) -> None:
        if array.type == pa.int64():
            numbers[part] = integers[part]
        if flat.valid is not None:
            numbers[part][~flat.valid[: flat.count][part]] = np.nan

    if array.type == pa.float64():
        parallel.in_slices(convert, flat.count if array.null_count else 0)
        return Column(name, arrow_values.of(pa.array(numbers), zone), Plain(flat.count), arrow=array)
    extents = parallel.in_slices(lambda part: pc.min_max(array[part]).as_py().values(), flat.count)
    bounds = [bound for extent in extents for bound in extent if bound is not None] or [0]
    if max(map(abs, bounds)) >= LONG_FROM or is_narrow(array.type, min(bounds), max(bounds), flat.count):
        return of(name, array, zone)
    parallel.in_slices(convert, flat.count)
    return Column(name, Integers(numbers), Plain(flat.count))
