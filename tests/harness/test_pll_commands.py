"""The pll commands, and the steps in which the converter injects, from the command line."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from analysis.signals.frames import three_phases
from analysis.signals.recording import EXACT_SENSORS, Recording
from controllers.grid_following.model import GRID_FOLLOWING
from controllers.pll import toolchain
from controllers.pll.design import default_design
from harness.pll.files import design_text, load_design
from harness.storage.capture_file import read_log
from instruments.virtual import dsp as virtual_dsp
from sequences.findings import Evidence
from sequences.kinds.pll_trial.assessment import assess
from tests.support.platforms import needs_compiler

SAMPLES = Path(__file__).parents[1] / "data" / "pll"


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def step_file(kind, keys):
    return write("step.toml", f'[[steps]]\nkind = "{kind}"\np_pu = 0.3\n{keys}')


@pytest.fixture
def no_compiler(monkeypatch):
    for module in (toolchain, virtual_dsp):
        monkeypatch.setattr(module, "missing_tools", lambda: ["ziglang"])


def test_weights_files_read_back_and_may_give_limits_alone(cli):
    assert load_design(write("w.toml", design_text(default_design()))) == default_design()
    limits = load_design(write("w.toml", "[tuning]\nki_max = 150\n"))
    assert (limits.tuning.ki_max, limits.offline) == (150, default_design().offline)


def test_the_samples_of_each_version_load_whole():
    for version, memory in ((1, "network"), (2, "limit")):
        path = SAMPLES / f"weights-v{version}.toml"
        stored, design = tomllib.loads(path.read_text(encoding="utf-8")), load_design(path)
        assert stored["tuning"].items() <= design.tuning.model_dump().items()
        assert np.array_equal([design.offline, design.online], [stored["offline"], stored["online"]])
        assert design.tuning.memory == memory


@pytest.mark.parametrize("peak_v", [100, 800])
@pytest.mark.parametrize("power_w", [4e3, 2e6])
def test_the_corners_of_version_1_still_load(cli, peak_v, power_w):
    converter = f"format_version = 1\n[tuning]\npeak_voltage_v = {peak_v}\npower_scale_w = {power_w}\n"
    highest = "kp_max = 3.5\nki_max = 550\ndead_band_v = 100\nfull_alarm_v = 200\nmax_injection_a = 100"
    for limits in (highest, "kp_min = 0.01\nki_min = 0.1\nfull_alarm_v = 4"):
        assert load_design(write("w.toml", converter + limits)).tuning.sample_hz == 10_000


def test_limits_that_a_file_leaves_out_follow_its_rating(cli):
    tuning = load_design(
        write("w.toml", "[tuning]\npeak_voltage_v = 622.254\ns_base_va = 1e6\nki_max = 80")
    ).tuning
    assert (tuning.kp_max, tuning.ki_max, tuning.dead_band_v, tuning.max_injection_a) == (0.5, 80, 4, 50)


def test_a_20_khz_60_hz_690_v_converter_goes_from_training_to_its_grids_impedance(cli, no_compiler):
    assert cli("pll", "train", "--device", "gfl-690v", "--points", 45, "--jobs", 1).status == 0
    built = cli("pll", "build", "--weights", "weights.toml", "--device", "gfl-690v", "--sources-only")
    assert "690 V, 2000 kVA and 60 Hz, sampled at 20000 Hz" in built.out
    assert cli("pll", "deploy", "--weights", "weights.toml", "--bench", "virtual-gfl-690v").status == 0
    keys = "tones_hz = [23, 87, 217]\nsettle_s = 0.4\nrecord_s = 0.6\nexpected_inductance_h = 0.6e-3"
    outcome = cli("run", step_file("impedance-sweep", keys), "--bench", "virtual-gfl-690v", "--out", "run")
    assert outcome.status == 0
    log = read_log(next(Path("run").rglob("*telemetry*.h5")))
    assert log["injection_a"].max() == pytest.approx(0.005 * 2e6 / (690 * 1.5**0.5), rel=1e-4)
    assert np.diff(log["time_s"]) == pytest.approx(0.01)

    for wrong in (("build", "--sources-only", "--device", "gfl-paper"), ("compare",), ("deploy",)):
        outcome = cli("pll", *wrong, "--weights", "weights.toml")
        assert (outcome.status, "60 Hz" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format_version = 3\nnovelty = 1", "needs a newer gridbench"),
        ("", "holds no"),
        ("[tuning]\nki_min = 300", "may not exceed"),
        ("[tuning]\nkp_max = 155", "kp_max must be from"),
        ("[tuning]\nsample_hz = 50000", "sample_hz"),
        ("[tuning]\ns_base_va = 0", "s_base_va"),
        ("offline = [[1, 2, 3, 4, 5]]", "offline"),
    ],
)
def test_a_bad_weights_file_is_refused(cli, text, cause):
    outcome = cli("pll", "build", "--sources-only", "--weights", write("w.toml", text))
    assert outcome.status == 2
    assert cause in outcome.err


def test_train_takes_measured_rows_beside_its_own(cli):
    outcome = cli("pll", "train", "--points", 16, "--jobs", 1, "--rows", SAMPLES / "gains.csv", "--json")
    assert outcome.json["measured_rows"] == 24 < outcome.json["fitted_rows"]
    assert outcome.json["held_out_error"]["ki"]["rms"] < 40
    assert load_design("weights.toml").made_by.endswith("--rows gains.csv")


@pytest.mark.parametrize(
    ("row", "cause"), [("30000,-5.7,1,150", "voltage_deviation_pu"), ("30,-0.05,1,150", "kW")]
)
def test_rows_in_the_wrong_unit_are_refused(cli, row, cause):
    outcome = cli(
        "pll", "train", "--rows", write("r.csv", f"power_w,voltage_deviation_pu,kp,ki\n{row}\n{row}\n")
    )
    assert outcome.status == 2
    assert cause in outcome.err


def test_compare_reports_eight_plls(cli):
    outcome = cli("pll", "compare", "--cases", 1, "--json")
    first = outcome.json["scenarios"]["115 Hz, 5 A at 1060 V"]
    assert [name for name, score in first.items() if score["lost_lock_s"]] == ["fixed (1, 200)"]
    assert len(first) == len(outcome.json["random"]) == 8
    assert Path(outcome.json["report"]).read_text(encoding="utf-8").count("<img") == 6


@needs_compiler
def test_build_makes_an_arm_image_and_keeps_a_users_edits(cli):
    image = Path(cli("pll", "build", "--json").json["image"])
    assert image.read_bytes()[:4] + image.read_bytes()[18:20] == b"\x7fELF\x28\0"
    assert {"gb_weights.h", "gb_pll.c", "PORTING.md"} < {path.name for path in image.parent.iterdir()}
    write(image.with_name("gb_port.h"), "mine")
    assert "not overwritten" in cli("pll", "build").err


def test_without_a_compiler_the_commands_say_what_to_install(cli, no_compiler):
    for command in ("build", "budget"):
        outcome = cli("pll", command)
        assert (outcome.status, ".[firmware]" in outcome.err) == (2, True)
    assert cli("pll", "build", "--sources-only").status == 0
    deployed = cli("pll", "deploy", "--weights", SAMPLES / "weights-v1.toml", "--json").json
    assert deployed["checksum"] != deployed["previous_checksum"]
    assert deployed["checksum"] in deployed["target"]


def test_a_bench_with_no_dsp_is_refused(cli):
    assert "no instrument with the driver dsp" in cli("pll", "deploy", "--bench", "virtual").err


def test_telemetry_streams_to_hdf5(cli, no_compiler):
    assert cli("pll", "telemetry", "--seconds", 0.2).status == 0
    log = read_log(Path("telemetry.h5"))
    assert np.diff(log["time_s"]) == pytest.approx([0.01] * 19)
    assert log.keys() == read_log(SAMPLES / "telemetry-v1.h5").keys()
    assert "never overwritten" in cli("pll", "telemetry").err


@pytest.mark.parametrize(
    ("bench", "expected_h", "status"), [("virtual-gfl", 5e-3, 0), ("virtual-gfl-controller", 5.3e-3, 1)]
)
def test_the_sweep_finds_the_5_mh_grid_with_no_compiler(cli, no_compiler, bench, expected_h, status):
    keys = f"tones_hz = [23, 67, 217]\nsettle_s = 0.4\nrecord_s = 0.6\nexpected_inductance_h = {expected_h}"
    assert cli("run", step_file("impedance-sweep", keys), "--bench", bench, "--out", "run").status == status
    found = json.loads(Path("run/result.json").read_text(encoding="utf-8"))["steps"][0]
    assert found["inductance_h"]["value"] == pytest.approx(5e-3, rel=0.02)
    for tone_hz, matrix in zip(
        found["frequency_hz"], np.array(found["impedance_ohm"]) @ [1, 1j], strict=True
    ):
        truth = 2 * np.pi * 5e-3 * np.array([[1j * tone_hz, -50], [50, 1j * tone_hz]])
        assert np.linalg.norm(matrix - truth) < 0.02 * np.linalg.norm(truth)


@needs_compiler
def test_the_emulated_dsp_holds_the_papers_injection_on_the_bench(cli):
    outcome = cli(
        "run", step_file("pll-trial", "duration_s = 2"), "--bench", "virtual-gfl", "--out", "run", "--json"
    )
    assert [(check["element"], check["verdict"]) for check in outcome.json["checks"]] == [("lock", "pass")]
    log = read_log(next(Path("run").rglob("*telemetry*.h5")))
    assert log["injection_a"].max() == 5
    assert 150 < log["worst_count"].max() <= 220


def test_the_papers_fixed_gains_do_not_pass_the_trial(cli, no_compiler, monkeypatch):
    monkeypatch.setattr(virtual_dsp, "default_design", lambda: default_design().with_fixed_gains(1, 200))
    outcome = cli("run", "pll-trial", "--bench", "virtual-gfl", "--out", "run")
    assert outcome.status == 4
    assert "past limits" in outcome.err
    assert read_log(next(Path("run").rglob("*telemetry*.h5")))["injection_a"].max() == 5


@pytest.mark.parametrize(
    ("kind", "keys", "cause"),
    [
        ("impedance-sweep", "tones_hz = [49]", "direct current"),
        ("impedance-sweep", "tones_hz = [101]", "a harmonic of the grid"),
        ("impedance-sweep", "tones_hz = [6]", "fewer than 8 cycles"),
        ("impedance-sweep", "tones_hz = [950]", "outside 5 to 900"),
        ("pll-trial", "amplitude_a = 6", "perturbation_pu"),
        ("pll-trial", "frequency_hz = 0", "direct current"),
        ("pll-trial", "max_oscillation_pu = 0.5", "max_oscillation_pu"),
        ("impedance-sweep", "tolerance_percent = 1e300", "tolerance_percent"),
    ],
)
def test_an_unsafe_injection_is_refused_before_power_up(cli, kind, keys, cause):
    outcome = cli("run", step_file(kind, keys), "--bench", "virtual-gfl", "--dry-run")
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.parametrize(
    ("tone_a", "stray_a", "verdict"), [(5, 0, "pass"), (5, 3, "fail"), (1, 0, "inconclusive")]
)
def test_a_trial_on_a_stiff_grid_is_judged_by_its_current(tone_a, stray_a, verdict):
    turns = 2j * np.pi * np.arange(10_000) / 1e4
    current = 60 * np.exp(50 * turns) + tone_a * np.exp(115 * turns) + stray_a * np.exp(124 * turns)
    samples = np.hstack([three_phases(311 * np.exp(50 * turns)), three_phases(current)])
    samples += np.random.default_rng(0).normal(0, 0.2, samples.shape)
    evidence = Evidence("", GRID_FOLLOWING.rating, EXACT_SENSORS, [Recording("", 1e4, samples)])
    assert assess(evidence).checks[0].verdict == verdict
