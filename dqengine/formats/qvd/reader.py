"""Reads a QVD as it is stored: symbols as values, and records as codes."""

import bisect
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dqengine import parallel, trace
from dqengine.formats.files import InputFile
from dqengine.formats.qvd import header as headers
from dqengine.formats.qvd.header import Field, damaged
from dqengine.formats.source import Source, distinct_names, match_names
from dqengine.parallel import once
from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.codes import Block, Codes, Listed
from dqengine.table.column import Column, Table
from dqengine.table.reading import spelled, spelling_traits
from dqengine.table.values import Values
from dqkernels import records, symbols

_CHUNK = 1 << 18
_RUN = 1 << 16
_FEW_ROWS = 4096


class QvdFile:
    def __init__(self, file: InputFile) -> None:
        self.file, self.header = file, headers.read(file)
        self.names, self.notes = distinct_names([field.name for field in self.header.fields])
        self.fields = dict(zip(self.names, self.header.fields, strict=True))

    def read(self, offset: int, size: int) -> Array:
        return self.file.read(self.header.size + offset, size)

    def records(self, block: Block) -> Array:
        size = self.header.record_size
        return block.remember(
            self, lambda: self.read(self.header.records_offset + block.start * size, block.size * size)
        )

    def records_at(self, rows: Array) -> Array:
        """Each run of nearby rows is read at once."""
        size = self.header.record_size
        chosen = np.empty(len(rows) * size, np.uint8)
        cuts = dict.fromkeys(np.searchsorted(rows, np.arange(0, self.header.rows + _RUN, _RUN)).tolist())
        for start, stop in itertools.pairwise(cuts):
            run = self.records(Block(int(rows[start]), int(rows[stop - 1]) + 1))
            records.choose(run, size, rows[start:stop] - rows[start], chosen[start * size : stop * size])
        return chosen


@dataclass
class _Decoded:
    tags: Array
    numbers: Array
    texts: Texts | None
    met: int  # the kernel's NOT_ASCII and NOT_DIGITS bits
    marks: list[tuple[int, int]]  # a symbol's index and its byte, once a chunk, so that a few can be decoded alone


class Symbols(Values):
    """A field's symbols, then NULL."""

    are_distinct = True

    def __init__(self, qvd: QvdFile, field: Field) -> None:
        super().__init__(field.symbols + 1, field.format)
        self.qvd, self.field = qvd, field

    @once
    def _decoded(self) -> _Decoded:
        # A field that begins with plain text has little else to offer, so its texts are taken in the same pass.
        # So are a short field's, where a second pass would cost more than the texts.
        with_texts = self.field.length < _CHUNK // 8 or self.qvd.read(self.field.offset, 1)[0] == symbols.TEXT
        return self._decode(with_texts, 0, self.field.symbols, 0, self.field.length)

    @once
    def numbers(self) -> Array:
        return self._decoded.numbers

    @once
    def has_text(self) -> Mask:
        return self._decoded.tags >= symbols.TEXT

    @once
    def texts(self) -> Texts:
        if self._decoded.texts is not None:
            return self._decoded.texts
        if not self.has_text.any():
            return arrays.no_texts(self.size)
        return self._decode(True, 0, self.field.symbols, 0, self.field.length).texts

    @once
    def traits(self) -> Array:
        if self._decoded.met & symbols.NOT_DIGITS and (duals := self.has_number & self.has_text).any():
            return spelling_traits(self.texts, duals)
        return np.zeros(self.size, np.uint8)

    @once
    def long(self) -> Mask:
        return np.zeros(self.size, np.bool_)

    def take(self, indices: Array) -> Values:
        if len(indices) * _CHUNK > self.field.length or self._decoded.texts is not None:
            return super().take(indices)
        marks, texts = self._decoded.marks, [pa.nulls(0, arrays.TEXT)]
        for index in indices.tolist():
            chunk = min(bisect.bisect_right(marks, index, key=lambda mark: mark[0]), len(marks) - 1)
            (first, start), (last, stop) = marks[chunk - 1], marks[chunk]
            decoded = self._decode(True, first, last, start, stop).texts
            assert decoded is not None
            texts.append(decoded.slice(index - first, 1))
        return spelled(self.numbers[indices], pa.concat_arrays(texts), self.format)

    def head(self, count: int) -> Values:
        """The first symbols, then NULL."""
        decoded = self._decode(True, 0, count, 0, self.field.length, to_the_end=False)
        return spelled(decoded.numbers, decoded.texts, self.format)

    def raw_subset(self, keep: Mask) -> Array:
        """The bytes of the symbols that `keep` marks."""

        def subset(marks: tuple[tuple[int, int], ...]) -> Array:
            (first, start), (last, stop) = marks
            data = self.qvd.read(self.field.offset + start, stop - start)
            return data[: symbols.keep_only(data, keep[first:last].view(np.uint8))]

        marks, kept, size = self._decoded.marks, np.empty(self.field.length, np.uint8), 0
        for data in parallel.ordered(subset, itertools.pairwise([*marks[:-1:4], marks[-1]])):
            kept[size : (size := size + len(data))] = data
        return kept[:size]

    @once
    def is_qlik_shaped(self) -> bool:
        """Whether the symbols are valid, finite and distinct, so that their bytes can be copied."""
        if self._decoded.met & symbols.NOT_ASCII:
            _ = self.texts  # decoding validates them
        numeric = (self._decoded.tags & (symbols.INT | symbols.DOUBLE)) != 0
        return bool((np.isfinite(self.numbers) == numeric).all()) and not len(self.repeats.at)

    def raw(self) -> Iterator[Array]:
        for start in range(0, self.field.length, 4 * _CHUNK):
            yield self.qvd.read(self.field.offset + start, min(4 * _CHUNK, self.field.length - start))

    def _decode(self, with_texts: bool, first: int, last: int, at: int, stop: int, to_the_end: bool = True) -> _Decoded:
        count, done, chunk, file, name = last - first, 0, _CHUNK, self.qvd.file, self.field.name
        decoded = _Decoded(np.zeros(count + 1, np.uint8), np.empty(count + 1), None, 0, [(first, at)])
        offsets = np.zeros(count + 2, np.int64) if with_texts else arrays.NO_INTS
        heap = np.empty(stop - at if with_texts else 0, np.uint8)
        while at < stop and (to_the_end or done < count):
            data = self.qvd.read(self.field.offset + at, min(chunk, stop - at))
            found, used, met = symbols.decode(
                data, decoded.tags[done:count], decoded.numbers[done:count], offsets[done:], heap
            )
            if met & symbols.UNKNOWN_TAG:
                raise damaged(file, f'symbol {first + done + found + 1:,} of "{name}" is of no known type')
            if not found and (done == count or len(data) == stop - at):
                break
            chunk = _CHUNK if found else 4 * chunk  # one symbol may be longer than a chunk
            done, at = done + found, at + used
            decoded.met |= met
            decoded.marks.append((first + done, at))
        if done < count or (to_the_end and at < stop):
            raise damaged(file, f'"{name}" does not have the {self.field.symbols:,} symbols that its header counts')
        decoded.numbers[count] = np.nan
        if with_texts:
            offsets[-1] = offsets[-2]
            decoded.texts = arrays.from_buffers(offsets, heap[: offsets[-1]], decoded.tags >= symbols.TEXT)
            try:
                decoded.texts.validate(full=bool(decoded.met & symbols.NOT_ASCII))
            except pa.ArrowInvalid:
                raise damaged(file, f'"{name}" has text that is not UTF-8') from None
        return decoded


class Packed:
    """A field's codes, still in the file's records."""

    def __init__(self, qvd: QvdFile, field: Field) -> None:
        self.qvd, self.field, self.rows = qvd, field, qvd.header.rows
        self.odd_nulls = False  # whether a NULL read so far was stored as Qlik would not store it

    def read(self, block: Block) -> Array:
        return self._unpack(self.qvd.records(block), block.size)

    def at(self, rows: Array, block: Block) -> Array:
        return self._unpack(block.remember((self.qvd, "at"), lambda: self.qvd.records_at(rows)), len(rows))

    def _unpack(self, data: Array, count: int) -> Array:
        field, size, codes = self.field, self.qvd.header.record_size, np.empty(count, np.int64)
        highest, odd = records.unpack(data, 8 * size, field.bit, field.width, field.bias, field.symbols, codes)
        # qvdrs stores NULL as the index after the last symbol, which is where we keep it too.
        if highest >= field.symbols + (field.bias == 0):
            raise damaged(
                self.qvd.file, f'a row of "{field.name}" points to symbol {highest + 1:,} of {field.symbols:,}'
            )
        if odd or highest == field.symbols:
            self.odd_nulls = True
        return codes


def _first_rows(qvd: QvdFile, field: Field, block: Block) -> tuple[Values, Codes]:
    """Qlik stores symbols in order of appearance, so the first rows need only the first symbols."""
    codes = Packed(qvd, field).read(block)
    null = codes == field.symbols
    codes[null] = needed = int(codes.max(initial=-1, where=~null)) + 1
    return Symbols(qvd, field).head(needed), Listed(codes)


class QvdSource(Source):
    _by_file = ("qvds", "_matches")

    def __init__(self, files: Sequence[InputFile]) -> None:
        self.files, self.qvds = files, []
        for file in files:
            with trace.step("file", path=file.path) as outcome:
                self.qvds.append(QvdFile(file))
                outcome["rows"] = self.qvds[-1].header.rows
        self.names = self.qvds[0].names
        self._matches = match_names(files, [qvd.names for qvd in self.qvds])

    def fields(self, name: str) -> list[Field]:
        """Each file's."""
        return [qvd.fields[match[name]] for qvd, match in zip(self.qvds, self._matches, strict=True)]

    def load(self, names: Collection[str], limit: int | None = None) -> Table:
        blocks, rows = [], 0
        for qvd in self.qvds:
            blocks.append(Block(0, qvd.header.rows if limit is None else min(qvd.header.rows, limit - rows)))
            rows += blocks[-1].size
        first = self.qvds[0].header
        later = (entry for qvd in self.qvds for entry in qvd.header.lineage if entry not in first.lineage)
        columns = {name: self._column(name, blocks) for name in self.names if name in names}
        return Table(
            rows, columns, first.comment, first.tags, (*first.lineage, *dict.fromkeys(later)), [*self.qvds[0].notes]
        )

    def _column(self, name: str, blocks: list[Block]) -> Column:
        parts = []
        for qvd, field, block in zip(self.qvds, self.fields(name), blocks, strict=True):
            whole = block.size == qvd.header.rows
            stored = (Symbols(qvd, field), Packed(qvd, field)) if whole else _first_rows(qvd, field, block)
            parts.append(Column(name, *stored, comment=field.comment, tags=field.tags))
        column = Column.appended(parts)
        if (
            0 < column.rows < _FEW_ROWS * (len(parts) - 1)
        ):  # each pass over many small files costs more than their codes
            column.codes = Listed(column.row_codes().astype(np.int32))
        return column
