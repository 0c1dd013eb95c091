"""Dictionary encoding of text.

A cell is given as a span of some bytes: its start in the lower half of a word, and its length in the upper half.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dqengine.errors import FileError
from dqengine.runtime import memory
from dqengine.table import arrays
from dqengine.table.arrays import Array, Texts
from dqkernels import interning

MOST_BYTES = (1 << 31) - 1  # that spans can point into
_TRIALS = [(1 << 17, 0.98), (1 << 21, 0.8)]  # at this many texts, lookups stop if this share of them was new
_FEW_SLOTS, _MANY_SLOTS = 1 << 16, 1 << 19


class _Known(NamedTuple):
    """A dictionary as it was at one moment, for the threads that look texts up."""

    fields: tuple[int, ...]  # as the kernel takes them
    held: tuple[Array, ...]  # the arrays whose addresses those are


class Dictionary:
    """Texts in order of first appearance. One thread at a time adds to it, while any others `look_up`.

    It stops looking for repeats once nearly every text has proved new, or when it is told to.
    """

    def __init__(self, expected: int = 0) -> None:
        self.expected = expected  # about how many texts will come
        self.count = self.seen = 0
        self.slots = _empty_slots(256)
        self.offsets = np.zeros(129, np.int64)
        self.heap = np.empty(2048, np.uint8)
        self._used = 0  # of the heap
        self._known: _Known | None = None
        self._publish()

    @property
    def appending(self) -> bool:
        return self._known is None

    def stop_looking(self) -> None:
        self.slots, self._known = arrays.NO_INTS, None

    def shrink(self) -> None:
        """Give back the spare room, once it has stopped looking. Raises ValueError if its texts are in use."""
        self.offsets.resize(self.count + 1)
        self.heap.resize(self._used)

    def _publish(self) -> None:
        held = self.slots, self.offsets, self.heap
        if self._known and all(map(operator.is_, held, self._known.held)):
            fields = self._known.fields[:-1]
        else:
            fields = self.slots.ctypes.data, len(self.slots), self.offsets.ctypes.data, self.heap.ctypes.data
        self._known = _Known((*fields, self.count), held)

    def add(self, data: Array, spans: Array, found: Array | None = None) -> Array:
        """The codes of these cells. `found` is what `look_up` gave for them, and is filled in."""
        spans, before = np.ascontiguousarray(spans)[:, None], self.count
        self.admit(len(spans))
        if self.appending:
            self.reserve(data, spans, 0, lambda: None)()
            return np.arange(before, self.count, dtype=np.int32)
        if found is None:
            found = np.full(len(spans), -1, np.int32)
            if self.count:
                look_up([self], data, spans, [0], found)
        self.insert(data, spans, 0, found)
        return found

    def admit(self, cells: int) -> None:
        """Call this before each batch is inserted or appended, since it decides which of the two is done."""
        if self._is_futile():
            self.stop_looking()
        self.seen += cells

    def insert(self, data: Array, spans: Array, position: int, codes: Array) -> None:
        """Give a code to each cell of one column that `look_up` did not find. `spans` is [row, column]."""
        column, row, scratch = spans.ravel()[position:], 0, np.empty(interning.SCRATCH, np.int64)
        while True:
            places = len(self.slots) // 2  # a small table is kept emptier, so that few texts are out of place
            most = 3 * places // 8 if places < _FEW_SLOTS else 5 * places // 8
            row, self.count = interning.intern(
                data, column, spans.shape[1], codes, row, self.slots, self.offsets, self.heap, self.count,
                min(most, len(self.offsets) - 1), scratch,
            )  # fmt: skip
            self._used = int(self.offsets[self.count])
            if row == len(codes):
                return self._publish()
            self.offsets = arrays.grown(self.offsets, self.count + 1, self.count + 2, 4)
            with memory.for_lookups():
                self.heap = arrays.grown(self.heap, self._used, self._used + (int(spans[row, position]) >> 32), 4)
                if self.count >= most:
                    leaps = places < _FEW_SLOTS or (places < _MANY_SLOTS and self._population > 1.25 * places)
                    interning.rehash(self.slots, larger := _empty_slots(places * (4 if leaps else 2)))
                    self.slots = larger

    def reserve(self, data: Array, spans: Array, position: int, finish: Callable[[], None]) -> Callable[[], None]:
        """Append one column's cells as they are. Returns the job that copies them, which any thread may do later.

        If the arrays must move, `finish` is called first, and must wait for all such jobs.
        """
        count, used = self.count, self._used
        self.count, self._used = count + len(spans), used + int(spans.view(np.int32)[:, 2 * position + 1].sum())
        if self.count >= len(self.offsets) or self._used > len(self.heap):
            finish()  # untouched memory costs nothing, so we take enough for all that is expected
            growth = min(max(1.1 * (self.count + self.expected - self.seen) / self.count, 2), 16)
            if self.count >= len(self.offsets):
                self.offsets = arrays.grown(self.offsets, count + 1, int(self.count * growth))
            if self._used > len(self.heap):
                self.heap = arrays.grown(self.heap, used, int(self._used * growth))
        ends, heap = self.offsets[count + 1 : self.count + 1], self.heap[used : self._used]
        return functools.partial(interning.append, data, spans.ravel()[position:], spans.shape[1], used, ends, heap)

    @property
    def _population(self) -> float:
        """An estimate of how many distinct texts the whole column has, from the repeats so far."""
        return self.seen**2 / (2 * (self.seen - self.count) + 1)

    def _is_futile(self) -> bool:
        """Whether lookups no longer pay. A column that repeats later also begins with new texts, so estimate first."""
        for least, share in _TRIALS:
            if self.count >= least and self.count > share * self.seen:
                return self._population > self.expected / 3
        return False

    @property
    def searched_bytes(self) -> int:
        """The bytes that lookups range over. They must stay in memory, and more of them make lookups slower."""
        return 0 if self._known is None else self.slots.nbytes + self._used

    def texts(self, then_null: bool = False) -> Texts:
        if not then_null:
            return arrays.from_buffers(self.offsets[: self.count + 1], self.heap[: self._used])
        offsets = arrays.grown(self.offsets, self.count + 1, self.count + 2)[: self.count + 2]
        offsets[-1] = self._used
        return arrays.from_buffers(offsets, self.heap[: self._used], np.append(np.ones(self.count, np.bool_), False))


def look_up(
    dictionaries: Sequence[Dictionary], data: Array, spans: Array, positions: Sequence[int], codes: Array
) -> list[int]:
    """Look up the column at each position in its dictionary. `spans` is [row, column], and `codes` is [column, row].

    A text that is not known yet gets the code -1, and the counts of those are returned. A dictionary that has stopped
    looking leaves its codes as they are.
    """
    states, fields = [dictionary._known for dictionary in dictionaries], list[int]()
    for target, (known, position) in enumerate(zip(states, positions, strict=True)):
        if known:
            fields += position, target, *known.fields
    unknown, scratch = np.zeros(len(states), np.int64), np.empty(interning.SCRATCH, np.int64)
    if fields:
        columns = np.array(fields, np.int64)
        interning.look_up(data, spans.ravel(), spans.shape[1], columns, codes.ravel(), unknown, scratch)
    return unknown.tolist()


def _empty_slots(count: int) -> Array:
    """They begin on a cache line. np.zeros would be slower: a page that is read before it is written faults twice."""
    words = np.full(2 * count + 8, 0, np.int64)
    return words[-words.ctypes.data % 64 // 8 :][: 2 * count]


def spans_between(starts: Array, ends: Array) -> Array:
    return starts | (ends - starts).astype(np.int64, copy=False) << 32


def spans_of(texts: Texts) -> tuple[Array, Array]:
    """The bytes of the texts, and their spans."""
    edges, heap = arrays.buffers(texts)
    if edges[-1] - edges[0] > MOST_BYTES:
        raise FileError("a text is longer than 2 GB, which is the limit")
    data, edges = heap[edges[0] : edges[-1]], edges - edges[0]
    return data, spans_between(edges[:-1], edges[1:])


def keep_within_memory(dictionaries: list[Dictionary]) -> None:
    """If the dictionaries no longer fit, the largest stops its lookups. Its repeats are found later, on disk."""
    if dictionaries and not memory.fits(sum(dictionary.searched_bytes for dictionary in dictionaries)):
        max(dictionaries, key=lambda dictionary: dictionary.searched_bytes).stop_looking()
