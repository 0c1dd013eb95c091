"""Proposes rules for a column of words or codes."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from dqengine.checks.rules import text
from dqengine.profiling import names, shapes
from dqengine.profiling.proposal import Proposal, warning
from dqengine.profiling.sample import Field, Sample
from dqengine.profiling.slips import slips
from dqengine.profiling.writing import sql_name
from dqengine.table import arrays
from dqengine.table.arrays import Mask
from dqengine.table.keys import MISSING

_MOST_LISTED, _LONGEST_LIST = 12, 320  # values, and characters
# The replacement character, and what UTF-8 looks like when it is read as Windows-1252.
_GARBLED = r"\x{FFFD}|[\xC2\xC3][^\x00-\x7F\xC0-\xFF]|\xE2\x{20AC}"


def form(sample: Sample, field: Field) -> Proposal | None:
    """The one rule that best says what its values look like."""
    name = field.name
    if field.format and field.given >= 5:
        rule = {"format": name, "is": field.format}
        return Proposal("Invalid{}", rule, [name], "{} are of that format", most=0.5)
    if not field.is_from_text and not field.is_code and not names.is_key(name) and _spells_amounts(field):
        evidence = "numbers that are stored as text, which Qlik leaves out of a sum"
        return Proposal("{}NotNumeric", warning(type=name, **{"is": "number"}), [name], evidence, most=1)
    if not field.is_sensitive and (listed := _list(sample, field)):
        return listed
    if field.kind == "text" and not field.is_code and (units := shapes.units_of(field.some)):
        evidence = f"numbers that cannot be summed, with their unit written in {len(units)} ways"
        return Proposal("{}NotNumeric", warning(type=name, **{"is": "number"}), [name], evidence, most=1)
    return shape(sample, field)


def _spells_amounts(field: Field) -> bool:
    """Whether some of its values are numbers, and the others are texts such as 0,15."""
    spelled = field.values.text_only & text.matches(field.texts, r"-?\d[\d.,]*[.,]\d+")
    return (
        bool(field.values.has_number.any() and spelled.any()) and field.share(spelled | field.values.has_number) > 0.95
    )


def shape(sample: Sample, field: Field) -> Proposal | None:
    if not (regex := shapes.shape_of(field.some, names.says(field.name, names.POSTCODE))):
        return None
    share = field.share(text.matches(field.texts, regex))
    if names.says(field.name, names.CODE) and share < 0.97 and sample.country:
        return None  # each country has its own postcodes and phone numbers
    if sample.is_brief and field.distinct < 20:
        return None
    rule = warning(pattern=field.name, regex=regex)
    return Proposal("Misshapen{}", rule, [field.name], "{} have this shape", most=0.6)


def _list(sample: Sample, field: Field) -> Proposal | None:
    if field.kind != "text" or field.distinct > 500 or sample.is_brief:
        return None
    counts = field.counts
    wrong = slips(field, 0.34) | field.placeholders | (~field.real & (counts < 0.01 * field.given))
    rare = ~wrong & (counts < max(5, field.given / 5000))
    kept = ~wrong & ~rare
    if not kept.any() or field.share(kept) < 0.7:
        return None
    # Where the counts tail off, other values have yet to be seen. Strays lie far below the rest.
    if rare.any() and (counts[kept].min() < 15 * counts[rare].max() or field.share(rare) > 0.05):
        return None
    if rare.sum() <= 2:  # a stray that comes again is more likely a rare kind than a mistake
        kept |= rare & (counts > 1)
    values = sorted(arrays.those(field.texts, kept).to_pylist())
    if len(values) > _MOST_LISTED * (1 + wrong.any()) or len("".join(values)) > _LONGEST_LIST:
        return None
    if field.given < 15 * len(values) or names.CALENDAR.intersection(map(str.lower, values)):
        return None
    is_misspelt = bool((wrong & field.real).any())
    if not (is_misspelt or _is_closed(sample, field, values)):
        return None
    if not is_settled(sample, field, kept & ~rare, fewest_runs=1 if is_misspelt or len(values) == 1 else 4):
        return None
    rule = warning(allowed=field.name, values=values)
    return Proposal("Unexpected{}", rule, [field.name], "{} are one of these", most=0.6)


def _is_closed(sample: Sample, field: Field, values: list[str]) -> bool:
    """Whether these are likely to be all the values that there are."""
    if field.given < 50 or names.says(field.name, names.OPEN_ENDED):
        return False
    if len(values) == 1:  # one value may be the file's own, such as its batch or its region
        return field.given >= 300 and names.says(field.name, names.KIND) and not re.search(r"\d", values[0])
    return sample.day is None or len(values) <= 7  # among events, a long list is likely to grow


def is_settled(sample: Sample, field: Field, values: Mask, fewest_runs: int) -> bool:
    """Whether these values keep coming back, so that a new one would be a surprise."""
    codes = field.codes[sample.by_day]
    if sample.days is not None and not np.isin(np.flatnonzero(values), codes[: len(codes) // 2]).all():
        return False
    codes = codes[codes != MISSING]
    runs = np.bincount(codes[np.append(True, codes[1:] != codes[:-1])[: len(codes)]], minlength=field.distinct)
    return bool(runs[values].min() >= fewest_runs)


def strays(field: Field) -> Iterator[Proposal]:
    """Rules that name what is wrong today, in a column whose right values cannot be listed."""
    name = field.name
    misspelt = np.zeros(field.distinct, np.bool_) if field.is_sensitive or field.kind != "text" else slips(field, 0.15)
    for label, wrong, evidence in (
        ("PlaceholderIn{}", field.placeholders, "these stand in for a missing value"),
        ("Misspelt{}", misspelt, "rare near-misses of common values"),
    ):
        found = np.flatnonzero(wrong)
        values = field.texts.take(found[np.argsort(-field.counts[found], kind="stable")][:40]).to_pylist()
        values = values[: np.searchsorted(np.cumsum([len(value) for value in values]), _LONGEST_LIST)]
        if values:
            yield Proposal(label, warning(forbidden=name, values=sorted(values)), [name], evidence, 1, is_spare=True)


def encoding(field: Field) -> Iterator[Proposal]:
    """For text that is garbled today, or that comes from a text file and has many accents to lose."""
    if field.kind != "text" or arrays.is_ascii(field.texts):
        return
    accented = field.counts[~arrays.to_mask(pc.string_is_ascii(field.texts))].sum()
    is_at_risk = field.is_from_text and accented >= max(10, 0.01 * field.given)
    if is_at_risk or text.matches(field.texts, f"(?s:.*(?:{_GARBLED}).*)").any():
        rule = warning(fail_if=f"{sql_name(field.name)} REGEXP '{_GARBLED}'")
        evidence = "{} show no sign of a wrong encoding"
        yield Proposal("Garbled{}", rule, [field.name], evidence, most=1, is_spare=not is_at_risk)
