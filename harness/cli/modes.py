"""gridbench modes"""

import math
import time
from pathlib import Path

import click
import numpy as np
from rich.table import Table

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.stability.modes import eigenvalues
from analysis.stability.sweep import Region, RootLocus, root_locus, stability_region
from analysis.stability.system import System
from controllers.linear.network import Network
from controllers.linear.on_grid import OnGrid
from harness.cli.output import finish, json_option, progress_bar, table
from harness.cli.stability_output import line_options, lines, report_option, save
from harness.stability.modal_study import ModalStudy, leaders, load_system, sweep_dict, sweep_lines

_POINTS = 50
_MOST_POINTS = 1000
_ROWS = 20
# A shorter sweep is over before the workers have started.
_WORTH_WORKERS_S = 3.0


def _number(text: str, whole: str) -> float:
    try:
        return float(text)
    except ValueError:
        hint = " Write a decimal point." if "," in text else ""
        raise click.BadParameter(f"{text!r} in {whole!r} is not a number.{hint}") from None


def _settings(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    if bare := [text for text in texts if "=" not in text]:
        raise click.BadParameter(f"{bare[0]!r} is not NAME=VALUE")
    return {text.partition("=")[0].strip(): _number(text.partition("=")[2], text) for text in texts}


def _axes(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> list[tuple[str, Floats]]:
    if len(texts) > 2:
        raise click.BadParameter(
            "give at most two sweeps: one gives a root locus, and two give a stability region"
        )
    axes = []
    for text in texts:
        name, _, span = text.partition("=")
        parts = span.removesuffix(":log").split(":")
        if len(parts) not in (2, 3):
            raise click.BadParameter(f"{text!r} is not NAME=FROM:TO[:POINTS][:log]")
        start, stop, count = [*(_number(part, text) for part in parts), _POINTS][:3]
        if not 2 <= count <= _MOST_POINTS or not math.isfinite(start + stop):
            raise click.BadParameter(f"{text!r} needs finite ends, and from 2 to {_MOST_POINTS} points")
        if span.endswith(":log") and min(start, stop) <= 0:
            raise click.BadParameter(f"{text!r}: a logarithmic sweep must stay above zero")
        spacing = np.geomspace if span.endswith(":log") else np.linspace
        axes.append((name.strip(), spacing(start, stop, int(count), dtype=np.float64)))
    return axes


def _dispatched(system: System, text: str) -> System:
    if not isinstance(system, OnGrid):
        raise InputError(f"--operating-point does not apply to {system.name}, which has its own dispatch")
    point = [_number(part, text) for part in text.split(",")]
    if len(point) != 3 or not point[0] > 0 or not math.isfinite(sum(point)):
        raise InputError(f"--operating-point {text!r} is not V,P,Q in per unit, as in 1,0.5,0")
    return system.dispatched(*point)


def _sweep(system: System, axes: list[tuple[str, Floats]], jobs: int | None) -> RootLocus | Region:
    start_s = time.perf_counter()
    eigenvalues(system.with_parameters().linearise())
    serial_s = (time.perf_counter() - start_s) * math.prod(len(values) for _, values in axes)
    jobs = jobs or (-1 if serial_s > _WORTH_WORKERS_S else 1)
    with progress_bar("Sweeping") as progress:
        if len(axes) == 1:
            return root_locus(system, *axes[0], jobs=jobs, progress=progress)
        return stability_region(system, *axes[0], *axes[1], jobs=jobs, progress=progress)


def _mode_table(study: ModalStudy) -> Table:
    shown = [mode for place, mode in enumerate(study.modes) if place < _ROWS or mode.poorly_damped]
    rows = (
        (
            f"{mode.eigenvalue.real:.2f}",
            f"{mode.frequency_hz:.3f}",
            f"{100 * mode.damping:.1f}",
            "UNSTABLE" if not mode.decays else "poor" if mode.poorly_damped else "",
            leaders(mode.participation, 2 if isinstance(study.system, Network) else 3),
        )
        for mode in shown
    )
    built = table(("Real, 1/s", "Hz", "Damping, %", "", "Participation"), rows)
    if len(shown) < len(study.modes):
        built.caption = f"{len(study.modes) - len(shown)} faster, well damped modes are in the report."
    return built


@click.command()
@click.argument("model")
@click.option(
    "--set", "changes", multiple=True, metavar="NAME=VALUE", callback=_settings, help="Change a parameter."
)
@line_options
@click.option(
    "--operating-point", metavar="V,P,Q", help="Trim the references and the source to these terminal values."
)
@click.option(
    "--sweep",
    "axes",
    multiple=True,
    metavar="NAME=FROM:TO[:POINTS][:log]",
    callback=_axes,
    help="Sweep a parameter. Give it once for a root locus and the critical values, twice for a stability "
    "region.",
)
@click.option("--mode", "near_hz", type=float, metavar="HZ", help="Explain the mode nearest this frequency.")
@click.option(
    "--device",
    metavar="NAME",
    help="The device that replaces each generator of a plain MATPOWER case. [default: gfm-strong]",
)
@click.option(
    "--jobs", type=click.IntRange(1, 256), help="Processes for a sweep. [default: all cores if it is large]"
)
@report_option
@json_option
def command(
    model: str,
    changes: dict[str, float],
    operating_point: str | None,
    axes: list[tuple[str, Floats]],
    near_hz: float | None,
    device: str | None,
    jobs: int | None,
    out: Path | None,
    as_json: bool,
    **line: float | None,
) -> None:
    """Eigenvalues, participation and sweeps of a model or network.

    MODEL is a built-in device or network, a device file (.toml or .py), a network file (.toml), or a MATPOWER
    case (.m, or a folder of CSV tables). A device is on a stiff source unless --scr is given. The exit status
    is 1 if the system is unstable with the parameters as set.
    """
    given = {name: value for name, value in line.items() if value is not None}
    system = load_system(model, device)
    if given and not isinstance(system, OnGrid):
        raise InputError(
            f"{system.name} has a grid of its own, so --scr and the other grid options do not apply"
        )
    system = system.with_parameters(**(changes | given))
    if operating_point:
        system = _dispatched(system, operating_point)
    study = ModalStudy(system, near_hz)
    text: list[str | Table] = [study.headline, _mode_table(study), *lines(study.facts())]
    sweep = _sweep(system, axes, jobs) if axes else None
    payload = study.to_dict() | (sweep_dict(sweep) if sweep else {})
    if not as_json:
        levers = (f"{name} {shift.real:+.2g}" for name, shift in study.levers()[:5])
        text += [
            f"Raising a parameter by 1 % moves the mode's real part by: {', '.join(levers)} 1/s",
            *(sweep_lines(sweep) if sweep else []),
        ]
    if out or not as_json:
        from harness.stability.modes_report import render_modes

        save(out, f"modes-{system.name}", payload, render_modes(study, sweep))
    finish(payload, as_json, *text, verdict="pass" if study.stable else "fail")
