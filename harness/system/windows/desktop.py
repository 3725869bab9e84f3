"""Reaches the person at the PC from a process that has no console, and keeps the PC awake."""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from pathlib import Path

from harness.system.windows import api

assert sys.platform == "win32"

_MOST_CONSOLE_PROCESSES = 64
_ERROR_ICON_ON_TOP = 0x10 | 0x40000
_ES_CONTINUOUS = 0x80000000
_ES_SYSTEM_REQUIRED = 1


def console_processes() -> list[int]:
    """The processes that share this one's console, such as the shell."""
    ids = (DWORD * _MOST_CONSOLE_PROCESSES)()
    count = api.function("kernel32", "GetConsoleProcessList", DWORD, LPVOID, DWORD)(ids, len(ids))
    return [pid for pid in ids[:count] if pid]


def write_to_console(process_ids: Sequence[int], line: str) -> None:
    """Joins their console only for this line, since closing a console ends every process on it."""
    attach = api.function("kernel32", "AttachConsole", BOOL, DWORD)
    if any(attach(pid) for pid in process_ids):
        try:
            Path("CONOUT$").write_text(f"\n{line}\n", encoding="utf-8")
        finally:
            api.function("kernel32", "FreeConsole", BOOL)()


def show_message(title: str, text: str) -> None:
    """On the PC's own screen, also from a scheduled task. The box stays after this process has ended."""
    session = api.function("kernel32", "WTSGetActiveConsoleSessionId", DWORD)()
    text_types = (LPCWSTR, DWORD)
    send = api.function(
        "wtsapi32",
        "WTSSendMessageW",
        BOOL,
        HANDLE,
        DWORD,
        *text_types,
        *text_types,
        DWORD,
        DWORD,
        LPVOID,
        BOOL,
    )
    title_bytes, text_bytes = (len(part.encode("utf-16-le")) for part in (title, text))
    answer = ctypes.byref(DWORD())
    send(None, session, title, title_bytes, text, text_bytes, _ERROR_ICON_ON_TOP, 0, answer, False)


@contextmanager
def no_sleep() -> Iterator[None]:
    set_state = api.function("kernel32", "SetThreadExecutionState", DWORD, DWORD)
    set_state(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED)
    try:
        yield
    finally:
        set_state(_ES_CONTINUOUS)
