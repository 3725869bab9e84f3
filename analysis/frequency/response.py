"""A device's small-signal response at an operating point, and how well it is known."""

import cmath
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.frequency.interpolation import Interpolant

ELEMENTS = {"P/V": (0, 0), "P/theta": (0, 1), "Q/V": (1, 0), "Q/theta": (1, 1)}
CONFIDENCE = 0.95
_IDENTITY = np.eye(2)


@dataclass(frozen=True)
class OperatingPoint:
    v_pu: float
    p_pu: float
    q_pu: float

    @property
    def current_pu(self) -> complex:
        return complex(self.p_pu, -self.q_pu) / self.v_pu

    def moved(self, impedance_pu: complex) -> complex:
        """The voltage on the grid's side of this impedance, in the frame of the present voltage."""
        return self.v_pu - impedance_pu * self.current_pu


@dataclass(frozen=True)
class Quality:
    """What the recordings showed about themselves."""

    grid_frequency_hz: float
    # None when the tones have no common period.
    period_s: float | None
    # The current on the unexcited lines beyond the noise, as a share of that on the tones (both rms).
    distortion: float
    # The part of it that is of odd order, which alone moves the tones.
    odd_distortion: float
    # The worst condition number of the experiments at any tone; 1 is ideal.
    condition: float
    # What the reader should know, though it decides nothing: a tone that was left out, a sensor that is off.
    notes: tuple[str, ...] = ()


def as_matrix(factor: complex) -> Floats:
    """What multiplying d + jq by a complex number does to the column (d, q)."""
    return np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])


def series_impedance(impedance_pu: complex, frequency_hz: Floats, f0_hz: float) -> Complexes:
    """The dq matrix of a resistor and an inductor that make R + jX at f0."""
    slope: Complexes = 1j * frequency_hz.astype(complex) / f0_hz * impedance_pu.imag
    return slope[:, None, None] * _IDENTITY + as_matrix(impedance_pu)


def _sandwiched(left: Complexes, covariance: Complexes, right: Complexes) -> Complexes:
    """The covariance of left @ Y @ right, from that of Y."""
    mixing = np.einsum("...ik,...lj->...ijkl", left, right).reshape(-1, 4, 4)
    mixed: Complexes = mixing @ covariance @ mixing.conj().mT
    return mixed


def _power_terms(point: OperatingPoint) -> tuple[Floats, Floats, Floats]:
    """The Jacobian is offset + left @ Y @ right."""
    v, p, q = point.v_pu, point.p_pu, point.q_pu
    return np.array([[p / v, -q], [q / v, p]]), np.diag([-v, v]), np.diag([1, v])


@dataclass(frozen=True, eq=False)
class Response:
    """The dq admittance, -I = Y V, with d on the mean voltage. Matrices have shape (tones, 2, 2)."""

    f0_hz: float
    frequency_hz: Floats
    admittance_pu: Complexes
    operating_point: OperatingPoint
    # What is wrong with the measurement. While there is any, no check passes or fails.
    doubts: tuple[str, ...] = ()
    # Of the admittance's noise, row by row: (tones, 4, 4). None when the values are taken as exact.
    covariance: Complexes | None = None
    # How many complex values the noise was estimated from.
    degrees_of_freedom: float = 1e6
    # What one standard uncertainty of each systematic error would have turned this response into.
    variants: tuple["Response", ...] = ()
    # The Jacobian's inputs are the magnitude and angle of a source behind this impedance.
    source_impedance_pu: complex = 0j
    quality: Quality | None = None

    @classmethod
    def from_jacobian(
        cls, f0_hz: float, frequency_hz: Floats, jacobian: Complexes, operating_point: OperatingPoint
    ) -> Self:
        offset, left, right = _power_terms(operating_point)
        admittance_pu = np.linalg.inv(left) @ (jacobian - offset) @ np.linalg.inv(right)
        return cls(f0_hz, frequency_hz, admittance_pu, operating_point)

    @cached_property
    def _from_source(self) -> tuple[Complexes, Complexes]:
        """The series impedance, and the terminals' (d, q) voltage for each (V, theta) of the source."""
        series = series_impedance(self.source_impedance_pu, self.frequency_hz, self.f0_hz)
        source_pu = self.operating_point.moved(self.source_impedance_pu)
        polar = as_matrix(source_pu) * [1 / abs(source_pu), 1]
        return series, np.linalg.inv(_IDENTITY + series @ self.admittance_pu) @ polar

    @cached_property
    def _power_per_voltage(self) -> Complexes:
        """The terminals' (P, Q) for each (d, q) of their voltage."""
        offset, left, right = _power_terms(self.operating_point)
        return offset @ np.linalg.inv(right) + left @ self.admittance_pu

    @cached_property
    def jacobian(self) -> Complexes:
        """Rows (P, Q), columns (V, theta)."""
        return self._power_per_voltage @ self._from_source[1]

    @cached_property
    def _sensitivity(self) -> tuple[Complexes, Complexes]:
        """A small change of the admittance moves the Jacobian by left @ change @ right."""
        series, voltage = self._from_source
        feedback = np.linalg.solve(_IDENTITY + series @ self.admittance_pu, series)
        return _power_terms(self.operating_point)[1].astype(
            complex
        ) - self._power_per_voltage @ feedback, voltage

    def slopes(self, element: str) -> Complexes:
        """An element's derivatives by the admittance's entries, row by row: (tones, 4)."""
        (left, right), (row, column) = self._sensitivity, ELEMENTS[element]
        return (left[:, row, :, None] * right[:, None, :, column]).reshape(-1, 4)

    @cached_property
    def noise_covariance(self) -> Complexes:
        """Of the Jacobian, row by row, without the systematic errors."""
        left, right = self._sensitivity
        return _sandwiched(left, self.admittance_covariance, right)

    @property
    def noise_sigma(self) -> Floats:
        """The part of `sigma` that a longer scan would reduce."""
        return np.sqrt(self.noise_covariance.diagonal(axis1=1, axis2=2).real).reshape(-1, 2, 2)

    @cached_property
    def systematic_shifts(self) -> Complexes:
        """How far each variant moves the Jacobian: (variants, tones, 2, 2)."""
        shifts = [variant.jacobian - self.jacobian for variant in self.variants]
        return np.array(shifts, complex).reshape(-1, *self.jacobian.shape)

    @property
    def sigma(self) -> Floats:
        """The standard uncertainty of each element of the Jacobian: the root of the mean of |error|^2."""
        sigma: Floats = np.sqrt(self.noise_sigma**2 + (abs(self.systematic_shifts) ** 2).sum(axis=0))
        return sigma

    @property
    def admittance_covariance(self) -> Complexes:
        """As `covariance`, with zeros for exact values."""
        return (
            np.zeros((len(self.frequency_hz), 4, 4), complex) if self.covariance is None else self.covariance
        )

    @property
    def admittance_sigma(self) -> Floats:
        """As `sigma`, for the admittance."""
        variance = self.admittance_covariance.diagonal(axis1=1, axis2=2).real.reshape(-1, 2, 2).copy()
        for variant in self.variants:
            variance += abs(variant.admittance_pu - self.admittance_pu) ** 2
        return np.sqrt(variance)

    @property
    def expanded(self) -> Floats:
        """The radius of the circle around each element that holds the truth 95 % of the time."""
        variance = np.maximum(self.sigma**2, 1e-100)
        # Noise spreads over the plane, with two degrees of freedom. A gain error keeps to a line, with one.
        flatness = abs((self.systematic_shifts**2).sum(axis=0)) / variance
        return self.sigma * self.coverage_factor(2 / (1 + flatness**2), self.noise_sigma**2 / variance)

    @property
    def accuracy(self) -> Floats:
        """At each tone, the 95 % bound that noise sets on |error| / |Jacobian|, in the Frobenius norm."""
        variance = np.maximum((self.noise_sigma**2).sum(axis=(1, 2)), 1e-100)
        spread = (
            2 * variance**2 / np.maximum((abs(self.noise_covariance) ** 2).sum(axis=(1, 2)), variance**2 / 4)
        )
        size: Floats = np.linalg.norm(self.jacobian, axis=(1, 2))
        bound: Floats = np.sqrt(variance) * self.coverage_factor(spread, np.ones_like(spread)) / size
        return bound

    def coverage_factor(self, dimensions: Floats, noise_share: Floats) -> Floats:
        """From the rms length of an error to its 95 % bound, when this share of its variance is estimated."""
        from scipy.special import fdtri

        freedom = 2 * self.degrees_of_freedom / np.maximum(noise_share, 1e-2) ** 2  # Welch-Satterthwaite
        factor: Floats = np.sqrt(fdtri(dimensions, freedom, CONFIDENCE))
        return factor

    @cached_property
    def interpolant(self) -> Interpolant:
        return Interpolant(self.frequency_hz, self.admittance_pu, self.covariance)

    def at(self, frequency_hz: Floats) -> Self:
        """As measured at a tone, and from the fitted model elsewhere. What the model may miss is left out."""
        model = self.interpolant
        _, rows, tones = np.intersect1d(frequency_hz, self.frequency_hz, return_indices=True)

        def moved(each: Response) -> Response:
            admittance_pu = model.at(frequency_hz, each.admittance_pu)
            admittance_pu[rows] = each.admittance_pu[tones]
            return replace(each, frequency_hz=frequency_hz, admittance_pu=admittance_pu)

        covariance = model.doubt(frequency_hz).covariance
        covariance[rows] = self.admittance_covariance[tones]
        return replace(
            self,
            frequency_hz=frequency_hz,
            admittance_pu=moved(self).admittance_pu,
            covariance=covariance,
            variants=tuple(map(moved, self.variants)),
        )

    def behind(self, impedance_pu: complex) -> Self:
        """With the Jacobian referred to a source behind R + jX. Power stays that of the terminals."""
        variants = tuple(variant.behind(impedance_pu) for variant in self.variants)
        return replace(self, source_impedance_pu=impedance_pu, variants=variants)

    def at_terminals(self, impedance_pu: complex) -> Self:
        """The device's own response, when R + jX lay between it and the recorded voltage."""
        if impedance_pu == 0:
            return self
        terminal_pu = self.operating_point.moved(-impedance_pu)
        power_pu = terminal_pu * self.operating_point.current_pu.conjugate()
        turn = as_matrix(cmath.exp(-1j * cmath.phase(terminal_pu)))
        series = series_impedance(impedance_pu, self.frequency_hz, self.f0_hz)
        left = turn @ np.linalg.inv(_IDENTITY - self.admittance_pu @ series)
        right = np.linalg.inv(_IDENTITY - series @ self.admittance_pu) @ turn.T
        return replace(
            self,
            admittance_pu=left @ self.admittance_pu @ turn.T,
            operating_point=OperatingPoint(abs(terminal_pu), power_pu.real, power_pu.imag),
            covariance=None if self.covariance is None else _sandwiched(left, self.covariance, right),
            variants=tuple(variant.at_terminals(impedance_pu) for variant in self.variants),
        )

    def draws(self, count: int, rng: np.random.Generator) -> list[Self]:
        """Exact responses, scattered as the truth may be. Their spread is any derived quantity's."""
        admittance = np.repeat(self.admittance_pu[None], count, axis=0)
        point = np.tile(_as_array(self.operating_point), (count, 1))
        if self.covariance is not None:
            variances, directions = np.linalg.eigh(self.covariance)
            unit = rng.standard_normal((count, *variances.shape, 2)) @ [1, 1j] / np.sqrt(2)
            noise = directions @ (unit * np.sqrt(np.maximum(variances, 0)))[..., None]
            admittance += noise.reshape(admittance.shape)
        for variant in self.variants:
            size = rng.standard_normal(count)
            admittance += np.multiply.outer(size, variant.admittance_pu - self.admittance_pu)
            point += np.outer(size, _as_array(variant.operating_point) - _as_array(self.operating_point))
        exact = replace(self, covariance=None, variants=())
        return [
            replace(exact, admittance_pu=drawn, operating_point=OperatingPoint(*values.tolist()))
            for drawn, values in zip(admittance, point, strict=True)
        ]


def _as_array(point: OperatingPoint) -> Floats:
    return np.array([point.v_pu, point.p_pu, point.q_pu], float)
