"""Finds the sums and products between columns, and the dates that come in order."""

import itertools
from collections.abc import Iterator

import numpy as np

from dqengine.profiling import names
from dqengine.profiling.proposal import Proposal
from dqengine.profiling.sample import Field, Sample
from dqengine.profiling.writing import sql_name
from dqengine.runtime import parallel
from dqengine.table.arrays import Array

_REACH = 10  # how many columns of its kind away the parts of a total are looked for
_TRIED = 48  # rows on which every combination is tried
_USUAL = 0.75
_CENT = 0.0101


def _part_lists(size: int, total: int) -> list[tuple[int, ...]]:
    """Any two or three columns nearby, and any longer run of them that ends at the total."""
    near = [i for i in range(max(0, total - _REACH), min(size, total + _REACH + 1)) if i != total]
    nearest = sorted(sorted(near, key=lambda i: abs(i - total))[:8])
    runs = [range(total - n, total) for n in range(4, min(total, 24) + 1)]
    runs += [range(total + 1, total + 1 + n) for n in range(4, min(size - total - 1, 24) + 1)]
    return [*itertools.combinations(near, 2), *itertools.combinations(nearest, 3), *map(tuple, runs)]


def _margin(total: Array, parts: list[Array], result: Array, neutral: int) -> float | None:
    """How close the result usually is to the total, or None if it is not. Each part must make a difference."""
    gap, known = np.abs(total - result), ~np.isnan(total - result)
    if len(np.unique(total[known])) < 10:
        return None
    exact = gap <= 1e-9 * np.abs(total)
    rounded = exact | ((gap <= _CENT) & (np.abs(total) >= 1))
    for part in parts:
        matters = known & (np.abs(part - neutral) > 2 * _CENT) & (total != 0)
        if matters.sum() < 10 or rounded[matters].mean() < _USUAL:
            return None
    # A common difference is a part that has been overlooked, such as a fee that only some orders pay.
    if np.unique_counts(gap[known & ~rounded].round(2)).counts.max(initial=0) > max(2, 0.05 * known.sum()):
        return None
    return 0.01 if (rounded > exact).any() else 0


def totals(sample: Sample) -> Iterator[Proposal]:
    fields = [f for f in sample.fields if f.kind == "number" and not f.is_label and f.distinct > 1]
    if len(fields) < 3 or sample.rows < 15:
        return
    rows = np.linspace(0, sample.rows - 1, _TRIED).astype(np.int64)
    # The last row is of zeros, to pad the lists of parts with.
    few = np.stack([*(np.append(f.numbers, np.nan)[f.codes[rows]] for f in fields), np.zeros(_TRIED)])
    taken: list[set[int]] = []
    for t in reversed(range(len(fields))):  # a total usually follows its parts
        lists = _part_lists(len(fields), t)
        padded = np.array(list(itertools.zip_longest(*lists, fillvalue=-1)))
        known = max(8, int(np.count_nonzero(~np.isnan(few[t]))))
        is_pair = np.array([len(parts) == 2 for parts in lists])
        with np.errstate(all="ignore"):
            products = np.where(is_pair[:, None], few[padded[0]] * few[padded[1]], np.nan)
            for sign, results in (("+", few[padded].sum(axis=0)), ("*", products)):
                likely = np.flatnonzero((np.abs(results - few[t]) <= _CENT).sum(axis=1) >= known / 2)[:20]
                for parts in (lists[i] for i in likely if {t, *lists[i]} not in taken):
                    if found := _total(fields[t], [fields[i] for i in parts], sign):
                        taken.append({t, *parts})
                        yield found
                        break


def _total(total: Field, parts: list[Field], sign: str) -> Proposal | None:
    whole, *each = (field.by_row(field.numbers) for field in (total, *parts))
    result = np.sum(each, axis=0) if sign == "+" else np.prod(each, axis=0)
    if (found := _margin(whole, each, result, neutral=int(sign == "*"))) is None:
        return None
    within, columns = found, [field.name for field in (total, *parts)]
    rule: dict[str, object] = {"total": total.name, "of": columns[1:]}
    if sign == "*":
        rule = {"require": "abs({} - {} * {}) <= 0.011".format(*map(sql_name, columns))}
    elif within or not all(field.is_whole for field in parts):
        rule["within"] = 0.01
    return Proposal("Wrong{}", rule, columns, "{} work out", most=0.4)


def _is_known_order(early: str, late: str) -> bool:
    return names.says(early, names.EARLY) and names.says(late, names.LATE | names.PLANNED) > names.says(
        early, names.LATE
    )


def date_orders(sample: Sample) -> Iterator[Proposal]:
    fields = [f for f in sample.fields if f.kind == "date" and f.distinct > 1 and not names.says(f.name, names.LOAD)]
    days = [field.by_row(np.where(field.dates, field.numbers, np.nan)) for field in fields]

    def orders_from(i: int) -> dict[tuple[int, int], Proposal]:
        near = (j for j in range(max(0, i - _REACH), min(len(fields), i + _REACH + 1)) if j != i)
        tried = ((j, _order(fields[i], fields[j], days[i], days[j])) for j in near)
        return {(i, j): proposal for j, proposal in tried if proposal}

    found = {pair: p for some in parallel.each(orders_from, range(len(fields))) for pair, p in some.items()}

    # Each date is held against one other: the closest before it, of those that are usually there.
    def remoteness(i: int, j: int) -> tuple[bool, float]:
        return fields[i].missing_share > fields[j].missing_share + 0.1, float(np.nanmedian(days[j] - days[i]))

    for late in dict.fromkeys(j for _, j in found):
        yield found[min((pair for pair in found if pair[1] == late), key=lambda pair: remoteness(*pair))]


def _order(early: Field, late: Field, first: Array, second: Array) -> Proposal | None:
    known = ~np.isnan(first + second)
    first, second = (first, second) if known.all() else (first[known], second[known])
    sides = [sql_name(late.name), sql_name(early.name)]
    if (first != np.floor(first)).any() != (second != np.floor(second)).any():  # a day is not before a time on that day
        first, second, sides = np.floor(first), np.floor(second), [f"date({side})" for side in sides]
    if np.count_nonzero(second > first) < 15:
        return None
    share = np.count_nonzero(second >= first) / len(first)
    if _is_known_order(early.name, late.name):
        holds = share >= _USUAL and (second < first).sum() < (second > first).sum() / 3
    else:
        # To be late is no mistake in the data, and dates of different eras are in order whatever their rows.
        is_planned = names.says(early.name, names.PLANNED) or names.says(late.name, names.PLANNED)
        holds = share >= 0.95 and not is_planned and (second < np.roll(first, len(first) // 2)).mean() >= 0.2
        holds = holds and (second < first).sum() <= 0.05 * (second > first).sum()
    if not holds:
        return None
    name, columns = f"{{}}Before{names.label(early.name)}", [late.name, early.name]
    return Proposal(name, {"fail_if": " < ".join(sides)}, columns, "{} are in order")
