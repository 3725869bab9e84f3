"""What the sensors' gain and phase errors can do to a response."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from analysis.frequency.response import OperatingPoint, Response, as_matrix
from analysis.signals.recording import SensorTolerances

# A rectangular bound is sqrt(3) standard uncertainties, and three phases average out by sqrt(3) more.
_BOUND_IN_SIGMAS = 3.0
# Sensors that nobody has checked may all be at their bound, the same way. Two such errors add up to 2 bounds,
# which a verdict's 1.96 * sqrt(2) standard uncertainties have to cover: 1.96 * sqrt(2) / 2 = 1.39.
_WORST_BOUND_IN_SIGMAS = 1.35


def _scaled(response: Response, voltage: float, current: float, lag_rad: float = 0.0) -> Response:
    """As sensors with these gains would have measured it, with the current's delayed by `lag_rad` at f0."""
    point = response.operating_point
    power_pu = complex(point.p_pu, point.q_pu) * voltage * current * cmath.exp(1j * lag_rad)
    delay = np.exp(-1j * lag_rad * response.frequency_hz / response.f0_hz)[:, None, None]
    admittance_pu = current / voltage * delay * (as_matrix(cmath.exp(-1j * lag_rad)) @ response.admittance_pu)
    point = OperatingPoint(point.v_pu * voltage, power_pu.real, power_pu.imag)
    return Response(response.f0_hz, response.frequency_hz, admittance_pu, point)


def sensor_variants(
    response: Response, tolerances: SensorTolerances, bound_in_sigmas: float = _BOUND_IN_SIGMAS
) -> Iterator[Response]:
    """What one standard uncertainty of each sensor error would have turned the response into."""
    if gain := tolerances.voltage_gain_percent / 100:
        yield _scaled(response, 1 + gain / bound_in_sigmas, 1)
    if gain := tolerances.current_gain_percent / 100:
        yield _scaled(response, 1, 1 + gain / bound_in_sigmas)
    if lag_deg := math.hypot(tolerances.voltage_phase_deg, tolerances.current_phase_deg):
        yield _scaled(response, 1, 1, math.radians(lag_deg) / bound_in_sigmas)


def with_sensor_errors(response: Response, tolerances: SensorTolerances) -> Response:
    """The same values, as unchecked sensors leave them. `response` is at the recorded voltage."""
    variants = sensor_variants(response, tolerances, _WORST_BOUND_IN_SIGMAS)
    return replace(response, variants=(*response.variants, *variants))
