"""The frequency scan: adaptive, or a fixed pair of multi-sines, or one sine after another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.estimation import estimate_response
from analysis.estimation.baseband import highest_tone_hz
from analysis.frequency.interpolation import FEWEST_TONES
from analysis.judging.envelope import envelope_of
from analysis.judging.jump_limits import JumpRequirement
from analysis.signals.recording import Recording
from analysis.stimuli.excitation import (
    LONGEST_PERIOD_S,
    SHORTEST_PERIOD_S,
    choose_tones,
    scaled,
    separate_experiments,
)
from analysis.stimuli.stimulus import MAX_TONES, Tones, common_period_s
from instruments.errors import PastLimit
from sequences.kinds.scan.adaptive import FIRST_PERIOD_S, AdaptiveScan, least_time_s
from sequences.kinds.scan.capture import FADE_S, LATENCY_S, capture_s, playing, record_experiments, stop_tones
from sequences.procedure import BenchFacts, Plan, Procedure, Rig

# A stepped sine dwells at least this long, so that its noise can be estimated, and at most this much longer.
_SHORTEST_DWELL_S, _MOST_EXTRA_DWELL_S = 0.15, 2.0
_UNUSED_BY = {
    "adaptive": {"periods", "settle_s"},
    "fixed": {"accuracy_percent", "max_time_s"},
    "stepped": {"max_time_s"},
}


def tone_limit_hz(bandwidth_hz: float, sample_rate_hz: float, f0_hz: float) -> float:
    """The highest tone that a scan plays on such a bench, whose grid may run 5 % fast."""
    return min(bandwidth_hz, highest_tone_hz(sample_rate_hz, 1.05 * f0_hz))


@dataclass(frozen=True, eq=False)
class _Pair:
    """A phase and a magnitude experiment."""

    prefix: str
    experiments: tuple[Tones, Tones]
    steady_s: float


class Scan(Procedure[JumpRequirement]):
    """The range widens to bracket the code's band, and stops at the bench's bandwidth."""

    mode: Literal["adaptive", "fixed", "stepped"] = "adaptive"
    lowest_hz: float = Field(1.0, ge=0.02)
    highest_hz: float = Field(100.0, gt=0, le=10_000)
    tones: int = Field(30, ge=FEWEST_TONES, le=MAX_TONES)
    # In place of the three above.
    tones_hz: tuple[float, ...] | None = Field(None, min_length=1, max_length=MAX_TONES)
    # The peak of the perturbation. None is the bench's limit.
    amplitude_pu: float | None = Field(None, ge=0.0005)
    # Adaptive and stepped: at each tone, at 95 % confidence.
    accuracy_percent: float = Field(2.0, ge=0.01, le=50)
    # Adaptive only. The first round is always completed.
    max_time_s: float = Field(30.0, gt=0, le=3600)
    # Fixed and stepped only. None is one and a half periods of a multi-sine, or two of a sine.
    periods: float | None = Field(None, ge=1, le=1000)
    settle_s: float = Field(0.4, ge=FADE_S, le=600)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.lowest_hz >= self.highest_hz:
            raise ValueError("lowest_hz must be below highest_hz")
        if self.tones_hz and (min(self.tones_hz) < 0.02 or len(set(self.tones_hz)) < len(self.tones_hz)):
            raise ValueError("tones_hz must all differ, and be 0.02 Hz or more")
        unused = _UNUSED_BY[self.mode] | ({"lowest_hz", "highest_hz", "tones"} if self.tones_hz else set())
        for key in sorted(unused):
            if getattr(self, key) != type(self).model_fields[key].default:
                cause = f'mode = "{self.mode}"' if key in _UNUSED_BY[self.mode] else "tones_hz"
                raise ValueError(f"{key} has no effect with {cause}")
        return self

    def starting_tones_hz(
        self, facts: BenchFacts, requirement: JumpRequirement | None, busy_hz: Sequence[float] = ()
    ) -> Floats:
        f0_hz = facts.rating.f0_hz
        limit_hz = tone_limit_hz(facts.limits.bandwidth_hz, facts.sample_rate_hz, f0_hz)
        if self.tones_hz:
            return self._given_tones_hz(np.sort(self.tones_hz), f0_hz, limit_hz)
        envelope = envelope_of(requirement) if requirement else None
        start_hz, stop_hz = envelope.band_hz if envelope else (self.lowest_hz, self.lowest_hz)
        if stop_hz >= limit_hz:
            raise PastLimit(
                f"the scan has to reach {stop_hz:.4g} Hz, and the bench's bandwidth_hz and sample rate "
                f"allow {limit_hz:.4g} Hz"
            )
        lowest_hz, highest_hz = min(self.lowest_hz, start_hz), max(self.highest_hz, stop_hz)
        least_s = FIRST_PERIOD_S if self.mode == "adaptive" else SHORTEST_PERIOD_S
        return choose_tones(
            lowest_hz,
            highest_hz,
            self.tones,
            f0_hz,
            limit_hz=limit_hz,
            busy_hz=busy_hz,
            least_period_s=least_s,
        )

    def _given_tones_hz(self, tones_hz: Floats, f0_hz: float, limit_hz: float) -> Floats:
        if tones_hz[-1] > limit_hz:
            raise PastLimit(
                f"a tone at {tones_hz[-1]:g} Hz is past the {limit_hz:.4g} Hz that the bench's bandwidth_hz "
                "and sample rate allow"
            )
        for tone_hz in tones_hz[abs(tones_hz - f0_hz * np.maximum(np.round(tones_hz / f0_hz), 1)) < 0.5]:
            raise InputError(
                f"a tone at {tone_hz:g} Hz is on a multiple of f0, like the grid's harmonics: move it"
            )
        if self.mode != "stepped" and (common_period_s(tones_hz) or np.inf) > LONGEST_PERIOD_S:
            raise InputError(
                f"tones_hz have no common period within {LONGEST_PERIOD_S:g} s: round them, or use "
                'mode = "stepped"'
            )
        return tones_hz

    def impedance_pu(self, requirement: JumpRequirement | None) -> complex:
        """The code's impedance is added by calculation."""
        return 0j

    def obstacles(self, plan: Plan, requirement: JumpRequirement) -> Iterator[str]:
        if self.tones_hz and (envelope := envelope_of(requirement)):
            start_hz, stop_hz = envelope.band_hz
            if min(self.tones_hz) > start_hz or max(self.tones_hz) < stop_hz:
                yield f"the tones do not cover the code's band, {start_hz:.3g} to {stop_hz:.3g} Hz"

    def _peak_pu(self, facts: BenchFacts) -> float:
        return self.amplitude_pu or facts.limits.perturbation_pu

    def _pairs(self, facts: BenchFacts, tones_hz: Floats) -> list[_Pair]:
        groups = {"": tones_hz}
        if self.mode == "stepped":
            groups = {f"tone-{order}-": tone_hz for order, tone_hz in enumerate(tones_hz[:, None], 1)}
        pairs = []
        for prefix, group_hz in groups.items():
            period_s = common_period_s(group_hz) or 0
            periods = max(self.periods or (2 if prefix else 1.5), np.ceil(_SHORTEST_DWELL_S / period_s))
            pairs.append(
                _Pair(prefix, separate_experiments(group_hz, self._peak_pu(facts)), periods * period_s)
            )
        return pairs

    def plan(self, facts: BenchFacts, requirement: JumpRequirement | None) -> Plan:
        tones_hz = self.starting_tones_hz(facts, requirement)
        if self.mode == "adaptive":
            time_s = max(self.max_time_s, least_time_s(tones_hz))
            # The limits are on the frequencies and the peak, so the phases need not be designed yet.
            in_phase = Tones(tones_hz, *np.ones((2, len(tones_hz)), complex))
            first = scaled(in_phase, self._peak_pu(facts) / in_phase.peak_pu)
            return Plan(time_s + LATENCY_S, time_s, (playing(first),))
        pairs = self._pairs(facts, tones_hz)
        dwells_s = [pair.steady_s for pair in pairs]
        if self.mode == "stepped":
            dwells_s += [max(dwell_s, _MOST_EXTRA_DWELL_S) for dwell_s in dwells_s]
        recorded_s = sum(2 * capture_s(self.settle_s, dwell_s) for dwell_s in dwells_s)
        stimuli = tuple(playing(tones) for pair in pairs for tones in pair.experiments)
        return Plan(recorded_s + (2 * len(dwells_s) + 1) * LATENCY_S, recorded_s, stimuli)

    def run(self, rig: Rig, requirement: JumpRequirement | None) -> Mapping[str, Any]:
        details: dict[str, Any] = {"mode": self.mode}
        if self.mode == "adaptive":
            judged = requirement if requirement and requirement.has_envelope else None
            tones = partial(self.starting_tones_hz, rig.facts, requirement)
            accuracy = self.accuracy_percent / 100
            details |= AdaptiveScan(
                rig, judged, tones, self._peak_pu(rig.facts), accuracy, self.max_time_s
            ).run()
        else:
            for pair in self._pairs(rig.facts, self.starting_tones_hz(rig.facts, requirement)):
                self._measure(rig, pair)
        stop_tones(rig)
        return details

    def _measure(self, rig: Rig, pair: _Pair) -> None:
        def record(suffix: str, steady_s: float) -> list[Recording]:
            names = (pair.prefix + name + suffix for name in ("phase", "magnitude"))
            return record_experiments(
                rig, dict(zip(names, pair.experiments, strict=True)), self.settle_s, steady_s
            )

        recordings = record("", pair.steady_s)
        if self.mode == "stepped":
            found = estimate_response(recordings, rig.facts.rating)
            shortfall = (100 * found.accuracy[0] / self.accuracy_percent) ** 2
            if shortfall > 1:
                more_s = min((1.5 * shortfall - 1) * pair.steady_s, _MOST_EXTRA_DWELL_S)
                record("-again", max(more_s, pair.steady_s))
