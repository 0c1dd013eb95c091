"""Turns columns of cells, a batch of rows at a time, into values and codes.

A batch takes three steps. Any thread looks its cells up. Then the batches take turns, in the order of their rows, to
add the texts that were not found, so the codes never depend on the threads. Last, any thread stores the codes.
"""

import contextlib
import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from dqengine.runtime import memory, parallel
from dqengine.runtime.buffers import Buffers
from dqengine.table import arrays
from dqengine.table import dictionary as dictionaries
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Chained, Codes, Plain, Squeezed
from dqengine.table.dictionary import Dictionary
from dqengine.table.values import Shown
from dqkernels import interning, numbers

LACKING = -1  # the position of a column that a batch does not have; its cells are empty
_MANY_NEW = 500  # a column with this many new texts in a batch is worth handing to another thread
_FEW_THREADS = 4  # with more, one is likely to be free to add a batch's new texts while the next batch is fetched
_LONG_STEP = 1 << 19  # rows, for a job that does very little with each
_MOST_UNSTORED = 16  # how many batches may wait to be stored


@dataclass
class Cells:
    """A batch of rows. A span has its cell's start in `data` in its lower half, and the length in its upper half."""

    data: Array
    spans: Array  # [row, column]
    found: dict[Hashable, Array] = field(default_factory=dict, kw_only=True)  # in each, the last axis is the row
    unknown: Sequence[int] = field(default=(), kw_only=True)  # for each column, at most how many cells were not found

    def __len__(self) -> int:
        return len(self.spans)

    def where(self, keep: Array | slice) -> Self:
        """The rows in a slice, or at some indices."""
        kept = copy.copy(self)
        kept.spans = self.spans[keep] if isinstance(keep, slice) else self.spans.take(keep, 0)
        kept.found = {key: some[..., keep] for key, some in self.found.items()}
        return kept


class Encoded:
    """One column, as far as it has been encoded."""

    def __init__(self, finds_counts: bool, finish: Callable[[], None]) -> None:
        self.dictionary, self.rows = Dictionary(), 0
        self._parts: list[Codes] = []
        self._address = 0  # of the last part's bits
        # Row numbers and the like never repeat, so while all are plain whole numbers, only the numbers are kept.
        # They are integers of 32 bits for as long as they fit, with -1 for an empty cell.
        self._counts: Array | None = None
        self._may_count = finds_counts
        self._finish = finish  # waits for the jobs that store earlier batches

    @property
    def codes(self) -> Codes:
        return self._parts[0] if len(self._parts) == 1 else Chained(self._parts)

    def take_counts(self) -> Array | None:
        """Each row's number, if the column is one of plain whole numbers that seldom repeat. It then has no texts."""
        if (counts := self._counts) is None:
            return None
        found = np.empty(self.rows)
        parts = (slice(start, min(start + _LONG_STEP, self.rows)) for start in range(0, self.rows, _LONG_STEP))
        parallel.each(lambda part: _as_numbers(counts[part], found[part]), parts)
        self._counts = None
        return found

    def close(self) -> None:
        """Free the hash table and the spare room. Large arrays get pages of 2 MB, so some of that room is in memory."""
        self.dictionary.stop_looking()
        if (budget := memory.current()) and budget.may_spill:
            return  # an array in a temporary file would be copied
        with contextlib.suppress(ValueError):  # numpy refuses if anything else refers to an array, as a debugger may
            for part in self._parts:
                if isinstance(part, Squeezed):
                    part.data.resize(Squeezed.bytes_for(part.rows, part.width))
            self.dictionary.shrink()

    def place_codes(self, size: int, expected: int) -> tuple[int, int, int]:
        """Make room for more codes. Returns the address of their part, their first bit in it, and their width."""
        last, width = self._parts[-1] if self._parts else None, max(1, (self.dictionary.count - 1).bit_length())
        if not isinstance(last, Squeezed) or last.width < width or last.rows + size > last.room:
            room = min(self._room(size, expected), max(size, 16 * (self.rows + size), 1 << 20))
            self._parts.append(last := Squeezed(width, 0))
            last.room, last.data = room, np.zeros(Squeezed.bytes_for(room, width), np.uint8)
            self._address = last.data.ctypes.data
        self.rows, last.rows = self.rows + size, last.rows + size
        return self._address, (last.rows - size) * last.width, last.width

    def _room(self, size: int, expected: int) -> int:
        return max(size, expected - self.rows, self.rows // 4)

    def append(self, cells: Cells, spans: Array, position: int, expected: int) -> Callable[[], None]:
        """Give each cell a value of its own. Returns the job that stores the values."""
        if self._may_count and self._counts is None:
            self._turn_to_counts()
        first, job = self.rows, self._append_counts(cells, spans, position, expected)
        if job is None:
            first, job = self.dictionary.count, self.dictionary.reserve(cells.data, spans, position, self._finish)
        if self._parts and isinstance(last := self._parts[-1], Plain):
            last.rows += len(spans)
        else:
            self._parts.append(Plain(len(spans), first))
        self.rows += len(spans)
        return job

    def _turn_to_counts(self) -> None:
        self._finish()
        texts = self.dictionary.texts()
        found = None
        if len(arrays.all_bytes(texts)) <= dictionaries.MOST_BYTES:
            data, spans = dictionaries.spans_of(texts)
            found = _as_counts(data, spans[:, None], 0)
        self._may_count = found is not None
        if found is not None:
            self._counts = found[self.codes.read(Block(0, self.rows))]
            self._parts, self.dictionary = [Plain(self.rows)], Dictionary()
            self.dictionary.stop_looking()

    def _append_counts(self, cells: Cells, spans: Array, position: int, expected: int) -> Callable[[], None] | None:
        if self._counts is None:
            return None
        found = cells.found[self] if self in cells.found else _as_counts(cells.data, spans, position)
        if found is None:
            self._finish()
            for part in arrays.slices(self.rows):
                shown = Shown(_as_numbers(self._counts[part], np.empty(part.stop - part.start)))
                self.dictionary.add(*dictionaries.spans_of(shown.texts))
            self._counts, self._may_count = None, False
            return None
        if (stop := self.rows + len(found)) > len(self._counts) or found.itemsize > self._counts.itemsize:
            self._finish()
            wide = self._counts[: self.rows].astype(np.result_type(self._counts, found), copy=False)
            self._counts = arrays.grown(wide, self.rows, self.rows + self._room(len(found), expected))
        return functools.partial(np.copyto, self._counts[self.rows : stop], found)


class Encoder:
    """Encodes columns that come in the same batches. They are complete when its `with` block has ended.

    `positions` say where each column is in a batch. By default a batch has just these columns.
    """

    def __init__(self, columns: int = 1, finds_counts: bool = False) -> None:
        self._storing, self._inserting, self._buffers = parallel.Crew(), parallel.Crew(), Buffers()
        self.columns = [Encoded(finds_counts, self._storing.finish) for _ in range(columns)]
        self._unstored: Callable[[], None] | None = None  # what is left to do for the last batch after its inserts
        self._key = object()  # of its codes in `Cells.found`

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._storing, self._inserting:
            if not error:
                self._end_batch()
                self._storing.finish()
        self._buffers = Buffers()
        for column in () if error else self.columns:
            column.close()

    @property
    def _dictionaries(self) -> list[Dictionary]:
        return [column.dictionary for column in self.columns]

    def prepare(self, cells: Cells, positions: Sequence[int] | None = None) -> Cells:
        """Do most of the work for a batch, and keep the results in it. Any thread may call this, at any time."""
        spans, positions = self._laid_out(cells, positions)
        cells.found[self._key] = codes = self._buffers.empty((len(self.columns), len(cells)), np.int32)
        cells.unknown = dictionaries.look_up(self._dictionaries, cells.data, spans, positions, codes)
        for column, position in zip(self.columns, positions, strict=True):
            if column._counts is not None and (found := _as_counts(cells.data, spans, position)) is not None:
                cells.found[column] = found
        return cells

    def add(self, cells: Cells, expected: int, positions: Sequence[int] | None = None) -> None:
        """Take the next rows. `expected` is about how many there will be in all."""
        if not (size := len(cells)) or not self.columns:
            return
        if self._key not in cells.found:
            self.prepare(cells, positions)
        (spans, positions), codes = self._laid_out(cells, positions), np.ascontiguousarray(cells.found[self._key])
        self._end_batch()
        dictionaries.keep_within_memory(self._dictionaries)
        jobs, searched, inserts = [], [], []
        for i, (column, position, unknown) in enumerate(zip(self.columns, positions, cells.unknown, strict=True)):
            dictionary = column.dictionary
            dictionary.expected = expected
            dictionary.admit(size)
            if dictionary.appending:
                jobs.append(column.append(cells, spans, position, expected))
                continue
            searched.append(i)
            if unknown:
                job = functools.partial(dictionary.insert, cells.data, spans, position, codes[i])
                inserts.append((unknown, i, job))
        inserts.sort(reverse=True)  # the dearest first, so that the threads finish together
        long = [job for unknown, _, job in inserts if unknown >= _MANY_NEW]
        short = [job for *_, job in inserts[len(long) :]]
        self._unstored = functools.partial(self._store, codes, searched, expected, jobs)
        if parallel.threads() > _FEW_THREADS:
            self._inserting.start([*long, functools.partial(_do_all, short)] if short else long)
        else:
            self._inserting.start(long[1:])
            _do_all(long[:1] + short)
            self._end_batch()

    def _end_batch(self) -> None:
        self._inserting.finish()
        if self._unstored:
            self._unstored()
            self._unstored = None

    def _store(self, codes: Array, searched: Sequence[int], expected: int, jobs: list[Callable[[], None]]) -> None:
        size = codes.shape[1]
        if places := [n for i in searched for n in (i, *self.columns[i].place_codes(size, expected))]:
            jobs.append(functools.partial(interning.squeeze_columns, codes.ravel(), size, np.array(places, np.int64)))
        while len(self._storing) >= min(parallel.threads(), _MOST_UNSTORED):
            self._storing.next_result()
        # The kernel has only the addresses of the columns' arrays, so its job keeps them alive.
        self._storing.start([functools.partial(_do_all, jobs, held=self.columns)])

    def _laid_out(self, cells: Cells, positions: Sequence[int] | None) -> tuple[Array, Sequence[int]]:
        spans = np.ascontiguousarray(cells.spans)
        if positions is None or LACKING not in positions:
            return spans, positions or range(len(self.columns))
        return np.pad(spans, ((0, 0), (0, 1))), [spans.shape[1] if at == LACKING else at for at in positions]


def _do_all(jobs: Sequence[Callable[[], None]], held: object = None) -> None:
    for job in jobs:
        job()


def _as_counts(data: Array, spans: Array, position: int) -> Array | None:
    found = np.empty(len(spans), np.int64)
    if not numbers.parse_counts(data, spans.ravel()[position:], spans.shape[1], found):
        return None
    return found.astype(np.int32) if found.max(initial=0) < 1 << 31 else found


def _as_numbers(counts: Array, out: Array) -> Array:
    out[:] = counts
    if counts.min(initial=0) < 0:
        out[counts < 0] = np.nan
    return out
