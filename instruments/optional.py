"""Members that a driver may have, beyond those of its roles."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeGuard, TypeVar

from analysis.stimuli.repertoire import STIMULI_ONLY, Repertoire
from instruments.synthesiser import Synthesiser

Members = TypeVar("Members")


class HasNotes(Protocol):
    @property
    def report_notes(self) -> str | Sequence[str]:
        """Sentences for `bench check` and the report, read once it is connected."""


class HasNameplate(Protocol):
    @property
    def nameplate(self) -> Mapping[str, str]:
        """Of a device, once connected: its `make`, `model`, `serial_number` and `firmware`."""


class SlowToSwitchOff(Protocol):
    @property
    def patience_s(self) -> float:
        """How long switching off may take before there is an alarm."""


class HasActiveRange(Protocol):
    @property
    def active_range_pu(self) -> tuple[float, float] | None:
        """Of a device: the lowest and highest power reference. It may be None until it is connected."""


class HasStartDelay(Protocol):
    @property
    def start_delay_s(self) -> float:
        """Of a device: its reconnection timer."""


class HasRepertoire(Protocol):
    @property
    def repertoire(self) -> Repertoire:
        """Of a waveform: what it plays beyond a Stimulus, from the bench file alone."""


class MayRunFree(Protocol):
    @property
    def free_running(self) -> Synthesiser | None:
        """Of a waveform: what has to be paced, while it runs on a clock that is not the inputs'."""


def lacking(driver: object, protocol: Callable[..., object]) -> list[str]:
    """By name alone. `isinstance` would read properties, which may need the connection."""
    return sorted({name for name in dir(protocol) if not name.startswith("_")}.difference(dir(driver)))


def has(driver: object, protocol: Callable[..., Members]) -> TypeGuard[Members]:
    return not lacking(driver, protocol)


def patience_s(driver: object) -> float:
    return driver.patience_s if has(driver, SlowToSwitchOff) else 0.0


def active_range_pu(device: object) -> tuple[float, float]:
    known = device.active_range_pu if has(device, HasActiveRange) else None
    return known or (-math.inf, math.inf)


def repertoire_of(waveform: object) -> Repertoire:
    return waveform.repertoire if has(waveform, HasRepertoire) else STIMULI_ONLY
