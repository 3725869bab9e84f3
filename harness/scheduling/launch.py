"""Runs one job in a process of its own, so that nothing that it does can end the schedule."""

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from harness.benches.owner import OWNER_PID, STOP_FILE, TOLERANT_SCHEDULE
from harness.comparison.listed import outcome_of
from harness.runs.time_limit import time_limit_s
from harness.scheduling.file import Job, planned_times_s
from harness.storage.run_folder import MANIFEST
from harness.system.processes import python_module

# Beyond its steps' own limits, a run gets this long before it is taken to have hung.
EXTRA_S = 600.0
SHUTDOWN_S = 60.0
# Windows delivers Ctrl-C only between waits.
POLL_S = 0.2


def launch(job: Job, beside: Path, out: Path, tolerant_schedule: str | None) -> dict[str, Any]:
    """Returns the `outcome` (a verdict, done, regression, refused or fault) and what else the index shows."""
    try:
        allowed_s = sum(map(time_limit_s, planned_times_s(job, beside))) + EXTRA_S
    except InputError as refusal:  # its files may have been edited since the schedule was read
        return {"outcome": "refused", "error": str(refusal)}
    arguments = ["run", "--json", f"--out={out.resolve()}", f"--bench={job.bench}"]
    arguments += [f"--record={key}={text}" for key, text in job.record.model_dump(exclude_unset=True).items()]
    arguments += [f"--baseline={job.baseline}"] * (job.baseline is not None)
    arguments += [f"--baseline-tolerance={text}" for text in job.baseline_tolerances]
    arguments += [*([f"--device={job.device}"] if job.device else []), "--", job.sequence]
    variables = {OWNER_PID: str(os.getpid()), TOLERANT_SCHEDULE: tolerant_schedule or ""}
    status, printed = _run(arguments, variables, beside, allowed_s)

    reply: dict[str, Any] = {}
    with suppress(ValueError):
        reply = dict(json.loads(printed))
    if "checks" in reply:
        return _finished(reply)
    error = reply.get("error", f"the run ended with status {status} and no result")
    # The folder is made before anything is switched on.
    return {"outcome": "fault" if (out / MANIFEST).exists() else "refused", "error": error}


def _finished(reply: dict[str, Any]) -> dict[str, Any]:
    remarks = [*(reply["baseline"]["findings"] if reply["baseline"] else ()), *reply["record"]["remarks"]]
    return {
        "outcome": outcome_of(reply),
        "checks": reply["checks"],
        "virtual": reply["virtual"],
        "remarks": remarks,
    }


def _run(
    arguments: list[str], variables: dict[str, str], folder: Path, allowed_s: float
) -> tuple[int, bytes]:
    # Into a file: a pipe would stay open for as long as any program that a step has started.
    with tempfile.TemporaryDirectory(prefix="gridbench-job-", ignore_cleanup_errors=True) as scratch:
        printed, stop = Path(scratch, "printed"), Path(scratch, "stop")
        module = python_module("harness", *arguments, variables=variables | {STOP_FILE: str(stop)})
        with printed.open("wb") as file:
            process = subprocess.Popen(**module, cwd=folder, stdin=subprocess.DEVNULL, stdout=file)
        try:
            _wait(process, allowed_s)
        finally:
            stop.touch()
            if not _wait(process, SHUTDOWN_S):
                process.kill()
        return process.wait(), printed.read_bytes()


def _wait(process: subprocess.Popen[bytes], patience_s: float) -> bool:
    for _ in range(round(patience_s / POLL_S)):
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_S)
            return True
    return False
