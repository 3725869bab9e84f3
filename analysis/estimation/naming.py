"""From lines found in the data to the tones that someone set, and their period."""

import numpy as np

from analysis.arrays import Floats
from analysis.estimation.search import Lines
from analysis.stimuli.stimulus import MAX_HARMONIC

# How far a tone may be from its given frequency: rounding, or the recorder's clock.
GIVEN_TOLERANCE = 0.005
# How far two clocks may differ. A frequency of two digits is taken to be meant, from this far.
_CLOCK_ERROR = 1.5e-4
# The share of the strongest line from which a line is a tone without further evidence.
STRONG = 0.1
# Of this many lines, one may be the grid's own and off the harmonics.
_LINES_PER_STRAY, _MOST_STRAYS, _COST_OF_STRAY = 6, 4, 4.0


def among(lines: Lines, given_hz: Floats) -> np.ndarray:
    """Which lines are the nearest to a given tone, and near enough."""
    chosen = np.zeros(len(lines.frequency_hz), bool)
    nearest = abs(given_hz[:, None] - lines.frequency_hz).argmin(axis=1)
    slack_hz = GIVEN_TOLERANCE * given_hz + lines.tolerance_hz[nearest]
    chosen[nearest[abs(lines.frequency_hz[nearest] - given_hz) <= slack_hz]] = True
    return chosen


def deliberate(lines: Lines, grid_hz: float) -> np.ndarray:
    """Which lines are tones. The others are weak, and lie where strong ones mix with mains or each other."""
    strong = lines.amplitude_pu >= STRONG * lines.amplitude_pu.max()
    strong_hz = lines.frequency_hz[strong]
    mains_hz = np.arange(2 * grid_hz, 2 * lines.frequency_hz[-1] + grid_hz, grid_hz)
    products_hz = abs(np.add.outer(np.append(mains_hz, strong_hz), np.append(strong_hz, -strong_hz))).ravel()
    slack_hz = lines.tolerance_hz + 2 * lines.tolerance_hz[strong].max()
    mixed = [
        (abs(products_hz - f) < slack).any() for f, slack in zip(lines.frequency_hz, slack_hz, strict=True)
    ]
    is_tone: np.ndarray = strong | ~np.array(mixed)
    return is_tone


def roundest(value: float, tolerance: float) -> float:
    """The frequency within the tolerance that takes the fewest digits to write, as itself or as a period."""
    for digits in range(1, 9):
        as_period = [1 / float(f"{1 / value:.{digits - 1}g}")] if digits > 1 else []
        for candidate in (float(f"{value:.{digits}g}"), *as_period):
            if abs(candidate - value) <= max(tolerance / 2, _CLOCK_ERROR * value * (digits <= 2)):
                return candidate
    return value


def _period_s(frequency_hz: Floats, tolerance_hz: Floats, longest_s: float) -> float | None:
    """The shortest period that the lines are harmonics of. A stray has to make it several times shorter."""
    periods_s, most_strays = [], min(len(frequency_hz) // _LINES_PER_STRAY, _MOST_STRAYS)
    # The highest line gives the period most exactly, unless it is a stray itself.
    for anchor in range(-1, -2 - most_strays, -1):
        top_hz, ratios = frequency_hz[anchor], frequency_hz / frequency_hz[anchor]
        cycles = np.arange(1, min(int(longest_s * top_hz), MAX_HARMONIC) + 1)
        strays = np.zeros(len(cycles), int)
        for ratio, slack_hz in zip(ratios, tolerance_hz + tolerance_hz[anchor] * ratios, strict=True):
            strays += abs(cycles * ratio - np.round(cycles * ratio)) > slack_hz * cycles / top_hz
            cycles, strays = cycles[strays <= most_strays], strays[strays <= most_strays]
        if cycles.size:
            cost = cycles / top_hz * _COST_OF_STRAY**strays
            best = cycles[cost.argmin()]
            periods_s.append((cost.min(), 1 / roundest(top_hz / best, tolerance_hz[anchor] / best)))
            if not strays[cost.argmin()]:
                break
    # An earlier anchor wins a tie.
    return min(periods_s, key=lambda each: round(each[0], 2))[1] if periods_s else None


def snapped(lines: Lines, longest_s: float) -> tuple[Floats, float | None]:
    """The frequencies as they were most likely set, and their common period if it is within `longest_s`."""
    frequency_hz, tolerance_hz, amplitude_pu = lines.frequency_hz, lines.tolerance_hz, lines.amplitude_pu
    rounded_hz = np.array([roundest(*pair) for pair in zip(frequency_hz, tolerance_hz, strict=True)])
    # A weak line may be anything, so it has a say only if the strong ones are few.
    is_strong = amplitude_pu >= STRONG * amplitude_pu.max()
    asked = is_strong | (np.count_nonzero(is_strong) < _LINES_PER_STRAY)
    period_s = _period_s(frequency_hz[asked], tolerance_hz[asked], longest_s)
    if period_s is None:
        return rounded_hz, None
    harmonics_hz = np.round(np.round(frequency_hz * period_s) / period_s, 12)
    fits = (
        abs(harmonics_hz - frequency_hz)
        <= tolerance_hz + tolerance_hz[asked][-1] + _CLOCK_ERROR * frequency_hz
    )
    return np.where(fits, harmonics_hz, rounded_hz), period_s


def wandering(lines: Lines, duration_s: float) -> np.ndarray:
    """Which lines are the grid's slow drift: they have few cycles, and do not share the others' period."""
    cycles = lines.frequency_hz * duration_s
    quick = cycles > 3
    enough = np.count_nonzero(quick) >= _LINES_PER_STRAY
    period_s = _period_s(lines.frequency_hz[quick], lines.tolerance_hz[quick], duration_s) if enough else None
    if period_s is None:
        return cycles < 0.9
    off_hz = abs(lines.frequency_hz - np.maximum(np.round(lines.frequency_hz * period_s), 1) / period_s)
    return ~quick & (off_hz > lines.tolerance_hz)
