"""A plain row-by-row model of the rules, against the engine, on random tables."""

import datetime as dt
import random
import re
from collections import Counter
from decimal import Decimal

import pytest

from support import cells, validate

TODAY = dt.date(2026, 5, 2)


def missing(value):
    return value is None or (isinstance(value, str) and not value.strip())


def is_number(value):
    return isinstance(value, int | float)


def key(row, names):
    return tuple(None if missing(row[name]) else row[name] for name in names)


def model(rule, row, rows, parents):
    """True where the row fails, and None where it is skipped."""

    def applies(other):
        return "when" not in rule or other["kind"] == "a"

    if not applies(row):
        return None
    kind, names = next(iter(rule.items()))
    if kind == "required":
        return missing(row[names])
    if kind == "require":
        names, absent = ["id", "part"], any
    elif kind == "total":
        names, absent = [names, *rule["of"]], any
    else:
        names, absent = names if isinstance(names, list) else [names], all
    values = [row[name] for name in names]
    if absent(map(missing, values)):
        return True if rule.get("missing") == "fail" else None
    value = values[0]
    match kind:
        case "range":
            return not (is_number(value) and rule["above"] < value <= rule["max"])
        case "type":
            return not (is_number(value) and value == int(value))
        case "allowed":
            return value not in rule["values"]
        case "pattern":
            return not re.fullmatch(rule["regex"], value)
        case "length":
            return len(value) > rule["max"]
        case "total":
            exact = [Decimal(str(v)) for v in values if is_number(v)]
            return len(exact) < len(values) or abs(exact[0] - sum(exact[1:])) > Decimal(str(rule["within"]))
        case "require":
            return not values[0] >= values[1] * 3
        case "unique":
            return Counter(key(other, names) for other in rows if applies(other))[key(row, names)] > 1
        case "exists":
            return key(row, names) not in {key(parent, names) for parent in parents}
        case "fresh":
            return not isinstance(value, dt.date) or (TODAY - value).days > int(rule["within"][:-1])
        case "not_future":
            return not isinstance(value, dt.date) or value > TODAY


def random_rows(rng, count):
    dirt = rng.choice([0, 0.1, 0.5])

    def cell(value, dirty=("N/A", " ")):
        return rng.choice([None, *dirty]) if rng.random() < dirt else value

    rows = []
    for _ in range(count):
        net, tax = rng.randint(-300, 3000), rng.randint(0, 300)
        rows.append({
            "id": cell(rng.randrange(count * 2), ()),
            "part": cell(rng.randrange(4), ()),
            "kind": cell(rng.choice("ab"), ()),
            "name": cell("".join(rng.choices('aé,"🙂', k=rng.randint(1, 5)))),
            "net": cell(net / 100),
            "tax": cell(tax / 100),
            "gross": cell((net + tax + rng.choice([0, 0, 1, -1, 2])) / 100),
            "day": cell(TODAY + dt.timedelta(rng.randint(-4, 2))),
        })  # fmt: skip
    return rows


def random_rules(rng):
    rules = [
        {"required": rng.choice(["name", "net", "day"])},
        {"range": "net", "above": rng.randint(-1, 3), "max": rng.randint(5, 20)},
        {"type": "tax", "is": "integer"},
        {"allowed": "part", "values": rng.sample(range(4), 2)},
        {"pattern": "name", "regex": "[aé]+.?"},
        {"length": "name", "max": rng.randint(1, 4)},
        {"total": "gross", "of": ["net", "tax"], "within": rng.choice([0, 0.01])},
        {"require": "id >= part * 3"},
        {"fresh": "day", "within": f"{rng.randint(0, 3)}d"},
        {"not_future": "day"},
        *({"unique": names} for names in ("id", "name", ["part", "name"])),
        *({"exists": names, "in": "parent"} for names in ("id", "name", ["id", "kind"])),
    ]
    for rule in rules:
        for option, value in (("when", "kind = 'a'"), ("missing", "fail"), ("severity", "warn")):
            rule |= {option: value} if rng.random() < 0.25 else {}
    return {f"R{i}": rule for i, rule in enumerate(rules)}


@pytest.mark.parametrize("seed", range(15))
def test_the_engine_agrees_with_the_model(source, seed, small_blocks, tmp_path):
    rng = random.Random(seed)
    rows, parents, rules = random_rows(rng, rng.randint(1, 90)), random_rows(rng, 40), random_rules(rng)
    table, parent = (source(**{name: [row[name] for row in these] for name in these[0]}) for these in (rows, parents))
    result = validate(table, rules, others={"parent": parent}, out=tmp_path / "out")
    written, flagged = cells(tmp_path / "out" / "t.qvd"), result.flagged()
    issues = [0] * len(rows)
    for name, rule in rules.items():
        expected = [model(rule, row, rows, parents) for row in rows]
        marks = [int(bool(verdict)) for verdict in expected]
        assert [number for number, _ in written[f"DQ_{name}"]] == flagged[f"DQ_{name}"].to_pylist() == marks, rule
        assert result.rules[name].skipped == expected.count(None), rule
        issues = issues if "severity" in rule else [a | b for a, b in zip(issues, marks, strict=True)]
    assert flagged["DQ_HasAnyIssue"].to_pylist() == issues
    assert result.score == pytest.approx(1 - sum(issues) / len(rows))
