"""A response against a code's envelope: the margin, its uncertainty and the verdict."""

from dataclasses import replace
from itertools import takewhile

from analysis.frequency.interpolation import HIDDEN_DAMPING
from analysis.frequency.response import OperatingPoint, Response
from analysis.judging.checks import Check, Verdict
from analysis.judging.codes import Requirement
from analysis.judging.jump_limits import JumpRequirement
from analysis.judging.margin_curve import MarginCurve, margin_curve, required_envelope

DISPATCH_TOLERANCE_PU = 0.05
VOLTAGE_TOLERANCE_PU = 0.1
# The share of the band, in log frequency, over which the response may have the wrong sign.
MOST_WRONG_SIGN = 0.5
# The damping ratio of the notch that a pass has to rule out: in a file, and where we choose the tones.
FILE_NOTCH, BENCH_NOTCH = HIDDEN_DAMPING, 0.01
_NOTCHES = (FILE_NOTCH, 0.03, 0.02, BENCH_NOTCH, 0.005, 0.002, 0.001)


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


def obstacles(response: Response, requirement: JumpRequirement) -> list[str]:
    """Why this response can neither pass nor fail, whatever its margin."""
    found = [*response.doubts, *dispatch_doubts(response.operating_point, requirement)]
    (start_hz, stop_hz), tones_hz = required_envelope(requirement).band_hz, response.frequency_hz
    if tones_hz[0] > start_hz or tones_hz[-1] < stop_hz:
        found.append(
            f"the tones, {tones_hz[0]:g} to {tones_hz[-1]:g} Hz, do not cover the band, "
            f"{start_hz:.3g} to {stop_hz:.3g} Hz"
        )
    return found


def decide(curve: MarginCurve) -> tuple[Verdict, str]:
    margin_db, lowest_db = curve.margin_db(), curve.margin_db(-1)
    worst, weakest = margin_db.argmin(), lowest_db.argmin()
    where = f"at {curve.frequency_hz[worst]:.3g} Hz"
    if curve.margin_db(1).min() < 0:
        return "fail", f"{-margin_db[worst]:.2f} dB under the envelope {where}"
    least, share, most = (curve.wrong_sign_share(side) for side in (-1, 0, 1))
    wrong_sign = "the phase is more than 90 degrees from a voltage source's 180 over"
    if least > MOST_WRONG_SIGN:
        return "fail", f"{wrong_sign} {share:.0%} of the band, and the limit is {MOST_WRONG_SIGN:.0%}"
    if most > MOST_WRONG_SIGN:
        return "inconclusive", (
            f"{wrong_sign} {least:.0%} to {most:.0%} of the band, which is too close to the limit of "
            f"{MOST_WRONG_SIGN:.0%} to decide"
        )
    if lowest_db[weakest] > 0:
        return "pass", f"at least {margin_db[worst]:.2f} dB over the envelope, which is closest {where}"
    if curve.hidden[weakest] > 3 * curve.measured[weakest]:
        return "inconclusive", (
            f"the tones around {curve.frequency_hz[weakest]:.3g} Hz are too far apart, or too noisy, to rule "
            f"out a dip under the envelope with {100 * curve.damping:g} % damping: add tones there, or "
            "record for longer"
        )
    return "inconclusive", f"the margin of {margin_db[worst]:+.2f} dB {where} is within its uncertainty"


def _sharpest_notch(curve: MarginCurve) -> float:
    """The least damping ratio at which no notch that the tones allow reaches the envelope."""
    sharper = (damping for damping in _NOTCHES if damping < curve.damping)
    ruled_out = takewhile(lambda damping: curve.allowing_for(damping).margin_db(-1).min() > 0, sharper)
    return min(ruled_out, default=curve.damping)


def judge_response(
    response: Response, code_name: str, requirement: JumpRequirement, notch: float = FILE_NOTCH
) -> Check:
    """`response` is the device's own, at its terminals. The code's test impedance is added here."""
    curve, in_the_way = margin_curve(response, requirement, notch), obstacles(response, requirement)
    if curve is None:
        return undecided_scan(code_name, requirement, "; ".join(in_the_way))
    verdict: Verdict
    verdict, reason = ("inconclusive", "; ".join(in_the_way)) if in_the_way else decide(curve)
    margins_db = curve.margin_db()
    margin_db, worst_hz = float(margins_db.min()), float(curve.frequency_hz[margins_db.argmin()])
    # Towards the envelope, which is the side that decides.
    uncertainty_db = abs(float(curve.margin_db(-1 if margin_db >= 0 else 1).min()) - margin_db)
    sharpest = _sharpest_notch(curve) if verdict == "pass" else None
    if sharpest:
        reason += f"; the tones rule out a notch with {100 * sharpest:g} % damping or more"
    least = float(curve.envelope.magnitude(curve.frequency_hz)[margins_db.argmin()])
    low, value, high = (least * 10 ** (float(curve.margin_db(side).min()) / 20) for side in (-1, 0, 1))
    return replace(
        undecided_scan(code_name, requirement, reason),
        verdict=verdict,
        margin_db=margin_db,
        worst_hz=worst_hz,
        uncertainty_db=uncertainty_db,
        repeatability_db=curve.repeatability_db,
        notch_damping=sharpest,
        quantity=f"|{requirement.element}| at {worst_hz:.3g} Hz",
        value=value,
        low=low,
        high=high,
        at_least=least,
        unit="pu/rad" if requirement.element == "P/theta" else "pu/pu",
    )


def undecided_scan(code_name: str, requirement: JumpRequirement, reason: str) -> Check:
    check = Check(code_name, requirement.element, "frequency", "inconclusive", None, None, reason)
    return replace(check, requirement=requirement.title("scan"), clause=requirement.clause)
