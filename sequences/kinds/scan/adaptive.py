"""The adaptive scan: listen, probe, then measure in rounds until the verdict and the accuracy are reached."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.estimation.experiment import DISTORTION_LIMIT, Experiment, experiments_in
from analysis.estimation.listening import busy_lines_hz, current_swing_pu
from analysis.estimation.noise import current_power
from analysis.estimation.solve import combine
from analysis.frequency.response import Response
from analysis.judging.jump_limits import JumpRequirement
from analysis.judging.refinement import Wish, next_wishes
from analysis.stimuli.excitation import free_lines_hz, joint_experiments, scaled
from analysis.stimuli.scan_labels import ScanLabels
from analysis.stimuli.stimulus import Tones, common_period_s
from sequences.kinds.scan.capture import FADE_S, LATENCY_S, capture_s, playing, record_experiments
from sequences.procedure import Rig

_LISTEN_S, _PROBE_S = 0.5, 0.4
_PROBE_SHARE = 0.2
# Below the swing of a typical device, a tone is made larger, by up to so much.
_SWING_HZ, _MOST_BOOST = 4.0, 2.5
# The current's peak over its rms: its phases, unlike the voltage's, are not chosen.
_CURRENT_CREST = 2.8
# Of the room that the bench's limits leave.
_ROOM_USED = 0.85
_BACK_OFF, _MOST_BACK_OFFS = 0.55, 3
# One tone has at most this share of the voltage's peak, and of the rms current that the first round drew.
# More can drive a resonance out of the range that was found linear.
_LARGEST_TONE = 0.4
# A finer grid than this would make the stimulus slow to design.
_HIGHEST_HARMONIC = 8192
_SHORTEST_ROUND_S = 0.5
# What is seen twice tells the transient from the distortion. So the first tones repeat soon, which also
# leaves room between them, and the first experiments last at least this long, and this many periods.
FIRST_PERIOD_S, _FIRST_S, _FIRST_PERIODS = 1.0, 2.65, 1.2
# Later rounds allow for the transient with this share of the first. A device is slow if estimating its
# transient multiplies a tone's variance by more than `_SLOW`.
_SETTLING_SHARE, _SLOW_SETTLING_SHARE, _SLOW = 0.2, 0.5, 2.0
# The tones of a later round may be as close as those of a period of this length.
_CLOSE_PERIOD_S = 3.0
_TRIAL = ScanLabels(trial=True).stored()


def _round_s(steady_s: float) -> float:
    """At most, for two experiments. The transient is estimated, so nothing but the fade is waited for."""
    return 2 * (LATENCY_S + capture_s(FADE_S, steady_s))


def _period_s(tones_hz: Floats) -> float:
    """Several of the tones' own if that is short."""
    period_s = common_period_s(tones_hz)
    assert period_s is not None
    return period_s * math.ceil(FIRST_PERIOD_S / period_s - 1e-9)


def _first_steady_s(tones_hz: Floats) -> float:
    return max(_FIRST_S, _FIRST_PERIODS * _period_s(tones_hz))


def least_time_s(tones_hz: Floats) -> float:
    return _LISTEN_S + LATENCY_S + _PROBE_S + _round_s(_first_steady_s(tones_hz))


def _first_experiments(tones_hz: Floats, peak_pu: float) -> tuple[Tones, Tones]:
    """The lowest tones get more, since drift and the transient compete with them."""
    return joint_experiments(tones_hz, np.hypot(1, np.minimum(_SWING_HZ / tones_hz, _MOST_BOOST)), peak_pu)


def _predicted_current(response: Response, tones: Tones) -> Tones:
    """The d and q currents that these tones will draw, by the fitted model."""
    admittance_pu = response.at(tones.frequency_hz).admittance_pu
    d, q = np.einsum("tij,jt->it", admittance_pu, [tones.magnitude_pu, tones.angle_rad])
    return Tones(tones.frequency_hz, d, q)


def _rms_pu(tones: Tones) -> Floats:
    """Of each tone."""
    return np.asarray(np.hypot(abs(tones.magnitude_pu), abs(tones.angle_rad)) / math.sqrt(2))


def _in_company(wishes: list[Wish], response: Response, closest_hz: float) -> list[Wish]:
    """A lone tone gets its neighbours. By itself, it is hard to tell from the ringing of a resonance."""
    if len(wishes) > 1:
        return wishes
    (wish,), known_hz = wishes, response.frequency_hz
    below_hz = known_hz[known_hz < wish.frequency_hz - 0.999 * closest_hz][-1:]
    above_hz = known_hz[known_hz > wish.frequency_hz + 0.999 * closest_hz][:1]
    return [replace(wish, frequency_hz=float(hz)) for hz in (*below_hz, wish.frequency_hz, *above_hz)]


class AdaptiveScan:
    """One use of a rig. `starting_tones` gives the first round's tones, told which lines are busy."""

    def __init__(
        self,
        rig: Rig,
        requirement: JumpRequirement | None,
        starting_tones: Callable[[Sequence[float]], Floats],
        peak_pu: float,
        accuracy: float,
        max_time_s: float,
    ) -> None:
        self._rig, self._rating, self._requirement = rig, rig.facts.rating, requirement
        self._starting_tones, self._peak_pu, self._accuracy = starting_tones, peak_pu, accuracy
        self._deadline_s = rig.bench_time_s + max_time_s
        self._experiments: list[Experiment] = []
        self._information: dict[float, float] = {}
        self._rounds: list[dict[str, Any]] = []
        self._series = self._captures = 0
        self._steady_pu = self._linear_rms_pu = self._settling_s = 0.0

    def run(self) -> dict[str, Any]:
        highest_hz = float(self._starting_tones(())[-1])
        quiet = self._rig.record("listen", _LISTEN_S, labels=_TRIAL)
        busy_hz = busy_lines_hz(quiet, self._rating, highest_hz).tolist()
        self._steady_pu, background_pu = current_swing_pu(quiet, self._rating, highest_hz)
        tones_hz = self._starting_tones(busy_hz)
        period_s = _period_s(tones_hz)
        self._first_round(tones_hz, background_pu)

        splits = [split for split in (1, 3, 9, 27) if period_s * split * highest_hz <= _HIGHEST_HARMONIC]
        grids = [
            free_lines_hz(period_s * split, tones_hz[-1], self._rating.f0_hz, busy_hz) for split in splits
        ]
        stopped = self._refine(grids, closest_hz=2 / max(period_s, _CLOSE_PERIOD_S))
        return {"busy_hz": busy_hz, "rounds": self._rounds, "stopped_because": stopped}

    def _refine(self, grids: list[Floats], closest_hz: float) -> str:
        while True:
            try:
                response = combine(self._experiments, self._rating, self._rig.facts.tolerances)
            except InputError as error:
                return str(error)
            if response.doubts:
                return response.doubts[0]
            wishes = next_wishes(
                response, self._requirement, self._accuracy, self._information, grids, closest_hz
            )
            if not wishes:
                return "there was nothing more to gain"
            if not self._next_round(response, _in_company(wishes, response, closest_hz)):
                return "max_time_s left no room for another round"

    @property
    def _time_left_s(self) -> float:
        return self._deadline_s - self._rig.bench_time_s

    def _allowed_share(self, rms_pu: float, peak_pu: float) -> float:
        """How much of a perturbation that swings the current by so much stays within the bench's limits."""
        limits = self._rig.facts.limits
        room_pu = max(min(limits.current_pu, limits.peak_current_pu) - self._steady_pu, 0.01)
        return min(1, _ROOM_USED * room_pu / peak_pu, _ROOM_USED * limits.oscillation_pu / rms_pu)

    def _probe(self, tones: Tones, background_pu: float) -> float:
        """The share of these tones that the device can be given, from a short and gentle trial of them."""
        trial = self._rig.record(
            "probe", _PROBE_S, stimulus=playing(scaled(tones, _PROBE_SHARE)), labels=_TRIAL
        )
        _, swing_pu = current_swing_pu(trial, self._rating, float(tones.frequency_hz[-1]))
        rms_pu = math.sqrt(max(swing_pu**2 - background_pu**2, 1e-12)) / _PROBE_SHARE
        return self._allowed_share(rms_pu, _CURRENT_CREST * rms_pu)

    def _measure(self, pair: Sequence[Tones], share: float, steady_s: float) -> list[Experiment]:
        named = {
            f"experiment-{self._captures + order}": scaled(each, share) for order, each in enumerate(pair, 1)
        }
        self._captures += len(named)
        recordings = record_experiments(self._rig, named, FADE_S, steady_s, self._series)
        found = [each for recording in recordings for each in experiments_in(recording, self._rating)]
        self._experiments += found
        return found

    def _nonlinearity(self, experiments: list[Experiment]) -> float:
        """Over 1 when it would spoil the result."""
        return max(
            max(each.noise.odd_distortion / self._accuracy, 2 * each.noise.distortion / DISTORTION_LIMIT)
            for each in experiments
        )

    def _first_round(self, tones_hz: Floats, background_pu: float) -> None:
        pair = _first_experiments(tones_hz, self._peak_pu)
        share = self._probe(pair[0], background_pu)
        steady_s = _first_steady_s(tones_hz)
        found = self._measure(pair, share, steady_s)
        # Start afresh with less, for as long as the response is distorted and that helps.
        while (
            (before := self._nonlinearity(found)) > 1
            and self._series < _MOST_BACK_OFFS
            and self._time_left_s > _round_s(steady_s)
        ):
            self._series, self._experiments = self._series + 1, []
            share *= _BACK_OFF
            self._peak_pu = share * pair[0].peak_pu
            found = self._measure(pair, share, steady_s)
            if self._nonlinearity(found) > 0.95 * before:
                break
        self._linear_rms_pu = max(math.sqrt(2 * current_power(each.phasors).sum()) for each in found)
        slow = any(
            ((each.transient_cost > _SLOW) & (each.relative_error > self._accuracy)).any() for each in found
        )
        self._settling_s = (_SLOW_SETTLING_SHARE if slow else _SETTLING_SHARE) * steady_s
        self._note(scaled(pair[0], share), steady_s, ["start"])

    def _next_round(self, response: Response, wishes: list[Wish]) -> bool:
        """False when there is no time left for it."""
        tones_hz = np.array([wish.frequency_hz for wish in wishes])
        # Two cycles of the closest beat leave room to see the noise and the transient between the tones.
        least_s = self._settling_s + max(_SHORTEST_ROUND_S, 2 / np.diff(tones_hz, prepend=0).min())
        most_s = (self._time_left_s - _round_s(0)) / 2
        if least_s > most_s:
            return False
        # A tone that cannot be cured must not starve the others, nor a weak one drown in distortion.
        wanted = np.array([wish.information for wish in wishes])
        wanted = np.clip(wanted, np.median(wanted) / 10, np.median(wanted) * 10)
        pair = joint_experiments(tones_hz, np.sqrt(wanted), self._peak_pu)
        share = _LARGEST_TONE * self._peak_pu / abs(pair[0].magnitude_pu).max()
        for current in (_predicted_current(response, tones) for tones in pair):
            share = min(
                share,
                self._allowed_share(math.hypot(*_rms_pu(current)), current.peak_pu),
                _LARGEST_TONE * self._linear_rms_pu / _rms_pu(current).max(),
            )
        steady_s = float(np.clip(wanted[0] / abs(share * pair[0].magnitude_pu[0]) ** 2, least_s, most_s))
        self._measure(pair, share, steady_s)
        self._note(scaled(pair[0], share), steady_s, sorted({wish.reason for wish in wishes}))
        return True

    def _note(self, tones: Tones, steady_s: float, reasons: list[str]) -> None:
        tones_hz = tones.frequency_hz.tolist()
        for tone_hz, amplitude in zip(tones_hz, tones.magnitude_pu, strict=True):
            self._information[tone_hz] = self._information.get(tone_hz, 0) + abs(amplitude) ** 2 * steady_s
        self._rounds.append(
            {"for": reasons, "tones_hz": tones_hz, "peak_pu": tones.peak_pu, "steady_s": steady_s}
        )
