"""Decodes runs of QVD symbols into one set of arrays, with a NULL after each run."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dqengine import parallel
from dqengine.formats.qvd.file import QvdFile
from dqengine.formats.qvd.header import Field, damaged
from dqengine.table import arrays
from dqengine.table.arrays import Array, Texts
from dqkernels import hashing, spans, symbols

CHUNK = 1 << 20  # each costs several handovers of the GIL


class Run(NamedTuple):
    """The first symbols of one file's field or, with `data`, some that were picked from it."""

    qvd: QvdFile
    field: Field
    symbols: int
    data: Array | None = None

    @property
    def most_bytes(self) -> int:
        return self.field.length if self.data is None else len(self.data)

    @property
    def likely_bytes(self) -> int:
        return self.field.length * self.symbols // max(self.field.symbols, 1) if self.data is None else len(self.data)

    def read(self, start: int, stop: int) -> Array:
        return self.qvd.read(self.field.offset + start, stop - start) if self.data is None else self.data[start:stop]


def edges_of(runs: Sequence[Run]) -> list[int]:
    """Where each run begins among the values, and then their count."""
    return [0, *itertools.accumulate(run.symbols + 1 for run in runs)]


class Chunk(NamedTuple):
    """Whole symbols, which can be read alone: their bytes in the run, and their places among the values."""

    run: Run
    start: int
    stop: int
    first: int
    last: int


class Decoded:
    """With `compares`, whole numbers are marked in a bitmap, for as long as it shows that they all differ."""

    def __init__(self, runs: Sequence[Run], numbers: bool, texts: bool, compares: bool = False) -> None:
        self.edges = edges_of(runs)
        size = self.edges[-1]
        self.has_number, self.has_text = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
        self.numbers: Array | None = np.empty(size) if numbers else None
        self.seen: Array | None = np.zeros(1 << size.bit_length(), np.uint8) if compares else None
        self.chunks: list[Chunk] = []
        self.met = 0  # the kernel's bits
        self._offsets = np.zeros(size + 1, np.int64) if texts else arrays.NO_INTS
        heap = np.empty(sum(run.most_bytes for run in runs) if texts else 0, np.uint8)

        def copy_texts(chunk: tuple[Array, Array, Array]) -> None:
            data, starts, edges = chunk
            spans.gather_spans(data, starts, edges, heap[: edges[-1]])

        # Only one thread can find where symbols begin, but any can fill the new memory.
        with parallel.suited_to(max(run.likely_bytes for run in runs) // 100):
            parallel.drain(copy_texts, itertools.chain.from_iterable(map(self._walk, runs, self.edges)))
        self.texts = self._valid_texts(runs, heap) if texts else None

    def _valid_texts(self, runs: Sequence[Run], heap: Array) -> Texts:
        texts = arrays.from_buffers(self._offsets, heap[: self._offsets[-1]], self.has_text)
        for run, first in zip(runs, self.edges, strict=False) if self.met & symbols.NOT_ASCII else ():
            try:
                texts.slice(first, run.symbols).validate(full=True)
            except pa.ArrowInvalid:
                raise damaged(run.qvd.file, f'"{run.field.name}" has text that is not UTF-8') from None
        return texts

    def _walk(self, run: Run, first: int) -> Iterator[tuple[Array, Array, Array]]:
        """Fills in all but the texts. For those it gives each chunk, their places in it, and their offsets."""
        file, name, offsets = run.qvd.file, run.field.name, self._offsets
        done, null, at, stop = first, first + run.symbols, 0, run.most_bytes
        step = min(CHUNK, 2 * run.likely_bytes + 16)
        while at < stop and done < null:
            data = run.read(at, min(at + step, stop))
            room = min(null - done, len(data) // 4 + 1)  # few symbols can be shorter
            numbers = np.empty(room) if self.numbers is None else self.numbers[done : done + room]
            starts = np.empty(room, np.int64) if len(offsets) else offsets
            has_number, has_text = self.has_number[done:].view(np.uint8), self.has_text[done:].view(np.uint8)
            found, used, met = symbols.decode(data, numbers, has_number, has_text, offsets[done:], starts)
            if met & symbols.UNKNOWN_TAG:
                raise damaged(file, f'symbol {done - first + found + 1:,} of "{name}" is of no known type')
            if not found:
                if at + step >= stop:
                    break
                step *= 4  # one symbol may be longer than a chunk
                continue
            if len(offsets):
                yield data, starts[:found], offsets[done : done + found + 1]
            if self.seen is not None and not hashing.all_new(numbers[:found], self.seen):
                self.seen = None
            self.chunks.append(Chunk(run, at, at + used, done, done + found))
            done, at, step = done + found, at + used, min(2 * step, CHUNK)
            self.met |= met
        if done < null or (at < stop and run.symbols == run.field.symbols):
            raise damaged(file, f'"{name}" does not have the {run.field.symbols:,} symbols that its header counts')
        if self.numbers is not None:
            self.numbers[null] = np.nan
        if len(offsets):
            offsets[null + 1] = offsets[null]
