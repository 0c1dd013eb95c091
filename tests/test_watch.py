"""`watch` catches broken nights that no rule describes, and keeps quiet on ordinary ones."""

import datetime as dt
import gzip
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dqengine
from dqengine import cli
from dqengine.checks.watch import judging, memory
from watched import Site, date, history, in_cents, morning_after, orders

LAST = 50  # Tuesday 2027-03-02
STORE = ".dqengine-watch.zip"
STORED = Path(__file__).parent / "stored"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """The output folder of a feed's first two weeks."""
    feed = Site(tmp_path_factory.mktemp("feed"), suffix="csv")
    statuses = [feed.check(day, orders(day)).status for day in range(LAST - 14, LAST)]
    assert statuses[0] == "SKIPPED" and statuses[-1] == "PASS" and "WARN" not in statuses
    return feed.out


@pytest.fixture
def feed(tmp_path, taught):
    feed = Site(tmp_path, suffix="csv")
    shutil.copytree(taught, feed.out)
    return feed


def blank(rows, name, share=1):
    return rows.assign(**{name: rows[name].where(np.arange(len(rows)) % 10 >= 10 * share)})


FAULTS = {
    "short": (lambda rows: rows[:60], "rows", [], "of its usual rows (60; usually"),
    "doubled": (lambda rows: pd.concat([rows, rows]), "repeated", [], "repeated rows (50%; usually 0%)"),
    "cents": (in_cents, "scale", ["Amount"], "Amount on 2027-03-02 is about 100 times its usual size (median "),
    "lost region": (lambda rows: rows[rows.Region != "East"], "vanished", ["Region"], '("East", usually in'),
    "recoded": (lambda rows: rows.replace("North", "N"), "recoded", ["Region"], 'new: "N"; gone: "North"'),
    "swapped": (
        lambda rows: rows.assign(Quantity=rows.Amount, Amount=rows.Quantity),
        "swapped", ["Amount", "Quantity"], "seem to be swapped",
    ),
    "blank": (lambda rows: blank(rows, "Customer"), "blank", ["Customer"], "is empty in every row"),
    "partly blank": (lambda rows: blank(rows, "Amount", 0.3), "missing", ["Amount"], "more missing values"),
    "negated": (lambda rows: rows.assign(Amount=-rows.Amount), "sign", ["Amount"], "more negative numbers"),
    "reshaped": (lambda rows: rows.assign(Customer=rows.Customer.str.lower()), "shape", ["Customer"], "letters"),
    "one value": (lambda rows: rows.assign(Customer="C00000"), "constant", ["Customer"], "repeats more of its values"),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_gives_one_finding_on_the_first_night_and_in_a_feed(tmp_path, feed, fault):
    change, kind, columns, words = FAULTS[fault]
    growing = Site(tmp_path / "growing").check(LAST, history(LAST, changed={LAST: change}), out=None)
    for gate in (growing, feed.check(LAST, change(orders(LAST)))):
        assert gate.status == "WARN"
        assert [(found.kind, sorted(found.columns)) for found in gate.findings] == [(kind, columns)]
        assert words in gate.findings[0].text


def test_a_finding_gives_the_true_median_and_a_chart(site):
    rows = history(LAST, changed={LAST: in_cents})
    (found,) = site.check(LAST, rows).findings
    medians = rows.groupby("OrderDate").Amount.quantile(0.5, interpolation="lower")
    assert found.chart.points == [(str(day), pytest.approx(median)) for day, median in medians[-28:].items()]
    assert f"(median {medians.iloc[-1]:,.0f}; usually " in found.text
    assert medians[:-1].min() <= found.chart.low < found.chart.high <= medians[:-1].max()


def test_ordinary_nights_pass_through_weekends_a_new_month_and_growth(site):
    rows = pd.concat([orders(day, 100 + 2 * day) for day in range(LAST + 5)])
    for day in range(LAST - 5, LAST + 5):
        assert site.check(day, rows[rows.OrderDate <= date(day)]).status == "PASS"


def test_a_wide_table_of_noise_passes(site):
    rng, rows = np.random.default_rng(1), history(LAST, size=50)
    noise = {f"N{n}": rng.lognormal(0, 2, len(rows)).round() for n in range(60)}
    noise |= {f"T{n}": rng.choice(list("abcdefgh"), len(rows)) for n in range(60)}
    site.deliver(pd.concat([rows, pd.DataFrame(noise)], axis=1))
    assert [site.says(day, out=None) for day in (LAST - 8, LAST - 4, LAST)] == [[], [], []]


def weekdays(last, closed=()):
    return history(
        last, changed={day: lambda rows: rows[:0] for day in range(last + 1) if day % 7 > 4 or day in closed}
    )


def test_a_weekend_or_a_holiday_is_not_late_but_a_working_day_is(tmp_path):
    site, good_friday = Site(tmp_path), 74
    assert site.says(LAST - 2, weekdays(LAST - 2), out=None) == []
    assert site.says(LAST - 1, out=None) == ["The table has no rows on 2027-03-01; its newest OrderDate is late"]
    site.deliver(weekdays(good_friday - 1))
    for country, is_late in (("DE", False), ("JP", True)):
        site.ruleset["tables"]["orders"]["watch"] = {"by": "OrderDate", "holidays": country}
        assert bool(site.says(good_friday, out=None)) is is_late


def test_a_file_that_stays_is_late_until_the_next_comes(feed):
    assert feed.says(LAST, orders(LAST - 1)) == ["The table has no rows on 2027-03-02; its newest OrderDate is late"]
    assert "on 2 days from 2027-03-02 to 2027-03-03" in feed.says(LAST + 1)[0]
    assert feed.says(LAST + 2, history(LAST + 2, first=LAST)) == []


def test_a_hole_is_found_on_the_first_night(site):
    rows = history(LAST, changed=dict.fromkeys((42, 43, 44), lambda rows: rows[:0]))
    assert site.says(LAST, rows) == [
        "The table has no rows on 3 days from 2027-02-22 to 2027-02-24, though it has later ones"
    ]


def test_a_day_in_progress_is_not_short_but_shows_a_plain_fault(site):
    assert site.says(LAST - 1, history(LAST, changed={LAST: lambda rows: rows[:40]}), out=None) == []
    assert "100 times" in site.says(LAST - 1, history(LAST, changed={LAST: lambda r: in_cents(r[:40])}), out=None)[0]


CLOSED = {
    "restated": ({20: lambda rows: rows.assign(Amount=rows.Amount * 1.1)}, "Amount has been restated on 2027-01-31"),
    "recoded": (
        dict.fromkeys(range(LAST), lambda rows: rows.replace({"Region": {"North": "N"}})),
        "Region has been restated on ",
    ),
    "lost": ({20: lambda rows: rows[10:]}, "The table has lost 10 of the "),
    "gained": ({20: lambda rows: pd.concat([rows, rows])}, "later than rows usually come"),
    "cut": (dict.fromkeys(range(20), lambda rows: rows[:0]), "The table has lost its oldest rows"),
}


@pytest.mark.parametrize("fault", CLOSED)
def test_a_closed_day_that_changed_is_reported_until_it_is_repaired(site, fault):
    changed, words = CLOSED[fault]
    site.check(LAST - 1, history(LAST - 1))
    for day in (LAST, LAST + 1):
        (said,) = site.says(day, history(day, changed=changed))
        assert words in said
    assert site.says(LAST + 2, history(LAST + 2)) == []


def test_an_accepted_restatement_does_not_excuse_the_next(site):
    def restated(day, factor):
        return site.says(day, history(day, changed={20: lambda rows: rows.assign(Amount=rows.Amount * factor)}))

    assert not restated(LAST - 1, 1) and restated(LAST, 2)
    site.accept()
    assert not restated(LAST + 1, 2) and restated(LAST + 2, 3)


def test_late_rows_filled_blanks_a_load_stamp_and_a_rolling_window_are_ordinary(site):
    rows = history(LAST + 4)
    rng, born = np.random.default_rng(3), (pd.to_datetime(rows.OrderDate) - pd.Timestamp(date(0))).dt.days
    comes, paid = born + rng.geometric(0.85, len(rows)) - 1, born + rng.integers(1, 12, len(rows))
    for day in range(LAST - 3, LAST + 5):
        tonight = rows.assign(
            Status=np.where(paid <= day, "Paid", "Open"), Paid=rows.Amount.where(paid <= day), Load=day
        )
        assert site.says(day, tonight[(comes <= day) & (born > day - 40)]) == []


def test_a_bad_night_never_moves_the_baseline(feed):
    for day in range(LAST, LAST + 16):
        assert "100 times" in feed.says(day, in_cents(orders(day)))[0]
    assert feed.says(LAST + 16, orders(LAST + 16)) == []


def test_a_rerun_of_a_night_is_judged_as_the_first_run_was(site):
    broken = history(LAST, changed={LAST: in_cents})
    assert site.says(LAST, broken) == site.says(LAST) != []
    assert site.says(LAST, history(LAST)) == site.says(LAST) == []
    assert len(site.says(LAST, broken)) == 1


def test_a_night_before_the_stored_ones_is_not_kept(feed):
    before = (feed.out / STORE).read_bytes()
    assert "is not kept" in feed.check(3, orders(3)).detail
    assert (feed.out / STORE).read_bytes() == before


@pytest.mark.parametrize(("severity", "statuses"), [("warn", ["WARN", "PASS"]), ("error", ["FAIL", "FAIL"])])
def test_an_error_holds_while_the_bad_day_is_in_the_table(tmp_path, severity, statuses):
    site = Site(tmp_path, {"by": "OrderDate", "severity": severity})
    assert [site.check(day, history(day, changed={LAST: in_cents})).status for day in (LAST, LAST + 1)] == statuses
    site.accept()
    assert site.check(LAST + 2, history(LAST + 2, changed={LAST: in_cents})).status == "PASS"


@pytest.mark.parametrize("fault", ["cents", "short", "lost region", "recoded", "blank"])
def test_accept_makes_a_lasting_change_the_new_normal(feed, fault):
    change = (lambda rows: rows[: len(rows) // 3]) if fault == "short" else FAULTS[fault][0]
    assert feed.says(LAST, change(orders(LAST)))
    assert feed.accept() == {"orders": feed.result.run_id}
    assert [feed.says(day, change(orders(day))) for day in (LAST, LAST + 1, LAST + 2)] == [[], [], []]
    if fault in ("cents", "short"):
        assert feed.says(LAST + 3, orders(LAST + 3))


def test_an_accepted_night_may_turn_out_to_be_a_single_one(feed):
    feed.check(LAST, in_cents(orders(LAST)))
    feed.accept()
    assert feed.says(LAST + 1, orders(LAST + 1)) == []
    assert feed.says(LAST + 2, in_cents(orders(LAST + 2)))


def test_the_command_accepts_for_a_change_gate_too(tmp_path, capsys):
    site = Site(tmp_path, False, gates={"Steady": {"measure": "rows", "change": "20%", "runs": 5}})
    (rules := tmp_path / "rules.json").write_text(json.dumps(site.ruleset))
    accept, check = (["accept", str(rules), "--out", str(site.out)], ["check", str(rules), "--out", str(site.out)])
    assert cli.main(accept) == 3 and not site.out.exists()
    for rows, status in ((100, 0), (100, 0), (50, 1), (50, 1)):
        site.deliver(orders(0)[:rows])
        assert cli.main(check) == status
    assert cli.main([*accept, "--table", "ordres"]) == 2
    assert 'did you mean "orders"' in capsys.readouterr().err
    assert cli.main(accept) == 0 and cli.main(check) == 0


def test_a_change_of_fields_is_reported_until_it_is_accepted(feed):
    for day in (LAST, LAST + 1):
        said = feed.says(day, orders(day).rename(columns={"Customer": "Client"}))
        assert said == ["The table has lost the field Customer and gained 1 field (Client)"]
    feed.accept()
    assert feed.says(LAST + 2, orders(LAST + 2).rename(columns={"Customer": "Client"})) == []


def test_a_date_column_that_is_gone_or_holds_no_dates_is_no_pass(feed):
    assert "holds no date" in feed.says(LAST, orders(LAST).assign(OrderDate="soon"))[0]
    assert feed.check(LAST, orders(LAST).drop(columns="OrderDate")).status == "SKIPPED"
    assert feed.result.status == "FAIL"


def test_a_table_without_dates_learns_from_its_runs(tmp_path):
    site, customers = Site(tmp_path, True), history(20).drop(columns=["OrderDate", "Month"])
    statuses = [site.check(day, customers[: 2000 + 10 * day]).status for day in range(13)]
    assert statuses[0] == "SKIPPED" and statuses[-1] == "PASS" and "WARN" not in statuses
    assert "of its usual rows (1,950; " in site.says(13, customers[:1950])[0]
    assert "no rows" in site.says(13, customers[:0])[0]


def test_true_chooses_the_date_and_ignore_leaves_a_column_out(tmp_path):
    rows = history(LAST, changed={LAST: in_cents})
    rows.insert(0, "ShipDate", rows.OrderDate + dt.timedelta(3))
    assert "Amount on 2027-03-02" in Site(tmp_path, True).says(LAST, rows, out=None)[0]
    assert Site(tmp_path, {"by": "orderdate", "ignore": "amount"}).check(LAST, out=None).status == "PASS"


def test_weeks_suit_a_table_with_few_rows(tmp_path):
    rows = history(97, changed=dict.fromkeys(range(91, 98), in_cents), size=5)
    (said,) = Site(tmp_path, {"by": "OrderDate", "per": "week"}).says(97, rows)
    assert said.startswith("Amount in the week of 2027-04-12 is about ")


def test_files_checked_one_at_a_time_or_under_a_limit_give_the_same_findings(tmp_path):
    rows = history(LAST, changed={LAST: lambda rows: in_cents(pd.concat([rows, rows]))})
    for part in range(3):  # each day lies in all the files, and so do the two copies of a row
        some = rows[part::3].assign(Note="x") if part else rows[part::3]
        some.to_csv(tmp_path / f"orders_{part}.csv", index=False)
    site = Site(tmp_path, suffix="csv", source=str(tmp_path / "orders_*.csv"))
    whole = site.check(LAST, out=None)
    assert [found.kind for found in whole.findings] == ["repeated", "scale"]
    assert site.check(LAST, out=None, per_file=True) == whole == site.check(LAST, memory_limit="500MB")


def test_long_periods_are_judged_by_a_sample(site, monkeypatch):
    monkeypatch.setattr(judging, "WHOLLY_READ", 10_000)
    monkeypatch.setattr(judging, "TOTALLED_ROWS", 10_000)
    rows = history(LAST, first=LAST - 16, size=3000, changed={LAST: lambda rows: rows[rows.Region != "West"]})
    assert '("West", usually in 10% of the rows)' in site.says(LAST, rows)[0]


def test_findings_reach_every_output_and_cells_reach_only_some(site, tmp_path):
    rows = history(LAST, changed={LAST: lambda rows: rows.replace({"Region": {"North": "<Nord>"}})})
    (said,) = site.says(LAST, rows, junit=tmp_path / "junit.xml")
    assert "<Nord>" in said and said in str(site.result)
    assert said in dqengine.read_qvd(site.out / "DQ_Rules.qvd")["DQ.Detail"].to_pylist()
    report, junit = (site.out / "report.html").read_text("utf-8"), (tmp_path / "junit.xml").read_text("utf-8")
    assert "&lt;Nord&gt;" in report and "<Nord>" not in report and "the band is the usual range" in report
    assert "Region on 2027-03-02 has new values in place of usual ones" in junit
    assert "Nord" not in junit + (site.out / "verdict.qvs").read_text("utf-8")
    stored = dqengine.Result.model_validate_json((site.out / "result.json").read_text())
    assert stored.tables["orders"].gates["watch"].findings == site.result.tables["orders"].gates["watch"].findings


def stored_text(site):
    with zipfile.ZipFile(site.out / STORE) as archive:
        return gzip.decompress(archive.read("orders.json.gz")).decode()


def test_a_sensitive_column_is_watched_without_showing_or_storing_its_values(site):
    def salaried(rows):
        return rows.assign(Amount=54321.25 + rows.Quantity % 2)

    site.check(LAST - 1, salaried(history(LAST - 1)))
    assert "North" in stored_text(site) and "54321" in stored_text(site)
    site.ruleset["tables"]["orders"]["columns"] = {"Region": {"sensitive": True}, "Amount": {"sensitive": True}}
    broken = pd.concat([salaried(history(LAST - 1)), in_cents(salaried(orders(LAST))).query("Region != 'North'")])
    findings = site.check(LAST, broken).findings
    assert [(found.text, found.chart) for found in findings] == [
        ("Amount on 2027-03-02 is not of its usual size", None),
        ("Region on 2027-03-02 has no rows for a usual value", None),
    ]
    assert "North" not in stored_text(site) and "54321" not in stored_text(site)


@pytest.mark.parametrize(
    ("watch", "more", "words"),
    [
        ("OrderDat", {}, 'did you mean "OrderDate"'),
        ({"by": "OrderDate", "per": "hour"}, {}, "day"),
        ({"by": "OrderDate", "delay": "3d"}, {}, "is not a delay"),
        ({"holidays": "Narnia"}, {}, "are not known"),
        ("OrderDate", {"columns": {"OrderDate": {"sensitive": True}}}, "which is sensitive"),
    ],
)
def test_a_wrong_setting_is_refused(tmp_path, watch, more, words):
    with pytest.raises(dqengine.RulesetError, match=words):
        Site(tmp_path, watch, **more).check(0, orders(0))


def test_a_partial_run_and_a_fallback_teach_nothing(feed, tmp_path):
    before = (feed.out / STORE).read_bytes()
    assert feed.check(LAST, orders(LAST), limit=10, out=None).status == "SKIPPED"
    feed.ruleset["tables"]["orders"]["fallback"] = str(feed.file.rename(tmp_path / "old.csv"))
    assert feed.check(LAST).status == "SKIPPED"
    with pytest.raises(dqengine.RulesetError, match="nothing to accept"):
        feed.accept()
    assert (feed.out / STORE).read_bytes() == before


def test_a_damaged_or_later_store_is_refused_and_left_alone(feed):
    def later():
        with zipfile.ZipFile(feed.out / STORE, "w") as archive:
            archive.writestr("orders.json.gz", gzip.compress(b'{"version": 2}'))

    for spoil, words in ((later, "a later release"), (lambda: (feed.out / STORE).write_bytes(b"PK"), "is damaged")):
        spoil()
        before = (feed.out / STORE).read_bytes()
        with pytest.raises(dqengine.FileError, match=words):
            feed.check(LAST, orders(LAST))
        assert (feed.out / STORE).read_bytes() == before


def test_the_store_does_not_grow_with_the_nights(feed):
    store = memory.Store.from_bytes(gzip.compress(stored_text(feed).encode()))
    known, night, sizes = store.memory, store.night, []
    (figures,) = night.periods.values()
    for day in range(night.day, night.day + 600):
        night.day, night.rows, night.periods = day, {day - 1: 150}, {day - 1: figures}
        night.unusual = {day - 1: ["Amount"] * (day % 200 > 50)}
        known = known.with_night(night)
        sizes.append(len(known.periods))
    assert max(sizes) <= 2 * memory.WINDOW and len(known.unusual) <= 200


def test_what_the_first_version_stored_still_opens(tmp_path):
    site = Site(tmp_path, gates={"Sales": {"measure": "rows", "by": "Region", "change": "30%"}}, suffix="csv")
    site.out.mkdir()
    for name, kept in ((STORE, "watch-v1.zip"), (".dqengine-notebook.json", "notebook-v1.json")):
        shutil.copy(STORED / kept, site.out / name)
    assert "100 times" in site.says(LAST, in_cents(orders(LAST)))[0]
    notes = [
        json.loads(path.read_text())["tables"]["orders"]
        for path in (STORED / "notebook-v1.json", site.out / ".dqengine-notebook.json")
    ]
    assert notes[0]["accepted"] == notes[1]["accepted"] is not None


def drafted(tmp_path, rows, day=LAST):
    dqengine.write_qvd(rows.reset_index(drop=True), tmp_path / "orders.qvd")
    (tmp_path / "rules.yaml").write_text((draft := dqengine.init(tmp_path / "orders.qvd", now=morning_after(day))).yaml)
    return draft.ruleset["tables"]["orders"]


@pytest.mark.parametrize("first", [0, LAST])
def test_the_draft_chooses_the_date_and_passes_the_next_night(tmp_path, first):
    def table(last):
        rows = history(last, first=first and last)
        born = [dt.date(1950, 1, 1) + dt.timedelta(int(name[1:])) for name in rows.Customer]
        dates = {"Born": born, "LoadDate": date(last + 1), "ShipDate": rows.OrderDate + dt.timedelta(2)}
        return pd.concat([pd.DataFrame(dates), rows], axis=1)

    spec = drafted(tmp_path, table(LAST))
    assert spec["watch"] == spec["gates"]["Fresh"]["newest"] == "OrderDate"
    assert spec["gates"]["Fields"]["fields"] == list(table(LAST))
    dqengine.write_qvd(table(LAST + 1), tmp_path / "orders.qvd")
    statuses = [dqengine.validate(tmp_path / "rules.yaml", now=morning_after(LAST + n)).status for n in (1, 9)]
    assert statuses == ["PASS", "WARN"]


def test_the_draft_allows_for_a_delay_an_old_extract_and_a_table_without_dates(tmp_path):
    assert drafted(tmp_path, history(LAST - 2))["watch"] == {"by": "OrderDate", "delay": 3}
    for rows, watch in ((history(LAST), {"by": "OrderDate", "delay": "any"}), (orders(0), True)):
        spec = drafted(tmp_path, rows, day=400)
        assert spec["watch"] == watch and "Fresh" not in spec["gates"]
        assert dqengine.validate(tmp_path / "rules.yaml", now=morning_after(401)).status == "PASS"


def test_a_doubled_load_shows_where_equal_rows_are_common(site):
    def few_columns(changed):
        rows = history(LAST, changed=changed, size=60)
        return rows[["OrderDate", "Quantity"]].assign(Band=rows.Amount // 8)

    halved_and_doubled = {LAST: lambda rows: pd.concat([rows[:30], rows[:30]])}
    assert site.says(LAST, few_columns({}), out=None) == []
    assert [found.kind for found in site.check(LAST, few_columns(halved_and_doubled), out=None).findings] == [
        "repeated"
    ]


def test_a_sensor_may_read_what_it_never_has_but_not_in_another_unit(site):
    rng, rows = np.random.default_rng(5), history(LAST, size=70)
    levels = dict(zip(map(date, range(LAST + 1)), [*rng.normal(40, 6, LAST), 62], strict=True))
    rows["Temperature"] = (rows.OrderDate.map(levels) + rng.normal(0, 1.5, len(rows))).round()
    assert site.says(LAST, rows, out=None) == []
    rows.loc[rows.OrderDate == date(LAST), "Temperature"] *= 100
    assert "Temperature" in site.says(LAST, rows, out=None)[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("watch", ["OrderDate", True])
def test_awkward_values_and_an_empty_table_are_stored_and_read_back(tmp_path, watch):
    site, rows = Site(tmp_path, watch, source=None), history(LAST, first=LAST - 20, size=30)
    odd = np.resize([np.inf, -np.inf, 1e308, -1e308, 5e-324, np.nan, 0], len(rows))
    rows = rows.assign(Odd=odd, Huge=1e308, Nothing=None, Flag=rows.Quantity > 2, Long="é" * 500)
    rows.loc[0, "OrderDate"], rows.loc[1, "OrderDate"] = dt.date(1, 1, 1), dt.date(9999, 12, 31)
    statuses = [site.check(LAST + n, sources={"orders": some}).status for n, some in enumerate((rows, rows, rows[:0]))]
    assert statuses == ["PASS", "WARN", "WARN"]
