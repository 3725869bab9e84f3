"""The adaptive scan: listen, probe, then measure in rounds until the verdict and the accuracy are reached."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.estimation.experiment import DISTORTION_LIMIT, Experiment, experiments_in
from analysis.estimation.listening import busy_lines_hz, current_swing_pu
from analysis.estimation.solve import combine
from analysis.frequency.response import Response
from analysis.judging.codes import JumpRequirement
from analysis.judging.refinement import Wish, next_wishes
from analysis.signals.recording import Recording
from analysis.stimuli.excitation import SHORTEST_PERIOD_S, free_lines_hz, joint_experiments, scaled
from analysis.stimuli.stimulus import Tones, common_period_s
from sequences.kinds.scan.capture import FADE_S, LATENCY_S, capture_s, playing, record_experiment, record_more
from sequences.procedure import Rig

_LISTEN_S, _PROBE_S = 0.5, 0.4
_PROBE_SHARE = 0.2
# The current's peak over its rms: its phases, unlike the voltage's, are not chosen.
_CURRENT_CREST = 2.8
# Of the room that the bench's limits leave.
_ROOM_USED = 0.85
_BACK_OFF, _MOST_BACK_OFFS = 0.55, 3
# Of the peak. The whole of it on one tone can drive a resonance out of the range that was found linear.
_LARGEST_TONE = 0.4
# A finer grid than this would make the stimulus slow to design.
_HIGHEST_HARMONIC = 8192
_SHORTEST_ROUND_S = 0.5
# An experiment lasts this share of a period longer than the period. What is seen twice tells the transient
# from the distortion. A device is slow if that multiplies a tone's variance by more than `_SLOW`.
_OVERLAP, _SLOW_OVERLAP, _SLOW = 0.2, 0.6, 2.0
_TRIAL = {"trial": True}


def _experiment_s(steady_s: float) -> float:
    """The transient is estimated, so nothing but the fade is waited for."""
    return LATENCY_S + capture_s(FADE_S, steady_s)


def _period_s(tones_hz: Floats) -> float:
    """Several of the tones' own if that is short, so that a transient is a small part of it."""
    period_s = common_period_s(tones_hz)
    assert period_s is not None
    return period_s * math.ceil(SHORTEST_PERIOD_S / period_s - 1e-9)


def least_time_s(tones_hz: Floats) -> float:
    return _LISTEN_S + LATENCY_S + _PROBE_S + 2 * _experiment_s(_period_s(tones_hz) * (1 + _OVERLAP))


def first_experiments(tones_hz: Floats, peak_pu: float) -> tuple[Tones, Tones]:
    """The lowest tones get more, since drift and the transient compete with them."""
    return joint_experiments(tones_hz, np.maximum(3.2 * (tones_hz[0] / tones_hz) ** 2, 1), peak_pu)


def _predicted_swing_pu(response: Response, tones: Tones) -> tuple[float, float]:
    """The rms and the peak of the current that these tones will draw, by the fitted model."""
    admittance_pu = response.at(tones.frequency_hz).admittance_pu
    d, q = np.einsum("tij,jt->it", admittance_pu, [tones.magnitude_pu, tones.angle_rad])
    return math.sqrt((abs(d) ** 2 + abs(q) ** 2).sum() / 2), Tones(tones.frequency_hz, d, q).peak_pu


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
        self._steady_pu = self._overlap_s = 0.0

    def run(self) -> dict[str, Any]:
        highest_hz = float(self._starting_tones(())[-1])
        quiet = self._rig.record("listen", _LISTEN_S, labels=_TRIAL)
        busy_hz = busy_lines_hz(quiet, self._rating, highest_hz).tolist()
        self._steady_pu, background_pu = current_swing_pu(quiet, self._rating, highest_hz)
        tones_hz = self._starting_tones(busy_hz)
        period_s = _period_s(tones_hz)
        self._first_round(tones_hz, period_s, background_pu)

        splits = [split for split in (1, 3, 9) if period_s * split * highest_hz <= _HIGHEST_HARMONIC]
        grids = [
            free_lines_hz(period_s * split, tones_hz[-1], self._rating.f0_hz, busy_hz) for split in splits
        ]
        stopped = self._refine(grids, closest_hz=2 / period_s)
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
            if not self._next_round(response, wishes):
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

    def _next_name(self) -> str:
        self._captures += 1
        return f"experiment-{self._captures}"

    def _keep(self, recording: Recording) -> list[Experiment]:
        found = experiments_in(recording, self._rating)
        self._experiments += found
        return found

    def _measure(self, tones: Tones, steady_s: float) -> list[Experiment]:
        return self._keep(
            record_experiment(self._rig, self._next_name(), tones, FADE_S, steady_s, self._series)
        )

    def _nonlinearity(self, experiments: list[Experiment]) -> float:
        """Over 1 when it would spoil the result."""
        return max(
            max(each.noise.odd_distortion / self._accuracy, 2 * each.noise.distortion / DISTORTION_LIMIT)
            for each in experiments
        )

    def _first_round(self, tones_hz: Floats, period_s: float, background_pu: float) -> None:
        first, second = first_experiments(tones_hz, self._peak_pu)
        share = self._probe(first, background_pu)
        self._overlap_s = _OVERLAP * period_s
        found = self._measure(scaled(first, share), period_s + self._overlap_s)
        # Start afresh with less, for as long as the response is distorted and that helps.
        while (
            (before := self._nonlinearity(found)) > 1
            and self._series < _MOST_BACK_OFFS
            and self._time_left_s > 2 * _experiment_s(period_s + self._overlap_s)
        ):
            self._series, self._experiments = self._series + 1, []
            share *= _BACK_OFF
            self._peak_pu = share * first.peak_pu
            found = self._measure(scaled(first, share), period_s + self._overlap_s)
            if self._nonlinearity(found) > 0.95 * before:
                break
        slow = any(
            ((each.transient_cost > _SLOW) & (each.relative_error > self._accuracy)).any() for each in found
        )
        if slow and self._time_left_s > _experiment_s((2 + _SLOW_OVERLAP) * period_s):
            self._overlap_s = _SLOW_OVERLAP * period_s
            self._keep(record_more(self._rig, self._next_name(), first, period_s, self._series))
        self._measure(scaled(second, share), period_s + self._overlap_s)
        self._note(scaled(first, share), period_s + self._overlap_s, ["start"])

    def _next_round(self, response: Response, wishes: list[Wish]) -> bool:
        """False when there is no time left for it."""
        tones_hz = np.array([wish.frequency_hz for wish in wishes])
        # Two cycles of the closest beat leave room to see the noise and the transient between the tones.
        least_s = self._overlap_s + max(_SHORTEST_ROUND_S, 2 / np.diff(tones_hz, prepend=0).min())
        most_s = self._time_left_s / 2 - _experiment_s(0)
        if least_s > most_s:
            return False
        # A tone that cannot be cured must not starve the others, nor a weak one drown in distortion.
        wanted = np.array([wish.information for wish in wishes])
        wanted = np.clip(wanted, np.median(wanted) / 10, np.median(wanted) * 10)
        pair = joint_experiments(tones_hz, np.sqrt(wanted), self._peak_pu)
        share = min(self._allowed_share(*_predicted_swing_pu(response, tones)) for tones in pair)
        share = min(share, _LARGEST_TONE * self._peak_pu / abs(pair[0].magnitude_pu).max())
        steady_s = float(np.clip(wanted[0] / abs(share * pair[0].magnitude_pu[0]) ** 2, least_s, most_s))
        for tones in pair:
            self._measure(scaled(tones, share), steady_s)
        self._note(scaled(pair[0], share), steady_s, sorted({wish.reason for wish in wishes}))
        return True

    def _note(self, tones: Tones, steady_s: float, reasons: list[str]) -> None:
        tones_hz = tones.frequency_hz.tolist()
        for tone_hz, amplitude in zip(tones_hz, tones.magnitude_pu, strict=True):
            self._information[tone_hz] = self._information.get(tone_hz, 0) + abs(amplitude) ** 2 * steady_s
        self._rounds.append(
            {"for": reasons, "tones_hz": tones_hz, "peak_pu": tones.peak_pu, "steady_s": steady_s}
        )
