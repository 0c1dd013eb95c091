"""Finds the references between tables, from names and values together."""

from collections.abc import Mapping

import numpy as np

from dqengine.profiling import names
from dqengine.profiling.keys import TELLING, Key, holds_keys
from dqengine.profiling.proposal import Proposal
from dqengine.profiling.sample import Field
from dqengine.table import keys
from dqengine.table.codes import Plain
from dqengine.table.column import Column, Content
from dqengine.table.values import Held

_BY_VALUES = 0.1


def reference(table: str, field: Field, own_keys: Mapping[str, Key]) -> Proposal | None:
    """The better the names agree, the more orphans there may be."""
    if not holds_keys(field):
        return None
    own, found = own_keys.get(table), list[tuple[float, float, int, Key]]()
    for key in own_keys.values():
        if (evidence := _evidence(table, field, key, own)) and field.share(key.may_hold(field)) >= _least(evidence):
            matched = ~keys.orphan_values(_as_column(field), key.field.column)
            share = field.share(matched)
            if evidence == _BY_VALUES and np.count_nonzero(matched & field.values.text_only) < TELLING:
                continue
            if share >= _least(evidence):
                found.append((evidence, share, -len(found), key))
    if not found:
        return None
    evidence, share, _, key = max(found)
    rule = {"exists": field.name, "in": key.table} | ({} if key.field.name == field.name else {"key": key.field.name})
    return Proposal("Orphaned{}", rule, [field.name], "{} are found there", 0.6, evidence > _BY_VALUES)


def _least(evidence: float) -> float:
    """The share of the rows that must be found."""
    return 0.6 if evidence >= 1 else 0.9


def _as_column(field: Field) -> Column:
    values = Held(texts=field.texts) if field.column.content is Content.STRINGS else field.values
    return Column(field.name, values, Plain(field.distinct))


def _evidence(table: str, field: Field, key: Key, own: Key | None) -> float:
    """Small whole numbers fit any key, so for them the names must agree."""
    subject = names.subject(field.name)
    if key.table == table:
        return 0.5 * (field is not key.field and names.says(field.name, names.PARENT))
    same_name = bool(subject) and field.folded_name == key.field.folded_name
    likeness = max(names.likeness(subject, other) for other in (names.words(key.table), names.subject(key.field.name)))
    if own and own.field is field:  # one to one, if the name is the other table's and not its own
        named_after = bool(subject) and names.likeness(subject, names.words(key.table)) == 1
        return 1 if named_after and own.belongs < 1 else 0
    if same_name:
        return 2 + key.belongs if key.belongs or names.is_key(field.name) or field.kind == "text" else 0
    if likeness and not names.says(field.name, names.MEASURE) and (names.is_key(field.name) or likeness == 1):
        return likeness
    comparable = field.kind == key.field.kind == "text" and field.distinct >= TELLING
    return _BY_VALUES if comparable and abs(field.usual_length - key.field.usual_length) <= 2 else 0
