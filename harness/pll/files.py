"""Weights files, and tables of gains measured on a bench."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import tomli_w
from pydantic import ConfigDict, PositiveFloat

from analysis.errors import InputError
from analysis.settings import Settings
from controllers.pll.design import (
    FORMAT_VERSION,
    GAIN_LIMITS,
    OTHER_CONVERTER_REMEDY,
    POWER_SCALE_PU,
    Design,
    Row,
    Tuning,
    default_design,
    is_near,
)
from harness.configuration import toml_file

if TYPE_CHECKING:
    from controllers.grid_following.model import GridFollowing

MAX_ROWS = 10_000
MAX_DEVIATION_PU = 0.5


class _Rated(Settings):
    """The keys of [tuning] that decide what the others default to."""

    model_config = ConfigDict(extra="ignore")
    peak_voltage_v: PositiveFloat | None = None
    s_base_va: PositiveFloat | None = None
    power_scale_w: PositiveFloat | None = None


def load_design(path: str | Path | None = None, converter: Design | None = None) -> Design:
    """A weights file, or else the built-in weights. What a file leaves out is that of `converter`.

    Without one it is built in, and is scaled per unit if the file gives `s_base_va`. A file of version 1
    could not state its rated power or its sample rate, so it never takes them from `converter`.
    """
    if path is None:
        return converter or default_design()
    table = toml_file.read_table(Path(path))
    version = table.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: format {version} needs a newer gridbench")
    if not table.keys() - {"format_version", "made_by"}:
        raise InputError(f"{path}: holds no [tuning] and no weights")
    if version == 1:
        converter = None
    built_in = converter or default_design()
    if isinstance(given := table.setdefault("tuning", {}), dict):
        rated = toml_file.validate(_Rated, given, path, "tuning")
        built_in_v = built_in.tuning.peak_voltage_v
        peak_v = rated.peak_voltage_v or built_in_v
        if rated.s_base_va:
            left_out = built_in.tuning.values_for(peak_v, rated.s_base_va)
        elif version != 1 and not is_near(peak_v, built_in_v) and not given.keys() >= set(GAIN_LIMITS):
            raise InputError(
                f"{path}: peak_voltage_v is {peak_v:g}, and the gains that it leaves out are for "
                f"{built_in_v:g}: give s_base_va too, so that they are scaled"
            )
        else:
            left_out = built_in.tuning.model_dump()
            if rated.power_scale_w and not converter:
                left_out["s_base_va"] = rated.power_scale_w / POWER_SCALE_PU
        # Version 1 had no stored limit.
        table["tuning"] = left_out | ({"memory": "network"} if version == 1 else {}) | given
    networks = {"offline": built_in.offline, "online": built_in.online}
    design = toml_file.validate(Design, networks | table, path)
    return design.model_copy(update={"format_version": FORMAT_VERSION})


def load_for_device(path: Path | None, device: str) -> tuple["GridFollowing", Design]:
    """A device, and weights that suit it: a file's, or else the built-in ones scaled to it."""
    from controllers.grid_following.model import GridFollowing
    from harness.configuration.device_file import load_device

    model = load_device(device)
    if not isinstance(model, GridFollowing):
        raise InputError(f'{device} is not a converter with model = "gfl-sampled", such as gfl-paper')
    built_in = default_design().for_converter(model.rating, model.parameters.sample_hz)
    design = load_design(path, built_in)
    own, wanted = design.tuning, built_in.tuning
    if own.sample_hz != wanted.sample_hz or not own.suits(model.rating):
        raise InputError(
            f"{path} is for {own.converter}, and {device} is for {wanted.converter}. "
            f"Is --device the right one? {OTHER_CONVERTER_REMEDY}"
        )
    return model, design


def design_text(design: Design) -> str:
    table = design.model_dump()
    networks = [
        f"{name} = [\n" + "".join(f"    {list(neuron)},\n" for neuron in table.pop(name)) + "]\n"
        for name in ("offline", "online")
    ]
    tuning = tomli_w.dumps({"tuning": table.pop("tuning")})
    note = "# A row is a hidden neuron: from power, sag and bias, then to kp and ki.\n"
    return "\n".join([tomli_w.dumps(table), note + "".join(networks), tuning])


def read_rows(path: Path, tuning: Tuning) -> list[Row]:
    from harness.files import limits
    from harness.files.csv_layout import find_layout, read_columns

    limits.check_file(path, small=True)
    rows = [Row(*values) for values in read_columns(find_layout(path), Row._fields, MAX_ROWS).tolist()]
    most_w = 2 * tuning.power_scale_w
    for number, row in enumerate(rows, 1):
        ranges = {
            "power_w": (-most_w, most_w),
            "voltage_deviation_pu": (-MAX_DEVIATION_PU, MAX_DEVIATION_PU),
            "kp": (tuning.kp_min, tuning.kp_max),
            "ki": (tuning.ki_min, tuning.ki_max),
        }
        for (name, (low, high)), value in zip(ranges.items(), row, strict=True):
            if not (low <= value <= high or math.isclose(value, low) or math.isclose(value, high)):
                raise InputError(f"{path}, row {number}: {name} is {value:g}, outside {low:g} to {high:g}")
    if max(abs(row.power_w) for row in rows) < tuning.power_scale_w / 100:
        raise InputError(f"{path}: every power_w is under {tuning.power_scale_w / 100:g} W; are they in kW?")
    return rows
