"""`gridbench demo`."""

from pathlib import Path

import click

from analysis.errors import InputError
from harness.benches.file import load_bench
from harness.cli.output import finish, json_option, say
from harness.cli.screen import run_screen
from harness.runs.runner import execute
from harness.runs.sequence_file import load_sequence
from harness.runs.summary import check_lines
from harness.storage.run_folder import new_run_path, refuse_if_used
from instruments.virtual.daq_loader import daq_stand_in

DEVICES = ("gfm-strong", "gfm-weak")


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="The folder for the results. Default: a new folder in runs/.",
)
@json_option
def command(out: Path | None, as_json: bool) -> None:
    """Test a strong and a weak grid-forming inverter against ERCOT, on the virtual bench."""
    out = out or new_run_path(Path("runs"), "demo")
    for name in DEVICES:
        refuse_if_used(out / name)
    bench = "virtual"
    try:
        daq_stand_in()
    except InputError as missing:
        bench = "virtual-controller"
        say(f"The demo uses the virtual RT Box, since {missing}")
    sequence = load_sequence("ercot")
    devices, lines = [], []
    for name in DEVICES:
        with run_screen(name, virtual=True) as reader:
            run = execute(sequence, load_bench(bench, name), out / name, say, on_event=reader)
        verdict, checks = run.result.verdict, run.result.checks
        devices.append({"name": name, "verdict": verdict, "checks": checks, "report": run.report})
        lines += [f"{name}, on the virtual bench: {str(verdict).upper()}"]
        lines += [
            *(f"  {line}" for line in [*check_lines(checks), *run.result.disagreements]),
            f"  Report: {run.report}",
            "",
        ]
    finish({"devices": devices}, as_json, *lines[:-1])
