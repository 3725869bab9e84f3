"""From files to a verdict, through `gridbench analyze`, against a source behind an impedance."""

import json

import numpy as np
import pytest

from analysis.errors import InputError
from harness.assessment.api import analyze, analyze_step
from harness.files import ChannelOptions
from tests.support import other_tools as tools
from tests.support.saved_forms import DAMAGED, SAME, save

EXPERIMENTS = {name: tools.capture(name) for name in ("phase", "magnitude")}


@pytest.fixture
def run(cli, tmp_path):
    """Saves each experiment with `write(stem, rows)`, and analyses them."""

    def saved_and_analysed(write, *options, experiments=EXPERIMENTS):
        paths = [write(tmp_path / name, rows) for name, rows in experiments.items()]
        return cli("analyze", *paths, *tools.BASES, "--json", *options)

    return saved_and_analysed


def assert_true(outcome, tolerance=1e-3, tones_hz=tools.TONES_HZ):
    assert outcome.status == 0, outcome.err
    np.testing.assert_allclose(outcome.json["frequency_hz"], tones_hz, rtol=1e-4)
    assert tools.worst_error(tools.jacobian_of(outcome.json), tools.true_jacobian(tones_hz)) < tolerance
    assert not outcome.json["doubts"]


def as_form(make):
    return lambda stem, rows: save(stem.with_suffix(".csv"), make(rows))


@pytest.mark.parametrize("kind", tools.WRITERS)
def test_every_format(run, kind):
    assert_true(run(tools.WRITERS[kind]), 5e-3 if "16-bit" in kind else 1e-3)


@pytest.mark.parametrize(
    "form",
    [
        "semicolons with decimal commas",
        "byte-order mark",
        "CRLF",
        "title rows",
        "unit row",
        "empty rows",
        "trailing separators",
        "upper case",
        "reordered columns",
        "extra columns",
        "per unit",
    ],
)
def test_files_as_people_save_them(run, form):
    assert_true(run(as_form(SAME[form])), 1e-5)


def test_line_to_line_voltages_and_two_currents_into_the_device(run):
    def write(stem, rows):
        t, va, vb, vc, ia, _, ic = rows.T
        columns = np.column_stack([t, (va - vb) / 200, (vb - vc) / 200, -ia / 100, -ic / 100])
        return tools.write_csv(stem, columns, ("X", "CH1", "CH2", "CH3", "CH4"))

    options = ("--map", "vab=CH1,vbc=CH2,ia=CH3,ic=CH4", "--scale", "v=200,i=100", "--flip-current")
    assert_true(run(write, *options), 1e-5)


def test_stamps_rounded_to_milliseconds(run):
    assert_true(run(lambda stem, rows: tools.write_csv(stem, rows, digits=["%.3f"] + ["%.9g"] * 6)))


def test_a_variable_step(run):
    steps_s = np.random.default_rng(1).uniform(1e-5, 8e-4, (2, 7600))
    experiments = {
        name: tools.source_behind_impedance(np.cumsum(steps), name)
        for name, steps in zip(EXPERIMENTS, steps_s, strict=True)
    }
    assert_true(run(tools.write_csv, experiments=experiments))


def test_a_sweep_of_single_tones_in_any_order(run):
    order = [(7, "phase"), (3, "magnitude"), (13, "magnitude"), (3, "phase"), (13, "phase"), (7, "magnitude")]
    sweep = {f"{tone}-{name}": tools.capture(name, 2.0, [tone]) for tone, name in order}
    assert_true(run(tools.write_csv, experiments=sweep), tones_hz=[3, 7, 13])


def assert_refused(outcome, *causes):
    assert outcome.status == 2, outcome.out
    assert len(outcome.err.splitlines()) == 1
    assert all(cause in outcome.err for cause in causes), outcome.err
    assert "checks" not in outcome.json


def test_the_clean_files_pass(run):
    checks = run(tools.write_csv, "--code", "ercot").json["checks"]
    assert [check["verdict"] for check in checks if check["element"] == "Q/V"] == ["pass"]


@pytest.mark.parametrize("form", ["one sample lost", "many samples lost", "empty cell", "two records joined"])
def test_a_damaged_file_gets_no_verdict(run, form):
    make, cause = DAMAGED[form]
    assert_refused(run(as_form(make), "--code", "ercot"), "phase.csv", cause)


WIRING_FAULTS = {
    "voltages swapped": (lambda rows: rows[:, [0, 1, 3, 2, 4, 5, 6]], "swapped"),
    "currents swapped": (lambda rows: rows[:, [0, 1, 2, 3, 5, 4, 6]], "swapped"),
    "both swapped": (lambda rows: rows[:, [0, 1, 3, 2, 4, 6, 5]], "swapped"),
    "current sensor reversed": (lambda rows: rows * [1, 1, 1, 1, 1, -1, 1], "ib is reversed"),
    "voltage sensor reversed": (lambda rows: rows * [1, 1, 1, -1, 1, 1, 1], "vc is reversed"),
    "dead current": (lambda rows: rows * [1, 1, 1, 1, 0, 1, 1], "ia is dead"),
    "dead voltage": (lambda rows: rows * [1, 1, 0, 1, 1, 1, 1] + 0.01, "vb is dead"),
    "kV with no unit": (lambda rows: rows / [1, 1e3, 1e3, 1e3, 1, 1, 1], "--v-base"),
    "kA with no unit": (lambda rows: rows / [1, 1, 1, 1, 1e3, 1e3, 1e3], "--s-base"),
    "ms with no unit": (lambda rows: rows * [1e3, 1, 1, 1, 1, 1, 1], "seconds"),
    "50 Hz": (lambda rows: rows * [1.2, 1, 1, 1, 1, 1, 1], "--f0"),
}


@pytest.mark.parametrize("fault", WIRING_FAULTS)
def test_a_wiring_fault_in_one_file_gets_no_verdict(run, fault):
    change, cause = WIRING_FAULTS[fault]
    experiments = EXPERIMENTS | {"magnitude": change(EXPERIMENTS["magnitude"])}
    assert_refused(run(tools.write_csv, "--code", "ercot", experiments=experiments), "magnitude.csv", cause)


@pytest.mark.parametrize(
    ("channel", "gain", "cause"),
    [(2, -1, "reversed"), (2, 0, "dead"), (3, -1, "reversed"), (5, -1, "reversed"), (5, 0, "dead")],
)
def test_a_wiring_fault_among_derived_channels_gets_no_verdict(run, channel, gain, cause):
    def write(stem, rows):
        t, va, vb, vc, ia, ib, _ = rows.T
        columns = np.column_stack([t, va - vb, vb - vc, vc - va, ia, ib])
        columns[:, channel] *= gain
        return tools.write_csv(stem, columns, ("t", "Vab", "Vbc", "Vca", "Ia", "Ib"))

    assert_refused(run(write, "--code", "ercot"), "phase.csv", cause)


@pytest.mark.parametrize(
    ("option", "value"), [("--f0", 50), ("--v-base", 277), ("--s-base", 250), ("--v-base", 0.48)]
)
def test_bases_that_do_not_fit_get_no_verdict(run, option, value):
    assert_refused(run(tools.write_csv, "--code", "ercot", option, value), "phase.csv", option)


def test_currents_counted_into_the_device_get_no_pass_or_fail(run):
    outcome = run(tools.write_csv, "--code", "ercot", "--flip-current")
    assert outcome.status in (2, 3)


def test_the_python_function_gives_what_the_command_gives(run, tmp_path):
    expected = run(tools.write_csv, "--code", "ercot").json
    result = analyze([tmp_path / "phase.csv", str(tmp_path / "magnitude.csv")], tools.RATING, code="ercot")
    assert result.to_dict() == expected
    with pytest.raises(InputError, match="rating"):
        analyze(tmp_path.glob("*.csv"))


def test_a_step_in_another_format_through_python(tmp_path):
    rows = tools.phase_jump(-5)
    power_pu = (rows[:, 1:4] * rows[:, 4:]).sum(axis=1) / 250e3
    path = tools.write_pscad(tmp_path / "a", rows * [1, 1, 1, 1, -1, -1, -1])
    found = analyze_step(path, tools.RATING, channels=ChannelOptions(flip_current=True)).to_dict()
    assert found["jump"] == pytest.approx(-5, abs=0.02)
    assert found["peak_pu"] == pytest.approx(power_pu.max() - 0.5, rel=0.01)


@pytest.fixture(scope="module")
def stiff(reference_data):
    folder = reference_data / "captures" / "stiff-60hz"
    experiments = {
        name: np.loadtxt(folder / f"{name}.csv.gz", delimiter=",", skiprows=1) for name in EXPERIMENTS
    }
    return experiments, json.loads((folder / "expected.json").read_bytes())


@pytest.mark.parametrize("kind", tools.WRITERS)
def test_the_reference_capture_in_every_format(cli, tmp_path, stiff, kind, record_property):
    experiments, expected = stiff
    paths = [tools.WRITERS[kind](tmp_path / name, rows) for name, rows in experiments.items()]
    for tones in ([], ["--tones", ",".join(map(str, expected["frequency_hz"]))]):
        result = cli("analyze", *paths, *tools.BASES, "--json", *tones).json
        np.testing.assert_allclose(result["frequency_hz"], expected["frequency_hz"], rtol=1e-5)
        error = tools.worst_error(tools.jacobian_of(result), tools.jacobian_of(expected))
        record_property("with tones" if tones else "without", float(error))
        assert error < (5e-3 if "16-bit" in kind else 1e-3)
