"""A response between its tones, and how much could hide there."""

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.rational import Rational, best_fits
from analysis.response import Response

# The sharpest resonance or notch that the uncertainty allows for.
HIDDEN_DAMPING = 0.05
# Four tones make a cubic, and a fifth shows how well it fits.
FEWEST_TONES = 5
# The smooth part of a response can cancel some of the trace that a notch leaves.
_SAFETY, _TREND_SAFETY = 1.25, 3.0
_UNKNOWN = 1e3
_GENTLE_DAMPING = 0.25
_FEWEST_TO_FIT = 12


def _lagrange(nodes: Floats, at: Floats) -> Floats:
    """Weights, (points, nodes), of the polynomial through each point's own nodes."""
    others = ~np.eye(nodes.shape[1], dtype=bool)
    above = np.where(others, (at[:, None] - nodes)[:, None, :], 1)
    below = np.where(others, nodes[:, :, None] - nodes[:, None, :], 1)
    weights: Floats = (above / below).prod(axis=2)
    return weights


def _stencils(first: np.ndarray, width: int, tones: int) -> np.ndarray:
    indices: np.ndarray = np.clip(first, 0, tones - width)[:, None] + np.arange(width)
    return indices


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
    """The most that a sharp resonance at each frequency could move each column of values off its cubic.

    A resonance between two tones bends the response at both. The bend that is there bounds its size.
    """
    if len(tones_hz) < FEWEST_TONES:
        return np.outer(~np.isin(frequency_hz, tones_hz), np.full(values.shape[1], _UNKNOWN))
    ratio = tones_hz / frequency_hz[:, None]
    resonance = 1 / (1 + 1j * (ratio - 1 / ratio) / (2 * HIDDEN_DAMPING))
    missed = abs(1 - (interpolation_weights(tones_hz, frequency_hz) * resonance).sum(axis=1))
    either_side = _stencils(np.searchsorted(tones_hz, frequency_hz) - 1, 2, len(tones_hz))
    roughness = roughness_weights(tones_hz)
    trace = np.linalg.norm(np.take_along_axis(resonance @ roughness.T, either_side, axis=1), axis=1)
    depth: Floats = (
        np.linalg.norm((roughness @ values)[either_side], axis=1) * (_SAFETY * missed / trace)[:, None]
    )
    return depth


def gentle_trend(response: Response) -> Rational | None:
    """The well-damped part of a rational fit to the admittance: bends that need not be a hidden resonance."""
    tones_hz, values = response.frequency_hz, response.admittance_pu.reshape(-1, 4)
    if len(tones_hz) < _FEWEST_TO_FIT:
        return None
    size = np.linalg.norm(values, axis=1)
    sigma = np.maximum(size * response.accuracy / 3, 1e-3 * np.maximum(size, size.max() / 100) + 1e-12)
    for fit in best_fits(tones_hz, values, sigma):
        # With more poles than this, gentle ones could stand in for a sharp one.
        if len(fit.poles) <= 0.6 * len(tones_hz):
            gentle = -fit.poles.real >= _GENTLE_DAMPING * abs(fit.poles)
            return Rational(fit.poles[gentle], fit.residues[gentle])
    return None


def interpolate(
    response: Response, frequency_hz: Floats, trend: Rational | None = None
) -> tuple[Response, Response, Response]:
    """The response at these frequencies: as expected, with the deepest hidden dip, and the highest peak."""
    tones_hz, values = response.frequency_hz, response.admittance_pu.reshape(-1, 4)
    rest = values - trend.at(tones_hz) if trend else values
    expected = interpolation_weights(tones_hz, frequency_hz) @ rest + (trend.at(frequency_hz) if trend else 0)
    depth = hidden_depth(tones_hz, rest, frequency_hz)
    if trend:
        depth *= _TREND_SAFETY  # the fit takes up a part of a notch's trace as well
    else:
        # Where the response bends much, a notch's trace can undo most of the bend. A quarter counts as all.
        bend = np.linalg.norm(depth, axis=1) / np.maximum(np.linalg.norm(expected, axis=1), 1e-100)
        depth *= 1 + 48 * np.minimum(bend, 1)[:, None] ** 2
    direction = np.exp(1j * np.angle(expected))

    def with_size(size: Floats) -> Response:
        admittance_pu = (size * direction).reshape(-1, 2, 2)
        return Response(response.f0_hz, frequency_hz, admittance_pu, response.operating_point)

    size: Floats = np.abs(expected)
    return with_size(size), with_size(np.maximum(size - depth, 0)), with_size(size + depth)
