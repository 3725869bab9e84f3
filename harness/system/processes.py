"""Starts other processes, in the same way on every system."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any


def python_module(module: str, *arguments: str, variables: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The `args` and `env` that run a module in this Python.

    On Windows, a virtual environment's python.exe is only a launcher. It is left out, as multiprocessing
    leaves it out, so that the process that is watched or ended is the interpreter.
    """
    program, environment = sys.executable, os.environ | dict(variables or {})
    if sys.platform == "win32":
        program = sys._base_executable  # type: ignore[attr-defined]
        environment["__PYVENV_LAUNCHER__"] = sys.executable
    return {"args": [program, "-P", "-m", module, *arguments], "env": environment}


def start_detached(args: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Out of the terminal's reach: Ctrl-C, or closing the window, does not take it along."""
    if sys.platform != "win32":
        return subprocess.Popen(args, start_new_session=True, **options)
    flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
    try:
        # A terminal or the Task Scheduler may end its whole job at once.
        return subprocess.Popen(args, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **options)
    except PermissionError:  # this job lets nothing leave it
        return subprocess.Popen(args, creationflags=flags, **options)
