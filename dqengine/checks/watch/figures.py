"""Sums up the cells that were read, as a few figures for each period and column."""

import enum
import zlib
from dataclasses import dataclass, field

import numpy as np

from dqengine.checks.watch.measuring import LEADING_ZERO, Cells, Extract, Request
from dqengine.runtime import parallel
from dqengine.table.arrays import Array
from dqkernels import watching

MOST_COMMON = 24  # how many of a column's values are counted in each period
PARTS_OF_A_DAY = 6
NEIGHBOURS = 4  # how many of the following numeric columns a numeric column is compared with, row by row
_FEWEST_HIDDEN = 10  # the size of fewer sensitive numbers would come too near to one of them


class Figure(enum.IntEnum):
    """The place of each figure in a column's list. The store depends on this order, so new figures go last."""

    # Counts of cells.
    ROWS = 0
    GIVEN = enum.auto()
    NUMBERS = enum.auto()
    WORDS = enum.auto()
    DATES = enum.auto()
    MISSING = enum.auto()
    MISSING_ALONE = enum.auto()  # in rows that lack nothing else
    ZERO = enum.auto()
    NEGATIVE = enum.auto()
    FRACTION = enum.auto()
    LEADING_ZERO = enum.auto()
    UPPER = enum.auto()
    LOWER = enum.auto()
    DIGIT = enum.auto()
    SPACE = enum.auto()
    SIGN = enum.auto()
    FOREIGN = enum.auto()
    PADDED = enum.auto()
    DISTINCT = enum.auto()
    # The mean logarithm of the sizes of the numbers other than zero, and the standard error of that mean.
    SIZE = enum.auto()
    SIZE_ERROR = enum.auto()
    # The same for the lengths of the texts.
    LENGTH = enum.auto()
    LENGTH_ERROR = enum.auto()
    # The median of the numbers other than zero. For dates it is in days from the start of the period.
    MEDIAN = enum.auto()
    SPREAD = enum.auto()  # the distance between their quartiles


_TEXT_SHAPES = {
    Figure[name]: getattr(watching, name) for name in ("UPPER", "LOWER", "DIGIT", "SPACE", "SIGN", "FOREIGN", "PADDED")
}


@dataclass
class Period:
    """What one period held. Counts other than the first three are of a sample, if the period is long."""

    rows: int
    repeats: int | None = None  # rows that equal an earlier row
    singles: int | None = None  # rows that equal no other
    figures: dict[str, list[float]] = field(default_factory=dict)
    # How many rows hold each common value. A value's name begins with a letter for its kind: n for a number, t for a
    # text, h for a hash, and p for a part of the day.
    common: dict[str, dict[str, int]] = field(default_factory=dict)
    # For a column and a later one: in how many rows it is the smaller, and in how many the two differ.
    below: dict[str, dict[str, tuple[int, int]]] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)  # the columns that were sensitive

    def has(self, name: str, other: "Period") -> bool:
        """Whether it has figures of a column that can be compared with the other period's."""
        return name in self.figures and (name in self.hidden) == (name in other.hidden)

    def has_the_columns_of(self, other: "Period") -> bool:
        return all(self.has(name, other) for name in other.figures)

    def equals(self, other: "Period") -> bool:
        if (self.rows, self.figures.keys()) != (other.rows, other.figures.keys()):
            return False
        return all(np.array_equal(own, other.figures[name], equal_nan=True) for name, own in self.figures.items())


@dataclass
class Totals:
    """A column's totals by period, which show whether a closed period has changed.

    They are the count of cells that are filled in, and two sums. For amounts those are the sum of the numbers and that
    of their sizes. For any other column they are sums of numbers between 0 and 1 that are drawn from each cell's hash.
    """

    are_amounts: bool
    periods: dict[int, tuple[int, float, float]]


@np.errstate(over="ignore", invalid="ignore")  # numbers may be as large as a double can be, or infinite
def summarise(request: Request, found: Extract, rows: dict[int, int]) -> tuple[dict[int, Period], dict[str, Totals]]:
    return _periods(request, found, rows), _totals(request, found)


def _totals(request: Request, found: Extract) -> dict[str, Totals]:
    totals, periods = {}, request.periods[request.totalled].tolist()
    for name, cells in found.columns.items():
        own = cells.totals[request.totalled]
        if periods and not cells.is_date:  # a date such as the time of the load may change in every row, every night
            amounts = bool(own[:, watching.NUMBERS].sum() > own[:, watching.HASHED].sum())
            chosen = own[:, : watching.HASHED] if amounts else own[:, watching.HASHED :].round(1)
            totals[name] = Totals(
                amounts, {p: (int(n), a, b) for p, (n, a, b) in zip(periods, chosen.tolist(), strict=True)}
            )
    return totals


class _Grid:
    """Lays the sampled rows out as a matrix with a line for each period, so that all periods are summed up at once."""

    def __init__(self, places: Array) -> None:
        order = np.argsort(places.astype(np.int16), kind="stable")
        self.places, starts, self.rows = np.unique(places[order], return_index=True, return_counts=True)
        steps = np.arange(self.rows.max())
        self.padding = steps >= self.rows[:, None]
        self._at = order[(starts[:, None] + steps).clip(max=len(order) - 1)]

    def lay(self, cells: Array, padding: float) -> Array:
        laid = cells[self._at]
        laid[self.padding] = padding
        return laid


def _periods(request: Request, found: Extract, rows: dict[int, int]) -> dict[int, Period]:
    if not len(found.sampled):
        return {}
    grid = _Grid(found.sampled)
    numbers = request.periods[grid.places].tolist()
    hidden = [name for name, cells in found.columns.items() if cells.sensitive]
    periods = [Period(rows[number], hidden=hidden) for number in numbers]
    _count_repeats(request, found, dict(zip(grid.places.tolist(), periods, strict=True)))
    gaps = grid.lay(sum(np.isnan(cells.keys).astype(np.int16) for cells in found.columns.values()), 0)  # type: ignore[arg-type]
    starts = np.array([request.calendar.first_day(number) for number in numbers])

    def describe(cells: Cells) -> tuple[Array, Array, list[dict[str, int]]]:
        keys, shapes = grid.lay(cells.keys, np.nan), grid.lay(cells.shapes, 0)
        words = shapes >= 1 << watching.LENGTH_BIT
        plain = np.where(words, np.nan, keys) if words.any() else keys
        ordered = np.sort(keys, axis=1)
        figures = _figures(cells, grid.rows, ordered, plain, shapes, starts if request.by else 0 * starts)
        figures[Figure.MISSING_ALONE] = _count(np.isnan(keys) & (gaps == 1)) if figures[Figure.MISSING].any() else 0
        common = _parts_of_the_day(plain, cells) if cells.is_date else _common(ordered, figures[Figure.DISTINCT], cells)
        return plain, figures, common

    amounts: list[tuple[str, Array]] = []
    described = parallel.ordered(describe, found.columns.values(), ahead=1)
    for (name, cells), (plain, figures, common) in zip(found.columns.items(), described, strict=True):
        for period, own, values in zip(periods, figures.T.round(4).tolist(), common, strict=True):
            period.figures[name], period.common[name] = own, values
        if figures[Figure.NUMBERS].any() and not cells.sensitive:
            for earlier, theirs in amounts[-NEIGHBOURS:]:
                if found.columns[earlier].is_date == cells.is_date:
                    below, above = _count(theirs < plain).tolist(), _count(theirs > plain).tolist()
                    for period, less, more in zip(periods, below, above, strict=True):
                        period.below.setdefault(earlier, {})[name] = less, less + more
            amounts = [*amounts[-NEIGHBOURS:], (name, plain)]
    return dict(zip(numbers, periods, strict=True))


def _count_repeats(request: Request, found: Extract, periods: dict[int, Period]) -> None:
    # A hash takes its period into its lowest bits, so that one sort serves all periods.
    keys = np.sort(found.hashes << 12 | found.totalled)
    same, places, size = keys[1:] == keys[:-1], keys & 4095, len(request.periods)
    repeats = np.bincount(places[1:][same], minlength=size)
    paired = (
        np.bincount(places[np.append(same, False) | np.append(False, same)], minlength=size) if same.any() else repeats
    )
    for place, period in periods.items():
        if request.totalled[place]:
            period.repeats, period.singles = int(repeats[place]), period.rows - int(paired[place])


def _count(mask: Array) -> Array:
    return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=np.int64)


def _figures(cells: Cells, rows: Array, ordered: Array, numbers: Array, shapes: Array, starts: Array) -> Array:
    figures = np.zeros((len(Figure), len(rows)))
    figures[Figure.SIZE :] = np.nan
    given, count = _count(ordered == ordered), _count(numbers == numbers)
    figures[[Figure.ROWS, Figure.GIVEN, Figure.MISSING, Figure.WORDS]] = rows, given, rows - given, given - count
    figures[Figure.DATES if cells.is_date else Figure.NUMBERS] = count
    figures[Figure.DISTINCT] = given - _count(ordered[:, 1:] == ordered[:, :-1])
    if figures[Figure.WORDS].any():
        for figure, bit in _TEXT_SHAPES.items():
            figures[figure] = _count(shapes & bit != 0)
        figures[[Figure.LENGTH, Figure.LENGTH_ERROR]] = _mean_logarithm(shapes >> watching.LENGTH_BIT)
    if not count.any():
        return figures
    # What is left when amounts cancel out, such as 1e-13, is zero.
    sizes = np.where(np.isfinite(numbers), np.abs(numbers), 0)
    sized = sizes > 1e-13 * sizes.max(axis=1, keepdims=True)
    if not cells.is_date:
        figures[Figure.ZERO], figures[Figure.NEGATIVE] = count - _count(sized), _count(sized & (numbers < 0))
        figures[Figure.FRACTION] = _count(numbers > np.floor(numbers))
        figures[Figure.LEADING_ZERO] = _count(shapes == LEADING_ZERO)
        figures[[Figure.SIZE, Figure.SIZE_ERROR]] = _mean_logarithm(np.where(sized, sizes, 0))
    if cells.sensitive:
        figures[Figure.SIZE] = np.where(count < _FEWEST_HIDDEN, np.nan, (figures[Figure.SIZE] * 20).round() / 20)
        return figures
    rising, last = np.sort(np.where(sized, numbers, np.nan), axis=1), (_count(sized) - 1).clip(0)
    low, median, high = (rising[np.arange(len(rows)), last * quarter // 4] for quarter in (1, 2, 3))
    figures[Figure.MEDIAN], figures[Figure.SPREAD] = median - starts * cells.is_date, high - low
    return figures


def _mean_logarithm(sizes: Array) -> tuple[Array, Array]:
    """The mean of each line and its standard error. Zeros are left out."""
    known = sizes > 0
    logs, count = np.log(np.where(known, sizes, 1).astype(np.float64)), _count(known)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = logs.sum(axis=1) / count
        return mean, np.sqrt((np.einsum("ij,ij->i", logs, logs) / count - mean**2).clip(0) / count)


def _common(ordered: Array, distinct: Array, cells: Cells) -> list[dict[str, int]]:
    """The counts of each line's commonest values. Among many values, one in under 1% of the rows is left out."""
    flat, width = ordered.ravel(), ordered.shape[1]
    begins = np.append(True, flat[1:] != flat[:-1])
    begins[::width] = True
    starts = np.flatnonzero(begins)
    counts = np.diff(starts, append=len(flat))
    fewest = np.where(distinct > MOST_COMMON, np.maximum(0.01 * _count(ordered == ordered), 2), 1 + cells.sensitive)
    often = (counts >= fewest[starts // width]) & (flat[starts] == flat[starts])
    starts, counts = starts[often], counts[often]
    order = np.lexsort((-counts, starts // width))
    starts, counts = starts[order], counts[order]
    line_numbers = starts // width
    leading = np.arange(len(starts)) - np.searchsorted(line_numbers, line_numbers) < MOST_COMMON
    keys, which = np.unique(flat[starts[leading]], return_inverse=True)
    hashes = np.sort(cells.keys[cells.shapes >= 1 << watching.LENGTH_BIT]) if len(keys) else keys
    are_texts = np.searchsorted(hashes, keys, "right") > np.searchsorted(hashes, keys)
    names = [_name(key, is_text, cells) for key, is_text in zip(keys.tolist(), are_texts.tolist(), strict=True)]
    lines: list[dict[str, int]] = [{} for _ in ordered]
    for line, key, count in zip(line_numbers[leading].tolist(), which.tolist(), counts[leading].tolist(), strict=True):
        lines[line][names[key]] = lines[line].get(names[key], 0) + count
    return lines


def _name(key: float, is_text: bool, cells: Cells) -> str:
    if cells.sensitive:  # so few bits tell a column's common values apart, but cannot be traced back to a cell
        return f"h{zlib.crc32(key.hex().encode()) & 1023}"
    if is_text:
        return f"t{cells.labels[key]}" if key in cells.labels else f"h{key.hex()}"
    return f"n{key:.15g}"


def _parts_of_the_day(days: Array, cells: Cells) -> list[dict[str, int]]:
    """A load that was cut short lacks the end of the day, however usual its count of rows may be."""
    with np.errstate(invalid="ignore"):
        parts = np.floor((days - np.floor(days)) * PARTS_OF_A_DAY + 1e-9)
    if cells.sensitive or not (parts > 0).any():
        return [{} for _ in days]
    counts = np.array([_count(parts == part) for part in range(PARTS_OF_A_DAY)]).T.tolist()
    return [{f"p{part}": count for part, count in enumerate(line) if count} for line in counts]


def kind_of(figures: list[float]) -> str | None:
    """What most of a column's cells are, or None if it is empty."""
    kinds = {"numbers": Figure.NUMBERS, "text": Figure.WORDS, "dates": Figure.DATES}
    return max(kinds, key=lambda kind: figures[kinds[kind]]) if figures[Figure.GIVEN] else None
