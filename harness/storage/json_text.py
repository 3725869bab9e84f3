"""Results as strict JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

CONVENTIONS = (
    "Amplitude-invariant Park transform; q leads d; d on the mean terminal voltage; current positive out of "
    "the device; -I = Y V; Jacobian rows (P, Q), columns (V, theta); per unit on the device's rating; "
    "frequencies in the dq frame; a complex number is [re, im]."
)


def plain(value: Any) -> Any:
    """Arrays become lists, a complex number [re, im], and NaN or infinity null."""
    if type(value) is float:  # nearly all values, so they come first
        return value if math.isfinite(value) else None
    if value is None or type(value) in (str, int, bool):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    match value:
        case Mapping():
            return {str(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case complex():
            return [plain(value.real), plain(value.imag)]
        case float() if not math.isfinite(value):
            return None
        case PurePath():
            return str(value)
    return value


def to_json(value: Any, indent: int | None = None) -> str:
    """What JSON has no form for, such as a date that a user's step returns, becomes text."""
    return json.dumps(plain(value), indent=indent, default=str)
