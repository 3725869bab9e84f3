"""A scan as a frequency response of python-control."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from analysis.errors import InputError
from analysis.frequency.response import Response
from harness.configuration.toml_file import suggestion

_SIGNALS = {"jacobian": (["V", "theta"], ["P", "Q"]), "admittance": (["vd", "vq"], ["id_in", "iq_in"])}


def to_control(responses: Mapping[str, Response], scan: str | None = None, quantity: str = "jacobian") -> Any:
    """A FrequencyResponseData in per unit and rad/s. `scan` may be left out when there is only one."""
    if quantity not in _SIGNALS:
        raise InputError(f"no quantity {quantity!r}. {suggestion(quantity, _SIGNALS)}")
    if scan is None and len(responses) == 1:
        (scan,) = responses
    if scan is None or scan not in responses:
        raise InputError(
            f"name one of the result's scans: {', '.join(map(repr, responses)) or 'it has none'}"
        )
    try:
        import control
    except ModuleNotFoundError as error:
        raise InputError(
            'this needs python-control. In the gridbench folder, run: pip install ".[formats]"'
        ) from error
    response, (inputs, outputs) = responses[scan], _SIGNALS[quantity]
    matrices = response.jacobian if quantity == "jacobian" else response.admittance_pu
    return control.frd(
        np.moveaxis(matrices, 0, -1), 2 * np.pi * response.frequency_hz, inputs=inputs, outputs=outputs
    )
