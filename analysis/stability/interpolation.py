"""A scanned matrix between its tones, by local rational fits whose disagreement shows their error."""

import numpy as np
from numpy.polynomial.polynomial import polyvander
from numpy.typing import NDArray

from analysis.arrays import Complexes, Floats

MIN_TONES = 8
_WINDOW = 8
_ZEROS = 3
_POLES = 3
_POLE_PENALTY = 3.0


class Interpolant:
    """Fits each run of eight tones with one denominator for all four entries, so it finds narrow resonances.

    A real system's response at -f is the conjugate of that at f, which carries the fits down to 0 Hz.
    """

    def __init__(self, frequency_hz: Floats, matrices: Complexes) -> None:
        self._hz = np.concatenate([-frequency_hz[_WINDOW - 1 :: -1], frequency_hz])
        self._values = np.concatenate([matrices[_WINDOW - 1 :: -1].conj(), matrices]).reshape(-1, 4)
        windows = np.arange(len(self._hz) - _WINDOW + 1)[:, None] + np.arange(_WINDOW)
        hz, values = self._hz[windows], self._values[windows]
        self._centre_hz, self._half_span_hz = (hz[:, -1] + hz[:, 0]) / 2, (hz[:, -1] - hz[:, 0]) / 2
        x = (hz - self._centre_hz[:, None]) / self._half_span_hz[:, None]
        numerator_terms, denominator_terms = polyvander(x, _ZEROS), polyvander(x, _POLES)
        to_numerator = np.linalg.pinv(numerator_terms)
        # What no numerator explains of values times denominator is the misfit, linear in the denominator.
        unexplained = np.eye(_WINDOW) - numerator_terms @ to_numerator
        misfit = np.einsum("wst,wte,wtk->wsek", unexplained, values, denominator_terms)
        _, singular, directions = np.linalg.svd(misfit.reshape(len(hz), -1, _POLES + 1), full_matrices=False)
        # The least misfit, with a penalty on poles in proportion to it: noise alone earns none.
        penalty = _POLE_PENALTY * singular[:, -1] + 1e-13 * abs(values).max(axis=(1, 2)) + 1e-300
        system = np.concatenate(
            [
                singular[:, :, None] * directions / penalty[:, None, None],
                np.tile(np.eye(_POLES + 1)[1:], (len(hz), 1, 1)),
            ],
            axis=1,
        )
        self._denominators = np.linalg.svd(system)[2][:, -1].conj()
        self._numerators = to_numerator @ (values * (denominator_terms @ self._denominators[:, :, None]))

    def at(self, frequency_hz: Floats) -> Complexes:
        """Shape (4, frequencies, 2, 2): the estimate, which passes through the tones, and three rivals."""
        below = np.clip(np.searchsorted(self._hz, frequency_hz) - 1, 0, len(self._hz) - 2)
        last = len(self._centre_hz) - 1
        central = np.minimum(below - _WINDOW // 2 + 1, last)
        rivals = [self._fit(np.minimum(central, last - 1) + shift, frequency_hz) for shift in (-1, 0, 1)]
        share = ((frequency_hz - self._hz[below]) / (self._hz[below + 1] - self._hz[below]))[:, None]
        misses = [self._values[end] - self._fit(central, self._hz[end]) for end in (below, below + 1)]
        estimate = self._fit(central, frequency_hz) + (1 - share) * misses[0] + share * misses[1]
        return np.stack([estimate, *rivals]).reshape(4, -1, 2, 2)

    def _fit(self, window: NDArray[np.intp], frequency_hz: Floats) -> Complexes:
        x = (frequency_hz - self._centre_hz[window]) / self._half_span_hz[window]
        numerator = np.einsum("fk,fke->fe", polyvander(x, _ZEROS), self._numerators[window])
        denominator = np.einsum("fk,fk->f", polyvander(x, _POLES), self._denominators[window])
        values: Complexes = numerator / denominator[:, None]
        return values
