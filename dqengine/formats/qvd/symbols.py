"""A QVD field's symbols as values. New memory costs more than decoding, so only the half that is read is kept."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dqengine import parallel
from dqengine.formats.qvd.file import QvdFile
from dqengine.formats.qvd.header import Field, damaged
from dqengine.parallel import once
from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.equality import Repeats
from dqengine.table.reading import spelled, spelling_traits
from dqengine.table.values import Held, Values
from dqkernels import hashing, spans, symbols

_CHUNK = 1 << 18
_FEW = 32  # as many symbols as a report shows, which are never worth keeping all the texts for

Mark = tuple[int, int]  # a symbol's index and its byte


@dataclass
class _Decoded:
    has_number: Mask
    has_text: Mask
    numbers: Array | None
    marks: list[Mark]  # one for each chunk, so that a few symbols can be decoded alone
    texts: Texts | None = None
    met: int = 0  # the kernel's bits
    seen: Array | None = None  # a bitmap of the numbers, for as long as it shows that they all differ


class Symbols(Values):
    """A field's symbols, then NULL."""

    are_distinct = True

    def __init__(self, qvd: QvdFile, field: Field) -> None:
        super().__init__(field.symbols + 1, field.format)
        self.qvd, self.field = qvd, field

    @once
    def _decoded(self) -> _Decoded:
        """The first pass keeps what the first symbol suggests will be needed. A short field's keeps everything."""
        if self.field.length < _CHUNK // 8:
            return self._decode(True, True)
        tag = self.qvd.read(self.field.offset, 1)[0]
        is_count = bool(tag & symbols.INT) and not self.numbers_expected  # whose repeats can be ruled out in passing
        return self._decode(tag != symbols.TEXT and not is_count, tag == symbols.TEXT, is_count)

    @once
    def numbers(self) -> Array:
        self.numbers_expected = True
        if (numbers := self._decoded.numbers) is None and self.has_number.any():
            numbers = self._decode(True, False).numbers
        return np.full(self.size, np.nan) if numbers is None else numbers

    @once
    def texts(self) -> Texts:
        if self._decoded.texts is not None:
            return self._decoded.texts
        return self._decode(False, True).texts if self.has_text.any() else arrays.no_texts(self.size)

    @once
    def has_number(self) -> Mask:
        return self._decoded.has_number

    @once
    def has_text(self) -> Mask:
        return self._decoded.has_text

    @once
    def traits(self) -> Array:
        if self._decoded.met & symbols.NOT_DIGITS and (duals := self.has_number & self.has_text).any():
            return spelling_traits(self.texts, duals)
        return np.zeros(self.size, np.uint8)

    @property
    def has_dates(self) -> bool:
        return bool(self._decoded.met & symbols.NOT_PLAIN) and super().has_dates

    @once
    def long(self) -> Mask:
        return np.zeros(self.size, np.bool_)

    def find_repeats(self) -> Repeats:
        return Repeats() if self._decoded.seen is not None else super().find_repeats()

    def take(self, indices: Array) -> Values:
        if self._decoded.texts is not None and not self.has_number.any():
            return Held(texts=arrays.take(self.texts, indices), number_format=self.format)
        marks = self._decoded.marks
        if not 0 < len(indices) < len(marks) + _FEW or self._decoded.texts is not None:
            return super().take(indices)
        numbers, texts = np.empty(len(indices)), dict[int, Texts]()
        chunks = np.searchsorted([first for first, _ in marks[:-1]], indices, "right") - 1
        for chunk in set(chunks.tolist()):
            decoded = self._decode(True, True, between=(marks[chunk], marks[chunk + 1]))
            assert decoded.numbers is not None and decoded.texts is not None
            for i in np.flatnonzero(chunks == chunk).tolist():
                at = indices[i] - marks[chunk][0]
                numbers[i], texts[i] = decoded.numbers[at], pa.concat_arrays([decoded.texts.slice(at, 1)])
        return spelled(numbers, pa.concat_arrays([texts[i] for i in range(len(indices))]), self.format)

    def head(self, count: int) -> Values:
        """The first symbols, then NULL."""
        decoded = self._decode(True, True, between=((0, 0), (count, self.field.length)), to_the_end=False)
        assert decoded.numbers is not None
        return spelled(decoded.numbers, decoded.texts, self.format)

    def raw_subset(self, keep: Mask) -> Array:
        """The bytes of the symbols that `keep` marks."""

        def subset(marks: tuple[Mark, ...]) -> Array:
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
        return not self._decoded.met & symbols.NOT_FINITE and not len(self.repeats.at)

    def raw(self) -> Iterator[Array]:
        field, step = self.field, 4 * _CHUNK
        return parallel.ordered(
            lambda start: self.qvd.read(field.offset + start, min(step, field.length - start)),
            range(0, field.length, step),
        )

    def _decode(
        self,
        with_numbers: bool,
        with_texts: bool,
        compares: bool = False,
        between: tuple[Mark, Mark] | None = None,
        to_the_end: bool = True,
    ) -> _Decoded:
        (first, at), (last, stop) = between or ((0, 0), (self.field.symbols, self.field.length))
        count = last - first
        kept = np.empty(count + 1) if with_numbers else None
        decoded = _Decoded(np.zeros(count + 1, np.bool_), np.zeros(count + 1, np.bool_), kept, [(first, at)])
        decoded.seen = np.zeros(1 << count.bit_length(), np.uint8) if compares else None
        offsets = np.zeros(count + 2, np.int64) if with_texts else arrays.NO_INTS
        heap = np.empty(stop - at if with_texts else 0, np.uint8)

        def copy_texts(chunk: tuple[Array, Array, Array]) -> None:
            data, starts, edges = chunk
            spans.gather_spans(data, starts, edges, heap[: edges[-1]])

        # Only one thread can find where symbols begin, but any can fill the new memory.
        with parallel.suited_to(len(heap) // 100):
            parallel.drain(copy_texts, self._walk(decoded, offsets, stop, to_the_end))
        if kept is not None:
            kept[count] = np.nan
        if with_texts:
            offsets[-1] = offsets[-2]
            decoded.texts = arrays.from_buffers(offsets, heap[: offsets[-1]], decoded.has_text)
            try:
                decoded.texts.validate(full=bool(decoded.met & symbols.NOT_ASCII))
            except pa.ArrowInvalid:
                raise damaged(self.qvd.file, f'"{self.field.name}" has text that is not UTF-8') from None
        return decoded

    def _walk(
        self, decoded: _Decoded, offsets: Array, stop: int, to_the_end: bool
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Fills in all but the texts. For those it gives each chunk, their places in it, and their offsets."""
        ((first, at),), count, done, chunk = decoded.marks, len(decoded.has_text) - 1, 0, _CHUNK
        file, name = self.qvd.file, self.field.name
        while at < stop and (to_the_end or done < count):
            data = self.qvd.read(self.field.offset + at, min(chunk, stop - at))
            room = min(count - done, len(data) // 2 + 1)
            numbers = np.empty(room) if decoded.numbers is None else decoded.numbers[done : done + room]
            starts = np.empty(room, np.int64) if len(offsets) else offsets
            has_number, has_text = (mask[done:].view(np.uint8) for mask in (decoded.has_number, decoded.has_text))
            found, used, met = symbols.decode(data, numbers, has_number, has_text, offsets[done:], starts)
            if met & symbols.UNKNOWN_TAG:
                raise damaged(file, f'symbol {first + done + found + 1:,} of "{name}" is of no known type')
            if not found and (done == count or len(data) == stop - at):
                break
            if len(offsets):
                yield data, starts[:found], offsets[done : done + found + 1]
            if decoded.seen is not None and not hashing.all_new(numbers[:found], decoded.seen):
                decoded.seen = None
            chunk = _CHUNK if found else 4 * chunk  # one symbol may be longer than a chunk
            done, at = done + found, at + used
            decoded.met |= met
            decoded.marks.append((first + done, at))
        if done < count or (to_the_end and at < stop):
            raise damaged(file, f'"{name}" does not have the {self.field.symbols:,} symbols that its header counts')
