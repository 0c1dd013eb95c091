"""Turns texts into numbers and day numbers, under one convention at a time."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.runtime import parallel
from dqengine.table import arrays, clock
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.display import DATE_TOKEN
from dqkernels import dates, numbers
from dqkernels.dates import BEFORE_TIME, END_OPTIONAL, MERIDIEM, MONTH_NAME, OFFSET, OPTIONAL, SEPARATOR, WEEKDAY


class Parsed(NamedTuple):
    numbers: Array  # NaN where the text is not one
    shows: Array
    utc: Array | None = None

    @property
    def found(self) -> Mask:
        return np.equal(self.numbers, self.numbers)


_PADDED = numbers.LONG | numbers.DECIMALS  # a long whole number with zero decimals, as in 1234567890123456.00


def parse_numbers(texts: Texts, decimal: str = ".") -> Parsed:
    found, shows = np.empty(len(texts)), np.empty(len(texts), np.uint8)
    offsets, heap = arrays.buffers(texts)

    def parse(part: slice) -> None:
        numbers.parse_numbers(offsets[part.start :], heap, ord(decimal), found[part], shows[part])
        if texts.null_count:  # a null may still have bytes
            null = ~arrays.present(texts[part])
            found[part][null], shows[part][null] = np.nan, 0
        if (inexact := (shows[part] & numbers.INEXACT) != 0).any():
            bare = texts[part].filter(inexact)
            if (shows[part][inexact] & numbers.DECORATED).any():
                bare = pc.replace_substring(pc.replace_substring_regex(bare, f"[^0-9eE{decimal}+-]", ""), ",", ".")
            exact = pc.cast(pc.ascii_trim(bare, " +-"), pa.float64()).to_numpy()
            # What is too large for a double, such as 8E5597, is text, as in Qlik. So is what would become 0.
            found[part][inexact] *= np.where(np.isinf(exact) | (exact == 0), np.nan, exact)
            shows[part][np.isnan(found[part])] = 0
        if (padded := (shows[part] & _PADDED) == _PADDED).any():
            padded[padded] = _are_doubles(texts[part].filter(padded), found[part][padded])
            shows[part][padded] &= ~np.uint8(numbers.LONG)

    parallel.in_slices(parse, len(texts))
    return Parsed(found, shows)


def _are_doubles(texts: Texts, nearest: Array) -> Mask:
    """Whether each of these whole numbers is exactly its double, as when a program prints a float with decimals."""
    digits = pc.replace_substring_regex(texts, r"^\D*0*|[.,]0*\D*$|\D", "")
    fits = np.abs(nearest) < 1e75  # no database has longer keys
    exact = pa.array(np.abs(nearest) * fits).cast(pa.decimal256(76, 0))
    return ~(fits & arrays.differ(digits, arrays.to_texts(exact)))


def _optional(*steps: int) -> tuple[int, ...]:
    return OPTIONAL, *steps, END_OPTIONAL


# A step that reads a number is its kind, followed by its fewest and its most digits.
_YEAR, _SHORT_YEAR = (dates.YEAR, 4, 4), (dates.YEAR, 2, 2)
_MONTH, _DAY = (dates.MONTH, 1, 2), (dates.DAY, 1, 2)
_FRACTION = _optional(ord("."), dates.FRACTION, 1, 9)
_ANY_TIME = (
    *_optional(BEFORE_TIME, dates.HOUR, 1, 2, ord(":"), dates.MINUTE, 2, 2),
    *_optional(ord(":"), dates.SECOND, 2, 2),
    *_FRACTION,
    *_optional(MERIDIEM),
    *_optional(OFFSET),
)

DatePattern = tuple[int, ...]


def _spelled(first: DatePattern, second: DatePattern, *lasts: DatePattern) -> list[DatePattern]:
    return [(*first, SEPARATOR, *second, SEPARATOR, *last, *_ANY_TIME) for last in lasts]


ISO = [(*_YEAR, ord("-"), dates.MONTH, 2, 2, ord("-"), dates.DAY, 2, 2, *_ANY_TIME)]
UNAMBIGUOUS = [
    *_spelled(_YEAR, _MONTH, _DAY),
    *_spelled(_YEAR, (MONTH_NAME,), _DAY),
    *_spelled(_DAY, (MONTH_NAME,), _YEAR, _SHORT_YEAR),
    *_spelled((MONTH_NAME,), _DAY, _YEAR),
]
MONTH_AND_YEAR = [(MONTH_NAME, SEPARATOR, *_YEAR)]
# With a two-digit year, only 1/2/26 and 01.02.26 are taken for dates: 1.2.26 is as likely a version number.
ORDERED = {
    order: [
        *_spelled((first, 1, 2), (second, 1, 2), _YEAR),
        (first, 1, 2, ord("/"), second, 1, 2, ord("/"), *_SHORT_YEAR, *_ANY_TIME),
        (first, 2, 2, ord("."), second, 2, 2, ord("."), *_SHORT_YEAR, *_ANY_TIME),
    ]
    for order, first, second in (("DMY", dates.DAY, dates.MONTH), ("MDY", dates.MONTH, dates.DAY))
}
ANY_DATE = [*UNAMBIGUOUS, *ORDERED["DMY"], *ORDERED["MDY"], *MONTH_AND_YEAR]


def in_order(order: str) -> list[DatePattern]:
    return ISO + UNAMBIGUOUS + ORDERED[order]


_KINDS = {"M": dates.MONTH, "D": dates.DAY, "h": dates.HOUR, "H": dates.HOUR, "m": dates.MINUTE, "s": dates.SECOND}
_FIXED: dict[str, DatePattern] = {
    "YYYY": _YEAR, "YY": _SHORT_YEAR, "MMM": (MONTH_NAME,), "MMMM": (MONTH_NAME,),
    "WWW": (WEEKDAY,), "WWWW": (WEEKDAY,), "TT": (MERIDIEM,), "tt": (MERIDIEM,),
}  # fmt: skip


@functools.cache
def compile_format(fmt: str) -> DatePattern:
    """A pattern from Qlik's tokens, such as DD.MM.YYYY. It also accepts a time or an offset after the date."""
    pieces = DATE_TOKEN.split(fmt)
    letters = {token[0] for token in pieces[1::2]}
    if not {"Y", "M"} <= letters or any(letter in "".join(pieces[::2]) for letter in "dy%"):
        raise ValueError(f'"{fmt}" is not a date format; use Qlik\'s tokens, as in DD.MM.YYYY or M/D/YYYY h:mm:ss TT')
    steps: list[int] = []
    for i, piece in enumerate(pieces):
        if i % 2 == 0:
            steps += piece.encode()
        elif piece in _FIXED:
            steps += _FIXED[piece]
        elif "f" in piece:
            steps += _FRACTION if piece[0] == "[" else (dates.FRACTION, 1, 9)
        else:
            packed = (i > 1 and not pieces[i - 1]) or (i + 2 < len(pieces) and not pieces[i + 1])
            steps += (_KINDS[piece[0]], 2 if packed else 1, 2)
    return (*steps, *(_optional(OFFSET) if letters & {"h", "H"} else _ANY_TIME))


def spells_numbers(fmt: str) -> bool:
    """Whether a format gives only digits, as YYYYMMDD does."""
    return set(fmt) <= set("YMDhHms") and "MMM" not in fmt


def could_be_dates(texts: Texts) -> Mask:
    """A quick test, so that most names and codes are tried on no pattern: a date begins with a digit or a month."""

    def test(part: slice) -> Mask:
        starts = arrays.first_bytes(texts[part])
        if (named := np.isin(starts, list(b"JFMASONDjfmasond"))).any():
            named &= arrays.first_bytes(texts[part], after=1) >= ord("A")  # this rules out codes such as A-17 and D0042
        return named | np.isin(starts, list(b" 0123456789"))

    return arrays.computed(test, len(texts))


def parse_dates(texts: Texts, patterns: list[DatePattern], zone: str = "UTC") -> Parsed:
    """Day numbers on the zone's wall clock, by the first pattern that each text matches."""
    days, shows = np.empty(len(texts)), np.zeros(len(texts), np.uint8)
    offsets, heap = arrays.buffers(texts)

    def parse(part: slice) -> Array:
        """Returns the instants of the texts that have an offset."""
        micros = np.zeros(len(own := shows[part]), np.int64)
        for pattern in patterns:
            if not own.all():
                dates.parse_dates(offsets[part.start :], heap, np.array(pattern), micros, own)
        if texts.null_count:
            own[~arrays.present(texts[part])] = 0
        days[part] = np.where(own, clock.to_days(micros), np.nan)
        return micros[(own & dates.ZONED) != 0]

    utc = None
    if len(instants := np.concatenate(parallel.in_slices(parse, len(texts)))):
        utc = np.where(zoned := (shows & dates.ZONED) != 0, days, np.nan)
        days[zoned] = clock.local_days(instants, zone)
    return Parsed(days, shows & (dates.DATE | dates.TIME), utc)
