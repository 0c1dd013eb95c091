"""Writes the measured figures into the manual, and the chart for the README."""

import datetime as dt
import itertools
import os
import platform
import re
from dataclasses import dataclass
from importlib.metadata import version

import cpuinfo
import psutil

from measuring import Run
from shapes import ROOT

HEADLINE = "The main jobs"
PACKAGES = ["pyarrow", "numba", "polars", "duckdb", "qvdrs", "qvd-parser", "openqvd", "pandera", "pointblank", "pyqvd"]


@dataclass
class Cell:
    group: str
    name: str
    us: Run
    peers: dict[str, Run]
    target: float | None
    most_bytes: int | None
    copy_seconds: float | None

    @property
    def rival(self):
        return min(self.peers, key=lambda name: self.peers[name].seconds)

    @property
    def ratio(self):
        return self.peers[self.rival].seconds / self.us.seconds

    def row(self):
        aims = [(f"{self.target:.2g}×", self.ratio >= self.target)] if self.target else []
        aims += [(f"{self.most_bytes / 1e6:,.0f} MB", self.us.peak < self.most_bytes)] if self.most_bytes else []
        others = (f"{name} {_seconds(run.seconds)}" for name, run in self.peers.items() if name != self.rival)
        return [
            self.name,
            _spent(self.us) + (f"; {self.us.seconds / self.copy_seconds:.1f}× `cp`" if self.copy_seconds else ""),
            f"{self.rival}: {_spent(self.peers[self.rival])}",
            f"{self.ratio:.1f}×" if self.ratio >= 1 else f"**{self.ratio:.2f}×**",
            ", ".join(f"{aim} met" if met else f"**{aim} missed**" for aim, met in aims),
            ", ".join(others),
        ]


def _seconds(seconds):
    return f"{seconds:.3g} s"


def _spent(run):
    return _seconds(run.seconds) + (f", {run.peak / 1e6:,.0f} MB" if run.peak else "")


def markdown(headings, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, ["---"] * len(headings), *rows])


def _table(cells):
    return markdown(["Job", "dqengine", "Fastest peer", "Speed", "Target", "Other peers"], [c.row() for c in cells])


def tables(cells):
    groups = dict.fromkeys(cell.group for cell in cells)
    return "".join(f"\n### {group}\n\n{_table([c for c in cells if c.group == group])}" for group in groups)


def replace(path, name, text):
    """Each group stands between its own marks, so a run of some groups leaves the others."""
    page, start, end = path.read_text(encoding="utf-8"), f"<!-- {name} -->\n", "<!-- end -->"
    assert start in page, f"{path} has no place for {name}"
    path.write_text(re.sub(f"(?s){re.escape(start)}.*?{end}", lambda _: f"{start}{text}{end}", page), encoding="utf-8")


def stamp(page):
    machine = (
        f"{cpuinfo.get_cpu_info()['brand_raw']}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB"
    )
    software = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    replace(
        page,
        "machine",
        f"Measured on {dt.date.today()}: {machine}, {platform.system()}, Python {platform.python_version()};\n"
        f"{software}.\n",
    )


def publish(cells):
    stamp(page := ROOT / "docs/performance.md")
    for group, members in itertools.groupby(sorted(cells, key=lambda cell: cell.group), lambda cell: cell.group):
        replace(page, group, _table(list(members)))
    if headline := [cell for cell in cells if cell.group == HEADLINE]:
        (ROOT / "docs/speed.svg").write_text(_chart(headline), encoding="utf-8")


def _chart(cells):
    longest, parts = max(cell.peers[cell.rival].seconds for cell in cells), []
    for i, cell in enumerate(cells):
        top = 14 + 58 * i
        parts.append(f'<text x="14" y="{top + 26}" font-weight="600">{cell.name}</text>')
        bars = [
            (f"dqengine, {cell.ratio:.1f}× as fast", cell.us, "#17794a"),
            (cell.rival, cell.peers[cell.rival], "#aab2bf"),
        ]
        for y, (label, run, colour) in zip((top, top + 22), bars, strict=True):
            width = max(2, 360 * run.seconds / longest)
            parts.append(f'<rect x="180" y="{y}" width="{width:.0f}" height="19" rx="3" fill="{colour}"/>')
            parts.append(f'<text x="{188 + width:.0f}" y="{y + 14}">{_spent(run)}: {label}</text>')
    size = f'width="840" height="{14 + 58 * len(cells)}"'
    style = 'font-family="system-ui, sans-serif" font-size="13" fill="#1b2330"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>',
            f'<rect {size} rx="8" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
