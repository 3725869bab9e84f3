"""Instruments' own layouts, and channels that are saved one to a file."""

import numpy as np
import pytest

from analysis.errors import InputError
from harness.files import ChannelOptions, read_recording
from harness.files.formats import open_waveforms
from tests.support import instrument_files as saved
from tests.support import other_tools as tools
from tests.support.saved_forms import save

ROWS = tools.capture(duration_s=0.1)
FORMS = {
    "as saved": lambda text: text,
    "CRLF and a title": lambda text: f"Inverter 7, bay 2\n\n{text}".replace("\n", "\r\n"),
    "upper case": str.upper,
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").replace("p,u,", "p.u."),
}


def assert_is_the_capture(recording):
    assert recording.sample_rate_hz == pytest.approx(tools.RATE_HZ, rel=1e-8)
    np.testing.assert_allclose(recording.samples[:], ROWS[:, 1:], atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layout", saved.LAYOUTS)
def test_each_layout_is_named_and_gives_the_samples(tmp_path, monkeypatch, layout, form):
    monkeypatch.setattr("harness.files.text.CHUNK_CHARACTERS", 9000)
    write, mapping = saved.LAYOUTS[layout]
    path = save(tmp_path / "a.csv", FORMS[form](write(ROWS)))
    with open_waveforms(path) as (table,):
        assert table.format.startswith(layout.partition(":")[0])
    assert_is_the_capture(read_recording(path, ChannelOptions(map=mapping), tools.RATING))


@pytest.mark.parametrize(
    ("content", "mapping", "message"),
    [
        (saved.lvm(ROWS, "No", gap_s=0.01), {}, "a gap in time"),
        (saved.lvm(ROWS, "No", restart=True, gap_s=0.01), {}, "a gap in time"),
        (saved.lvm(ROWS, restart=True, gap_s=0.01), {}, "a gap in time"),
        (saved.lvm(ROWS).replace("Ub\tUc", "Uc\tUb", 1), {}, "the channels change here"),
        (saved.yokogawa(ROWS, with_time=False, blocks=2), saved.BY_CHANNEL, "is not one record"),
        (
            saved.text(
                ["t", "va", "vb", "vc", "t", "ia", "ib"],
                data=np.c_[ROWS[:, :4], ROWS[:, 0] + 1e-4, ROWS[:, 4:6]],
            ),
            {},
            "its own time column",
        ),
        (saved.text(tools.NAMES, data=np.delete(saved.peak_pairs(ROWS), 99, 0)), {}, "peak-detect"),
        (
            saved.text(["time", "V(a)", "V(b)", "V(c)", "I(R1)", "I(R2)", "I(R3)"], data=ROWS),
            {},
            "probably right",
        ),
        (saved.infiniium_pairs(ROWS[:0]), {}, "no rows of numbers"),
    ],
    ids=[
        "gap",
        "gap by the clock",
        "gap by the clock, with stamps",
        "other channels",
        "two records",
        "own time",
        "half a pair",
        "numbered parts",
        "only settings",
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, mapping, message):
    with pytest.raises(InputError, match=message):
        read_recording(save(tmp_path / "a.csv", content), ChannelOptions(map=mapping))


def test_an_envelope_has_its_own_stamp_for_the_least_and_the_greatest_value(tmp_path):
    rows = saved.peak_pairs(ROWS)
    rows[:, 0] += np.tile([-1e-4, 1e-4], len(ROWS))
    path = save(tmp_path / "a.csv", saved.tektronix_five_columns(rows, point_format="ENV"))
    assert_is_the_capture(read_recording(path, ChannelOptions(map=saved.BY_CHANNEL)))


def test_stamps_that_repeat_from_rounding_are_no_pairs(tmp_path):
    rows = tools.source_behind_impedance(np.arange(400) / 2000 + 1e-9, "phase")
    rows[:, 0] = np.floor(rows[:, 0] * 1000) / 1000
    recording = read_recording(tools.write_csv(tmp_path / "a", rows))
    assert (len(recording.samples), recording.sample_rate_hz) == (400, 2000)


def test_the_rows_of_names_and_units_can_be_stated(tmp_path):
    head = [["ms", *saved.UNITS], ["bay 2"], tools.NAMES, ["Time", *saved.SCOPE], ["Gain", *range(6)]]
    path = save(tmp_path / "a.csv", saved.text(*head, data=saved.kilo(ROWS) * [1e3, *[1] * 6]))
    with pytest.raises(InputError, match="--map"):
        read_recording(path)
    assert_is_the_capture(read_recording(path, ChannelOptions(header_row=3, unit_row=1)))


def test_two_rates_in_a_header_give_no_rate(tmp_path):
    path = save(
        tmp_path / "a.csv",
        saved.text(["fs=10000"], [f"dt={saved.STEP_S}"], tools.NAMES[1:], data=ROWS[:, 1:]),
    )
    with pytest.raises(InputError, match="--sample-rate"):
        read_recording(path)


def one_to_a_file(folder, rows):
    folder.mkdir()
    (folder / "screen.png").write_bytes(b"\x89PNG\0")
    return [
        save(folder / f"{name}.csv", saved.text(["Time", "Ampl"], data=rows[:, [0, column]]))
        for column, name in enumerate(tools.NAMES[1:], 1)
    ]


def test_files_with_one_channel_each_are_joined(tmp_path):
    paths = [save(tmp_path / f"F{n}.CSV", saved.tektronix_five_columns(ROWS, [n])) for n in range(6, 0, -1)]
    assert_is_the_capture(read_recording(paths, ChannelOptions(map=saved.BY_CHANNEL)))
    one_to_a_file(tmp_path / "named", ROWS)
    assert_is_the_capture(read_recording(tmp_path / "named"))


@pytest.mark.parametrize(
    ("rows", "message"), [(ROWS[:99], "cut short"), (ROWS + 1e-4, "its time stamps differ")]
)
def test_files_that_were_not_recorded_together(tmp_path, rows, message):
    paths = one_to_a_file(tmp_path / "a", ROWS)
    save(paths[4], saved.text(["Time", "Ampl"], data=rows[:, [0, 5]]))
    with pytest.raises(InputError, match=rf"ib\.csv.*{message}"):
        read_recording(paths)


def test_the_commands_take_such_files_and_state_the_channels(cli, tmp_path):
    for experiment in ("phase", "magnitude"):
        one_to_a_file(tmp_path / experiment, tools.capture(experiment))
    found = cli("analyze", tmp_path / "phase", tmp_path / "magnitude", *tools.BASES, "--json").json
    assert tools.worst_error(tools.jacobian_of(found), tools.true_jacobian(tools.TONES_HZ)) < 1e-3
    assert found["channels"][str(tmp_path / "phase")] == {name: name for name in tools.NAMES[1:]}
    outcome = cli(
        "step", *one_to_a_file(tmp_path / "jump", tools.phase_jump(-10)), *tools.BASES, "--out", "out"
    )
    assert "Channels used: va = 'va', vb = 'vb'" in outcome.out
    assert "Channels used: va = " in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
