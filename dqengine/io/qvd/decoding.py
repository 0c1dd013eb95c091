"""Decodes runs of QVD symbols into one set of arrays, with a NULL after each run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dqengine.io.qvd.header import damaged
from dqengine.io.qvd.walking import Chunk, Report, Run, edges_of, walk
from dqengine.runtime import parallel
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.equality import Sieve
from dqkernels import spans, symbols


class _Piece(NamedTuple):
    """One chunk, decoded before its place among the values is known. The arrays may be longer than it needs."""

    data: Array
    numbers: Array
    has_number: Array
    has_text: Array
    offsets: Array
    starts: Array


class Decoded:
    """With `compares`, the numbers go through a sieve, for as long as it shows that they all differ."""

    def __init__(self, runs: Sequence[Run], numbers: bool, texts: bool, compares: bool = False) -> None:
        self.edges = edges_of(runs)
        size = self.edges[-1]
        self.has_number, self.has_text = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
        self.numbers: Array | None = np.empty(size) if numbers else None
        self.chunks: list[Chunk] = []
        self.met = 0  # the kernel's bits
        self._seen = Sieve(8 * size, dense=True) if compares else None
        self._offsets = np.zeros(size + 1, np.int64) if texts else arrays.NO_INTS
        self._heap = np.empty(sum(run.most_bytes for run in runs) if texts else 0, np.uint8)
        self._unproved: list[Chunk] = []  # those whose texts are not known to be UTF-8

        with parallel.suited_to(max(run.likely_bytes for run in runs) // 32):
            parallel.drain(lambda job: self._place(*job), self._pieces(runs), ahead=1)
        self.all_differ, self._seen = self._seen is not None, None
        if texts and self._unproved:
            raise _not_utf8(min(self._unproved, key=lambda chunk: chunk.first).run)
        doubtful = {id(chunk.run) for chunk in self._unproved}
        for run, end in zip(runs, self.edges[1:], strict=True):
            self._put_null(end - 1)
            if id(run) not in doubtful:
                run.found_sound()
        heap = self._heap[: self._offsets[-1]] if texts else None
        self.texts = None if heap is None else arrays.from_buffers(self._offsets, heap, self.has_text)

    def _read(self, data: Array, stop: int, most: int) -> Report:
        room = min(most, len(data) // 4 + 1)  # few symbols can be shorter
        offsets, starts = np.empty((2, room + 1 if len(self._offsets) else 0), np.int64)
        arguments = np.empty(room), np.empty(room, np.uint8), np.empty(room, np.uint8), offsets, starts
        return Report(
            *symbols.decode(data, stop, *arguments), _Piece(data if len(offsets) else arrays.NO_BYTES, *arguments)
        )

    def _pieces(self, runs: Sequence[Run]) -> Iterator[tuple[Chunk, Report, int]]:
        """Each chunk, with the place where its texts go in the heap."""
        at = 0
        for chunk, report in walk(runs, self._read):
            self.chunks.append(chunk)
            self.met |= report.met
            yield chunk, report, at
            at += int(report.content.offsets[report.symbols]) if len(self._offsets) else 0

    def _place(self, chunk: Chunk, report: Report, at: int) -> None:
        piece, count, here = report.content, report.symbols, slice(chunk.first, chunk.last)
        self.has_number[here] = piece.has_number[:count].view(np.bool_)
        self.has_text[here] = piece.has_text[:count].view(np.bool_)
        if self.numbers is not None:
            self.numbers[here] = piece.numbers[:count]
        if (seen := self._seen) and (not self.has_number[here].all() or seen.add(piece.numbers[:count])):
            self._seen = None
        if len(self._offsets):
            offsets = piece.offsets[: count + 1]
            np.add(offsets[1:], at, out=self._offsets[1:][here])
            spans.gather_spans(piece.data, piece.starts[:count], offsets, heap := self._heap[at : at + offsets[-1]])
            if not report.met & symbols.NOT_ASCII or arrays.is_utf8(heap, offsets):
                return
        if report.met & symbols.NOT_ASCII:
            self._unproved.append(chunk)

    def _put_null(self, at: int) -> None:
        if self.numbers is not None:
            self.numbers[at] = np.nan
        if len(self._offsets):
            self._offsets[at + 1] = self._offsets[at]


def verify(run: Run) -> None:
    """Raise whatever decoding these symbols would, but keep nothing of them."""
    if run.is_sound:
        return
    if False in {report.content for _, report in walk([run], _skim)}:
        raise _not_utf8(run)
    run.found_sound()


def _skim(data: Array, stop: int, most: int) -> Report:
    """The content says whether the texts are valid."""
    count, size, met = symbols.skim(data, stop, most)
    is_valid = not met & symbols.NOT_ASCII or arrays.is_utf8(data[:size])
    return Report(count, size, met, is_valid)


def _not_utf8(run: Run) -> Exception:
    return damaged(run.qvd.file, f'"{run.field.name}" has text that is not UTF-8')
