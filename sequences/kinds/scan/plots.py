"""Bode plots of a scan."""

from collections.abc import Sequence

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.frequency.derived import power_per_frequency
from analysis.frequency.response import ELEMENTS, Response
from analysis.judging.jump_limits import JumpRequirement
from analysis.judging.margin_curve import margin_curve, required_envelope
from sequences.section import Area, Colour, Curve, Panel, Plot

_COLOURS: dict[str, Colour] = {"P/theta": "blue", "Q/V": "green", "P/V": "orange", "Q/theta": "purple"}
_FREQUENCY = "Frequency in the dq frame, Hz"
_FLOOR = 1e-5


def _db(magnitude: Floats) -> Floats:
    return 20 * np.log10(np.maximum(magnitude, _FLOOR))


def _bode(name: str, tones_hz: Floats, value: Complexes, radius: Floats) -> tuple[Curve, Curve]:
    """Magnitude and phase, with bars for the circle that holds the truth 95 % of the time."""
    size, colour = np.maximum(abs(value), _FLOOR), _COLOURS.get(name, "blue")
    share = np.minimum(radius / size, 0.9)
    degrees = np.degrees(np.unwrap(np.angle(value)))
    degrees -= 360 * np.floor((np.median(degrees) + 45) / 360)
    size_bars, angle_bar = (-_db(1 - share), _db(1 + share)), np.degrees(np.arcsin(share))
    return (
        Curve(name, tones_hz, _db(size), marks=True, colour=colour, error=size_bars),
        Curve("", tones_hz, degrees, marks=True, colour=colour, error=(angle_bar, angle_bar)),
    )


def _element(response: Response, element: str) -> tuple[Curve, Curve]:
    at = (slice(None), *ELEMENTS[element])
    return _bode(element, response.frequency_hz, response.jacobian[at], response.expanded[at])


def _column(
    title: str, magnitude: Sequence[Curve | Area], phase: Sequence[Curve | Area], width: float = 1.0
) -> list[Panel]:
    return [
        Panel(_FREQUENCY, "Magnitude, dB", magnitude, title=title, log_x=True, width=width, height=1.5),
        Panel(_FREQUENCY, "Phase, degrees", phase, log_x=True, y_in_degrees=True),
    ]


def _against_envelope(response: Response, code_name: str, requirement: JumpRequirement) -> list[Panel]:
    envelope = required_envelope(requirement)
    size, phase = _element(response.behind(requirement.impedance_pu), requirement.element)
    band_hz = np.geomspace(*envelope.band_hz, 80)
    least_db = _db(envelope.magnitude(band_hz))
    magnitude: list[Curve | Area] = [
        size,
        Curve("", band_hz, least_db, colour="red"),
        Area("Under the envelope", band_hz, None, least_db),
    ]
    if curve := margin_curve(response, requirement):
        worst = int(np.argmin(curve.margin_db()))
        margin_db, top_db = curve.margin_db()[worst], _db(np.abs(curve.value))[worst]
        at_hz, ends_db = curve.frequency_hz[[worst, worst]], np.array([top_db - margin_db, top_db])
        magnitude.append(
            Curve(f"Least margin, {margin_db:+.2f} dB", at_hz, ends_db, line="dashed", colour="black")
        )
    grid = f"SCR {requirement.scr:g}, X/R {requirement.x_over_r:g}" if requirement.scr else ""
    title = f"{code_name} {requirement.title('scan')}, " + (f"behind {grid}" if grid else "at the terminals")
    return _column(title, magnitude, [phase, Area("", band_hz, 90, 270, allowed=True)])


def envelope_plot(response: Response, code_name: str, requirements: Sequence[JumpRequirement]) -> Plot:
    caption = (
        "The magnitude must stay out of the red area. A voltage source's phase lies in the green one. A test "
        "impedance is added by calculation. Error bars are at 95 %, and may be smaller than the marks."
    )
    panels = [panel for each in requirements for panel in _against_envelope(response, code_name, each)]
    return Plot(caption, panels, columns=len(requirements))


def jacobian_plot(response: Response) -> Plot:
    """All four elements at the terminals, and the response to frequency."""
    tones_hz = response.frequency_hz
    sizes, phases = zip(*(_element(response, element) for element in _COLOURS), strict=True)
    radius = response.expanded[:, 0, 1] * response.f0_hz / tones_hz
    size, phase = _bode("", tones_hz, power_per_frequency(response)[0], radius)
    panels = _column("Jacobian at the terminals", sizes, phases, width=1.5) + _column("P/f", [size], [phase])
    return Plot("Per unit of voltage, radians of angle and per unit of frequency.", panels, columns=2)
