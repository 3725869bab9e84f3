"""`gridbench inspect`."""

import json

import numpy as np
import pytest

from tests.support import other_tools as tools
from tests.support.saved_forms import DAMAGED, save

ROWS = tools.capture(duration_s=0.5)


def test_lists_and_plots_without_overwriting(cli, tmp_path):
    path = tools.write_comtrade(tmp_path / "record", ROWS, ratio=400)
    (tmp_path / "record-channels.png").write_text("mine", encoding="utf-8")
    outcome = cli("inspect", path)
    assert outcome.status == 0
    assert "COMTRADE 2013 BINARY, 600 samples at 1,200 S/s, 0.5 s" in outcome.out
    assert "4 IL1 A ia (x400)" in " ".join(outcome.out.split())
    assert (tmp_path / "record-channels-2.png").read_bytes().startswith(b"\x89PNG")
    assert cli("inspect", path, "--plot", "record-channels.png").status == 2
    assert (tmp_path / "record-channels.png").read_text(encoding="utf-8") == "mine"


def test_figures_hold_over_many_blocks(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.files.text.CHUNK_CHARACTERS", 5000)
    monkeypatch.setattr("harness.files.summary.OUTLINE_POINTS", 20)
    found = cli("inspect", tools.write_csv(tmp_path / "a", ROWS), "--no-plot", "--json").json
    assert (found["samples"], found["sample_rate_hz"], found["problems"]) == (600, 1200, [])
    for channel, name, values in zip(found["channels"], tools.NAMES[1:], ROWS.T[1:], strict=True):
        expected = [values[0], values[-1], values.min(), values.max(), np.sqrt(np.mean(values**2))]
        assert [channel[key] for key in ("first", "last", "min", "max", "rms")] == pytest.approx(expected)
        assert channel["role"] == name


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        ("one sample lost", "line 100: a gap"),
        ("empty cell", "'ib' has no value in 1 of"),
        ("empty time", "line 101: a gap"),
        ("no time", "no time column"),
        ("a current in volts", "--scale i="),
    ],
)
def test_a_file_that_cannot_be_analysed_still_opens_and_says_why(cli, tmp_path, form, problem):
    outcome = cli("inspect", save(tmp_path / "a.csv", DAMAGED[form][0](ROWS)), "--no-plot", "--json")
    assert outcome.status == 0
    assert problem in outcome.json["problems"][0]


def test_names_stay_text_in_the_table_and_the_plot(cli, tmp_path):
    names = ("t", "[red]x", r"$\frac$", "_hidden", "\x1b[2Jclear", "<script>", "電圧")
    outcome = cli("inspect", tools.write_csv(tmp_path / "$a_$", ROWS[:30], names), "--plot", "a.svg")
    assert outcome.status == 0
    assert "[red]x" in outcome.out
    assert "\x1b" not in outcome.out
    assert "<script>" not in (tmp_path / "a.svg").read_text(encoding="utf-8")


def test_channels_with_another_clock_are_listed_apart(cli, tmp_path):
    found = cli("inspect", tools.write_tdms(tmp_path / "a", ROWS), "--no-plot", "--json").json
    assert [channel["unit"] for channel in found["channels"]] == ["Volts"] * 3 + ["Amps"] * 3
    assert found["other_tables"][0]["channels"][0]["name"] == "Heat sink"


def test_a_preamble_s_units_are_not_the_headings(cli, tmp_path):
    head = "Vertical Units,CH1:V CH2:V\nSource,CH1,CH2\nSecond,Volt,Volt\n"
    path = save(tmp_path / "a.csv", head + "".join(f"{k}e-3,1,2\n" for k in range(40)))
    found = cli("inspect", path, "--no-plot", "--json").json
    assert [(each["name"], each["unit"]) for each in found["channels"]] == [("CH1", "Volt"), ("CH2", "Volt")]


def test_reference_comtrade_records(cli, reference_data):
    records = json.loads((reference_data / "comtrade" / "expected.json").read_bytes())
    assert len(records) == 6
    for name, expected in records.items():
        found = cli("inspect", reference_data / "comtrade" / name, "--no-plot", "--json").json
        assert found["samples"] == expected["samples"]
        assert found["sample_rate_hz"] == pytest.approx(expected["rates"][0][0], rel=1e-12)
        for ours, theirs in zip(found["channels"], expected["channels"], strict=True):
            assert (ours["name"], ours["unit"]) == (theirs["id"], theirs["unit"])
            assert all(ours[key] == pytest.approx(theirs[key], rel=1e-9) for key in ("first", "last", "rms"))


@pytest.mark.parametrize(
    ("name", "count", "rate_hz", "start_s"),
    [("DS1054Z-A.csv", 4, 2e9, -3e-7), ("DS1102E-D.csv", 2, 5e5, -6e-4)],
)
def test_reference_oscilloscope_files(cli, reference_data, name, count, rate_hz, start_s):
    path = reference_data / "scope" / name
    values = np.loadtxt(path, delimiter=",", skiprows=2, usecols=range(1, count + 1))
    found = cli("inspect", path, "--no-plot", "--json").json
    assert (found["samples"], found["sample_rate_hz"]) == (len(values), rate_hz)
    assert found["start_s"] == pytest.approx(start_s)
    assert [(one["name"], one["unit"]) for one in found["channels"]] == [
        (f"CH{k + 1}", "Volt") for k in range(count)
    ]
    np.testing.assert_allclose([one["rms"] for one in found["channels"]], np.sqrt(np.mean(values**2, axis=0)))
    np.testing.assert_array_equal([one["first"] for one in found["channels"]], values[0])
