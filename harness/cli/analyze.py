"""`gridbench analyze`."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from click.core import ParameterSource
from rich.table import Table

from analysis.errors import InputError
from analysis.frequency.response import ELEMENTS, OperatingPoint
from analysis.signals.recording import SensorTolerances
from harness.assessment import assess_recordings, assess_run
from harness.assessment.api import assess_scan_file, is_run
from harness.assessment.files import ImpedanceInData
from harness.cli import judging
from harness.cli.file_options import channel_options, operating_point_option, table_options
from harness.cli.output import json_option, table, trust_option
from harness.configuration.code_file import load_code
from harness.files import ChannelOptions, TableOptions, read_recording, scan_format
from harness.storage.run_folder import RunFolder
from sequences.kinds.scan.assessment import ScanFindings
from sequences.kinds.scan.section import derived_lines

_FOR_ANY = {"paths", "code_name", "out", "as_json"}
_FOR_SCAN_FILES = _FOR_ANY | {"f0", "s_base", "v_base", "impedance", "operating_point", "tolerances"}
_FOR_SCAN_FILES |= set(TableOptions.model_fields)


def _tones(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else judging.numbers(text)


def _allow_only(names: set[str], what: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name not in names
            and context.get_parameter_source(option.name or "") != ParameterSource.DEFAULT
        ):
            raise click.UsageError(f"{option.opts[0]} does not apply to {what}")


@click.command()
@click.argument(
    "paths", metavar="RUN | FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@judging.f0_option
@judging.s_base_option
@judging.v_base_option
@judging.code_option
@click.option(
    "--tones",
    metavar="A,B,..",
    callback=_tones,
    help="The tones' frequencies in Hz. Default: those found in the data.",
)
@judging.impedance_option
@judging.tolerances_option
@operating_point_option
@table_options
@channel_options
@judging.out_option
@trust_option
@json_option
def command(
    paths: tuple[Path, ...],
    f0: float | None,
    s_base: float | None,
    v_base: float | None,
    code_name: str | None,
    tones: list[float] | None,
    impedance: ImpedanceInData | None,
    tolerances: SensorTolerances,
    operating_point: OperatingPoint | None,
    conventions: TableOptions,
    channels: ChannelOptions,
    out: Path | None,
    trust_code: bool,
    as_json: bool,
) -> None:
    """Extract the Jacobian and judge it.

    Give a run folder, the waveform files of two or more experiments, or one admittance scan. A run is
    computed again from its captures, and its folder is left as it is.
    """
    code = load_code(code_name) if code_name else None
    if any(is_run(path, paths) for path in paths):
        if len(paths) > 1:
            raise InputError("give one run folder, or else files; `gridbench report` compares runs")
        folder = RunFolder(paths[0])
        _allow_only({*_FOR_ANY, "trust_code"}, "a run folder")
        result = assess_run(folder, code, trust_code)
    elif any(scan_format(path) for path in paths):
        if len(paths) > 1:
            raise InputError("an admittance scan is complete in one file: give it alone")
        _allow_only(_FOR_SCAN_FILES, "an admittance scan")
        rating = None if (f0, s_base, v_base) == (None, None, None) else judging.rating_of(f0, s_base, v_base)
        result = assess_scan_file(
            paths[0], rating, code, impedance or "none", operating_point, tolerances, conventions
        )
    else:
        if operating_point:
            raise click.UsageError("--operating-point does not apply to waveforms, which show their own")
        if conventions != TableOptions():
            raise click.UsageError("--current, --q-axis, --units and --transposed are for admittance tables")
        rating = judging.rating_of(f0, s_base, v_base)
        recordings = [read_recording(path, channels, rating) for path in paths]
        result = assess_recordings(recordings, rating, code, tones, impedance or "none", tolerances)
    scans = [step.findings for step in result.steps if isinstance(step.findings, ScanFindings)]
    text = [] if as_json else [part for scan in scans for part in _describe(scan)]
    judging.put_out(result, out, as_json, *text)


def _describe(scan: ScanFindings) -> Iterator[str | Table]:
    response = scan.recorded
    point = response.operating_point
    yield f"{scan.name}: V {point.v_pu:.3f}, P {point.p_pu:z.3f}, Q {point.q_pu:z.3f} pu"
    rows = (
        [
            f"{tone_hz:g}",
            *(f"{abs(v):6.3f} {np.angle(v, deg=True):4.0f}" for v in values.ravel()),
            f"{error:.2%}",
        ]
        for tone_hz, values, error in zip(
            response.frequency_hz, response.jacobian, response.accuracy, strict=True
        )
    )
    yield table(["Hz", *(f"{element}, deg" for element in ELEMENTS), "Noise, 95 %"], rows)
    yield from (f"{title}: {value}" for title, value in derived_lines(scan.figures))
    yield from (f"Doubt: {doubt}" for doubt in response.doubts)
    yield from (f"Note: {note}" for note in (response.quality.notes if response.quality else ()))
    for requirement, predicted in scan.predictions.items():
        yield f"Predicted {requirement.title('scan')} step, not a verdict: {predicted.summary}"
    yield ""
