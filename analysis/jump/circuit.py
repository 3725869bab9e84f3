"""What a transient says about the circuit on each side of the sensors."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from analysis.allowances import ALIASED_FUNDAMENTAL, IMPEDANCE_OVERSHOOT
from analysis.arrays import Complexes, Floats
from analysis.judging.jump_limits import Element
from analysis.jump.transient import Jump, Transient, moving_average
from analysis.reading import Reading

_SMOOTHING_S = 0.001
_COMPARED_CYCLES = 4
# Behind more than this, a device is no voltage source.
LARGEST_REACTANCE_PU = 2.0
# Between a source and a device's own voltage, for where only the order of size matters.
USUAL_BRANCH_PU = 0.4j


@dataclass(frozen=True)
class SourceFit:
    """The recorded voltage, explained as a source that jumps behind an R-L branch."""

    ratio: complex  # the source's phasor after the jump, over that before it
    impedance_pu: complex
    misfit: float  # rms, as a share of the jump

    @property
    def jump(self) -> Jump:
        return Jump.from_ratio(self.ratio)


def _changes(transient: Transient, cycles: float) -> tuple[Complexes, Complexes, slice]:
    """Smoothed changes of voltage and current, and the samples of these cycles that the edge has left."""
    voltage, current = (
        moving_average(values - transient.initial(values), _SMOOTHING_S / transient.step_s)
        for values in (transient.voltage_pu, transient.current_pu)
    )
    start_s = transient.timing_s + 1.5 * _SMOOTHING_S + transient.step_s
    start, stop = np.searchsorted(transient.time_s[:-1], [start_s, start_s + cycles * transient.cycle_s])
    return voltage, current, slice(start, stop)


def _fit_real(columns: Complexes, target: Complexes) -> tuple[Floats, float]:
    """Real weights of complex columns, and the residual's norm."""
    stacked = np.hstack([columns.real, columns.imag]).T
    weights = np.linalg.lstsq(stacked, np.concatenate([target.real, target.imag]), rcond=1e-9)[0]
    return weights, float(np.linalg.norm(target - weights @ columns))


def first_move(transient: Transient) -> Jump:
    """Anywhere along a chain of inductors, the voltage first moves the way that the source's did.

    The current's slope points the other way, and tells it where the voltage is lost in ripple.
    """
    voltage, current, span = _changes(transient, cycles=0.15)
    if transient.aliased is not None:
        voltage = -transient.drop_pu(USUAL_BRANCH_PU, current)
    return Jump.from_ratio(1 + voltage[span].mean() / transient.initial(transient.voltage_pu))


def element_of(transient: Transient) -> Element:
    return first_move(transient).element


def fit_source(transient: Transient, impedance_pu: complex | None = None) -> SourceFit:
    """Behind this impedance, or else behind the one that fits best."""
    voltage, current, span = _changes(transient, cycles=4)
    if impedance_pu is None:
        one = np.ones_like(voltage)
        columns = np.array([one, 1j * one, current, transient.drop_pu(1j, current)])
        impedance_pu = complex(*_fit_real(columns[:, span], voltage[span])[0][2:])
    change = (voltage - transient.drop_pu(impedance_pu, current))[span]
    source_pu = transient.initial(transient.voltage_pu - impedance_pu * transient.current_pu)
    jump_pu = complex(change.mean())
    return SourceFit(1 + jump_pu / source_pu, impedance_pu, float(change.std()) / max(abs(jump_pu), 1e-9))


def from_source(terminals: Transient, jump: Jump, impedance_pu: complex) -> Transient:
    """With the voltage worked out from the current, v = source + Z i, in place of one that is lost in ripple.

    The recorded voltage gives the value before the jump, and its mean after it has to agree.
    """
    before, after = terminals.steady, terminals.between(0, _COMPARED_CYCLES * terminals.cycle_s)
    current, aliased = terminals.current_pu, terminals.aliased or 0.0
    source_pu = (terminals.voltage_pu - impedance_pu * current)[before].mean()
    voltage = source_pu * np.where(terminals.time_s < 0, 1, jump.ratio) + terminals.drop_pu(
        impedance_pu, current
    )
    doubts = terminals.doubts
    if abs((terminals.voltage_pu - voltage)[after].mean()) > abs(jump.size_pu) / 10 + aliased / 2:
        doubts += (f"the recorded voltage does not fit a jump of {jump} behind the stated impedance",)
    error_pu = ALIASED_FUNDAMENTAL * aliased * abs(current - terminals.initial(current)).max()
    ripple_pu = float(error_pu + terminals.current_ripple_pu * abs(voltage).max())
    return replace(terminals, voltage_pu=voltage, ripple_pu=ripple_pu, doubts=doubts)


def behind_another(terminals: Transient, jump: Jump, impedance_pu: complex, other_pu: complex) -> Transient:
    """A bound on what the response would have been behind a slightly different impedance.

    The response is its own model: the drop across the difference acts as a further change of the source, and
    the device is taken to answer alike on both axes.
    """
    less_pu = IMPEDANCE_OVERSHOOT * (impedance_pu - other_pu)
    source_jump_pu = terminals.initial(terminals.towards_device(-impedance_pu).voltage_pu) * (jump.ratio - 1)
    smooth = partial(moving_average, samples=_SMOOTHING_S / 2 / terminals.step_s)
    after = ~terminals.steady
    change = np.where(after, terminals.current_pu - terminals.initial(terminals.current_pu), 0)
    drop = smooth(terminals.drop_pu(less_pu, change))[after]
    impulse = np.diff(smooth(change), prepend=0)[after] / source_jump_pu
    size = 2 * len(drop)
    extra = np.zeros_like(change)
    extra[after] = -np.fft.ifft(np.fft.fft(drop, size) * np.fft.fft(impulse, size))[: len(drop)]
    extra = smooth(extra)
    voltage = terminals.voltage_pu + terminals.drop_pu(impedance_pu - less_pu, extra)
    voltage[after] -= drop
    return replace(terminals, voltage_pu=voltage, current_pu=terminals.current_pu + extra)


def fit_reactance(terminals: Transient) -> Reading | None:
    """The reactance behind which the device's voltage stands just after the jump. None if there is none."""
    fits = []
    for cycles in (1.0, 0.6, 1.5):
        voltage, current, span = _changes(terminals, cycles)
        axis = terminals.initial(terminals.voltage_pu)
        charge = np.cumsum(np.where(terminals.steady, 0, current)) * terminals.step_s
        # A virtual reactance has no slope term, and the device's angle starts to follow the power.
        slope = terminals.drop_pu(1j, current) - 1j * current
        columns = np.array([1j * current, current, slope, 1j * axis * (charge * axis.conjugate()).real])
        weights, residual = _fit_real(columns[:, span], -voltage[span])
        fits.append((weights[0], residual / float(np.linalg.norm(voltage[span]))))
    (reactance_pu, misfit), *others = fits
    if not 0 < reactance_pu < LARGEST_REACTANCE_PU or misfit > 0.25:
        return None
    spread_pu = max(abs(other - reactance_pu) for other, _ in others)
    return Reading.around(reactance_pu, spread_pu + reactance_pu * min(0.5, 2 * misfit))
