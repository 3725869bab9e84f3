"""Finds the event in another tool's recording, and has its kind of test assess it."""

from analysis.errors import InputError
from analysis.events.dip_finding import holds_dip, screen_dip
from analysis.events.ramps import NoRamp
from analysis.judging.codes import Code
from analysis.rating import Rating
from analysis.signals.recording import UNSTATED_SENSORS, Recording, SensorTolerances
from harness.assessment.files import ImpedanceInData, of_one_recording, stated_impedance_pu, stated_tolerances
from harness.assessment.result import Result
from sequences.findings import Evidence
from sequences.kind import find_kind


def assess_event(
    recording: Recording,
    rating: Rating,
    code: Code | None = None,
    impedance: ImpedanceInData | None = None,
    tolerances: SensorTolerances = UNSTATED_SENSORS,
) -> Result:
    """`impedance` lay between the device and the source."""
    screen_dip(recording, rating)  # A fault in the wiring or the rating would pass for an event.
    kind = find_kind("dip" if holds_dip(recording, rating) else "rocof").kind
    assert kind.limits
    requirements = code.of_type(kind.limits) if code else []
    details = {}
    if impedance is not None:
        impedance_pu = stated_impedance_pu(impedance, code, requirements)
        details["impedance_pu"] = impedance_pu.real, impedance_pu.imag
    tolerances = stated_tolerances(tolerances, [recording])
    try:
        findings = kind.assess(
            Evidence(recording.name, rating, tolerances, [recording], code, details=details)
        )
    except NoRamp as error:
        raise InputError(
            f"{recording.name} holds no event: the voltage has no dip or swell, and {error}. "
            "For a small jump of the phase or the magnitude, use `gridbench step`"
        ) from error
    if code and not requirements:
        raise InputError(
            f"{recording.name} holds a {kind.title.removesuffix(' test')}, for which {code.name} has no "
            "requirement. Use a campaign's code, such as miso-campaign, or leave out the code"
        )
    return of_one_recording(recording, rating, code, tolerances, kind, findings)
