"""Which values of two columns are equal, whatever their sources.

Numbers are equal if they agree to the 14 significant digits that Qlik keeps, and texts if they are the same. A text
also equals a number that is spelled so, since a text file cannot say which of the two it holds.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dqengine.runtime import parallel
from dqengine.runtime.parallel import once
from dqengine.table import arrays, display, equality
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.codes import Plain
from dqengine.table.column import Column, Content
from dqengine.table.values import CODE, DATE, DECIMALS
from dqkernels import comparing

SIDES = ("left", "right")
_DIGITS = 14
_EXACT_BELOW = 2.0**53  # a double holds every whole number up to here, so all of their digits count
_NOISE = 2.0**-51  # the share of a double that a subtraction may be wrong by
_TEXT_TOKENS = 0x7FF4 << 48  # as doubles these would be signalling NaNs, which no column holds


class Margin(NamedTuple):
    """How far apart two numbers may be: an amount, or a share of the right one."""

    amount: float = 0.0
    share: float = 0.0

    @classmethod
    def of(cls, text: str | None) -> "Margin":
        size = Decimal((text or "0").removesuffix("%"))
        return cls(share=float(size / 100)) if text and text.endswith("%") else cls(float(size))


def _per_last_digit(sizes: Array) -> Array:
    """What to multiply numbers of these sizes by, so that their last significant digit is the units."""
    return 10.0 ** (_DIGITS - 1 - np.floor(np.log10(sizes)))


def _is_exact(numbers: Array) -> Mask:
    return (numbers == np.floor(numbers)) & (np.abs(numbers) < _EXACT_BELOW)


def rounded(numbers: Array) -> Array:
    """The numbers to 14 significant digits."""

    def some(part: slice) -> Array:
        with np.errstate(all="ignore"):
            scale = _per_last_digit(np.abs(given := numbers[part]))
            short = np.rint(given * scale) / scale
        return np.where(np.isfinite(short) & ~_is_exact(given), short, given)

    return arrays.computed(some, len(numbers))


def agree(these: Array, those: Array, slack: Array | float = 0.0) -> Mask:
    """Which numbers agree to 14 significant digits, or are no more than `slack` apart."""
    with np.errstate(all="ignore"):
        size = np.maximum(np.abs(these), np.abs(those))
        # Two doubles that are next to each other may still round apart, so the gap between them counts too.
        allowed = np.maximum(slack, 0.5 / _per_last_digit(size)) + _NOISE * size
        is_near = np.abs(these - those) <= np.where(_is_exact(these) & _is_exact(those), slack, allowed)
    return (is_near & np.isfinite(size)) | (rounded(these) == rounded(those))


def _equal_texts(these: Texts, those: Texts) -> Mask:
    return arrays.present(these) & arrays.present(those) & ~arrays.differ(these, those)


def _shared_firsts(these: equality.Keys, those: equality.Keys) -> tuple[Array, Array]:
    """For each key of both lists, the position of its first equal in the two together."""
    size = len(these) + len(those)
    both = np.append(these, those) if isinstance(these, np.ndarray) else arrays.stitched([these, those], size)
    firsts = equality.repeats(both).firsts(size)
    return firsts[: len(these)], firsts[len(these) :]


def only_values(column: Column, codes: Array) -> Column:
    """A column whose rows are the values of these codes, and that holds on to no others."""
    return Column(column.name, column.values.take(codes), Plain(len(codes)), column.content, sensitive=column.sensitive)


class Side:
    """One column's values, sorted into those that go by their number and those that go by their text."""

    def __init__(self, column: Column) -> None:
        self.column, self.values = column, column.values

    @once
    def has_numbers(self) -> bool:
        return bool(self.values.has_number.any())

    @once
    def padded(self) -> Mask:
        """The codes such as 007, which mean more than their number."""
        values = self.values
        if not (self.has_numbers and values.may_be_padded and values.shown_traits & CODE):
            return np.zeros(values.size, np.bool_)
        return ((values.traits & (CODE | DECIMALS)) == CODE) & (arrays.first_bytes(values.texts) == ord("0"))

    @once
    def by_text(self) -> Mask:
        return self.values.text_only | self.values.keyed_by_text | self.padded

    @once
    def has_texts(self) -> bool:
        return bool(self.by_text.any())

    @property
    def by_number(self) -> Mask:
        return self.values.has_number > self.by_text

    @once
    def texts(self) -> Texts:
        """The texts that decide, and null for the other values."""
        values, keyed = self.values, self.values.keyed_by_text
        if not self.has_texts:
            return arrays.no_texts(values.size)
        texts = arrays.put(values.texts, keyed, arrays.those(values.text_keys, keyed)) if keyed.any() else values.texts
        return arrays.only(texts, self.by_text)

    @property
    def numbers(self) -> Array:
        """The numbers that decide, rounded, and NaN for the other values."""
        numbers = self.values.numbers
        return rounded(np.where(self.by_text, np.nan, numbers) if self.has_texts else numbers)

    @once
    def empty(self) -> Mask:
        """NULL and the empty text, which a text file cannot tell apart."""
        if not self.values.has_words:
            return self.values.null
        offsets = arrays.buffers(self.values.texts)[0]
        return self.values.null | (self.values.text_only & (offsets[1:] == offsets[:-1]))

    @once
    def kind(self) -> str | None:
        """None for a column that is empty, or that mixes numbers and texts."""
        has_words = self.values.has_words and bool((self.values.text_only > self.values.missing).any())
        if has_words == self.has_numbers:
            return None
        return "text" if has_words else "date" if self.column.is_date() else "number"

    def spelled(self, codes: Array) -> list[Texts]:
        """The texts that these numbers equal: each as it is shown and, if it is very long, with all its digits."""
        _ = self.values.texts  # so that a QVD's texts are decoded once, and not for each block
        taken = self.values.take(codes)
        is_long = (np.abs(taken.numbers) >= 10.0**_DIGITS) & np.isfinite(taken.numbers)
        if not is_long.any():
            return [taken.spellings]
        return [taken.spellings, arrays.put(taken.spellings, is_long, display.plain(taken.numbers[is_long]))]

    def are_dates(self, codes: Array) -> Mask:
        if self.values.format.is_temporal or not self.values.has_dates:
            return np.full(len(codes), self.values.format.is_temporal)
        return (self.values.traits[codes] & DATE) != 0


class Pair:
    """A column of the left table with its counterpart in the right one."""

    def __init__(self, left: Column, right: Column, margin: Margin = Margin()) -> None:  # noqa: B008
        self.left, self.right, self.margin = Side(left), Side(right), margin
        self.sides = self.left, self.right
        self._from_text_files = [column.content is Content.CELLS for column in (left, right)]

    def cut_to(self, these: Array, those: Array) -> "Pair":
        """A pair whose rows are the values of these codes. It keeps the kinds of the whole columns."""
        cut = Pair(only_values(self.left.column, these), only_values(self.right.column, those), self.margin)
        for part, whole in zip(cut.sides, self.sides, strict=True):
            vars(part)["kind"] = whole.kind
        return cut

    @once
    def tokens(self) -> list[Array] | None:
        """For each value of each side, a word that only equal values share.

        This is where one dictionary is mapped to the other, so that the rows need only be looked at as codes.
        It is None for texts that seldom repeat, which are quicker to compare than to map.
        """
        left, right = self.sides
        is_mostly_distinct = 2 * (left.values.size + right.values.size) > left.column.rows
        if is_mostly_distinct and not (left.has_numbers or right.has_numbers):
            return None
        tokens = [np.ascontiguousarray(side.values.numbers).view(np.int64) for side in self.sides]
        if not (left.has_texts or right.has_texts):
            return tokens
        firsts = _shared_firsts(left.texts, right.texts)
        return [
            np.where(side.by_text, first + np.int64(_TEXT_TOKENS), own)
            for side, first, own in zip(self.sides, firsts, tokens, strict=True)
        ]

    def suspects(self, these: Array, those: Array) -> Array:
        """The places at which these codes of the left and those of the right may stand for unequal values."""
        found = np.empty(len(these), np.int64)
        if self.tokens:
            return found[: comparing.unequal_tokens(self.tokens[0], these, self.tokens[1], those, found)]
        mine, theirs = ((*arrays.buffers(s.values.texts), s.values.has_text.view(np.uint8)) for s in self.sides)
        return found[: comparing.unequal_texts(*mine, these, *theirs, those, found)]

    def differ(self, these: Array, those: Array) -> Mask:
        """Which of the suspects are truly unequal."""
        left, right = self.sides
        my_text, their_text = left.by_text[these], right.by_text[those]
        my_number, their_number = left.values.has_number[these], right.values.has_number[those]
        if any(self._from_text_files):
            equal = left.empty[these] & right.empty[those]
        else:
            equal = ~(my_text | their_text | my_number | their_number)
        if (at := np.flatnonzero(my_number & their_number & ~(my_text & their_text))).size:
            equal[at] = self._equal_numbers(these[at], those[at])
        for texts, text_codes, numbers, number_codes, mixed in (
            (left, these, right, those, my_text & their_number & ~their_text),
            (right, those, left, these, their_text & my_number & ~my_text),
        ):
            for spellings in numbers.spelled(number_codes[mixed]) if mixed.any() else ():
                equal[mixed] |= _equal_texts(arrays.take(texts.texts, text_codes[mixed]), spellings)
        return ~equal

    def _equal_numbers(self, these: Array, those: Array) -> Mask:
        left, right = self.sides
        mine, theirs, slack = left.values.numbers[these], right.values.numbers[those], np.zeros(1)
        if any(self.margin):
            slack = self.margin.amount + self.margin.share * np.abs(np.nan_to_num(theirs))
            slack[left.are_dates(these) | right.are_dates(those)] = 0
        are_codes = left.padded[these] | right.padded[those] | left.values.long[these] | right.values.long[those]
        equal = agree(mine, theirs, slack) > are_codes
        if all(self._from_text_files):  # each file has its own vote on what 1,234 and 01/02/2026 mean
            equal |= _equal_texts(left.values.take(these).spellings, right.values.take(those).spellings)
        return equal

    def identities(self, is_key: bool) -> tuple[Array, Array, int]:
        """For each value of each side, a number that the equal values share; and a bound on these numbers.

        As a key, 007 also meets 7, as it would in Qlik, unless the other side has a 007 of its own.
        """
        left, right = self.sides
        if dense := self._own_identities():
            return dense
        null, shift = left.values.size + right.values.size, left.values.size
        found = np.full(null, null, np.int32)
        mine, theirs = found[:shift], found[shift:]
        if left.has_numbers or right.has_numbers:
            for side, ids, firsts in zip(
                self.sides, (mine, theirs), _shared_firsts(left.numbers, right.numbers), strict=True
            ):
                np.copyto(ids, firsts, where=side.by_number)
            _meet_neighbours(left, mine, right, theirs, null)
            _meet_neighbours(right, theirs, left, mine, null)
        if left.has_texts or right.has_texts:
            my_firsts, their_firsts = _shared_firsts(left.texts, right.texts)
            np.copyto(mine, my_firsts, where=left.by_text)
            np.copyto(theirs, their_firsts, where=right.by_text)
            _meet_numbers(left, mine, right, theirs, is_key, null)
            _meet_numbers(right, theirs, left, mine, is_key, null)
            if any(self._from_text_files):
                mine[left.empty], theirs[right.empty] = null, null
        return mine, theirs, null + 1

    def _own_identities(self) -> tuple[Array, Array, int] | None:
        """Whole numbers that lie close together need no hashing."""
        if any(parallel.each(lambda side: side.has_texts or not side.values.extent[2], self.sides)):
            return None
        low, high = min(s.values.extent[0] for s in self.sides), max(s.values.extent[1] for s in self.sides)
        most = min(2 * sum(side.values.size for side in self.sides), 2**31 - 2)
        if not (low <= high < low + most and max(-low, high) < _EXACT_BELOW):
            return None

        def shifted(side: Side) -> Array:
            numbers, null = side.values.numbers, high - low + 1
            ids = np.empty(len(numbers), np.int32)
            parallel.in_slices(lambda s: np.fmin(numbers[s] - low, null, out=ids[s], casting="unsafe"), len(ids))
            return ids

        return shifted(self.left), shifted(self.right), int(high - low) + 2


def _lacking(among: Mask, ids: Array, other_ids: Array, bound: int) -> Array:
    """Those of some values whose identity the other side does not have."""
    is_known = np.zeros(bound + 1, np.bool_)
    is_known[other_ids] = True
    return np.flatnonzero(among & ~is_known[ids])


def _meet_neighbours(side: Side, ids: Array, other: Side, other_ids: Array, bound: int) -> None:
    """Two numbers that agree may still round apart. One that is alone takes the identity of such a neighbour."""
    if side.values.extent[2] or not other.has_numbers:
        return
    lost = _lacking(side.by_number, ids, other_ids, bound)
    mine = side.values.numbers[lost]
    if not (is_noisy := mine != rounded(mine)).any() or not len(places := np.flatnonzero(other.by_number)):
        return
    lost, mine, places = lost[is_noisy], mine[is_noisy], places[np.argsort(other.values.numbers[places])]
    theirs = other.values.numbers[places]
    above = np.searchsorted(theirs, mine)
    for nearest in (np.maximum(above - 1, 0), np.minimum(above, len(theirs) - 1)):
        met = agree(mine, theirs[nearest])
        ids[lost[met]] = other_ids[places[nearest[met]]]


def _meet_numbers(side: Side, ids: Array, other: Side, other_ids: Array, is_key: bool, bound: int) -> None:
    """Give each text that the other side lacks the identity of the number there that it equals, if there is one."""
    if not (side.has_texts and other.has_numbers):
        return
    lost, numbers = _lacking(side.by_text, ids, other_ids, bound), np.flatnonzero(other.by_number)
    if not (len(lost) and len(numbers)):
        return
    attempts: list[tuple[Array | pa.Array, Array | pa.Array]] = []
    if side.has_numbers:
        may_round = side.values.keyed_by_text[lost] > side.values.long[lost]
        own = np.where(may_round | (side.padded[lost] & is_key), side.values.numbers[lost], np.nan)
        attempts.append((other.numbers[numbers], rounded(own)))
    attempts += [(spellings, arrays.take(side.texts, lost)) for spellings in other.spelled(numbers)]
    for known, sought in attempts:
        firsts = _shared_firsts(known, sought)[1]
        met = firsts < len(numbers)
        ids[lost[met]] = other_ids[numbers[firsts[met]]]
