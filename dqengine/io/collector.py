"""Gathers one column from chunks of Arrow, and keeps it as codes wherever its values repeat.

The heavy work on a chunk is in `prepare`, which any thread may call at any time. `add` then takes the chunks in order.
"""

import abc
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.io import arrow_cells, arrow_columns, arrow_values
from dqengine.io.arrow_cells import Stretch
from dqengine.io.chunk_codes import Packer, Run
from dqengine.runtime import memory, parallel
from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block, Chained, Codes, Plain
from dqengine.table.column import Column, Content
from dqengine.table.dictionary import Dictionary, look_up
from dqengine.table.values import Held

# A text is added by one thread if it was not yet known when its chunk was prepared, so few chunks are prepared ahead.
LOOKED_UP_AHEAD = 6
_SAMPLE = 1 << 14  # how many of a column's first rows show whether its values repeat
_LEAST_REPEATS = 16  # numbers are worth encoding if each value has about this many rows


class Collector(abc.ABC):
    @staticmethod
    def of(kind: pa.DataType, rows: int, first: pa.Array) -> "Collector":
        """The collector for a column that begins with `first`. `rows` is 0 if their number is not known."""
        if arrow_values.is_text(kind):
            return Strings(rows)
        if not arrays.is_flat(kind):
            return _Chunks(kind)
        if arrow_columns.may_be_narrow(kind):
            return _Integers(kind, rows)
        return _Numbers(kind, rows) if _repeats(first, rows) else _Flat(kind, rows)

    def prepare(self, chunks: Sequence[pa.Array]) -> Any:
        """Several chunks are joined first, so that many small files cost no more than a large one."""
        return self._prepare(chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks))

    def _prepare(self, chunk: pa.Array) -> Any:
        return chunk

    @abc.abstractmethod
    def add(self, prepared: Any) -> None: ...

    def take(self, chunk: pa.Array) -> None:
        self.add(self.prepare([chunk]))

    @abc.abstractmethod
    def column(self, name: str, zone: str) -> Column: ...


def _repeats(first: pa.Array, rows: int) -> bool:
    """Whether a column seems to have few values for its rows, judging by the repeats at its beginning."""
    if rows < _SAMPLE * _LEAST_REPEATS or first.type == pa.month_day_nano_interval():
        return False
    sample = first[:_SAMPLE].drop_null().view(pa.binary(first.type.byte_width))
    repeats = len(sample) - len(pc.unique(sample))
    return len(sample) ** 2 / (2 * repeats + 1) < rows / _LEAST_REPEATS


class _Chunks(Collector):
    """Keeps lists, structs and the like as they come."""

    def __init__(self, kind: pa.DataType) -> None:
        self._kind, self._chunks = kind, list[pa.Array]()

    def prepare(self, chunks: Sequence[pa.Array]) -> Sequence[pa.Array]:
        return chunks

    def add(self, prepared: Sequence[pa.Array]) -> None:
        self._chunks += prepared

    def column(self, name: str, zone: str) -> Column:
        return from_arrow(name, pa.chunked_array(self._chunks, self._kind), zone)


class _Flat(Collector):
    """Keeps a value for each row."""

    def __init__(self, kind: pa.DataType, rows: int) -> None:
        self._flat = arrays.Flat(kind, rows)

    def add(self, prepared: pa.Array) -> None:
        self._flat.add(prepared)

    def column(self, name: str, zone: str) -> Column:
        return arrow_columns.of_own_rows(name, self._flat, zone)


def _validity(chunk: pa.Array) -> Mask | None:
    return arrays.present(chunk) if chunk.null_count else None


class _Span(NamedTuple):
    """A chunk of whole numbers, with its codes if they lie close together. The codes count from `low`."""

    chunk: pa.Array
    low: int | None = None
    high: int | None = None
    run: Run | None = None


class _Integers(Collector):
    """Whole numbers and days are their own codes, until they prove to lie too far apart."""

    def __init__(self, kind: pa.DataType, rows: int) -> None:
        self._kind, self._rows, self._wide = kind, rows, None if rows else _Flat(kind, 0)
        self._runs, self._lows, self._extent = list[Run](), list[int](), list[int]()
        self._packer = Packer(rows)

    def _prepare(self, chunk: pa.Array) -> _Span:
        if self._wide:
            return _Span(chunk)
        if chunk.null_count == len(chunk):
            return _Span(chunk, run=self._packer.pack(np.zeros(len(chunk), np.int64), 0, arrays.present(chunk)))
        numbers, valid = arrays.stored(chunk, f"i{self._kind.byte_width}"), _validity(chunk)
        known = numbers if valid is None else numbers.copy()
        if valid is not None:  # what lies under a NULL is arbitrary
            known[~valid] = numbers[valid.argmax()]
        low, high = int(known.min()), int(known.max())
        if not arrow_columns.is_narrow(self._kind, low, high, self._rows):
            return _Span(chunk)
        return _Span(
            chunk, low, high, self._packer.pack(np.subtract(numbers, low, dtype=np.int64), high - low + 1, valid)
        )

    def add(self, prepared: _Span) -> None:
        if prepared.low is not None and prepared.high is not None:
            self._extent = [min([prepared.low, *self._extent]), max([prepared.high, *self._extent])]
        is_close = not self._extent or arrow_columns.is_narrow(self._kind, self._extent[0], self._extent[1], self._rows)
        if prepared.run and is_close and not self._wide:
            self._runs.append(prepared.run)
            self._lows.append(prepared.low or 0)
        else:
            self._widened().add(prepared.chunk)

    def _widened(self) -> _Flat:
        if not self._wide:
            wide, integer = _Flat(self._kind, self._rows), f"i{self._kind.byte_width}"
            for run, low in zip(self._runs, self._lows, strict=True):
                run.null = -1
                codes = run.read(Block(0, run.rows))
                wide.add(pa.array((codes + low).astype(integer), mask=codes < 0).view(self._kind))
            self._wide, self._runs = wide, []
        return self._wide

    def column(self, name: str, zone: str) -> Column:
        if self._wide or not self._extent:
            return self._widened().column(name, zone)
        low, high = self._extent
        for run, own in zip(self._runs, self._lows, strict=True):
            run.null = high + 1 - own
        typed = arrow_columns.every_number(self._kind, low, high)
        codes = Chained(self._runs, [own - low for own in self._lows])
        return Column(name, arrow_values.of(typed, zone), codes, own_texts=typed)


class _Sought(NamedTuple):
    """A chunk whose cells have been looked up."""

    stretches: list[tuple[Array, Array, Array | None]]  # each has its bytes, its spans and the codes that were found
    valid: Mask | None
    # These two are for a chunk that has no cell for some of its rows or of its categories.
    given: Mask | None = None  # which of them have one
    indices: Array | None = None  # each row's category


class _Encoded(Collector):
    def __init__(self, rows: int) -> None:
        self.dictionary, self._rows, self._runs = Dictionary(rows), 0, list[Codes]()
        self._packer = Packer(rows)

    def _look_up(self, stretches: list[Stretch]) -> list[tuple[Array, Array, Array | None]]:
        def found(data: Array, spans: Array) -> Array | None:
            if not self.dictionary.count:
                return None
            look_up([self.dictionary], data, spans[:, None], [0], codes := np.full(len(spans), -1, np.int32))
            return codes

        return [(*stretch, found(*stretch)) for stretch in stretches]

    def add(self, prepared: _Sought) -> None:
        stretches, valid, given, indices = prepared
        dictionary, before = self.dictionary, self.dictionary.count
        self._rows += sum(len(spans) for _, spans, _ in stretches) if indices is None else len(indices)
        if self._rows > dictionary.expected:  # the rows were not known, and the values must not seem all new too soon
            dictionary.expected = 50 * self._rows
        codes = np.concatenate([dictionary.add(*stretch) for stretch in stretches], dtype=np.int64)
        if given is not None:
            codes, some = np.zeros(len(given), np.int64), codes
            codes[given] = some
        if indices is not None:
            self._runs.append(self._packer.pack(arrays.gather(codes, indices), dictionary.count, valid))
        elif valid is None and dictionary.count - before == len(codes):
            self._runs.append(Plain(len(codes), before))
        else:
            self._runs.append(self._packer.pack(codes, dictionary.count, valid))

    def _finished(self) -> tuple[arrays.Texts, Codes]:
        """The texts with NULL after them, and the rows' codes."""
        for run in self._runs:
            if isinstance(run, Run):
                run.null = self.dictionary.count
        self.dictionary.stop_looking()
        return self.dictionary.texts(then_null=True), self._runs[0] if len(self._runs) == 1 else Chained(self._runs)


class Strings(_Encoded):
    """A chunk may also be a dictionary of strings."""

    def prepare(self, chunks: Sequence[pa.Array]) -> _Sought:
        if len(chunks) > 1:
            chunks = [arrays.to_texts(arrow_values.unwrapped(chunk)) for chunk in chunks]
        return super().prepare(chunks)

    def _prepare(self, chunk: pa.Array) -> _Sought:
        if not pa.types.is_dictionary(chunk.type):
            return _Sought(self._look_up(arrow_cells.of_texts(chunk)), _validity(chunk))
        # A category that no row holds must have no say in how the column is read.
        size, texts = len(chunk.dictionary), arrays.to_texts(chunk.dictionary)
        indices, used = (
            arrays.filled(chunk.indices.cast(pa.int32()), size).astype(np.int64),
            np.zeros(size + 1, np.bool_),
        )
        used[indices], used[size] = True, False
        valid = np.append(arrays.present(texts), False)[indices] if texts.null_count else _validity(chunk.indices)
        return _Sought(self._look_up(arrow_cells.of_texts(arrays.those(texts, used[:size]))), valid, used, indices)

    def column(self, name: str, zone: str) -> Column:
        texts, codes = self._finished()
        return Column(name, Held(texts=texts), codes, Content.STRINGS, own_texts=texts)


class _Numbers(_Encoded):
    """Encodes values of one size as if their bytes were texts."""

    def __init__(self, kind: pa.DataType, rows: int) -> None:
        super().__init__(rows)
        self._kind = kind

    def _prepare(self, chunk: pa.Array) -> _Sought:
        valid = _validity(chunk)
        return _Sought(self._look_up(arrow_cells.of_flat(chunk, valid)), valid, valid)

    def column(self, name: str, zone: str) -> Column:
        texts, codes = self._finished()
        data = np.append(arrays.all_bytes(texts), np.zeros(self._kind.byte_width, np.uint8))
        typed = pa.Array.from_buffers(self._kind, len(texts), [texts.buffers()[0], pa.py_buffer(data)])
        return Column(name, arrow_values.of(typed, zone), codes, own_texts=typed)


def keep_within_memory(own: Collection[Collector], every: Collection[Collector]) -> None:
    """If the dictionaries no longer fit, the largest stops its lookups. Only the thread that adds to it may say so."""
    sizes = {one: one.dictionary.searched_bytes for one in every if isinstance(one, _Encoded)}
    if sizes and not memory.fits(sum(sizes.values())) and (largest := max(sizes, key=sizes.__getitem__)) in own:
        largest.dictionary.stop_looking()


def from_arrow(name: str, array: pa.ChunkedArray, zone: str) -> Column:
    """A column that is already in memory. Its numbers are not copied."""
    own = _with_room_for_categories(array) if pa.types.is_dictionary(array.type) else array
    if not arrow_values.holds_text(array.type):
        array = pa.chunked_array(map(arrow_values.unwrapped, arrays.chunks(array)))
    if arrow_values.holds_text(array.type):
        strings = Strings(len(array))
        for prepared in parallel.ordered(strings.prepare, _evenly(array), most=LOOKED_UP_AHEAD):
            strings.add(prepared)
        column = strings.column(name, zone)
    else:
        column = arrow_columns.of(name, array, zone)
    column.arrow = own
    return column


def _evenly(array: pa.ChunkedArray) -> list[list[pa.Array]]:
    """The chunks in groups of about equal size. A dictionary is not cut, since each part would look it all up."""
    if pa.types.is_dictionary(array.type):
        return [[chunk] for chunk in array.chunks]
    return [arrays.chunks(array[part]) for part in arrays.slices(len(array))]


def _with_room_for_categories(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Chunks with different categories may have more in all than their indices can count."""
    kind, chunks = array.type, array.chunks
    if kind.index_type.bit_width >= 32 or all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks[1:]):
        return array
    return array.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
