"""The C code for the user's RT Box model, compiled for this PC, against the closed form of its voltage."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from analysis.stimuli.stimulus import MAX_TONES, Stimulus, Tones
from instruments.rt_box.model import STIMULUS_WIDTH, stimulus_values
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
    double stimulus[GRID_STIMULUS_WIDTH], v[3];
    int steps, k;
    grid_source_start(&grid);
    while (scanf("%d", &steps) == 1) {
        for (k = 0; k < GRID_STIMULUS_WIDTH; k++) if (scanf("%lf", &stimulus[k]) != 1) return 1;
        while (steps--) {
            sines = 0;
            grid_source_step(&grid, stimulus, 60, 10e-6, v);
            printf("%.12f %.12f %.12f %.0f %d\\n", v[0], v[1], v[2], grid_source_counter(&grid, 1), sines);
        }
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    """Takes (steps, stimulus) pairs. Each row has three voltages, the counter and the step's sines."""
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
            half_written = [serial + 1, *[9] * (STIMULUS_WIDTH - 2), serial]
            lines += [[steps - 1, *stimulus_values(stimulus, serial)], [1, *half_written]]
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
