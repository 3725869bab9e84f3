from dataclasses import replace

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint, Response, series_impedance
from analysis.jump.prediction import departure, predict_jump
from controllers.linear.small_signal import linear_response
from harness.configuration.code_file import load_code
from harness.configuration.device_file import load_model
from tests.support import jump_trials as trials
from tests.support.jumps import ideal_source
from tests.support.population import draw, population

ERCOT = load_code("ercot").requirements[::2]
TONES_HZ = np.geomspace(1, 100, 30)


def test_an_ideal_source_is_predicted_exactly():
    admittance_pu = np.linalg.inv(series_impedance(0.05 + 0.2j, TONES_HZ, 60))
    response = Response(60, TONES_HZ, admittance_pu, OperatingPoint(1, 0.5, 0))
    transient = trials.predicted_jump(response, ERCOT[0]).outcome.transient
    voltage, current = ideal_source()(transient.time_s)
    assert abs(transient.voltage_pu - voltage).max() < 2e-4
    assert abs(transient.current_pu - current).max() < 2e-4


@pytest.mark.parametrize("requirement", ERCOT, ids=lambda requirement: requirement.element)
def test_noisy_scans_of_random_designs_predict_the_simulated_step(requirement):
    for seed, model in enumerate(population(4, 7, ["droop"])):
        simulated = trials.simulated_jump(model, requirement)
        predicted = trials.predicted_jump(trials.scanned(model, requirement, seed), requirement)
        assert predicted.would == simulated.verdict(requirement)
        assert predicted.outcome.figures["peak_pu"].value == pytest.approx(simulated.peak_pu, rel=0.04)
        assert predicted.outcome.figures["rise_s"].value == pytest.approx(simulated.rise_s, abs=0.001)


def test_the_predicted_power_returns_when_the_simulated_one_does():
    model = load_model("gfm-reference").with_parameters(mp=0.06)
    predicted = trials.predicted_jump(linear_response(model, TONES_HZ), ERCOT[0]).outcome
    assert predicted.figures["hold_s"].value == pytest.approx(
        trials.simulated_jump(model, ERCOT[0]).hold_s, rel=0.05
    )
    assert predicted.trace.final_pu == pytest.approx(0, abs=0.001)


@pytest.mark.parametrize(("limit_pu", "limited"), [(1.5, False), (0.7, True)])
def test_a_current_limit_shows_as_a_departure(limit_pu, limited):
    model = load_model("gfm-strong").with_parameters(current_limit_pu=limit_pu)
    step = trials.measured_jump(model, ERCOT[0])
    predicted = predict_jump(linear_response(model, TONES_HZ), step.jump, step.impedance_pu, ERCOT[0])
    assert departure(step.outcome(), predicted).is_real == limited


def test_a_narrow_scan_gives_no_expectation():
    model = load_model("gfm-strong")
    predicted = trials.predicted_jump(linear_response(model, np.geomspace(1, 40, 18)), ERCOT[0])
    assert predicted.would == "inconclusive"
    assert "ends at 40 Hz" in predicted.doubts[0]
    assert "within the limits" not in predicted.summary
    with pytest.raises(InputError, match="fewer than"):
        trials.predicted_jump(linear_response(model, TONES_HZ[:3]), ERCOT[0])


def test_the_bench_s_own_impedance_does_not_turn_a_fail_into_a_pass():
    model = load_model("gfm-reference").with_parameters(
        **{"xc_pu": 0.121, "rc_pu": 0.0121, "mp": 0.0281, "mq": 0.0955, "tf_s": 0.025, "kpv": 1.786},
        **{"kiv": 45.96, "kpc": 1.037, "feedforward": 0.8847, "rv_pu": 0.0921, "xv_pu": 0.0633},
    )
    assert trials.simulated_jump(model, ERCOT[1]).verdict(ERCOT[1]) == "fail"
    step = trials.measured_jump(model, ERCOT[1])
    assert step.outcome().figures["rise_s"].value < ERCOT[1].rise_s
    assert step.check("ercot", ERCOT[1]).verdict == "inconclusive"


@pytest.mark.parametrize("requirement", [*ERCOT, *load_code("entsoe").requirements])
def test_a_grid_following_converter_passes_no_step(requirement):
    step = trials.measured_jump(load_model("gfl-typical"), requirement)
    assert step.check("code", requirement).verdict != "pass"


def test_a_fit_that_misses_the_scan_gives_no_figures():
    response = linear_response(load_model("gfm-strong"), TONES_HZ)
    scrambled = response.admittance_pu * np.exp(2j * np.pi * np.random.default_rng(0).random((30, 1, 1)))
    predicted = trials.predicted_jump(replace(response, admittance_pu=scrambled), ERCOT[0])
    assert (predicted.outcome, predicted.would) == (None, "inconclusive")
    assert predicted.summary.endswith("so there are no figures")


@pytest.mark.parametrize("index", [4, 22])
def test_an_admittance_that_rises_to_the_highest_tone_is_predicted(index):
    model = draw("virtual-admittance", [2, index])
    predicted = trials.predicted_jump(trials.scanned(model, ERCOT[1], index), ERCOT[1])
    simulated = trials.simulated_jump(model, ERCOT[1])
    assert predicted.would == simulated.verdict(ERCOT[1])
    assert predicted.outcome.figures["peak_pu"].value == pytest.approx(simulated.peak_pu, rel=0.02)


def test_a_rise_on_a_slow_ramp_lies_within_its_interval_behind_the_bench_s_impedance():
    model = draw("matching", [1, 57])
    rise = trials.measured_jump(model, ERCOT[1], 57).outcome().figures["rise_s"]
    assert rise.low < trials.simulated_jump(model, ERCOT[1]).rise_s < rise.high
