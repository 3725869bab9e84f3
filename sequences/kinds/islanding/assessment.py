"""Judges an island before the breaker opens, after it, and throughout."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.events.cycles import one_cycle_dft
from analysis.events.island import MeasuredIsland
from analysis.events.island_limits import IslandingRequirement, IslandLimits
from analysis.events.opening import find_opening
from analysis.judging.checks import Check
from analysis.reading import Reading
from sequences.findings import Evidence, Figure, Findings
from sequences.kinds.islanding.plots import island_plot
from sequences.kinds.islanding.procedure import Islanding
from sequences.procedure import IslandLabels
from sequences.section import Plot

# A breaker opens this near to its command. So much of the hold may be missing, too.
_BREAKER_S = 0.5


class _Criterion(NamedTuple):
    name: str
    figure: Figure
    at_least: float | None = None
    at_most: float | None = None
    # The uncertainty of limits that follow from other measurements.
    unsure: float = 0.0


class IslandFindings(Findings):
    def __init__(self, evidence: Evidence[IslandingRequirement]) -> None:
        if len(evidence.recordings) != 1:
            raise InputError("the step ended before the grid breaker was opened")
        self._evidence, (recording,) = evidence, evidence.recordings
        labels, requirement = IslandLabels.model_validate(recording.labels), evidence.requirement
        opening_s = find_opening(recording, evidence.rating, labels.commanded_s / 2)
        if opening_s is None and labels.by_hand:
            raise InputError(
                "the capture does not show the grid breaker open. Open it as soon as you are asked"
            )
        case = Islanding.model_validate(evidence.settings).case_of(requirement)
        self._island = MeasuredIsland(
            recording,
            evidence.rating,
            one_cycle_dft(recording, evidence.rating, evidence.tolerances),
            # The dead bus at the end of the step has shown that it did open.
            opening_s or Reading.around(labels.commanded_s, _BREAKER_S),
            case.model_copy(update={"second_share": labels.second_share}),
            requirement or IslandLimits(),
        )
        self._is_early = self._island.opening_s.value < labels.commanded_s - _BREAKER_S
        self._criteria = [*self._before(), *self._after()]

    def _before(self) -> Iterator[_Criterion]:
        island, limits, requirement = self._island, self._island.limits, self._evidence.requirement
        track, f0_hz, p_pu = island.track, island.rating.f0_hz, requirement.p_pu if requirement else 0.0
        for name, title, course, unit, middle, band in (
            ("p_before_pu", "P", track.p, "pu", p_pu, limits.dispatch_band_pu),
            ("q_before_pu", "Q", track.q, "pu", 0.0, limits.reactive_limit_pu),
            ("frequency_before_hz", "frequency", track.frequency, "Hz", f0_hz, limits.frequency_band_hz),
        ):
            figure = Figure(f"{title} before", island.before(course).mean(), unit)
            yield _Criterion(name, figure, middle - band, middle + band)
        voltage = Figure("voltage before", island.before(track.v_positive).mean(), "pu")
        yield _Criterion("voltage_before_pu", voltage, *limits.voltage_before_pu)
        oscillation = Figure("oscillation before", island.oscillation_before_pu, "pu")
        yield _Criterion("oscillation_before_pu", oscillation, at_most=limits.oscillation_pu)
        distortion = Figure("distortion before", island.distortion_pu(island.opening_s.low), "pu")
        yield _Criterion("distortion_before_pu", distortion, at_most=limits.distortion_pu)

    def _after(self) -> Iterator[_Criterion]:
        island, limits = self._island, self._island.limits
        voltage = Figure("voltage in the island", island.final_voltage_pu, "pu")
        if island.has_collapsed:
            # Nothing else can be measured on a dead bus.
            yield _Criterion("voltage_pu", voltage, *limits.voltage_range_pu)
            return
        for power in ("P", "Q"):
            if response := island.response_s(power):
                figure = Figure(f"response time of {power}", response, "s")
                yield _Criterion(f"{power.lower()}_response_s", figure, at_most=limits.response_s)
            miss = Figure(f"{power} beyond its share", island.share_miss_pu(power), "pu")
            yield _Criterion(
                f"{power.lower()}_share_miss_pu", miss, -limits.share_band_pu, limits.share_band_pu
            )
        yield _Criterion("voltage_pu", voltage, *island.drooped_voltage_pu())
        frequency = Figure("frequency in the island", island.final(island.track.frequency).mean(), "Hz")
        yield _Criterion("frequency_hz", frequency, *island.drooped_frequency_hz())
        yield _Criterion(
            "settling_s", Figure("settling time", island.settling_s, "s"), at_most=limits.settling_s
        )
        yield _Criterion(
            "damping_ratio", Figure("damping ratio", island.damping_ratio, ""), limits.damping_ratio
        )
        oscillation = Figure("quick oscillation left", island.oscillation_pu, "pu")
        yield _Criterion("oscillation_pu", oscillation, at_most=limits.oscillation_pu)
        distortion = Figure("distortion in the island", island.distortion_pu(island.end_s), "pu")
        yield _Criterion("distortion_pu", distortion, at_most=limits.distortion_pu)
        excursion = Figure("longest voltage excursion", island.excursion_s, "s")
        yield _Criterion("excursion_s", excursion, at_most=limits.excursion_s)

    @cached_property
    def doubts(self) -> Sequence[str]:
        island = self._island
        held_s = island.end_s - island.opening_s.value
        if self._is_early:
            return ["something disturbed the bench before the grid breaker opened"]
        if held_s < island.case.hold_s - _BREAKER_S:
            return [f"the grid breaker opened late, and only {held_s:.1f} s of the island was recorded"]
        return []

    @cached_property
    def checks(self) -> Sequence[Check]:
        if self._evidence.requirement is None:
            return []
        checks = []
        for _, figure, at_least, at_most, unsure in self._criteria:
            reading = figure.reading
            widened = replace(
                figure, reading=Reading(reading.value, reading.low - unsure, reading.high + unsure)
            )
            checks.append(self._evidence.judge(widened, at_least, at_most, doubts=self.doubts))
        return checks

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        island, figures = self._island, {each.name: each.figure for each in self._criteria}
        if not island.has_collapsed:
            figures["p_change_pu"] = Figure("change of P", island.change(island.track.p), "pu", "neither")
            figures["q_change_pu"] = Figure("change of Q", island.change(island.track.q), "pu", "neither")
        return figures

    @cached_property
    def plots(self) -> Sequence[Plot]:
        requirement = self._evidence.requirement
        return [island_plot(self._island, requirement.p_pu if requirement else None)]

    @cached_property
    def traces(self) -> Mapping[str, Floats]:
        track = self._island.track
        return {
            "time_s": track.time_s - self._island.opening_s.value,
            "voltage_pu": track.v_positive.value,
            "frequency_hz": track.frequency.value,
            "p_pu": track.p.value,
            "q_pu": track.q.value,
        }
