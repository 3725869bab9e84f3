"""Stable rational fits with common poles, by vector fitting."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.signals.exponentials import synthesise

_ITERATIONS = 8


@dataclass(frozen=True, eq=False)
class Rational:
    """The sum of residue / (s - pole), for several outputs. Complex poles stand with their conjugates."""

    poles: Complexes  # 1/s
    residues: Complexes  # (poles, outputs)

    def at(self, frequency_hz: Floats) -> Complexes:
        return (1 / (2j * np.pi * frequency_hz[:, None] - self.poles)) @ self.residues

    def step(self, step_s: float, count: int) -> tuple[Floats, Floats]:
        """The response to a unit step at the first sample, and its slope: each (samples, outputs)."""
        rates, finals = self.poles * step_s, self.residues / self.poles[:, None]
        response = synthesise(rates, finals, count) - finals.sum(axis=0).real
        return response, synthesise(rates, self.residues, count)


def real_form(poles: Complexes) -> Complexes:
    """Turns real weights into residues that are conjugate where the poles are."""
    form = np.eye(len(poles), dtype=complex)
    k = np.flatnonzero(poles.imag > 0)
    form[k, k + 1], form[k + 1, k], form[k + 1, k + 1] = 1j, 1, -1j
    return form


def stacked(values: Complexes) -> Floats:
    return np.concatenate([values.real, values.imag])


def _least_squares(matrix: Floats, target: Floats) -> Floats:
    scale = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    return np.asarray((np.linalg.lstsq(matrix / scale, target, rcond=1e-12)[0].T / scale).T, dtype=float)


def _starting_poles(frequency_hz: Floats, order: int) -> Complexes:
    rad_s = 2 * np.pi * np.geomspace(frequency_hz.min(), frequency_hz.max(), order // 2 + 2)[1:-1]
    pairs = np.outer(rad_s, [-0.3 + 1j, -0.3 - 1j]).ravel()
    return np.concatenate([pairs, [-2 * np.pi * frequency_hz.max()] * (order % 2)])


def fractions(frequency_hz: Floats, poles: Complexes, powers: int = 0) -> Complexes:
    """The columns of a fit with real weights: the partial fractions, then s^0 up to s^(powers - 1)."""
    s = 2j * np.pi * frequency_hz[:, None]
    return np.hstack([(1 / (s - poles)) @ real_form(poles), s ** np.arange(powers)])


def relocated(
    frequency_hz: Floats, values: Complexes, weights: Floats, poles: Complexes, powers: int = 0
) -> Complexes:
    """Better poles, by one step of vector fitting.

    It fits both d(s) values and d(s) = d0 + sum of c / (s - pole) with the present poles. The zeros of d are
    the better ones. A fit that falls off has d0 = 1. In any other, d0 is free and the mean of d is 1.
    """
    basis, order = fractions(frequency_hz, poles, max(powers, 1)), len(poles)
    # Each output's own residues drop out once its equations are projected off their span.
    span = np.linalg.qr(stacked(basis[:, : order + powers] * weights[:, None]))[0]
    products = basis[:, : order + 1] * (values.T * weights)[:, :, None]
    blocks = np.concatenate([products.real, products.imag], axis=1)
    system = (blocks - span @ (span.T @ blocks)).reshape(-1, order + 1)
    mean = basis[:, :order].real.mean(axis=0) * (powers > 0)
    correction = _least_squares(system[:, :-1] - np.outer(system[:, -1], mean), -system[:, -1])
    correction /= 1 - mean @ correction
    # The fractions as a real system (A, b), in which a pair of poles is a block of two states.
    turns = np.maximum(poles.imag[:-1], 0)
    state = np.diag(poles.real) + np.diag(turns, 1) - np.diag(turns, -1)
    inputs = 1 + np.sign(poles.imag)
    return np.linalg.eigvals(state - inputs[:, None] * correction).astype(complex)


def fit_residues(
    frequency_hz: Floats, values: Complexes, weights: Floats, poles: Complexes, powers: int = 0
) -> Complexes:
    """Those of these poles, (poles, outputs), by weighted least squares."""
    basis = fractions(frequency_hz, poles, powers) * weights[:, None]
    return real_form(poles) @ _least_squares(stacked(basis), stacked(values * weights[:, None]))[: len(poles)]


def fit_rational(frequency_hz: Floats, values: Complexes, weights: Floats, order: int) -> Rational:
    """`values` has shape (tones, outputs), and `weights` one entry a tone. The fit falls off as 1/s."""
    poles = _starting_poles(frequency_hz, order)
    for _ in range(_ITERATIONS):
        zeros = relocated(frequency_hz, values, weights, poles)
        # Mirrored into the left half plane, and no slower than the tones can tell.
        poles = -np.maximum(abs(zeros.real), 0.04 * np.pi * frequency_hz.min()) + 1j * zeros.imag
    return Rational(poles, fit_residues(frequency_hz, values, weights, poles))


def best_fits(frequency_hz: Floats, values: Complexes, sigma: Floats) -> list[Rational]:
    """The three orders that explain most for their size, best first. `sigma` has one entry a tone."""
    count = 2 * values.size
    scored = []
    for order in range(2, min(12, len(frequency_hz)) + 1):
        fit = fit_rational(frequency_hz, values, 1 / sigma, order)
        squares = float(np.mean(abs((fit.at(frequency_hz) - values) / sigma[:, None]) ** 2))
        # Schwarz's criterion. A fit gains nothing by coming closer than the stated errors.
        scored.append(
            (count * np.log(max(squares, 0.5)) + order * (1 + values.shape[1]) * np.log(count), fit)
        )
    return [fit for _, fit in sorted(scored, key=lambda entry: entry[0])[:3]]
