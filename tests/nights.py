"""Plays nights of the example in rulesets/nightly."""

import datetime as dt
import random

import pyarrow as pa
import pyarrow.csv

import dqengine
from support import ROOT


def night(store, day, alert, rows=200, dirt=0.02, delivered=True, **options):
    """Writes what the earlier jobs would have, and checks it."""
    rng, today = random.Random(day), dt.date(2026, 5, day)
    orders = [
        {
            "OrderID": n,
            "OrderDate": today - dt.timedelta(n % 3),
            "CustomerID": rng.randrange(20),
            "Region": rng.choice(["North", "South", "East", "West"]),
            "Email": f"private{n}" + ("" if rng.random() < dirt else "@example.com"),
            "Amount": rng.choice([0, -5.5, 0]) if rng.random() < dirt else rng.randrange(100, 9000) / 100,
        }
        for n in range(rows)
    ]
    if delivered:
        pyarrow.csv.write_csv(pa.Table.from_pylist([*orders, orders[0]]), store / f"orders_{today:%Y%m%d}.csv")
    for name, table in {"orders": orders, "facts": orders, "customers": [{"CustomerID": n} for n in range(20)]}.items():
        dqengine.write_qvd(pa.Table.from_pylist(table), store / f"{name}.qvd")
    variables = {"STORE": str(store), "ALERT": alert, "ALERT_TOKEN": "t0ken-of-ours"}
    ruleset = ROOT / "rulesets/nightly/nightly.yaml"
    return dqengine.validate(ruleset, None, store / "checked", f"{today}T02:00", variables=variables, **options)
