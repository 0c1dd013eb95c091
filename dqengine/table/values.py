"""Values as Qlik has them: a number, a text, both, or NULL."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.runtime.parallel import once
from dqengine.table import arrays, display, equality, unicode
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.display import UNKNOWN, NumberFormat
from dqengine.table.equality import Repeats
from dqkernels.dates import DATE, TIME
from dqkernels.numbers import CODE, DECIMALS, LONG

__all__ = ["CODE", "DATE", "DECIMALS", "FINE", "LONG", "LONG_FROM", "TIME", "Held", "Joined", "Shown", "Values"]

LONG_FROM = 1e14  # the first whole number of 15 digits
FINE = 128  # marks a fraction with more digits than a double holds; keys compare such a value by its text


class Values:
    """A column's values, which need not be distinct. NULL is a value like any other, so codes have no special case.

    Every attribute is computed when first read, so a subclass decodes only the half that a rule needs.
    """

    are_distinct = False  # whether the source says that no value repeats; a report may rely on it, but no rule
    spelled_freely = True  # whether equal numbers may have different texts
    numbers_expected = True  # tells a lazy decoder what to keep; if it is wrong, a second pass is made

    def __init__(self, size: int, number_format: NumberFormat = UNKNOWN) -> None:
        self.size, self.format = size, number_format
        self.utc: Array | None = None  # UTC day numbers of values that came with an offset; NaN for the others

    @once
    def numbers(self) -> Array:
        """Each value's number, or NaN."""
        return np.full(self.size, np.nan)

    @once
    def texts(self) -> Texts:
        """Each value's text, or null."""
        return arrays.no_texts(self.size)

    @once
    def traits(self) -> Array:
        """What each number's spelling or type shows: DECIMALS, CODE, LONG, FINE, DATE and TIME bits."""
        return np.zeros(self.size, np.uint8)

    @once
    def has_number(self) -> Mask:
        return self.numbers == self.numbers

    @once
    def has_text(self) -> Mask:
        return arrays.present(self.texts)

    @once
    def long(self) -> Mask:
        """The whole numbers of 15 digits or more. A double may round them, so they are compared by their text."""
        return self.shows(LONG) if self.shown_traits & LONG else np.zeros(self.size, np.bool_)

    @once
    def keyed_by_text(self) -> Mask:
        """The numbers that a double cannot tell from their neighbours."""
        return self.long | self.shows(FINE) if self.shown_traits & FINE else self.long

    @once
    def extent(self) -> tuple[float, float, bool]:
        """The least and the greatest number, and whether all are whole."""
        return equality.extent(self.numbers)

    @once
    def shown_traits(self) -> int:
        """The traits that any value has."""
        return int(np.bitwise_or.reduce(self.traits if self.traits.strides[0] else self.traits[:1]))

    @property
    def has_dates(self) -> bool:
        """Whether any value is spelled as a date."""
        return bool(self.shown_traits & DATE)

    @property
    def may_be_padded(self) -> bool:
        """False where it is known, without reading the texts, that no number is spelled with leading zeros."""
        return self.spelled_freely

    def shows(self, trait: int) -> Mask:
        return (self.traits & trait) != 0

    @property
    def text_only(self) -> Mask:
        return self.has_text > self.has_number

    @once
    def has_words(self) -> bool:
        """Whether any value is only text."""
        return any((self.has_text[part] > self.has_number[part]).any() for part in arrays.slices(self.size))

    @property
    def null(self) -> Mask:
        return np.logical_not(null := self.has_text | self.has_number, out=null)

    @once
    def missing(self) -> Mask:
        """NULL, or a text with nothing visible in it."""
        has_text, has_number = self.has_text, self.has_number
        texts = self.texts if self.has_words else None

        def missing(part: slice) -> Mask:
            null = ~(has_text[part] | has_number[part])
            return null if texts is None else null | unicode.blank(texts[part], has_text[part] > has_number[part])

        return arrays.computed(missing, self.size)

    @once
    def spellings(self) -> Texts:
        """Each value as Qlik shows it. Null only for NULL."""
        bare = self.has_number & ~self.has_text
        if not bare.any():
            return self.texts
        return arrays.put(self.texts, bare, display.show(self.numbers[bare], self.format))

    @once
    def composed(self) -> Texts:
        """The spellings, with each letter and its accents as one character. Rules on text read these."""
        return unicode.composed(self.spellings)

    @property
    def number_keys(self) -> Array | None:
        """The numbers by which values are compared. As in Qlik, a value with no number is compared by its text."""
        if not self.has_number.any():
            return None
        return np.where(self.keyed_by_text, np.nan, self.numbers) if self.keyed_by_text.any() else self.numbers

    @property
    def text_keys(self) -> Texts | None:
        if self.keyed_by_text.any():
            return arrays.only(self._exact_texts(), self.text_only | self.keyed_by_text)
        return arrays.only(self.texts, self.text_only) if self.has_words else None

    def _exact_texts(self) -> Texts:
        """The texts, with 1234567890123456.00 as 1234567890123456."""
        if not self.shown_traits & DECIMALS or not (padded := self.long & self.shows(DECIMALS)).any():
            return self.texts
        whole = pc.replace_substring_regex(arrays.those(self.texts, padded), r"[.,]0*(\D*)$", r"\1")
        return arrays.put(self.texts, padded, whole)

    @once
    def repeats(self) -> Repeats:
        return self.find_repeats()

    def find_repeats(self) -> Repeats:
        found = [equality.repeats(keys) for keys in (self.number_keys, self.text_keys) if keys is not None]
        if len(found := [some for some in found if len(some.at)]) < 2:
            return found[0] if found else Repeats()
        at, first = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(at, kind="stable")
        return Repeats(at[order], first[order])

    @once
    def respellings(self) -> Repeats:
        """The repeats whose spelling differs from that of the first equal value."""
        at, first = self.repeats
        if not self.spelled_freely or not len(at) or not self.has_text.any():
            return Repeats()
        if not (doubtful := self.has_number[at] & (self.has_text[at] | self.has_text[first])).any():
            return Repeats()
        at, first = at[doubtful], first[doubtful]
        both = self.take(np.append(at, first)).spellings
        differs = arrays.differ(both[: len(at)], both[len(at) :])
        return Repeats(at[differs], first[differs])

    @property
    def firsts(self) -> Array:
        """For each value, the position of the first value that equals it."""
        return self.repeats.firsts(self.size)

    def integers(self, where: Mask) -> tuple[Array, Mask]:
        """The exact whole numbers at `where`, and a mask of those that fit in 64 bits."""
        numbers, long = self.numbers[where], self.long[where]
        fits = np.abs(numbers) < 2.0**63
        integers = np.where(fits, numbers, 0).astype(np.int64)
        if long.any():
            texts, negative = arrays.those(self._exact_texts(), where & self.long), numbers[long] < 0
            size = arrays.computed(lambda part: _magnitudes(texts[part]), len(texts))
            fits[long] = size - negative < 2**63
            integers[long] = np.where(negative, -size.view(np.int64), size.view(np.int64))
        return integers, fits

    def take(self, indices: Array) -> "Values":
        texts = arrays.take(self.texts, indices)
        return Held(self.numbers[indices], texts, self.traits[indices], self.format, self.utc_at(indices))

    def utc_at(self, indices: Array) -> Array | None:
        return None if self.utc is None else self.utc[indices]


def first_format(formats: Iterable[NumberFormat]) -> NumberFormat:
    return next((known for known in formats if known != UNKNOWN), UNKNOWN)


def _magnitudes(texts: Texts) -> Array:
    """Parse whole numbers without their signs. A number of over 19 digits becomes the greatest uint64."""
    digits = pc.replace_substring_regex(texts, r"^\D*0*|\D", "")
    short = pc.less_equal(pc.binary_length(digits), 19)
    return pc.cast(pc.if_else(short, digits, pa.scalar(str(2**64 - 1), arrays.TEXT)), pa.uint64()).to_numpy()


class Held(Values):
    """Values that are already in memory."""

    def __init__(
        self,
        numbers: Array | None = None,
        texts: Texts | None = None,
        traits: Array | None = None,
        number_format: NumberFormat = UNKNOWN,
        utc: Array | None = None,
    ) -> None:
        given = {"numbers": numbers, "texts": texts, "traits": traits}
        self.__dict__.update((name, array) for name, array in given.items() if array is not None)
        super().__init__(len(numbers if numbers is not None else self.texts), number_format)
        if numbers is None:
            self.__dict__["has_number"] = np.zeros(self.size, np.bool_)
        if texts is None:
            self.__dict__["has_text"] = np.zeros(self.size, np.bool_)
        self.utc = utc

    def take(self, indices: Array) -> "Values":
        numbers, texts, traits = (self.__dict__.get(name) for name in ("numbers", "texts", "traits"))
        return Held(
            None if numbers is None else numbers[indices],
            None if texts is None else arrays.take(texts, indices),
            None if traits is None else traits[indices],
            self.format,
            self.utc_at(indices),
        )


class Shown(Values):
    """Duals whose text is their number in their format, and so is made only when it is asked for."""

    spelled_freely = False

    def __init__(self, numbers: Array, number_format: NumberFormat = UNKNOWN, utc: Array | None = None) -> None:
        super().__init__(len(numbers), number_format)
        self.__dict__["numbers"], self.utc = numbers, utc

    @once
    def has_text(self) -> Mask:
        return self.has_number

    @once
    def texts(self) -> Texts:
        def show(part: slice) -> Texts:
            known = self.has_number[part]
            return arrays.put(arrays.no_texts(len(known)), known, display.show(self.numbers[part][known], self.format))

        return arrays.built(show, self.size)

    @once
    def traits(self) -> Array:
        trait = {"DATE": DATE, "TIMESTAMP": DATE | TIME}.get(self.format.type)
        return self.has_number * np.uint8(trait) if trait else np.zeros(self.size, np.uint8)

    def take(self, indices: Array) -> Values:
        return Shown(self.numbers[indices], self.format, self.utc_at(indices))


def _concatenated(name: str) -> once[Array]:
    return once(lambda joined: np.concatenate([getattr(part, name) for part in joined.parts]))


class Joined(Values):
    """Several sets of values, one after the other."""

    def __init__(self, parts: Sequence[Values]) -> None:
        super().__init__(sum(part.size for part in parts), first_format(part.format for part in parts))
        self.parts = parts
        if any(part.utc is not None for part in parts):
            self.utc = np.concatenate([np.full(p.size, np.nan) if p.utc is None else p.utc for p in parts])

    numbers, traits = _concatenated("numbers"), _concatenated("traits")
    has_number, has_text = _concatenated("has_number"), _concatenated("has_text")
    long, keyed_by_text = _concatenated("long"), _concatenated("keyed_by_text")

    @once
    def texts(self) -> Texts:
        return arrays.stitched((part.texts for part in self.parts), self.size)
