"""Joins Parquet files of one schema and one row group each into one file, without decoding their pages."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dqengine.io.parquet import footer
from dqengine.io.parquet.footer import MAGIC, TAIL

# The files must have no page index and no Bloom filter, which have positions too.
_POSITIONS = footer.GROUP_OFFSET, footer.DATA_OFFSET, footer.DICTIONARY_OFFSET


def join(files: Iterable[pa.Buffer], out: BinaryIO) -> None:
    """There must be at least one file."""
    out.write(MAGIC)
    footers, shift = [], 0
    for file in files:
        data = memoryview(file).cast("B")
        end = len(data) - TAIL - footer.length(data[-TAIL:])
        footers.append(_moved(bytes(data[end:-TAIL]), shift))
        out.write(data[len(MAGIC) : end])
        shift += end - len(MAGIC)
    for later in footers[1:]:
        footers[0].append_row_groups(later)
    footers[0].write_metadata_file(whole := pa.BufferOutputStream())
    out.write(whole.getvalue()[len(MAGIC) :])


def _parsed(data: bytes) -> pq.FileMetaData:
    return pq.read_metadata(pa.BufferReader(MAGIC + data + len(data).to_bytes(4, "little") + MAGIC))


def _moved(data: bytes, shift: int) -> pq.FileMetaData:
    """A footer, for pages that lie `shift` bytes further on."""
    values, places = footer.find(np.frombuffer(data, np.uint8), _POSITIONS, 1, _parsed(data).num_columns)
    pieces, done = list[bytes](), 0
    for place, position in sorted(zip(places[places >= 0].tolist(), values[places >= 0].tolist(), strict=True)):
        pieces += data[done:place], _varint(position + shift)
        done = place + len(_varint(position))
    return _parsed(b"".join([*pieces, data[done:]]))


def _varint(position: int) -> bytes:
    """Thrift doubles a positive number, and stores seven bits in a byte. The high bit says that more follow."""
    *low, last = (2 * position >> bits & 0x7F for bits in range(0, position.bit_length() + 1, 7))
    return bytes([*(byte | 0x80 for byte in low), last])
