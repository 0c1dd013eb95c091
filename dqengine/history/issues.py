"""The issues that the last run left open, as hashes of their keys, and how tonight's compare with them.

The file is a ZIP archive. `index.json` lists the tables and their rules, and `hashes` has those rules' fingerprints in
the same order: 64-bit little-endian integers, sorted within each rule.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dqengine.engine import fingerprints
from dqengine.engine.result import Issues, Result, TableResult
from dqengine.errors import FileError
from dqengine.io import files
from dqengine.ruleset.model import MALFORMED_ROW, TableSpec
from dqengine.runtime import parallel
from dqengine.table.arrays import Array, Mask
from dqkernels import grouping

NAME, VERSION = ".dqengine-issues.zip", 1
MOST_FOR_A_TABLE = 5_000_000
_HASH = np.dtype("<u8")
_NONE = np.empty(0, _HASH)


@dataclass
class _Open:
    """One table's issues."""

    key: list[str]
    run: str
    rules: dict[str, Array | None]  # None for a rule that had too many


class OpenIssues:
    def __init__(self, folder: Path) -> None:
        self.path = folder.absolute() / NAME
        self._tables = self._read() if self.path.exists() else {}

    def _read(self) -> dict[str, _Open]:
        with files.explained(self.path, "read it"):
            content = self.path.read_bytes()
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                index = json.loads(archive.read("index.json"))
                if index["version"] > VERSION:
                    raise FileError(f"{self.path}: is from a later dqengine; upgrade, or use another output folder")
                hashes = io.BytesIO(archive.read("hashes"))

            def next_hashes(count: int | None) -> Array | None:
                return None if count is None else np.frombuffer(hashes.read(count * _HASH.itemsize), _HASH, count)

            return {
                name: _Open(table["key"], table["run"], {rule: next_hashes(n) for rule, n in table["rules"].items()})
                for name, table in index["tables"].items()
            }
        except FileError:
            raise
        except Exception:  # zipfile raises errors of many kinds for damage
            raise FileError(f"{self.path}: is damaged; restore it, or move it away to start anew") from None

    def write(self, names: list[str], out: BinaryIO) -> None:
        """Only these tables are kept."""
        tables = {name: self._tables[name] for name in names if name in self._tables}
        index = {
            name: {
                "key": table.key,
                "run": table.run,
                "rules": {rule: None if found is None else len(found) for rule, found in table.rules.items()},
            }
            for name, table in tables.items()
        }
        hashes = (found for table in tables.values() for found in table.rules.values() if found is not None)
        with zipfile.ZipFile(out, "w") as archive:
            archive.writestr("index.json", json.dumps({"version": VERSION, "tables": index}, indent=1))
            archive.writestr("hashes", np.concatenate([_NONE, *hashes], dtype=_HASH).view(np.uint8).data)

    def compare(self, result: Result, specs: Mapping[str, TableSpec]) -> None:
        """Count each table's new, open and fixed issues, and take tonight's as the open ones.

        A fallback is old data, so it fixes nothing. A trial is compared, but the next run is not compared with it.
        """
        for name, table in result.tables.items():
            if table._fingerprints is None:
                continue
            if result.degraded.keys() & {name, *specs[name].others()}:
                table.notes.append("issues were not compared with the last run's, because a fallback was read")
                continue
            last = self._tables.get(name)
            if last and last.key != table.key:
                table.notes.append("the key has changed, so every issue counts as new")
                last = None
            tonight = _compare(table, _within_limit(table._fingerprints), last)
            if not result.trial:
                self._tables[name] = _Open(table.key, result.run_id, tonight)


def _within_limit(by_rule: dict[str, list[Array]]) -> dict[str, Array]:
    """The rules with the most issues are the first to be left out."""
    kept, room = {}, MOST_FOR_A_TABLE
    for rule, parts in sorted(by_rule.items(), key=lambda item: sum(map(len, item[1]))):
        if (room := room - sum(map(len, parts))) >= 0:
            kept[rule] = np.concatenate(parts)
    return kept


def _compare(table: TableResult, tonight: dict[str, Array], last: _Open | None) -> dict[str, Array | None]:
    """Fills in the result, and returns what is to be stored."""
    stored: dict[str, Array | None] = {}
    since, left_out = last.run if last else None, []
    ordered = dict(zip(tonight, parallel.each(np.sort, tonight.values()), strict=True))
    for name, rule in table.rules.items():
        before = last.rules.get(name, _NONE) if last else _NONE
        if rule.status == "SKIPPED":  # its issues are neither fixed nor seen, so they wait for it to run again
            stored[name] = before
            continue
        found, stored[name] = tonight.get(name), ordered.get(name)
        if found is None or before is None:
            left_out.append(name)
            continue
        if table._listing:
            from dqengine.engine.listing import MOST_LINES

            rule._is_new = _are_new(found[:MOST_LINES], before)
        still_open = grouping.count_shared(ordered[name].view(np.int64), before.view(np.int64))
        rule.issues = Issues(new=len(found) - still_open, open=still_open, fixed=len(before) - still_open, since=since)
    compared = [rule.issues for rule in table.rules.values() if rule.issues]
    if compared or not left_out:
        totals = {count: sum(getattr(issues, count) for issues in compared) for count in ("new", "open", "fixed")}
        table.issues = Issues(**totals, since=since)
        # This rule is absent from a result once it finds nothing.
        if last and MALFORMED_ROW not in table.rules and (mended := last.rules.get(MALFORMED_ROW)) is not None:
            table.issues.fixed += len(mended)
    if left_out:
        table.notes.append(
            f"the issues of {', '.join(left_out)} were not compared, because this run or the last had too many; "
            f"the limit is {fingerprints.MOST_FOR_A_RULE:,} for a rule, and {MOST_FOR_A_TABLE:,} for a table"
        )
    return stored


def _are_new(first: Array, before: Array) -> Mask:
    """Which of a rule's first issues are new. Where a key fails more often than it did, its later rows are."""
    ordered, are_new = first[order := np.argsort(first, kind="stable")], np.empty(len(first), np.bool_)
    earlier_tonight = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
    are_new[order] = earlier_tonight >= np.searchsorted(before, ordered, "right") - np.searchsorted(before, ordered)
    return are_new
