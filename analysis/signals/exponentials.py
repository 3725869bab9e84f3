"""Sums of complex exponentials on evenly spaced samples, with no matrix as long as the signal.

A rate is per sample: column k of the basis is exp(rate[k] * n), for n = 0, 1, ..., count - 1.
"""

import math

import numpy as np

from analysis.arrays import Complexes, Floats


def powers_of(rates: Complexes, count: int) -> Complexes:
    """exp(rate * n) for each n below count, by doubling: a product costs a twentieth of an exponential."""
    powers, done = np.ones((count, len(rates)), complex), 1
    while done < count:
        more = min(done, count - done)
        np.multiply(powers[:more], np.exp(rates * done), out=powers[done : done + more])
        done += more
    return powers


def _tables(rates: Complexes, count: int) -> tuple[Complexes, Complexes]:
    """exp(rate * n) is coarse[n // width] * fine[n % width], so the work is in matrix products."""
    width = math.isqrt(count) + 1
    return powers_of(rates * width, -(-count // width)), powers_of(rates, width)


def synthesise(rates: Complexes, weights: Complexes, count: int) -> Floats:
    """The real part of basis @ weights: (rates, channels) to (count, channels)."""
    coarse, fine = _tables(rates, count)
    by_channel = (coarse * weights.T[:, None, :]) @ fine.T
    return by_channel.real.reshape(weights.shape[1], -1)[:, :count].T


def project(rates: Complexes, signal: Floats) -> Complexes:
    """basis^H @ signal: (count, channels) to (rates, channels)."""
    count, channels = signal.shape
    coarse, fine = _tables(rates.conj(), count)
    padded = np.zeros((channels, len(coarse) * len(fine)))
    padded[:, :count] = signal.T
    # Real times complex, as one real product.
    partial = (padded.reshape(-1, len(fine)) @ fine.view(np.float64)).view(np.complex128)
    sums: Complexes = (partial.reshape(channels, *coarse.shape) * coarse).sum(axis=1)
    return sums.T


def overlaps(left: Complexes, right: Complexes, count: int) -> Complexes:
    """left_basis^H @ right_basis, as geometric sums."""
    step = 1 - np.outer(np.exp(left.conj()), np.exp(right))
    whole = 1 - np.outer(np.exp(left.conj() * count), np.exp(right * count))
    same = step.real**2 + step.imag**2 < 1e-22
    sums: Complexes = np.divide(whole, step, out=np.full_like(step, count), where=~same)
    return sums


def energies(rates: Complexes, count: int) -> Floats:
    """The squared length of each column."""
    decay = np.minimum(2 * rates.real, -1e-30)
    sums: Floats = np.expm1(decay * count) / np.expm1(decay)
    return sums
