"""Fits the swing equation to a ramp's power, with no more terms than the data ask for."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from analysis.arrays import Floats
from analysis.events.frequency import FrequencyTrace
from analysis.events.power_limit import Mask, short_of_limits
from analysis.events.ramps import Ramp
from analysis.events.swing import Swing
from analysis.events.swing_terms import TERMS, RampData, TermsFit
from analysis.reading import Reading

# A misfit over this share of the response, and over this power, may come from a limit.
_SUSPECT_SHARE, _SUSPECT_PU = 0.004, 0.001
# It does if it falls to this share once what may be limited is left out.
_LIMITED_MISFIT = 0.4
# And if there the power is this share of the response from what the rest of it predicts.
_HELD_BACK_SHARE = 0.1
# A rival's own interval counts up to this many times the best fit's. More comes from a term that is idle.
_RIVAL_WIDTHS = 2.0
_FEWEST_POINTS = 12
_DISTINCT_S, _LIFTED_S = 0.2, 1.0
# With a larger misfit, the search starts again from a machine with this inertia.
_LOST_SHARE, _MACHINE_S = 0.03, 3.0
# With less, the power does not answer the frequency.
LEAST_RESPONSE_PU = 0.01


@dataclass(frozen=True, eq=False)
class SwingFit:
    best: TermsFit
    # With one more term each, which the data neither ask for nor rule out.
    rivals: list[TermsFit]

    @property
    def swing(self) -> Swing:
        return self.best.swing

    @property
    def used(self) -> Mask:
        """False where the device was at a limit."""
        return self.best.data.used

    @property
    def power_pu(self) -> Floats:
        return self.best.data.power(self.swing)

    @property
    def misfit(self) -> float:
        """As a share of the response."""
        return self.best.misfit_pu / max(float(np.ptp(self.best.data.measured_pu)), 1e-9)

    def reading(self, quantity: Callable[[Swing], float]) -> Reading:
        """Its interval holds the rivals' values."""
        best = self.best.reading(quantity)
        for rival in (each.reading(quantity) for each in self.rivals):
            width = min(rival.uncertainty, _RIVAL_WIDTHS * best.uncertainty)
            best = Reading(
                best.value, min(best.low, rival.value - width), max(best.high, rival.value + width)
            )
        return best


def fit_swing(trace: FrequencyTrace, ramps: tuple[Ramp, ...]) -> SwingFit:
    lead_in = ramps[0].lead_in(trace)
    data = RampData(
        trace, float(np.mean(trace.frequency_hz[lead_in])), np.arange(len(trace.time_s)) >= lead_in.start
    )
    found = _selected(_plain(data))
    for used in short_of_limits(trace, ramps):
        if found.misfit < _SUSPECT_SHARE or found.best.misfit_pu < _SUSPECT_PU:
            break
        if used[trace.time_s > ramps[0].start_s.value].sum() >= _FEWEST_POINTS:
            plain = _plain(replace(data, used=used & data.used))
            short_pu = abs(data.power(plain[0].swing) - trace.power_pu.real)[~used].max(initial=0)
            if short_pu > _HELD_BACK_SHARE * np.ptp(data.measured_pu):
                within = _selected(plain)
                found = within if within.misfit < _LIMITED_MISFIT * found.misfit else found
    return found


def _plain(data: RampData) -> list[TermsFit]:
    """It starts from a regression of the power on the frequency, with a light and a heavy device.

    The better comes first, and then as a phasor model. The other is kept if it ends elsewhere, since more
    terms may yet favour it.
    """
    trace = data.trace
    fall = (data.before_hz - trace.frequency_hz) / trace.f0_hz
    columns = np.column_stack([np.ones(len(fall)), fall])
    power_pu, damping_pu = np.linalg.lstsq(columns[data.used], data.measured_pu)[0]
    starts = ({"power_pu": power_pu, "damping_pu": damping_pu, "inertia_s": each} for each in (0.5, 5.0))
    best, other = sorted((data.fit(("plain",), start) for start in starts), key=lambda fit: fit.squares)
    as_phasors = replace(data, is_inductor=False).fit(("plain",), best.swing._asdict())
    is_distinct = abs(best.swing.inertia_s - other.swing.inertia_s) > _DISTINCT_S
    return [best, as_phasors, *[other] * is_distinct]


def _selected(starts: list[TermsFit]) -> SwingFit:
    """Of fits that are as good as each other, one with a negative inertia comes last."""
    fits = [_with_terms(each) for each in starts]
    if min(each.misfit for each in fits) > _LOST_SHARE and fits[0].rivals:
        # A machine's droop is all in its governor, which is far from where a plain fit ends.
        swing = starts[0].swing
        machine = {"power_pu": swing.power_pu, "inertia_s": _MACHINE_S, "governor_pu": swing.damping_pu}
        fits.append(_with_terms(starts[0].data.fit(("plain", "governor", "lag"), machine)))
    if (best := min(fits, key=lambda each: each.best.squares).best).swing.inertia_s < 0 and fits[0].rivals:
        # A strong droop leaves a second minimum just below zero, beside that of a small inertia.
        lifted = best.data.fit(best.terms, best.swing._asdict() | {"inertia_s": _LIFTED_S})
        fits.append(SwingFit(lifted, []))
    fits.sort(key=lambda each: each.best.squares)
    as_good = [each for each in fits if not each.best.is_beaten_by(fits[0].best)]
    found, *others = sorted(as_good, key=lambda each: each.swing.inertia_s < 0)
    return SwingFit(found.best, [*found.rivals, *(each.best for each in others)])


def _with_terms(fit: TermsFit) -> SwingFit:
    if np.ptp(fit.data.measured_pu) < LEAST_RESPONSE_PU:
        return SwingFit(fit, [])
    while rivals := fit.extended():
        if not (better := list(filter(fit.is_beaten_by, rivals))):
            break
        best = min(better, key=lambda each: each.squares)
        as_good = (each for each in better if not each.is_beaten_by(best))
        fit = min(as_good, key=lambda each: (len(each.free), each.squares))
    # The first term taken may only have stood in for later ones, or have been the wrong one of a pair.
    others = [each for each in rivals if len(each.free) <= len(fit.free) and each.squares < fit.squares]
    others = [each for each in others if fit.has_band or not each.has_band]
    if len(fit.free) > len(TERMS["plain"]) + 1:
        others += [each for each in fit.reduced() if not each.is_beaten_by(fit)]
    if others:
        simplest = min(others, key=lambda each: (len(each.free), each.squares))
        fit, rivals = simplest, [fit, *simplest.extended()]
    return SwingFit(fit, [each for each in rivals if not each.is_beaten_by(fit)])
