"""For a child process that may crash or hang."""

import ctypes
import functools
import sys
from ctypes import wintypes

from harness.system.windows import api

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
# That structure in 32-bit words, and the place of its flags.
_LIMIT_WORDS, _FLAGS_AT = 36, 4
_KILL_ON_JOB_CLOSE, _DIE_ON_UNHANDLED_EXCEPTION = 0x2000, 0x400
_SET_QUOTA_AND_TERMINATE = 0x101
_NO_ERROR_BOXES = 0x8003


@functools.cache
def _job() -> int:
    """Its one handle is closed by the system, when this process ends in any way."""
    job: int = api.function(
        "kernel32", "CreateJobObjectW", wintypes.HANDLE, wintypes.LPVOID, wintypes.LPCWSTR
    )(None, None)
    api.require(job)
    limits = (wintypes.DWORD * _LIMIT_WORDS)()
    limits[_FLAGS_AT] = _KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION
    kinds = wintypes.HANDLE, ctypes.c_int, wintypes.LPVOID, wintypes.DWORD
    set_limits = api.function("kernel32", "SetInformationJobObject", wintypes.BOOL, *kinds)
    api.require(set_limits(job, _EXTENDED_LIMIT_INFORMATION, limits, ctypes.sizeof(limits)))
    return job


def end_with_this_process(pid: int) -> None:
    open_process = api.function(
        "kernel32", "OpenProcess", wintypes.HANDLE, wintypes.DWORD, wintypes.BOOL, wintypes.DWORD
    )
    assign = api.function(
        "kernel32", "AssignProcessToJobObject", wintypes.BOOL, wintypes.HANDLE, wintypes.HANDLE
    )
    api.require(process := open_process(_SET_QUOTA_AND_TERMINATE, False, pid))
    try:
        api.require(assign(_job(), process))
    finally:
        api.function("kernel32", "CloseHandle", wintypes.BOOL, wintypes.HANDLE)(process)


def crash_with_no_dialog() -> None:
    api.function("kernel32", "SetErrorMode", wintypes.UINT, wintypes.UINT)(_NO_ERROR_BOXES)
