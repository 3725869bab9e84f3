"""A scanned 2 by 2 matrix between and below its tones: a fitted model, and a bound on what it may miss.

The model is Y(s) = D + s E + sum of R / (s - pole). Near the best fit it is linear in all its parameters,
the poles too, so one weighted regression gives both its values and their covariance.

To bound the rest, one more mode is added to that regression, at the frequency in question:

    Y(s) + H 2 z w s / (s^2 + 2 z w s + w^2)

The tones allow only so large an H, since a mode leaves a trace on its neighbours. The part of the trace
that the model could take up counts for nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from analysis import allowances
from analysis.arrays import Complexes, Floats
from analysis.frequency.poles import POWERS, exact_poles, excess_variance, find_poles
from analysis.frequency.rational import fit_residues, fractions, real_form, stacked

# The sharpest mode that every verdict allows for, unseen between two tones.
HIDDEN_DAMPING = 0.05
# How many standard uncertainties a bound takes. Many frequencies are tried, so two would not do.
SIGMAS = 3.0
# With fewer, any resonance could hide between them.
FEWEST_TONES = 5
# Where the tones say nothing, a parameter is this many times as uncertain as it would be if it were alone.
_UNKNOWN = 1e6
# Values that a model meets within these shares of their size were calculated, and then rounded for a file.
_ROUNDINGS = (1e-5, 1e-6)
# Of frequencies and tones, which bounds the memory.
_PAIRS_AT_ONCE = 2**22
_ENTRIES = np.eye(4)
# Distances from a resonance, in half widths, that go evenly round its circle.
_ROUND_THE_CIRCLE = np.tan(np.linspace(-1.45, 1.45, 25))
_SHARP_DAMPING = 0.1


@dataclass(frozen=True, eq=False)
class Doubt:
    """How far the truth may be from the model, at each frequency. Entries are counted row by row."""

    # What the tones suggest, (frequencies, 4), and the covariance about that, (frequencies, 4, 4).
    shift: Complexes
    covariance: Complexes

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([p.shift for p in parts]), np.concatenate([p.covariance for p in parts]))

    @property
    def bound(self) -> Complexes:
        """The matrix B of an ellipsoid, e^H inverse(B) e <= 1, that holds both the shift and the scatter."""
        shift = 2 * self.shift[:, :, None]
        return SIGMAS**2 * self.covariance + shift @ shift.conj().mT

    def seen_through(self, slopes: Complexes) -> tuple[Complexes, Floats]:
        """The shift and the variance of a quantity with these derivatives, (frequencies, 4)."""
        variance = np.einsum("fi,fij,fj->f", slopes, self.covariance, slopes.conj()).real
        return (slopes * self.shift).sum(axis=1), np.maximum(variance, 0)


def _sigma(covariance: Complexes) -> Floats:
    sigma: Floats = np.sqrt(covariance.trace(axis1=1, axis2=2).real / 4)
    return sigma


def _poles_and_noise(
    frequency_hz: Floats, values: Complexes, covariance: Complexes | complex
) -> tuple[Complexes, Complexes, bool]:
    """And whether the values were calculated. The noise is as stated, with a floor that is then far lower."""
    size = np.linalg.norm(values, axis=1)
    unit = (np.maximum(size, np.median(size) / 10)[:, None, None] + 1e-30) ** 2 * _ENTRIES
    calculated = None
    for rounding in () if np.any(covariance) else _ROUNDINGS:
        noise = covariance + rounding**2 * unit
        if (poles := exact_poles(frequency_hz, values, _sigma(noise))) is None:
            break
        calculated = poles, noise, True
    if calculated:
        return calculated
    noise = covariance + allowances.NOISE_FLOOR**2 * unit
    return find_poles(frequency_hz, values, _sigma(noise)), noise, False


class Interpolant:
    """`covariance`, (tones, 4, 4), is that of the noise. Where the misfit shows more noise, that counts."""

    def __init__(
        self, frequency_hz: Floats, matrices: Complexes, covariance: Complexes | None = None
    ) -> None:
        self._tones_hz, values = frequency_hz, matrices.reshape(-1, 4)
        stated = 0j if covariance is None else covariance
        self.poles, noise, self.calculated = _poles_and_noise(frequency_hz, values, stated)
        self._residues = fit_residues(frequency_hz, values, 1 / _sigma(noise), self.poles, POWERS)

        # Scaled so that the real and imaginary parts of the noise each have a variance of 1.
        self._whitening = np.sqrt(2) * np.linalg.inv(np.linalg.cholesky(noise))
        self._regress(values)
        # Each tone has eight real values, less what the model absorbs of them.
        leverage = (abs(self._span) ** 2).sum(axis=(1, 2))
        misfit = (abs(self._residual) ** 2).sum(axis=1) / np.maximum(8 - leverage, 1e-3)
        self._whitening /= np.sqrt(excess_variance(misfit))[:, None, None]
        self._regress(values)

    @property
    def peaks(self) -> Floats:
        """The most that each pole adds to the matrix, in the Frobenius norm."""
        peaks: Floats = np.linalg.norm(self._residues, axis=1) / abs(self.poles.real)
        return peaks

    @property
    def landmarks_hz(self) -> Floats:
        """Frequencies up to the last tone that follow the model through its sharp resonances."""
        sharp_hz = self.poles[abs(self.poles.real) < _SHARP_DAMPING * self.poles.imag, None] / (2 * np.pi)
        hz: Floats = (sharp_hz.imag + sharp_hz.real * _ROUND_THE_CIRCLE).ravel()
        inside_hz: Floats = hz[(hz > 0) & (hz < self._tones_hz[-1])]
        return inside_hz

    def _pole_slopes(self, frequency_hz: Floats) -> Complexes:
        """The model's derivatives by its poles' real and imaginary parts: (frequencies, 4, poles)."""
        squared = (2j * np.pi * frequency_hz[:, None] - self.poles) ** -2
        slopes: Complexes = (squared[:, None] * self._residues.T) @ real_form(self.poles)
        return slopes

    def _slopes(self, frequency_hz: Floats) -> Complexes:
        """The same by all its parameters."""
        linear = np.kron(fractions(frequency_hz, self.poles, POWERS), _ENTRIES)
        return np.concatenate(
            [linear.reshape(len(frequency_hz), 4, linear.shape[1]), self._pole_slopes(frequency_hz)], axis=2
        )

    def _regress(self, values: Complexes) -> None:
        design = self._whitening @ self._slopes(self._tones_hz)
        rows = stacked(design.reshape(-1, design.shape[2]))
        prior = np.diag(np.linalg.norm(rows, axis=0) + 1e-30) / _UNKNOWN
        # The parameters are `_root` times independent ones of unit variance, which `_span` turns into data.
        self._root = np.linalg.inv(np.linalg.qr(np.vstack([rows, prior]), mode="r"))
        self._span = design @ self._root
        self._parameters = self._fitted(values)
        self._residual = np.einsum("tij,tj->ti", self._whitening, values) - design @ self._parameters

    def _fitted(self, values: Complexes) -> Floats:
        white = np.einsum("tij,tj->ti", self._whitening, values.reshape(-1, 4))
        parameters: Floats = self._root @ np.tensordot(white.conj(), self._span, 2).real
        return parameters

    def at(self, frequency_hz: Floats, matrices: Complexes | None = None) -> Complexes:
        """The model, (frequencies, 2, 2). Given other `matrices` at the tones, the same fit of those."""
        parameters = self._parameters if matrices is None else self._fitted(matrices)
        linear, moves = np.split(parameters, [len(parameters) - len(self.poles)])
        values = fractions(frequency_hz, self.poles, POWERS) @ linear.reshape(-1, 4)
        return (values + self._pole_slopes(frequency_hz) @ moves).reshape(-1, 2, 2)

    def doubt(self, frequency_hz: Floats, damping: float | None = None) -> Doubt:
        """From the noise and, given its damping ratio, from a mode at each frequency that the model lacks."""
        pieces = np.array_split(frequency_hz, 1 + len(frequency_hz) * len(self._tones_hz) // _PAIRS_AT_ONCE)
        return Doubt.joined([self._doubt(piece_hz, damping) for piece_hz in pieces])

    def _doubt(self, frequency_hz: Floats, damping: float | None) -> Doubt:
        slopes = self._slopes(frequency_hz) @ self._root
        covariance = slopes @ slopes.conj().mT
        if damping is None:
            return Doubt(np.zeros((len(frequency_hz), 4), complex), covariance)
        ratio = self._tones_hz / frequency_hz[:, None]
        trace = 1 / (1 + 1j * (ratio - 1 / ratio) / (2 * damping))

        def over_tones(factors: Complexes | Floats, terms: Complexes) -> Complexes:
            return np.tensordot(factors, self._whitening.conj().mT @ terms, 1)

        def parts(by_entry: Complexes) -> Floats:
            return np.concatenate([by_entry.real, by_entry.imag], axis=1)

        # The normal equations for the real and imaginary parts of H, with the model's parameters eliminated.
        alone = over_tones(abs(trace) ** 2, self._whitening)
        information = np.concatenate([parts(alone), parts(1j * alone)], axis=2)
        absorbed = parts(over_tones(trace.conj(), self._span))
        evidence = parts(over_tones(trace.conj(), self._residual[:, :, None]))
        spread = np.linalg.inv(information * (1 + np.eye(8) / _UNKNOWN**2) - absorbed @ absorbed.mT)
        # What H adds at its own frequency, once the model has given way to it.
        effect: Complexes = np.hstack([_ENTRIES, 1j * _ENTRIES]) - slopes @ absorbed.mT
        shift: Complexes = np.einsum("fij,fj->fi", effect @ spread, evidence[:, :, 0])
        return Doubt(shift, covariance + effect @ spread @ effect.conj().mT)
