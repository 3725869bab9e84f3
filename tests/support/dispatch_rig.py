"""What the dispatcher needs of a session, straight on a converter, with a record of the true current."""

import cmath
import contextlib
from collections import deque
from types import SimpleNamespace

import numpy as np

from analysis.signals.frames import PHASE_AXES
from controllers.time_domain.simulation import ModelConverter
from instruments.limits import Limits
from instruments.start_up import StartUp
from sequences.live.session import Phasors

WINDOW_S = 0.1
STEP_S = 1e-3
SCR_3_PU = 0.0548 + 0.3288j
# As on the virtual bench, where it is 0.1 % of each of a window's 1,000 samples.
NOISE_PU = 0.001 * np.sqrt(2 / 1000)


class DispatchRig:
    """It is the session, the device and the test impedance. The source is 1 % low, as the virtual bench's.

    The device acts on references after `delay_s`, and rounds them to `quanta_pu`. `peak_pu` is the largest
    true current of any millisecond, since it was last set to zero.
    """

    needs_operator = False

    def __init__(
        self,
        model,
        *,
        delay_s=0.0,
        quanta_pu=(1e-6, 1e-6),
        source_pu=0.99,
        grid_pu=0.0033 + 0.0197j,
        noise_pu=NOISE_PU,
        current_gain=1.0,
        seed=0,
        **start_up,
    ):
        self.converter = ModelConverter(model, STEP_S)
        self.reactive_kind = self.converter.reactive_kind
        self.reactive_range_pu = (0.5, 1.8) if self.reactive_kind == "voltage" else (-1.0, 1.0)
        roles = {"device": self, "test_impedance": self}
        self.bench = SimpleNamespace(device=self, roles=roles, start_up=StartUp(**start_up))
        self.facts = SimpleNamespace(limits=Limits())
        self.supervisor = SimpleNamespace(working=contextlib.nullcontext, emit=lambda event: None)
        self.open_circuit_pu, self.bench_time_s = complex(source_pu), 0.0
        self.told, self.peak_pu, self.power_pu, self.current_pu, self.test_pu = [], 0.0, 0j, 0.0, 0j
        self._delay_s, self._quanta_pu, self._grid_pu = delay_s, np.array(quanta_pu), grid_pu
        self._noise_pu, self._gain, self._rng = noise_pu, current_gain, np.random.default_rng(seed)
        self._on_the_way = deque()
        # A window is whole cycles, so every one has the same carrier.
        turns = model.parameters.f0_hz * STEP_S * np.arange(round(WINDOW_S / STEP_S))
        self._carrier = np.exp(2j * np.pi * turns)
        self.converter.set_references(0.0, source_pu if self.reactive_kind == "voltage" else 0.0)
        self.converter.synchronise(cmath.rect(source_pu, 0))

    def set_references(self, p_pu, reactive_pu):
        assert self.reactive_range_pu[0] <= reactive_pu <= self.reactive_range_pu[1]
        self.told.append((p_pu, reactive_pu))
        rounded = np.round(np.array([p_pu, reactive_pu]) / self._quanta_pu) * self._quanta_pu
        self._on_the_way.append((self.bench_time_s + self._delay_s, rounded))

    def offers(self, impedance_pu):
        return True

    def set_impedance(self, impedance_pu):
        self.test_pu = impedance_pu

    def return_to_nominal(self):
        pass

    def finish_fade(self):
        pass

    def verify(self):
        pass

    def wait(self, duration_s):
        for _ in range(round(duration_s / WINDOW_S)):
            self._advance()

    def measure(self):
        voltage, current = self._advance()
        noise = self._noise_pu * self._rng.standard_normal(12).view(complex).reshape(2, 3)
        return Phasors(*(np.array([[voltage], [self._gain * current]]) * PHASE_AXES.conj() + noise))

    def _advance(self):
        while self._on_the_way and self._on_the_way[0][0] <= self.bench_time_s + STEP_S:
            self.converter.set_references(*self._on_the_way.popleft()[1])
        source = self.open_circuit_pu * self._carrier
        voltage, current = self.converter.advance(source, self._grid_pu + self.test_pu)
        self.bench_time_s += WINDOW_S
        self.peak_pu = max(float(np.abs(current).max()), self.peak_pu)
        assert self.peak_pu < 10, "the model has run away"
        voltage, current = (np.vdot(self._carrier, part) / len(part) for part in (voltage, current))
        self.power_pu, self.current_pu = voltage * current.conjugate(), abs(current)
        return voltage, current
