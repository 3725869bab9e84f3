"""Holds up a closing console, a sign-out or a restart until the bench is off.

Windows has no signals for these. It calls a console's handler, or sends a message to each top-level window,
and it ends the process as soon as that returns.
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from ctypes.wintypes import BOOL, DWORD, HWND, INT, LPARAM, LPCWSTR, LPVOID, MSG, UINT, WPARAM

from harness.system.windows import api

assert sys.platform == "win32"

WINDOW_TITLE = "gridbench"
_CONSOLE_EVENTS = {2: "the closing of its console", 5: "a sign-out", 6: "a shutdown of Windows"}
_WM_DESTROY, _WM_CLOSE, _WM_QUERYENDSESSION, _WM_ENDSESSION = 0x02, 0x10, 0x11, 0x16
_WINDOW_PROCEDURE_INDEX = -4
# Processes end in the order of their levels, from the highest down.
FIRST, LAST = 0x3FF, 0x100

_MESSAGE = (HWND, UINT, WPARAM, LPARAM)
_ConsoleHandler = ctypes.WINFUNCTYPE(BOOL, DWORD)
_WindowProcedure = ctypes.WINFUNCTYPE(LPARAM, *_MESSAGE)


@contextmanager
def delaying_session_end(finish: Callable[[str], None], level: int) -> Iterator[None]:
    """`finish` is called with the cause, on another thread. The process may end once it has returned."""

    def on_console_event(event: int) -> bool:
        if event in _CONSOLE_EVENTS:
            finish(_CONSOLE_EVENTS[event])
        return False  # so that Ctrl-C still reaches Python

    api.function("kernel32", "SetProcessShutdownParameters", BOOL, DWORD, DWORD)(level, 0)
    set_handler = api.function("kernel32", "SetConsoleCtrlHandler", BOOL, _ConsoleHandler, BOOL)
    handler = _ConsoleHandler(on_console_event)
    set_handler(handler, True)
    window: Future[int | None] = Future()
    thread = threading.Thread(
        target=_serve_window, args=[finish, window], name="gridbench window", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        set_handler(handler, False)
        if window.result():
            api.function("user32", "PostMessageW", BOOL, *_MESSAGE)(window.result(), _WM_DESTROY, 0, 0)


def _serve_window(finish: Callable[[str], None], made: Future[int | None]) -> None:
    """A hidden window. A process that has loaded user32 learns of a sign-out in no other way."""
    create = api.function(
        "user32", "CreateWindowExW", HWND, DWORD, LPCWSTR, LPCWSTR, DWORD, *[INT] * 4, *[LPVOID] * 4
    )
    window = create(0, "STATIC", WINDOW_TITLE, 0, 0, 0, 0, 0, None, None, None, None)
    usual = api.function("user32", "DefWindowProcW", LPARAM, *_MESSAGE)

    def on_message(window: int, message: int, first: int, second: int) -> int:
        if message == _WM_QUERYENDSESSION:
            return 1
        if message == _WM_CLOSE or (message == _WM_ENDSESSION and first):
            finish("a sign-out, a restart or a request to close")
            return 0
        if message == _WM_DESTROY:
            api.function("user32", "PostQuitMessage", None, INT)(0)
        return int(usual(window, message, first, second))

    procedure = _WindowProcedure(on_message)
    made.set_result(window)
    if not window:
        return
    api.function("user32", "SetWindowLongPtrW", LPVOID, HWND, INT, _WindowProcedure)(
        window, _WINDOW_PROCEDURE_INDEX, procedure
    )
    api.function("user32", "ShutdownBlockReasonCreate", BOOL, HWND, LPCWSTR)(
        window, "Switching the bench off"
    )
    message = ctypes.byref(MSG())
    while api.function("user32", "GetMessageW", BOOL, LPVOID, HWND, UINT, UINT)(message, None, 0, 0) > 0:
        api.function("user32", "DispatchMessageW", LPARAM, LPVOID)(message)
    api.function("user32", "DestroyWindow", BOOL, HWND)(window)
