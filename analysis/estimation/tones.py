"""The steady part of a recording and its tones, as a scan played them or as they are found in the data."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.estimation import broadband, search
from analysis.estimation.baseband import NO_TONES, Baseband
from analysis.estimation.lines import aligned, fit_lines
from analysis.estimation.naming import among, deliberate, snapped, wandering
from analysis.estimation.ripple import Aliased, are_ripple
from analysis.estimation.search import CLEAR_OF_TREND, Lines
from analysis.estimation.steady import chunk_power, steady_lines
from analysis.estimation.wander import clear_of_trend, followed, for_search
from analysis.signals.exponentials import project, synthesise
from analysis.stimuli.stimulus import common_period_s

# In bins, of one cycle in the recording.
_CLOSEST_FOUND_BINS = 1.2
_ON_MAINS_BINS = 0.25
# In lengths of the recording, of which the filter has taken a little.
_LONGEST_PERIOD = 1.1
_SURPLUS_PASSES = 5
# One piece of a recording continues another if its tones are as large to within this share, and the worst
# run of this many samples has no more than this many times the squared misfit.
_SAME_SIZE, _RUN, _AS_STEADY = 0.1, 32, 2.0


@dataclass(frozen=True, eq=False)
class Steady:
    """The steady part, in the frame of the grid's voltage."""

    baseband: Baseband
    # In each quarter of it.
    grid_hz: Floats
    # As they were most likely set, and as they are on the recorder's clock.
    tones_hz: Floats
    fitted_hz: Floats
    tolerance_hz: Floats
    period_s: float | None
    # Lines that are no tones. They are fitted too, or they would leak.
    others_hz: Floats
    # Harmonics that are too many to fit, on the recorder's clock.
    surplus_hz: Floats = field(default_factory=lambda: NO_TONES)

    @cached_property
    def _voltages(self) -> Complexes:
        """Roughly, the complex amplitudes of v_d and v_q at each tone."""
        voltage = self.baseband.signal[:, :2]
        return 2 * project(self.baseband.rates(self.fitted_hz), voltage - voltage.mean(axis=0)) / len(voltage)

    @property
    def amplitudes_pu(self) -> Floats:
        amplitudes_pu: Floats = np.linalg.norm(self._voltages, axis=1)
        return amplitudes_pu

    @cached_property
    def worst_misfit(self) -> Floats:
        """Of the voltage and of the current: the highest mean square that the lines leave in any run."""
        residual = fit_lines(self.baseband, np.append(self.fitted_hz, self.others_hz)).residual
        return np.array([chunk_power(part, _RUN).max() for part in np.hsplit(residual, 2)])

    def without_ripple(self, aliased: Aliased) -> "Steady":
        """With what was found, but is switching ripple, among the other lines."""
        kept = ~are_ripple(self.fitted_hz, self._voltages, self.others_hz, self.baseband)
        if aliased.matters:
            # The ripple's lines at 3 f0, 6 f0 and so on carry images of the tones.
            kept &= self.tones_hz < 1.5 * self.baseband.frame_hz
        if not kept.any():
            return self
        return replace(
            self,
            tones_hz=self.tones_hz[kept],
            fitted_hz=self.fitted_hz[kept],
            tolerance_hz=self.tolerance_hz[kept],
            others_hz=np.append(self.others_hz, self.fitted_hz[~kept]),
        )

    def without_surplus(self) -> Baseband:
        """Over whole periods the harmonics are orthogonal, so the surplus can be taken out with no fit.

        The filter may have cut a period short. Each further pass leaves at most half of the error from that.
        """
        baseband, rates = self.baseband, self.baseband.rates(self.surplus_hz)
        if not rates.size:
            return baseband
        fit = fit_lines(baseband, self.fitted_hz)
        for _ in range(_SURPLUS_PASSES):
            phasors = project(rates, fit.residual) / len(baseband)
            fit = fit.of(fit.signal - synthesise(rates, 2 * phasors, len(baseband)))
        vectors = np.ascontiguousarray(fit.signal).view(np.complex128)
        return replace(baseband, vectors=vectors, emptied_hz=self.surplus_hz)

    @property
    def fitted_period_s(self) -> float | None:
        return self.period_s and self.period_s * float(np.median(self.tones_hz / self.fitted_hz))


def as_played(recorded: Baseband, tones_hz: Floats) -> Steady:
    """The tones are known exactly."""
    baseband, grid_hz = followed(recorded, tones_hz)
    others_hz = clear_of_trend(baseband, search.other_lines_hz(baseband, tones_hz))
    if others_hz.size:
        baseband, grid_hz = followed(recorded, tones_hz, others_hz)
    exact_hz = np.full(len(tones_hz), 1e-9)
    others_hz = clear_of_trend(baseband, others_hz)
    fitted_hz = tones_hz * search.clock_ratio(baseband, tones_hz, others_hz)
    return Steady(baseband, grid_hz, tones_hz, fitted_hz, exact_hz, common_period_s(tones_hz), others_hz)


def as_continued(recorded: Baseband, found: Steady) -> Steady | None:
    """With the lines that were found in another piece of the recording. None unless they fit as well."""
    if found.surplus_hz.size:
        return None
    baseband, grid_hz = followed(recorded, found.fitted_hz, found.others_hz)
    steady = replace(
        found, baseband=baseband, grid_hz=grid_hz, others_hz=clear_of_trend(baseband, found.others_hz)
    )
    same_tones = np.allclose(steady.amplitudes_pu, found.amplitudes_pu, rtol=_SAME_SIZE, atol=0)
    return steady if same_tones and (steady.worst_misfit < _AS_STEADY * found.worst_misfit).all() else None


def _on_mains(steady: Baseband, lines_hz: Floats) -> np.ndarray:
    """Which lines fall together with an offset, unbalance, or the 5th, 7th, 11th and so on."""
    order = np.round(lines_hz / steady.frame_hz)
    unresolved = abs(lines_hz - order * steady.frame_hz) * steady.duration_s < _ON_MAINS_BINS
    on_mains: np.ndarray = unresolved & (order > 0) & ((order <= 2) | (order % 6 == 0))
    return on_mains


def _from_harmonics(recorded: Baseband, harmonics: broadband.Harmonics) -> Steady:
    tones_hz = harmonics.tones_hz
    baseband, grid_hz = followed(recorded[harmonics.window], tones_hz)
    ratio = search.clock_ratio(baseband, tones_hz, NO_TONES)
    return Steady(
        baseband,
        grid_hz,
        tones_hz,
        ratio * tones_hz,
        (harmonics.relative_tolerance + abs(ratio - 1)) * tones_hz,
        harmonics.period_s,
        others_hz=NO_TONES,
        surplus_hz=ratio * harmonics.surplus_hz,
    )


def _unlisted_tones(lines: Lines, steady: Baseband, longest_s: float) -> np.ndarray:
    """Which lines someone set."""
    is_tone: np.ndarray = deliberate(lines, steady.frame_hz) & ~wandering(lines, steady.duration_s)
    is_tone &= ~_on_mains(steady, lines.frequency_hz)
    if not is_tone.any():
        return is_tone
    tones_hz, period_s = snapped(lines[is_tone], longest_s)
    gaps_bins = np.diff(tones_hz, prepend=-np.inf, append=np.inf) * steady.duration_s
    is_unresolved = np.minimum(gaps_bins[1:], gaps_bins[:-1]) < _CLOSEST_FOUND_BINS
    if period_s is None:
        if 3 * np.count_nonzero(is_unresolved) > len(tones_hz):
            raise InputError(
                f"no steady tones can be told apart in its {steady.duration_s:.3g} s: "
                "list the tones, or record for longer"
            )
        is_tone[is_tone] = ~is_unresolved
        return is_tone
    # Off the period, a line under the tones is wander, and one beside a tone makes up for a misfit.
    is_harmonic = abs(tones_hz * period_s - np.round(tones_hz * period_s)) < 1e-6
    is_tone[is_tone] = is_harmonic | (~is_unresolved & (tones_hz > tones_hz[is_harmonic.argmax()]))
    return is_tone


def _from_lines(recorded: Baseband, window: slice, lines: Lines, expected_hz: Floats) -> Steady | None:
    if len(lines.frequency_hz) > search.MOST_LINES:
        raise InputError(f"it holds more than {search.MOST_LINES} tones, the most for one recording")
    part = recorded[window]
    mains = aligned(part, lines.frequency_hz)
    is_tone, on_mains = among(lines, expected_hz), _on_mains(mains, lines.frequency_hz)
    for tone_hz in lines.frequency_hz[is_tone & on_mains]:
        raise InputError(
            f"the tone at {tone_hz:.4g} Hz cannot be told from an offset, unbalance or a harmonic, "
            "which fall on the same line: leave it out of the list of tones"
        )
    longest_s = _LONGEST_PERIOD * recorded.duration_s
    if not is_tone.any():
        is_tone = _unlisted_tones(lines, mains, longest_s)
    if not is_tone.any():
        return None
    found_hz, tolerance_hz = lines.frequency_hz[is_tone], lines.tolerance_hz[is_tone]
    tones_hz, period_s = snapped(lines[is_tone], longest_s)
    baseband, grid_hz = followed(part, found_hz, lines.frequency_hz[~is_tone])
    others_hz, fitted_hz = clear_of_trend(baseband, lines.frequency_hz[~is_tone]), found_hz
    # A few lines can agree on a period by chance, and then the frequencies as found fit better.
    if period_s and len(tones_hz) > 3:
        fitted_hz = tones_hz * search.clock_ratio(baseband, tones_hz, others_hz)
    return Steady(baseband, grid_hz, tones_hz, fitted_hz, tolerance_hz, period_s, others_hz)


def as_found(recorded: Baseband, expected_hz: Floats, recorded_s: float) -> Steady | None:
    """None when the recording has no steady tone."""
    searched = for_search(recorded, expected_hz)
    harmonics = broadband.find_harmonics(searched, expected_hz)
    if harmonics and CLEAR_OF_TREND * searched.wander.followed_hz > 1 / harmonics.period_s:
        # The lowest harmonics were taken for wander.
        harmonics = broadband.find_harmonics(
            for_search(recorded, np.array([1 / harmonics.period_s])), expected_hz
        )
    if harmonics:
        return _from_harmonics(recorded, harmonics)
    found = steady_lines(searched, expected_hz, recorded_s)
    return _from_lines(recorded, *found, expected_hz) if found else None
