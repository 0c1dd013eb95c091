"""Finds the columns that two Parquet tables store alike in all their paired rows, so that they need not be loaded.

Each side is only decoded and summed up in a checksum, in its own order of rows. Each column has a new random seed.
"""

import functools
import itertools
import operator
import secrets
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dqengine.io import arrow_values
from dqengine.io.parquet import loading
from dqengine.io.parquet.file import Section
from dqengine.io.parquet.source import ParquetSource
from dqengine.runtime import parallel
from dqengine.table import arrays, equality
from dqengine.table.arrays import Array
from dqengine.table.comparing.pairing import Pairing
from dqkernels import comparing

_TEXT_SEEDS = 1 << 22  # how many `equality.as_numbers` has


class Sameness:
    def __init__(self, sources: Sequence[ParquetSource], paired: Pairing) -> None:
        self._sources, self._partners = sources, paired.partners
        self._parts = [source.parts() for source in sources]

        def numbered(part: slice) -> Array:
            return np.where(paired.only_right[part], -1, np.arange(part.start, part.stop, dtype=np.int32))

        # A pair's number is its right row, and a row that has no partner has -1.
        self._pairs = paired.partners, arrays.computed(numbered, len(paired.only_right))

    def holds(self, *names: str) -> bool:
        """Whether these columns of the left and the right table are the same. If so, they have been verified too."""
        kind, other = map(ParquetSource.type_of, self._sources, names)
        are_texts = arrow_values.holds_text(kind) and arrow_values.holds_text(other)
        is_plain = are_texts or (kind == other and (arrays.is_flat(kind) or kind == pa.bool_()))
        if not is_plain or not all(self._parts) or any(map(ParquetSource.holds_cells, self._sources, names)):
            return False
        seed = secrets.randbits(63)
        sides = [_Side(*own, seed) for own in zip(self._parts, names, (kind, other), self._pairs, strict=True)]
        if self._differ_early(*sides):
            return False
        sums = parallel.each(lambda job: job(), [job for side in sides for job in side.jobs()])
        if functools.reduce(operator.xor, sums):
            return False
        for source, name in zip(self._sources, names, strict=True):
            source.note_verified(name)
        return True

    def _differ_early(self, left: "_Side", right: "_Side") -> bool:
        """Most columns that differ do so in many rows. The first batches then show it, and spare a reading."""
        mine, theirs = left.first_words(), right.first_words()
        partners = self._partners[: len(mine)]
        met = (partners >= 0) & (partners < len(theirs))
        return bool((mine[met] != theirs[partners[met]]).any())


class _Side:
    """One table's column."""

    def __init__(self, parts: Sequence[loading.Part], name: str, kind: pa.DataType, pairs: Array, seed: int) -> None:
        self._name, self._kind, self._pairs, self._seed = name, kind, pairs, seed
        self._lane = loading.lanes(parts, [name])[0]
        self._sections = [(part, section) for part in parts for section in part.sections]

    def _words(self, part: loading.Part, section: Section) -> Iterator[Array]:
        for batch in loading.batches(part, section, self._lane, {self._name: self._kind}):
            yield _as_words(batch[self._name], self._seed)

    def first_words(self) -> Array:
        return next(self._words(*self._sections[0]))

    def jobs(self) -> list[functools.partial[int]]:
        starts = itertools.accumulate((section.rows for _, section in self._sections), initial=0)
        return [
            functools.partial(self._checksum, *own, start) for own, start in zip(self._sections, starts, strict=False)
        ]

    def _checksum(self, part: loading.Part, section: Section, start: int) -> int:
        total = 0
        for words in self._words(part, section):
            total ^= comparing.checksum(words, self._pairs[start : start + len(words)], self._seed)
            start += len(words)
        return total


def _as_words(chunk: pa.Array, seed: int) -> Array:
    """For each row, 64 bits that stand for its value: the value itself if it fits, and otherwise a hash.

    NULL is the seed, which no data can foresee.
    """
    if pa.types.is_dictionary(chunk.type):
        by_index = np.append(_as_words(chunk.dictionary, seed), seed)
        return arrays.gather(by_index, arrays.filled(chunk.indices.cast(pa.int64()), len(chunk.dictionary)))
    if chunk.type == pa.bool_():
        words = arrays.to_mask(chunk).astype(np.int64)
    elif arrow_values.is_text(chunk.type):
        words = equality.as_numbers(arrays.to_texts(chunk), seed % _TEXT_SEEDS).view(np.int64)
    elif (width := chunk.type.byte_width) > 8:
        texts = chunk.view(pa.binary(width)).cast(pa.large_binary()).view(arrays.TEXT)
        words = equality.as_numbers(texts, seed % _TEXT_SEEDS).view(np.int64)
    else:
        words = arrays.stored(chunk, f"i{width}").astype(np.int64, copy=False)
    return np.where(arrays.present(chunk), words, seed) if chunk.null_count else words
