"""Weights files, and tables of gains measured on a bench."""

import math
from pathlib import Path

import tomli_w

from analysis.errors import InputError
from controllers.pll.design import FORMAT_VERSION, Design, Row, Tuning, default_design
from harness import toml_file

MAX_ROWS = 10_000
MAX_DEVIATION_PU = 0.5


def load_design(path: str | Path | None = None) -> Design:
    """A weights file, or else the built-in weights. A network that it leaves out is the built-in one."""
    if path is None:
        return default_design()
    table = toml_file.read_table(Path(path))
    version = table.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: format {version} needs a newer gridbench")
    design = toml_file.validate(Design, table, path)
    if not design.model_fields_set & {"tuning", "offline", "online"}:
        raise InputError(f"{path}: holds no [tuning] and no weights")
    missing = {"offline", "online"} - design.model_fields_set
    return design.model_copy(update={name: getattr(default_design(), name) for name in missing})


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
