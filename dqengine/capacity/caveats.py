"""The notes of a forecast: where it comes near a limit, what it assumes, and what it could not rehearse."""

import math
from collections.abc import Iterator
from pathlib import Path

from dqengine.capacity.forecast import Forecast, size, span
from dqengine.capacity.miniature import Miniatures
from dqengine.capacity.sample import Sample
from dqengine.checks.query import QueryCheck
from dqengine.errors import counted
from dqengine.io.locations import Location, Url
from dqengine.io.qvd.header import MAX_ROWS
from dqengine.runtime import memory
from dqengine.runtime.memory.budget import LEAST_LIMIT, LIBRARIES, Shares

_DISK, _NETWORK = 200e6, 100e6  # bytes a second


def of_limits(forecast: Forecast, window: float | None, limit: int | None, per_file: bool) -> Iterator[str]:
    is_past = forecast.seconds_range[1] > (window or math.inf) or forecast.peak_bytes_range[1] > (limit or math.inf)
    if forecast.fits and is_past:
        yield "it is tight: the top of the range does not fit"
    if forecast.seconds_after_idle > 1.1 * forecast.seconds:
        yield f"idle memory is slow to touch here, so after a pause it takes {span(forecast.seconds_after_idle)}"
    most = limit or memory.available()
    if most >= LEAST_LIMIT and forecast.peak_bytes > LIBRARIES + Shares.of(most - LIBRARIES).searched:
        yield (
            f"with {size(most)}{'' if limit else ', which is what is free here,'} the run would keep "
            f"up to {size(2 * forecast.peak_bytes)} in temporary files, and may take longer than is said above"
        )
    for name, table in forecast.tables.items():
        if table.rows > MAX_ROWS and not per_file:
            yield f"{name} would pass the limit of {MAX_ROWS:,} rows, so it needs --per-file"


def of_job(job: Miniatures, forecast: Forecast, certified: Location | None) -> Iterator[str]:
    ruleset = job.plan.ruleset
    is_whole = forecast.rows_rehearsed == forecast.rows
    if not is_whole:
        yield f"this is extrapolated from a rehearsal on {counted(forecast.rows_rehearsed, 'row')}"
    if forecast.scale > 1:
        yield "keys are taken to grow with the rows, amounts with their square root, and categories not at all"
    for name, sample in job.samples.items():
        yield from (f"{name}: {note}" for note in _of_table(job, sample, forecast.scale, is_whole))
    uncounted = {
        "the audit gate": ruleset.audit.gate,
        "sending alerts": ruleset.alerts,
        "uploading a certified set to an object store": isinstance(certified, Url),
    }
    if names := [name for name, is_used in uncounted.items() if is_used]:
        yield f"not counted: {'; '.join(names)}"
    sources = (sample.plan.source for sample in job.samples.values())
    read = forecast.scale * sum(source.size for source in sources if isinstance(source.location, Path))
    yield (
        f"files are taken to be cached; a cold disk of {_DISK / 1e6:.0f} MB/s, which was not measured, "
        f"adds up to {span((read + forecast.output_bytes) / _DISK)}"
    )


def _of_table(job: Miniatures, sample: Sample, scale: float, is_whole: bool) -> Iterator[str]:
    table, source = sample.plan, sample.plan.source
    if sample.table.rows < sample.rows and sample.estimate.costs_like != "qvd":
        yield f"its distinct values are estimated from its first {counted(sample.table.rows, 'row')}"
    if source.is_glob and scale != 1:
        yield f"it is taken to have {'more' if job.has_more_files(table.name) else 'as many'} files at this scale"
    if sample.read_seconds is not None:
        yield (
            f"reading is taken to go on at the pace of its first {counted(sample.table.rows, 'row')}, "
            "and the memory that its reader needs is not counted"
        )
    elif source.location is None:
        yield "it is in memory, and was rehearsed as a Parquet file; the frame's own memory is not counted"
    if isinstance(source.location, Url) and source.files:
        seconds = span(scale * source.size / _NETWORK)
        yield f"fetching it is not counted; at {_NETWORK / 1e6:.0f} MB/s, which was not measured, that adds {seconds}"
    if table.degraded:
        yield "its source cannot be read, so this is for its fallback"
    if not is_whole and (queries := [p[-1] for p, check in table.spec.checks() if isinstance(check, QueryCheck)]):
        yield f"the query of {', '.join(map(str, queries))} is taken to grow in step with the rows, as a join may not"
    if table.spec.watch:
        yield "watch was rehearsed with one earlier night; reading a longer history is not counted"
