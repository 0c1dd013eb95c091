"""A glob of many small QVDs, read as if it were one file.

Python's work for each field of each file would cost far more than the data. So the files are read into one buffer, and
each step is one kernel call for a field.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from dqengine.errors import FileError
from dqengine.io.qvd.decoding import Decoded
from dqengine.io.qvd.file import QvdFile
from dqengine.io.qvd.header import Field
from dqengine.io.qvd.walking import Run
from dqengine.runtime import memory, parallel
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Blocks
from dqengine.table.values import first_format
from dqkernels import bundles, spans

SMALL = 1 << 15  # the average bytes of a field in a file, up to which Python's work for it counts
_MOST_BYTES = 512 << 20


class Strand:
    """One field of all the files. As `Codes`, it points into all the files' symbols, which one NULL follows."""

    def __init__(self, data: Array, files: Array, first: QvdFile, fields: Sequence[Field]) -> None:
        """`files` has, for each file, where its body and its records begin in `data`, its rows, and its stride."""
        own = [(f.offset, f.length, f.symbols, f.bit, f.width, f.bias, f.first_bad_index) for f in fields]
        offset, length, symbols, bit, width, bias, first_bad = np.array(own, np.int64).T
        body, records, rows, stride = files.T
        self._data, self._first, self._fields = data, first, fields
        self.rows, self._null, self._starts, self._lengths = int(rows.sum()), int(symbols.sum()), body + offset, length
        words = {
            bundles.START: self._starts,
            bundles.LENGTH: length,
            bundles.SYMBOLS: symbols,
            bundles.BEFORE: symbols.cumsum() - symbols,
            bundles.FIRST_ROW: rows.cumsum() - rows,
            bundles.LAST_ROW: rows.cumsum(),
            bundles.BIT: 8 * records + bit * (width > 0),
            bundles.STRIDE: stride,
            bundles.WIDTH: width,
            bundles.BIAS: bias,
            bundles.FIRST_BAD: first_bad,
        }
        self._layout = np.column_stack([words[word] for word in range(bundles.WORDS)]).ravel()

    def read(self, block: Block) -> Array:
        self._unpack(codes := np.arange(block.start, block.stop, dtype=np.int64))
        return codes

    def at(self, rows: Array, block: Block) -> Array:
        self._unpack(codes := rows.astype(np.int64))
        return codes

    def _unpack(self, rows: Array) -> bool:
        return bundles.unpack(self._data, self._layout, self._null, rows)

    def run(self) -> Run:
        """All the files' symbols, end to end."""
        offsets = np.append(0, self._lengths.cumsum())
        spans.gather_spans(self._data, self._starts, offsets, data := np.empty(offsets[-1], np.uint8))
        number_format = first_format(field.format for field in self._fields)
        whole = Field(self._fields[0].name, 0, 0, 0, number_format, self._null, 0, len(data), "", ())
        return Run(self._first, whole, self._null, data)

    def is_sound(self) -> bool:
        counts_agree, is_ascii = bundles.skim(self._data, self._layout)
        if counts_agree and not is_ascii:
            try:
                Decoded([self.run()], numbers=False, texts=True)  # decoding tests the texts for UTF-8
            except FileError:
                return False
        every_row = (np.arange(block.start, block.stop, dtype=np.int64) for block in Blocks(self.rows))
        return counts_agree and all(map(self._unpack, every_row))


def suits(size: int, files: int, fields: int) -> bool:
    """Whether files of this size in all are worth bundling, and fit in memory together."""
    return size <= min(SMALL * files * fields, _MOST_BYTES) and memory.fits(4 * size)


def read(qvds: Sequence[QvdFile], fields: Mapping[str, Sequence[Field]]) -> dict[str, Strand]:
    """Each field, found sound in every file. After any damage there are none: only a file read alone can name it."""
    headers = [qvd.header for qvd in qvds]
    edges = [0, *itertools.accumulate(header.records_offset + header.rows * header.record_size for header in headers)]
    data = np.empty(edges[-1], np.uint8)
    for qvd, (start, stop) in zip(qvds, itertools.pairwise(edges), strict=True):
        with qvd.file.open() as stream:
            stream.seek(qvd.header.size)
            if stream.readinto(data[start:stop].data) != stop - start:  # type: ignore[attr-defined]
                raise qvd.file.error("ends too soon")
    places = [(at, at + h.records_offset, h.rows, 8 * h.record_size) for h, at in zip(headers, edges, strict=False)]
    files = np.array(places, np.int64)
    strands = {name: Strand(data, files, qvds[0], own) for name, own in fields.items()}
    with parallel.suited_to(sum(header.rows for header in headers)):
        return strands if all(parallel.each(Strand.is_sound, strands.values())) else {}
