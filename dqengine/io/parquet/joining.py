"""Joins Parquet files of one schema into one file, without decoding their pages.

A footer says where in the file each row group's pages are, so those positions must be moved. pyarrow cannot change
them, so we find them in the footer's bytes, which are in Thrift's compact protocol.
"""

from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

_MAGIC = b"PAR1"
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12

# These are paths of field numbers from parquet.thrift: RowGroup.file_offset, and in ColumnMetaData, data_page_offset
# and dictionary_page_offset. The files must have no page index and no Bloom filter, which have positions too.
_POSITIONS = {(4, 5), (4, 1, 3, 9), (4, 1, 3, 11)}


class Part(NamedTuple):
    """One of the files to be joined."""

    pages: memoryview
    footer: bytes
    positions: list[int]  # where in the footer each position begins

    @classmethod
    def of(cls, file: pa.Buffer) -> "Part":
        data, positions = memoryview(file).cast("B"), list[int]()
        start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
        _walk_struct(footer := bytes(data[start:-8]), 0, (), positions)
        return cls(data[len(_MAGIC) : start], footer, positions)

    def metadata(self, shift: int) -> pq.FileMetaData:
        """The footer, for pages that lie `shift` bytes further on."""
        moved, done = bytearray(), 0
        for start in self.positions:
            moved += self.footer[done:start]
            number, done = _varint(self.footer, start)
            number += 2 * shift  # a signed number is stored doubled
            while number > 0x7F:
                moved.append(number & 0x7F | 0x80)
                number >>= 7
            moved.append(number)
        moved += self.footer[done:]
        return pq.read_metadata(pa.BufferReader(_MAGIC + moved + len(moved).to_bytes(4, "little") + _MAGIC))


def join(parts: Iterable[Part], out: BinaryIO) -> None:
    """There must be at least one part."""
    out.write(_MAGIC)
    footers, shift = [], 0
    for part in parts:
        footers.append(part.metadata(shift))
        out.write(part.pages)
        shift += len(part.pages)
    for footer in footers[1:]:
        footers[0].append_row_groups(footer)
    footers[0].write_metadata_file(file := pa.BufferOutputStream())
    out.write(file.getvalue()[len(_MAGIC) :])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number that begins at `at`, and where it ends."""
    number = bits = 0
    while data[at] > 0x7F:
        number, bits, at = number | (data[at] & 0x7F) << bits, bits + 7, at + 1
    return number | data[at] << bits, at + 1


def _walk_struct(data: bytes, at: int, path: tuple[int, ...], positions: list[int]) -> int:
    """Note the positions in the struct that begins at `at`. Returns where it ends."""
    field = 0
    while header := data[at]:
        if header >> 4:
            field, at = field + (header >> 4), at + 1
        else:
            doubled, at = _varint(data, at + 1)
            field = doubled // 2
        if (kind := header & 15) not in (_TRUE, _FALSE):
            at = _walk_value(data, at, kind, (*path, field), positions)
    return at + 1


def _walk_value(data: bytes, at: int, kind: int, path: tuple[int, ...], positions: list[int]) -> int:
    if kind in (_I16, _I32, _I64):
        if path in _POSITIONS:
            positions.append(at)
        return _varint(data, at)[1]
    if kind == _STRUCT:
        return _walk_struct(data, at, path, positions)
    if kind == _BINARY:
        return sum(_varint(data, at))
    if kind != _LIST:
        return at + {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]
    kind, count = data[at] & 15, data[at] >> 4
    count, at = _varint(data, at + 1) if count == 15 else (count, at + 1)
    for _ in range(count):
        at = _walk_value(data, at, kind, path, positions)
    return at
