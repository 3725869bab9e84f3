"""Between three phases and space vectors: amplitude-invariant, q leading d."""

import numpy as np

from analysis.arrays import Complexes, Floats

PHASE_AXES: Complexes = np.exp(2j * np.pi / 3 * np.arange(3))


def space_vector(phases: Floats) -> Complexes:
    """Samples of shape (n, 3) as alpha + j beta."""
    return phases @ (2 / 3 * PHASE_AXES.real) + 1j * (phases @ (2 / 3 * PHASE_AXES.imag))


def three_phases(vector: Complexes) -> Floats:
    """alpha + j beta as samples of shape (n, 3)."""
    return np.outer(vector.real, PHASE_AXES.real) + np.outer(vector.imag, PHASE_AXES.imag)
