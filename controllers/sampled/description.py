"""What a controller says about itself, whatever its interface."""

from dataclasses import dataclass

Value = bool | int | float | str


class ControllerFailed(Exception):
    """The controller crashed, hung, gave NaN or reported an error. The message is one line."""


@dataclass(frozen=True)
class ControllerPort:
    """An input or an output. The unit is free text, and may be wrong."""

    name: str
    width: int = 1
    unit: str = ""
    about: str = ""


@dataclass(frozen=True)
class Tunable:
    """A parameter. One with no default has to be given."""

    name: str
    kind: type[Value] = float
    default: Value | None = None
    least: float | None = None
    most: float | None = None
    unit: str = ""
    about: str = ""


@dataclass(frozen=True)
class Description:
    interface: str
    name: str
    version: str
    # None if only the device file can give it.
    sample_time_s: float | None
    inputs: tuple[ControllerPort, ...]
    outputs: tuple[ControllerPort, ...]
    parameters: tuple[Tunable, ...]
    # Whether the host may call it at another sample time.
    takes_any_sample_time: bool = True


def one_line(text: bytes | str | None) -> str:
    """Of text from a controller, which may be long, or in any encoding."""
    decoded = text.decode(errors="replace") if isinstance(text, bytes) else text or ""
    return " ".join("".join(each if each.isprintable() else " " for each in decoded[:300]).split())
