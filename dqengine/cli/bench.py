"""Measure this machine, for plan."""

import argparse
from pathlib import Path

import dqengine
from dqengine.cli import options
from dqengine.runtime import terminal


def declare(parser: argparse.ArgumentParser) -> None:
    options.add_calibration(parser)
    options.add_json(parser)
    parser.add_argument("--seconds", type=float, default=20, metavar="N", help="about how long to measure (20)")
    parser.add_argument("--temp", type=Path, metavar="DIR", help="where to write its data (the temporary folder)")


def run(args: argparse.Namespace) -> int:
    from dqengine.capacity.calibration import usual_path

    found = dqengine.bench(args.calibration, seconds=args.seconds, temp=args.temp)
    lines = [
        f"A run starts in {found.start_seconds:.2f} s and {found.base_bytes / 2**20:.0f} MB.",
        f"{found.threads} threads do the work of {found.cores(found.threads):.1f}.",
        f"The same job's time varied by {found.scatter:.0%}.",
        f"Saved {args.calibration or usual_path()}",
    ]
    print(found.to_json().rstrip() if args.json else terminal.lines(lines))
    return 0
