"""A device's small-signal response at an operating point."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Complexes, Floats

ELEMENTS = {"P/V": (0, 0), "P/theta": (0, 1), "Q/V": (1, 0), "Q/theta": (1, 1)}


@dataclass(frozen=True)
class OperatingPoint:
    v_pu: float
    p_pu: float
    q_pu: float


@dataclass(frozen=True, eq=False)
class Response:
    """The dq admittance, -I = Y V, with d on the mean voltage. Matrices have shape (tones, 2, 2)."""

    f0_hz: float
    frequency_hz: Floats
    admittance_pu: Complexes
    operating_point: OperatingPoint
    # What is wrong with the measurement. While there is any, no check passes or fails.
    doubts: tuple[str, ...] = ()

    @property
    def jacobian(self) -> Complexes:
        """Rows (P, Q), columns (V, theta)."""
        v, p, q = self.operating_point.v_pu, self.operating_point.p_pu, self.operating_point.q_pu
        scale = np.array([[-v, -(v**2)], [v, v**2]])
        return np.array([[p / v, -q], [q / v, p]]) + scale * self.admittance_pu
