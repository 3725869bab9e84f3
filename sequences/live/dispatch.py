"""Takes the device from one step's operating point to the next, and back to no load."""

import math

from analysis.errors import InputError
from instruments.errors import BenchFault
from sequences.live.current_check import FIRST_CURRENT_PU, check_current_sensors
from sequences.live.run_events import ImpedanceSwitched
from sequences.live.sensitivity import PowerAnswer, Sensitivity
from sequences.live.session import Phasors, Session
from sequences.live.setpoints import check_dispatch
from sequences.live.steering import NotReached, Steering
from sequences.live.trim import FOLLOWING_PU, Trim

# Towards no load, a swing mostly lowers the current. A small current has less room for one across it.
UNLOADING_MOVE_PU = 0.35
LEAST_UNLOADING_MOVE_PU = 0.1
UNLOADED_PU = 0.03
SWITCHING_S = 0.1


class DispatchNotReached(BenchFault):
    """The step cannot be run. The device is back at no load, and the bench can go on."""


class Dispatcher:
    def __init__(self, session: Session, idle: Phasors) -> None:
        self._session, self.steering = session, Steering(session, idle)
        # What is switched in, what was last asked for, and how far P then rested from its reference.
        self.impedance_pu = self.dispatch_pu = 0j
        self._p_error_pu = 0.0
        self._sensitivities: dict[complex, Sensitivity] = {}
        self._answer = PowerAnswer()

    def check_current_sensors(self) -> None:
        power_pu = min(FIRST_CURRENT_PU, self._session.facts.limits.power_pu)
        try:
            self._answer = check_current_sensors(self.steering, power_pu)
        except BenchFault:
            self._session.verify()  # A device that has stopped is not the sensors' fault.
            raise

    def prepare(self, p_pu: float, q_pu: float, impedance_pu: complex) -> None:
        """Nominal voltage, this dispatch, and this test impedance if the bench has it."""
        session, steering = self._session, self.steering
        check_dispatch(session.facts.limits, p_pu, q_pu)
        self.quieten()
        switched = session.bench.roles.get("test_impedance")
        wanted_pu = impedance_pu if switched and switched.offers(impedance_pu) else 0j
        if switched and wanted_pu != self.impedance_pu:
            self._unload_fully("the test impedance cannot be switched")
            with session.supervisor.working():
                self.switch_impedance(wanted_pu)
            session.wait(SWITCHING_S)
        known = self._sensitivities.setdefault(wanted_pu, Sensitivity(steering.by_voltage, self._answer))
        steering.start_time_out()
        steering.look_afresh()
        try:
            Trim(session, steering, known, complex(p_pu, q_pu), wanted_pu).run()
        except NotReached as error:
            session.verify()
            power, references = steering.power, steering.references
            problem = (
                f"the dispatch cannot be trimmed to P {p_pu:g}, Q {q_pu:g} pu: {error}. References of "
                f"{references.real:.3f} and {references.imag:.3f} pu give P {power.real:.3f}, "
                f"Q {power.imag:.3f} pu"
            )
            del self._sensitivities[wanted_pu]
            self._unload_fully(problem)
            raise DispatchNotReached(problem) from error
        self.dispatch_pu, self._p_error_pu = complex(p_pu, q_pu), (steering.power - steering.references).real

    @property
    def expected_p_pu(self) -> float:
        return self.steering.references.real + self._p_error_pu

    def switch_impedance(self, impedance_pu: complex) -> None:
        """At once, whatever current flows. It may be called from any thread."""
        self._session.bench.roles["test_impedance"].set_impedance(impedance_pu)
        self.impedance_pu = impedance_pu
        self._session.supervisor.emit(ImpedanceSwitched(impedance_pu))

    def jump_to(self, references: complex) -> None:
        """One change of the device's references, with no trim."""
        steering, limits = self.steering, self._session.facts.limits
        check_dispatch(
            self._session.bench.limits, references.real, 0.0 if steering.by_voltage else references.imag
        )
        if steering.within_ranges(references) != references:
            raise InputError(
                f"references of {references.real:g} and {references.imag:g} pu are outside the device's "
                "active_range_pu or reactive_range_pu"
            )
        # It drives the same current as a jump of the source's voltage does.
        change_percent = 100 * abs((references - steering.references).imag)
        if steering.by_voltage and change_percent > limits.magnitude_jump_percent + 1e-9:
            raise InputError(
                f"a change of the voltage reference by {change_percent:.3g} % is past the bench's "
                f"limits.magnitude_jump_percent = {limits.magnitude_jump_percent:g}"
            )
        steering.move_to(references)

    def quieten(self) -> None:
        self._session.return_to_nominal()
        self._session.finish_fade()

    def unload(self) -> None:
        """Back to no load along a straight line, at the device's pace, which keeps a weak one in step."""
        steering = self.steering
        steering.start_time_out()
        first, power = steering.references, steering.power
        q_per_p = abs(self._answer.q_per_p) + self._answer.q_swing
        way_pu = abs(first.real) * max(q_per_p, 1) + abs(power.imag)
        moves = max(
            math.ceil(way_pu / min(UNLOADING_MOVE_PU, max(abs(power) / 2, LEAST_UNLOADING_MOVE_PU))), 1
        )

        def is_keeping_up() -> bool:
            is_behind = abs(steering.power.real) > abs(steering.references.real) + FOLLOWING_PU
            return (not is_behind and steering.unsettled.imag < UNLOADING_MOVE_PU) or steering.is_at_rest()

        for left in reversed(range(moves)):
            steering.move_to(steering.no_load + (first - steering.no_load) * left / moves)
            steering.watch_until(is_keeping_up)

    def _unload_fully(self, occasion: str) -> None:
        """A device that cannot even be unloaded is a fault, and the bench shuts down."""
        steering = self.steering
        try:
            self.unload()
            steering.watch_until(lambda: abs(steering.unsettled) < UNLOADED_PU)
            if abs(steering.power.real) > FOLLOWING_PU:
                raise NotReached(f"it still gives {steering.power.real:.2f} pu")
        except NotReached as error:
            self._session.verify()
            raise BenchFault(f"{occasion}. The device cannot be unloaded: {error}") from error
