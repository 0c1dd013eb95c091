"""Finds the columns whose value is settled by another column's, as a city is by its postcode."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from dqengine.checks.rules.depends import Election
from dqengine.profiling import names, slips
from dqengine.profiling.proposal import Proposal, warning
from dqengine.profiling.sample import Field, Sample
from dqengine.profiling.writing import sql_name, sql_text
from dqengine.runtime import parallel
from dqengine.table import arrays, keys
from dqengine.table.arrays import Array
from dqengine.table.keys import MISSING

_PAIRS = 200  # how many pairs of rows give a first idea of each dependency
_RIVALS = 8  # how many of the likeliest are then measured for each column
_FEWEST_REPEATS = 30
_SHIPPING = frozenset({"ship", "shipping", "delivery", "destination"})


@dataclass
class Dependency:
    judged: Field
    on: Field
    groups: int  # of two rows or more
    unusual_groups: int  # those whose usual value is not the commonest one
    coverage: float  # the share of the rows that are in a group of two or more
    dissent: float  # the share of the repeated rows that differ from their group's usual value
    unexplained: float  # the same, without the near-misses
    stubborn: float  # the same, for unexplained values that the group holds again and again
    chance: float  # what the dissent would be if the columns were unrelated
    resemblance: float  # how far the dissenters are from the usual value, where 1 is as far as from any other
    dissenters: Array  # their rows
    holes: float  # the share of its missing values that are in a group that mostly has one

    @property
    def is_strict(self) -> bool:
        return (
            self.dissent <= min(0.25, 0.4 * self.chance if self.unexplained else self.chance + 0.01)
            and self.unexplained <= min(0.08, 0.15 * self.chance)
            and self.stubborn <= 0.005
        )

    @property
    def is_loose(self) -> bool:
        """Whether it looks like many reports of one thing, of which a good part are a little off."""
        is_varied = self.judged.kind == "text" and self.chance >= 0.8 and self.groups >= 20
        return is_varied and self.dissent <= 0.5 and self.resemblance <= 0.8 and self.on.given >= 5 * self.on.distinct


def _pairs(codes: Array) -> tuple[Array, Array]:
    """Pairs of rows that hold the same value. They are shuffled first, since neighbours agree for other reasons."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(codes != MISSING))
    order = shuffled[np.argsort(codes[shuffled].astype(np.uint16), kind="stable")]  # a sample has under 65,536 values
    equal = np.flatnonzero(codes[order[1:]] == codes[order[:-1]])
    chosen = equal[:: max(1, len(equal) // _PAIRS)] if len(equal) >= _FEWEST_REPEATS else equal[:0]
    return order[chosen], order[chosen + 1]


def _real_codes(field: Field) -> Array:
    return field.by_row(np.where(field.real, np.arange(field.distinct, dtype=np.int32), MISSING), MISSING)


def _measure(judged: Field, on: Field) -> Dependency | None:
    every_group, every_value = _real_codes(on), _real_codes(judged)
    voting = (every_group != MISSING) & (every_value != MISSING)
    sizes = np.bincount(every_group[voting], minlength=on.distinct + 1)
    voting &= sizes[every_group] > 1
    groups, values = every_group[voting], every_value[voting]
    count = int(np.count_nonzero(sizes > 1))
    if (repeats := len(groups) - count) < _FEWEST_REPEATS or count < 5:
        return None
    # In a tie, the value that is more common in the whole column is taken for the right one.
    election = Election(lambda part: (groups[part], values[part]), len(groups), on.distinct, judged.distinct)
    usual, fallback = election.usual[groups], np.zeros(on.distinct, np.int32)
    by_count = np.argsort(judged.counts[values], kind="stable")
    fallback[groups[by_count]] = values[by_count]
    usual = np.where(usual == MISSING, fallback[groups], usual)
    chance = 1 - np.bincount(values).max() / len(values)
    if usual.min() == usual.max() or chance * repeats < 10:
        return None

    odd = np.flatnonzero(values != usual)
    _, pair, times = np.unique(keys.as_one([groups[odd], values[odd]]), return_inverse=True, return_counts=True)
    is_stubborn = (times[pair] > 1) & (times[pair] >= 0.15 * sizes[groups[odd]])
    some, near, resemblance = slice(None, None, max(1, len(odd) // 500)), np.zeros(len(odd), np.bool_), 1.0
    odd_rows, is_stubborn, near = odd[some], is_stubborn[some], near[some]
    if len(odd) and judged.is_label:
        theirs, usuals, others = (
            arrays.take(judged.texts, codes).to_pylist()
            for codes in (values[odd_rows], usual[odd_rows], np.random.default_rng(0).choice(usual, len(odd_rows)))
        )
        apart = slips.distances(theirs, usuals)
        resemblance = apart.mean() / max(1e-9, slips.distances(theirs, others).mean())
        # A near-miss is no other group's usual value, and it is spelled nearly like this one's.
        near = (apart <= 0.5) & ~np.isin(values[odd_rows], usual) & ~(is_stubborn & (apart > 0.25))
        near &= ~judged.values.has_number[values[odd_rows]]

    lacking = every_group[(judged.codes == MISSING) & (every_group != MISSING)]
    filled = sizes[lacking] >= np.bincount(lacking, minlength=len(sizes))[lacking]
    dissent = len(odd) / repeats
    return Dependency(
        judged,
        on,
        groups=count,
        unusual_groups=int(np.count_nonzero(np.bincount(groups[usual != np.bincount(usual).argmax()]))),
        coverage=len(groups) / max(1, int(np.count_nonzero(every_value != MISSING))),
        dissent=dissent,
        unexplained=dissent * (~near).mean() if len(odd) else 0,
        stubborn=dissent * (is_stubborn & ~near).mean() if len(odd) else 0,
        chance=chance,
        resemblance=resemblance,
        dissenters=np.flatnonzero(voting)[odd],
        holes=filled.sum() / max(1, np.count_nonzero(judged.codes == MISSING)),
    )


def _identifies(field: Field) -> bool:
    return names.is_key(field.name) or names.says(field.name, names.POSTCODE)


def _candidates(sample: Sample) -> Iterator[Dependency]:
    fields = [f for f in sample.fields if f.kind in ("text", "number", "date") and 1 < f.distinct < f.given]
    groupings = [f for f in fields if f.is_label and f.distinct >= 5 and (_identifies(f) or not sample.is_brief)]
    if not groupings:
        return
    codes = np.stack([field.codes for field in fields], axis=1)

    def agreement_with(on: Field) -> Array:
        these, those = (codes[rows] for rows in _pairs(_real_codes(on)))
        given = (these != MISSING) & (those != MISSING)
        return ((these == those) & given).sum(axis=0) / np.maximum(given.sum(axis=0), 1)

    agreement = np.array(parallel.each(agreement_with, groupings))
    preferred = 0.1 * np.array([_identifies(on) for on in groupings])
    for judged, agrees in zip(fields, agreement.T, strict=True):
        if judged.counts[~judged.real].sum() > 0.12 * judged.given:
            continue  # a placeholder would be the usual value of many groups
        by_chance = ((judged.counts / judged.given) ** 2).sum()
        for i in np.argsort(-agrees - preferred, kind="stable")[: _RIVALS + 1]:
            on = groupings[i]
            if on is judged or agrees[i] < by_chance + 0.25 * (1 - by_chance):
                continue
            if (judged.is_label or _identifies(on)) and (found := _measure(judged, on)):
                yield found


def _is_plausible(found: Dependency, sample: Sample) -> bool:
    """Whether it would hold tomorrow. Near-misses show that it is meant to; without them, the names must."""
    judged, on = found.judged, found.on
    inner, outer = names.place(on.name), names.place(judged.name)
    has_slips = found.unexplained < found.dissent / 2
    if inner is not None and outer is not None and not has_slips:
        return (inner, outer) in (("postcode", "city"), ("postcode", "region"), ("city", "country"))
    if sample.is_brief and not has_slips and not _are_akin(judged, on):
        return False  # within one day, a customer has one basket
    if outer is not None and not has_slips and (names.says(judged.name, _SHIPPING) or not _identifies(on)):
        return False  # the next order may go somewhere else
    if judged.kind == "number" and not judged.is_label:  # a price holds only until it is changed
        return sample.day is None and found.dissent > 0 and found.groups >= 20
    if names.is_key(judged.name) and not judged.is_code and not _identifies(on) and found.unexplained:
        return has_slips  # two things may well have one name
    if inner is not None and not has_slips and outer is None:
        return False  # a neighbour may move in
    # With few groups, each may have a single value by chance.
    return _are_akin(judged, on) or has_slips or (found.groups >= 15 and found.unusual_groups >= 3)


def _are_akin(judged: Field, on: Field) -> bool:
    shared = set(names.subject(judged.name)) & set(names.subject(on.name))
    return bool(shared - {"name"}) or names.subject(judged.name)[-1:] in [names.words(on.name)[-1:]]


def _has_holes(found: Dependency, sample: Sample) -> bool:
    """Whether its missing values are gaps that the rest of the group could fill. With events, they may come later."""
    if sample.day is None:
        return found.holes >= 0.75 and found.judged.missing_share < 0.5
    return found.holes >= 0.9 and found.judged.missing_share < 0.1 and not sample.is_brief


def _rank(found: Dependency) -> tuple[object, ...]:
    on = found.on
    return found.coverage >= 0.6, names.is_key(on.name), _identifies(on), _are_akin(found.judged, on), found.groups


def dependencies(sample: Sample, guarded: Collection[Field]) -> Iterator[Proposal]:
    """At most one for each column. `guarded` are the columns that another table vouches for."""
    measured = list(_candidates(sample))
    # One loose dependency is a tendency. Several on one column show that it names the thing that the rows describe.
    reported = Counter(found.on for found in measured if found.is_loose and sample.day is None)
    rivals: dict[Field, list[Dependency]] = {}
    for found in measured:
        if (found.is_strict and _is_plausible(found, sample)) or (found.is_loose and reported[found.on] >= 3):
            rivals.setdefault(found.judged, []).append(found)
    disputed = {judged for judged, options in rivals.items() if not any(found.is_strict for found in options)}
    for judged, options in rivals.items():
        options = [found for found in options if found.on not in disputed] or options
        least = min(found.unexplained for found in options)
        best = max((found for found in options if found.unexplained <= 1.5 * least + 0.002), key=_rank)
        if best.coverage >= 0.3 or sample.rows < sample.table.rows:  # a sample holds few of each group's rows
            yield _proposal(best, sample, judged in guarded)


def _proposal(found: Dependency, sample: Sample, is_guarded: bool) -> Proposal:
    judged, first, on = found.judged, found.on, [found.on.name]
    if names.says(first.name, names.POSTCODE) and sample.country and sample.country is not judged:
        on.append(sample.country.name)  # two countries may use one postcode
    elif found.is_strict and (second := sample.cause_of(found.dissenters, judged)):
        on += [second.name] if second is not first and second.counts.max() > second.given / 2 else []
    rule = warning(depends=judged.name, on=on if len(on) > 1 else on[0])
    if not first.real.all():  # rows that share a placeholder are no group
        listed = ", ".join(map(sql_text, arrays.those(first.texts, ~first.real).to_pylist()))
        rule["when"] = f"{sql_name(first.name)} NOT IN ({listed})"
    elif len(on) > 1 and first.missing_share:  # nor are those that have only their country in common
        rule["when"] = f"{sql_name(first.name)} IS NOT NULL"
    is_spare = is_guarded or (names.is_key(judged.name) and judged.kind == "number" and not judged.is_code)
    if _has_holes(found, sample) and not is_spare:
        rule["missing"] = "fail"
    evidence = "{} agree with the rest of their group"
    return Proposal("Inconsistent{}", rule, [judged.name, *on], evidence, most=0.75, is_spare=is_spare)
