"""`gridbench schedule`."""

import signal
from datetime import UTC, datetime
from pathlib import Path

import click

from analysis.checks import Check, overall
from harness.benches.lock import locked
from harness.cli.output import finish, json_option, say
from harness.scheduling.file import load_schedule
from harness.scheduling.scheduler import Scheduler
from instruments.errors import BenchFault


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Check every job and show when it is next due.")
@click.option("--once", is_flag=True, help="Run every job now, then exit.")
@json_option
def command(file: Path, dry_run: bool, once: bool, as_json: bool) -> None:
    """Run the jobs of a schedule FILE, until stopped."""
    schedule = load_schedule(file)
    scheduler = Scheduler(schedule, file.parent, say)
    upcoming = {job.name: schedule.local(schedule.next_time(job, datetime.now(UTC))) for job in schedule.jobs}
    lines = [f"{name} is next due at {time}" for name, time in upcoming.items()]
    if dry_run:
        finish({"next": upcoming}, as_json, *lines)

    index = scheduler.out / "index.html"
    # As Ctrl-C does, so that a run in progress is ended in good order.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with locked([f"the schedule in {scheduler.out.resolve()}"], "schedule"):
            if once:
                runs = [scheduler.run(job, datetime.now(UTC)) for job in schedule.jobs]
            else:
                say("\n".join([*lines, f"Index: {index}"]))
                scheduler.serve()
    finally:
        signal.signal(signal.SIGTERM, previous)
    for run in runs:
        if "error" in run:
            raise BenchFault(f"{run['job']}: {run['error']}")
    verdict = overall(Check(**check) for run in runs for check in run["checks"])
    finish({"runs": runs, "index": index}, as_json, f"Index: {index}", verdict=verdict)
