"""An element against its envelope at every frequency of the band, with all that could move it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.frequency.interpolation import FEWEST_TONES, HIDDEN_DAMPING, SIGMAS
from analysis.frequency.response import ELEMENTS, Response
from analysis.judging.envelope import Envelope, envelope_of
from analysis.judging.jump_limits import JumpRequirement

_POINTS = 300
_FLOOR = 1e-5  # -100 dB stands for nothing at all


def _db(ratio: Floats) -> Floats:
    return 20 * np.log10(np.clip(ratio, _FLOOR, 1 / _FLOOR))


def required_envelope(requirement: JumpRequirement) -> Envelope:
    envelope = envelope_of(requirement)
    if envelope is None:
        raise InputError(f"the {requirement.element} requirement has no peak_pu, and so no envelope")
    return envelope


@dataclass(frozen=True, eq=False)
class MarginCurve:
    """The element behind the code's impedance, on a fine grid over the part of the band that has tones."""

    envelope: Envelope
    # At the terminals, and at its tones.
    scan: Response
    # Behind the impedance: as measured at a tone, and from the fitted model elsewhere.
    fine: Response
    # Of the sharpest notch that `hidden` allows for, at the terminals.
    damping: float

    def allowing_for(self, damping: float) -> Self:
        return replace(self, damping=damping)

    @property
    def frequency_hz(self) -> Floats:
        return self.fine.frequency_hz

    def _element(self, matrices: np.ndarray) -> np.ndarray:
        return matrices[..., *ELEMENTS[self.envelope.element]]

    @cached_property
    def value(self) -> Complexes:
        return self._element(self.fine.jacobian)

    @cached_property
    def _variances(self) -> tuple[Floats, Floats]:
        """From noise, and from the sensors. Only the part of an error along the value changes its size."""
        along = (self._element(self.fine.systematic_shifts) * np.exp(-1j * np.angle(self.value))).real
        return self._element(self.fine.noise_sigma) ** 2 / 2, (along**2).sum(axis=0)

    @property
    def noise_share(self) -> Floats:
        """The share of the variance behind `measured` that is noise."""
        noise, sensors = self._variances
        return noise / np.maximum(noise + sensors, 1e-100)

    @cached_property
    def _factor(self) -> Floats:
        return self.fine.coverage_factor(np.ones(1), self.noise_share.max(keepdims=True))

    @cached_property
    def measured(self) -> Floats:
        """The expanded uncertainty of the magnitude, from noise and sensors."""
        return np.sqrt(np.add(*self._variances)) * self._factor

    @cached_property
    def hidden(self) -> Floats:
        """The most that a notch or a resonance which the model lacks could add to that."""
        between = ~np.isin(self.frequency_hz, self.scan.frequency_hz)
        if len(self.scan.frequency_hz) < FEWEST_TONES:
            return between / _FLOOR
        doubt = self.scan.interpolant.doubt(self.frequency_hz, self.damping)
        slopes = self.fine.slopes(self.envelope.element)
        shift, variance = doubt.seen_through(slopes)
        linear = abs(shift) + SIGMAS * np.sqrt(variance / 2)
        # Behind an impedance a dip grows faster than its cause, so the likeliest cause is put in exactly.
        size = linear * np.exp(1j * np.angle(self.value)) / np.maximum(variance, 1e-100)
        cause = (doubt.covariance @ (slopes.conj() * size[:, None])[:, :, None]).reshape(-1, 2, 2)
        moved = (replace(self.fine, admittance_pu=self.fine.admittance_pu + side * cause) for side in (-1, 1))
        exact = [abs(self._element(each.jacobian) - self.value) for each in moved]
        hidden: Floats = np.max([linear, *exact], axis=0) * between
        return hidden

    def margin_db(self, side: int = 0) -> Floats:
        """As estimated (0), or at the bottom (-1) or top (1) of the uncertainty."""
        magnitude = abs(self.value) + (side * (self.measured + self.hidden) if side else 0)
        return _db(magnitude / self.envelope.magnitude(self.frequency_hz))

    @property
    def repeatability_db(self) -> float:
        """How much lower noise alone could make the least margin."""
        magnitude = abs(self.value) - np.sqrt(self._variances[0]) * self._factor
        return float(
            self.margin_db().min() - _db(magnitude / self.envelope.magnitude(self.frequency_hz)).min()
        )

    def _real_part(self, response: Response, side: int) -> Floats:
        """As estimated (0), or at the bottom (-1) or top (1) of what noise and sensors leave open."""
        sensors = (self._element(response.systematic_shifts).real ** 2).sum(axis=0)
        variance = self._element(response.noise_sigma) ** 2 / 2 + sensors
        real: Floats = self._element(response.jacobian).real + side * self._factor * np.sqrt(variance)
        return real

    @cached_property
    def _at_terminals(self) -> Response:
        return self.fine.behind(0j)

    def wrong_sign_share(self, side: int = 0) -> float:
        """How much of the band, in log frequency, has a positive real part at the terminals or behind.

        Behind an impedance, a stiff device of either sign has the impedance's phase.
        """
        widths = np.gradient(np.log(self.frequency_hz))
        wrong = np.array([self._real_part(each, side) > 0 for each in (self.fine, self._at_terminals)])
        return float((wrong @ widths).max() / widths.sum())


def margin_curve(
    response: Response, requirement: JumpRequirement, damping: float = HIDDEN_DAMPING
) -> MarginCurve | None:
    """None when no part of the band lies among the tones."""
    envelope, tones_hz = required_envelope(requirement), response.frequency_hz
    start_hz, stop_hz = max(envelope.band_hz[0], tones_hz[0]), min(envelope.band_hz[1], tones_hz[-1])
    if start_hz > stop_hz:
        return None
    grid_hz = np.r_[
        np.geomspace(start_hz, stop_hz, _POINTS),
        envelope.crossover_hz or start_hz,
        tones_hz,
        (tones_hz[1:] + tones_hz[:-1]) / 2,
        response.interpolant.landmarks_hz,
    ]
    fine = response.at(np.unique(np.clip(grid_hz, start_hz, stop_hz)))
    return MarginCurve(envelope, response, fine.behind(requirement.impedance_pu), damping)
