"""Measures this machine, for `plan`."""

from pathlib import Path

from dqengine.api.arguments import PathLike
from dqengine.capacity.calibration import Calibration, usual_path
from dqengine.errors import FileError, RulesetError
from dqengine.io import files
from dqengine.runtime.memory import scratch


def bench(calibration: PathLike | None = None, *, seconds: float = 20, temp: PathLike | None = None) -> Calibration:
    """Measure this machine on generated data, and save what `plan` needs: by default, in the user's data folder."""
    from dqengine.capacity import benching

    path = usual_path() if calibration is None else Path(calibration)
    if not 0 < seconds <= 3600:
        raise RulesetError("seconds must be above 0, and at most 3600")
    if calibration is not None and path.exists():
        try:
            Calibration.load(path)
        except FileError:
            raise RulesetError(f"{path}: is there already, and is not a calibration; choose another name") from None
    with scratch.folder(None if temp is None else Path(temp)) as folder, files.explained(folder, "write there"):
        measured = benching.measure(folder, seconds)
    measured.save(path)
    return measured
