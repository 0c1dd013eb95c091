"""Splits chunks of UTF-8 into batches of rows."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dqengine.formats.files import InputFile
from dqengine.table.arrays import Array
from dqkernels import delimited

MAX_ROW_BYTES = 128 << 20
NO_DELIMITER = "\n"  # a line break ends a cell anyway
_CELLS = 1 << 19


@dataclass
class Rows:
    data: Array
    starts: Array  # [column, row]
    ends: Array
    facts: Array  # [fact, row]

    def __len__(self) -> int:
        return self.facts.shape[1]

    def where(self, keep: Array | slice) -> "Rows":
        if isinstance(keep, slice):
            return Rows(self.data, self.starts[:, keep], self.ends[:, keep], self.facts[:, keep])
        return Rows(self.data, *(array.compress(keep, axis=1) for array in (self.starts, self.ends, self.facts)))

    def cells(self, row: int) -> list[str]:
        spans = zip(self.starts[:, row].tolist(), self.ends[:, row].tolist(), strict=True)
        return [
            self.data[start:end].tobytes().decode(errors="replace")
            for start, end in itertools.islice(spans, self.facts[delimited.CELLS, row])
        ]


def split(
    chunks: Iterable[bytes], file: InputFile, delimiter: str, width: int, trim: bool = True, line: int = 1
) -> Iterator[Rows]:
    """A batch stays valid until the one after the next is asked for, so that one can be encoded meanwhile."""
    room = max(_CELLS // (width + 2), 64) | 8  # an odd stride keeps the columns out of each other's cache lines
    shapes = [(width, room), (width, room), (delimited.FACTS, room)]
    spare = itertools.cycle([[np.empty(shape, np.int64) for shape in shapes] for _ in range(2)])
    starts, ends, facts = next(spare)
    data = np.empty(0, np.uint8)
    for chunk in itertools.chain(chunks, [None]):
        final = chunk is None
        data = np.concatenate([data, np.frombuffer(chunk or b"", np.uint8)])
        count = room
        while count == room:
            count, used, line, quote = delimited.tokenise(
                data, final, ord(delimiter), trim, line,
                starts.ravel(), ends.ravel(), facts.ravel(),
            )  # fmt: skip
            if count:
                yield Rows(data[:used], starts, ends, facts).where(slice(count))
                starts, ends, facts = next(spare)
            data = data[used:]
            if quote < 0 or (quote and (final or len(data) > MAX_ROW_BYTES)):
                raise file.error(f"line {abs(quote):,} opens a quote that never closes; close it, or double it")
        if len(data) > MAX_ROW_BYTES:
            raise file.error(f"line {line:,} is longer than {MAX_ROW_BYTES >> 20} MB, which is the limit")
