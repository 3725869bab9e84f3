"""The adaptive scan beside a stepped sine, through the drivers, and the multi-sine's crest factor."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tomli_w

from analysis.stimuli.excitation import choose_tones, joint_experiments, separate_experiments
from controllers.linear.small_signal import linear_response
from controllers.models.droop import DROOP
from harness import run_sequence
from instruments.virtual.settings import VirtualSettings
from sequences.kinds.scan.procedure import Scan
from tests.support.scan_trials import MAGNITUDE, scanned, truth_of
from tests.support.synthetic import errors

PEAK_PU = 0.02
TARGET_S = 7.5
REPEATS = 40
BENCH = VirtualSettings()


def crest_factor(tones):
    time_s = np.arange(0, 3, 1e-4)
    length = np.hypot(*tones.at(time_s))
    return length.max() / np.sqrt(np.mean(length**2))


def through_drivers(mode):
    """Seconds from the first sample to the last, seconds of those recorded, the response and the truth."""
    step = {"kind": "scan", "code": "ercot", "element": "Q/V", "mode": mode, "accuracy_percent": 1.0}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        sequence = Path(folder) / "scan.toml"
        sequence.write_text(tomli_w.dumps({"steps": [step]}), encoding="utf-8")
        run = run_sequence(sequence, bench="virtual", device="gfm-reference", out=Path(folder) / "run")
        captures = run.folder.steps()[0].recordings()
        span_s = captures[-1].start_s + captures[-1].duration_s - captures[0].start_s
        recorded_s = sum(capture.duration_s for capture in captures)
        (response,) = run.result.responses.values()
    point = response.operating_point
    return span_s, recorded_s, response, linear_response(DROOP, response.frequency_hz, *vars(point).values())


def noise_limit(truth, time_s):
    """The Cramer-Rao bound on the rms error, for equal tones with a crest factor of 1 and no time lost."""
    variance = 2 / 3 * (BENCH.noise_percent / 100) ** 2 * 4 / (BENCH.sample_rate_hz * time_s / 2)
    amplitude_squared = PEAK_PU**2 / len(truth.frequency_hz)
    admittance, jacobian = (np.linalg.norm(m, axis=(1, 2)) for m in (truth.admittance_pu, truth.jacobian))
    return np.sqrt(np.mean(variance / amplitude_squared * (admittance**2 + 2) / jacobian**2))


def repeated():
    """With other seeds and no drivers: every tone's error, and the longest bench time."""
    found, times_s = [], []
    for seed in range(REPEATS):
        rig, _, response = scanned(DROOP, MAGNITUDE, Scan(accuracy_percent=1), seed=seed)
        found.append(errors(response, truth_of(DROOP, response.frequency_hz))[:30])
        times_s.append(rig.recordings[-1].start_s + rig.recordings[-1].duration_s)
    return np.array(found), np.array(times_s)


def main():
    met = []

    def show(name, value, target, holds):
        met.append(holds)
        print(f"{name}: {value:.3g} (target: {target})")

    tones_hz = choose_tones(1, 100, 30, 60)
    crest = crest_factor(separate_experiments(tones_hz, PEAK_PU)[0])
    show("crest factor of 30 tones on one input", crest, "at most 1.75", crest <= 1.75)
    print(f"on both inputs at once: {crest_factor(joint_experiments(tones_hz, np.ones(30), PEAK_PU)[0]):.3g}")

    times_s = {}
    for mode in ("adaptive", "stepped"):
        *times_s[mode], response, truth = through_drivers(mode)
        error, bound = 100 * errors(response, truth), 100 * response.accuracy.max()
        print(f"{mode}: {len(error)} tones in {times_s[mode][0]:.1f} s, worst error {error.max():.2f} %")
        show("  worst 95 % bound, per cent", bound, "at most 1", bound <= 1)
        ratio = np.sqrt(np.mean(error**2)) / 100 / noise_limit(truth, times_s[mode][0])
        print(f"  rms error over the noise limit for that time: {ratio:.2f}")
    adaptive_s, ratios = times_s["adaptive"][0], np.divide(times_s["stepped"], times_s["adaptive"])
    show("adaptive scan, seconds", adaptive_s, f"at most {TARGET_S}", adaptive_s <= TARGET_S)
    show("times quicker than the stepped sine", ratios[0], "at least 6", ratios[0] >= 6)
    print(f"the same on a bench with no output latency: {ratios[1]:.3g}")

    found, repeats_s = repeated()
    within = 100 * np.mean(found.max(axis=1) <= 0.01)
    print(f"of {REPEATS} more scans, {np.count_nonzero(repeats_s <= TARGET_S)} take at most {TARGET_S} s")
    print(f"and {within:.0f} % have every tone within 1 %")
    share = 100 * np.mean(found <= 0.01, axis=0).min()
    show("per cent of them within 1 %, at the worst tone", share, "at least 95", share >= 95)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
