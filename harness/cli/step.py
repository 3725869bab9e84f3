"""`gridbench step`."""

from collections.abc import Iterator
from pathlib import Path

import click
from rich.table import Table

from analysis.judging.jump_limits import JumpRequirement
from analysis.jump.criteria import show_reading
from analysis.signals.recording import SensorTolerances
from harness.assessment import assess_jump
from harness.assessment.files import ImpedanceInData
from harness.cli import judging
from harness.cli.file_options import channel_options
from harness.cli.output import json_option, table
from harness.configuration.code_file import load_code
from harness.files import ChannelOptions, read_recording
from sequences.kinds.jump.assessment import JumpFindings


@click.command()
@click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@judging.f0_option
@judging.s_base_option
@judging.v_base_option
@judging.code_option
@judging.impedance_option
@click.option(
    "--jump",
    type=float,
    help="The size of the source's jump, in degrees or per cent. Give it if the source's own voltage was "
    "not recorded.",
)
@click.option(
    "--window",
    type=float,
    metavar="S",
    help="The length of the moving average, in seconds. Default: the code's, or 0.0005.",
)
@click.option(
    "--reactance", type=float, metavar="PU", help="The declared effective reactance. Default: fitted."
)
@click.option(
    "--droop", type=float, metavar="PU", help="The declared droop. The decay is then computed from it."
)
@judging.tolerances_option
@channel_options
@judging.out_option
@json_option
def command(
    paths: tuple[Path, ...],
    f0: float | None,
    s_base: float | None,
    v_base: float | None,
    code_name: str | None,
    impedance: ImpedanceInData | None,
    jump: float | None,
    window: float | None,
    reactance: float | None,
    droop: float | None,
    tolerances: SensorTolerances,
    channels: ChannelOptions,
    out: Path | None,
    as_json: bool,
) -> None:
    """Find the first phase or magnitude jump in FILE, and measure the response.

    Several files, or a folder, are the channels of one experiment.
    A pass or a fail needs --code and --impedance-in-data.
    """
    rating, code = judging.rating_of(f0, s_base, v_base), load_code(code_name) if code_name else None
    if (reactance, droop) != (None, None) and not (
        code and any(each.peak_share for each in code.of_type(JumpRequirement))
    ):
        raise click.UsageError("--reactance and --droop need a code that uses them, such as entsoe")
    given = {"window_s": window, "effective_reactance_pu": reactance, "droop_pu": droop}
    changes = {name: value for name, value in given.items() if value is not None}
    result = assess_jump(
        read_recording(paths, channels, rating), rating, code, impedance, jump, tolerances, changes
    )
    findings = result.steps[0].findings
    assert isinstance(findings, JumpFindings)
    lines = [*_describe(findings)]
    if findings.doubts and None in (jump, impedance):
        lines.append("Give the source's jump with --jump, and the impedance with --impedance-in-data.")
    judging.put_out(result, out, as_json, *lines)


def _describe(findings: JumpFindings) -> Iterator[str | Table]:
    outcome = findings.outcome
    jump, at_s = outcome.jump, outcome.transient.jump_at_s
    yield f"A {jump.kind} jump of {jump}, {at_s:.4f} s into the recording."
    yield "Through a causal moving average (* is the one used):"
    rows = (
        [
            f"{1000 * each.method.window_s:.3g} ms" + " *" * (each.method == outcome.method),
            *(show_reading(name, reading) for name, reading in each.figures.items()),
        ]
        for each in findings.window_study
    )
    yield table(["Window", *(name.rpartition("_")[0].capitalize() for name in outcome.figures)], rows)
    if reactance := outcome.reactance_pu:
        yield f"Effective reactance: {reactance.value:.3f} +/- {reactance.uncertainty:.3f} pu"
    if not findings.checks:
        yield from (f"Doubt: {doubt}" for doubt in findings.doubts)
