"""Compares a Section Access table with the data. Qlik upper-cases that table, but not the data."""

import fnmatch
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.errors import Quoting, counted
from dqengine.io.collector import from_arrow
from dqengine.qlik import reduction
from dqengine.qlik.associations import AssociativeModel
from dqengine.qlik.findings import Finding, Reduction, Visible
from dqengine.qlik.security_tables import Security
from dqengine.table import arrays, keys
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.column import Content, Table
from dqengine.table.reading import Reading, interpret

SCHEDULER = "INTERNAL\\SA_SCHEDULER"
_IDENTITIES = ("USERID", "USER.EMAIL", "NTNAME", "GROUP")
_NOT_IN_CLOUD = ("PASSWORD", "NTSID", "NTDOMAINSID", "SERIAL")
_SYSTEM = ("ACCESS", "OMIT", *_IDENTITIES, *_NOT_IN_CLOUD)
_FIXES = {
    "access_value": "write ADMIN or USER",
    "scheduler": "add that row, or pass --cloud",
    "denied_in_cloud": "write * or drop the field",
    "system_field": "rename it",
    "no_such_field": "name it as in the data, or drop it",
    "ungranted": "list each value in some row",
    "locked_out": "grant a value that the data has",
    "sees_everything": "grant a value that the data has, or make it a USER",
    "omit_key": "omit a copy of it instead, so that the tables stay linked",
}


def _finding(kind: str, message: str, fix: str | None = None) -> Finding:
    return Finding.of("section access", kind, message, fix or _FIXES[kind])


def upper_cased(table: Table) -> Security:
    texts = {name: c.values.spellings.take(c.row_codes()) for name, c in table.columns.items()}
    return Security({n.strip().upper(): pc.utf8_upper(cells.fill_null("")).to_pylist() for n, cells in texts.items()})


def _listed(texts: Texts, noun: str, sensitive: bool = False) -> str:
    """List the first few distinct texts. Where cells may not be shown, only their count is given."""
    distinct = pc.unique(texts)
    shown = ", ".join(f'"{text[:60]}"' for text in distinct[:8].to_pylist())
    shown += f" and {len(distinct) - 8:,} more" if len(distinct) > 8 else ""
    discreet = f"({counted(len(distinct), noun)})"
    return discreet if sensitive else Quoting(shown, discreet)


class _Grants:
    """Matches the cells of one reduction field in the security table with the values of that field in the data."""

    def __init__(self, field: str, said: Texts, model: AssociativeModel) -> None:
        column = from_arrow(field, pa.chunked_array([said]), "UTC")
        column.content = Content.CELLS
        interpret(column, Reading("UTC"))
        self.columns = model.columns(field)
        own, *found = keys.shared_identities(column.values, *(c.values for c in self.columns.values()))
        self.data = dict(zip(self.columns, found, strict=True))
        self.star = arrays.to_mask(pc.equal(said, "*"))
        self.by_row = np.where(self.star, keys.MISSING, column.by_row(own))
        self.listed = np.unique(self.by_row[self.by_row != keys.MISSING])
        held = np.concatenate([self.data[name][c.held] for name, c in self.columns.items()])
        self.matches = np.isin(self.by_row, held[held != keys.MISSING])
        self.matches |= self.star & self.matches.any()

    def selected(self, rows: Array | slice) -> dict[str, Mask]:
        """The data's values that these security rows grant. A star grants only the values that other rows list."""
        granted = self.listed if self.star[rows].any() else np.intersect1d(self.by_row[rows], self.listed)
        return {name: np.isin(identities, granted) for name, identities in self.data.items()}


class SectionAccess:
    def __init__(self, security: Security, model: AssociativeModel) -> None:
        columns = {name: pa.array(cells, arrays.TEXT) for name, cells in security.rows.items()}
        self.columns, self.model, self.links = columns, model, security.links
        self.identities = [name for name in _IDENTITIES if name in columns]
        self.reducing = [name for name in columns if name not in _SYSTEM]
        self.grants = {name: _Grants(name, columns[name], model) for name in self.reducing if name in model.holders}

    def _is(self, field: str, *values: str) -> Mask:
        if field not in self.columns:
            return np.full(len(next(iter(self.columns.values()))), "" in values)
        return arrays.to_mask(pc.is_in(self.columns[field], pa.array(values, arrays.TEXT)))

    def findings(self, cloud: bool) -> list[Finding]:
        if "ACCESS" not in self.columns and {"ADMIN", "USER"} & self.columns.keys():
            # Its field names are then the cells of a row, and one of them may be a password.
            message, fix = "the first row is a user, not the names of the fields", "start with a row of names"
            return [_finding("required_field", message, fix)]
        return [*self._of_shape(cloud), *self._of_fields(), *self._of_values(), *self._of_users(), *self._of_omit()]

    def _of_shape(self, cloud: bool) -> Iterator[Finding]:
        if "ACCESS" not in self.columns:
            yield _finding("required_field", "there is no ACCESS field", "add it, holding ADMIN or USER")
        elif (wrong := ~self._is("ACCESS", "ADMIN", "USER")).any():
            shown = self._shown_access(wrong)
            yield _finding("access_value", "ACCESS " + shown + " is neither ADMIN nor USER, and lets nobody in")
        if not self.identities:
            yield _finding("required_field", "no field says who a row is for", "add USERID, USER.EMAIL or GROUP")
        scheduler = self._is("USERID", SCHEDULER) | self._is("NTNAME", SCHEDULER)
        if not cloud and not (scheduler & self._is("ACCESS", "ADMIN")).any():
            yield _finding("scheduler", f"{SCHEDULER} is not an ADMIN, so scheduled reloads will fail")
        for field in _NOT_IN_CLOUD if cloud else ():
            if not self._is(field, "*", "", *(["QLIKCLOUD"] if field == "SERIAL" else [])).all():
                yield _finding("denied_in_cloud", f"in Qlik Cloud, a value in {field} locks that row's user out")
        for field in self.model.holders.keys() & set(_SYSTEM):
            yield _finding("system_field", f"the data has a field named {field}, which Section Access keeps for itself")

    def _shown_access(self, rows: Mask) -> str:
        """A row that was split wrongly has all its cells in ACCESS, so only a single word is safe to show."""
        texts = self.columns["ACCESS"].filter(rows)
        return _listed(texts, "value", sensitive=not pc.all(pc.match_substring_regex(texts, r"^\pL*$")).as_py())

    def _of_fields(self) -> Iterator[Finding]:
        for field in self.reducing:
            alike = [name for name in self.model.holders if name.strip().upper() == field]
            for other in (name for name in alike if name != field):
                message = f'the data\'s "{other}" is not upper case, so {field} does not reduce it'
                yield _finding("field_case", message, f"load it AS {field}")
            if not alike and field not in self.links:
                shown = Quoting(field, "one of the security table's fields")
                yield _finding("no_such_field", "no table has " + shown + ", so it reduces nothing")

    def _of_values(self) -> Iterator[Finding]:
        for field, grants in self.grants.items():
            everything = grants.selected(np.flatnonzero(~grants.star))
            sensitive = any(column.sensitive for column in grants.columns.values())
            for name, column in grants.columns.items():
                texts, held = column.values.spellings, column.held
                lower = held & column.values.text_only & arrays.differ(texts, pc.utf8_upper(texts))
                hidden = held & ~everything[name] & ~lower
                for kind, values, problem, fix in (
                    ("value_case", lower, "is not upper case, so no row can grant it", f"load Upper({field})"),
                    ("ungranted", hidden, "is granted by no row, and stays hidden even from *", None),
                ):
                    if values.any():
                        shown = _listed(texts.filter(values).fill_null("NULL"), "value", sensitive)
                        rows = counted(column.rows_with(values), "row")
                        yield _finding(kind, f"{field} in {name}: " + shown + f" {problem} ({rows})", fix)

    def _of_users(self) -> Iterator[Finding]:
        if not (self.grants and self.identities):
            return
        named = [
            pc.if_else(self._is(name, "*", ""), pa.scalar(None, arrays.TEXT), self.columns[name])
            for name in self.identities
        ]
        users = pc.coalesce(*named, pa.scalar("*", arrays.TEXT))

        def has_row(rows: Mask) -> Mask:
            return arrays.to_mask(pc.is_in(users, users.filter(rows)))

        matches = self._matches() & self._is("ACCESS", "ADMIN", "USER")
        if (matches & self._for_anyone).any():
            return
        unmatched = ~has_row(matches) & ~arrays.to_mask(pc.equal(users, SCHEDULER))
        admins = has_row(self._is("ACCESS", "ADMIN"))
        if (locked := unmatched & ~admins & self._is("ACCESS", "USER")).any():
            shown = self._shown_users(users.filter(locked))
            yield _finding("locked_out", "USER " + shown + " matches no data, and is locked out")
        if (unbounded := unmatched & admins).any():
            shown = self._shown_users(users.filter(unbounded))
            yield _finding("sees_everything", "ADMIN " + shown + " matches no data, and sees everything")

    def _shown_users(self, users: Texts) -> str:
        """Users are hidden if the data has a sensitive identity or reduction field, which may hold their names."""
        held = [column for field in (*self.identities, *self.grants) for column in self.model.columns(field).values()]
        return _listed(users, "user", any(column.sensitive for column in held))

    def _matches(self) -> Mask:
        """Which security rows grant any data. With several fields, the values must occur together."""
        *others, (last_field, last) = self.grants.items()
        matches = np.all([grants.matches for grants in self.grants.values()], axis=0)
        for rows in self._groups(np.flatnonzero(matches)) if others else ():
            kept = reduction.reduce(self.model, {field: grants.selected(rows) for field, grants in others})
            if kept.keys() & set(self.model.holders[last_field]):
                possible = np.concatenate([c.by_row(last.data[name])[kept[name]] for name, c in last.columns.items()])
                possible = np.intersect1d(possible, last.listed)
                matches[rows] = np.isin(last.by_row[rows], possible) | (last.star[rows] & bool(len(possible)))
            else:
                matches[rows] = any(mask.any() for mask in kept.values())
        return matches

    def _groups(self, rows: Array) -> list[Array]:
        """Security rows that differ only in the last field, and so can be followed through the model together."""
        *others, _ = self.grants.values()
        groups = np.unique([rows * 0, *(g.by_row[rows] - g.star[rows] for g in others)], axis=1, return_inverse=True)[1]
        return [rows[groups == group] for group in range(groups.max(initial=-1) + 1)]

    @property
    def _for_anyone(self) -> Mask:
        """The rows whose identity is a star, which apply to every user."""
        stars, open_to_all = ([self._is(name, *values) for name in _IDENTITIES] for values in (["*"], ["*", ""]))
        return np.any(stars, axis=0) & np.all(open_to_all, axis=0)

    def _omitted(self, rows: Mask | None = None) -> dict[str, list[str]]:
        """Each OMIT value, with the fields that it names."""
        said = self.columns.get("OMIT", pa.nulls(0, arrays.TEXT))
        patterns = filter(None, pc.unique(said if rows is None or not len(said) else said.filter(rows)).to_pylist())
        return {p: [f for f in self.model.holders if fnmatch.fnmatchcase(f, p.replace("[", "[[]"))] for p in patterns}

    def _of_omit(self) -> Iterator[Finding]:
        for pattern, fields in self._omitted().items():
            if not fields:
                near = [field for field in self.model.holders if field.upper() == pattern]
                fix = f'load "{near[0]}" AS {pattern}' if near else "correct the name"
                shown = Quoting(pattern, "(1 value)")
                yield _finding("omit_no_field", "OMIT " + shown + " names no field, so it hides nothing", fix)
            for field in self.model.keys.keys() & set(fields):
                yield _finding("omit_key", f"OMIT names the key {field}")

    def as_user(self, user: str) -> Reduction:
        rows = np.any([self._is(name, user.upper()) for name in _IDENTITIES], axis=0) | self._for_anyone
        rows &= self._is("ACCESS", "ADMIN", "USER")
        if not rows.any():
            return Reduction(user=user, access="refused", reason="no row lets this user in")
        access: Literal["ADMIN", "USER"] = "ADMIN" if (rows & self._is("ACCESS", "ADMIN")).any() else "USER"
        kept, reason = self._kept(np.flatnonzero(rows)), f"reduced on {', '.join(self.grants) or 'no field'}"
        if self.grants and not any(mask.any() for mask in kept.values()):
            if access == "USER":
                return Reduction(user=user, access="refused", reason="no data matches, and a USER is then locked out")
            kept, reason = {}, "no data matches, and an ADMIN then sees everything"
        omitted = {field for fields in self._omitted(rows).values() for field in fields}
        tables = {}
        for name, table in self.model.tables.items():
            count = int(np.count_nonzero(kept[name])) if name in kept else table.rows
            reduced = "whole" if count == table.rows else "pruned" if count else "emptied"
            state = reduced if name in kept else "not reduced"
            fields = [field for field in table.columns if field not in omitted]
            tables[name] = Visible.model_validate({"rows": count, "of": table.rows, "state": state, "fields": fields})
        return Reduction(user=user, access=access, reason=reason, tables=tables)

    def _kept(self, rows: Array) -> dict[str, Mask]:
        """A user sees what any of their rows grants, and a row grants what meets all its fields."""
        kept: dict[str, Mask] = {}
        for group in self._groups(rows) if self.grants else ():
            selection = {field: grants.selected(group) for field, grants in self.grants.items()}
            for name, mask in reduction.reduce(self.model, selection).items():
                kept[name] = mask | kept.get(name, np.False_)
        return kept
