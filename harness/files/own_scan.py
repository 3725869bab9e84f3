"""A scan as CSV or MATLAB, with all that its verdict rests on, so that it comes back unchanged."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.frequency.response import ELEMENTS, OperatingPoint, Response
from analysis.rating import Rating
from harness.configuration.toml_file import validate
from harness.files import limits
from harness.files.csv_layout import find_layout, read_columns
from harness.files.spreadsheet import as_typed, csv_text
from harness.files.waveforms import damage_reported
from harness.storage.json_text import CONVENTIONS

VERSION_KEY = "gridbench_scan_format"
FORMAT_VERSION = 2
_ENTRIES = ("Ydd", "Ydq", "Yqd", "Yqq")
_COVARIANCES = [f"cov_{row}_{column}" for row in _ENTRIES for column in _ENTRIES]
_POINT = ("v_pu", "p_pu", "q_pu")
_MOST_VARIANTS = 100
_NUMERIC_HEADING = re.compile(
    rf"\w+_(?:re|im|pu|hz|base_va?)|degrees_of_freedom|variants|virtual|sensors_included|{VERSION_KEY}"
)

Columns = dict[str, Floats]


class OwnScan(NamedTuple):
    response: Response
    rating: Rating
    virtual: bool
    # Whether the sensors' tolerances were stated, and so are among the variants.
    sensors_included: bool


def _split(names: list[str], matrices: Complexes) -> Columns:
    entries = zip(names, matrices.reshape(len(matrices), -1).T, strict=True)
    return {
        f"{name}_{part}": values for name, z in entries for part, values in (("re", z.real), ("im", z.imag))
    }


def _joined(columns: Mapping[str, Floats], names: list[str], size: int) -> Complexes:
    entries = [columns[f"{name}_re".lower()] + 1j * columns[f"{name}_im".lower()] for name in names]
    return np.column_stack(entries).reshape(-1, size, size)


def _columns(scan: OwnScan) -> Columns:
    """One value for each frequency. The Jacobian is there for the reader: it follows from the rest."""
    response, rating, virtual, sensors_included = scan
    ones = np.ones(len(response.frequency_hz))
    columns = {"frequency_hz": response.frequency_hz}
    for element, (row, column) in ELEMENTS.items():
        name = element.replace("/", "_")
        columns |= _split([name], response.jacobian[:, row, column]) | {
            f"{name}_sigma": response.sigma[:, row, column]
        }
    constants = rating.model_dump() | {
        VERSION_KEY: FORMAT_VERSION,
        "degrees_of_freedom": response.degrees_of_freedom,
    }
    constants |= {
        "virtual": virtual,
        "sensors_included": sensors_included,
        "variants": len(response.variants),
    }
    parts = [_state(response, ""), {name: value * ones for name, value in constants.items()}]
    covariance = np.zeros((len(ones), 4, 4), complex) if response.covariance is None else response.covariance
    parts += [_split(_COVARIANCES, covariance)]
    parts += [_state(variant, f"variant{number}_") for number, variant in enumerate(response.variants, 1)]
    return columns | {name: values for part in parts for name, values in part.items()}


def _state(response: Response, prefix: str) -> Columns:
    ones = np.ones(len(response.frequency_hz))
    point = {prefix + name: getattr(response.operating_point, name) * ones for name in _POINT}
    return _split([prefix + name for name in _ENTRIES], response.admittance_pu) | point


def scan_csv(scan: OwnScan, facts: Mapping[str, str]) -> str:
    """Every row is complete in itself, so that none can be dropped with the scan's doubts."""
    columns = _columns(scan)
    texts = {**facts, "doubts": json.dumps(scan.response.doubts), "conventions": CONVENTIONS}
    rows = np.column_stack(list(columns.values())).tolist()
    return csv_text([*columns, *texts], ([*row, *texts.values()] for row in rows))


def matlab_bytes(variables: Mapping[str, Any]) -> bytes:
    import scipy.io

    content = io.BytesIO()
    scipy.io.savemat(content, {**variables, "conventions": CONVENTIONS}, oned_as="column")
    return content.getvalue()


def scan_matlab(scan: OwnScan, facts: Mapping[str, str]) -> bytes:
    """Matrices are 2 x 2 x frequencies, as MATLAB's frd takes them."""
    response, rating, *_ = scan
    matrices = {
        "jacobian": response.jacobian,
        "sigma": response.sigma,
        "admittance_pu": response.admittance_pu,
    }
    return matlab_bytes(
        {
            VERSION_KEY: FORMAT_VERSION,
            "frequency_hz": response.frequency_hz,
            **{name: np.moveaxis(values, 0, -1) for name, values in matrices.items()},
            "operating_point": vars(response.operating_point),
            "rating": rating.model_dump(),
            **facts,
            "doubts": json.dumps(response.doubts),
            "columns": _columns(scan),
        }
    )


def is_own_matlab(path: Path) -> bool:
    """An export is not packed, and opens with its version."""
    with path.open("rb") as file:
        return VERSION_KEY.encode() in file.read(256)


def read_own_scan(path: Path) -> OwnScan:
    with damage_reported(path, "a scan that gridbench exported"):
        columns, doubts = _read_matlab(path) if path.suffix.lower() == ".mat" else _read_csv(path)
        if (version := columns[VERSION_KEY][0]) > FORMAT_VERSION:
            raise InputError(f"{path}: format {version:g} needs a newer gridbench")
        try:
            return _rebuilt(path, columns, tuple(map(str, json.loads(doubts))))
        except KeyError as error:
            raise InputError(f"{path}: the column {error} is missing") from None


def _read_csv(path: Path) -> tuple[Columns, str]:
    layout = find_layout(path, VERSION_KEY)
    headings = [heading.lower() for heading in layout.headings]
    cells = dict(zip(headings, layout.head[layout.rows.first_line - 1], strict=False))
    if "doubts" not in cells:
        raise InputError(f"{path}, line {layout.rows.first_line}: there is no cell for 'doubts'")
    numeric = list(filter(_NUMERIC_HEADING.fullmatch, headings))
    rows = read_columns(layout, numeric, limits.MAX_SCAN_FREQUENCIES)
    return dict(zip(numeric, rows.T, strict=True)), as_typed(cells["doubts"])


def _read_matlab(path: Path) -> tuple[Columns, str]:
    from harness.files.matlab import read_variables

    variables = read_variables(path)
    columns = {name.lower(): np.atleast_1d(row).astype(float) for name, row in variables["columns"].items()}
    return columns, variables["doubts"]


def _rebuilt(path: Path, columns: Columns, doubts: tuple[str, ...]) -> OwnScan:
    frequency_hz = columns["frequency_hz"]
    if frequency_hz[0] <= 0 or np.any(np.diff(frequency_hz) <= 0):
        raise InputError(f"{path}: the frequencies must be positive, and rise from row to row")
    rating = validate(Rating, {name: columns[name][0] for name in Rating.model_fields}, path)
    limits.refuse_over(path, columns["variants"][0], _MOST_VARIANTS, "variants")

    def state(prefix: str, **others: Any) -> Response:
        point = OperatingPoint(*(float(columns[prefix + name][0]) for name in _POINT))
        admittance_pu = _joined(columns, [prefix + name for name in _ENTRIES], 2)
        return Response(rating.f0_hz, frequency_hz, admittance_pu, point, **others)

    covariance = _joined(columns, _COVARIANCES, 4)
    response = state(
        "",
        doubts=doubts,
        covariance=covariance if covariance.any() else None,
        degrees_of_freedom=float(columns["degrees_of_freedom"][0]),
        variants=tuple(state(f"variant{number + 1}_") for number in range(int(columns["variants"][0]))),
    )
    virtual = bool(columns["virtual"][0])
    if columns[VERSION_KEY][0] == 1:
        # It had at most two variants, for drift and distortion, besides those of the sensors.
        return OwnScan(response, rating, virtual, virtual or len(response.variants) > 2)
    return OwnScan(response, rating, virtual, bool(columns["sensors_included"][0]))
