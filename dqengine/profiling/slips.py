"""Tells misspellings from values in their own right."""

import itertools
import re
import unicodedata

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from dqengine.profiling.sample import Field
from dqengine.table.arrays import Array, Mask

_MOST_COMMON, _MOST_RARE = 300, 3000  # how many values are compared
_LONGEST = 200  # characters, after which they are not compared
_BLANKS_AND_ACCENTS = re.compile(r"[\s\u0300-\u036f'’_]")
_IDLE_PUNCTUATION = re.compile(r"\.(?<!\d.)|,(?<!\d.)|-(?<=[^\W\d].)(?=[^\W\d])")


def _plain(values: list[str]) -> list[str]:
    """Without case, accents, spaces, and the punctuation that carries no meaning. All go through each step at once."""
    joined = "\0".join(value.replace("\0", "\1") for value in values)
    decomposed = unicodedata.normalize("NFKD", joined.casefold())
    return _BLANKS_AND_ACCENTS.sub("", _IDLE_PUNCTUATION.sub("", decomposed)).split("\0")


def distances(these: list[str], those: list[str]) -> Array:
    """For each pair, the share of the characters that would have to change."""
    return process.cpdist(these, those, scorer=OSA.normalized_distance)


def _is_typo(rare: str, common: str) -> bool:
    """Values that differ in a number or a short word, such as Class A and Class B, are different things."""
    if re.findall(r"\d+", rare) != re.findall(r"\d+", common) or (common.isupper() and len(common) <= 4):
        return False
    changed = set(re.findall(r"[^\W\d_]+", common)).difference(re.findall(r"[^\W\d_]+", rare))
    return any(len(word) > 2 and not re.fullmatch("[IVX]+", word) for word in changed)


def slips(field: Field, reach: float) -> Mask:
    """The rare values that respell a common one, or differ from it in at most this share of its characters."""
    order = np.argsort(-field.counts * field.real, kind="stable")[: _MOST_COMMON + _MOST_RARE]
    order, found = order[field.real[order]], np.zeros(field.distinct, np.bool_)
    counts = field.counts[order]
    if not (common := int(np.count_nonzero(counts[:_MOST_COMMON] >= 4))):
        return found
    texts = field.texts.take(order).to_pylist()
    usual: dict[str, int] = {}
    firsts = np.array(list(map(usual.setdefault, _plain(texts), itertools.count())))
    sizes = np.array(list(map(len, texts))).clip(max=_LONGEST)
    # Where case is all there is to a short code, it may well matter.
    found[order] = (firsts < common) & (counts * np.where(sizes > 2, 2, 10) <= counts[firsts])

    # A slip is at least eight times as rare as the value that was meant.
    rare = np.flatnonzero(counts * 8 <= counts[0])
    lengths = sizes[: np.count_nonzero(counts[:common] >= 8 * counts[-1])]
    cut = [value[:_LONGEST] for value in texts]
    edits = process.cdist([cut[i] for i in rare], cut[: len(lengths)], scorer=OSA.distance)
    allowed = np.maximum(1, (reach * lengths).astype(int))
    # A short value has many honest neighbours, so it must be far more common than they are.
    near = (edits <= allowed) & (counts[rare, None] * np.where(lengths < 8, 15, 8) <= counts[: len(lengths)])
    # A slip of several letters is seldom made again and again, so "unvaccinated" is a word of its own.
    is_as_long = sizes[rare, None] == lengths
    near &= (edits == 1) | (counts[rare, None] <= 4) | (is_as_long & (edits <= lengths / 5))
    near &= (lengths > 4) | (common <= 8)
    typos = {rare[i] for i, j in np.argwhere(near).tolist() if _is_typo(texts[rare[i]], texts[j])}
    # Among thousands of rare names, some lie next to a common one by chance.
    if len(typos) >= 0.1 * len(rare):
        found[order[list(typos)]] = True
    return found
