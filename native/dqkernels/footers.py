"""Finds whole numbers in a Parquet file's footer, which is in Thrift's compact protocol. The bytes may be damaged.

A path is the field numbers that lead to a value, a byte each, with the outermost in the highest byte.
"""

from dqkernels.intrinsics import shift_right, wrapping_multiply
from dqkernels.kernel import Bytes, Ints, OutInts, helper, kernel

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12
_GROUPS, _COLUMNS = 0x04, 0x0401  # the paths of the list of row groups, and of a row group's list of columns
_IN_STRUCT = -1


@helper
def _varint(data: Bytes, at: int) -> tuple[int, int]:
    """The number that begins at `at`, and where it ends."""
    number, bits, more = 0, 0, True
    while more and at < len(data) and bits < 64:
        number, more = number | (data[at] & 0x7F) << bits, data[at] > 0x7F
        bits, at = bits + 7, at + 1
    return number, at


@kernel
def find(data: Bytes, paths: Ints, groups: int, columns: int, values: OutInts, places: OutInts, stack: OutInts) -> None:
    """Note the numbers at these paths and where they begin, as [path, row group, column]. It stops at any damage.

    A number of the row group itself counts as its first column's. The stack has three words for each open struct or
    list: its path, then a struct's last field or a list's items left, and then the type of those items.
    """
    at, top, group, column = 0, 0, -1, -1
    stack[0], stack[1], stack[2] = 0, 0, _IN_STRUCT
    while 0 <= top < len(stack) - 6 and 0 <= at < len(data):
        path, kind = stack[top], stack[top + 2]
        if kind == _IN_STRUCT:
            header, at = int(data[at]), at + 1
            if header == 0:
                top -= 3
                continue
            field, kind = stack[top + 1] + (header >> 4), header & 15
            if header >> 4 == 0:
                field, at = _varint(data, at)
                field >>= 1
            stack[top + 1], path = field, wrapping_multiply(path, 256) | field & 255
            if _TRUE <= kind <= _FALSE:
                continue
        elif stack[top + 1] <= 0:
            top -= 3
            continue
        else:
            stack[top + 1] -= 1
            group, column = group + (path == _GROUPS), -1 if path == _GROUPS else column + (path == _COLUMNS)
        if _I16 <= kind <= _I64:
            start, own = at, column if path >> 16 else 0
            number, at = _varint(data, at)
            for i in range(len(paths)):
                if paths[i] == path and 0 <= group < groups and 0 <= own < columns:
                    cell = (i * groups + group) * columns + own
                    values[cell], places[cell] = shift_right(number, 1) ^ -(number & 1), start
        elif kind == _BINARY:
            number, at = _varint(data, at)
            at += number & 0xFFFFFFFF
        elif kind == _STRUCT:
            top += 3
            stack[top], stack[top + 1], stack[top + 2] = path, 0, _IN_STRUCT
        elif kind == _LIST and at < len(data):
            count, kind, at = data[at] >> 4, data[at] & 15, at + 1
            if count == 15:
                count, at = _varint(data, at)
            top += 3
            stack[top], stack[top + 1], stack[top + 2] = path, count, kind
        elif _TRUE <= kind <= _BYTE or kind == _DOUBLE:
            at += 8 if kind == _DOUBLE else 1
        else:
            return
