"""Qlik's number formats, and the text that they give a bare number."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.table import clock
from dqengine.table.arrays import STEP, TEXT, Array, Texts, built, join, put, to_texts

DATE_TOKEN = re.compile(r"(\[\.f+\]|YYYY|YY|M{1,4}|DD?|W{3,4}|hh?|HH?|mm?|ss?|f+|TT|tt)")
_PICTURE = re.compile(r"([^#0]*)([#0](?:.*[#0])?)([^#0]*)")
MONTH_NAMES = [
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
]  # fmt: skip
_DAY_NAMES = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


@dataclass(frozen=True)
class NumberFormat:
    """A QVD field's <NumberFormat>."""

    type: str = "UNKNOWN"
    decimals: str = "0"
    use_thousands: str = "0"
    fmt: str = ""
    decimal: str = ""
    thousands: str = ""

    @property
    def is_date(self) -> bool:
        return self.type in ("DATE", "TIMESTAMP")

    @property
    def is_temporal(self) -> bool:
        return self.is_date or self.type in ("TIME", "INTERVAL")

    @property
    def shows_decimals(self) -> bool:
        if self.is_temporal:
            return False
        return f"{self.decimal or '.'}0" in self.fmt or (self.type == "FIX" and not self.fmt and self.decimals != "0")


UNKNOWN = NumberFormat()
DATE = NumberFormat("DATE", fmt="YYYY-MM-DD")
TIMESTAMP = NumberFormat("TIMESTAMP", fmt="YYYY-MM-DD hh:mm:ss[.fff]")
TIME = NumberFormat("TIME", fmt="hh:mm:ss[.fff]")
INTERVAL = NumberFormat("INTERVAL", fmt="hh:mm:ss[.fff]")


def show(numbers: Array, number_format: NumberFormat) -> Texts:
    """Spell numbers by a format. A number that the format cannot show is spelled plainly."""
    if len(numbers) > STEP:
        return built(lambda part: show(numbers[part], number_format), len(numbers))
    fmt = number_format.fmt
    if number_format.is_temporal:
        fits = clock.is_day(numbers)
        days = numbers[fits]
        if number_format == TIMESTAMP:
            shown = iso(days, midnight_as_date=False)
        else:
            shown = _by_tokens(days, fmt, number_format.type == "INTERVAL") if DATE_TOKEN.search(fmt) else iso(days)
    elif _PICTURE.fullmatch(fmt.partition(";")[0]) and set(fmt) != {"#"}:  # all # is Qlik's "as it comes"
        fits = np.abs(numbers) < 1e12
        shown = _by_picture(numbers[fits], number_format)
    else:
        return plain(numbers)
    return shown if fits.all() else put(plain(numbers), fits, shown)


def plain(numbers: Array) -> Texts:
    """The shortest spelling that reads back as the same number."""
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
    digits = to_texts(numbers[whole].astype(np.int64))
    return digits if whole.all() else put(to_texts(numbers), whole, digits)


def iso(days: Array, midnight_as_date: bool = True) -> Texts:
    """ISO text, with as many of the time's parts as each value needs."""
    if len(days) > STEP:
        return built(lambda part: iso(days[part], midnight_as_date), len(days))
    micros = clock.to_micros(days)
    texts = pa.nulls(len(days), TEXT)
    todo = np.ones(len(days), np.bool_)
    for unit, step in (("D", clock.MICROS_A_DAY), ("s", 1_000_000), ("ms", 1000), ("us", 1))[not midnight_as_date :]:
        if (exact := todo & (micros % step == 0)).any():
            texts = put(texts, exact, to_texts(pa.array((micros[exact] // step).view(f"M8[{unit}]"))))
            todo &= ~exact
    return texts


def _padded(numbers: Array, width: int) -> Texts:
    return pc.ascii_lpad(to_texts(numbers), width, "0")


def _by_tokens(days: Array, fmt: str, interval: bool) -> Texts:
    micros = clock.to_micros(np.abs(days) if interval else days)
    day, within = np.divmod(micros, clock.MICROS_A_DAY)
    months = day.view("M8[D]").astype("M8[M]")
    hour, fraction = within // 3_600_000_000, within % 1_000_000
    parts = {
        "Y": months.view(np.int64) // 12 + 1970,
        "M": months.view(np.int64) % 12 + 1,
        "D": day + clock.UNIX_EPOCH if interval else day - months.astype("M8[D]").view(np.int64) + 1,
        "h": (hour + 11) % 12 + 1 if "TT" in fmt.upper() else hour,
        "m": within // 60_000_000 % 60,
        "s": within // 1_000_000 % 60,
    }
    if interval and "D" not in fmt:
        parts["h"] = hour + 24 * parts["D"]

    def named(names: list[str], index: Array, letters: int | None = None) -> Texts:
        return pa.array([name[:letters] for name in names], TEXT).take(index)

    def spell(token: str) -> Texts:
        if token in ("MMM", "MMMM"):
            return named(MONTH_NAMES, parts["M"] - 1, 3 if token == "MMM" else None)
        if token[0] == "W":
            return named(_DAY_NAMES, (day + 3) % 7, 3 if token == "WWW" else None)
        if token in ("TT", "tt"):
            return named(["AM", "PM"] if token == "TT" else ["am", "pm"], hour // 12)
        if "f" in token:
            digits = pc.utf8_slice_codeunits(_padded(fraction, 6), 0, token.count("f"))
            return digits if token[0] == "f" else pc.if_else(fraction > 0, join(".", digits), pa.scalar("", TEXT))
        return _padded(parts["Y"] % 100 if token == "YY" else parts[token[0].replace("H", "h")], len(token))

    pieces = [spell(piece) if i % 2 else piece for i, piece in enumerate(DATE_TOKEN.split(fmt))]
    return join(named(["", "-"], ((days < 0) & interval).astype(np.int8)), *pieces)


def _by_picture(numbers: Array, number_format: NumberFormat) -> Texts:
    """Formats such as `$#,##0.00;($#,##0.00)` and `0.0%`."""
    positive, _, negative = number_format.fmt.partition(";")
    above = _PICTURE.fullmatch(positive)
    assert above is not None
    before, picture, after = above.groups()
    below = _PICTURE.fullmatch(negative)
    decimal = number_format.decimal or "."
    integer_picture, _, fraction_picture = picture.partition(decimal)
    places = min(len(fraction_picture), 4 if "%" in positive else 6)
    scaled = np.floor(np.abs(numbers) * (100 if "%" in positive else 1) * 10**places + 0.5).astype(np.int64)
    digits = _padded(scaled // 10**places, max(1, integer_picture.count("0")))
    if group := re.search("[^#0]", integer_picture):
        backwards = pc.replace_substring_regex(pc.utf8_reverse(digits), r"(\d{3})", r"\1_")
        digits = pc.replace_substring(pc.utf8_reverse(pc.ascii_rtrim(backwards, "_")), "_", group[0])
    fraction = pc.ascii_rtrim(_padded(scaled % 10**places, places), "0")
    fraction = pc.ascii_rpad(fraction, fraction_picture.count("0"), "0")
    digits = pc.if_else(pc.equal(fraction, ""), digits, join(digits, decimal, fraction))
    minus = join(below[1], digits, below[3]) if below else join("-" + before, digits, after)
    return pc.if_else(numbers < 0, minus, join(before, digits, after))
