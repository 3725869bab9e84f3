"""A Nyquist study in words, for the terminal and the report."""

from collections.abc import Iterator

from analysis.stability.margins import StabilityLimit, non_passive_bands
from harness.stability.nyquist_study import NyquistStudy

Facts = Iterator[tuple[str, str]]


def _band(study: NyquistStudy) -> str:
    (lowest_hz, top_hz), slowest_hz = study.result.scanned_hz, study.result.frequency_hz[0]
    band = f"{lowest_hz:.4g} to {top_hz:.4g} Hz"
    if study.stable is None or slowest_hz >= lowest_hz:
        return band
    return f"{band}, and down to {slowest_hz:.2g} Hz by a model fitted to the tones"


def _margins(study: NyquistStudy) -> Facts:
    found = study.margins
    for where, distance in ("at the tones", found.at_tones), ("interpolated", found.between_tones):
        yield f"Least distance from -1, {where}", f"{distance.value:.3f} at {distance.frequency_hz:.4g} Hz"
    # A margin is a distance to instability only from a stable loop.
    if study.stable:
        for name, margin, spec in (
            ("Gain", found.gain_db, "{:+.2f} dB"),
            ("Phase", found.phase_deg, "{:.1f} deg"),
        ):
            text = f"{spec.format(margin.value)} at {margin.frequency_hz:.4g} Hz" if margin else "no crossing"
            yield f"{name} margin", text


def _device(study: NyquistStudy) -> Facts:
    bands = non_passive_bands(study.device)
    spans = (f"{low:.4g} Hz" if low == high else f"{low:.4g} to {high:.4g} Hz" for low, high in bands)
    yield "Device not passive", ", ".join(spans) or "at no tone"
    if own := study.device.unstable_modes_hz:
        yield "Device unstable by itself", ", ".join(f"near {hz:.3g} Hz" for hz in own)


def _limit_text(value: str, limit: StabilityLimit) -> str:
    if limit.beyond is None:
        return f"{value}, where the search ends"
    return f"{value}; then {limit.beyond}, near {limit.frequency_hz:.3g} Hz"


def _limits(study: NyquistStudy) -> Facts:
    if weakest := study.weakest:
        scr = f"SCR {study.scr / weakest.value:.3g}, " if study.scr else ""
        yield "Weakest stable grid", _limit_text(f"{scr}{weakest.value:.3g} times the impedance", weakest)
        source_pu = study.weakest_source_pu
        unknown = "give --operating-point" + ("" if study.per_unit else ", --s-base and --v-base")
        yield "Source voltage that it needs", f"{source_pu:.3f} pu" if source_pu else unknown
    elif study.stable is False:
        yield "Weakest stable grid", "none: a far stronger grid is not shown to be stable either"
    if limit := study.most_compensation:
        yield "Most series compensation", _limit_text(f"{100 * limit.value:.1f} %", limit)


def facts(study: NyquistStudy) -> list[tuple[str, str]]:
    found = [("Band covered", _band(study)), *_margins(study), *_device(study), *_limits(study)]
    if point := study.operating_point:
        found.append(("Operating point", f"V {point.v_pu:.3f}, P {point.p_pu:z.3f}, Q {point.q_pu:z.3f} pu"))
    if study.add_tones_hz:
        found.append(("Tones to add, in Hz", ", ".join(f"{tone:g}" for tone in study.add_tones_hz)))
    if study.result.wanted_hz.max(initial=0) > study.limit_hz:
        found.append(("Tones left out", f"those over {study.limit_hz:.4g} Hz, which its bench cannot play"))
    return found
