"""The adaptive scan: listen, probe, then measure in rounds until the verdict and the accuracy are reached."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from analysis.arrays import Floats
from analysis.codes import Requirement
from analysis.errors import InputError
from analysis.estimation.experiment import DISTORTION_LIMIT, Experiment, experiments_in
from analysis.estimation.listening import busy_lines_hz, current_swing_pu
from analysis.estimation.solve import combine
from analysis.excitation import free_lines_hz, joint_experiments, scaled
from analysis.refinement import Wish, next_wishes
from analysis.response import Response
from analysis.stimulus import Tones, common_period_s
from sequences.procedure import Rig
from sequences.scan_capture import FADE_S, LATENCY_S, capture_s, playing, record_experiment

LISTEN_S, PROBE_S = 0.5, 0.4
_PROBE_SHARE = 0.2
# The current's peak over its rms: its phases, unlike the voltage's, are not chosen.
_CURRENT_CREST = 2.8
# Of the room that the bench's limits leave.
_ROOM_USED = 0.85
_BACK_OFF, _MOST_BACK_OFFS = 0.55, 3
# A finer grid than this would make the stimulus slow to design.
_HIGHEST_HARMONIC = 8192
_SHORTEST_ROUND_S = 0.5
_OVERLAP_S = 0.4
_NO_TONES: Floats = np.empty(0)


def experiment_s(steady_s: float) -> float:
    """The transient is estimated, so nothing but the fade is waited for."""
    return LATENCY_S + capture_s(FADE_S, steady_s)


def _with_overlap_s(period_s: float) -> float:
    """What is seen twice tells the transient and the noise from the distortion."""
    return period_s + max(_OVERLAP_S, period_s / 8)


def least_time_s(period_s: float) -> float:
    return LISTEN_S + LATENCY_S + PROBE_S + 2 * experiment_s(_with_overlap_s(period_s))


@dataclass
class AdaptiveScan:
    rig: Rig
    requirement: Requirement | None
    # The starting tones, given the lines that are busy.
    starting_tones: Callable[[Sequence[float]], Floats]
    peak_pu: float
    accuracy: float
    max_time_s: float
    _experiments: list[Experiment] = field(default_factory=list)
    _information: dict[float, float] = field(default_factory=dict)
    _rounds: list[dict[str, Any]] = field(default_factory=list)
    _series: int = 0
    _captures: int = 0

    def run(self) -> dict[str, Any]:
        self._deadline_s = self.rig.bench_time_s + self.max_time_s
        rating, highest_hz = self.rig.facts.rating, float(self.starting_tones(())[-1])
        quiet = self.rig.record("listen", LISTEN_S, labels={"trial": True})
        busy_hz = busy_lines_hz(quiet, rating, highest_hz).tolist()
        tones_hz = self.starting_tones(busy_hz)
        period_s = common_period_s(tones_hz)
        assert period_s is not None
        self._steady_pu, background_pu = current_swing_pu(quiet, rating, highest_hz)
        self._first_round(tones_hz, _with_overlap_s(period_s), background_pu)

        finer_s = [
            period_s * split for split in (1, 3, 9) if period_s * split * highest_hz <= _HIGHEST_HARMONIC
        ]
        grids = [free_lines_hz(each_s, tones_hz[-1], rating.f0_hz, busy_hz) for each_s in finer_s]
        while True:
            try:
                response = combine(self._experiments, rating, _NO_TONES, self.rig.facts.tolerances)
            except InputError as error:
                stopped = str(error)
                break
            wishes = next_wishes(
                response, self.requirement, self.accuracy, self._information, grids, 2 / period_s
            )
            if response.doubts or not wishes:
                stopped = response.doubts[0] if response.doubts else "there was nothing more to gain"
                break
            if not self._next_round(response, wishes):
                stopped = f"max_time_s = {self.max_time_s:g} was reached"
                break
        return {"busy_hz": busy_hz, "rounds": self._rounds, "stopped_because": stopped}

    @property
    def _time_left_s(self) -> float:
        return self._deadline_s - self.rig.bench_time_s

    def _allowed_share(self, rms_pu: float, peak_pu: float) -> float:
        """How much of a perturbation that swings the current by so much stays within the bench's limits."""
        limits = self.rig.facts.limits
        room_pu = max(min(limits.current_pu, limits.peak_current_pu) - self._steady_pu, 0.01)
        return min(1, _ROOM_USED * room_pu / peak_pu, _ROOM_USED * limits.oscillation_pu / rms_pu)

    def _probe(self, tones: Tones, background_pu: float) -> float:
        """The share of these tones that the device can be given, from a short and gentle trial of them."""
        stimulus = playing(scaled(tones, _PROBE_SHARE))
        trial = self.rig.record("probe", PROBE_S, stimulus=stimulus, labels={"trial": True})
        _, swing_pu = current_swing_pu(trial, self.rig.facts.rating, float(tones.frequency_hz[-1]))
        rms_pu = math.sqrt(max(swing_pu**2 - background_pu**2, 1e-12)) / _PROBE_SHARE
        return self._allowed_share(rms_pu, _CURRENT_CREST * rms_pu)

    def _measure(self, tones: Tones, steady_s: float) -> list[Experiment]:
        self._captures += 1
        name = f"experiment-{self._captures}"
        recording = record_experiment(self.rig, name, tones, FADE_S, steady_s, self._series)
        return experiments_in(recording, self.rig.facts.rating, _NO_TONES)

    def _nonlinearity(self, experiments: list[Experiment]) -> float:
        """Over 1 when it would spoil the result."""
        return max(
            max(each.noise.odd_distortion / self.accuracy, 2 * each.noise.distortion / DISTORTION_LIMIT)
            for each in experiments
        )

    def _first_round(self, tones_hz: Floats, steady_s: float, background_pu: float) -> None:
        """Starts afresh with less, for as long as the response is distorted and that helps."""
        first, second = joint_experiments(tones_hz, np.ones(len(tones_hz)), self.peak_pu)
        share = self._probe(first, background_pu)
        found = self._measure(scaled(first, share), steady_s)
        while (
            (before := self._nonlinearity(found)) > 1
            and self._series < _MOST_BACK_OFFS
            and self._time_left_s > 2 * experiment_s(steady_s)
        ):
            self._series += 1
            share *= _BACK_OFF
            found = self._measure(scaled(first, share), steady_s)
            if self._nonlinearity(found) > 0.95 * before:
                break
        if self._series:
            self.peak_pu *= share
        self._experiments = found + self._measure(scaled(second, share), steady_s)
        self._note(scaled(first, share), steady_s, ["start"])

    def _next_round(self, response: Response, wishes: list[Wish]) -> bool:
        """False when there is no time left for it."""
        tones_hz = np.array([wish.frequency_hz for wish in wishes])
        wanted = np.array([wish.information for wish in wishes])
        # Two cycles of the closest beat leave room to see the noise and the transient between the tones.
        least_s = _with_overlap_s(
            max(_SHORTEST_ROUND_S, 2 / np.diff(tones_hz, prepend=-tones_hz[0] / 3).min())
        )
        most_s = self._time_left_s / 2 - experiment_s(0)
        if least_s > most_s:
            return False
        # A tone that cannot be cured must not starve the others, nor a weak one drown in distortion.
        wanted = np.clip(wanted, np.median(wanted) / 10, np.median(wanted) * 10)
        pair = joint_experiments(tones_hz, np.sqrt(wanted), self.peak_pu)
        share = min(self._allowed_share(*_current_swing_pu(response, tones)) for tones in pair)
        needed_s = wanted[0] / abs(share * pair[0].magnitude_pu[0]) ** 2
        steady_s = float(np.clip(needed_s, least_s, most_s))
        for tones in pair:
            self._experiments += self._measure(scaled(tones, share), steady_s)
        self._note(scaled(pair[0], share), steady_s, sorted({wish.reason for wish in wishes}))
        return True

    def _note(self, tones: Tones, steady_s: float, reasons: list[str]) -> None:
        for tone_hz, amplitude in zip(tones.frequency_hz.tolist(), tones.magnitude_pu, strict=True):
            self._information[tone_hz] = self._information.get(tone_hz, 0) + abs(amplitude) ** 2 * steady_s
        self._rounds.append(
            {
                "for": reasons,
                "tones_hz": tones.frequency_hz.tolist(),
                "peak_pu": tones.peak_pu,
                "steady_s": steady_s,
            }
        )


def _current_swing_pu(response: Response, tones: Tones) -> tuple[float, float]:
    """The rms and the peak of the current that these tones will draw, by the nearest measured admittance."""
    nearest = abs(tones.frequency_hz[:, None] - response.frequency_hz).argmin(axis=1)
    d, q = np.einsum("tij,jt->it", response.admittance_pu[nearest], [tones.magnitude_pu, tones.angle_rad])
    rms_pu = math.sqrt((abs(d) ** 2 + abs(q) ** 2).sum() / 2)
    return rms_pu, Tones(tones.frequency_hz, d, q).peak_pu
