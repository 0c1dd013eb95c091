"""Works out each output field's symbols, so that the file has the shape of one that Qlik wrote."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from dqengine.errors import FileError
from dqengine.formats.qvd.header import Field
from dqengine.formats.qvd.reader import Packed, QvdFile, Symbols
from dqengine.table import arrays, clock, display
from dqengine.table.arrays import Array
from dqengine.table.column import Column
from dqengine.table.values import Values
from dqkernels import hashing, symbols

_NULL_BIAS = -2
_STEP = 1 << 16


@dataclass
class Planned:
    column: Column
    field: Field  # its place in the file and in the record is still to be set
    symbol_bytes: Callable[[], Iterator[Array]]
    stored: Callable[[], Array]  # for each value, what a record holds
    intact_in: QvdFile | None = None  # the file whose records hold this field as Qlik would
    respelled: int = 0


def plan(column: Column) -> Planned:
    values, codes, counts = column.written, column.codes, column.counts
    if not isinstance(values, Symbols) or not values.is_qlik_shaped:
        return _encode(column, values)
    keep = counts[:-1] > 0
    subset = None if keep.all() else values.raw_subset(keep)
    length = values.field.length if subset is None else sum(map(len, subset))
    field = _field(column, int(np.count_nonzero(keep)), length, bool(counts[-1]), values.field.tags)

    def stored() -> Array:
        indices = np.zeros(values.size, np.int32)
        np.cumsum(keep, out=indices[:-1])
        indices[:-1] -= 1 + field.bias
        return indices

    if subset is not None:
        return Planned(column, field, lambda: iter(subset), stored)
    intact = isinstance(codes, Packed) and not codes.odd_nulls and codes.field.bias == field.bias
    return Planned(column, field, values.raw, stored, values.qvd if intact else None)


def _field(column: Column, count: int, length: int, nulls: bool, tags: tuple[str, ...]) -> Field:
    bias = _NULL_BIAS if nulls else 0
    width = (count - 1 - bias).bit_length() if count else 0
    tags = tags if column.tags is None else column.tags
    return Field(column.name, 0, width, bias, column.written.format, count, 0, length, column.comment, tags)


def _encode(column: Column, values: Values) -> Planned:
    """One symbol for each distinct value that a row holds."""
    null, first, keep = values.null, values.first_equal, column.counts > 0
    nulls = bool((keep & null).any())
    keep &= ~null
    respelled = 0
    if first is not None:
        repeats = np.flatnonzero(keep & (first != np.arange(values.size, dtype=np.int32)))
        keep[first[repeats]], keep[repeats] = True, False
        if values.spelled_freely and len(repeats := repeats[values.has_number[repeats]]):
            differs = pc.not_equal(values.texts.take(repeats), values.texts.take(first[repeats]))
            respelled = int(column.counts[repeats[arrays.to_mask(differs)]].sum())
    picks = np.flatnonzero(keep)
    count = len(picks)
    if count < values.size // 2:
        values, picks = values.take(picks), np.arange(count)
    table = _SymbolTable(values, picks, column)
    field = _field(column, count, table.length, nulls, table.tags() if column.tags is None else ())

    def stored() -> Array:
        indices = np.cumsum(keep, dtype=np.int32) - np.int32(1 + field.bias)
        if first is not None:
            indices = indices[first]
        indices[null] = 0
        return indices

    return Planned(column, field, table.chunks, stored, respelled=respelled)


class _SymbolTable:
    def __init__(self, values: Values, picks: Array, column: Column) -> None:
        self.values, self.picks = values, picks
        numbers, texts = values.numbers, values.texts
        numeric = np.isfinite(numbers) & ~values.long
        if (unspelled := values.has_number & ~numeric & ~values.has_text).any():  # infinity
            texts = arrays.put(texts, unspelled, display.plain(numbers[unspelled]))
        self.offsets, self.heap = arrays.buffers(texts)
        with np.errstate(invalid="ignore"):
            small = numbers.astype(np.int32) == numbers
        kind = np.where(small, np.uint8(symbols.INT), np.uint8(symbols.DOUBLE))
        self.kinds = kind * numeric + arrays.present(texts) * np.uint8(symbols.TEXT)
        self.length = sum(map(self._size, self._steps()))
        text_bytes = self.heap[self.offsets[0] : self.offsets[-1]]
        if len(text_bytes) and not text_bytes.min():
            self._refuse_nul(texts.take(picks), column)

    @staticmethod
    def _refuse_nul(texts: arrays.Texts, column: Column) -> None:
        if len(found := texts.filter(pc.match_substring(texts, "\0"))):
            raise FileError(
                f'the value {column.quoted(found[0])} in "{column.name}" has a NUL character, '
                "which a QVD cannot hold; remove it, or write Parquet"
            )

    def _steps(self) -> Iterator[Array]:
        return (self.picks[start : start + _STEP] for start in range(0, len(self.picks), _STEP))

    def _size(self, picks: Array) -> int:
        kinds = self.kinds[picks]
        text = (self.offsets[picks + 1] - self.offsets[picks] + 1).sum(where=kinds >= symbols.TEXT)
        return int(len(picks) + 4 * (kinds & (symbols.INT | symbols.DOUBLE)).sum() + text)

    def chunks(self) -> Iterator[Array]:
        for picks in self._steps():
            out = np.empty(self._size(picks), np.uint8)
            symbols.encode(picks, self.kinds, self.values.numbers, self.offsets, self.heap, out)
            yield out

    def tags(self) -> tuple[str, ...]:
        """Only what holds for every symbol."""
        numeric = self.kinds[self.picks] != symbols.TEXT
        if not len(numeric) or numeric.any() != numeric.all():
            return ()
        if not numeric[0]:
            return ("$ascii", "$text") if pc.all(pc.string_is_ascii(self.values.texts)).as_py() else ("$text",)
        low, high, whole = hashing.number_range(self.values.numbers[self.picks])
        dated = self.values.format.is_date and clock.is_day(np.array([low, high])).all()
        truths = {"$numeric": True, "$integer": whole, "$timestamp": dated, "$date": dated and whole}
        return tuple(tag for tag, true in truths.items() if true)
