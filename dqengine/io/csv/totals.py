"""Tells a last row of totals from data, by adding up the rows above it."""

import enum
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dqengine.io.csv.layout import Layout
from dqengine.io.csv.rows import Rows
from dqengine.io.csv.sample import FIGURES, Kind, kind_of
from dqengine.table import arrays, parsing
from dqengine.table.arrays import Array
from dqengine.table.dictionary import Dictionary

# A label is never enough to drop a row. It makes one sum enough, and it makes a wrong sum a failure.
_LABELS = frozenset(
    re.split(
        r",\s*",
        """total, totals, grand total, subtotal, sub total, overall total, total general, total général, total geral,
        sum, sums, summe, gesamt, gesamtsumme, gesamtergebnis, insgesamt, endsumme, totaal, eindtotaal, totale, totali,
        totale complessivo, totales, totaux, somme, somma, soma, suma, suma końcowa, summa, totalt, totalsumma, i alt,
        ialt, samtals, yhteensä, kokku, kopā, iš viso, razem, ogółem, łącznie, celkem, celkom, součet, spolu, összesen,
        zusammen,
        végösszeg, ukupno, skupaj, gjithsej, toplam, genel toplam, jumlah, tổng, tổng cộng, kabuuan, jumla, cyfanswm,
        σύνολο, итого, итог, общий итог, всего, сумма, всього, усього, разом, общо, укупно, вкупно, סה כ, סך הכל,
        المجموع, الإجمالي, مجموع, جمع, कुल, योग, মোট, รวม, 合计, 总计, 合計, 總計, 総計, 計, 합계, 총계""".casefold(),
    )
)
_STATISTIC = (
    "average|avg|mean|median|count|min|max|minimum|maximum|durchschnitt|mittelwert|anzahl|moyenne|promedio|média|"
    "gemiddelde|aantal|średnia|среднее|平均"
)
_NEIGHBOURS = 8


class Verdict(enum.Enum):
    DATA = enum.auto()
    PERHAPS = enum.auto()  # it equals a sum, but that may be chance
    TOTALS = enum.auto()
    WRONG = enum.auto()  # it is labelled as a total, and does not add up


@dataclass
class _Sum:
    """One column above the last row, read with one decimal mark."""

    stated: float  # what the last row has
    total: float = 0
    size: float = 0  # the total without signs
    terms: int = 0  # how many are not zero
    least: float = math.inf
    most: float = -math.inf
    decimals: int = 0

    def add(self, numbers: Array) -> None:
        if len(numbers := numbers[~np.isnan(numbers)]):
            self.total += float(numbers.sum())
            self.size += float(np.abs(numbers).sum())
            self.terms += int(np.count_nonzero(numbers))
            self.least, self.most = min(self.least, numbers.min()), max(self.most, numbers.max())
            while self.decimals < 9 and not np.allclose(numbers.round(self.decimals), numbers, 1e-14, 0):
                self.decimals += 1

    @property
    def is_exact(self) -> bool:
        return abs(self.total - self.stated) <= 1e-13 * self.size

    @property
    def is_close(self) -> bool:
        """Whether the rounding of the terms explains the difference, as in 33.3 + 33.3 + 33.3 = 100."""
        rounding = 0.6 * math.sqrt(self.terms) * 10.0**-self.decimals if self.decimals else 0
        return self.is_exact or abs(self.total - self.stated) <= rounding

    @property
    def may_be_average(self) -> bool:
        """A weighted average of fractions can lie anywhere among them."""
        is_mean = abs(self.stated * self.terms - self.total) <= self.terms / 2
        return self.least <= self.stated <= self.most and (is_mean or self.decimals > 0 or self.stated % 1 > 0)


class LastRow:
    """A row that may hold the totals."""

    def __init__(self, cells: Sequence[str], layout: Layout) -> None:
        self.cells, kinds = cells, list(map(kind_of, cells))
        self._numbers = [i for i, kind in enumerate(kinds) if kind is Kind.NUMBER]
        self._words = [i for i, kind in enumerate(kinds) if kind in (Kind.WORD, Kind.DATE)]
        self._label = next((i for i in self._words if _is_label(cells[i])), None)
        self.is_labelled = self._label is not None
        self._hints_at_total = any(word in _LABELS for i in self._words for word in _words_of(cells[i]))
        self._has_word_for_figure = any(kinds[i] is Kind.WORD and layout.kinds[i] in FIGURES for i in self._words)
        self._names = sum(layout.kinds[i] is not Kind.NUMBER for i in self._words)  # unlike #REF! in place of a sum
        self._has_gap = any(full and not any(cells[i : i + 1]) for i, full in enumerate(layout.full))
        self._lacks_numbers = not self._numbers and Kind.NUMBER in layout.kinds
        self._has_date = Kind.DATE in kinds

    def is_worth_adding_up(self, above: Rows) -> bool:
        """A quick look at its neighbours, which spares an ordinary file a second reading."""
        if not self._numbers:
            return self.is_labelled and self._lacks_numbers and self._names <= 1
        if self.is_labelled:
            return True
        if len(self._words) > 1 or self._has_date or not (self._words or self._has_gap):
            return False
        if self._has_word_for_figure or self._has_gap:
            return True
        sums, _, _ = self._add_up([above.where(slice(-_NEIGHBOURS, None))], self._numbers[:3])
        return all(any(s.least >= 0 and s.total <= s.stated + 1e-9 * s.size for s in marks) for marks in sums)

    def judge(self, above: Iterable[Rows]) -> Verdict:
        sums, rows, label_recurs = self._add_up(above, self._numbers)
        if label_recurs or not rows:  # "Total" is then one of the column's categories
            return Verdict.DATA
        if self._lacks_numbers:
            return Verdict.WRONG
        return self._judge_unlabelled(sums) if self._label is None else self._judge_labelled(sums, rows)

    def sums_up(self, others: Iterable[Rows]) -> bool:
        """Whether every one of its numbers is a sum of these rows, which is asked of totals in a rare place."""
        sums, _, label_recurs = self._add_up(others, self._numbers)
        return bool(sums) and not label_recurs and all(any(s.is_close and s.terms > 1 for s in marks) for marks in sums)

    def _judge_labelled(self, sums: list[list[_Sum]], rows: int) -> Verdict:
        """Beside its sums or its count of rows, it may hold averages."""
        agree = [any(s.is_close or s.stated == rows for s in marks) for marks in sums]
        averages = [any(s.may_be_average for s in marks) for marks in sums]
        is_plain = len({self.cells[i] for i in self._words}) == 1  # unlike "Total,France,Energy,200"
        summed = any(s.is_close and s.terms > 1 for marks in sums for s in marks)
        if any(agree) and (is_plain or summed) and all(map(max, agree, averages)):
            return Verdict.TOTALS
        has_id = sums[0][0].stated == sums[0][0].most + 1 and self._numbers[0] < (self._label or 0)
        return Verdict.WRONG if (is_plain or summed) and not has_id else Verdict.DATA

    def _judge_unlabelled(self, sums: list[list[_Sum]]) -> Verdict:
        """Every number must be a sum, and there must be more to it than 1 + 2 = 3."""
        exact = [next((s for s in marks if s.is_exact), None) for marks in sums]
        found = [s for s in exact if s and s.terms > 1 and s.stated]
        if None in exact or not found:
            return Verdict.DATA
        terms = max(s.terms for s in found)
        if self._has_word_for_figure or ((self._has_gap or self._hints_at_total) and terms > 2):
            return Verdict.TOTALS
        if terms < 3 or any(s and s.least < 0 for s in exact):
            return Verdict.DATA
        totals = {f"{s.stated:.12g}".replace(".", "").strip("0") for s in found}
        is_beyond_chance = sum(map(len, totals)) >= 4 or (terms >= 8 and max(s.stated for s in found) >= 100)
        return Verdict.TOTALS if is_beyond_chance else Verdict.PERHAPS

    def _add_up(self, batches: Iterable[Rows], columns: Sequence[int]) -> tuple[list[list[_Sum]], int, bool]:
        """Each column's sums with a decimal point and a decimal comma, the count of rows, and if the label recurs."""
        stated = pa.array([self.cells[i] for i in columns], arrays.TEXT)
        by_mark = [parsing.parse_numbers(stated, mark).numbers.tolist() for mark in ".,"]
        sums = [list(map(_Sum, both)) for both in zip(*by_mark, strict=True)]
        count, label_recurs = 0, False
        for rows in filter(len, batches):
            count += len(rows)
            for column, marks in zip(columns, sums, strict=True):
                texts, codes = _encoded(rows, column)
                for mark, one in zip(".,", marks, strict=True):
                    one.add(parsing.parse_numbers(texts, mark).numbers[codes])
            if self._label is not None:
                label_recurs |= _encoded(rows, self._label)[0].index(self.cells[self._label]).as_py() >= 0
        return sums, count, label_recurs


def _encoded(rows: Rows, column: int) -> tuple[arrays.Texts, Array]:
    codes = (dictionary := Dictionary()).add(rows.data, rows.spans[:, column])
    return dictionary.texts(), codes


def is_statistic(cells: Sequence[str]) -> bool:
    """Whether the row is one such as "Average,20", which a report puts under its totals."""
    words = [cell for cell in cells if kind_of(cell) is Kind.WORD]
    return len(words) == 1 and bool(re.fullmatch(_STATISTIC, " ".join(_words_of(words[0]))))


def _words_of(cell: str) -> list[str]:
    return re.sub(r"\(.*\)|[\s\d:=*#.\"'_<>-]+", " ", cell[:60].casefold()).split()


def _is_label(cell: str) -> bool:
    """As in "Total", "TOTAL:", "Total 2026", "Total (EUR)" or "Total amount", but not "Total Recall"."""
    words = _words_of(cell)
    if words[1:] and words[-1] in ("amount", "sales", "sum", "rows", "records", "count", "all", "eur", "usd", "gbp"):
        words.pop()
    return " ".join(words) in _LABELS
