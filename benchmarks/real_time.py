"""A whole code on a bench that does not wait: the carrier has to survive the analysis and a busy step."""

import sys
import tempfile
import time
from pathlib import Path

from harness import run_sequence
from harness.configuration import builtin, toml_file
from tests.support.served_bench import start_gridbench, wait_for, write_toml

BUSY = """
import time

def spin(rig):
    end_s = time.monotonic() + 3
    while time.monotonic() < end_s:
        pass
"""


def main():
    table = toml_file.read_table(builtin.find("sequences", "ercot")) | {"on_failure": "stop"}
    table["steps"].append({"kind": "python", "function": "busy.py:spin"})
    verdicts = []
    for bench in ("virtual", "virtual-controller"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "busy.py").write_text(BUSY, encoding="utf-8")
            served = folder / "bench.toml"
            with start_gridbench(
                "bench", "serve", "--realtime", "--bench", bench, "--write", served
            ) as server:
                try:
                    wait_for(served.exists)
                    started_s = time.monotonic()
                    run = run_sequence(write_toml(folder / "s.toml", table), bench=served, out=folder / "run")
                finally:
                    server.terminate()
            wall_s, bench_s = time.monotonic() - started_s, run.folder.bench_time_s()
        verdicts.append(run.result.verdict)
        print(f"{bench}: {verdicts[-1]} (target: pass), {bench_s:.1f} s of bench time in {wall_s:.1f} s")
    return int(verdicts != ["pass", "pass"])


if __name__ == "__main__":
    sys.exit(main())
