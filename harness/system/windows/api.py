"""The Windows functions that gridbench calls, each with its signature."""

import ctypes
import sys
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

_LIBRARIES: dict[str, ctypes.WinDLL] = {}


def function(library: str, name: str, result: Any, *arguments: Any) -> Any:
    """Without a signature, ctypes would cut a 64-bit handle to 32 bits."""
    if library not in _LIBRARIES:
        _LIBRARIES[library] = ctypes.WinDLL(library, use_last_error=True)
    found = _LIBRARIES[library][name]
    found.restype, found.argtypes = result, arguments
    return found


def require(succeeded: wintypes.BOOL | int | None) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
