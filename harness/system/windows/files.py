"""Extends a file without writing to it, and shares a folder between accounts."""

import ctypes
import msvcrt
import sys
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from pathlib import Path
from typing import BinaryIO

from harness.system.windows import api

assert sys.platform == "win32"

# Full access for the system, administrators and all who are signed in. Files and folders inherit it.
_EVERY_ACCOUNT = "D:(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;AU)"
_SDDL_REVISION = 1
_DACL_SECURITY_INFORMATION = 4


def extend(file: BinaryIO, size: int) -> None:
    """NTFS allocates the space at once. Python's `truncate` would also fill it with zeros."""
    file.flush()
    file.seek(size)
    api.require(api.function("kernel32", "SetEndOfFile", BOOL, HANDLE)(msvcrt.get_osfhandle(file.fileno())))


def share(folder: Path) -> None:
    """Under ProgramData, one account's files are otherwise read-only for the others."""
    parse = api.function(
        "advapi32",
        "ConvertStringSecurityDescriptorToSecurityDescriptorW",
        BOOL,
        LPCWSTR,
        DWORD,
        LPVOID,
        LPVOID,
    )
    descriptor = LPVOID()
    api.require(parse(_EVERY_ACCOUNT, _SDDL_REVISION, ctypes.byref(descriptor), None))
    try:
        set_security = api.function("advapi32", "SetFileSecurityW", BOOL, LPCWSTR, DWORD, LPVOID)
        api.require(set_security(str(folder), _DACL_SECURITY_INFORMATION, descriptor))
    finally:
        api.function("kernel32", "LocalFree", LPVOID, LPVOID)(descriptor)
