"""One QVD's header, and the bytes of its body."""

import itertools

import numpy as np

from dqengine import memory
from dqengine.formats.files import InputFile
from dqengine.formats.qvd import header as headers
from dqengine.formats.source import distinct_names
from dqengine.table.arrays import Array
from dqengine.table.codes import Block
from dqkernels import records

_RUN = 1 << 16


class QvdFile:
    def __init__(self, file: InputFile) -> None:
        self.file, self.header = file, headers.read(file)
        self.names, self.notes = distinct_names([field.name for field in self.header.fields])
        self.fields = dict(zip(self.names, self.header.fields, strict=True))

    def read(self, offset: int, size: int) -> Array:
        return self.file.read(self.header.size + offset, size)

    def records(self, block: Block) -> Array:
        size = self.header.record_size

        def read() -> Array:
            with memory.for_a_block():
                return self.read(self.header.records_offset + block.start * size, block.size * size)

        return block.remember(self, read)

    def records_at(self, rows: Array) -> Array:
        """Each run of nearby rows is read at once."""
        size = self.header.record_size
        chosen = np.empty(len(rows) * size, np.uint8)
        cuts = dict.fromkeys(np.searchsorted(rows, np.arange(0, self.header.rows + _RUN, _RUN)).tolist())
        for start, stop in itertools.pairwise(cuts):
            run = self.records(Block(int(rows[start]), int(rows[stop - 1]) + 1))
            records.choose(run, size, rows[start:stop] - rows[start], chosen[start * size : stop * size])
        return chosen
