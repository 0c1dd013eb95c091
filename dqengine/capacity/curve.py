"""A job's figures at any scale, from its rehearsals at a few."""

import bisect
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from dqengine.capacity.rehearsal import START, Figures

K = TypeVar("K")

# A larger table fits the processor's caches less well, so each row costs a little more: 12% at ten times the rows.
_SLOWING = 0.05

_NEVER_IDLE, _LATELY_USED = 300e6, 1e9  # about how many bytes are quick to touch after a pause, and on a busy machine
_WARM_SECONDS = 6.0  # a job this long finds half of its own memory idle
_WARM_OUTPUT_SECONDS = 1.5  # a job this long finds half of the file cache idle


class Curve:
    def __init__(self, rehearsed: Mapping[float, Figures]) -> None:
        self.rehearsed, self.scales = rehearsed, sorted(rehearsed)

    def at(self, scale: float) -> Figures:
        """Each figure lies on the straight line through the two nearest rehearsals."""
        if scale <= self.scales[0] or len(self.scales) == 1:
            return self.rehearsed[self.scales[0]]
        place = min(bisect.bisect_left(self.scales, scale), len(self.scales) - 1)
        low, high = self.scales[place - 1 : place + 1]
        small, large, steps = self.rehearsed[low], self.rehearsed[high], (scale - high) / (high - low)
        slower_steps = steps * max(1, scale / high) ** _SLOWING
        seconds = _along(small.seconds, large.seconds, slower_steps) | {START: large.seconds[START]}
        # A stage that hardly grows seems by chance to grow or to shrink. The chances cancel only in the sum of all.
        growth = large.total_seconds - large.seconds[START] - (small.total_seconds - small.seconds[START])
        grown = sum(seconds.values()) - large.total_seconds
        if steps > 0 and 0 < growth * slower_steps < grown:
            share = growth * slower_steps / grown
            seconds = {stage: was + (seconds[stage] - was) * share for stage, was in large.seconds.items()}
        peaks = _along(small.peaks, large.peaks, steps) | {START: large.peaks[START]}
        return Figures(seconds, peaks, _along(small.outputs, large.outputs, steps))


def _along(small: Mapping[K, float], large: Mapping[K, float], steps: float) -> dict[K, float]:
    return {key: figure + max(0, figure - small.get(key, figure)) * steps for key, figure in large.items()}


def with_idle_memory(figures: Figures, byte_seconds: float, cores: float) -> tuple[Figures, float]:
    """Add the time that touching idle memory takes. Also returns how much more it takes after a pause.

    A virtual machine may hand idle memory back to its host, which makes that memory many times slower to touch. A long
    job always pays for that. A short one, such as a rehearsal, reuses what the last job has just freed.
    """
    warm, own, cached = figures.total_seconds, figures.peak - figures.peaks[START], sum(figures.outputs.values())
    idle, busy = (byte_seconds * max(0, 1 - quick / (own + cached + 1)) for quick in (_NEVER_IDLE, _LATELY_USED))
    paid = busy * (own / cores * warm / (warm + _WARM_SECONDS) + cached * warm / (warm + _WARM_OUTPUT_SECONDS))
    slower = 1 + paid / (warm - figures.seconds[START])
    seconds = {stage: spent * (1 if stage == START else slower) for stage, spent in figures.seconds.items()}
    return replace(figures, seconds=seconds), idle * (own / cores + cached) - paid
