"""The part of a table in which rules are looked for. What they find is then counted in all of it."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from dqengine.checks.rules import text
from dqengine.errors import RulesetError
from dqengine.profiling import names
from dqengine.runtime import parallel
from dqengine.runtime.parallel import once
from dqengine.table import arrays, clock, equality, keys
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block, Plain
from dqengine.table.column import Column, Content, Table, count_rows, folded
from dqengine.table.keys import MISSING
from dqengine.table.reading import Need, Reading, interpret
from dqengine.table.values import CODE, DATE, Held, Values

_RUNS, _RUN = 60, 400  # runs of neighbouring rows keep an order's lines together
_FEW_VALUES = 2000  # a column with no more is counted in the whole table, so that its rarest values are seen
_MOST = 0.7  # the share of its values that makes a column one of numbers
_FEW_DAYS = 14
# What programs write for a missing value, and what people do. The second kind may also be a category of its own.
_WRITTEN_FOR_NULL = r"[(<\[]?(?:null|nil|n/a|n\.a\.?|na|nan|nat|undefined|\\n)[)>\]]?|#[a-z/0]+[!?]|#n/a|[-?._*]+"
_SAID_FOR_NULL = r"[(<\[]?(?:none|unknown|missing|empty|blank|tbd|xxx+|not (?:available|applicable|known))[)>\]]?"
Kind = Literal["number", "date", "text", "empty", "ambiguous"]


class Field:
    """A column's distinct values, how often each occurs, and which of them each sampled row holds."""

    def __init__(self, column: Column, codes: Array, reading: Reading) -> None:
        self.column, self.name, self.folded_name = column, column.name, folded(column.name)
        if column.values.size <= _FEW_VALUES:
            held = np.flatnonzero(column.held)
            counts, codes = column.counts[held], (np.cumsum(column.held) - 1)[codes]
        else:
            held, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
        values, self.doubt = self._read(column.values.take(held), counts, reading)
        identities = keys.identities(values)
        distinct = np.flatnonzero(is_first := identities == np.arange(len(held)))
        places = np.where(identities == MISSING, MISSING, np.cumsum(is_first)[identities] - 1)
        self.values = values.take(distinct)
        self.counts = np.bincount(places + 1, counts, len(distinct) + 1)[1:].astype(np.int64)
        self.codes = places[codes].astype(np.int32)  # for each sampled row; MISSING where it has no value
        self.rows, self.given = int(counts.sum()), int(self.counts.sum())  # the rows that the counts are of

    def _read(self, values: Values, counts: Array, reading: Reading) -> tuple[Values, str | None]:
        """The values as a rule would read them, and why it could not, if that is so."""
        if self.column.content is Content.TYPED or reading.type or 2 * values.has_number.sum() >= values.size:
            return values, None
        texts = Column(self.name, Held(texts=values.spellings), Plain(values.size), Content.CELLS, known_counts=counts)
        try:
            interpret(texts, replace(reading, need=Need.VALUE, sensitive=True))
        except RulesetError as error:
            return values, "dates" if "month" in str(error) else "decimal"
        return texts.values if self.column.content is Content.STRINGS else values, None

    @property
    def texts(self) -> arrays.Texts:
        return self.values.spellings

    @property
    def numbers(self) -> Array:
        return self.values.numbers

    @property
    def distinct(self) -> int:
        return len(self.counts)

    @property
    def missing_share(self) -> float:
        return 1 - self.given / max(1, self.rows)

    @property
    def is_from_text(self) -> bool:
        """Whether nothing in the source says what type it has."""
        return self.column.content is not Content.TYPED

    def share(self, values: Mask) -> float:
        """The share of these values among the rows that hold a real one."""
        return float(self.counts[values & self.real].sum() / max(1, self.counts[self.real].sum()))

    def by_row(self, by_value: Array, missing: float = np.nan) -> Array:
        return np.append(by_value, np.array(missing, by_value.dtype))[self.codes]

    def _words_like(self, regex: str) -> Mask:
        found = self.values.text_only & ~arrays.to_mask(pc.greater(pc.binary_length(self.texts), 16))
        if found.any():
            found[found] = text.matches(arrays.those(self.texts, found), rf"(?i:\s*(?:{regex})\s*)")
        return found

    @once
    def real(self) -> Mask:
        """The values that cannot be a stand-in for a missing one."""
        return ~self._words_like(f"{_WRITTEN_FOR_NULL}|{_SAID_FOR_NULL}")

    @once
    def placeholders(self) -> Mask:
        """The values that surely are. Among short codes NA is Namibia, and a dash may be a sign."""
        if self.real.all() or self.kind in ("number", "date"):
            return ~self.real
        lengths = pc.utf8_length(self.texts).to_numpy()
        return self._words_like(_WRITTEN_FOR_NULL) & ((lengths > 2) | (self.share(lengths <= 2) < 0.5))

    @once
    def dates(self) -> Mask:
        is_date = self.column.declared in ("date", "timestamp") or self.values.format.is_date
        return clock.is_day(self.numbers) if is_date else self.values.shows(DATE)

    @once
    def kind(self) -> Kind:
        if self.doubt:
            return "ambiguous"
        if not self.real.any():
            return "empty"
        if self.share(self.dates) >= 0.5:
            return "date"
        return "number" if self.share(self.values.has_number & ~self.dates) >= _MOST else "text"

    @once
    def is_whole(self) -> bool:
        return self.share(self.numbers != np.floor(self.numbers)) - self.share(~self.values.has_number) < 0.01

    @once
    def is_code(self) -> bool:
        """Whether its numbers are labels, such as postcodes."""
        named = names.says(self.name, names.CODE) and not names.says(self.name, names.MEASURE)
        return self.is_whole and (named or self.share(self.values.shows(CODE)) > 0.02)

    @once
    def is_label(self) -> bool:
        """Whether its values name things, as opposed to measuring them."""
        if self.kind == "number":
            return self.is_code or (self.is_whole and names.is_key(self.name))
        return self.kind == "text"

    @once
    def sorted_hashes(self) -> tuple[Array, Array]:
        """The order of its values by the hashes of their texts, and those hashes."""
        hashes = equality.as_numbers(self.texts)
        return (order := np.argsort(hashes)), hashes[order]

    @once
    def usual_length(self) -> float:
        return float(np.median(pc.binary_length(self.texts[:200]).to_numpy()))

    @once
    def some(self) -> dict[str, int]:
        """Few enough of its real values to look at one by one, with counts in proportion."""
        counts = self.counts * self.real
        if self.distinct > _FEW_VALUES:
            codes = self.codes[:: max(1, len(self.codes) // _FEW_VALUES)]
            counts = np.bincount(codes[codes != MISSING], minlength=self.distinct) * self.real
        held = np.flatnonzero(counts)
        return dict(zip(self.texts.take(held).to_pylist(), counts[held].tolist(), strict=True))

    @once
    def format(self) -> str | None:
        """The well-known format that most of its values have."""
        if self.kind == "text":
            common = self.texts.take(np.argsort(-self.counts * self.real, kind="stable")[:50])
            for name in ("email", "url", "uuid", "iban", "ipv4"):
                if text.has_format(common, name).mean() > 0.3 and self.share(text.has_format(self.texts, name)) > 0.5:
                    return name
        return None

    @once
    def is_sensitive(self) -> bool:
        """Whether it holds emails, IBANs or phone numbers."""
        if self.column.sensitive or self.format in ("email", "iban"):
            return True
        if self.kind not in ("text", "number") or self.format:
            return False
        if self.kind == "text" and names.says(self.name, frozenset({"email", "mail", "iban"})):
            return self.share(text.matches(self.texts, r".+@.+|[A-Za-z]{2}\d\d.{11,}")) > 0.1
        named = names.says(self.name, names.PHONE) and not names.says(self.name, names.MEASURE)
        if not named and not any(re.match(r"\+\d|\(\d", value) for value in self.texts[:20].to_pylist()):
            return False
        phones = text.has_format(self.texts, "phone")
        return self.share(phones if named else phones & text.matches(self.texts, r"(?:\+|\(\d+\))[^.]{7,}")) > 0.5


@dataclass(eq=False)
class Sample:
    name: str
    table: Table
    fields: list[Field]

    @classmethod
    def of(cls, name: str, table: Table, readings: dict[str, Reading]) -> "Sample":
        rows = np.arange(min(table.rows, 2 * _RUNS * _RUN))
        if len(rows) < table.rows:
            rows = (np.linspace(0, table.rows - _RUN, _RUNS).astype(np.int64)[:, None] + np.arange(_RUN)).ravel()
        columns, block = [table.columns[name] for name in readings], Block(0, 0)
        count_rows([column for column in columns if column.values.size <= _FEW_VALUES])

        def field(column: Column) -> Field:
            codes = column.codes.at(rows, block) if len(rows) else arrays.NO_INTS
            return Field(column, codes, readings[column.name])

        return cls(name, table, parallel.each(field, columns))

    @property
    def rows(self) -> int:
        return len(self.fields[0].codes) if self.fields else 0

    @once
    def day(self) -> Field | None:
        """The column that most likely says when each row came about."""
        dated = [field for field in self.fields if field.kind == "date" and field.missing_share < 0.1]
        aside = names.LOAD | names.PLANNED | {"birth", "dob"}
        return min(dated, key=lambda field: names.says(field.name, aside), default=None)

    @once
    def country(self) -> Field | None:
        """The column of countries, if there are several."""
        return next((f for f in self.fields if names.says(f.name, names.COUNTRY) and f.distinct > 1), None)

    @once
    def has_credits(self) -> bool:
        """Whether some rows undo others, as returns do.

        Several amounts are then negative, or a column names such rows.
        """
        amounts = [f for f in self.fields if f.kind == "number" and names.says(f.name, names.NEVER_NEGATIVE)]
        amounts = [f for f in amounts if not names.says(f.name, names.SIGNED) and (f.numbers < 0).any()]
        negatives = np.sum([field.by_row(field.numbers) < 0 for field in amounts], axis=0)
        if np.count_nonzero(negatives) < max(5, 0.005 * self.rows):
            return False
        return bool((negatives > 1).sum() > 0.5 * (negatives > 0).sum() or self.cause_of(np.flatnonzero(negatives)))

    def cause_of(self, rows: Array, besides: Field | None = None) -> Field | None:
        """The column of fewest categories in which these rows make up most of one."""
        for field in sorted(self.fields, key=lambda field: field.distinct):
            if field.is_label and 1 < field.distinct <= 50 and field is not besides:
                among = np.bincount(field.codes[rows] + 1, minlength=field.distinct + 1)[1:]
                if (enough := among >= max(3, len(rows) / 4)).any():
                    everywhere = np.bincount(field.codes + 1, minlength=field.distinct + 1)[1:]
                    if (enough & (among >= 0.6 * everywhere) & field.real).any():
                        return field
        return None

    @once
    def days(self) -> Array | None:
        """Each sampled row's day."""
        return None if self.day is None else np.floor(self.day.by_row(self.day.numbers))

    @once
    def every_day(self) -> tuple[Array, Array]:
        """The days of the whole table, and which of them each value of its `day` column lies in."""
        assert self.day
        return np.unique(np.floor(self.day.column.measured.numbers), return_inverse=True)

    @once
    def by_day(self) -> Array | slice:
        """The sampled rows in the order of their days, if they have any."""
        return slice(None) if self.days is None else np.argsort(self.days, kind="stable")

    @once
    def is_brief(self) -> bool:
        """Whether it covers so few days that it says little about the next."""
        if self.days is None or self.table.rows > 100_000:
            return False
        rows = np.sort(np.unique_counts(self.days[~np.isnan(self.days)]).counts)
        return bool(rows[-_FEW_DAYS + 1 :].sum() >= 0.95 * rows.sum() and rows.sum() >= 4 * len(rows))
