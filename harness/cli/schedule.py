"""`gridbench schedule`."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from analysis.judging.checks import Verdict, worst_of
from harness.benches.awake import staying_awake
from harness.benches.file import load_bench
from harness.benches.lock import locked
from harness.benches.recovery import latch_remarks
from harness.cli.output import finish, json_option, say
from harness.runs.routine import calibration_warnings
from harness.scheduling.file import load_schedule
from harness.scheduling.scheduler import Scheduler
from instruments.errors import BenchFault

_VERDICTS: dict[str, Verdict] = {"fail": "fail", "regression": "fail", "inconclusive": "inconclusive"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Check every job and show when it is next due.")
@click.option("--once", is_flag=True, help="Run every job now, then exit.")
@json_option
def command(file: Path, dry_run: bool, once: bool, as_json: bool) -> None:
    """Run the jobs of a schedule FILE, until stopped."""
    schedule = load_schedule(file)
    scheduler = Scheduler(schedule, file.parent, say)
    now = datetime.now(UTC)
    upcoming = {job.name: scheduler.next_due(job, now) for job in schedule.jobs}
    lines = [
        f"{name} is next due at {schedule.local(due)}"
        + (". That is within grace_minutes of now, so it STARTS AT ONCE" if due <= now else "")
        for name, due in upcoming.items()
    ]
    if dry_run:
        benches = (load_bench(job.bench, job.device, file.parent) for job in schedule.jobs)
        remarks = (
            each for bench in benches for each in (*latch_remarks(bench), *calibration_warnings(bench))
        )
        for remark in dict.fromkeys(remarks):
            say(remark)
        finish({"next": {name: schedule.local(due) for name, due in upcoming.items()}}, as_json, *lines)

    index = scheduler.out / "index.html"
    with locked([f"the schedule in {scheduler.out.resolve()}"], "schedule"), closing(scheduler.end_commands):
        scheduler.check_benches()
        if once:
            runs = [scheduler.run(job, datetime.now(UTC)) for job in schedule.jobs]
        else:
            say("\n".join([*lines, f"Index: {index}"]))
            with staying_awake(say):  # or it would miss its jobs
                scheduler.serve()
    for run in runs:
        if "error" in run:
            raise BenchFault(f"{run['job']}: {run['error']}")
    verdict = worst_of(_VERDICTS.get(run["outcome"]) for run in runs)
    finish({"runs": runs, "index": index}, as_json, f"Index: {index}", verdict=verdict)
