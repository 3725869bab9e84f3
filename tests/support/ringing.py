"""Reads an oscillation's frequency and decay from samples, with no model behind it."""

import numpy as np


def ringing_pole(time_s, values, order):
    """The oscillating pole with the largest real part, in 1/s, by the matrix pencil method."""
    windows = np.lib.stride_tricks.sliding_window_view(np.diff(values), len(values) // 3)
    basis = np.linalg.svd(windows, full_matrices=False)[2][:order].T
    poles = np.log(np.linalg.eigvals(np.linalg.pinv(basis[:-1]) @ basis[1:]).astype(complex))
    return max(poles[(poles.imag > 0) & (poles.imag < 3)], key=lambda pole: pole.real) / (
        time_s[1] - time_s[0]
    )
