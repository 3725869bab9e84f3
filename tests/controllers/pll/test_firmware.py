"""The C firmware against its twin."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numba import njit

from controllers.pll import fixed, twin, vectors
from controllers.pll import words as w
from controllers.pll.design import Design, Tuning, default_design
from controllers.pll.device_twin import Trial
from controllers.pll.toolchain import C_FLAGS, SOURCES
from controllers.pll.trial import random_case, run_trial
from tests.support.platforms import needs_compiler

SETS, SAMPLES = 25, 40_000
EXTREMES = [-(2**31), 2**31 - 1, -(2**26), 2**26 - 1, -1, 0, 1]


@njit
def fold_each(state, state_words, rows):
    folded = np.empty(len(rows), np.uint32)
    for k in range(len(rows)):
        state.wanted_step, state.wanted_amplitude = rows[k, 4], rows[k, 5]
        twin.sample(state, rows[k, 0], rows[k, 1], rows[k, 2], rows[k, 3])
        total = 0
        for n in range(len(state_words)):
            total += state_words[n] * (2 * n + 1)
        folded[k] = total & 0xFFFFFFFF
    return folded


def random_set(random, kind):
    """The default, anything valid, or the corners of what is valid. Half of the last two can still learn."""
    default = w.set_words(default_design())
    if kind == 0:
        return default
    anything = random.integers(w.LOWEST, w.HIGHEST + 1)
    words = anything if kind % 2 else np.where(random.random(w.SET_WORDS) < 0.5, w.LOWEST, w.HIGHEST)
    if kind > 2:
        kept = [w.DEAD_BAND, w.VOLTAGE_GAIN, w.UPDATE_SAMPLES, w.MEAN_GAIN]
        words[kept], words[w.ALARM_GAIN] = default[kept], default[w.ALARM_GAIN] // 8
        words[w.USES_NETWORK] = random.random() < 0.8
        words[[w.LEARNING_RATE, w.MOMENTUM]] = w.HIGHEST[w.MOMENTUM]
    return words.astype(np.int32)


def random_rows(random, most_amplitude):
    """Quiet with small bursts, so that it learns; then noise, extremes and held extremes."""
    rows = np.zeros((SAMPLES, 6), np.int64)
    rows[:, 2:4] = random.choice(EXTREMES, (SAMPLES, 2))
    for first in range(0, 20_000, 5000):
        rows[first : first + 200, :2] = random.choice([-1, 1], 2) * 12 * 2**16
    rows[20_000:27_000, :4] = random.integers(-(2**26), 2**26, (7000, 4))
    rows[27_000:30_000, :4] = random.integers(-(2**31), 2**31, (3000, 4))
    rows[30_000:34_000, :4] = random.choice(EXTREMES, (4000, 4))
    rows[34_000:, :4] = random.choice(EXTREMES[:2], (20, 4)).repeat(300, axis=0)
    rows[20_000:, 4] = random.integers(-(2**31), 2**31, 2).repeat(10_000)
    rows[20_000:, 5] = random.choice([0, most_amplitude, most_amplitude // 3], 10).repeat(2000)
    return rows


def test_c_equals_the_twin_in_every_word_of_state_over_a_million_samples(run_on_host):
    learnt = 0
    for seed in range(SETS):
        random = np.random.default_rng(seed)
        words = random_set(random, seed % 5)
        rows = random_rows(random, words[w.MAX_INJECTION])
        holder = np.zeros(1, twin.STATE)
        twin.initialise(holder[0], words)
        expected = fold_each(holder[0], holder.view(np.int32), rows)
        found = np.frombuffer(run_on_host(0, words, rows.astype("<i4").tobytes()), "<u4")
        np.testing.assert_array_equal(found, expected, f"seed {seed}")
        learnt += holder[0]["updates"] > 0
    assert learnt >= 10


@pytest.mark.parametrize("seed", range(6))
def test_c_equals_the_twin_on_a_converters_own_signals(run_on_host, seed):
    """Random rows never make a steady tone or a drifting source, which the estimate of the source needs."""
    design = default_design().with_tuning(memory=("limit", "network")[seed % 2])
    case = replace(random_case(seed), powers_up=False, source_drift=((0.7, 0), (1.3, 0.03)), duration_s=4)
    trace = run_trial(replace(case, injection_a=4, injection_s=(1.5, 9)), twin.FixedPll(design)).trace
    rows = np.zeros((len(trace), 6), np.int64)
    rows[:, :4] = np.rint(np.column_stack([trace["v"], trace["i"]]).view(float) * 2**16)
    rows[15_000:, 4:] = round((case.tone_hz - 50) * 2**32 / 1e4), 4 * 2**16
    holder, words = np.zeros(1, twin.STATE), w.set_words(design)
    twin.initialise(holder[0], words)
    expected = fold_each(holder[0], holder.view(np.int32), rows)
    np.testing.assert_array_equal(
        np.frombuffer(run_on_host(0, words, rows.astype("<i4").tobytes()), "<u4"), expected
    )
    assert holder[0]["source"] != words[w.ASSUMED_SOURCE]


@pytest.mark.parametrize("place", [*range(w.OFFLINE + 1), w.SET_WORDS - 1])
def test_c_refuses_a_word_just_past_its_limit(run_on_host, place):
    words = w.set_words(default_design()).astype(np.int64)
    words[place] = w.HIGHEST[place] + 1
    with pytest.raises(subprocess.CalledProcessError, match="status 3"):
        run_on_host(0, words.astype(np.int32), b"")


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("sample_hz", [5000, 10_499, 40_000])
@pytest.mark.parametrize("peak_v", [1, 16_384, 16_385, 2e6])
@pytest.mark.parametrize("f0_hz", [40, 70])
def test_whatever_a_weights_file_allows_is_valid_for_the_firmware(end, sample_hz, peak_v, f0_hz):
    converter = {"sample_hz": sample_hz, "peak_voltage_v": peak_v, "f0_hz": f0_hz}
    converter["s_base_va"] = Tuning.model_construct(**converter).ranges()["s_base_va"][end]
    limits = {name: ends[end] for name, ends in Tuning.model_construct(**converter).ranges().items()}
    fields, bound = Tuning.model_fields.items(), ("ge", "le")[end]
    limits |= {
        name: getattr(m, bound)
        for name, field in fields
        for m in field.metadata
        if hasattr(m, bound) and name not in limits
    }
    words = w.set_words(Design(tuning=Tuning(**limits | converter), offline=[[4, -4, 4, -4, 4]] * 7))
    assert np.all((words >= w.LOWEST) & (words <= w.HIGHEST))
    assert words[w.FADE] > 0


def test_the_phasor_is_within_its_stated_error():
    angles = np.arange(0, 2**32, 999_983)
    found = np.array([complex(*fixed.phasor(angle)) for angle in angles]) / 2**30
    assert np.abs(found - np.exp(1j * angles * np.pi / 2**31)).max() < 4e-7


@pytest.mark.parametrize("memory", ["limit", "network"])
@pytest.mark.parametrize("sample_hz", [5000, 20_000])
def test_the_test_vectors_make_the_tuner_learn(memory, sample_hz):
    words = w.set_words(default_design().with_tuning(memory=memory, sample_hz=sample_hz))
    trial = Trial(words)
    assert list(vectors.segments(words, trial))[-1].end == vectors.sample_count(words)
    assert trial.core["updates"] > 0


def test_sources_have_no_float_division_or_byte_type():
    for source in SOURCES.glob("gb_*"):
        code = re.sub(r"/\*.*?\*/", "", source.read_text(encoding="utf-8"), flags=re.DOTALL)
        assert not re.search(r"[/%]|\b(float|double|malloc|u?int8_t|sizeof)\b", code), source.name


@needs_compiler
def test_sources_compile_cleanly_with_a_16_bit_int(tmp_path):
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", "msp430-freestanding", *C_FLAGS, "-S"]
    for source in SOURCES.glob("gb_*.c"):
        command = [*compiler, "-Wno-unused-command-line-argument", source, "-o", tmp_path / "out.s"]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
