"""Decides, from the whole column, which of its texts are numbers and dates.

A decision may look only at properties that `witnesses` lists. Otherwise the files of a per-file run could disagree.
"""

import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from dqengine.errors import Quoting, RulesetError, counted
from dqengine.table import arrays, clock, compact_dates, display, equality, hints, months, parsing
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.column import Column, Content
from dqengine.table.parsing import Parsed
from dqengine.table.values import CODE, DATE, DECIMALS, LONG, TIME, Held, Shown, Values
from dqkernels.numbers import DECORATED, SEPARATED

if TYPE_CHECKING:
    from dqengine.table.witnesses import Witnesses


class Need(enum.Flag):
    """What the rules ask of a column."""

    TEXT = 0
    VALUE = enum.auto()  # its numbers and dates, where it has them
    NUMBER = enum.auto()
    DATE = enum.auto()


_MEASURED = Need.NUMBER | Need.DATE


@dataclass(frozen=True)
class Reading:
    """What the ruleset and the file say about one column."""

    zone: str
    need: Need = Need.TEXT
    type: str | None = None
    format: str | None = None
    dates: str | None = None
    locale: str | None = None  # the language of month names
    decimal: str | None = None
    delimiter: str = ","
    sensitive: bool = False
    witnesses: "Witnesses | None" = None  # where only one of the table's files is read
    splits_codes: bool = True


def interpret(column: Column, reading: Reading) -> list[str]:
    """Find the numbers and dates in a freshly loaded column. Returns notes for the user."""
    if reading.witnesses:
        reading.witnesses.join(column)
    source, column.declared, column.sensitive = column.values, reading.type, reading.sensitive
    reader = _Reader(column, reading)
    if column.content is Content.TYPED:
        _interpret_typed(column, reader)
    elif reading.type == "text" or (column.content is Content.STRINGS and not reading.type):
        column.values = Held(texts=source.texts)
        column.parsed = reader.read(source.texts) if reading.need & _MEASURED else None
        if column.parsed and not reading.type and column.parsed.has_number.any():
            column.hints |= {hints.STRINGS}
    elif reading.type or not isinstance(source, Shown):  # the CSV reader gives plain whole numbers as Shown
        column.values = reader.read(source.texts)
    return reader.notes


def _interpret_typed(column: Column, reader: "_Reader") -> None:
    """Interpret a column whose source has types. The rules may get other values, but the outputs keep the source's."""
    reading, source = reader.reading, column.values
    values, is_measured = hints.restored(source, column.hints, reading.zone), reading.need & _MEASURED
    if reading.type == "text":
        column.parsed = reader.read_declared(values) if is_measured else values
        values = Held(texts=values.spellings)
    elif reading.type:
        values = reader.read_declared(values)
    elif is_measured and hints.STRINGS in column.hints:
        column.parsed = reader.read_declared(values)
    elif "$numeric" in (column.tags or ()) or not reading.need:
        pass  # nothing is to be read from its texts, so its symbols can be decoded later, beside the other work
    elif values.has_number.any():
        # Qlik keeps a number of 15 digits or more as text, so among other numbers such a text is one too.
        values = hints.with_long_numbers(values)
        if Need.VALUE in reading.need and isinstance(column.written, Held) and values.shown_traits & DECIMALS:
            column.hints |= set() if values.has_text.any() else {hints.DECIMAL}  # text functions see 2.0, not 2
    elif is_measured:
        column.parsed = hints.with_long_numbers(values)
    if values is not source:
        column.values, column.stored = values, column.written


def spelled_two_ways(texts: Texts, numbers: Array, traits: Array) -> tuple[Mask, Mask]:
    """Two masks: the codes, such as 007, whose number has another spelling too; and all spellings of those numbers."""
    codes, shared = (traits & (CODE | LONG)) == CODE, np.zeros(len(numbers), np.bool_)
    if not codes.any():
        return shared, shared
    at, first = equality.repeats(numbers)
    shared[first[arrays.differ(arrays.take(texts, at), arrays.take(texts, first))]] = True
    shared[at] = shared[first]
    clashing = np.zeros(len(numbers), np.bool_)
    clashing[first[codes[at]]] = True
    clashing = (clashing | codes) & shared
    clashing[at] = clashing[first]
    return codes & shared, clashing


class _Reader:
    def __init__(self, column: Column, reading: Reading) -> None:
        self.column, self.reading = column, reading
        self.wants_number = Need.NUMBER in reading.need or reading.type in ("number", "integer")
        self.wants_date = Need.DATE in reading.need or reading.type in ("date", "timestamp")
        self.notes: list[str] = []
        # The texts that have no number yet. All texts vote on the convention, but only these can be ambiguous.
        self.undecided: Mask | None = None

    def read_declared(self, source: Values) -> Values:
        """Apply a declared type to a typed source's texts, and a declared format also to numbers such as 20260131."""
        if not source.has_number.any():
            return self.read(source.texts)
        fmt, kept, texts = self.reading.format, source.has_number, source.texts
        if fmt:
            read = self.read(texts := source.spellings)
            kept = kept & ~read.has_number
            if parsing.spells_numbers(fmt) and not source.format.is_date:
                kept &= source.shows(DATE)  # among numbers such as 20260131, 0 is not the day 1899-12-30
        elif source.has_words:
            self.undecided = source.text_only
            read = self.read(texts)
        else:
            return self._as_declared(source)
        numbers, traits = np.where(kept, source.numbers, read.numbers), np.where(kept, source.traits, read.traits)
        utc = source.utc
        if read.utc is not None:
            utc = read.utc if utc is None else np.where(np.isnan(read.utc), utc, read.utc)
        return self._as_declared(Held(numbers, texts, traits, source.format, utc))

    def read(self, texts: Texts) -> Values:
        if self.reading.format:
            english = months.in_english(texts, self.reading.locale, has_format=True)
            numbers, traits, utc = self._parse_dates(english, [parsing.compile_format(self.reading.format)])
            if "MMM" in self.reading.format:
                self._note_foreign_months(months.foreign_dates(english) & np.isnan(numbers))
        else:
            numbers, traits = self._numbers(texts)
            if not self.reading.type and not traits.any() and _are_counts(texts, numbers):
                return Shown(numbers)  # their text need not be kept
            utc = None
            rest = np.isnan(numbers) & arrays.present(texts)
            if rest.any() and self.reading.type not in ("number", "integer") and self._may_have_dates(texts, rest):
                days = self._dates(arrays.those(texts, rest), rest)
                numbers[rest], traits[rest] = days.numbers, days.shows
                utc = None if days.utc is None else spread(days.utc, rest, np.nan)
            if self.reading.splits_codes and not self.wants_number:
                self._keep_codes_apart(texts, numbers, traits)
        values = self._as_declared(Held(numbers, texts, traits, utc=utc))
        if self.column.is_date(values) and clock.is_day(numbers[values.has_number]).all():
            timed = self.reading.type == "timestamp" or values.shows(TIME).any()
            values.format = display.TIMESTAMP if timed else display.DATE
        return values

    def _as_declared(self, values: Values) -> Values:
        """A column that is declared a date needs no format for numbers such as 20260131."""
        if self.reading.type in ("date", "timestamp") and not self.reading.format:
            return compact_dates.as_dates(values, self.column.votes_for)
        return values

    def _in_doubt(self, doubtful: Mask) -> Mask:
        return doubtful if self.undecided is None else doubtful & self.undecided

    def _numbers(self, texts: Texts) -> tuple[Array, Array]:
        chosen = parsing.parse_numbers(texts, self.reading.decimal or ".")
        if not self.reading.decimal:
            chosen = self._choose_decimal(texts, chosen)
        numbers, shows = chosen.numbers, chosen.shows
        if not self.wants_number and (decorated := (shows & DECORATED) != 0).any() and not self._mostly(chosen.found):
            numbers[decorated], shows[decorated] = np.nan, 0  # a stray "(1)" among names
        shows &= DECIMALS | CODE | LONG
        return numbers, shows

    def _choose_decimal(self, texts: Texts, point: Parsed) -> Parsed:
        by_point = point.found
        if not point.shows.any() and np.count_nonzero(by_point) + texts.null_count == len(texts):
            return point
        plain = by_point & ((point.shows & DECORATED) == 0)
        unsettled = arrays.present(texts) & ~plain
        delimiter = self.reading.delimiter
        if not unsettled.any() and (delimiter != ";" or not (point.shows & SEPARATED).any()):
            return point
        comma = parsing.parse_numbers(texts, ",")
        if not ((by_comma := comma.found).any() or by_point.any()):
            return point
        either = by_point & by_comma & (point.numbers != comma.numbers)
        for_point, for_comma = by_point & ~by_comma, by_comma & ~by_point
        # Except in semicolon files, 1.234 is a vote for the decimal point, unless a value like 1.234,5 also occurs.
        if delimiter != ";":
            grouped = pc.match_substring_regex(arrays.those(texts, for_comma), r"\..*,")
            if not arrays.to_mask(grouped).any():
                for_point |= either & plain
        verdict = self._vote(for_point, for_comma)
        if verdict == 0 and delimiter == "," and not for_comma.any():
            return point
        if verdict < 0:
            return comma
        if verdict == 0 and (doubtful := self._in_doubt(either | for_point | for_comma)).any():
            if self.reading.need and (self.wants_number or self._mostly(by_point | by_comma)):
                raise self._ambiguous(texts, doubtful, "a decimal point or a decimal comma", _SET_DECIMAL)
            if either.any():
                return Parsed(np.full(len(texts), np.nan), np.zeros(len(texts), np.uint8))
        return point

    def _may_have_dates(self, texts: Texts, where: Mask) -> bool:
        """A quick look, which spares a column of names or keys from being copied and tried on any pattern."""
        return self.wants_date or bool(self.reading.locale) or bool((parsing.could_be_dates(texts) & where).any())

    def _dates(self, texts: Texts, where: Mask) -> Parsed:
        """Read the texts that are not numbers. `where` places them among the column's values."""
        iso = self._parse_dates(texts, parsing.ISO)
        if iso.found.all():
            return iso
        texts = months.in_english(texts, self.reading.locale)
        if not (self.wants_date or self._mostly(spread(parsing.could_be_dates(texts), where))):
            return iso
        readings = {
            order: self._parse_dates(texts, parsing.in_order(order))
            for order in ([self.reading.dates] if self.reading.dates else parsing.ORDERED)
        }
        any_way = np.logical_or.reduce([reading.found for reading in readings.values()])
        foreign = np.zeros(len(where), np.bool_)
        if not any_way.all():
            foreign[where] = months.foreign_dates(texts, expected=self.wants_date)
        if self.wants_date or (foreign.any() and self._mostly(foreign | spread(any_way, where))):
            self._note_foreign_months(foreign)
        if (any_way == iso.found).all() or not (self.wants_date or self._mostly(spread(any_way, where))):
            return iso
        if self.reading.dates:
            return readings[self.reading.dates]
        dmy, mdy = readings["DMY"], readings["MDY"]
        doubtful = self._in_doubt(spread(any_way & (dmy.numbers != mdy.numbers), where))[where]
        if not doubtful.any():
            return dmy
        verdict = self._vote(spread(dmy.found & ~mdy.found, where), spread(mdy.found & ~dmy.found, where))
        if verdict == 0:
            if self.reading.need:
                raise self._ambiguous(texts, doubtful, "the day or the month first", _SET_DATES)
            return iso
        order = "DMY" if verdict > 0 else "MDY"
        self.notes.append(
            f'the dates in "{self.column.name}" were read as {order}; the next file may not show that, '
            f"so add to the ruleset: dates: {order}"
        )
        return readings[order]

    def _note_foreign_months(self, foreign: Mask) -> None:
        if self._in_doubt(foreign).any():
            known = "English" + (f" or {self.reading.locale}" if self.reading.locale else "")
            self.notes.append(
                f'"{self.column.name}" seems to have dates whose month names are not {known}; '
                "to read them, give the ruleset, the table or the column their locale, such as locale: de"
            )

    def _parse_dates(self, texts: Texts, patterns: list[parsing.DatePattern]) -> Parsed:
        return parsing.parse_dates(texts, patterns, self.reading.zone)

    def _keep_codes_apart(self, texts: Texts, numbers: Array, traits: Array) -> None:
        """Qlik would merge 007 with 7. We make the code-like spelling text."""
        clashes, _ = spelled_two_ways(texts, numbers, traits)
        if clashes.any():
            numbers[clashes], traits[clashes] = np.nan, 0
        if cells := self.column.rows_with(clashes):
            example = Quoting(f" such as {self.column.quoted(texts[int(clashes.argmax())])}")
            cause = f'"{self.column.name}" spells some numbers in two ways, so codes'
            self.notes.append(cause + example + f" were kept as text ({counted(cells, 'cell')})")

    def _vote(self, these: Mask, those: Mask) -> int:
        if these.any() and those.any():
            return self.column.votes_for(these) - self.column.votes_for(those)
        return int(these.any()) - int(those.any())

    def _mostly(self, these: Mask) -> bool:
        return self._vote(these, ~these & ~self.column.values.missing) >= 0

    def _ambiguous(self, texts: Texts, doubtful: Mask, choice: str, cure: str) -> RulesetError:
        example = self.column.quoted(texts[int(doubtful.argmax())])
        return RulesetError(f'column "{self.column.name}" is ambiguous: ' + example + f" could have {choice}; {cure}")


_SET_DECIMAL = 'give the table csv: {decimal: "."} or csv: {decimal: ","}'
_SET_DATES = "give the ruleset dates: DMY or dates: MDY, or declare the column's format"


def _are_counts(texts: Texts, numbers: Array) -> bool:
    """Whether every text is only digits, and was read as a number. A text of over 308 digits is not."""
    used = arrays.all_bytes(texts)
    if not len(used) or used.min() < ord("0") or used.max() > ord("9"):
        return False
    return bool(np.count_nonzero(np.isnan(numbers)) == texts.null_count)


def spread(some: Array, where: Mask, elsewhere: float = 0) -> Array:
    every = np.full(len(where), elsewhere, some.dtype)
    every[where] = some
    return every


def spelling_traits(texts: Texts, duals: Mask) -> Array:
    """The traits of duals whose numbers are already known."""
    return arrays.computed(lambda part: _spelling_traits(texts[part], duals[part]), len(texts))


def _spelling_traits(texts: Texts, duals: Mask) -> Array:
    traits = np.zeros(len(texts), np.uint8)
    spelled = parsing.parse_numbers(texts)
    traits[duals] = spelled.shows[duals] & (DECIMALS | CODE)
    if (rest := duals & (~spelled.found | ((spelled.shows & DECORATED) != 0))).any():
        others = arrays.those(texts, rest)
        as_date = parsing.parse_dates(others, parsing.ANY_DATE).shows & (DATE | TIME)
        with_comma = 0 if as_date.all() else parsing.parse_numbers(others, ",").shows & DECIMALS
        traits[rest] |= np.where(spelled.found[rest], 0, with_comma | as_date).astype(np.uint8)
    return traits


def spelled(numbers: Array, texts: Texts, number_format: display.NumberFormat) -> Values:
    """Values whose numbers and texts are both given."""
    return Held(numbers, texts, spelling_traits(texts, arrays.present(texts) & ~np.isnan(numbers)), number_format)
