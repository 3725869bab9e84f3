"""`gridbench event`."""

from pathlib import Path

import click

from analysis.signals.recording import SensorTolerances
from harness.assessment.events import assess_event
from harness.assessment.files import ImpedanceInData
from harness.cli import judging
from harness.cli.file_options import channel_options
from harness.cli.output import json_option, table
from harness.configuration.code_file import load_code
from harness.files import ChannelOptions, read_recording


@click.command()
@click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@judging.f0_option
@judging.s_base_option
@judging.v_base_option
@judging.code_option
@judging.impedance_option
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
    tolerances: SensorTolerances,
    channels: ChannelOptions,
    out: Path | None,
    as_json: bool,
) -> None:
    """Find the frequency ramp, dip or swell in FILE, and measure the response.

    Several files, or a folder, are the channels of one experiment.
    """
    rating, code = judging.rating_of(f0, s_base, v_base), load_code(code_name) if code_name else None
    result = assess_event(read_recording(paths, channels, rating), rating, code, impedance, tolerances)
    findings = result.steps[0].findings
    assert findings
    figures = [
        table(each.headings, ([*map(str, row)] for row in each.rows)) for each in findings.figure_table()
    ]
    doubts = [] if result.checks else [f"Doubt: {doubt}" for doubt in findings.doubts]
    judging.put_out(result, out, as_json, findings.summary or f"A {result.steps[0].kind}.", *figures, *doubts)
