"""Runs one job in a process of its own, so that nothing that it does can end the schedule."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from harness.benches.guardian import OWNER_PID
from harness.run_folder import MANIFEST, RunFolder
from harness.scheduling.file import Job, planned_time_s

# A run gets this many times its plan, and this much more, before it is taken to have hung.
TIME_FACTOR = 3
EXTRA_S = 600.0
SHUTDOWN_S = 60.0


def launch(job: Job, beside: Path, out: Path) -> dict[str, Any]:
    """Returns the `outcome` (a verdict, done, refused, fault or unsafe) and what else the index shows."""
    try:
        allowed_s = TIME_FACTOR * planned_time_s(job, beside) + EXTRA_S
    except InputError as refusal:  # its files may have been edited since the schedule was read
        return {"outcome": "refused", "error": str(refusal)}
    command = [sys.executable, "-P", "-m", "harness", "run", "--json", f"--out={out.resolve()}"]
    command += [
        f"--bench={job.bench}",
        *([f"--device={job.device}"] if job.device else []),
        "--",
        job.sequence,
    ]
    environment = os.environ | {OWNER_PID: str(os.getpid())}
    with subprocess.Popen(
        command, cwd=beside, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as process:
        try:
            printed = process.communicate(timeout=allowed_s)[0]
        except subprocess.TimeoutExpired:
            printed = b""
        finally:
            _end(process)
    reply = json.loads(printed or "{}")
    if "checks" in reply:
        return {"outcome": reply["verdict"] or "done", "checks": reply["checks"], "virtual": reply["virtual"]}
    error = reply.get("error", f"the run ended with status {process.returncode} and no result")
    if not (out / MANIFEST).exists():
        # The folder is made before anything is switched on.
        return {"outcome": "refused", "error": error}
    return {"outcome": "fault" if RunFolder(out).was_shut_down() else "unsafe", "error": error}


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        process.terminate()
        try:
            process.wait(SHUTDOWN_S)
        except subprocess.TimeoutExpired:
            process.kill()
