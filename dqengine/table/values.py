"""Values as Qlik has them: a number, a text, both, or NULL."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine import parallel
from dqengine.parallel import once
from dqengine.table import arrays, dictionary, display
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.display import UNKNOWN, NumberFormat
from dqkernels import hashing
from dqkernels.dates import DATE, TIME
from dqkernels.numbers import CODE, DECIMALS, LONG

__all__ = ["CODE", "DATE", "DECIMALS", "LONG", "LONG_FROM", "TIME", "Held", "Joined", "Shown", "Values"]

LONG_FROM = 1e14  # the first whole number of 15 digits


class Values:
    """A column's values, which need not be distinct. NULL is a value like any other, so codes have no special case.

    Every attribute is computed when first read, so a subclass decodes only the half that a rule needs.
    """

    are_distinct = False  # whether the source has them so, which a report may rely on and a rule may not
    spelled_freely = True  # whether equal numbers may have different texts

    def __init__(self, size: int, number_format: NumberFormat = UNKNOWN) -> None:
        self.size, self.format = size, number_format
        self.utc: Array | None = None  # UTC day numbers of values that came with an offset; NaN for the others

    @once
    def numbers(self) -> Array:
        """NaN where there is none."""
        return np.full(self.size, np.nan)

    @once
    def texts(self) -> Texts:
        """Null where there is none."""
        return pa.nulls(self.size, arrays.TEXT)

    @once
    def traits(self) -> Array:
        """What each number's spelling or type shows: DECIMALS, CODE, LONG, DATE and TIME bits."""
        return np.zeros(self.size, np.uint8)

    @once
    def has_number(self) -> Mask:
        return self.numbers == self.numbers

    @once
    def has_text(self) -> Mask:
        return arrays.present(self.texts)

    @once
    def long(self) -> Mask:
        """Whole numbers too long for a double to be trusted with. Their text is their identity."""
        return self.shows(LONG) if self.shown_traits & LONG else np.zeros(self.size, np.bool_)

    @once
    def extent(self) -> tuple[float, float, bool]:
        """The least and the greatest number, and whether all are whole."""
        return hashing.number_range(self.numbers)

    @once
    def shown_traits(self) -> int:
        """The traits that any value has."""
        return int(np.bitwise_or.reduce(self.traits if self.traits.strides[0] else self.traits[:1]))

    def shows(self, trait: int) -> Mask:
        return (self.traits & trait) != 0

    @property
    def text_only(self) -> Mask:
        return self.has_text & ~self.has_number

    @property
    def null(self) -> Mask:
        return ~(self.has_text | self.has_number)

    @once
    def missing(self) -> Mask:
        """NULL, or empty after trimming."""
        missing, words = self.null, self.text_only
        if words.any():
            offsets, starts = arrays.buffers(self.texts)[0], arrays.first_bytes(self.texts)
            suspects = np.flatnonzero(words & ((starts <= 32) | (starts > 127) | (offsets[1:] == offsets[:-1])))
            texts = self.texts.take(suspects)
            missing[suspects] = arrays.to_mask(pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts)))
        return missing

    @once
    def spellings(self) -> Texts:
        """Each value as Qlik shows it. Null only for NULL."""
        bare = self.has_number & ~self.has_text
        if not bare.any():
            return self.texts
        return arrays.put(self.texts, bare, display.show(self.numbers[bare], self.format))

    @once
    def first_equal(self) -> Array | None:
        """Each value's first equal, as in a Qlik field: by number, else by text. None if all are distinct."""
        by_text, any_long = self.text_only, self.long.any()
        found = []
        if self.has_number.any():
            found.append(
                dictionary.first_equal_numbers(np.where(self.long, np.nan, self.numbers) if any_long else self.numbers)
            )
        if any_long or by_text.any():
            found.append(dictionary.first_equal_texts(self.texts, by_text | self.long))
        firsts = [first for first, repeats in found if repeats]
        return functools.reduce(np.minimum, firsts) if firsts else None

    @once
    def repeats(self) -> Array:
        """The values that equal an earlier one."""
        if (first := self.first_equal) is None:
            return arrays.NO_INTS
        return np.concatenate(
            parallel.in_slices(
                lambda s: s.start + np.flatnonzero(first[s] != np.arange(*s.indices(self.size))), self.size
            )
        )

    def integers(self, where: Mask) -> tuple[Array, Mask]:
        """The whole numbers at `where`, exactly, and which of them fit in 64 bits."""
        numbers, long = self.numbers[where], self.long[where]
        fits = np.abs(numbers) < 2.0**63
        integers = np.where(fits, numbers, 0).astype(np.int64)
        if long.any():
            digits = pc.replace_substring_regex(self.texts.filter(where & self.long), r"^\D*0*|\D", "")
            negative = numbers[long] < 0
            short = arrays.to_mask(pc.less_equal(pc.binary_length(digits), 19))
            size = pc.cast(pc.if_else(short, digits, pa.scalar("0", arrays.TEXT)), pa.uint64()).to_numpy()
            fits[long] = short & (size - negative < 2**63)
            integers[long] = np.where(negative, -size.view(np.int64), size.view(np.int64))
        return integers, fits

    def take(self, indices: Array) -> "Values":
        return Held(self.numbers[indices], self.texts.take(indices), self.traits[indices], self.format)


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
        taken = (None if array is None else array.take(indices) for array in (numbers, texts, traits))
        return Held(*taken, self.format)  # type: ignore[call-arg, arg-type]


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
            return arrays.put(
                pa.nulls(len(known), arrays.TEXT), known, display.show(self.numbers[part][known], self.format)
            )

        return pa.concat_arrays(parallel.in_slices(show, self.size))

    @once
    def traits(self) -> Array:
        trait = {"DATE": DATE, "TIMESTAMP": DATE | TIME}.get(self.format.type)
        return self.has_number * np.uint8(trait) if trait else np.zeros(self.size, np.uint8)

    def take(self, indices: Array) -> Values:
        return Shown(self.numbers[indices], self.format)


class Joined(Values):
    """Several sets of values, one after the other."""

    def __init__(self, parts: Sequence[Values]) -> None:
        formats = [part.format for part in parts if part.format != UNKNOWN]
        super().__init__(sum(part.size for part in parts), formats[0] if formats else UNKNOWN)
        self.parts = parts

    @once
    def numbers(self) -> Array:
        return np.concatenate([part.numbers for part in self.parts])

    @once
    def texts(self) -> Texts:
        return pa.concat_arrays([part.texts for part in self.parts])

    @once
    def traits(self) -> Array:
        return np.concatenate([part.traits for part in self.parts])

    @once
    def has_text(self) -> Mask:
        return np.concatenate([part.has_text for part in self.parts])

    @once
    def has_number(self) -> Mask:
        return np.concatenate([part.has_number for part in self.parts])

    @once
    def long(self) -> Mask:
        return np.concatenate([part.long for part in self.parts])
