"""The numbers that a Parquet file's footer has for each column of each row group.

pyarrow gives them only one at a time, cannot change them, and ends the process if a column's entry is damaged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dqengine.table.arrays import Array
from dqkernels import footers

MAGIC = b"PAR1"
TAIL = 8  # the footer's length and the magic follow it

# These are paths of field numbers in parquet.thrift, beginning at FileMetaData.
GROUP_OFFSET = 4, 5
UNCOMPRESSED_SIZE = 4, 1, 3, 6
DATA_OFFSET = 4, 1, 3, 9
DICTIONARY_OFFSET = 4, 1, 3, 11
NULL_COUNT = 4, 1, 3, 12, 3

_DEPTH = 64


class Found(NamedTuple):
    """Both are [path, row group, column], and are -1 where the footer has no such number."""

    values: Array
    places: Array


def length(tail: bytes | memoryview | Array) -> int:
    return int.from_bytes(bytes(tail[:4]), "little")


def find(footer: Array, paths: Sequence[tuple[int, ...]], groups: int, columns: int) -> Found:
    packed = np.array([int.from_bytes(bytes(path)) for path in paths], np.int64)
    values, places = np.full((2, len(paths), groups, columns), -1, np.int64)
    footers.find(footer, packed, groups, columns, values.ravel(), places.ravel(), np.empty(3 * _DEPTH, np.int64))
    return Found(values, places)
