"""What a scan says about a device as a voltage source: reactance, X/R, droop, inertia and damping.

They are the parameters of the simplest grid-forming device that would give the same scan: a voltage behind
an impedance, whose angle obeys 2 H dw/dt = -dP - D dw, and whose magnitude droops with Q.
"""

from dataclasses import dataclass, replace

import numpy as np

from analysis import allowances
from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.frequency.rational import fit_rational
from analysis.frequency.response import OperatingPoint, Response, as_matrix
from analysis.reading import Reading

# Shares of f0. Above the band, a converter's inner loops matter more than the model allows for.
_BAND, _NARROW_BAND, _RESISTANCE_AT = 0.7, 0.4, 1 / 3
_FEWEST_TONES = 6
_MODEL_ERROR = 0.005
_WORST_MISFIT = 0.1
_COVERAGE = 2.0
_ORDER = 7
_LEAST_DROOP = 2e-4  # With less, the angle stands still for as long as a scan looks.
# The start, lower bound and upper bound of each parameter.
_START, _LOWER, _UPPER = np.array([
    (0.2, 0.005, 5.0),  # reactance, pu
    (0.03, -1.0, 5.0),  # resistance at DC, pu
    (0.2, 0.001, 5.0),  # the part of the reactance that is an inductor, pu
    (0.1, -1.0, 10.0),  # resistance that the voltage loop shows above its corner, pu
    (20.0, 1.0, 1000.0),  # that corner, 1/s
    (0.03, 1e-5, 1.0),  # frequency droop
    (0.02, 0.0, 10.0),  # its lag, s
    (0.03, -1.0, 2.0),  # voltage droop
    (0.02, 0.0, 2.0),  # its lag, s
]).T  # fmt: skip


def power_per_frequency(response: Response) -> tuple[Complexes, Floats]:
    """P/f and its standard uncertainty, in per unit of power for each per unit of frequency."""
    scale = response.f0_hz / response.frequency_hz
    return -1j * scale * response.jacobian[:, 0, 1], scale * response.sigma[:, 0, 1]


@dataclass(frozen=True)
class _Source:
    f0_hz: float
    point: OperatingPoint

    def matrices(self, parameters: Floats, frequency_hz: Floats) -> tuple[Complexes, Complexes]:
        """M and N of the model's equation, M dv + N di = 0."""
        x, r, inductor, loop_r, corner, droop, lag_s, voltage_droop, voltage_lag_s = parameters
        s, base_rad_s = 2j * np.pi * frequency_hz[:, None, None], 2 * np.pi * self.f0_hz
        current = self.point.current_pu
        emf = self.point.v_pu + complex(r, x) * current
        loop = loop_r * s / (s + corner)
        branch = as_matrix(complex(r, x)) + inductor * s / base_rad_s * np.eye(2)
        # Rows P and Q, for a change of voltage and of current.
        by_voltage = as_matrix(current.conjugate())
        by_current = np.diag([self.point.v_pu, -self.point.v_pu])
        turned = as_matrix(emf)[:, 1:] + loop * as_matrix(current)[:, 1:]
        raised = np.broadcast_to(as_matrix(emf / abs(emf))[:, :1], turned.shape)
        gains = base_rad_s * droop / (s * (1 + s * lag_s)), voltage_droop / (1 + s * voltage_lag_s)
        control = np.concatenate([turned * gains[0], raised * gains[1]], axis=2)
        return np.eye(2) + control @ by_voltage, branch + loop * np.eye(2) + control @ by_current

    def errors(self, parameters: Floats, response: Response, weights: Floats) -> Floats:
        by_voltage, by_current = self.matrices(parameters, response.frequency_hz)
        error = (by_voltage - by_current @ response.admittance_pu) * weights[:, None, None]
        return np.concatenate([error.real.ravel(), error.imag.ravel()])

    def quantities(self, parameters: Floats) -> dict[str, float]:
        x, r, _, loop_r, corner, droop, lag_s, *_ = parameters
        rad_s = 2 * np.pi * self.f0_hz * _RESISTANCE_AT
        resistance = r + loop_r * rad_s**2 / (rad_s**2 + corner**2)
        found = {"reactance_pu": x, "resistance_pu": resistance, "x_over_r": x / resistance}
        if droop < _LEAST_DROOP:
            return found
        found |= {"droop_pu": droop, "inertia_s": lag_s / (2 * droop), "damping_pu": 1 / droop}
        frequency_hz = np.geomspace(0.2, 2 * self.f0_hz, 24)
        by_voltage, by_current = self.matrices(parameters, frequency_hz)
        admittance = np.linalg.solve(by_current, by_voltage).astype(complex)
        fit = fit_rational(frequency_hz, admittance.reshape(-1, 4), np.ones(len(frequency_hz)), _ORDER)
        # A mode that hardly shows in P/theta is not the swing.
        heard = abs(fit.residues[:, 1] / fit.poles.real) > 0.05 * abs(admittance[:, 0, 1]).max()
        swings = fit.poles[heard & (fit.poles.imag > 0) & (abs(fit.poles) < np.pi * self.f0_hz)]
        if len(swings) and np.allclose(fit.at(frequency_hz), admittance.reshape(-1, 4), atol=0.01 / x):
            swing = swings[np.argmin(-swings.real / abs(swings))]
            found |= {"swing_hz": swing.imag / (2 * np.pi), "damping_ratio": -swing.real / abs(swing)}
        return found


def derive(response: Response) -> dict[str, Reading]:
    """From the response at the terminals. Raises InputError when no such voltage source explains it."""
    from scipy.optimize import least_squares

    frequency_hz, f0_hz = response.frequency_hz, response.f0_hz
    in_band = frequency_hz <= _BAND * f0_hz
    if in_band.sum() < _FEWEST_TONES or frequency_hz[0] > 5:
        raise InputError(f"they need {_FEWEST_TONES} tones from under 5 Hz to {_BAND * f0_hz:.3g} Hz")
    impedance = np.linalg.norm(np.linalg.pinv(response.admittance_pu), axis=(1, 2))
    noise = impedance * np.linalg.norm(response.admittance_sigma, axis=(1, 2)) / 4
    weights = in_band / np.hypot(noise, _MODEL_ERROR)

    source = _Source(f0_hz, response.operating_point)

    def fitted(start: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        fit = least_squares(
            source.errors,
            start,
            bounds=(_LOWER, _UPPER),
            x_scale=_START,
            args=(response, weights),
            max_nfev=60,
        )
        return fit.cost, fit.x, fit.jac

    starts = _START, np.where(np.arange(len(_START)) == 6, 0.3, _START)  # a droop, and a heavy machine
    _, best, slopes = min((fitted(start, weights) for start in starts), key=lambda fit: fit[0])
    by_voltage, by_current = source.matrices(best, frequency_hz)
    error = np.linalg.norm(np.linalg.solve(by_current, by_voltage) - response.admittance_pu, axis=(1, 2))
    misfit = np.linalg.norm(error[in_band]) / np.linalg.norm(response.admittance_pu[in_band])
    if not misfit < _WORST_MISFIT:
        raise InputError(f"no voltage source behind an impedance comes within {misfit:.0%} of the scan")

    # One standard uncertainty of each kind: noise and misfit, the sensors, and the form of the model.
    errors = source.errors(best, response, weights)
    inverse = np.linalg.pinv(slopes * _START, rcond=1e-8) * _START[:, None]
    scatter = np.linalg.norm(errors) / np.sqrt(8 * in_band.sum() - len(best))
    directions, sizes, _ = np.linalg.svd(inverse, full_matrices=False)
    shifts = list((directions * sizes * scatter).T)
    for variant in response.variants:
        shifts.append(
            inverse @ (_Source(f0_hz, variant.operating_point).errors(best, variant, weights) - errors)
        )
    shifts.append(fitted(best, weights * (frequency_hz <= _NARROW_BAND * f0_hz))[1] - best)

    values = source.quantities(best)
    shifted = [source.quantities(np.clip(best + shift, _LOWER, _UPPER)) for shift in shifts]
    form_share = allowances.FORM_SHARE + allowances.LOSS_SHARE * abs(source.point.current_pu)
    readings = {}
    for name, value in values.items():
        if all(name in each for each in shifted):
            changes = _COVERAGE * np.array([each[name] - value for each in shifted])
            form = allowances.FORM_FACTORS.get(name, 1) * form_share * value
            reading = Reading.around(value, np.hypot(np.linalg.norm(changes), form))
            readings[name] = replace(reading, repeatability=float(np.linalg.norm(changes[: len(best)])))
    # A mode that is all but overdamped has no frequency to speak of.
    if "swing_hz" in readings and readings["swing_hz"].uncertainty > readings["swing_hz"].value / 2:
        del readings["swing_hz"], readings["damping_ratio"]
    return readings
