"""Splits chunks of UTF-8 into batches of rows."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dqengine import memory
from dqengine.formats.files import InputFile
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqkernels import delimited

MAX_ROW_BYTES = 128 << 20
NO_DELIMITER = "\n"  # a line break ends a cell anyway
_CELLS = 9 << 16


@dataclass
class Rows:
    data: Array
    views: Array  # [column, row, 2]
    facts: Array  # [fact, row]

    @classmethod
    def blank(cls, count: int) -> "Rows":
        """Of one column."""
        return cls(arrays.NO_BYTES, np.zeros((1, count, 2), np.int64), np.zeros((delimited.FACTS, count), np.int64))

    def __len__(self) -> int:
        return self.facts.shape[1]

    def where(self, keep: Array | slice) -> "Rows":
        if isinstance(keep, slice):
            return Rows(self.data, self.views[:, keep], self.facts[:, keep])
        return Rows(self.data, self.views.compress(keep, axis=1), self.facts.compress(keep, axis=1))

    def cells(self, row: int) -> list[str]:
        def text(view: Array) -> bytes:
            start, tag = view.tolist()
            return self.data[start : start - tag].tobytes() if tag < 0 else view.tobytes()[: tag >> 24]

        return [text(view).decode(errors="replace") for view in self.views[: self.facts[delimited.FILLED, row], row]]


def split(
    chunks: Iterable[Array], file: InputFile, delimiter: str, width: int, trim: bool = True, line: int = 1
) -> Iterator[Rows]:
    """A batch stays valid until the one after the next is asked for, so that one can be encoded meanwhile."""
    room = max(_CELLS // (width + 2), 64) | 8  # an odd stride keeps the columns out of each other's cache lines
    shapes = [(width, room, 2), (delimited.FACTS, room)]
    spare = itertools.cycle([[np.empty(shape, np.int64) for shape in shapes] for _ in range(2)])
    views, facts = next(spare)
    data = np.empty(0, np.uint8)
    for chunk in itertools.chain(chunks, [None]):
        final = chunk is None
        if chunk is not None:
            with memory.for_a_block():
                data = np.append(data, chunk) if len(data) else chunk
        count = room
        while count == room:
            count, used, line, quote = delimited.tokenise(
                data, final, ord(delimiter), trim, line,
                views.ravel(), facts.ravel(),
            )  # fmt: skip
            if count:
                yield Rows(data[:used], views, facts).where(slice(count))
                views, facts = next(spare)
            data = data[used:]
            if quote < 0 or (quote and (final or len(data) > MAX_ROW_BYTES)):
                raise file.error(f"line {abs(quote):,} opens a quote that never closes; close it, or double it")
        if len(data) > MAX_ROW_BYTES:
            raise file.error(f"line {line:,} is longer than {MAX_ROW_BYTES >> 20} MB, which is the limit")
