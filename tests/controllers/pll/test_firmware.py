"""The C firmware against its twin, and what it costs on a Cortex-M4."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numba import njit

from controllers.pll import protocol, twin, vectors
from controllers.pll import words as w
from controllers.pll.design import Design, Tuning, default_design
from controllers.pll.emulator import EmulatedDevice
from controllers.pll.toolchain import C_FLAGS, SOURCES, missing_tools

needs_tools = pytest.mark.skipif(bool(missing_tools()), reason="needs the extra `firmware`")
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
        words[[w.DEAD_BAND, w.ALARM_GAIN]] = default[w.DEAD_BAND], default[w.ALARM_GAIN] // 8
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


@pytest.mark.parametrize("place", [*range(w.OFFLINE + 1), w.SET_WORDS - 1])
def test_c_refuses_a_word_just_past_its_limit(run_on_host, place):
    words = w.set_words(default_design()).astype(np.int64)
    words[place] = w.HIGHEST[place] + 1
    with pytest.raises(subprocess.CalledProcessError, match="status 3"):
        run_on_host(0, words.astype(np.int32), b"")


@pytest.mark.parametrize("bound", ["ge", "le"])
def test_whatever_a_weights_file_allows_is_valid_for_the_firmware(bound):
    fields = Tuning.model_fields.items()
    limits = {name: getattr(m, bound) for name, field in fields for m in field.metadata if hasattr(m, bound)}
    words = w.set_words(Design(tuning=Tuning(**limits), offline=[[4, -4, 4, -4, 4]] * 7))
    assert np.all((words >= w.LOWEST) & (words <= w.HIGHEST))


def test_sine_is_within_its_stated_error():
    angles = np.arange(0, 2**32, 999_983)
    found = np.array([twin.sine(angle) for angle in angles]) / 2**30
    assert np.abs(found - np.sin(angles * np.pi / 2**31)).max() < 7e-7


def test_the_test_vectors_make_the_tuner_learn():
    words = w.set_words(default_design())
    state = twin.new_state(words)
    assert list(vectors.segments(words, state))[-1].end == vectors.SAMPLES
    assert state["updates"] > 100


def test_sources_have_no_float_division_or_byte_type():
    for source in SOURCES.glob("gb_*"):
        code = re.sub(r"/\*.*?\*/", "", source.read_text(encoding="utf-8"), flags=re.DOTALL)
        assert not re.search(r"[/%]|\b(float|double|malloc|u?int8_t|sizeof)\b", code), source.name


@needs_tools
def test_sources_compile_cleanly_with_a_16_bit_int(tmp_path):
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", "msp430-freestanding", *C_FLAGS, "-S"]
    for source in SOURCES.glob("gb_*.c"):
        command = [*compiler, "-Wno-unused-command-line-argument", source, "-o", tmp_path / "out.s"]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr


@needs_tools
def test_the_whole_interrupt_stays_within_300_instructions_and_is_counted_rightly():
    import unicorn

    device = EmulatedDevice(default_design())
    device.set_running(True)
    device.step(device.state, 0j, 0j)
    device.serve(protocol.frame([protocol.header(protocol.Command.INJECT, 1), 27917287, 2**14, 100_000]))
    worst = 0
    for segment in vectors.segments(w.set_words(default_design())):
        for v, i in (np.array(segment.arguments[3:], "<u4").view("<i2") / 16).view(complex).reshape(-1, 2):
            device.step(device.state, v, i)
            worst = max(worst, device.instructions)
    assert device.updates > 0
    assert 200 < worst <= 300

    # One by one, Unicorn leaves out only the instructions that an IT block skips.
    executed = []
    device._cpu.hook_add(unicorn.UC_HOOK_CODE, lambda *_: executed.append(1))
    device._cpu.ctl_flush_tb()
    device.step(device.state, 300 + 0j, 0j)
    assert 0 <= device.instructions - len(executed) <= 15
