"""A QVD field's symbols as values. New memory costs more than decoding, so only the half that is read is kept."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from dqengine.io.pieces import Piece
from dqengine.io.qvd import walking
from dqengine.io.qvd.decoding import Decoded
from dqengine.io.qvd.walking import Chunk, Run
from dqengine.runtime import parallel
from dqengine.runtime.parallel import once
from dqengine.table import arrays
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.equality import Repeats
from dqengine.table.reading import spelled, spelling_traits
from dqengine.table.values import Held, Values, first_format
from dqkernels import symbols

_FEW = 32  # as many symbols as a report shows, which are never worth keeping all the texts for


class Symbols(Values):
    """A field's symbols and then NULL, for each of its runs."""

    texts_expected = False  # whether the texts of numbers will be read too, so that one pass should keep both

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self.edges = runs, walking.edges_of(runs)
        self.are_distinct = len(runs) == 1 and runs[0].data is None  # a bundle's one run has the symbols of many files
        super().__init__(self.edges[-1], first_format(run.field.format for run in runs))
        self._kept_texts: Texts | None = None  # all the texts, once a second pass has decoded them

    @once
    def _decoded(self) -> Decoded:
        """The first pass keeps what the first symbol suggests will be needed. A short field's keeps everything."""
        runs = self.runs
        if sum(run.likely_bytes for run in runs) <= len(runs) * walking.CHUNK // 32:
            return Decoded(runs, numbers=True, texts=True)
        tag = next(run for run in runs if run.most_bytes).read(0, 1)[0]
        if self.texts_expected:
            return Decoded(runs, numbers=tag != symbols.TEXT, texts=bool(tag & symbols.TEXT))
        # The repeats of a count can be ruled out in passing.
        is_count = bool(tag & symbols.INT) and not self.numbers_expected and self.are_distinct
        return Decoded(runs, numbers=tag != symbols.TEXT and not is_count, texts=tag == symbols.TEXT, compares=is_count)

    @once
    def numbers(self) -> Array:
        self.numbers_expected = True
        if (numbers := self._decoded.numbers) is None and self.has_number.any():
            numbers = Decoded(self.runs, numbers=True, texts=False).numbers
        return np.full(self.size, np.nan) if numbers is None else numbers

    @once
    def texts(self) -> Texts:
        if self._decoded.texts is not None:
            return self._decoded.texts
        second_pass = Decoded(self.runs, numbers=False, texts=True) if self.has_text.any() else None
        self._kept_texts = second_pass.texts if second_pass else arrays.no_texts(self.size)
        return self._kept_texts

    @once
    def has_number(self) -> Mask:
        return self._decoded.has_number

    @once
    def has_text(self) -> Mask:
        return self._decoded.has_text

    @once
    def traits(self) -> Array:
        if self._decoded.met & symbols.NOT_DIGITS and (duals := self.has_number & self.has_text).any():
            return spelling_traits(self.texts, duals)
        return np.zeros(self.size, np.uint8)

    @property
    def has_dates(self) -> bool:
        return bool(self._decoded.met & symbols.NOT_PLAIN) and super().has_dates

    @property
    def may_be_padded(self) -> bool:
        return bool(self._decoded.met & symbols.PADDED)

    @once
    def long(self) -> Mask:
        return np.zeros(self.size, np.bool_)

    @once
    def keyed_by_text(self) -> Mask:
        return self.long

    def find_repeats(self) -> Repeats:
        return Repeats() if self._decoded.all_differ else super().find_repeats()

    def take(self, indices: Array) -> Values:
        decoded = self._decoded
        if decoded.texts is not None and not self.has_number.any():
            return Held(texts=arrays.take(self.texts, indices), number_format=self.format)
        if decoded.texts is not None or self._kept_texts is not None or len(indices) > self.size // 100 + _FEW:
            if "traits" in vars(self) or 2 * len(indices) > self.size or not decoded.met & symbols.NOT_DIGITS:
                return super().take(indices)
            return spelled(self.numbers[indices], arrays.take(self.texts, indices), self.format)  # parses only these
        is_symbol = self.has_number[indices] | self.has_text[indices]
        wanted, places = np.unique(indices[is_symbol], return_inverse=True)
        if not len(wanted):
            return Held(np.full(len(indices), np.nan), number_format=self.format)
        picked = Decoded(self._picked(wanted), numbers=True, texts=True)
        assert picked.numbers is not None
        at = np.full(len(indices), picked.edges[-1] - 1)
        at[is_symbol] = np.flatnonzero(picked.has_number | picked.has_text)[places]
        return spelled(picked.numbers[at], arrays.take(picked.texts, at), self.format)

    def _picked(self, wanted: Array) -> list[Run]:
        """Only the chunks that hold these symbols are read, and only up to the last of them."""
        chunks = self._decoded.chunks
        cuts = [*np.searchsorted(wanted, [chunk.first for chunk in chunks]).tolist(), len(wanted)]
        runs = []
        for chunk, (start, stop) in zip(chunks, itertools.pairwise(cuts), strict=True):
            if start < stop:
                keep = np.zeros(wanted[stop - 1] + 1 - chunk.first, np.bool_)
                keep[wanted[start:stop] - chunk.first] = True
                runs.append(chunk.run._replace(symbols=stop - start, data=_kept(chunk, keep).copy()))
        return runs

    @property
    def nulls(self) -> Array:
        """Where they are."""
        return np.array(self.edges[1:]) - 1

    @once
    def can_be_copied(self) -> bool:
        """Whether the symbols are valid and finite, so that their bytes can go into another QVD."""
        if self._decoded.met & symbols.NOT_ASCII:
            _ = self.texts  # decoding validates them
        return not self._decoded.met & symbols.NOT_FINITE

    def raw(self) -> list[Piece]:
        """The bytes of all the symbols."""
        chunks = self._decoded.chunks
        return [Piece(c.stop - c.start, functools.partial(c.run.read, c.start, c.stop)) for c in chunks]

    def raw_subset(self, keep: Mask) -> Array:
        """The bytes of the symbols that `keep` marks."""
        kept, size = np.empty(sum(piece.size for piece in self.raw()), np.uint8), 0
        needed = (chunk for chunk in self._decoded.chunks if keep[chunk.first : chunk.last].any())
        for data in parallel.ordered(lambda chunk: _kept(chunk, keep[chunk.first : chunk.last]), needed):
            kept[size : (size := size + len(data))] = data
        return kept[:size]


def expect_both_halves(values: Values) -> None:
    """Say that both the numbers and the texts will be read, so that a QVD's symbols are decoded only once."""
    if isinstance(values, Symbols):
        values.texts_expected = True


def _kept(chunk: Chunk, keep: Mask) -> Array:
    data = chunk.run.read(chunk.start, chunk.stop)
    data = data if chunk.run.data is None else data.copy()  # the kernel moves the bytes within the array
    return data[: symbols.keep_only(data, keep.view(np.uint8))]
