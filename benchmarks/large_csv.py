"""Memory and time of `gridbench analyze` on a 1 GB CSV capture, and on captures a quarter and half as long.

Each is analysed in a process of its own, with a short second experiment. Usage: [GIGABYTES]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from tests.support import other_tools as tools

# A low rate makes the longest record, which is the hardest on the analysis.
RATE_HZ = 2500
MOST_MEGABYTES = 500
MOST_GROWTH = 1.25


def write(path, experiment, least_bytes):
    """Every second holds the same samples, so only the stamps' whole seconds change."""
    second = tools.source_behind_impedance(np.arange(RATE_HZ) / RATE_HZ, experiment)
    lines = tools.as_text(second, digits=["%.6f"] + ["%.7g"] * 6).splitlines()
    body = "".join(f"@{line[1:]}\n" for line in lines[1:])
    with path.open("w", encoding="ascii") as file:
        file.write(lines[0] + "\n")
        for whole_s in range(max(4, int(least_bytes // len(body)) + 1)):
            file.write(body.replace("@", str(whole_s)))


def analyse(folder):
    """Peak memory in MB, processor time, and the Jacobian's worst error."""
    command = [sys.executable, "-m", "harness", "analyze", "phase.csv", "magnitude.csv", "--json"]
    peak_bytes, cpu_s = 0, 0.0
    with (folder / "result.json").open("wb") as out:
        child = psutil.Popen([*command, *map(str, tools.BASES)], cwd=folder, stdout=out)
        while child.poll() is None:
            try:
                peak_bytes, cpu_s = max(peak_bytes, child.memory_info().rss), sum(child.cpu_times()[:2])
            except psutil.NoSuchProcess:
                break
            time.sleep(0.005)
    if child.wait():
        raise subprocess.CalledProcessError(child.returncode, command)
    jacobian = tools.jacobian_of(json.loads((folder / "result.json").read_bytes()))
    return peak_bytes / 1e6, cpu_s, tools.worst_error(jacobian, tools.true_jacobian(tools.TONES_HZ))


def main():
    gigabytes = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
    figures = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder / "magnitude.csv", "magnitude", 0)
        for share in (0, 0.25, 0.5, 1):
            write(folder / "phase.csv", "phase", share * gigabytes * 1e9)
            size_gb = (folder / "phase.csv").stat().st_size / 1e9
            megabytes, cpu_s, error = analyse(folder)
            print(f"{size_gb:.2f} GB: peak {megabytes:.0f} MB, {cpu_s:.1f} s of CPU, worst error {error:.1e}")
            figures.append((megabytes, cpu_s, size_gb, error))
    megabytes, cpu_s, size_gb, error = np.transpose(figures)
    # Less what a run with next to no samples takes.
    cost = (cpu_s[1:] - cpu_s[0]) / size_gb[1:]
    growth = cost[-1] / cost[0]
    print(f"Peak memory: {megabytes.max():.0f} MB (target: under {MOST_MEGABYTES})")
    print(f"Time for each byte, longest over shortest: {growth:.2f} (target: at most {MOST_GROWTH})")
    return int(megabytes.max() >= MOST_MEGABYTES or growth > MOST_GROWTH or error.max() > 1e-3)


if __name__ == "__main__":
    sys.exit(main())
