"""The C code for the user's RT Box model, compiled for this PC, against the closed form of its voltage."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from analysis.stimuli.carrier import Carrier
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.stages import stages_of
from analysis.stimuli.stimulus import MAX_TONES, Stimulus, Tones
from instruments.rt_box.model import BoxProgram, program_values, stimulus_values
from tests.support.platforms import NO_COMPILER

STEP_S = 10e-6
PLAYER = """
#include <math.h>
#include <stdio.h>
static int sines;
static double counted(double sine) { sines++; return sine; }
#define sin(x) counted(sin(x))
#define cos(x) counted(cos(x))
#include "grid_source.h"

int main(void) {
    static GridSource grid;
    static double stimulus[GRID_STIMULUS_WIDTH], program[GRID_PROGRAM_WIDTH], v[3];
    int steps, width, k;
    grid_source_start(&grid);
    while (scanf("%d %d", &steps, &width) == 2) {
        double *block = width == GRID_PROGRAM_WIDTH ? program : stimulus;
        for (k = 0; k < width; k++) if (scanf("%lf", &block[k]) != 1) return 1;
        while (steps--) {
            sines = 0;
            if (grid_program_is_new(&grid, program[0], program[GRID_PROGRAM_WIDTH - 1]))
                grid_program_take(&grid, program);
            grid_program_step(&grid, 10e-6, 10);
            grid_source_step(&grid, stimulus, 60, 10e-6, v);
            printf("%.12f %.12f %.12f %.0f %d\\n", v[0], v[1], v[2], grid_source_counter(&grid, 1), sines);
        }
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    """Takes (steps, stimulus or schedule) pairs. A row has three voltages, the counter and its sines."""
    if NO_COMPILER:
        pytest.skip(NO_COMPILER)
    folder = tmp_path_factory.mktemp("grid_source")
    (folder / "player.c").write_text(PLAYER, encoding="utf-8")
    include = f"-I{Path(__file__).parents[2] / 'examples' / 'rt-box'}"
    compiler = [sys.executable, "-m", "ziglang", "cc", "-std=c99", "-Wall", "-Werror", include]
    build = [*compiler, "-fsanitize-trap=undefined", "player.c", "-o", "player.exe", "-lm"]
    subprocess.run(build, cwd=folder, check=True)

    def play(script):
        lines = []
        for serial, (steps, stimulus) in enumerate(script, start=1):
            values = (stimulus_values if isinstance(stimulus, Stimulus) else program_values)(stimulus, serial)
            half_written = [serial + 1, *[9] * (len(values) - 2), serial]
            lines += [[steps - 1, len(values), *values], [1, len(values), *half_written]]
        text = "\n".join(" ".join(map(str, line)) for line in lines)
        played = subprocess.run(
            [folder / "player.exe"], input=text, capture_output=True, encoding="ascii", check=True
        )
        return np.loadtxt(io.StringIO(played.stdout))

    return play


def tones(count, seed=0):
    amplitudes = 0.002 * np.random.default_rng(seed).normal(size=(2, count, 2)) @ [1, 1j]
    return Tones(15.0 * np.arange(1, count + 1), *amplitudes)


def closed_form(script):
    """A stimulus starts one step late for each of its tones, unless the next has come by then."""
    steps = np.arange(sum(count for count, _ in script))
    level, first = np.zeros((2, len(steps))), 0  # magnitude and angle
    for count, stimulus in script:
        late = len(stimulus.tones.frequency_hz) if stimulus.tones else 0
        if late < count:
            time_s = (steps[first + late :] - first - late) * STEP_S
            new = np.array([[stimulus.voltage_pu], [stimulus.angle_rad]])
            if played := stimulus.tones:
                turns = np.exp(2j * np.pi * np.outer(played.frequency_hz, time_s))
                new = new + (np.array([played.magnitude_pu, played.angle_rad]) @ turns).real
            faded = np.minimum(time_s / stimulus.fade_s, 1) if stimulus.fade_s else 1
            level[:, first + late :] += np.sin(np.pi * faded / 2) ** 2 * (new - level[:, first + late :])
        first += count
    return (level[0] * np.cos(2 * np.pi * (60 * STEP_S * steps - np.arange(3)[:, None] / 3) + level[1])).T


def test_it_makes_the_voltage_of_the_closed_form(play):
    script = [
        (300, Stimulus(fade_s=0.002)),
        (150, Stimulus(tones=tones(MAX_TONES), fade_s=0.003)),
        (20_000, Stimulus(1.02, tones=tones(5, seed=1), fade_s=0.001)),  # while the last is still fading in
        (30, Stimulus(0.5, tones=tones(MAX_TONES), fade_s=0)),  # replaced before it is ready
        (100, Stimulus(0.97, -0.17, fade_s=0)),
        *[(40, Stimulus(level, tones=tones(3), fade_s=0.0006)) for level in (0.8, 0.6, 0.4, 0.2, 0.1, 0.0)],
    ]
    rows = play(script)
    np.testing.assert_allclose(rows[:, :3], closed_form(script), atol=1e-9, rtol=0)
    assert (np.diff(rows[:, 3]) == 1).all()


def test_no_step_computes_more_than_nine_sines(play):
    """Two for a new tone, one for each of four fades, and three for the phases."""
    rows = play([(80, Stimulus(tones=tones(MAX_TONES, seed), fade_s=1)) for seed in range(7)])
    assert rows[:, 4].max() == 9


EVERY_KIND = Program(
    [
        Segment(0.015, (0.5, 1.0, 0.9), (0.1, 0.0, -0.2)),
        Segment(0.02, 0.8, rocof_hz_per_s=-40, fade_s=0.02, linear=True),
        Segment(0.01, rocof_hz_per_s=0, tones=tones(MAX_TONES), fade_s=0.004),
        Segment(0.02, frequency_hz=61, tones=tones(MAX_TONES, seed=1), fade_s=0.01),
        Segment(0.02, frequency_hz=59, fade_s=0.01, linear=True),
        Segment(0.01, angle_rad=0.3, frequency_hz=60.5),
    ]
)


def scheduled(played, start_count, carrier_turns=-1):
    return BoxProgram(start_count, carrier_turns, stages_of(played, 60))


def carried(script, steps):
    """The same from the PC's carrier, for (first step, what is played) pairs."""
    carrier, rows = Carrier(60, 1 / STEP_S), []
    for (first, played), end in zip(script, [*(first for first, _ in script[1:]), steps], strict=True):
        carrier.play(played)
        rows.append(carrier.next_phases(end - first))
    return np.vstack(rows)


def test_programs_start_at_their_counts_and_equal_the_daq_s(play):
    """The second is sent while the first plays, and must not disturb it."""
    on = Stimulus(fade_s=0)
    rows = play([(100, on), (5000, scheduled(EVERY_KIND, 50)), (17_000, scheduled(EVERY_KIND, 1100))])
    expected = carried([(0, on), (500, EVERY_KIND), (11_000, EVERY_KIND)], len(rows))
    np.testing.assert_allclose(rows[:, :3], expected, atol=1e-8, rtol=0)
    assert rows[:, 4].max() <= 9


def test_a_late_program_starts_at_once_and_a_stimulus_ends_it(play):
    on, off = Stimulus(fade_s=0), Stimulus(0.1, fade_s=0)
    ramp = Program([Segment(0.02, rocof_hz_per_s=50), Segment(0.01, 0.5)])
    rows = play([(100, on), (1500, scheduled(ramp, 999_990)), (10, scheduled(ramp, 300)), (3000, off)])
    expected = carried([(0, on), (100, ramp), (1610, off)], len(rows))
    np.testing.assert_allclose(rows[:, :3], expected, atol=1e-8, rtol=0)


def test_a_schedule_can_set_the_carrier_s_phase(play):
    rows = play([(300, scheduled(Stimulus(0.1, fade_s=0), 20, carrier_turns=0.5))])
    assert not rows[:200, :3].any()
    assert rows[200, :3] == pytest.approx([-0.1, 0.05, 0.05])
