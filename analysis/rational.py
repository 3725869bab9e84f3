"""Stable rational fits with common poles, by vector fitting."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Complexes, Floats

_ITERATIONS = 8


@dataclass(frozen=True, eq=False)
class Rational:
    """The sum of residue / (s - pole), for several outputs. Complex poles stand with their conjugates."""

    poles: Complexes  # 1/s
    residues: Complexes  # (poles, outputs)

    def at(self, frequency_hz: Floats) -> Complexes:
        return (1 / (2j * np.pi * frequency_hz[:, None] - self.poles)) @ self.residues

    def step(self, time_s: Floats) -> tuple[Floats, Floats]:
        """The response to a unit step at time zero, and its slope, each of shape (times, outputs)."""
        modes = np.exp(np.outer(np.maximum(time_s, 0), self.poles))
        slope = (modes @ self.residues).real * (time_s >= 0)[:, None]
        return ((modes - 1) / self.poles @ self.residues).real, slope


def _real_form(poles: Complexes) -> Complexes:
    """Turns real weights into residues that are conjugate where the poles are."""
    form = np.eye(len(poles), dtype=complex)
    for k in np.flatnonzero(poles.imag > 0):
        form[k : k + 2, k : k + 2] = [[1, 1j], [1, -1j]]
    return form


def _stacked(values: Complexes) -> Floats:
    return np.concatenate([values.real, values.imag])


def _least_squares(matrix: Floats, target: Floats) -> Floats:
    scale = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    return np.asarray((np.linalg.lstsq(matrix / scale, target, rcond=1e-12)[0].T / scale).T, dtype=float)


def _starting_poles(frequency_hz: Floats, order: int) -> Complexes:
    rad_s = 2 * np.pi * np.geomspace(frequency_hz.min(), frequency_hz.max(), order // 2 + 2)[1:-1]
    pairs = np.outer(rad_s, [-0.3 + 1j, -0.3 - 1j]).ravel()
    return np.concatenate([pairs, [-2 * np.pi * frequency_hz.max()] * (order % 2)])


def fit_rational(frequency_hz: Floats, values: Complexes, weights: Floats, order: int) -> Rational:
    """`values` has shape (tones, outputs), and `weights` one entry a tone. The fit falls off as 1/s."""
    s = 2j * np.pi * frequency_hz[:, None]
    weighted = values * weights[:, None]
    poles = _starting_poles(frequency_hz, order)
    for _ in range(_ITERATIONS):
        form = _real_form(poles)
        basis = (1 / (s - poles)) @ form
        # Each output's own residues drop out once its equations are projected off their span.
        span = np.linalg.qr(_stacked(basis * weights[:, None]))[0]
        blocks = np.array([_stacked(np.column_stack([-basis * each[:, None], each])) for each in weighted.T])
        system = (blocks - span @ (span.T @ blocks)).reshape(-1, order + 1)
        correction = _least_squares(system[:, :-1], system[:, -1])
        # The zeros of 1 + basis @ correction are the better poles.
        to_real = np.linalg.inv(form.T)
        state = (form.T @ np.diag(poles) @ to_real).real - np.outer(form.sum(axis=0).real, correction)
        zeros = np.linalg.eigvals(state).astype(complex)
        # Mirrored into the left half plane, and no slower than the tones can tell.
        poles = -np.maximum(abs(zeros.real), 0.02 * abs(s).min()) + 1j * zeros.imag
    form = _real_form(poles)
    basis = (1 / (s - poles)) @ form
    return Rational(poles, form @ _least_squares(_stacked(basis * weights[:, None]), _stacked(weighted)))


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
