"""Finds the shape that most of a column's codes have, as a regular expression."""

import functools
import itertools
import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from dqengine.profiling import names

_RUN = re.compile(r"[0-9]+|[^\W\d_]+|.", re.DOTALL)
_WITH_UNIT = re.compile(r"(-?\d[\d.,]*)( ?[^\W\d_]+\.?)?(?: \D*)?")
_CODE = re.compile("[A-Z0-9]{3,}")
_LONGEST = 40
_ALIKE = bytes.maketrans((string.digits + string.ascii_letters).encode(), b"9" * 10 + b"a" * 52)
_USUAL = 0.75  # the least share of the rows that a strict shape must fit
_STRAY = 0.03  # the greatest share of misfits that could as well be sound codes of another kind

T = TypeVar("T")
Counts = Mapping[str, int]


@functools.lru_cache(4096)
def _class_of(character: str) -> str:
    return "9" if character.isdigit() else "A" if character.isupper() else "a" if character.isalpha() else character


def _totals(pairs: Iterable[tuple[T, int]]) -> dict[T, int]:
    totals = defaultdict[T, int](int)
    for item, rows in pairs:
        totals[item] += rows
    return totals


def _commonest(pairs: Iterable[tuple[T, int]]) -> tuple[T, float]:
    totals = _totals(pairs)
    return (item := max(totals, key=totals.__getitem__)), totals[item] / sum(totals.values())


def _escaped(literal: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", literal)


def _run(runs: list[tuple[str, int]], is_postcode: bool) -> tuple[str, set[str]]:
    """A regex for the runs at one place in the shape, and the classes of character that it leaves open."""
    first = runs[0][0]
    width, agreeing = _commonest((len(run), rows) for run, rows in runs)
    if first.isdigit():
        padded = sum(rows for run, rows in runs if run[0] == "0" and len(run) > 1) > 0.02 * sum(n for _, n in runs)
        fixed = agreeing >= (0.8 if padded or is_postcode else 0.97 if width > 3 else 1 if width == 3 else 2)
        # A counter that has nearly used up its digits is about to gain one.
        fixed &= padded or is_postcode or _commonest((run[0], rows) for run, rows in runs) != ("9", 1)
        return r"\d" + ("+" if not fixed else f"{{{width}}}" if width > 1 else ""), {"9"}
    literal, same = _commonest(runs)
    if not first.isalpha() or (same >= (0.9 if width > 2 else 0.97) and literal.lower() not in names.CALENDAR):
        return _escaped(literal), set()
    case, usual = _commonest(("A" if run.isupper() else "a" if run.islower() else "Aa", rows) for run, rows in runs)
    case = case if usual >= _USUAL else "Aa"
    letters = {"A": "[A-Z]", "a": "[a-z]", "Aa": "[A-Za-z]"}[case]
    return letters + ("+" if agreeing < 0.97 else f"{{{width}}}" if width > 1 else ""), set(case)


def _strict(values: Counts, is_postcode: bool) -> str | None:
    """The commonest order of digits, letters and punctuation, if the values that lack it look like slips."""
    # Values that differ only in which ASCII digits and letters they have are of one shape, so it is found only once.
    heads = [value[: _LONGEST + 1] for value in values]
    forms = [head.encode().translate(_ALIKE) for head in heads]
    shapes = {form: tuple(_class_of(run[0]).lower() for run in _RUN.findall(form.decode())) for form in set(forms)}
    shape, share = _commonest(zip(map(shapes.__getitem__, forms), values.values(), strict=True))
    total, fits = sum(values.values()), [shapes[form] == shape for form in forms]
    if sum(fits) < 5 or share < _USUAL or len(shape) > 16 or "|" in shape:
        return None
    counts = list(itertools.compress(values.values(), fits))
    places = zip(*map(_RUN.findall, itertools.compress(heads, fits)), strict=True)
    parts = [_run(list(_totals(zip(runs, counts, strict=True)).items()), is_postcode) for runs in places]
    regex, alphabet = "".join(part for part, _ in parts), {kind for _, kinds in parts for kind in kinds}
    is_rigid = not any(kinds and part.endswith("+") for part, kinds in parts)
    has_words = any(part.endswith("]+") for part, _ in parts)
    if (has_words and (" " in shape or "a" in alphabet)) or not ("9" in alphabet or (is_rigid and alphabet == {"A"})):
        return None  # prose and names have no shape
    marks = [part for part, kinds in parts if not kinds]
    is_telling = is_rigid or len(marks) > 1
    alphabet |= {"9"} | set(shape) - {"a"} | {"A" for mark in marks if mark.isupper()}
    if ending := re.fullmatch(r"(.*\\d)\{(\d+)\}", regex):
        checked = f"{ending[1]}{{{int(ending[2]) - 1}}}[\\dX]"  # a check digit of 10 is written as X
        regex = checked if _rows(_misfits(values, regex)) - _rows(_misfits(values, checked)) > 0.04 * total else regex
    misfits = _misfits(values, regex)
    # A misfit made of the same kinds of character as the rest is more likely another kind of code than a slip.
    akin = sum(rows for value, rows in misfits.items() if set(map(_class_of, value)) <= alphabet)
    if akin > (0.2 if is_postcode else _STRAY) * total or _rows(misfits) > (1 - _USUAL) * total:
        return None
    # A vague shape is believed only if a digit in place of a stray letter would mend nearly every misfit.
    mended = {re.sub(r"[^\W\d]", "0", value, count=1): rows for value, rows in misfits.items()}
    return regex if is_telling or _rows(_misfits(mended, regex)) <= 0.01 * total else None


def _misfits(values: Counts, regex: str) -> Counts:
    fits = re.compile(regex, re.ASCII).fullmatch
    return {value: rows for value, rows in values.items() if not fits(value)}


def _rows(values: Counts) -> int:
    return sum(values.values())


def _loose(values: Counts) -> str | None:
    """Codes of one length that mix capitals and digits in any order."""
    total = sum(values.values())
    codes = {value: rows for value, rows in values.items() if _CODE.fullmatch(value)}
    if len(codes) < 20 or sum(rows for value, rows in codes.items() if not value.isalpha()) < _STRAY * total:
        return None
    width, agreeing = _commonest((len(value), rows) for value, rows in codes.items())
    return f"[A-Z0-9]{{{width}}}" if agreeing >= 0.995 and sum(codes.values()) >= 0.9 * total else None


def shape_of(values: Counts, is_postcode: bool = False) -> str | None:
    if sum(values.values()) < 20 or sum(rows for v, rows in values.items() if len(v) > _LONGEST) > len(values) / 4:
        return None
    regex = _strict(values, is_postcode)
    return _loose(values) if regex is None else None if regex in (r"\d+", "[A-Z]") else regex


def units_of(values: Counts) -> list[str]:
    """Where numbers carry one unit in several spellings, as in 12 oz and 16 OZ., those spellings, commonest first."""
    units: Counter[str] = Counter()
    numbers = set()
    for value, rows in values.items():
        if match := _WITH_UNIT.fullmatch(value):
            units[match[2] or ""] += rows
            numbers.add(match[1])
    spellings = [unit for unit, rows in units.most_common() if rows >= 0.02 * units.total()]
    if units.total() < 0.9 * sum(values.values()) or len(numbers) < 3 or not 2 <= len(spellings) <= 8:
        return []
    stems = sorted((unit.strip(" .").lower() for unit in spellings if unit), key=len)
    is_one_unit = len({stem[0] for stem in stems}) == 1 and len(stems[-1]) > 1
    only_plural = len({unit.removesuffix("s") for unit in spellings}) == 1
    # The same few letters, or an abbreviation beside a longer word; mm beside mg is two units.
    is_one_unit &= all(stem == stems[0] or len(stem) > len(stems[0]) for stem in stems)
    return spellings if is_one_unit and not only_plural and units[spellings[0]] < _USUAL * units.total() else []
