"""What `analyze`, `step` and `event` share: their options, and how a result is put out."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, NoReturn

import click
from rich.table import Table

from analysis.rating import Rating
from analysis.signals.recording import UNSTATED_SENSORS, SensorTolerances
from harness.cli.output import finish, say
from harness.configuration.toml_file import validate
from harness.runs.summary import check_lines

if TYPE_CHECKING:
    from harness.assessment import Result


def numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers with commas between") from None


def _impedance(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> Literal["none", "code"] | complex | None:
    match text and text.lower():
        case None:
            return None
        case "none":
            return "none"
        case "code":
            return "code"
    parts = numbers(text) if text and text[-1].isdigit() else []
    if len(parts) != 2 or not all(0 <= part <= 5 for part in parts):
        raise click.BadParameter(
            f"{text!r} is not none, code, or R,X in per unit from 0 to 5, as in 0.05,0.33"
        )
    return complex(*parts)


def _tolerances(_context: click.Context, _option: click.Parameter, text: str | None) -> SensorTolerances:
    if text is None:
        return UNSTATED_SENSORS
    if len(parts := numbers(text)) != 4:
        raise click.BadParameter(f"{text!r} is not four numbers, as in 0.2,0.1,0.5,0.3")
    return validate(
        SensorTolerances, dict(zip(SensorTolerances.model_fields, parts, strict=True)), "--tolerances"
    )


code_option = click.option(
    "--code", "code_name", metavar="NAME", help="A built-in grid code, or a code file."
)
impedance_option = click.option(
    "--impedance-in-data",
    "impedance",
    metavar="none|code|R,X",
    callback=_impedance,
    help="The impedance in per unit, from the device to the recorded voltage (analyze) or to the source "
    "(step, event).",
)
tolerances_option = click.option(
    "--tolerances",
    metavar="V%,VDEG,I%,IDEG",
    callback=_tolerances,
    help="Bounds on the gain and phase errors of the voltage and current sensors. Default: a verdict has to "
    "hold for ordinary ones, 2,1,2,1. Give 0,0,0,0 for a simulation.",
)
out_option = click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="A folder for result.json and report.html.",
)
f0_option = click.option("--f0", type=float, metavar="HZ", help="The nominal frequency.")
s_base_option = click.option("--s-base", type=float, metavar="VA", help="The device's rated power.")
v_base_option = click.option("--v-base", type=float, metavar="V", help="Its rated voltage, line-to-line rms.")


def rating_of(f0: float | None, s_base: float | None, v_base: float | None) -> Rating:
    given = {"--f0": f0, "--s-base": s_base, "--v-base": v_base}
    if missing := [name for name, value in given.items() if value is None]:
        raise click.UsageError(f"a file does not hold the device's rating: give {', '.join(missing)}")
    for name, value in given.items():
        if value is None or not 0 < value < 1e12:
            raise click.UsageError(f"{name} must be a positive number, not {value}")
    return validate(Rating, {"f0_hz": f0, "s_base_va": s_base, "v_base_v": v_base}, "the rating")


def put_out(result: "Result", out: Path | None, as_json: bool, *text: str | Table) -> NoReturn:
    from harness.assessment.writing import save

    if out:
        say(f"Report: {save(result, out)}")
    verdict = (
        [f"Verdict: {result.verdict.upper()}{result.qualification}{result.baseline_note}"]
        if result.verdict
        else []
    )
    summary = [*check_lines(result.checks), *result.remarks, *verdict]
    payload = result.to_dict() if as_json else {}
    finish(payload, as_json, *text, *summary, verdict=result.outcome)
