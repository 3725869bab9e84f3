"""Moves the references until the measured power is the wanted one, and never far past its current.

Three things keep the current down, whatever the device:

- A move is cut until its worst outcome is within the step's current and a margin.
- The next move waits until the last one has nearly run its course, and allows for what is left of it.
- If the current passes the margin all the same, the trim goes back and starts again, more patiently.
"""

import itertools

from sequences.live.sensitivity import Sensitivity
from sequences.live.session import Session
from sequences.live.steering import RESOLUTION_PU, NotReached, Steering, largest

TOLERANCE_PU = 0.009
LARGEST_MOVE_PU = 0.35
MOST_MOVES = 80
MOST_RETREATS = 3
# Above the step's current: where a move may end at worst, and where the trim goes back.
PLANNED_MARGIN_PU = 0.13
GUARDED_MARGIN_PU = 0.15
# Above the present current, while that is higher still.
SLACK_PU = 0.05
# No move is made while the device is further than this from the end of the last one.
LAG_PU = 0.12
# A device whose P rests further than this from its reference does not follow. It might catch up all at once.
FOLLOWING_PU = 0.15
# The most Q that a move may make, at worst, while the device's gain is unknown.
PROBE_PU = 1.0
# An answer that lasts this many times as long as the one before shows a slow loop behind a quick one.
SLOWER = 5
MAKING_ROOM_S = 0.2


class _OverloadError(Exception):
    """The current has passed the guarded margin, and is rising."""


class Trim:
    def __init__(
        self, session: Session, steering: Steering, known: Sensitivity, wanted: complex, grid_pu: complex
    ) -> None:
        self._steering, self._known, self._wanted, self._grid_pu = steering, known, wanted, grid_pu
        self._session, self._trip_pu = session, session.facts.limits.current_pu
        self._first_reactive_pu, self._move, self._retreats = steering.references.imag, 0j, 0
        self._first_pu = self._rising_from_pu = self._current_pu(steering.power)
        # Where P and Q are going: what the moves should do, until a measurement is steady enough to say.
        self._expected = steering.power
        self._measured_at = steering.references, steering.power.imag

    def run(self) -> None:
        steering = self._steering
        for _ in range(MOST_MOVES):
            try:
                if self._known.is_mostly_reactive(self._move):
                    self._learn_gain()
                steering.watch_until(self._has_arrived_or_has_a_move, self._guard)
            except _OverloadError:
                self._retreat()
                continue
            if not self._move:
                return
            self._make(self._move)
        raise NotReached(
            f"it was not reached in {MOST_MOVES} changes of the references: they may be rounded too coarsely"
        )

    def _make(self, move: complex) -> None:
        self._expected += self._known.effect(move)
        self._steering.move_to(self._steering.within_ranges(self._steering.references + move))

    def _learn_gain(self) -> None:
        steering, known = self._steering, self._known

        def has_answered_fully() -> bool:
            to_come_pu = max(2 * abs(steering.rise.imag), steering.unsettled.imag)
            return to_come_pu < max(abs(steering.response.imag), 2 * RESOLUTION_PU)

        steering.watch_until(has_answered_fully, self._guard)
        has_moved = abs(steering.response.imag) > 2 * TOLERANCE_PU
        if has_moved and known.watched_s and steering.elapsed_s > SLOWER * known.watched_s:
            self._start_again()
        else:
            known.learn_gain(self._move, steering.response.imag, steering.background_pu, steering.elapsed_s)
        self._take_measured_q()

    def _start_again(self) -> None:
        self._known.forget_gain()
        self._steering.expect_slowness()

    def _has_arrived_or_has_a_move(self) -> bool:
        steering = self._steering
        self._update_expectation()
        error = self._wanted - steering.power
        later_error = error - steering.trend.slope_per_s * steering.creep_s
        miss_pu = max(map(largest, (error, later_error, steering.unsettled)))
        has_arrived = miss_pu < TOLERANCE_PU and steering.is_at_rest(TOLERANCE_PU)
        self._move = 0j if has_arrived else self._next_move()
        return has_arrived or bool(self._move)

    def _update_expectation(self) -> None:
        steering = self._steering
        signs = self._expected - steering.power, steering.response, steering.rise, steering.unsettled
        if _stays_away(*(sign.real for sign in signs)):
            self._expected = complex(steering.power.real, self._expected.imag)
        if _stays_away(*(sign.imag for sign in signs)):
            references, q_pu = self._measured_at
            self._known.learn_coupling(steering.references - references, steering.power.imag - q_pu)
            self._take_measured_q()

    def _take_measured_q(self) -> None:
        self._expected = complex(self._expected.real, self._steering.power.imag)
        self._measured_at = self._steering.references, self._expected.imag

    @property
    def _doubt(self) -> complex:
        """How far P and Q may be from where they are expected, now or later."""
        lag, unsettled = self._expected - self._steering.power, self._steering.unsettled
        return complex(max(abs(lag.real), unsettled.real), max(abs(lag.imag), unsettled.imag))

    def _next_move(self) -> complex:
        """Zero while it is better to wait."""
        error_pu = min(largest(self._wanted - power) for power in (self._expected, self._steering.power))
        doubt_pu = largest(self._doubt)
        if error_pu < TOLERANCE_PU or doubt_pu > min(error_pu, LAG_PU):
            return 0j
        if abs(self._steering.references.real - self._expected.real) > FOLLOWING_PU:
            return self._give_up_at_rest(
                "its active power does not follow its reference (check its power limits and its DC supply)"
            )
        aimed = self._aim()
        move = self._steering.within_ranges(self._steering.references + aimed) - self._steering.references
        if self._size_pu(move) < min(self._size_pu(aimed) / 2, RESOLUTION_PU):
            key = "active_range_pu" if abs(aimed.real - move.real) > RESOLUTION_PU else "reactive_range_pu"
            return self._give_up_at_rest(f"a reference is at the end of its range (the device's {key})")
        safe = self._cut_to_fit(move)
        if doubt_pu > 2 * TOLERANCE_PU:
            is_probe = self._known.is_vague and not move.real
            # A probe's answer would be lost in the doubt, and so would a move that the doubt has cut short.
            return 0j if is_probe or self._size_pu(safe) < min(self._size_pu(move), 2 * doubt_pu) else safe
        return safe or self._give_up_at_rest(
            "any further change of the references could raise the current too far"
        )

    def _give_up_at_rest(self, reason: str) -> complex:
        if self._steering.is_at_rest():
            raise NotReached(reason)
        return 0j

    def _size_pu(self, move: complex) -> float:
        return largest(complex(move.real, self._known.gain * move.imag))

    def _aim(self) -> complex:
        known, error = self._known, self._wanted - self._expected
        active, q_error_pu = _worth_moving(error.real), _worth_moving(error.imag)
        unloads = abs(self._expected.real + active) < abs(self._expected.real) - TOLERANCE_PU
        # Q first when it is far out: more active power could pull the device out of step.
        if abs(error.imag) > LARGEST_MOVE_PU and not unloads:
            active = 0.0
        reactive = (known.stride * q_error_pu - known.q_per_p * active) / known.gain
        if not known.is_vague:
            return complex(active, reactive)
        # Each by itself, so that the answers can be told apart.
        if active and (unloads or abs(known.gain * reactive) < TOLERANCE_PU):
            return complex(active, 0)
        return complex(0, _limited(reactive, PROBE_PU / known.ceiling))

    def _cut_to_fit(self, move: complex) -> complex:
        planned_pu = self._current_pu(self._wanted) + PLANNED_MARGIN_PU
        allowed_pu = max(planned_pu, self._current_pu(self._steering.power) + SLACK_PU)
        allowed_pu, doubt = min(allowed_pu, self._trip_pu - TOLERANCE_PU), self._doubt
        while max(abs(move.real), self._known.ceiling * abs(move.imag)) > RESOLUTION_PU:
            lowest, highest = self._known.reach(move)
            ends = self._expected + lowest - doubt, self._expected + highest + doubt
            corners = (complex(p.real, q.imag) for p, q in itertools.product(ends, repeat=2))
            if max(map(self._current_pu, corners)) <= allowed_pu:
                return move
            move *= 0.9
        return 0j

    def _current_pu(self, power: complex) -> float:
        """At the voltage that this power would leave behind the test impedance: dV = (R dP + X dQ) / V."""
        voltage_pu = self._steering.voltage_pu
        rise_pu = (self._grid_pu * (power - self._steering.power).conjugate()).real / voltage_pu
        return abs(power) / max(voltage_pu + rise_pu, voltage_pu / 2)

    def _guard(self) -> None:
        current_pu = self._steering.current_pu
        allowed_pu = max(self._current_pu(self._wanted), self._first_pu) + GUARDED_MARGIN_PU
        if current_pu > max(allowed_pu, self._rising_from_pu + 2 * TOLERANCE_PU):
            self._rising_from_pu = current_pu
            raise _OverloadError
        self._rising_from_pu = min(self._rising_from_pu, current_pu)

    def _retreat(self) -> None:
        """To the reactive reference at which the device last rested."""
        steering = self._steering
        self._retreats += 1
        if self._retreats > MOST_RETREATS:
            raise NotReached(
                f"its current rose to {self._rising_from_pu:.2f} pu while the references were changed"
            )
        # A step of the voltage makes P swing, so room is made for that first.
        if abs(steering.references.real) > LARGEST_MOVE_PU:
            self._make(complex(-steering.references.real / 2, 0))
            self._session.wait(MAKING_ROOM_S)
        self._make(complex(0, self._first_reactive_pu - steering.references.imag))
        self._move = 0j
        self._start_again()
        self._known.ceiling *= 2**self._retreats


def _stays_away(gap_pu: float, response_pu: float, rise_pu: float, unsettled_pu: float) -> bool:
    """Whether P or Q will not close the gap to where it was expected."""
    is_moving = abs(rise_pu) > max(min(abs(gap_pu), abs(response_pu)) / 2, RESOLUTION_PU)
    return not (is_moving and rise_pu * gap_pu > 0) and unsettled_pu < max(abs(gap_pu), RESOLUTION_PU)


def _worth_moving(error_pu: float) -> float:
    return _limited(error_pu, LARGEST_MOVE_PU) if abs(error_pu) > TOLERANCE_PU / 2 else 0.0


def _limited(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
