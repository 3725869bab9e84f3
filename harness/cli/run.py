"""`gridbench run`."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NoReturn

import click

from harness.assessment import Result
from harness.benches.file import load_bench
from harness.benches.recovery import latch_remarks
from harness.cli.output import finish, json_option, say, table
from harness.cli.streams import printing_to_stderr
from harness.runs.plan import StepPlan, plan_steps
from harness.runs.routine import Routine, calibration_warnings, record_from
from harness.runs.runner import check_jobs, execute
from harness.runs.sequence_file import load_sequence
from harness.runs.summary import check_lines, plan_remarks
from harness.storage.run_folder import new_run_path


@click.command()
@click.argument("sequence_name", metavar="SEQUENCE")
@click.option(
    "--bench", "bench_name", required=True, metavar="NAME", help="A built-in bench or a bench file."
)
@click.option("--device", metavar="NAME", help="The device on a virtual bench: a built-in or a file.")
@click.option("--out", type=click.Path(path_type=Path), help="The run folder. Default: a new one in runs/.")
@click.option("--dry-run", is_flag=True, help="Check and list the steps, with no connection.")
@click.option("--resume", is_flag=True, help="Continue the run in --out from its journal.")
@click.option(
    "--jobs",
    type=int,
    metavar="N",
    help="How many steps run in parallel on the bench `simulation`. -1 uses every core.",
)
@click.option(
    "--record",
    multiple=True,
    metavar="KEY=VALUE",
    help="A fact to record in the report, such as operator=Ada or firmware=2.1.",
)
@click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="RUN",
    help="Exit 1 if anything is worse than in this run.",
)
@click.option(
    "--baseline-tolerance",
    "tolerances",
    multiple=True,
    metavar="[NAME=]SIZE",
    help="How much worse than the baseline a value may be, beyond its uncertainty: 5%, 0.3dB or "
    "inertia_s=10%. Default: 2%.",
)
@json_option
def command(
    sequence_name: str,
    bench_name: str,
    device: str | None,
    out: Path | None,
    dry_run: bool,
    resume: bool,
    jobs: int | None,
    record: tuple[str, ...],
    baseline: Path | None,
    tolerances: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run SEQUENCE, a built-in or a sequence file, on a bench."""
    if resume and out is None:
        raise click.UsageError("--resume needs --out, the run folder to continue")
    with printing_to_stderr():
        sequence, definition = load_sequence(sequence_name), load_bench(bench_name, device)
        routine = Routine.of(sequence, definition, record_from(record), baseline, tolerances)
    check_jobs(jobs, definition)
    if dry_run:
        plans = plan_steps(sequence, definition)
        for remark in latch_remarks(definition):
            say(remark)
        _show_plan(plans, calibration_warnings(definition), as_json)

    from harness.cli.screen import run_screen

    out = out or new_run_path(Path("runs"), sequence.name)
    prompts = bool(definition.build().manual_instruments)
    title, simulated = f"{definition.device_name}: {sequence.name}", bool(definition.file.virtual)
    with printing_to_stderr(), _workers(jobs), run_screen(title, simulated, shown=not prompts) as reader:
        run = execute(sequence, definition, out, say, resume, reader, jobs, routine)
    result, bench_time_s = run.result, run.folder.bench_time_s()
    steps = [
        {"name": step.name, "kind": step.kind, "status": step.status, "bench_time_s": step.bench_time_s}
        for step in (each.record for each in result.steps)
        if step
    ]
    virtual = run.folder.provenance.virtual
    payload: dict[str, object] = {
        "verdict": result.verdict,
        "headline": result.headline,
        "checks": result.checks,
        "record": result.record and result.record.to_dict(),
        "baseline": result.baseline and result.baseline.to_dict(),
        "steps": steps,
        "bench_time_s": bench_time_s,
    }
    where = "a VIRTUAL bench" if virtual else definition.name
    headline = (result.verdict or "done").upper() + result.qualification + result.baseline_note
    if ideal := definition.ideal:
        where = "the SIMULATION bench"
        payload |= {"simulated": ideal.simulated.model_dump(), "map": result.map and result.map.to_dict()}
    finish(
        payload | {"virtual": virtual, "folder": out, "report": run.report},
        as_json,
        *(result.map.lines() if result.map else _step_lines(result)),
        *result.remarks,
        f"{headline} after {bench_time_s:.1f} s on {where}. Report: {run.report}",
        verdict=result.outcome,
    )


def _workers(jobs: int | None) -> AbstractContextManager[None]:
    if jobs in (None, 1) or sys.platform != "linux":
        return nullcontext()  # joblib starts its own.
    from harness.runs.forked_workers import forked_workers

    return forked_workers(jobs)


def _step_lines(result: Result) -> list[str]:
    summaries = (step.findings.summary for step in result.steps if step.findings)
    return [*filter(None, summaries), *check_lines(result.checks)]


def _show_plan(plans: list[StepPlan], calibration: list[str], as_json: bool) -> NoReturn:
    steps = [
        plan.step.entry.model_dump(include={"name", "kind", "p_pu", "q_pu"})
        | {"status": "not tested" if plan.not_tested else "not run", "problem": plan.not_tested or None}
        | {"bench_time_s": plan.bench_time_s, "disk_bytes": plan.disk_bytes}
        for plan in plans
    ]
    bench_time_s, disk_bytes = (
        sum(plan.bench_time_s for plan in plans),
        sum(plan.disk_bytes for plan in plans),
    )
    rows = (
        [entry.name, f"{entry.p_pu:g}", f"{entry.q_pu:g}", time]
        for plan in plans
        for entry, time in [
            (plan.step.entry, "not tested" if plan.not_tested else f"{plan.bench_time_s:.0f}")
        ]
    )
    which = "that is left " if any(plan.not_tested for plan in plans) else ""
    finish(
        {"steps": steps, "checks": [], "bench_time_s": bench_time_s, "disk_bytes": disk_bytes}
        | {"calibration": calibration},
        as_json,
        table(["Step", "P, pu", "Q, pu", "Bench time, s"], rows),
        *plan_remarks(plans),
        *calibration,
        f"Every setpoint {which}is within the limits. Allow {bench_time_s:.0f} s of bench time and "
        f"{disk_bytes / 1e6:.0f} MB of disk; an adaptive scan usually needs less.",
    )
