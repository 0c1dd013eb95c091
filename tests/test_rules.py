import datetime as dt
import re
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import dqengine
from support import file_with, flags, validate, write_qvd

D, T = dt.date, dt.datetime

CASES = [
    ({"required": "x"}, ["a", None, "", "  ", "\t"], [0, 1, 1, 1, 1]),
    ({"required": "x"}, [4, "four", -2, None], [0, 0, 0, 1]),
    ({"type": "x", "is": "integer"}, [4, "four", -2, None, 2.5], [0, 1, 0, 0, 1]),
    ({"type": "x", "is": "number"}, [4, 2.5, "1_000", "0x1F", "nan", D(2026, 1, 4)], [0, 0, 1, 1, 1, 1]),
    ({"type": "x", "is": "date"}, [D(2026, 1, 1), "2026-02-30", T(2026, 1, 1, 5), 20260101], [0, 1, 1, 1]),
    ({"type": "x", "is": "timestamp"}, [T(2026, 1, 1, 5), "noon", D(2026, 1, 1), 46000.5], [0, 1, 0, 0]),
    ({"type": "x", "is": "text"}, ["a", None], [0, 0]),
    ({"type": "x", "is": "text"}, [1, None], [1, 0]),
    ({"range": "x", "min": 0}, [4, "four", -2, None, 0], [0, 1, 1, 0, 0]),
    ({"range": "x", "above": 0, "below": 5}, [0, 0.1, 5, 4.9], [1, 0, 1, 0]),
    ({"range": "x", "max": 0.3, "missing": "fail"}, [0.3, 0.31, None, " "], [0, 1, 1, 1]),
    ({"range": "x", "min": "2026-01-01"}, [D(2025, 12, 31), D(2026, 1, 1), "soon"], [1, 0, 1]),
    ({"range": "x", "min": D(2026, 1, 1)}, [46022, 46023], [1, 0]),
    ({"allowed": "x", "values": ["NO", "SE"]}, ["NO", "no", None, "DK"], [0, 1, 0, 1]),
    ({"allowed": "x", "values": [1, "2.50"]}, [1.0, 2.5, 3.0], [0, 0, 1]),
    ({"allowed": "x", "values": ["007"]}, [7, 8], [1, 1]),
    ({"forbidden": "x", "values": ["1900-01-01", "N/A"]}, [D(1900, 1, 1), D(2026, 1, 1), "N/A"], [1, 0, 1]),
    ({"pattern": "x", "regex": "NL|BE"}, ["NL", "NLD", "xBE", "BE\n"], [0, 1, 1, 1]),
    ({"pattern": "x", "regex": r"\d{3}"}, [123, 12], [0, 1]),
    ({"pattern": "x", "wildcard": "é?.*"}, ["Éa.b", "éab", "é.", "éx."], [0, 1, 1, 0]),
    ({"length": "x", "min": 2, "max": 3}, ["é", "éé", "🙂🙂🙂", "abcd", None], [1, 0, 0, 1, 0]),
    ({"format": "x", "is": "email"}, ["o'n+x@mü-n.co.uk", "a@b", "a b@c.d", "a@b..c", "a@@b.c"], [0, 1, 1, 1, 1]),
    ({"format": "x", "is": "url"}, ["https://example.com:8080/a?b#c", "example.com", "http://a b"], [0, 1, 1]),
    ({"format": "x", "is": "uuid"}, ["123e4567-e89b-12d3-A456-426614174000", "123e4567"], [0, 1]),
    ({"format": "x", "is": "iban"}, ["GB82 WEST 1234 5698 7654 32", "GB82WEST12345698765433", "GB82"], [0, 1, 1]),
    ({"format": "x", "is": "bic"}, ["DEUTDEFF", "DEUTDEFF500", "DEUT"], [0, 0, 1]),
    ({"format": "x", "is": "ipv4"}, ["10.0.0.1", "256.0.0.1", "192.168.100.200"], [0, 1, 0]),
    ({"format": "x", "is": "phone"}, ["+31 (20) 123-4567", "call me", "12-3"], [0, 1, 1]),
    ({"unique": "x"}, [8, 8, 8, 9, None, None], [1, 1, 1, 0, 0, 0]),
    ({"unique": "x"}, ["a", "A", "a", "", ""], [1, 0, 1, 0, 0]),
    ({"unique": "x"}, [0.0, -0.0, 0.5, 1e300], [1, 1, 0, 0]),
    ({"fresh": "x", "within": "1d"}, [D(2026, 5, 1), D(2026, 4, 30), "old", None], [0, 1, 1, 0]),
    ({"fresh": "x", "within": "1d"}, [T(2026, 5, 1, 12), T(2026, 5, 1, 11, 59, 59), T(2026, 5, 1)], [0, 1, 1]),
    ({"not_future": "x"}, [D(2026, 5, 2), D(2026, 5, 3), "never"], [0, 1, 1]),
    ({"not_future": "x"}, [T(2026, 5, 2, 12), T(2026, 5, 2, 12, 0, 1)], [0, 1]),
    ({"require": "x > 0"}, [1, 0, None], [0, 1, 0]),
    ({"fail_if": "x > 0", "missing": "fail"}, [1, 0, None], [1, 0, 1]),
]


@pytest.mark.parametrize(("rule", "values", "expected"), CASES, ids=[str(case[0]) for case in CASES])
def test_one_column(source, rule, values, expected):
    assert flags(source(x=values), rule) == expected
    assert flags(source(x=[]), rule) == []


def test_duplicates_are_reported_as_rows_and_keys(source):
    rule = validate(source(id=[8, 8, 8, 9, None, None]), {"R": {"unique": "id"}}).rules["R"]
    assert (rule.failed, rule.failing_keys, rule.skipped) == (3, 1, 2)


def test_composite_keys(source):
    table = source(a=["N", "N", "S", None, None, "a b", "a"], b=[None, None, "1x", None, None, "c", "b c"])
    assert flags(table, {"unique": ["a", "b"]}) == [1, 1, 0, 0, 0, 0, 0]
    assert validate(table, {"R": {"unique": ["a", "b"]}}).rules["R"].skipped == 2
    parent = source(p=["N", "a", "S"], q=[None, "c", "1x"])
    rule = {"exists": ["a", "b"], "in": "parent", "key": ["p", "q"]}
    assert flags(table, rule, others={"parent": parent}) == [0, 0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("key", ["id", ["id", "part"]])
def test_a_skipped_row_makes_no_duplicate(source, key):
    table = source(id=[1, 1, 2, 2], part=[0] * 4, current=[1, 0, 1, 1])
    assert flags(table, {"unique": key, "when": "current = 1"}) == [0, 0, 1, 1]


def test_orphans(source):
    assert flags(source(k=[1, 5, 5, None]), {"exists": "k", "in": "p"}, others={"p": source(k=[1, None])}) == [
        0,
        1,
        1,
        0,
    ]
    assert flags(source(id=[1, 2, 3], up=[None, 1, 9]), {"exists": "up", "in": "t", "key": "id"}) == [0, 0, 1]


def test_orphans_say_what_nearly_matched():
    rule = {"R": {"exists": "k", "in": "p"}}
    notes = validate(pa.table({"k": [7]}), rule, others={"p": pa.table({"k": ["7"]})}).rules["R"].notes
    assert "would match as text" in notes[0]
    notes = validate(pa.table({"k": ["ab "]}), rule, others={"p": pa.table({"k": ["AB"]})}).rules["R"].notes
    assert "differs by case or spaces" in notes[0]


def test_total_is_in_decimal_terms(source):
    table = source(net=[0.1, 1.0, 1.0, None, "x"], tax=[0.2, 0, 0, 1, 1], sum=[0.3, 1.01, 1.02, 5, 1])
    assert flags(table, {"total": "sum", "of": ["net", "tax"], "within": 0.01}) == [0, 0, 1, 0, 1]
    assert flags(table, {"total": "sum", "of": ["net", "tax"]}) == [0, 1, 1, 0, 1]


def test_large_numbers_stay_exact():
    table = pa.table({"a": [2**53, 2**53], "one": [1, 1], "sum": [2**53 + 1, 2**53]})
    assert flags(table, {"total": "sum", "of": ["a", "one"]}) == [0, 1]
    assert flags(table, {"range": "sum", "max": 2**53}) == [1, 0]
    assert flags(table, {"unique": "sum"}) == [0, 0]
    assert flags(table, {"allowed": "sum", "values": [2**53]}) == [1, 0]
    assert flags(table, {"exists": "sum", "in": "p"}, others={"p": pa.table({"sum": [2.0**53]})}) == [1, 0]


def test_when_keeps_row_numbers(source):
    table = source(region=["US", "EU", "EU"], qty=[-1, 3, -4])
    rule = validate(table, {"R": {"range": "qty", "min": 0, "when": "region = 'EU'"}}).rules["R"]
    assert ([sample.row for sample in rule.samples], rule.skipped) == ([3], 1)
    assert rule.samples[0].values == {"qty": "-4", "region": "EU"}


def test_offsets_are_honoured(tmp_path):
    path = file_with(tmp_path, "t.csv", "at\n2026-05-01T13:30+02:00\n2026-05-01T08:30-04:00\n2026-05-01 12:30\n")
    assert flags(path, {"fresh": "at", "within": "24h"}, now="2026-05-02T12:00Z") == [1, 0, 0]


def test_the_hour_that_clocks_repeat(tmp_path):
    path = file_with(tmp_path, "t.csv", "at\n2026-10-25T02:30+02:00\n2026-10-25T02:30+01:00\n")
    options = {"top": {"timezone": "Europe/Berlin"}, "now": "2026-10-25T02:10+01:00"}
    assert flags(path, {"unique": "at"}, **options) == [0, 0]
    assert flags(path, {"not_future": "at"}, **options) == [0, 1]


def test_digits_stored_as_text_in_a_qvd_are_not_a_number(tmp_path):
    path = write_qvd(tmp_path / "t.qvd", x=["12", 12])
    assert flags(path, {"type": "x", "is": "number"}) == [1, 0]
    assert flags(path, {"type": "x", "is": "number"}, columns={"x": "number"}) == [0, 0]


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_zoned_times_agree_with_zoneinfo(zone, tmp_path):
    moments = [T(2025, 1, 1, tzinfo=dt.UTC) + dt.timedelta(minutes=20 * n) for n in range(27_000)]
    dqengine.write_qvd(pa.table({"at": [*moments, T(1, 1, 5, tzinfo=dt.UTC)]}), tmp_path / "t.qvd", timezone=zone)
    local = [moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for moment in moments]
    assert dqengine.read_qvd(tmp_path / "t.qvd")["at"].to_pylist()[:-1] == local


@pytest.mark.parametrize("regex", ["a.*", ".*", r"a\.*", r"a\\.*", "b|a.*", "(?s)a.*", "a$.*", r"a\b.*", "a?b+.*"])
@pytest.mark.parametrize("more", [[], ["a\nb"]])
def test_a_pattern_that_ends_in_anything(source, regex, more):
    texts = ["a", "ab", "a..", "a.b", "a\\b", "b", "bb", "ba", "a é", *more]
    expected = [re.fullmatch(regex, text) is None for text in texts]
    assert flags(source(x=texts), {"pattern": "x", "regex": regex}) == expected
