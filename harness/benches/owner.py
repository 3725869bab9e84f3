"""How a run learns from its environment of the schedule or the pytest for which it runs."""

import os
from pathlib import Path

import psutil

from harness.system.stop_signals import Abort

OWNER_PID = "GRIDBENCH_OWNER_PID"
# A file that the owner makes to stop the run. Windows has no signal that asks for that.
STOP_FILE = "GRIDBENCH_STOP_FILE"
# Names a schedule with `on_fault = "continue"`.
TOLERANT_SCHEDULE = "GRIDBENCH_TOLERANT_SCHEDULE"


def owner_wants_a_stop() -> Abort | None:
    """Whoever stops or kills a schedule expects the bench to go off."""
    if STOP_FILE in os.environ and Path(os.environ[STOP_FILE]).exists():
        return Abort("stopped by the schedule")
    if OWNER_PID in os.environ and _has_ended(int(os.environ[OWNER_PID])):
        return Abort("the process that started the run has ended")
    return None


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
