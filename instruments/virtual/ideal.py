"""Every role, filled straight from the plant: no driver, no socket, and no error of any instrument.

Each can be made with no plant, to plan with.
"""

import math
from typing import ClassVar, Literal

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import CHANNELS
from analysis.stimuli.carrier import Carrier
from analysis.stimuli.repertoire import EVERYTHING
from analysis.stimuli.stages import Playable
from analysis.stimuli.stimulus import Stimulus
from instruments.roles import Block, Stream
from instruments.start_up import StartUp
from instruments.virtual.plant import Plant

# The device's protection acts at the end of a block.
BLOCK_S = 0.1
_REACTIVE_RANGES_PU = {"voltage": (0.5, 1.8), "power": (-2.0, 2.0)}


class IdealPart:
    needs_operator: ClassVar[bool] = False
    resources: tuple[str, ...] = ()
    plant: Plant

    def __init__(self, *roles: str) -> None:
        self.roles = frozenset(roles)


class IdealSource(IdealPart):
    """The voltage is made at each of the plant's steps, of which there are `steps` to a sample."""

    repertoire = EVERYTHING

    def __init__(self, rating: Rating, sample_rate_hz: float, steps: int) -> None:
        super().__init__("source", "waveform", "acquisition")
        self.nominal_sample_rate_hz, self._steps = sample_rate_hz, steps
        self._scale = (rating.peak_voltage_v,) * 3 + (rating.peak_current_a,) * 3
        self._carrier, self._position = Carrier(rating.f0_hz, sample_rate_hz * steps), 0
        # Of each step from one sample to the next: its weight in the first, and in the second.
        rising = np.arange(steps) / steps
        self._weights = np.column_stack([1 - rising, rising]) / steps
        self._begun = np.zeros((len(CHANNELS), 1))

    def can_absorb(self) -> bool:
        return True

    def set_output(self, on: bool) -> None:
        self.plant.absorbs = True
        self.plant.set_relay(on)

    def output_is_on(self) -> bool:
        return self.plant.relay_closed

    def measured_voltage_v(self) -> None:
        return None

    def trips(self) -> tuple[str, ...]:
        return ()

    def play(self, stimulus: Playable) -> range:
        first = math.ceil(self._carrier.play(stimulus) / self._steps)
        return range(first, first + 1)

    def zero_output(self) -> None:
        self._carrier.play(Stimulus(voltage_pu=0.0, fade_s=0.0))

    def start_stream(self, *, with_waveform: bool) -> Stream:
        count = len(CHANNELS)
        return Stream(
            self.nominal_sample_rate_hz, CHANNELS, CHANNELS, self._scale, (math.inf,) * count, (0.0,) * count
        )

    def block_is_due(self) -> bool:
        return False

    def read_block(self, most_samples: int) -> Block:
        count = min(most_samples, round(BLOCK_S * self.nominal_sample_rate_hz))
        steps = count * self._steps
        if all(stage.is_balanced for _, stage in self._carrier.timeline.placed):
            source, zero_sequence = self._carrier.next(steps), np.zeros(steps)
        else:
            phases = self._carrier.next_phases(steps)
            source, zero_sequence = space_vector(phases), phases.mean(axis=1)
        with self.plant.lock:
            signals = self.plant.step(source, zero_sequence)
        first, self._position = self._position, self._position + count
        return Block(first, self._sampled(signals))

    def _sampled(self, signals: Floats) -> Floats:
        """Through a triangular window around each sample, which delays nothing.

        It has zeros at the multiples of the sample rate. Without them, the steps of a bridge that is updated
        at that rate would fold onto the fundamental, and turn the voltage by a degree.
        """
        parts = signals.reshape(len(CHANNELS), -1, self._steps) @ self._weights
        begun = np.hstack([self._begun, parts[..., 1]])
        self._begun = begun[:, -1:]
        return np.ascontiguousarray((begun[:, :-1] + parts[..., 0]).T)


class IdealImpedance(IdealPart):
    def offers(self, impedance_pu: complex) -> bool:
        return impedance_pu.real >= 0 and impedance_pu.imag >= 0

    def set_impedance(self, impedance_pu: complex) -> None:
        self.plant.test_impedance_pu = impedance_pu


class IdealLoad(IdealPart):
    def offers(self, power_pu: complex) -> bool:
        return power_pu.real >= 0 and power_pu.imag >= 0

    def set_load(self, power_pu: complex) -> None:
        self.plant.load_pu = complex(power_pu)

    def is_loaded(self) -> bool:
        return bool(self.plant.load_pu)


class IdealContactor(IdealPart):
    def set_closed(self, closed: bool) -> None:
        self.plant.set_contactor(closed)

    def is_closed(self) -> bool:
        return self.plant.contactor_closed


class IdealBreaker(IdealPart):
    def set_closed(self, closed: bool) -> None:
        self.plant.set_breaker(closed)

    def is_closed(self) -> bool:
        return self.plant.breaker_closed


class IdealUnit(IdealPart):
    """The device, or the second unit at a `share` of its rating."""

    start_up = StartUp()

    def __init__(self, role: str, reactive_kind: Literal["voltage", "power"], share: float = 1.0) -> None:
        super().__init__(role)
        self.reactive_kind, self.share = reactive_kind, share
        self.reactive_range_pu = _REACTIVE_RANGES_PU[reactive_kind]
        self._number = 0 if role == "device" else 1

    def set_running(self, running: bool) -> None:
        self.plant.units[self._number].set_running(running)

    def is_running(self) -> bool:
        return self._number < len(self.plant.units) and self.plant.units[self._number].running

    def is_synchronised(self) -> bool:
        return self.plant.units[self._number].synchronised

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self.plant.units[self._number].set_references(p_pu, reactive_pu)
