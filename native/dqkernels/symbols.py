"""The QVD symbol codec."""

import numpy as np

from dqkernels.intrinsics import as_bits, as_float, bytes_equal_to, inner_word, put_word, trailing_zeros, word
from dqkernels.kernel import Bytes, Floats, Ints, OutBytes, OutFloats, OutInts, helper, kernel
from dqkernels.spans import copy

# The bits of a symbol's first byte.
INT, DOUBLE, TEXT = 1, 2, 4
# The bits in which `decode` reports what it saw.
# NOT_DIGITS also covers a leading zero. NOT_PLAIN is a dual that is not spelled like -12.5.
NOT_ASCII, NOT_DIGITS, UNKNOWN_TAG, NOT_FINITE, NOT_PLAIN = 1, 2, 4, 8, 16
PADDED = 32  # a dual that begins with a zero, as 007 does and 0.5 does not
_ZEROS, _NO_DIGIT = 0x3030303030303030, ~0x0F0F0F0F0F0F0F0F
_ONES, _HIGH_BITS = 0x0101010101010101, ~0x7F7F7F7F7F7F7F7F
_KEPT = (-(np.arange(16) < np.arange(16)[:, None]).astype(np.int8)).view(np.int64).ravel()  # two masks for each length


@helper
def _is_plain(data: Bytes, at: int, length: int) -> bool:
    points = others = 0
    for i in range(at + (data[at] == 45), at + length):
        points, others = points + (data[i] == 46), others + (not 48 <= data[i] <= 57)
    return others == points <= 1


@helper
def _is_known(tag: np.uint8) -> bool:
    return not (tag == 0 or tag == 3 or tag > 6)


@helper
def _measure(data: Bytes, start: int, guess: int) -> tuple[int, int]:
    """The length of the text at `start`, and the OR of its words after the digits are turned into 0 to 9.

    Testing a guess lets the processor run ahead to the next symbol, where a search would make it wait.
    """
    if guess < 16 and start + 16 <= len(data) and data[start + guess] == 0:
        first, second = inner_word(data, start), inner_word(data, start + 8)
        in_first, in_second = _KEPT[2 * guess], _KEPT[2 * guess + 1]
        if not ((first - _ONES) & ~first & in_first | (second - _ONES) & ~second & in_second) & _HIGH_BITS:
            return guess, (first ^ _ZEROS) & in_first | (second ^ _ZEROS) & in_second
    at, seen = start, 0
    while True:
        chunk = word(data, at)
        zeros = bytes_equal_to(chunk, 0)
        if zeros:
            return at - start + (trailing_zeros(zeros) >> 3), seen | (chunk ^ _ZEROS) & ((zeros & -zeros) - 1)
        at, seen = at + 8, seen | chunk ^ _ZEROS


@helper
def _end(data: Bytes, at: int) -> int:
    """Where the symbol at `at` ends."""
    tag = data[at]
    at += 1 + 4 * (tag & (INT | DOUBLE))
    return at + _measure(data, at, 16)[0] + 1 if tag & TEXT else at


@kernel
def guess_start(data: Bytes, least: int) -> int:
    """Where the first symbol at or after `least` probably begins, in bytes that may begin inside a symbol.

    A walk from a wrong place soon meets a byte that is no tag, or falls into step at the end of a text.
    """
    at = 0
    while at < len(data) and (at < least or not _is_known(data[at])):
        at = _end(data, at) if _is_known(data[at]) else at + 1
    return min(at, len(data))


@kernel
def decode(
    data: Bytes,
    stop: int,
    numbers: OutFloats,
    has_number: OutBytes,
    has_text: OutBytes,
    offsets: OutInts,
    starts: OutInts,
) -> tuple[int, int, int]:
    """Decode the whole symbols that begin before `stop`, or until `numbers` is full.

    Unless `offsets` is empty, it gets the texts' offsets from 0, and `starts` gets their places in `data`.
    Returns the symbols and bytes read, and what it met.
    """
    size, count, done, seen, padded, met, guess, total = len(data), 0, 0, 0, False, 0, 0, 0
    while done < stop and count < len(numbers):
        tag = data[done]
        if not _is_known(tag):
            met |= UNKNOWN_TAG
            break
        start, number = done + 1, np.nan
        if tag & INT:
            number = float(np.int32(word(data, start)))
            start += 4
        elif tag & DOUBLE:
            number = as_float(word(data, start))
            met |= NOT_FINITE * (not abs(number) < np.inf)
            start += 8
        end, length, bits = start, 0, 0
        if tag & TEXT:
            length, bits = _measure(data, start, guess)
            end, guess = start + length + 1, length
        if end > size:
            break
        if length > 1 and data[start] == 48:
            padded = True
            met |= PADDED * (tag > TEXT and data[start + 1] != 46)
        if tag > TEXT and bits & _NO_DIGIT and not met & NOT_PLAIN and not _is_plain(data, start, length):
            met |= NOT_PLAIN
        numbers[count], has_number[count], has_text[count] = number, number == number, tag >= TEXT
        if len(offsets):
            starts[count], offsets[count] = start, total
        count, done, seen, total = count + 1, end, seen | bits, total + length
    if len(offsets):
        offsets[count] = total
    met |= NOT_ASCII * (seen & _HIGH_BITS != 0) | NOT_DIGITS * (padded or seen & _NO_DIGIT != 0)
    return count, done, met


@kernel
def skim(data: OutBytes, stop: int, most: int) -> tuple[int, int, int]:
    """Pass over up to `most` symbols, and return what `decode` does. It meets only UNKNOWN_TAG and NOT_ASCII.

    The bytes of numbers are set to zero, so that the bytes read are valid UTF-8 exactly if all the texts are.
    """
    size, count, done, seen, guess = len(data), 0, 0, 0, 0
    while done < stop and count < most:
        tag = data[done]
        if not _is_known(tag):
            return count, done, UNKNOWN_TAG
        at = done + 1
        if tag & INT:
            at += 4
            if at <= size:
                data[at - 4] = data[at - 3] = data[at - 2] = data[at - 1] = 0
        elif tag & DOUBLE:
            put_word(data, at, 0)
            at += 8
        if tag & TEXT:
            guess, bits = _measure(data, at, guess)
            at, seen = at + guess + 1, seen | bits
        if at > size:
            break
        count, done = count + 1, at
    return count, done, NOT_ASCII * (seen & _HIGH_BITS != 0)


@kernel
def encode(tags: Bytes, numbers: Floats, offsets: Ints, heap: Bytes, out: OutBytes) -> int:
    """Write symbols into `out`, which must hold them, and return their size."""
    at = 0
    for i in range(len(tags)):
        tag = tags[i]
        out[at] = tag
        at += 1
        if tag & INT:
            put_word(out, at, int(numbers[i]))
            at += 4
        elif tag & DOUBLE:
            put_word(out, at, as_bits(numbers[i]))
            at += 8
        if tag & TEXT:
            length = offsets[i + 1] - offsets[i]
            copy(heap, offsets[i], length, out, at)
            out[at + length] = 0
            at += length + 1
    return at


@helper
def _move_back(data: OutBytes, start: int, stop: int, to: int) -> int:
    if start - to >= 8:
        copy(data, start, stop - start, data, to)
    elif start > to:  # too close to copy by words
        for i in range(stop - start):
            data[to + i] = data[start + i]
    return to + stop - start


@kernel
def keep_only(data: OutBytes, keep: Bytes) -> int:
    """Move the symbols that `keep` marks to the front, and return their size. `keep` has an item for each symbol."""
    at = start = to = 0
    for wanted in keep:
        stop, at = at, _end(data, at)
        if not wanted:
            to, start = _move_back(data, start, stop, to), at
    return _move_back(data, start, at, to)
