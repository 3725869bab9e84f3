"""What is known of how a device's Q answers its references, and how far a move could throw its power.

The real part of a move changes the power reference, and the imaginary part the reactive one.
"""

from typing import NamedTuple

# The peak of dQ/dV that an unknown device may have: a regulator with no droop, on a source of 0.02 pu.
STIFFEST = 50.0
TYPICAL_STIFFNESS = 4.0
# An undamped swing goes twice as far as the move that starts it.
OVERSHOOT = 2.0
# One answer may be small because a dead band took most of the move, so it lowers the ceiling only this much.
TRUST_PER_ANSWER = 2.0
# With a ceiling this far above the answers, the gain still counts as unknown.
VAGUE = 4.0
# Two answers in a row that are within this factor confirm each other.
AGREEMENT = 1.5
# Each move that gets no answer lengthens the next. Gently, since one that leaves a dead band acts in full.
STRIDE_PER_SILENCE = 1.25
# How far dQ/dP may be from the last one seen.
COUPLING_ERROR = 0.25
# A step of voltage starts a DC offset, which shows in P as much as in Q. The device's reactance limits it.
LEAST_REACTANCE_PU = 0.1
# A large move may swing by more than its share, as the device nears its own limits.
SWING_GROWTH = 1.5
# A smaller change of P says little about dQ/dP.
LEAST_TELLING_PU = 0.1


class PowerAnswer(NamedTuple):
    """For each unit of a change of the power reference: the change of Q at rest, and the peaks of P and Q."""

    q_per_p: float = 0.0
    peak: complex = 0j

    @property
    def p_overshoot(self) -> float:
        return max(OVERSHOOT, self.peak.real)

    @property
    def q_swing(self) -> float:
        """Beyond what the coupling explains. Some devices swing in Q by several times the change of P."""
        return max(COUPLING_ERROR, SWING_GROWTH * self.peak.imag - OVERSHOOT * abs(self.q_per_p))


class Sensitivity:
    """On one grid impedance. The ceiling keeps a move safe. The gain and the coupling only aim it."""

    def __init__(self, by_voltage: bool, answer: PowerAnswer) -> None:
        self._by_voltage, self._answer, self.q_per_p = by_voltage, answer, answer.q_per_p
        self.forget_gain()

    def forget_gain(self) -> None:
        # dQ by the reactive reference: the best guess, and the most that it may be at its peak.
        self.gain, self.ceiling = (TYPICAL_STIFFNESS, STIFFEST) if self._by_voltage else (1.0, OVERSHOOT)
        self.stride = 1.0
        # How long the device was watched for its last answer.
        self.watched_s: float | None = None
        self._answers: list[float] = []
        self._last_answered_move = 0.0

    @property
    def is_vague(self) -> bool:
        return not self._answers or self.ceiling > VAGUE * self._highest_peak

    @property
    def _highest_peak(self) -> float:
        return OVERSHOOT * max([*self._answers, 1.0])

    def is_mostly_reactive(self, move: complex) -> bool:
        return abs(self.gain * move.imag) > abs(move.real)

    def effect(self, move: complex) -> complex:
        return complex(move.real, self.q_per_p * move.real + self.gain * move.imag)

    def reach(self, move: complex) -> tuple[complex, complex]:
        """The lowest and the highest change of P + jQ on the way, whichever reference acts first."""
        active, reactive = self._answer.p_overshoot * move.real, self.ceiling * move.imag
        coupled = self.q_per_p * active
        offset = min(self.ceiling / OVERSHOOT, 1 / LEAST_REACTANCE_PU) * abs(move.imag)
        doubt = complex(offset, self._answer.q_swing * abs(move.real))
        lowest, highest = (complex(end(active, 0), end(coupled, 0) + end(reactive, 0)) for end in (min, max))
        return lowest - doubt, highest + doubt

    def learn_coupling(self, move: complex, q_pu: float) -> None:
        if abs(move.real) > LEAST_TELLING_PU and not self.is_mostly_reactive(move):
            self.q_per_p = (q_pu - self.gain * move.imag) / move.real

    def learn_gain(self, move: complex, q_pu: float, background_pu: float, watched_s: float) -> None:
        """From the change of Q that a move made, and what might have come without it."""
        gain = min((q_pu - self.q_per_p * move.real) / move.imag, STIFFEST)
        if gain * abs(move.imag) < background_pu + COUPLING_ERROR * abs(move.real):
            self._last_answered_move, self.stride = 0.0, self.stride * STRIDE_PER_SILENCE
            return
        # After a turn or a silence, a dead band may have taken a part of the move.
        is_whole = self._last_answered_move * move.imag > 0
        is_confirmed = is_whole and 1 / AGREEMENT < gain / self._answers[-1] < AGREEMENT
        self.gain = gain if is_whole or not self._answers else max(gain, self.gain)
        self._answers.append(gain)
        lowered = self.ceiling / (1 if self.stride > 1 else TRUST_PER_ANSWER)
        self.ceiling = max(self._highest_peak, 0 if is_confirmed else lowered)
        self._last_answered_move, self.stride, self.watched_s = move.imag, 1.0, watched_s
