"""The controller of inverter.c as a Python class. In a device file: file = "inverter.py:Inverter"."""

import cmath
import math
from dataclasses import dataclass
from typing import ClassVar

AXES = [cmath.rect(1, 2 * math.pi * k / 3) for k in range(3)]
FILTER_S, RELEASE_S, DELAY_SAMPLES, FEED_FORWARD = 0.01, 0.02, 1.5, 0.5
DIP_BELOW, ORDER_SPAN, HOLD_SPAN = 0.9, 0.4, 0.08
LARGEST_ERROR, LEAST_EMF, MOST_EMF, LIMITING = 0.04, 0.8, 1.2, 1.01


def clip(value, least, most):
    return min(max(value, least), most)


def share(v, span):
    return clip(1 - (DIP_BELOW - v) / span, 0, 1)


def from_phases(abc):
    a, b, c = abc.tolist()
    return 2 / 3 * (a + b * AXES[1] + c * AXES[2])


@dataclass
class Inverter:
    """The constructor's arguments are the parameters."""

    Sbase: float = 2.0
    Vbase: float = 0.69
    Fbase: float = 60.0
    Xf: float = 0.15
    Rf: float = 0.01
    H: float = 3.0
    Droop: float = 0.05
    Tdamp: float = 0.12
    Vdroop: float = 0.05
    Kv: float = 8.0
    Xv: float = 0.25
    Rv: float = 0.06
    Kc: float = 0.6
    Imax: float = 1.5

    version = "1.0"
    sample_time_s = 100e-6
    inputs: ClassVar = {"V": 3, "I": 3, "Enable": 1, "Pset": 1, "Vset": 1}
    outputs: ClassVar = {"E": 3, "Freq": 1, "Limited": 1}
    units: ClassVar = {"V": "kV", "I": "kA", "Pset": "MW", "Vset": "pu", "E": "kV", "Freq": "Hz"}

    def __post_init__(self):
        self.follow(1 + 0j)

    def follow(self, terminal):
        self.angle, self.emf, self.voltage = cmath.phase(terminal), abs(terminal), complex(abs(terminal))
        self.virtual_current = self.reference = 0j
        self.speed, self.q, self.overload = 0.0, 0.0, 1.0

    def step(self, V, I, Enable, Pset, Vset):  # noqa: E741, N803
        peak_kv = self.Vbase * math.sqrt(2 / 3)
        step_s, step_rad = self.sample_time_s, 2 * math.pi * self.Fbase * self.sample_time_s
        terminal = from_phases(V) / peak_kv
        if not Enable:
            self.follow(terminal)
        turn = cmath.rect(1, self.angle)
        v, i = terminal / turn, from_phases(I) * 1.5 * peak_kv / self.Sbase / turn
        power = v * i.conjugate()
        self.voltage += (v - self.voltage) * step_s / FILTER_S
        self.q += (power.imag - self.q) * step_s / FILTER_S

        last, self.reference = self.reference, self.limited_current(v, step_rad)
        unlimited_p = power.real + (v * (self.virtual_current - self.reference).conjugate()).real
        w = self.swing(share(abs(self.voltage), ORDER_SPAN) * Pset / self.Sbase - unlimited_p)
        self.regulate_voltage(abs(self.voltage), Vset)

        fed = FEED_FORWARD * v + (1 - FEED_FORWARD) * self.voltage
        across = complex(self.Rf, w * self.Xf) * self.reference + self.Xf / step_rad * (self.reference - last)
        bridge = (
            (fed + across + self.Kc * (last - i)) * turn * cmath.rect(peak_kv, w * step_rad * DELAY_SAMPLES)
        )
        self.angle += w * step_rad
        phases = [(bridge / axis).real for axis in AXES]
        return {"E": phases, "Freq": w * self.Fbase, "Limited": self.overload > LIMITING}

    def limited_current(self, v, step_rad):
        branch = complex(self.Rv, self.Xv)
        self.virtual_current += (self.emf - v - branch * self.virtual_current) / (
            self.Xv / step_rad + branch / 2
        )
        overload = max(abs(self.virtual_current) / self.Imax, 1)
        self.overload = max(
            self.overload + (overload - self.overload) * self.sample_time_s / RELEASE_S, overload
        )
        return self.virtual_current / self.overload

    def swing(self, surplus):
        lead = self.Tdamp / (2 * self.H)
        slope = (surplus - (self.speed + lead * surplus) / (self.Droop + lead)) / (2 * self.H)
        self.speed += self.sample_time_s * slope
        return 1 + self.speed + self.Tdamp * slope

    def regulate_voltage(self, v, v_set):
        error = clip(v_set - self.Vdroop * self.q - v, -LARGEST_ERROR, LARGEST_ERROR)
        if not (self.overload > LIMITING and error * self.q > 0):
            change = self.sample_time_s * self.Kv * error * share(v, HOLD_SPAN)
            self.emf = clip(self.emf + change, LEAST_EMF, MOST_EMF)
