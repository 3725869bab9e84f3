"""A jump test's part of the report."""

import math
from collections.abc import Iterator, Sequence

from analysis.jump.criteria import Name, show, show_impedance, show_reading
from analysis.jump.measured import MeasuredJump
from analysis.jump.outcome import JumpOutcome
from analysis.jump.prediction import PredictedJump, departure
from analysis.reading import Reading
from sequences.kinds.jump.plots import jump_plot, window_plot
from sequences.section import Badge, Facts, Part, Table, Text, number

TITLES: dict[Name, str] = {
    "peak_pu": "Peak",
    "rise_s": "Rise to 90 %",
    "hold_s": "Hold",
    "decay_s": "Decay time constant",
    "settling_s": "Settling",
}


def jump_facts(jump: MeasuredJump, measured: JumpOutcome) -> Facts:
    transient, point = measured.transient, jump.terminals.operating_point
    found = f"{measured.jump} of {measured.jump.kind}, found {transient.jump_at_s:.4f} s into the recording"
    if transient.repeats > 1:
        found += f"; the mean of {transient.repeats} jumps"
    impedance = "not known" if jump.impedance_pu is None else show_impedance(jump.impedance_pu)
    if jump.recorded_at_source:
        impedance += (
            "; the figures are on the source's side of it, and their intervals include those at the terminals"
        )
    smoothing = (
        f"A causal moving average over {1000 * jump.method.window_s:.3g} ms, after steady offsets, unbalance "
        "and harmonics are taken out"
    )
    if jump.seen is not jump.transient:
        smoothing += (
            ". Switching ripple spoils the recorded voltage, so it is worked out from the current and the "
            "stated source"
        )
    pairs = [
        ("Jump", found),
        ("Operating point before it", f"V {point.v_pu:.3f}, P {point.p_pu:z.3f}, Q {point.q_pu:z.3f} pu"),
        ("Impedance to the source", impedance),
        ("Filter", smoothing),
        ("Peak", f"The largest value within {jump.method.peak_within_cycles:g} cycles of the jump"),
        ("Highest current", f"{abs(transient.current_pu).max():.2f} pu"),
    ]
    if reactance := measured.reactance_pu:
        origin = f"± {reactance.uncertainty:.3f} pu, fitted" if reactance.uncertainty else "pu, as given"
        pairs.append(("Effective reactance", f"{reactance.value:.3f} {origin}"))
    return Facts(pairs)


def beside_prediction(measured: JumpOutcome, prediction: PredictedJump | None) -> Iterator[Part]:
    apart = departure(measured, prediction) if prediction else None
    if prediction is None or apart is None:
        yield jump_plot("The change from the last cycle before the jump.", measured, None)
        if prediction:
            yield Text(f"The scan predicts nothing for this step: {'; '.join(prediction.doubts)}.", "note")
        return
    caption = (
        f"The prediction is rough: {'; '.join(prediction.doubts)}."
        if prediction.doubts
        else "The prediction is for the same jump and impedance, from the scan alone. The two differ by at "
        f"most {100 * apart.share:.0f} % of the peak."
    )
    yield jump_plot(caption, measured, prediction.outcome)
    if apart.is_real:
        yield Text(
            f"The measured step leaves the predicted one by {100 * apart.share:.0f} % of the peak, "
            f"{1000 * apart.time_s:.3g} ms after the jump. The device is not linear here: it may be limiting "
            "its current.",
            "warning",
        )


def why_predictions_differ(measured: JumpOutcome, as_made: PredictedJump, for_code: PredictedJump) -> Text:
    return Text(
        "The summary's prediction differs from this one, because it is for the code's own jump behind "
        f"exactly the code's impedance, {show_impedance(for_code.impedance_pu)}. This one is for the test as "
        f"it was made: {measured.jump} behind {show_impedance(as_made.impedance_pu)}.",
        "note",
    )


def _interval(name: Name, reading: Reading) -> str:
    if math.isinf(reading.high):
        return f"over {show(name, reading.low)}"
    return f"{show(name, reading.low)} to {show(name, reading.high)}"


def criteria_table(measured: JumpOutcome, predicted: JumpOutcome | None, is_judged: bool) -> Table:
    criteria = {criterion.name: criterion for criterion in measured.criteria}
    rows = []
    for name, title in TITLES.items():
        reading, criterion = measured.figures[name], criteria.get(name)
        row: list[str | Badge] = [title, show_reading(name, reading)]
        row.append(_interval(name, criterion.reading if criterion else reading))
        if predicted:
            row.append(show_reading(name, predicted.figures[name]))
        if criterion:
            verdict = Badge(criterion.verdict) if is_judged else ""
            row += [criterion.limit, number(criterion.margin_db, "+.2f", "dB"), verdict]
        rows.append(row if criterion else [*row, "none", "", ""])
    expected = ["Predicted"] if predicted else []
    return Table(["", "Measured", "With its uncertainty", *expected, "Limit", "Margin", ""], rows)


def filter_study(study: Sequence[JumpOutcome], used_s: float, is_judged: bool) -> Iterator[Part]:
    yield Text("How the filter moves the result", "heading")
    yield window_plot(study)
    rows = [
        [
            f"{1000 * each.method.window_s:.3g} ms" + " (used)" * (each.method.window_s == used_s),
            *(show_reading(name, reading) for name, reading in each.figures.items()),
            each.verdict if is_judged else "",
        ]
        for each in study
    ]
    yield Table(["Window", *TITLES.values(), "Would give" if is_judged else ""], rows)
