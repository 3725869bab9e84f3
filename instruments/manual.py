"""Roles that have no interface, and that an operator fills at the terminal."""

import math
import sys
from typing import ClassVar

from pydantic import Field

from analysis.rating import Rating
from analysis.settings import Settings
from instruments.errors import BenchFault
from instruments.impedance_steps import ImpedanceStep, matching_step
from instruments.limits import Limits
from instruments.load_settings import LoadSettings, no_such_load
from instruments.references import ReferenceSettings
from instruments.roles import Role


class ManualSettings(Settings):
    # What prompts and reports call it.
    name: str = ""


class _Manual:
    """Remembers what the operator confirmed, and asks about what it does not know."""

    settings_type: ClassVar[type[Settings]] = ManualSettings
    needs_operator: ClassVar[bool] = True
    resources: tuple[str, ...] = ()
    title: ClassVar[str]

    def __init__(self, settings: ManualSettings, rating: Rating, limits: Limits) -> None:
        self._name = settings.name or f"the {self.title}"
        self._rating = rating
        self._limits = limits
        self._is_on: bool | None = None

    def connect(self) -> str:
        return f"{self._name}, operated by hand"

    def close(self) -> None:
        self._is_on = None

    def _ask(self, prompt: str) -> bool:
        """A bare Enter answers nothing, so that one pressed too early confirms nothing."""
        while True:
            print(f"\n>>> {prompt} [y/n] ", end="", file=sys.stderr, flush=True)
            answer = sys.stdin.readline() if sys.stdin is not None and sys.stdin.isatty() else ""
            if not answer:
                raise BenchFault(f"there is no operator at a terminal to answer: {prompt}")
            if answer.strip().lower() in ("y", "yes", "n", "no"):
                return answer.strip().lower().startswith("y")

    def _instruct(self, action: str) -> None:
        if not self._ask(f"{action}. Done?"):
            raise BenchFault(f"the operator did not confirm: {action}")

    def _switch(self, on: bool, action: str) -> None:
        if self._is_on is not on:
            self._is_on = None
            self._instruct(action)
            self._is_on = on

    def _state(self, question: str) -> bool:
        if self._is_on is None:
            self._is_on = self._ask(question)
        return self._is_on


class ManualSource(_Manual):
    roles: frozenset[Role] = frozenset({"source"})
    title = "source"

    def prepare_source(self) -> None:
        self.set_output(False)
        voltage_v = self._limits.voltage_pu * self._rating.peak_voltage_v / math.sqrt(2)
        current_a = self._limits.current_pu * self._rating.peak_current_a / math.sqrt(2)
        self._instruct(
            f"Set {self._name} to amplify its external reference, with limits of {voltage_v:.0f} V line to "
            f"neutral and {current_a:.1f} A"
        )

    def can_absorb(self) -> bool:
        return self._ask(f"Is regeneration on, and level control off, on {self._name}?")

    def set_output(self, on: bool) -> None:
        self._switch(on, f"Switch the output of {self._name} {'ON' if on else 'OFF'}")

    def output_is_on(self) -> bool:
        return self._state(f"Is the output of {self._name} on?")

    def measured_voltage_v(self) -> None:
        return None

    def trips(self) -> tuple[str, ...]:
        return ()  # A trip shows in the measured voltage instead.


class ManualContactor(_Manual):
    roles: frozenset[Role] = frozenset({"contactor"})
    title = "contactor"

    def set_closed(self, closed: bool) -> None:
        self._switch(closed, f"{'CLOSE' if closed else 'OPEN'} {self._name}")

    def is_closed(self) -> bool:
        return self._state(f"Is {self._name} closed?")


class ManualGridBreaker(ManualContactor):
    roles: frozenset[Role] = frozenset({"grid_breaker"})
    title = "grid breaker"


class ManualLoadSettings(ManualSettings, LoadSettings):
    pass


class ManualLoad(_Manual):
    settings_type = ManualLoadSettings
    roles: frozenset[Role] = frozenset({"load"})
    title = "load"

    def __init__(self, settings: ManualLoadSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings, rating, limits)
        self._settings = settings

    def offers(self, power_pu: complex) -> bool:
        return not power_pu or self._settings.step_for(power_pu, self._rating) is not None

    def set_load(self, power_pu: complex) -> None:
        if not power_pu:
            self._switch(False, f"Switch {self._name} OFF")
        elif step := self._settings.step_for(power_pu, self._rating):
            self._is_on = None  # It may be on at another power.
            setting = f"{step.p_w:.0f} W and {step.q_var:.0f} var inductive"
            self._switch(True, f"Set {self._name} to {setting}, at constant impedance, and switch it ON")
        else:
            raise BenchFault(f"{self._name} {no_such_load(power_pu)}")

    def is_loaded(self) -> bool:
        return self._state(f"Is {self._name} on?")


class ManualDeviceSettings(ManualSettings, ReferenceSettings):
    pass


class ManualDevice(_Manual):
    settings_type = ManualDeviceSettings
    roles: frozenset[Role] = frozenset({"device"})
    title = "device"

    def __init__(self, settings: ManualDeviceSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings, rating, limits)
        self._settings = settings
        self.reactive_kind = settings.reactive_kind
        self.reactive_range_pu = settings.reactive_range_pu

    def set_running(self, running: bool) -> None:
        self._switch(running, f"{'START' if running else 'STOP'} {self._name}")

    def is_running(self) -> bool:
        return self._state(f"Is {self._name} running?")

    def is_synchronised(self) -> bool:
        return self._ask(f"Is {self._name} synchronised?")

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        values = self._settings.in_units(self._rating, p_pu, reactive_pu)
        if self.reactive_kind == "voltage":
            reactive = f"voltage reference to {values['v_ll_v']:.1f} V line to line"
        else:
            reactive = f"reactive power reference to {values['q_var']:.0f} var"
        self._instruct(
            f"On {self._name}, set the power reference to {values['p_w']:.0f} W ({p_pu:.3f} pu) and the "
            f"{reactive} ({reactive_pu:.3f} pu)"
        )


class ManualImpedanceSettings(ManualSettings):
    steps: tuple[ImpedanceStep, ...] = Field(min_length=1)


class ManualImpedance(_Manual):
    settings_type = ManualImpedanceSettings
    roles: frozenset[Role] = frozenset({"test_impedance"})
    title = "test impedance"

    def __init__(self, settings: ManualImpedanceSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings, rating, limits)
        self._steps = (ImpedanceStep(r_ohm=0, l_mh=0), *settings.steps)
        self._step: ImpedanceStep | None = None

    def close(self) -> None:
        self._step = None

    def offers(self, impedance_pu: complex) -> bool:
        return matching_step(self._steps, impedance_pu, self._rating) is not None

    def set_impedance(self, impedance_pu: complex) -> None:
        step = matching_step(self._steps, impedance_pu, self._rating)
        if step is None:
            raise BenchFault(f"{self._name} has no step near {impedance_pu:.3f} pu")
        if step is not self._step:
            self._step = None
            setting = "bypass" if step is self._steps[0] else f"{step.r_ohm:g} ohm and {step.l_mh:g} mH"
            self._instruct(f"Set {self._name} to {setting}")
            self._step = step
