"""The options of every command that reads other tools' files."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import click

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint
from harness.configuration.toml_file import validate
from harness.files.options import ChannelOptions, TableOptions

_OPTIONS = (
    click.option(
        "--map",
        "mapped",
        multiple=True,
        metavar="ROLE=CHANNEL",
        help="A channel by name or number: va=CH1, vab=U12, ia=5, t=Time, v=CH1,CH2,CH3, i=PART_OF_NAME.",
    ),
    click.option(
        "--scale",
        multiple=True,
        metavar="ROLE=FACTOR",
        help="A factor that is applied in addition to the file's unit: v=200, i=10, ib=-1, t=0.001.",
    ),
    click.option("--flip-current", is_flag=True, help="The file's currents are positive into the device."),
    click.option(
        "--sample-rate", type=float, metavar="HZ", help="Use this rate, not the file's time stamps."
    ),
    click.option(
        "--start", type=float, metavar="S", help="Leave out what comes before this time in the file."
    ),
    click.option("--stop", type=float, metavar="S", help="Leave out what comes after this time in the file."),
    click.option("--header-row", type=int, metavar="N", help="The line of a text file that has the names."),
    click.option("--unit-row", type=int, metavar="N", help="The line of a text file that has the units."),
)


def _pairs(option: str, texts: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        # A comma may also stand within a value, so only one before the next role splits.
        for pair in re.split(r",(?=\s*\w+\s*=)", text):
            role, _, value = (part.strip() for part in pair.partition("="))
            if not value:
                raise InputError(f"{option}: {pair!r} is not of the form ROLE=VALUE")
            if role.lower() in pairs:
                raise InputError(f"{option}: {role} is given twice")
            pairs[role.lower()] = value
    return pairs


def channel_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the channel options, and passes them on as `channels`, a ChannelOptions."""

    @functools.wraps(command)
    def gathered(*arguments: Any, mapped: tuple[str, ...], scale: tuple[str, ...], **others: Any) -> Any:
        given = {
            "map": _pairs("--map", mapped),
            "scale": _pairs("--scale", scale),
            "flip_current": others.pop("flip_current"),
            "sample_rate_hz": others.pop("sample_rate"),
            "start_s": others.pop("start"),
            "stop_s": others.pop("stop"),
            "header_row": others.pop("header_row"),
            "unit_row": others.pop("unit_row"),
        }
        return command(*arguments, channels=validate(ChannelOptions, given, "channel options"), **others)

    for option in reversed(_OPTIONS):
        gathered = option(gathered)
    return gathered


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options of an admittance table, and passes them on as `conventions`, a TableOptions."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **others: Any) -> Any:
        given = {name: others.pop(name) for name in TableOptions.model_fields}
        return command(*arguments, conventions=TableOptions(**given), **others)

    gathered = click.option("--transposed", is_flag=True, help="The table's Ydq is row q, column d.")(
        gathered
    )
    for name, choices, text in (
        ("--units", ("si", "pu"), "The units of an admittance table, if its headings do not give them."),
        ("--q-axis", ("leads", "lags"), "Whether the q axis of an admittance table leads or lags d."),
        (
            "--current",
            ("into", "out"),
            "Whether an admittance table counts current into the equipment or out.",
        ),
    ):
        gathered = click.option(name, type=click.Choice(choices, case_sensitive=False), help=text)(gathered)
    return gathered


def _operating_point(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> OperatingPoint | None:
    if text is None:
        return None
    try:
        v_pu, p_pu, q_pu = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not three numbers, as in 1,0.5,0") from None
    if not (0.5 <= v_pu <= 1.5 and math.hypot(p_pu, q_pu) <= 2):
        raise click.BadParameter(f"{text!r} is not in per unit: V is 0.5 to 1.5, and P and Q are within 2")
    return OperatingPoint(v_pu, p_pu, q_pu)


operating_point_option = click.option(
    "--operating-point",
    metavar="V,P,Q",
    callback=_operating_point,
    help="Where another tool's scan was taken, per unit, with P and Q out of the device.",
)
