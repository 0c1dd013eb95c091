"""Finds a field's symbols on many threads, although only the symbol before says where each one begins.

Each thread guesses where the first symbol of its chunk begins. The guess is used only if the chunk before ended exactly
there. Whatever no right guess covers is read again, in order, so a wrong guess costs time and changes nothing.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dqengine.io.qvd.file import QvdFile
from dqengine.io.qvd.header import Field, damaged
from dqengine.runtime import parallel
from dqengine.table.arrays import Array
from dqkernels import symbols

CHUNK = 1 << 20  # each costs several handovers of the GIL
MARGIN = 1 << 10  # the bytes read before a chunk to fall into step, and after it to finish its last symbol
_STRIDE = 45  # symbols without text have 5 or 9 bytes, so in a field of either kind one begins at each multiple of this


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

    @property
    def is_sound(self) -> bool:
        """Whether all of the field's symbols are already known to be undamaged."""
        return self.field in self.qvd.sound_fields

    def found_sound(self) -> None:
        if self.data is None and self.symbols == self.field.symbols:
            self.qvd.sound_fields.add(self.field)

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


class Report(NamedTuple):
    """What a reader found in some bytes."""

    symbols: int
    size: int
    met: int  # the kernel's bits
    content: Any


# A reader takes bytes that begin with a symbol, the place before which its last symbol must begin, and a most count.
Reader = Callable[[Array, int, int], Report]


def walk(runs: Sequence[Run], read: Reader) -> Iterator[tuple[Chunk, Report]]:
    """All the runs' symbols, in order."""
    starts = [range(0, run.likely_bytes, CHUNK) for run in runs]
    jobs = ((run, start) for run, some in zip(runs, starts, strict=True) for start in some)
    with contextlib.closing(parallel.ordered(lambda job: _guess(*job, read), jobs, ahead=1)) as guesses:
        for run, first, some in zip(runs, edges_of(runs), starts, strict=False):
            yield from _Walk(run, first, read).through(itertools.islice(guesses, len(some)))


def _guess(run: Run, start: int, read: Reader) -> tuple[int, Report]:
    stop = min(start + CHUNK, run.most_bytes, 2 * run.likely_bytes + 16)
    lead = max(start - MARGIN, 0) // _STRIDE * _STRIDE
    data = run.read(lead, min(stop + MARGIN, run.most_bytes))
    skipped = symbols.guess_start(data, start - lead) if start else 0
    return lead + skipped, read(data[skipped:], stop - lead - skipped, run.symbols)


class _Walk:
    """How far into a run the symbols are known for certain."""

    def __init__(self, run: Run, first: int, read: Reader) -> None:
        self.run, self.first, self.read = run, first, read
        self.at, self.left = 0, run.symbols  # the bytes passed, and the symbols still to come

    def through(self, guesses: Iterable[tuple[int, Report]]) -> Iterator[tuple[Chunk, Report]]:
        run = self.run
        for start, report in guesses:
            yield from self._up_to(start)
            if self.at == start and 0 < report.symbols <= self.left and not report.met & symbols.UNKNOWN_TAG:
                yield self._past(report)
        yield from self._up_to(run.most_bytes)
        if self.left or (self.at < run.most_bytes and run.symbols == run.field.symbols):
            raise self._miscounted()

    def _past(self, report: Report) -> tuple[Chunk, Report]:
        chunk = Chunk(self.run, self.at, self.at + report.size, self.first, self.first + report.symbols)
        self.at, self.first, self.left = chunk.stop, chunk.last, self.left - report.symbols
        return chunk, report

    def _up_to(self, stop: int) -> Iterator[tuple[Chunk, Report]]:
        """The symbols that begin before `stop`."""
        run, margin = self.run, MARGIN
        while self.at < stop and self.left:
            size = min(stop - self.at, CHUNK)
            end = min(self.at + size + margin, run.most_bytes)
            report = self.read(run.read(self.at, end), size, self.left)
            if report.met & symbols.UNKNOWN_TAG:
                number = run.symbols - self.left + report.symbols + 1
                raise damaged(run.qvd.file, f'symbol {number:,} of "{run.field.name}" is of no known type')
            if report.symbols:
                yield self._past(report)
            elif end < run.most_bytes:
                margin = 4 * margin + size  # one symbol may be longer than a chunk
            else:
                raise self._miscounted()

    def _miscounted(self) -> Exception:
        field = self.run.field
        problem = f"does not have the {field.symbols:,} symbols that its header counts"
        return damaged(self.run.qvd.file, f'"{field.name}" {problem}')
