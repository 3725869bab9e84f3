"""pll budget and assert_budget."""

from pathlib import Path

import pytest

import harness
from controllers.pll.protocol import Counter, Status
from harness.configuration import builtin
from harness.pll.budget import Budget, measure_budget
from instruments.dsp.driver import DspSettings
from tests.support.platforms import needs_compiler


def bench_with(budget):
    text = builtin.find("benches", "virtual-gfl", Path()).read_text(encoding="utf-8")
    Path("bench.toml").write_text(f"{text}\n[virtual.dsp_budget]\n{budget}\n", encoding="utf-8")
    return "bench.toml"


@needs_compiler
def test_budget_meets_its_targets_and_marks_what_is_not_real(cli):
    models = "without.elf", "with.elf"
    for name in models:
        Path(name).write_text(name, encoding="utf-8")
    outcome = cli("pll", "budget", "--bench", "virtual-gfl-controller", "--rt-box-models", *models, "--json")
    found = outcome.json
    assert (outcome.status, found["verdict"]) == (0, "pass")
    assert 40 < found["step_instructions"] <= 120
    assert 400 < found["update_instructions"] <= 1500
    assert 150 < found["worst_sample_instructions"] < found["worst_sample_cycles_low"] - 22
    assert found["worst_sample_cycles_low"] < found["worst_sample_cycles_high"] <= 350
    assert found["step_cycles"] is None
    assert "not cycles" in found["note"]
    assert found["rt_box"]["stand_in"]
    assert found["rt_box"]["with_tuner_percent"] > 0


@needs_compiler
def test_a_budget_between_the_instructions_and_the_low_bound_fails(cli):
    outcome = cli("pll", "budget", "--bench", bench_with("share = 0.025"), "--json")
    assert outcome.json["worst_sample_instructions"] < 250 < outcome.json["worst_sample_cycles_low"]
    assert (outcome.status, outcome.json["verdict"]) == (1, "fail")
    assert "the budget is 250" in outcome.json["overruns"][0]


@needs_compiler
def test_wait_states_can_leave_it_inconclusive_which_the_pytest_helper_does_not_pass(cli):
    with pytest.raises(AssertionError, match=r"INCONCLUSIVE: the whole interrupt takes \d+ to \d+ cycles"):
        harness.assert_budget(bench_with("flash_wait_states = 2"), step=120, update=1500, sample=220)


@pytest.mark.parametrize(
    ("allowed", "verdict"), [(279, "fail"), (280, "inconclusive"), (339, "inconclusive"), (340, "pass")]
)
def test_the_verdict_at_each_bound(allowed, verdict):
    assert Budget("instructions", 70, 700, 190, 1, 1, 280, 340, allowed, {}).verdict == verdict


def test_explicit_counts_are_in_the_targets_own_unit():
    budget = Budget("instructions", 70, 700, 190, 1, 1, 280, 340, 500, {"step": 30, "sample": 190})
    assert budget.overruns == ["step takes 70 instructions, and the budget is 30"]


class RealTarget:
    sample_hz = 20_000

    def __init__(self, **settings):
        self.settings = DspSettings(port="COM3", **settings)

    def status(self):
        return Status(Counter.CYCLES, 9000, 9000, 0, 0, 0, 0, 60, 600, 228)

    def live_set(self):
        return []

    def verify(self, words, progress):
        pass


@pytest.mark.parametrize(
    ("settings", "verdict"), [({"flash_wait_states": 5}, "pass"), ({"interrupt_cycles": 23}, "fail")]
)
def test_a_real_targets_counter_overrides_both_bounds(settings, verdict):
    found = measure_budget(RealTarget(**settings)).to_dict()
    assert (found["worst_sample_cycles"], found["limits"]["sample"], found["verdict"]) == (228, 250, verdict)
    assert (
        found["worst_sample_cycles_low"]
        == found["worst_sample_cycles_high"]
        == 228 + settings.get("interrupt_cycles", 22)
    )


def test_a_period_longer_than_the_targets_own_is_refused():
    with pytest.raises(harness.InputError, match="period_s"):
        measure_budget(RealTarget(period_s=100e-6))


def test_a_count_that_is_no_number_is_never_met():
    assert measure_budget(RealTarget(), sample=float("nan")).verdict == "fail"
