"""Lets a program fork while another of its threads is in a run.

The child has only the thread that forked, so a lock that another thread held at that moment would stay locked for ever.
A fork therefore waits for our locks, and for those that Python and the libraries take when something is first used.
"""

import _imp
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from dqkernels.kernel import LOADING

_PATIENCE = 10  # seconds
_MODULES_WITH_LOCKS = "importlib._bootstrap", "pydantic.", "dqengine.runtime.models"


def waits_for(lock: Any) -> None:
    """Make every fork take this lock first. Locks that are named later are taken earlier."""
    _register(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def in_child(reset: Callable[[], object]) -> None:
    _register(after_in_child=reset)


def _register(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def _others_may_hold_locks() -> bool:
    """Whether another thread is importing, or is validating a model. pydantic's core has locks that we cannot take."""
    stacks = [frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident()]
    modules = (frame.f_globals.get("__name__") for top in stacks for frame, _ in traceback.walk_stack(top))
    return any(str(module).startswith(_MODULES_WITH_LOCKS) for module in modules)


def _stop_imports() -> None:
    """Wait for a safe moment. Then keep Python's import lock, so that no import can begin before the fork."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        if "pandas" in sys.modules:
            pa.array([])  # Arrow looks for pandas once, under a lock of its own
        _imp.acquire_lock()
        if not _others_may_hold_locks() or time.monotonic() > deadline:
            return
        _imp.release_lock()
        time.sleep(0.01)


# Imports are stopped last, because a thread may have to import something before it can release the other locks.
_register(before=_stop_imports, after_in_parent=_imp.release_lock, after_in_child=_imp.release_lock)
waits_for(LOADING)
