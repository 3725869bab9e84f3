"""A 500-step sequence against a served bench: memory stays flat, and no handle or thread leaks."""

import gc
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from harness import run_sequence
from tests.support.served_bench import QUICK_SCAN, start_gridbench, wait_for, write_toml

ROUNDS = 50
MOST_GROWTH = 1.05
PROBE = """
import threading, psutil

def probe(rig):
    rig.record("rest", 0.2)
    process = psutil.Process()
    handles = process.num_handles() if psutil.WINDOWS else process.num_fds()
    return {"bytes": process.memory_info().rss, "handles": handles, "threads": threading.active_count()}
"""


def held():
    gc.collect()
    process = psutil.Process()
    # matplotlib keeps its fonts open.
    own_files = [file for file in process.open_files() if not file.path.endswith(".ttf")]
    return (
        len(own_files) + len(process.net_connections()),
        threading.active_count(),
        len(process.children()),
    )


def main():
    a_round = [
        QUICK_SCAN,
        {"kind": "step", "code": "ercot", "element": "Q/V"},
        {"kind": "python", "function": "probe.py:probe", "p_pu": [1.0, 0.8], "repeats": 4},
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "probe.py").write_text(PROBE, encoding="utf-8")
        # "stop" has every step judged while the bench is live.
        sequence = write_toml(folder / "long.toml", {"on_failure": "stop", "steps": a_round * ROUNDS})
        with start_gridbench("bench", "serve", "--write", folder / "bench.toml") as server:
            try:
                wait_for((folder / "bench.toml").exists)
                before = held()
                run = run_sequence(sequence, bench=folder / "bench.toml", out=folder / "run")
                after = held()
            finally:
                server.terminate()
        steps = run.folder.steps()
        print(
            f"{sum(step.status == 'done' for step in steps)} of {len(steps)} steps done "
            f"in {run.folder.bench_time_s():.0f} s of bench time: {run.result.verdict}"
        )
    for check in run.result.checks[: 2 * ROUNDS]:
        if check.verdict != "pass" and "not run" not in check.reason:
            print(check)
    probes = [step.details["returned"] for step in steps if step.kind == "python" and step.status == "done"]
    early, late = probes[len(probes) // 10], probes[-1]
    growth = late["bytes"] / early["bytes"]
    print(
        f"memory at step 50 and at step 500: {early['bytes'] / 1e6:.0f} and {late['bytes'] / 1e6:.0f} MB, "
        f"ratio {growth:.3f} (target {MOST_GROWTH})"
    )
    print(
        f"handles {early['handles']} and {late['handles']}; "
        f"threads {early['threads']} and {late['threads']} (target: no more)"
    )
    print(f"(files and sockets, threads, children): {before} before the run, {after} after (target: no more)")
    leaked = any(late[key] > early[key] for key in ("handles", "threads")) or after != before
    return int(run.result.verdict != "pass" or growth > MOST_GROWTH or leaked)


if __name__ == "__main__":
    sys.exit(main())
