"""Finds the function that a sequence file names."""

import inspect
import runpy
import sys
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from analysis.errors import InputError


def load_function(reference: str, beside: Path) -> tuple[Callable[..., Any], Path]:
    """`reference` is FILE.py:NAME. The file's folder stays off the import path, so it can shadow nothing."""
    file, _, name = reference.rpartition(":")
    path = beside / file
    if not file or not path.is_file():
        raise InputError(f"{reference!r} is not FILE.py:NAME with a file in {beside.resolve()}")
    if sys.flags.optimize:
        raise InputError(
            "Python is skipping every assert, so a step that fails would not be noticed. Unset "
            "PYTHONOPTIMIZE, and start Python without -O"
        )
    try:
        with chdir(Path.cwd()):
            function = runpy.run_path(str(path)).get(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} cannot be loaded: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}")
    return function, path


def check_call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """So that a misspelt argument is found before the bench is on."""
    deferring = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(is_such(function) for is_such in deferring):
        raise InputError(f"{function.__name__} has to be a plain function: calling it would run nothing")
    try:
        inspect.signature(function).bind("rig", **arguments)
    except TypeError as error:
        raise InputError(f"{function.__name__}(rig, ...): {error}") from error
