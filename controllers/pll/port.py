"""What the converter needs of a PLL, be it floating point, the twin or the emulated firmware."""

from typing import Any, NamedTuple, Protocol


class PllOutput(NamedTuple):
    angle_rad: float  # for this sample
    injection_a: complex  # in the PLL's frame
    tone_hz: float  # of the injection in that frame, or zero
    uq_v: float
    kp: float
    ki: float


class Pll(Protocol):
    @property
    def state(self) -> Any: ...

    @property
    def step(self) -> Any:
        """step(state, v, i) -> PllOutput, for space vectors in V and A. It is compiled by numba."""

    @property
    def updates(self) -> int:
        """How often the online network has learnt."""

    def align(self, angle_rad: float) -> None:
        """Puts it in lock at this angle and the rated frequency."""

    def inject(self, tone_hz: float, amplitude_a: float) -> None:
        """The tone is in the PLL's frame, and signed: 65 Hz is 115 Hz on a 50 Hz grid."""
