"""Works out each output field's symbols, so that the file has the shape of one that Qlik wrote."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from dqengine import parallel
from dqengine.errors import FileError
from dqengine.formats.qvd.file import QvdFile
from dqengine.formats.qvd.header import Field
from dqengine.formats.qvd.reader import Packed
from dqengine.formats.qvd.symbols import Symbols
from dqengine.table import arrays, clock, display
from dqengine.table.arrays import Array, Mask
from dqengine.table.column import Column
from dqengine.table.values import Values
from dqkernels import records, symbols

_NULL_BIAS = -2
_TAGS = ("$numeric", "$integer", "$timestamp", "$date", "$ascii", "$text")


@dataclass
class Planned:
    column: Column
    field: Field  # its place in the file and in the record is still to be set
    symbol_bytes: Callable[[], Iterator[Array]]
    stored: Callable[[], Array]  # for each value, what a record holds
    intact_in: QvdFile | None = None  # the file whose records hold this field as Qlik would
    respelled: int = 0


def plan(column: Column) -> Planned:
    values, codes = column.written, column.codes
    held = column.held[: values.size]  # without any witnesses
    if not isinstance(values, Symbols) or not values.is_qlik_shaped:
        return _encode(column, values, held)
    keep = held[:-1]
    subset = None if keep.all() else values.raw_subset(keep)
    length = values.field.length if subset is None else len(subset)
    field = _field(column, int(np.count_nonzero(keep)), length, bool(held[-1]), values.field.tags)

    def stored() -> Array:
        return _numbered(np.append(keep, False), field.bias)

    if subset is not None:
        return Planned(column, field, lambda: iter([subset]), stored)
    intact = isinstance(codes, Packed) and not codes.odd_nulls and codes.field.bias == field.bias
    return Planned(column, field, values.raw, stored, values.qvd if intact else None)


def _numbered(kept: Array, bias: int) -> Array:
    """What a record holds for each value that is kept as a symbol. The rest, NULL among them, get 0."""
    records.number_kept(kept.view(np.uint8), -bias, indices := np.empty(len(kept), np.int32))
    return indices


def _field(column: Column, count: int, length: int, nulls: bool, tags: tuple[str, ...]) -> Field:
    bias = _NULL_BIAS if nulls else 0
    width = (count - 1 - bias).bit_length() if count else 0
    tags = tags if column.tags is None else column.tags
    return Field(column.name, 0, width, bias, column.written.format, count, 0, length, column.comment, tags)


def _encode(column: Column, values: Values, keep: Mask) -> Planned:
    """One symbol for each distinct value that a row holds. `keep` begins as those values."""
    null, (at, first) = values.null, values.repeats
    nulls = bool((keep & null).any())
    keep &= ~null
    respelled, held = 0, keep[at]
    keep[first[held]], keep[at] = True, False
    if values.spelled_freely and (duals := held & values.has_number[at] & values.has_text[at]).any():
        differs = arrays.differ(arrays.take(values.texts, at[duals]), arrays.take(values.texts, first[duals]))
        respelled = int(column.counts[at[duals][differs]].sum()) if differs.any() else 0

    def encode(part: slice) -> tuple[Array, set[str]]:
        picks = part.start + np.flatnonzero(keep[part])
        return _encode_run(values.take(picks), column) if len(picks) else (arrays.NO_BYTES, set(_TAGS))

    count, true, heaps, length, room = int(np.count_nonzero(keep)), set(_TAGS), [], 0, arrays.NO_BYTES
    for data, holding in parallel.ordered(encode, arrays.slices(values.size)):
        if len(room) < len(data):  # few long arrays, since those are what a memory limit moves to disk
            room = np.empty(max(len(data), min(length, 1 << 26)), np.uint8)
        heaps.append(kept := room[: len(data)])
        kept[:], room, length = data, room[len(data) :], length + len(data)
        true &= holding
    field = _field(column, count, length, nulls, tuple(tag for tag in _TAGS if count and tag in true))

    def stored() -> Array:
        indices = _numbered(keep, field.bias)
        indices[at] = indices[first]
        return indices

    return Planned(column, field, lambda: iter(heaps), stored, respelled=respelled)


def _encode_run(values: Values, column: Column) -> tuple[Array, set[str]]:
    """The symbols' bytes, and the tags that hold for all of them."""
    numbers, texts = values.numbers, values.texts
    numeric = np.isfinite(numbers) & ~values.long
    if (unspelled := ~numeric & ~values.has_text).any():  # infinity
        texts = arrays.put(texts, unspelled, display.plain(numbers[unspelled]))
    offsets, heap = arrays.buffers(texts)
    text_bytes = arrays.all_bytes(texts)
    if not text_bytes.all():
        found = column.quoted(texts.filter(pc.match_substring(texts, "\0"))[0])
        problem = "has a NUL character, which a QVD cannot hold; remove it, or write Parquet"
        raise FileError(f'{found} in "{column.name}" {problem}')
    with np.errstate(invalid="ignore"):
        kinds = np.where(numbers.astype(np.int32) == numbers, np.uint8(symbols.INT), np.uint8(symbols.DOUBLE)) * numeric
    data = np.empty(2 * len(kinds) + 4 * int(kinds.sum()) + len(text_bytes), np.uint8)
    size = symbols.encode(kinds + arrays.present(texts) * np.uint8(symbols.TEXT), numbers, offsets, heap, data)

    low, high, whole = values.extent
    dated = values.format.is_date and bool(clock.is_day(np.array([low, high])).all())
    if numeric.all():
        truths = {"$numeric": True, "$integer": whole, "$timestamp": dated, "$date": dated and whole}
    else:
        truths = {} if numeric.any() else {"$ascii": text_bytes.max(initial=0) < 128, "$text": True}
    return data[:size], {tag for tag, true in truths.items() if true}
