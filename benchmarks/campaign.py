"""Whole campaigns through the drivers and stand-ins: python -m benchmarks.campaign [SEQUENCE:DEVICE ...]

Each run is a new process, so its time includes the imports, the compilation and the report.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.served_bench import start_gridbench

MOST_SHARE_OF_BENCH_TIME = 0.2
EXPECTED = {
    "miso-campaign:gfm-storage": "pass",
    "miso-campaign:gfl-typical": "fail",
    "aemo-campaign:gfm-storage": "pass",
    "ercot-campaign:gfm-storage": "pass",
}


def children_cpu_s():
    """Zero on Windows, which does not count it."""
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def meets_targets(case, folder):
    sequence, device = case.split(":", 1)
    started_s, cpu_s = time.monotonic(), children_cpu_s()
    options = "--bench", "virtual-campaign", "--device", device, "--out", folder, "--json"
    output, errors = start_gridbench("run", sequence, *options).communicate()
    wall_s, cpu_s = time.monotonic() - started_s, children_cpu_s() - cpu_s
    if "verdict" not in (run := json.loads(output or "{}")):
        print(f"{case}: {errors}")
        return False
    bench_s, expected = run["bench_time_s"], EXPECTED.get(case, run["verdict"])
    faults = json.loads((folder / "result.json").read_bytes())["faults"]
    print(
        f"{case}: {run['headline']} (target: {expected}), {len(faults)} bench faults (target: 0). "
        f"{bench_s:.0f} s of bench time in {wall_s:.1f} s, a share of {wall_s / bench_s:.3f} "
        f"(target: at most {MOST_SHARE_OF_BENCH_TIME}). By CPU time the share is {cpu_s / bench_s:.3f}",
        flush=True,
    )
    for check in run["checks"]:
        if check["verdict"] != "pass":
            print(f"  {check['verdict']}: {check['requirement']}: {check['element']}: {check['reason']}")
    return run["verdict"] == expected and not faults and wall_s <= MOST_SHARE_OF_BENCH_TIME * bench_s


def main():
    met = []
    for case in sys.argv[1:] or EXPECTED:
        with tempfile.TemporaryDirectory() as name:
            met.append(meets_targets(case, Path(name) / "run"))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
