"""`gridbench watch`. It only reads the run's folder."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from analysis.errors import InputError
from harness.assessment.regression import WORDS
from harness.cli.output import finish, json_option
from harness.cli.panel import printable
from harness.cli.screen import REFRESH_S, showing
from harness.runs.status import STATUS, RunStatus, read_status
from harness.storage.evidence.layout import MANIFEST, REPORT, RESULT
from harness.storage.evidence.seals import read_seal
from harness.storage.run_folder import RunFolder

# For a run that is just starting, a guardian's shutdown, or a result that is being written.
PATIENCE_S = 5.0


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@json_option
def command(run: Path, as_json: bool) -> None:
    """Show a run's panel from another terminal, until the run ends. It cannot change the run.

    RUN may also be a folder of runs, such as a schedule's: the newest one that is going on is shown.
    """
    folder = RunFolder(run if (run / MANIFEST).exists() else _going_on_in(run))
    how_to_stop = "Ctrl-C ends only this view. To stop the run, press Ctrl-C where it was started"
    with showing(Console(stderr=True), how_to_stop) as show:
        _follow(folder, show)
    is_off = folder.was_shut_down()
    result = json.loads((folder.path / RESULT).read_bytes()) if _has_result(folder) else {}
    lines = [f"Fault: {printable(fault)}" for fault in folder.faults()]
    if is_off:
        lines.append("The run has ended, and its shutdown was confirmed.")
    else:
        lines.append("The run has ended with no confirmed shutdown, so the bench may be live.")
        lines.append("To switch it off, run `gridbench bench safe`.")
    if result:
        lines += map(printable, _conclusion(result, folder.path / REPORT))
    payload = {"folder": folder.path, "was_shut_down": is_off, "faults": folder.faults()}
    payload |= {key: result.get(key) for key in ("verdict", "baseline")}
    finish(payload, as_json, *lines, verdict=None if is_off else "unsafe")


def _going_on_in(parent: Path) -> Path:
    statuses = {path.parent: read_status(path.parent) for path in parent.glob(f"*/{STATUS}")}
    heard_at = {
        path: each.heard_at for path, each in statuses.items() if each and not each.has_lost_its_process()
    }
    if not heard_at:
        raise InputError(f"{parent} is not a run folder, and no run is going on in it")
    return max(heard_at, key=heard_at.__getitem__)


def _follow(folder: RunFolder, show: Callable[[RunStatus], None]) -> None:
    give_up_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < give_up_s:
        status = read_status(folder.path)
        if status and not status.has_lost_its_process():
            show(status)
            give_up_s = time.monotonic() + PATIENCE_S
        elif folder.was_shut_down() and _has_result(folder):
            return
        time.sleep(REFRESH_S)


def _has_result(folder: RunFolder) -> bool:
    """One that is as it was written, and of the whole journal."""
    seal = read_seal(folder.path / RESULT) if (folder.path / RESULT).exists() else None
    return bool(seal and seal.is_intact and seal.run_digest == folder.digest())


def _conclusion(result: Mapping[str, Any], report: Path) -> list[str]:
    """The verdict, and what has to stand beside it."""
    against, record = result.get("baseline") or {}, result.get("record") or {}
    verdict = result["verdict"] or "not judged"
    headline = result.get("headline", verdict).replace(verdict, verdict.upper(), 1)
    headline += f", {WORDS[against['verdict']]}" if against else ""
    headline += " on a virtual bench" * result["virtual"]
    return [*record.get("remarks", ()), *against.get("findings", ()), f"{headline}. Report: {report}"]
