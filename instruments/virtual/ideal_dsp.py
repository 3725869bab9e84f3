"""The simulation bench's DSP: the driver's requests go straight to the twin of the PLL firmware."""

from analysis.rating import Rating
from controllers.pll import protocol
from instruments.dsp.driver import Dsp, DspSettings
from instruments.dsp.link import DspLink
from instruments.limits import Limits
from instruments.virtual.dsp import VirtualDsp

# So quick that no read of the telemetry is cut short.
_SETTINGS = DspSettings(port="the simulation", baud=10**9)


class _DirectLink(DspLink):
    firmware: VirtualDsp

    def _attempt(self, request: bytes, expected: int) -> tuple[int, ...]:
        (reply,) = protocol.FrameReader().feed(self.firmware.answer(request, protocol.FrameReader()))
        return reply


class IdealDsp(Dsp):
    """It can be made with no firmware, to plan with."""

    resources = ()

    def __init__(self, rating: Rating, limits: Limits, firmware: VirtualDsp | None) -> None:
        super().__init__(_SETTINGS, rating, limits)
        self._link = link = _DirectLink(_SETTINGS.port, _SETTINGS.baud, _SETTINGS.timeout_s)
        if firmware:
            link.firmware = firmware
