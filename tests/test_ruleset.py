import copy
import json
import pickle

import jsonschema
import pytest
import yaml

import dqengine
from dqengine import RulesetError
from support import ROOT, file_with

START = "tables:\n  t:\n    source: t.csv\n"


@pytest.fixture
def check(tmp_path):
    file_with(tmp_path, "t.csv", "price,code\n1,NO\n7,007\n")
    return lambda text: dqengine.validate(file_with(tmp_path, "r.yaml", text))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{requierd: price}", 'did you mean "required"'),
        ("{required: prcie}", 'unknown column "prcie"; did you mean "price"'),
        ("{range: price, mni: 1}", 'unknown key "mni"; did you mean "min"'),
        ("{range: price}", "at least one of"),
        ("{range: price, min: 5, max: 1}", "no value is at least 5 and at most 1"),
        ("{range: price, min: 1, above: 1}", "not both"),
        ("{range: price, min: 1, max: 2026-01-01}", "all be numbers, or all dates"),
        ("{range: price, min: nan}", "neither a number nor a date"),
        ("{type: price, is: numbr}", 'did you mean "number"'),
        ("{type: price}", 'needs "is"'),
        ("{required: price, unique: price}", "two rules"),
        ("{required: price, tolerate: -1}", "neither a count"),
        ("{required: price, missing: skip}", "missing"),
        ("{required: }", "no value"),
        ("{pattern: code, regex: 'a)|(b'}", "RE2"),
        ("{length: code, min: 3, max: 2}", "above max"),
        ("{fresh: price, within: 1}", "24h"),
        ("{exists: price, in: tt}", 'unknown table "tt"; did you mean "t"'),
        ("{exists: price, in: t, key: [price, code]}", "key names 2"),
        ("{require: max(price, 1) > 0}", "cut off at a comma"),
        ("{require: price > 0, allow: [integer_divison]}", 'did you mean "integer_division"'),
        ("{required: price, required: code}", "given twice"),
        ("{required: !!python/name:os.system x}", "tags"),
        ("{required: price", "not valid YAML"),
        ("price", "a rule is a mapping"),
    ],
)
def test_a_wrong_rule_has_its_file_and_line(check, rule, message):
    with pytest.raises(RulesetError, match=rf"r\.yaml:6: .*{message}"):
        check(f"{START}    rules:\n      Fine: {{required: price}}\n      Wrong: {rule}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: a ruleset is a mapping"),
        ("table: {}", 'did you mean "tables"'),
        (START, "nothing would be checked"),
        ("tables: {t: {rules: {}}}", "has no source"),
        ("tables: {../t: {rules: {}}}", "output file"),
        (START + "    min_score: 95", "4: .*95%"),
        (START + "    csv: {delimeter: x}", '4: .*did you mean "delimiter"'),
        (START + "    columns: {price: {tpye: date}}", '4: .*did you mean "type"'),
        (START + "    rules: {}\n    columns: {prize: text}", '5: .*did you mean "price"'),
        (START + "    columns: {price: {format: dd-mm-yyyy}}", "Qlik's tokens"),
        (START + "    rules: {HasAnyIssue: {required: price}}", "writes HasAnyIssue itself"),
        (START + "timezone: Europe/Berlim", '4: .*did you mean "Europe/Berlin"'),
        (START + "version: 2", "version"),
        pytest.param("a: " + "[" * 10_000, "nest", id="deep"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)),
            "aliases",
            id="bomb",
        ),
        ("a: &a [*a]", "no anchor"),
        ("tables: {é: {}}".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_wrong_ruleset(check, text, message):
    with pytest.raises(RulesetError, match=message):
        check(text)


def test_all_problems_are_listed_at_once(check):
    with pytest.raises(RulesetError) as raised:
        check(
            START
            + "    minscore: 1\n    rules:\n      A: {range: price}\n      B: {required: x}\n      C: {require: y > z}"
        )
    assert sorted(problem.split(".yaml:")[1][0] for problem in raised.value.problems) == list("46788")


def test_values_are_read_as_typed(check):
    rules = "    rules:\n      A: &a {allowed: code, values: [NO, 007]}\n      B: {<<: *a, allowed: price}\n"
    assert [rule.failed for rule in check(START + rules).tables["t"].rules.values()] == [0, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_on_windows(tmp_path, encoding):
    (tmp_path / "Données [1]").mkdir()
    file_with(tmp_path, "Données [1]/é1.csv", "x\n1\n")
    text = "tables:\r\n  t:\r\n    source: Données [1]\\é*.csv\r\n    rules: {R: {required: x}}\r\n"
    ruleset = dqengine.Ruleset.load(file_with(tmp_path, "r.yaml", text.encode(encoding)))
    assert dqengine.validate(ruleset).status == "PASS"


def test_the_demo_uses_the_example_ruleset():
    assert (ROOT / "rulesets/sales.yaml").read_bytes() == (ROOT / "dqengine/demo/sales.yaml").read_bytes()


def test_the_schema_is_current_and_fits_the_examples(cli):
    text = (ROOT / "rulesets/ruleset.schema.json").read_text()
    assert cli("schema")[1] == text
    validator = jsonschema.Draft202012Validator(json.loads(text))
    for name in ("sales.yaml", "loans.yaml", "nightly/nightly.yaml"):
        validator.validate(yaml.safe_load((ROOT / "rulesets" / name).read_text().replace(" on:", ' "on":')))
    assert not validator.is_valid({"tables": {"t": {"rules": {"R": {"range": "x", "mni": 1}}}}})


def test_a_time_zone_in_another_letter_case():
    ruleset = {"timezone": "europe/berlin", "tables": {"t": {"rules": {"R": {"required": "x"}}}}}
    assert dqengine.validate(ruleset, {"t": {"x": [1]}}, now="2026-07-01").now.isoformat().endswith("+02:00")


def test_numbers_in_csv_settings_are_read_from_yaml(tmp_path):
    (tmp_path / "t.txt").write_text("id t\n1  x\n")
    (tmp_path / "r.yaml").write_text("tables: {t: {source: t.txt, csv: {widths: [3, 1]}, rules: {R: {required: t}}}}")
    assert dqengine.validate(tmp_path / "r.yaml").status == "PASS"


def test_a_loaded_ruleset_is_a_value_that_cannot_be_changed():
    written = {"alerts": {"to": "json://hidden"}, "tables": {"t": {"rules": {"R": {"type": "a", "is": "date"}}}}}
    ruleset = dqengine.Ruleset.load(written)
    assert ruleset == pickle.loads(pickle.dumps(ruleset)) == copy.deepcopy(ruleset) == dqengine.Ruleset.load(written)
    assert ruleset != dqengine.Ruleset.load(written | {"stop_on_fail": True})
    assert "wanted='date'" in repr(ruleset) and "hidden" not in repr(ruleset)
    with pytest.raises(AttributeError, match="cannot be changed"):
        ruleset.stop_on_fail = True
