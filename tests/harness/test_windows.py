"""What Windows does in its own way."""

import contextlib
import ctypes
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness.benches import lock
from harness.benches.awake import staying_awake
from harness.benches.shared_folder import make_shared
from harness.storage.journal import read_events
from harness.system.processes import python_module
from tests.support import lab
from tests.support.platforms import UNDER_WINE
from tests.support.served_bench import served_bench, start_gridbench, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="calls the Windows API")

WM_QUERYENDSESSION, WM_ENDSESSION = 0x11, 0x16


@pytest.fixture
def served(tmp_path, cli):
    with served_bench(tmp_path, {"heartbeat_s": 10}) as bench:
        yield bench


def windows_of(pid):
    found, user32 = [], ctypes.WinDLL("user32")

    @ctypes.WINFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_void_p)
    def visit(window, _):
        owner = ctypes.c_ulong()
        user32.GetWindowThreadProcessId(ctypes.c_void_p(window), ctypes.byref(owner))
        found.extend([ctypes.c_void_p(window)] * (owner.value == pid))
        return True

    user32.EnumWindows(visit, None)
    return found


def test_a_sign_out_waits_for_the_shutdown(served, cli):
    with start_gridbench("run", lab.sequence("hold"), "--bench", served.file, "--out", "out") as runner:
        wait_for(Path("live").exists, 200)
        guardian = lab.guardian_of(runner.pid)
        # As Windows does: it tells every window, and then ends both processes.
        for message in (WM_QUERYENDSESSION, WM_ENDSESSION):
            for window in windows_of(runner.pid):
                ctypes.WinDLL("user32").SendMessageW(window, message, ctypes.c_size_t(1), None)
        was_off = served.state().is_off
        for process in (guardian, runner):
            with contextlib.suppress(psutil.Error):
                process.kill()
    assert was_off
    assert (
        "sign-out"
        in next(line for line in read_events(Path("out/journal.jsonl")) if line["event"] == "fault")["error"]
    )
    assert not cli("bench", "safe", "--bench", served.file, "--json").json["latched"]


CLOSING_CONSOLE = """
import ctypes, pathlib, sys, threading, time
from harness.cli.main import main

def close_console():
    while not pathlib.Path("live").exists():
        time.sleep(0.05)
    # Windows runs this on a new thread in each process of a console that is closed.
    ctypes.WinDLL("kernelbase").CtrlRoutine(ctypes.c_void_p(2))

threading.Thread(target=close_console, daemon=True).start()
main(sys.argv[1:])
"""


def test_a_console_that_is_closed_waits_for_the_shutdown(served):
    Path("closing.py").write_text(CLOSING_CONSOLE, encoding="utf-8")
    arguments = "run", str(lab.sequence("hold")), "--bench", str(served.file), "--out", "out"
    subprocess.run(**python_module("closing", *arguments, variables={"PYTHONPATH": "."}), timeout=200)
    fault, shutdown = read_events(Path("out/journal.jsonl"))[-2:]
    assert (fault["error"], shutdown["by"]) == ("stopped by the closing of its console", "runner")
    assert served.state().is_off


READING_CONSOLE = """
import ctypes, io, msvcrt, os, pathlib, subprocess, sys, time
from harness.system.processes import python_module

with io.FileIO(os.open("CONOUT$", os.O_RDWR), "r+") as screen:
    runner = subprocess.Popen(**python_module("harness", *sys.argv[1:]), stderr=screen)
    while not pathlib.Path("live").exists():
        time.sleep(0.05)
    runner.kill()
    text, count = ctypes.create_unicode_buffer(8000), ctypes.byref(ctypes.c_ulong())
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(screen.fileno()))
    for _ in range(600):
        ctypes.WinDLL("kernel32").ReadConsoleOutputCharacterW(handle, text, 7999, 0, count)
        if "guardian" in text.value:
            break
        time.sleep(0.1)
pathlib.Path("screen.txt").write_text(text.value, encoding="utf-8")
"""


def test_the_guardian_speaks_on_the_runner_s_console(served):
    Path("shell.py").write_text(READING_CONSOLE, encoding="utf-8")
    arguments = "run", str(lab.sequence("hold")), "--bench", str(served.file)
    shell = python_module("shell", *arguments, variables={"PYTHONPATH": "."})
    subprocess.run(**shell, creationflags=subprocess.CREATE_NO_WINDOW, timeout=200)
    assert "gridbench guardian: the runner died" in Path("screen.txt").read_text(encoding="utf-8")


def test_the_pc_is_kept_awake():
    set_state = ctypes.WinDLL("kernel32").SetThreadExecutionState
    set_state.restype, set_state.argtypes = ctypes.c_ulong, [ctypes.c_ulong]
    continuous, system_required = 0x80000000, 1
    with staying_awake(pytest.fail):
        # It returns the state that it replaces.
        assert set_state(continuous | system_required) == continuous | system_required
    assert not set_state(continuous) & system_required


def test_a_lock_file_that_this_account_may_only_read_can_be_locked(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "FOLDER", tmp_path)
    with lock.locked(["a source"], "a run that was killed"):
        (file,) = (path for path in tmp_path.iterdir() if not path.suffix)
    file.touch()
    file.chmod(stat.S_IREAD)
    monkeypatch.setattr(Path, "chmod", lambda path, mode: None)
    with lock.locked(["a source"], "bench safe"), pytest.raises(lock.BenchBusy, match="bench safe"):
        lock.locked(["a source"], "another").__enter__()


@pytest.mark.skipif(UNDER_WINE, reason="Wine keeps no access control lists")
def test_the_folder_of_locks_is_open_to_every_account(tmp_path):
    make_shared(tmp_path / "locks")
    advapi, descriptor, text = (
        ctypes.WinDLL("advapi32"),
        ctypes.create_string_buffer(4096),
        ctypes.c_wchar_p(),
    )
    assert advapi.GetFileSecurityW(
        str(tmp_path / "locks"), 4, descriptor, 4096, ctypes.byref(ctypes.c_ulong())
    )
    assert advapi.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        descriptor, 1, 4, ctypes.byref(text), None
    )
    assert ";;;AU)" in text.value
