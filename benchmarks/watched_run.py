"""A real-time run with its panel in a stalled terminal, and a watcher that is killed. Linux only."""

import os
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from pathlib import Path

from harness import open_capture
from harness.runs.status import read_status
from harness.storage.run_folder import RunFolder
from harness.system.processes import python_module
from tests.support.served_bench import start_gridbench, wait_for, write_toml

PIECES, PIECE_S = 4, 5.0
SOAK = f"""
def soak(rig):
    for piece in range({PIECES}):
        print("a message for the stalled terminal " * 1000)
        rig.check("length", rig.record("soak", {PIECE_S}).duration_s, at_least={PIECE_S})
"""


def run_unseen(sequence, bench, out):
    """Returns the run's exit status, and what its terminal got."""
    far, near = os.openpty()
    module = python_module("harness", "run", str(sequence), f"--bench={bench}", f"--out={out}")
    module["env"]["TERM"] = "xterm"
    with subprocess.Popen(**module, stdin=near, stdout=near, stderr=near) as run:
        wait_for(lambda: (status := read_status(out)) and status.measured)
        time.sleep(1)
        termios.tcflow(near, termios.TCOOFF)  # as Ctrl-S does
        with start_gridbench("watch", out) as watcher:
            time.sleep(10)
            watcher.kill()
        wait_for((out / "report.html").exists)
        termios.tcflow(near, termios.TCOON)
        os.close(near)
        shown = b""
        with suppress(OSError):
            while part := os.read(far, 65536):
                shown += part
    return run.returncode, shown.decode(errors="replace")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "soak.py").write_text(SOAK, encoding="utf-8")
        step = {"kind": "python", "function": "soak.py:soak", "p_pu": 0.5, "duration_s": PIECES * PIECE_S}
        sequence, bench = write_toml(folder / "soak.toml", {"steps": [step]}), folder / "bench.toml"
        with start_gridbench(
            "bench", "serve", "--realtime", "--bench", "virtual", "--write", bench
        ) as server:
            try:
                wait_for(bench.exists)
                status, shown = run_unseen(sequence, bench, folder / "run")
            finally:
                server.terminate()
        run = RunFolder(folder / "run")
        captures = [open_capture(path) for path in run.steps()[0].captures]
        lost = sum(round((PIECE_S - each.duration_s) * each.sample_rate_hz) for each in captures)
        faults, messages = run.faults(), shown.count("stalled") // 1000
    print(
        f"Exit status {status}; {len(captures)} of {PIECES} captures; {lost} samples lost; faults: {faults}"
    )
    print(f"The panel was drawn: {'Headroom' in shown}. Messages after the stall: {messages} of {PIECES}")
    return int(bool(status or lost or faults or len(captures) != PIECES or "Headroom" not in shown))


if __name__ == "__main__":
    sys.exit(main())
