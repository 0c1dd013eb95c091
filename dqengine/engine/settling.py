"""Before any partition is flagged, the checks that need other rows learn what the whole table shows."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dqengine.checks.check import Check
from dqengine.checks.keyed import Found, KeyCheck
from dqengine.checks.rule import TableRule
from dqengine.checks.rules.sql import SqlRule
from dqengine.engine import queries
from dqengine.engine.loaded import CheckContext, Finder, Loaded
from dqengine.engine.partitions import OnePartition, Partitions
from dqengine.engine.shifted import AllSensitive
from dqengine.engine.tables import Tables
from dqengine.ruleset.model import SUPERSEDED

if TYPE_CHECKING:
    from dqengine.engine.shuffle import Answers


def settle(table: Partitions, tables: Tables) -> dict[str, Finder]:
    """A finder for each such check, by its name. Keys are shuffled only if one of their tables has many partitions."""
    spec = table.plan.spec
    checks: dict[str, Check] = {**spec.rules, **({SUPERSEDED: spec.deduplicate} if spec.deduplicate else {})}
    finders: dict[str, Finder] = {}
    scattered: dict[str, KeyCheck] = {}
    for name, check in checks.items():
        if isinstance(check, TableRule):
            with tables.plan.at("tables", table.plan.name, "rules", name):
                summary = check.merge(table.summaries(table.plan.columns_of(check), check.summarise))
            finders[name] = functools.partial(_given, summary)
        elif isinstance(check, SqlRule):
            finders[name] = queries.finder(name, check, table, tables)
        elif isinstance(check, KeyCheck):
            sides = [table, *map(tables.whole, check.others)]
            if len(here := [side.loaded for side in sides if isinstance(side, OnePartition)]) == len(sides):
                finders[name] = functools.partial(_find_here, check, here[1:])  # so that it runs beside the other rules
            else:
                scattered[name] = check
    return {**finders, **(_shuffled(scattered, table, tables) if scattered else {})}


def _given(summary: Any, context: CheckContext) -> Any:
    return summary


def _find_here(check: KeyCheck, others: Sequence[Loaded], context: CheckContext) -> Found:
    own = check.own_key(AllSensitive(context.loaded))
    return check.find(own, *(check.other_key(AllSensitive(other)) for other in others))


def _shuffled(checks: Mapping[str, KeyCheck], table: Partitions, tables: Tables) -> dict[str, "Answers"]:
    from dqengine.checks.rules.keys import Exists
    from dqengine.engine.shuffle import Side

    shuffle, settled = tables.shuffle, {}
    assert shuffle
    rows = max([table.rows, *(tables.whole(other).rows for check in checks.values() for other in check.others)])
    sent = shuffle.send(table, [Side(table.plan.columns_of(check), check.own_key) for check in checks.values()], rows)
    for (name, check), own in zip(checks.items(), sent, strict=True):
        theirs = [
            shuffle.send(other, [Side(other.plan.columns_of(check, other.plan.name), check.other_key)], rows)[0]
            for other in map(tables.whole, check.others)
        ]
        settled[name] = answers = shuffle.settle(check, own, *theirs)
        if isinstance(check, Exists) and len(check.exists) > 1 and answers.unusual and not answers.is_complete:
            # Its notes are on single columns, whose values have gone to different ranges. Only texts can nearly match.
            singles = {
                str(i): check.model_copy(update={"exists": [child], "key": [parent]})
                for i, (child, parent) in enumerate(zip(check.exists, check.parent_names, strict=True))
                if any(part.has_texts(i) for part in (*own, *theirs[0]))
            }
            remarks = [remark for one in _shuffled(singles, table, tables).values() for remark in one.found.remarks]
            settled[name] = replace(answers, found=answers.found._replace(remarks=remarks))
    return settled
