"""Reads numbers as people spell them."""

import numpy as np

from dqkernels.intrinsics import prefetch, shift_right, word, wrapping_multiply
from dqkernels.kernel import Bytes, Ints, OutBytes, OutFloats, OutInts, helper, kernel
from dqkernels.spans import head

# What a spelling shows. The first three are also traits of a value.
DECIMALS = 1
CODE = 2  # 007, 1E3 or +4912345
LONG = 4  # a whole number of 15 digits or more
DECORATED = 32  # grouped, or with a decimal comma, currency, percent sign, brackets or a trailing minus
INEXACT = 64  # the caller must parse the digits; the output is only the sign, times 0.01 for a percentage
SEPARATED = 128  # has a point or a comma, so the decimal convention matters

_OTHER, _SPACE, _MINUS, _PLUS, _CURRENCY, _PERCENT, _OPEN, _CLOSE, _CURLY_APOSTROPHE = range(9)
_POWERS = np.array([float(10**n) for n in range(23)])
_WHOLE_POWERS = 10 ** np.arange(8, dtype=np.int64)
_POINT, _COMMA, _APOSTROPHE = 46, 44, 39
_PHONE_DIGITS = 7  # with fewer, a number after a plus is more likely an amount
_COUNT_DIGITS = 14  # a longer number is LONG, and needs its text
_ZEROS = 0x3030303030303030


@helper
def _mark(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The kind and the length of the UTF-8 character at data[at]."""
    three = head(data, at, min(end - at, 3))
    two, one = three & 0xFFFF, three & 0xFF
    if one < 128:
        sign = _MINUS if one == 45 else _PLUS if one == 43 else _OPEN if one == 40 else _CLOSE if one == 41 else _OTHER
        return _SPACE if one == 32 else _CURRENCY if one == 36 else _PERCENT if one == 37 else sign, 1
    if two == 0xA0C2:  # no-break space
        return _SPACE, 2
    if two == 0xA3C2 or two == 0xA5C2:  # pound, yen
        return _CURRENCY, 2
    if two == 0xBCCA or two == 0xB4C2:  # the modifier letter apostrophe, and an acute accent typed for one
        return _CURLY_APOSTROPHE, 2
    if three == 0x9980E2 or three == 0x9880E2:  # the closing and the opening single quotation mark
        return _CURLY_APOSTROPHE, 3
    if three == 0xAF80E2 or three == 0x8980E2:  # narrow no-break space, thin space
        return _SPACE, 3
    if two == 0x82E2 and three >> 16 >= 0xA0:  # Unicode's currency block, with the euro and the rupee
        return _CURRENCY, 3
    return _MINUS if three == 0x9288E2 else _OTHER, 3


@helper
def _digit(data: Bytes, at: int, end: int) -> bool:
    return at < end and 48 <= data[at] <= 57


@helper
def _parse(data: Bytes, at: int, end: int, decimal: int) -> tuple[float, int]:
    marks = shows = 0  # marks has a bit for each kind met around the digits
    mantissa = digits = exponent = 0
    for after in range(2):
        while at < end and not _digit(data, at, end) and (after or data[at] != decimal):
            kind, length = _mark(data, at, end)
            misplaced = kind == _OPEN or kind == _PLUS if after else kind == _CLOSE or kind == _PERCENT
            if kind == _OTHER or kind == _CURLY_APOSTROPHE or misplaced or (kind != _SPACE and marks >> kind & 1):
                return np.nan, 0
            if length > 1 or kind > _PLUS or (kind == _MINUS if after else kind == _SPACE and marks >> _MINUS):
                shows |= DECORATED
            marks |= 1 << kind
            at += length
        if after:
            break

        first, run, group, lead = at, 0, 0, 0
        while at < end:
            byte = data[at]
            if 48 <= byte <= 57:
                digits += digits > 0 or byte > 48
                if digits <= 18:
                    mantissa = mantissa * 10 + (byte - 48)
                exponent -= shows & DECIMALS
                run += 1
                at += 1
            elif shows & DECIMALS:
                break
            elif byte == decimal:
                if (group and run != 3) or not (run or _digit(data, at + 1, end)):
                    return np.nan, 0
                shows |= DECIMALS | SEPARATED | (DECORATED if decimal == _COMMA else 0)
                at += 1
            else:
                kind, length = _mark(data, at, end)
                is_apostrophe = byte == _APOSTROPHE or kind == _CURLY_APOSTROPHE
                separates = kind == _SPACE or byte == _POINT + _COMMA - decimal or is_apostrophe
                if not separates or not _digit(data, at + length, end):
                    break
                if group and (run != 3 or group != byte):
                    return np.nan, 0
                shows |= DECORATED | (SEPARATED if byte == _POINT + _COMMA - decimal else 0)
                run, group, lead = 0, byte, lead if group else run
                at += length
        if at == first or (group and not shows & DECIMALS and (run != 3 or lead > 3 or data[first] == 48)):
            return np.nan, 0
        if data[first] == 48 and _digit(data, first + 1, end) and not shows & DECORATED:
            shows |= CODE
        if marks == 1 << _PLUS and digits >= _PHONE_DIGITS and not shows & SEPARATED and group <= 32 and at == end:
            shows |= CODE

        if at < end and data[at] | 32 == 101:  # e or E
            sign = head(data, at + 1, min(end - at - 1, 1))
            signed = sign == 43 or sign == 45
            at += 1 + signed
            if not _digit(data, at, end):
                return np.nan, 0
            power = 0
            while _digit(data, at, end):
                power = min(power * 10 + (data[at] - 48), 99999)
                at += 1
            exponent += -power if sign == 45 else power
            if not signed and not shows & DECIMALS:
                shows |= CODE
        elif digits >= 15 and not shows & DECIMALS and not marks >> _PERCENT & 1:
            shows |= LONG
        elif digits + exponent >= 16 and not marks >> _PERCENT & 1:  # as a database exports a key of type DECIMAL
            zeros = 0
            while zeros < -exponent and data[at - 1 - zeros] == 48:
                zeros += 1
            shows |= LONG if zeros == -exponent else 0

    bracketed, minus, percent = marks >> _OPEN & 1, marks >> _MINUS & 1, marks >> _PERCENT & 1
    if at < end or bracketed != marks >> _CLOSE & 1 or bracketed + minus + (marks >> _PLUS & 1) > 1:
        return np.nan, 0
    unit = -1.0 if bracketed or minus else 1.0
    exponent = exponent - 2 * percent if mantissa else 0
    if mantissa > 1 << 53 or abs(exponent) > 22:
        return unit * (0.01 if percent else 1.0), shows | INEXACT
    # Both operands are exact, so the result is correctly rounded.
    return unit * (mantissa * _POWERS[exponent] if exponent >= 0 else mantissa / _POWERS[-exponent]), shows


@kernel
def parse_numbers(offsets: Ints, heap: Bytes, decimal: int, numbers: OutFloats, shows: OutBytes) -> None:
    """Give each text its number, or NaN, and what its spelling shows. `decimal` is the point's or the comma's byte."""
    for i in range(len(numbers)):
        numbers[i], shows[i] = _parse(heap, offsets[i], offsets[i + 1], decimal)


@helper
def eight_digits(text: int, length: int) -> int:
    """The number that up to 8 bytes spell, or -1."""
    digits = (text ^ _ZEROS) << 4 * (8 - length) << 4 * (8 - length)
    if (digits | (digits & 0x0F0F0F0F0F0F0F0F) + 0x0606060606060606) & ~0x0F0F0F0F0F0F0F0F:
        return -1
    digits = shift_right(wrapping_multiply(digits, 10 << 8 | 1), 8) & 0x00FF00FF00FF00FF
    digits = shift_right(wrapping_multiply(digits, 100 << 16 | 1), 16) & 0x0000FFFF0000FFFF
    return shift_right(wrapping_multiply(digits, 10_000 << 32 | 1), 32)


@kernel
def parse_counts(data: Bytes, spans: Ints, width: int, counts: OutInts) -> bool:
    """Read the first column's cells, if all are plain whole numbers with no leading zero. An empty cell gives -1."""
    for row in range(len(counts)):
        prefetch(spans, (row + 64) * width)
        prefetch(data, spans[min(row + 32, len(counts) - 1) * width] & 0xFFFFFFFF)
        start, length = spans[row * width] & 0xFFFFFFFF, spans[row * width] >> 32
        first = word(data, start)
        if length > _COUNT_DIGITS or (length > 1 and first & 255 == 48):
            return False
        high = eight_digits(first, min(length, 8))
        low = eight_digits(word(data, start + 8), length - 8) if length > 8 else 0
        if high < 0 or low < 0:
            return False
        counts[row] = high * _WHOLE_POWERS[max(length - 8, 0)] + low if length else -1
    return True
