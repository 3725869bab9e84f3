"""A response between its tones, and how much could hide there."""

import numpy as np

from analysis.arrays import Complexes, Floats

# The sharpest resonance or notch that the uncertainty allows for.
HIDDEN_DAMPING = 0.05
# Four tones make a cubic, and a fifth shows how well it fits.
FEWEST_TONES = 5
# The smooth part of a response can cancel some of the trace that a notch leaves.
_SAFETY = 1.25


def _lagrange(nodes: Floats, at: Floats) -> Floats:
    """Weights, (points, nodes), of the polynomial through each point's own nodes."""
    others = ~np.eye(nodes.shape[1], dtype=bool)
    above = np.where(others, (at[:, None] - nodes)[:, None, :], 1)
    below = np.where(others, nodes[:, :, None] - nodes[:, None, :], 1)
    weights: Floats = (above / below).prod(axis=2)
    return weights


def _stencils(first: np.ndarray, width: int, tones: int) -> np.ndarray:
    return np.clip(first, 0, tones - width)[:, None] + np.arange(width)


def interpolation_weights(tones_hz: Floats, frequency_hz: Floats) -> Floats:
    """The matrix, (frequencies, tones), of a cubic in log frequency through the four tones around each."""
    stencil = _stencils(np.searchsorted(tones_hz, frequency_hz) - 2, min(4, len(tones_hz)), len(tones_hz))
    weights = np.zeros((len(frequency_hz), len(tones_hz)))
    np.put_along_axis(weights, stencil, _lagrange(np.log(tones_hz)[stencil], np.log(frequency_hz)), axis=1)
    return weights


def roughness_weights(tones_hz: Floats) -> Floats:
    """The matrix that gives each tone's distance from the cubic through its four neighbours."""
    own = np.arange(len(tones_hz))
    stencil = _stencils(own - 2, FEWEST_TONES, len(tones_hz))
    others = stencil[stencil != own[:, None]].reshape(len(own), -1)
    weights = np.eye(len(own))
    np.put_along_axis(weights, others, -_lagrange(np.log(tones_hz)[others], np.log(tones_hz)), axis=1)
    return weights


def hidden_depth(tones_hz: Floats, values: Complexes, frequency_hz: Floats) -> Floats:
    """The most that a sharp resonance at each frequency could move the value off the cubic.

    A resonance between two tones bends the response at both. The bend that is there bounds its size.
    """
    if len(tones_hz) < FEWEST_TONES:
        return np.where(np.isin(frequency_hz, tones_hz), 0, np.inf)
    ratio = tones_hz / frequency_hz[:, None]
    resonance = 1 / (1 + 1j * (ratio - 1 / ratio) / (2 * HIDDEN_DAMPING))
    missed = abs(1 - (interpolation_weights(tones_hz, frequency_hz) * resonance).sum(axis=1))
    either_side = _stencils(np.searchsorted(tones_hz, frequency_hz) - 1, 2, len(tones_hz))
    roughness = roughness_weights(tones_hz)
    trace = np.take_along_axis(resonance @ roughness.T, either_side, axis=1)
    seen = (roughness @ values)[either_side]
    depth: Floats = _SAFETY * missed * np.linalg.norm(seen, axis=1) / np.linalg.norm(trace, axis=1)
    return depth
