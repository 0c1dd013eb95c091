"""Predict a check's time, memory and output."""

import argparse
from pathlib import Path

import dqengine
from dqengine.cli import options


def declare(parser: argparse.ArgumentParser) -> None:
    options.add_ruleset(parser)
    options.add_calibration(parser)
    options.add_json(parser)
    parser.add_argument("--scale", type=float, default=1, metavar="N", help="with this many times the rows")
    parser.add_argument("--threads", type=int, metavar="N", help="on this many cores (as calibrated)")
    parser.add_argument("--window", metavar="SPAN", help="the time that it must fit in, such as 45m")
    parser.add_argument("--memory", metavar="SIZE", help="the memory that it must fit in, such as 16GB")
    parser.add_argument("--growth", metavar="RATE", help="of the rows, such as 5%%/month")
    parser.add_argument("--verdict-only", action="store_true", help="for a check that writes no outputs")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the check's output folder, to learn from its history")
    parser.add_argument("--format", default="qvd", help="as for check")
    parser.add_argument("--split", action="store_true", help="as for check")
    parser.add_argument("--certified", metavar="DIR", help="as for check, but nothing is written there")
    parser.add_argument("--issues", type=Path, metavar="FILE.xlsx", help="as for check, but it is not written")
    parser.add_argument("--per-file", action="store_true", help="as for check")
    parser.add_argument("--temp", type=Path, metavar="DIR", help="where to rehearse (the system's temporary folder)")


def run(args: argparse.Namespace) -> int:
    given = options.chosen(args, "out now scale threads window memory growth verdict_only calibration")
    given |= options.chosen(args, "format split certified issues per_file temp")
    found = dqengine.plan(
        args.ruleset, options.pairs("--source", args.source), variables=options.pairs("--var", args.var), **given
    )
    print(found.to_json().rstrip() if args.json else found)
    return int(not found.fits)
