"""What each rule found, the implicit ones included, in the form that scoring and the outputs need."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dqengine.engine.loaded import Loaded
from dqengine.expr import hazards
from dqengine.ruleset.model import EXPRESSION_HAZARD, EXTRA_CELLS, MALFORMED_LINE, MALFORMED_ROW
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.codes import Listed
from dqengine.table.column import Column
from dqengine.table.values import Held


def empty_bitmap(rows: int) -> Array:
    return np.zeros((rows + 7) // 8, np.uint8)


def hazard_bitmaps(marks: Array, allowed: Sequence[str]) -> dict[str, Array]:
    kinds = hazards.names(int(np.bitwise_or.reduce(marks)))
    return {kind: arrays.pack((marks & hazards.BITS[kind]) != 0) for kind in kinds if kind not in allowed}


def union(bitmaps: Iterable[Array], rows: int) -> Array:
    return functools.reduce(lambda a, b: np.bitwise_or(a, b, out=a), bitmaps, empty_bitmap(rows))


@dataclass
class Outcome:
    name: str
    description: str
    dimension: str
    flag: Array
    columns: Sequence[Column]  # what its samples show
    gated: Array  # the rows that count against its gate
    issues: Array | None  # the rows that count against its dimension
    severity: str = "error"
    skipped: int = 0
    hazards: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failing_keys: int | None = None
    lacking: int = 0  # the rows that only the other table has
    failing_codes: list[Array] = field(default_factory=list)  # of its first failures, into its first column's values
    codes_wanted: int = 0  # how many more of those the scan is to note
    added: Sequence[Column] = ()  # output columns besides its flag

    def keep_flag_in(self, bitmap: Array) -> None:
        """Use this empty bitmap instead. No row may have failed yet."""
        self.flag = self.gated = bitmap
        self.issues = None if self.issues is None else bitmap


Settled = tuple[Outcome, int, Array]  # in one block: the rows that a rule skipped, and the codes of those that failed


def implicit(loaded: Loaded, written: Sequence[Outcome]) -> list[Outcome]:
    """The outcomes of the rules that nobody writes, given those of the others."""
    found = [_of_hazards(loaded, written)] if loaded.plan.expressions else []
    return [*found, _of_malformed(loaded)] if loaded.table.malformed else found


def _of_hazards(loaded: Loaded, rules: Sequence[Outcome]) -> Outcome:
    """A rule's hazards count against that rule's gate. Only a derived column's count against this one's."""
    rows, derive = loaded.table.rows, loaded.plan.spec.derive
    own = {
        f"{name}: {kind}": bitmap
        for name, marks in loaded.derived_hazards.items()
        for kind, bitmap in hazard_bitmaps(marks, derive[name].allow).items()
    }
    sources = [loaded.plan.expressions[derive[name].expression] for name in loaded.derived_hazards]
    columns = [loaded.columns[name] for source in sources for name in source.columns]
    columns += [column for rule in rules if rule.hazards for column in rule.columns]
    gated = union(own.values(), rows)
    errors = (bitmap for rule in rules if rule.severity == "error" for bitmap in rule.hazards.values())
    return Outcome(
        name=EXPRESSION_HAZARD,
        description="no expression meets a mistake that SQLite passes over",
        dimension="validity",
        flag=union([gated, *(bitmap for rule in rules for bitmap in rule.hazards.values())], rows),
        columns=list(dict.fromkeys(columns)),
        gated=gated,
        issues=union([gated, *errors], rows),
        hazards=own,
    )


def _of_malformed(loaded: Loaded) -> Outcome:
    malformed, prefix = loaded.table.malformed, loaded.plan.spec.prefix
    assert malformed is not None
    codes = np.zeros(loaded.table.rows, np.int32)
    codes[malformed.rows] = np.arange(1, len(malformed.rows) + 1)
    extra = pa.concat_arrays([pa.nulls(1, arrays.TEXT), malformed.extra_cells])
    added = [
        Column(prefix + MALFORMED_LINE, Held(np.append(np.nan, malformed.lines)), Listed(codes)),
        Column(
            prefix + EXTRA_CELLS, Held(texts=arrays.only(extra, np.diff(arrays.buffers(extra)[0]) > 0)), Listed(codes)
        ),
    ]
    added[-1].sensitive = loaded.has_secrets
    flag = arrays.pack(codes > 0)
    return Outcome(
        MALFORMED_ROW, "the row is one whole row of the table", "validity", flag, added, flag, flag, added=added
    )
