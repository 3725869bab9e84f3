"""gridbench nyquist"""

from pathlib import Path

import click

from analysis.frequency.response import OperatingPoint
from analysis.signals.recording import SensorTolerances
from harness.cli.file_options import operating_point_option, table_options
from harness.cli.judging import f0_option, s_base_option, tolerances_option, v_base_option
from harness.cli.output import finish, json_option
from harness.cli.stability_output import line_options, lines, report_option, save
from harness.files import TableOptions
from harness.stability.nyquist_facts import facts
from harness.stability.nyquist_study import study_nyquist


@click.command()
@click.argument("device")
@click.argument("grid", required=False)
@click.option(
    "--format",
    type=click.Choice(["ztool", "imtb"], case_sensitive=False),
    help="The tool that wrote the scan files.",
)
@line_options
@click.option("--step", type=int, metavar="N", help="Which scan of a run with several operating points.")
@click.option(
    "--merge", multiple=True, metavar="SCAN", help="A further run or scan file of the device. Repeatable."
)
@tolerances_option
@operating_point_option
@table_options
@f0_option
@s_base_option
@v_base_option
@report_option
@json_option
def command(
    device: str,
    grid: str | None,
    format: str | None,
    scr: float | None,
    x_over_r: float | None,
    compensation: float | None,
    step: int | None,
    merge: tuple[str, ...],
    tolerances: SensorTolerances,
    operating_point: OperatingPoint | None,
    conventions: TableOptions,
    f0: float | None,
    s_base: float | None,
    v_base: float | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Stability of a scanned device on a grid.

    DEVICE is a run folder, a folder from `analyze --out`, a scan file, or a model. GRID is a scan too;
    without it, --scr gives a line. The exit status is 0 for stable, 1 for unstable, and 3 when the data
    cannot decide.
    """
    study = study_nyquist(
        device,
        grid,
        scr=scr,
        x_over_r=x_over_r,
        compensation=compensation or 0.0,
        format=format,
        step=step,
        f0_hz=f0,
        s_base_va=s_base,
        v_base_v=v_base,
        merge=merge,
        tolerances=tolerances,
        operating_point=operating_point,
        table=conventions,
    )
    payload = study.to_dict()
    if out or not as_json:
        from harness.stability.nyquist_report import render_nyquist

        save(out, f"nyquist-{Path(device).stem}", payload, render_nyquist(study))
    text = [
        study.headline,
        *(f"  {doubt}" for doubt in (*study.doubts, *study.remarks)),
        *lines(facts(study)),
    ]
    text += ["The scan is from a virtual bench, not from hardware."] * study.virtual
    text += ["Assumed:", *(f"  {assumption}" for assumption in study.assumptions)]
    finish(payload, as_json, *text, verdict=study.verdict)
