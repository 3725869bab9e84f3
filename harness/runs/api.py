"""Runs a sequence from a program."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from harness.benches.file import load_bench
from harness.runs.routine import Routine
from harness.runs.runner import Run, execute
from harness.runs.sequence_file import load_sequence
from harness.storage.run_folder import new_run_path
from sequences.live.run_events import Emit


def run_sequence(
    sequence: str | Path,
    *,
    bench: str | Path,
    device: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    on_event: Emit | None = None,
    jobs: int | None = None,
    record: Mapping[str, str] | None = None,
    baseline: str | Path | None = None,
    baseline_tolerances: Iterable[str] = (),
) -> Run:
    """As `gridbench run`. Raises InputError for what is refused, and BenchFault once the bench is off."""
    loaded, definition = load_sequence(sequence), load_bench(bench, device)
    routine = Routine.of(loaded, definition, record, baseline, baseline_tolerances)
    folder = Path(out) if out else new_run_path(Path("runs"), loaded.name)
    return execute(
        loaded, definition, folder, partial(print, file=sys.stderr), resume, on_event, jobs, routine
    )
