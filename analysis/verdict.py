"""A response against a code's envelope: the margin, its uncertainty and the verdict."""

from dataclasses import dataclass, replace

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.checks import Check, Verdict
from analysis.codes import Requirement
from analysis.envelope import Envelope, envelope_of
from analysis.errors import InputError
from analysis.interpolation import gentle_trend, interpolate, interpolation_weights
from analysis.rational import Rational
from analysis.response import ELEMENTS, OperatingPoint, Response

DISPATCH_TOLERANCE_PU = 0.05
VOLTAGE_TOLERANCE_PU = 0.1
_POINTS = 400
# Shares of the band, in log frequency, over which the response may have the wrong sign.
_WRONG_SIGN_PASSES, _WRONG_SIGN_FAILS = 0.5, 0.75
_FLOOR = 1e-5  # -100 dB stands for nothing at all


def _db(ratio: Floats) -> Floats:
    return 20 * np.log10(np.clip(ratio, _FLOOR, 1 / _FLOOR))


@dataclass(frozen=True, eq=False)
class MarginCurve:
    """The element behind the code's impedance, on a fine grid over the part of the band that has tones."""

    envelope: Envelope
    frequency_hz: Floats
    value: Complexes
    # The expanded uncertainty of the magnitude: from noise and sensors, and from the gaps between tones.
    measured: Floats
    hidden: Floats
    # The share of the variance behind `measured` that is noise.
    noise_share: Floats
    # The element with no impedance. Behind one, a stiff device of either sign has the impedance's phase.
    at_terminals: Complexes

    def margin_db(self, side: int = 0) -> Floats:
        """As estimated (0), or at the bottom (-1) or top (1) of the uncertainty."""
        magnitude = abs(self.value) + (side * (self.measured + self.hidden) if side else 0)
        return _db(magnitude / self.envelope.magnitude(self.frequency_hz))

    def wrong_sign_share(self, *, surely: bool) -> float:
        """How much of the band, in log frequency, has a positive real part at the terminals or behind."""
        doubt = (self.measured + self.hidden) / np.maximum(abs(self.value), 1e-100) if surely else 0
        widths = np.gradient(np.log(self.frequency_hz))
        wrong = np.cos(np.angle([self.value, self.at_terminals])) > doubt
        return float((wrong @ widths).max() / widths.sum())


def _envelope(requirement: Requirement) -> Envelope:
    envelope = envelope_of(requirement)
    if envelope is None:
        raise InputError(f"the {requirement.element} requirement has no peak_pu, and so no envelope")
    return envelope


def _curve(
    response: Response, requirement: Requirement, grid_hz: Floats, trend: Rational | None
) -> MarginCurve:
    # At the terminals, since the code's impedance makes a notch several times narrower.
    row, column = ELEMENTS[requirement.element]
    interpolated = interpolate(response, grid_hz, trend)
    at_terminals = interpolated[0].jacobian[:, row, column]
    value, dip, peak = (
        each.behind(requirement.impedance_pu).jacobian[:, row, column] for each in interpolated
    )
    referred, weights = (
        response.behind(requirement.impedance_pu),
        interpolation_weights(response.frequency_hz, grid_hz),
    )
    # Only the part of an error that lies along the value changes the magnitude.
    noise = weights**2 @ referred.noise_sigma[:, row, column] ** 2 / 2
    shifts = referred.systematic_shifts[:, :, row, column] @ weights.T
    variance = noise + ((shifts * np.exp(-1j * np.angle(value))).real ** 2).sum(axis=0)
    noise_share = noise / np.maximum(variance, 1e-100)
    measured = np.sqrt(variance) * referred.coverage_factor(np.ones(1), noise_share.max(keepdims=True))
    hidden = np.maximum(abs(dip - value), abs(peak - value))
    return MarginCurve(_envelope(requirement), grid_hz, value, measured, hidden, noise_share, at_terminals)


def margin_curve(response: Response, requirement: Requirement) -> MarginCurve | None:
    """None when no part of the band lies among the tones."""
    envelope, tones_hz = _envelope(requirement), response.frequency_hz
    start_hz, stop_hz = max(envelope.band_hz[0], tones_hz[0]), min(envelope.band_hz[1], tones_hz[-1])
    if start_hz > stop_hz:
        return None
    knots_hz = np.append(tones_hz, envelope.crossover_hz or start_hz)
    grid_hz = np.append(np.geomspace(start_hz, stop_hz, _POINTS), knots_hz)
    grid_hz = np.unique(np.clip(grid_hz, start_hz, stop_hz))

    curve = _curve(response, requirement, grid_hz, None)
    # The fit is slow, so it is made only when the gaps between tones are all that stands in the way.
    if curve.margin_db(-1).min() <= 0 < replace(curve, hidden=0 * curve.hidden).margin_db(-1).min():
        trend = gentle_trend(response)
        fitted = _curve(response, requirement, grid_hz, trend)
        return max(curve, fitted, key=lambda each: each.margin_db(-1).min())
    return curve


def dispatch_doubts(point: OperatingPoint, requirement: Requirement) -> list[str]:
    """Empty when the terminals were near the rated voltage, and at the code's dispatch."""
    if abs(point.v_pu - 1) > VOLTAGE_TOLERANCE_PU:
        return [
            f"the voltage was {point.v_pu:.2f} pu, more than {VOLTAGE_TOLERANCE_PU:g} pu from rated "
            "(is the voltage base right?)"
        ]
    if max(abs(point.p_pu - requirement.p_pu), abs(point.q_pu - requirement.q_pu)) <= DISPATCH_TOLERANCE_PU:
        return []
    backwards = abs(point.p_pu + requirement.p_pu) < DISPATCH_TOLERANCE_PU < abs(requirement.p_pu)
    return [
        f"the dispatch was P = {point.p_pu:z.2f}, Q = {point.q_pu:z.2f} pu, and the code asks for "
        f"P = {requirement.p_pu:g}, Q = {requirement.q_pu:g} within {DISPATCH_TOLERANCE_PU:g} pu"
        + (" (is the current measured into the device?)" if backwards else "")
    ]


def obstacles(response: Response, requirement: Requirement) -> list[str]:
    """Why this response can neither pass nor fail, whatever its margin."""
    found = [*response.doubts, *dispatch_doubts(response.operating_point, requirement)]
    (start_hz, stop_hz), tones_hz = _envelope(requirement).band_hz, response.frequency_hz
    if tones_hz[0] > start_hz or tones_hz[-1] < stop_hz:
        found.append(
            f"the tones, {tones_hz[0]:g} to {tones_hz[-1]:g} Hz, do not cover the band, "
            f"{start_hz:.3g} to {stop_hz:.3g} Hz"
        )
    return found


def _decide(curve: MarginCurve) -> tuple[Verdict, str]:
    margin_db, lowest_db = curve.margin_db(), curve.margin_db(-1)
    worst, weakest = margin_db.argmin(), lowest_db.argmin()
    where = f"at {curve.frequency_hz[worst]:.3g} Hz"
    if curve.margin_db(1).min() < 0:
        return "fail", f"{-margin_db[worst]:.2f} dB under the envelope {where}"
    wrong_sign = "the phase is more than 90 degrees from a voltage source's 180 over {:.0%} of the band"
    if (share := curve.wrong_sign_share(surely=True)) > _WRONG_SIGN_FAILS:
        return "fail", wrong_sign.format(share)
    if (share := curve.wrong_sign_share(surely=False)) > _WRONG_SIGN_PASSES:
        return "inconclusive", wrong_sign.format(share)
    if lowest_db[weakest] > 0:
        return "pass", f"at least {margin_db[worst]:.2f} dB over the envelope, which is closest {where}"
    if curve.hidden[weakest] > 3 * curve.measured[weakest]:
        return "inconclusive", (
            f"the tones around {curve.frequency_hz[weakest]:.3g} Hz are too far apart, or too noisy, to rule "
            "out a dip under the envelope: add tones there, or record for longer"
        )
    return "inconclusive", f"the margin of {margin_db[worst]:+.2f} dB {where} is within its uncertainty"


def judge_response(response: Response, code_name: str, requirement: Requirement) -> Check:
    """`response` is the device's own, at its terminals. The code's test impedance is added here."""
    curve, in_the_way = margin_curve(response, requirement), obstacles(response, requirement)
    element = requirement.element
    if curve is None:
        return Check(code_name, element, "frequency", "inconclusive", None, None, "; ".join(in_the_way))
    verdict: Verdict
    verdict, reason = ("inconclusive", "; ".join(in_the_way)) if in_the_way else _decide(curve)
    margins_db = curve.margin_db()
    margin_db, worst_hz = float(margins_db.min()), float(curve.frequency_hz[margins_db.argmin()])
    # Towards the envelope, which is the side that decides.
    uncertainty_db = abs(float(curve.margin_db(-1 if margin_db >= 0 else 1).min()) - margin_db)
    return Check(code_name, element, "frequency", verdict, margin_db, worst_hz, reason, uncertainty_db)
