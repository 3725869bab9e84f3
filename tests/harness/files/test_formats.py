"""Each binary and multi-file format, whole and damaged."""

import json
import struct
import zlib

import h5py
import numpy as np
import pytest

from analysis.errors import InputError
from harness.files import ChannelOptions, read_recording, text
from tests.support import other_tools as tools

ROWS = tools.capture(duration_s=0.25)


def edit(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new, 1))


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


def assert_is_the_capture(recording, count=None, tolerance=0.01):
    assert recording.sample_rate_hz == pytest.approx(tools.RATE_HZ, rel=1e-9)
    np.testing.assert_allclose(recording.samples[:], ROWS[:count, 1:], atol=tolerance)


@pytest.mark.parametrize("kind", tools.WRITERS)
def test_every_format_gives_the_samples(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", 5000)
    monkeypatch.setattr("harness.files.waveforms.BLOCK_ROWS", 64)
    assert_is_the_capture(read_recording(tools.WRITERS[kind](tmp_path / "a", ROWS)))


@pytest.mark.parametrize("kind", tools.WRITERS)
def test_every_format_cut_short_is_refused(tmp_path, kind):
    path = tools.WRITERS[kind](tmp_path / "a", ROWS)
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    cut(largest, largest.stat().st_size // 3 + 11)
    with pytest.raises(InputError, match=r"a(_01)?\.\w+"):
        read_recording(path)


@pytest.mark.parametrize("suffix", [".cfg", ".cff", ".inf", ".tdms", ".mat", ".h5"])
@pytest.mark.parametrize(
    "content", [b"Not what its name says.\n" * 20, bytes(range(256)) * 9], ids=["text", "binary"]
)
def test_a_file_of_another_kind(tmp_path, suffix, content):
    for name in (f"a{suffix}", "a.dat"):
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"a\{suffix}: "):
        read_recording(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("kind", ["ASCII", "BINARY", "BINARY32", "FLOAT32"])
def test_comtrade_agrees_with_the_comtrade_package(tmp_path, kind):
    import comtrade

    path = tools.write_comtrade(tmp_path / "a", ROWS, kind)
    theirs = comtrade.load(str(path), encoding="latin-1", use_double_precision=True)
    primary = np.transpose(theirs.analog) * [1e3, 1e3, 1e3, 1, 1, 1]
    np.testing.assert_allclose(read_recording(path.with_suffix(".dat")).samples[:], primary, atol=1e-9)


@pytest.mark.parametrize("kind", ["ASCII", "BINARY"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b",300\r\n", b",301\r\n"),
        (b",300\r\n", b",299\r\n"),
        (b"17/02/2021,17:37:12.000000", b"02/17/21,17:37:12"),
        (b",1,1,P", b",,,"),
        (b"Recorder 7,2013", b"Recorder, bay 7,2013"),
        (b"Recorder 7,2013", b"Recorder 7"),
        (b"1,UL1,", b"1,Bay 7 ch 1,A"),
    ],
    ids=[
        "count too high",
        "count too low",
        "American date",
        "no ratio",
        "comma in a name",
        "1991",
        "phase field",
    ],
)
def test_comtrade_as_recorders_write_it(tmp_path, kind, old, new):
    path = tools.write_comtrade(tmp_path / "a", ROWS, kind)
    edit(path, old, new)
    if b"Bay" in new:
        edit(path, b"2,UL2,", b"2,Bay 7 ch 2,B")
        edit(path, b"3,UL3,", b"3,Bay 7 ch 3,C")
    assert_is_the_capture(read_recording(path))


def test_comtrade_with_two_rates(tmp_path):
    time_s = np.r_[np.arange(400) / 4000, 399 / 4000 + np.arange(1, 201) / 2000]
    path = tools.write_comtrade(tmp_path / "a", tools.source_behind_impedance(time_s, "phase"), "FLOAT32", 77)
    edit(path, b"1\r\n77,600", b"2\r\n4000,400\r\n2000,600")
    recording = read_recording(path)
    even_s = np.arange(len(recording.samples)) / recording.sample_rate_hz
    np.testing.assert_allclose(
        recording.samples[:], tools.source_behind_impedance(even_s, "phase")[:, 1:], atol=0.02
    )


def test_comtrade_skew_is_passed_on_or_taken_out_before_channels_are_added(tmp_path):
    skew_us = [0, 10, 20, 30, 40, 90]
    rows = ROWS.copy()
    for column, skew in enumerate(skew_us, 1):
        rows[:, column] = tools.source_behind_impedance(ROWS[:, 0] + skew / 1e6, "phase")[:, column]
    path = tools.write_comtrade(tmp_path / "a", rows, "FLOAT32", skew_us=skew_us)
    assert read_recording(path).skew_s == pytest.approx(np.array(skew_us) / 1e6)
    two_currents = read_recording(path, ChannelOptions(map={"ia": 4, "ic": 6}))
    assert not any(two_currents.skew_s)
    assert_is_the_capture(two_currents, tolerance=0.1)


def test_comtrade_padding_is_no_sample(tmp_path):
    path = tools.write_comtrade(tmp_path / "a", ROWS)
    with path.with_suffix(".dat").open("ab") as data:
        data.write(b"\x1a" * 100)
    assert_is_the_capture(read_recording(path))


def test_comtrade_damage(tmp_path):
    path = tools.write_comtrade(tmp_path / "a", ROWS)
    data = path.with_suffix(".dat")
    whole = data.read_bytes()
    data.write_bytes(whole[:230] + b"\x00\x80" + whole[232:])
    with pytest.raises(InputError, match=r"a\.dat, sample 11: 'UL2' has no value"):
        read_recording(path)
    data.write_bytes(whole[:220] + whole[242:])
    with pytest.raises(InputError, match=r"a\.dat, sample 11: a gap in time"):
        read_recording(path)
    edit(path, b"7,6A,1D", b"7,999999999A,1D")
    with pytest.raises(InputError, match="channels, over the limit"):
        read_recording(path)
    data.unlink()
    with pytest.raises(InputError, match=r"a\.dat is not in the same folder"):
        read_recording(path)


def test_pscad_without_units_is_in_kilo_and_opens_by_any_of_its_files(tmp_path):
    tools.write_pscad(tmp_path / "case_2", ROWS, units=("", ""))
    assert_is_the_capture(read_recording(tmp_path / "case_2_02.out"))


def test_pscad_files_that_do_not_belong_together(tmp_path):
    path = tools.write_pscad(tmp_path / "a", ROWS)
    second = tmp_path / "a_02.out"
    lines = second.read_bytes().splitlines(keepends=True)
    for kept, message in (
        (lines[:9] + lines[10:], "line 10: its time stamps differ"),
        (lines[:99], "cut short"),
    ):
        second.write_bytes(b"".join(kept))
        with pytest.raises(InputError, match=rf"a_02\.out.*{message}"):
            read_recording(path)
    second.unlink()
    with pytest.raises(InputError, match=r"a_02\.out is not in the same folder"):
        read_recording(path)


@pytest.mark.parametrize("write", [tools.write_mat, tools.write_mat73])
@pytest.mark.parametrize(
    ("variables", "mapping"),
    [
        ({"Fs": 1200, "v": ROWS[:, 1:4], "i": ROWS[:, 4:].T, "note": "bay 7", "gains": [1.0, 2.0]}, {}),
        ({"run": {"t_ms": ROWS[:, 0] * 1e3, "Vabc_kV": ROWS[:, 1:4] / 1e3, "Iabc": ROWS[:, 4:]}}, {}),
        ({"ans": ROWS.T}, {"v": "2,3,4", "i": "5,6,7"}),
    ],
    ids=["matrices and a rate", "structure with units in its names", "one matrix"],
)
def test_matlab_layouts(tmp_path, write, variables, mapping):
    variables = {name: np.array(value) if name == "gains" else value for name, value in variables.items()}
    assert_is_the_capture(read_recording(write(tmp_path / "a", variables), ChannelOptions(map=mapping)))


def test_tdms_with_a_channel_of_time_stamps_and_two_groups(tmp_path):
    from nptdms import ChannelObject, TdmsWriter

    rows = tools.source_behind_impedance(np.arange(300) / 2000, "phase")
    stamps = np.datetime64("2024-03-01T12:00:00") + np.arange(300) * np.timedelta64(500, "us")
    channels = [ChannelObject("VI"[k // 3], name, rows[:, k + 1]) for k, name in enumerate(tools.NAMES[1:])]
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([*channels, ChannelObject("V", "Time", stamps)])
    recording = read_recording(tmp_path / "a.tdms")
    assert recording.sample_rate_hz == 2000
    np.testing.assert_array_equal(recording.samples[:], rows[:, 1:])


def test_matlab_files_that_unpack_past_the_limit_are_refused_from_their_headers(tmp_path):
    packed = zlib.compress(struct.pack("<II", 14, 4 * 10**9) + bytes(1000))
    path = tmp_path / "a.mat"
    path.write_bytes(b"MATLAB 5.0".ljust(124) + b"\x00\x01IM" + struct.pack("<II", 15, len(packed)) + packed)
    with pytest.raises(InputError, match="4,000,000,000 bytes unpacked, over the limit"):
        read_recording(path)
    with h5py.File(path, "w") as file:
        file.create_dataset("va", (1, 10**11), "f8", compression="gzip")
    with pytest.raises(InputError, match="over the limit"):
        read_recording(path)


def test_our_own_capture_keeps_its_labels_and_range_under_options(tmp_path):
    path = tools.write_capture(tmp_path / "a", ROWS)
    with h5py.File(path, "r+") as file:
        file.attrs["labels"] = json.dumps({"period_s": 1})
    recording = read_recording(path, ChannelOptions(scale={"i": 2}, flip_current=True))
    np.testing.assert_allclose(recording.samples[:], ROWS[:, 1:] * [1, 1, 1, -2, -2, -2], atol=1e-3)
    assert recording.labels == {"period_s": 1}
    assert recording.full_scale == (1000, 1000, 1000, 2000, 2000, 2000)


def test_a_configuration_whose_lines_are_out_of_step_is_refused(tmp_path):
    tools.write_comtrade(tmp_path / "a", tools.capture(duration_s=0.05))
    path = tmp_path / "a.cfg"
    path.write_bytes(path.read_bytes().replace(b"\n60\r\n1\r", b"\n60\r\n-1\r"))
    with pytest.raises(InputError, match="cannot be read as a COMTRADE configuration"):
        read_recording(path)


@pytest.mark.parametrize("year", [b"2000", b"1997", b""])
def test_comtrade_of_any_year_keeps_its_time_multiplier(tmp_path, year):
    path = tools.write_comtrade(tmp_path / "a", ROWS, "BINARY32", rate_hz=0)
    edit(path, b"2013", year)
    assert_is_the_capture(read_recording(path))


def test_comtrade_roles_come_from_the_fields_unless_the_names_disagree(tmp_path):
    path = tools.write_comtrade(tmp_path / "a", ROWS)
    for number, (old, phase) in enumerate(
        zip(("UL1", "UL2", "UL3", "IL1", "IL2", "IL3"), "ABCABC", strict=True)
    ):
        edit(path, f"{old},,".encode(), f"F{number}-{old[0]}{phase},{phase},".encode())
    assert_is_the_capture(read_recording(path))
    edit(path, b"F0-UA,A", b"F0-UB,A")
    with pytest.raises(InputError, match="--map"):
        read_recording(path)


def test_pscad_with_numbers_in_its_title(tmp_path):
    path = tools.write_pscad(tmp_path / "a", ROWS)
    edit(tmp_path / "a_01.out", b" " * 40, b"IEEE 9 bus")
    edit(tmp_path / "a_02.out", b" " * 40, b"2024")
    assert_is_the_capture(read_recording(path))


@pytest.mark.parametrize(("lost_bytes", "samples"), [(0, 300), (700, 150)])
def test_tdms_that_was_not_closed_gives_its_whole_writes(tmp_path, lost_bytes, samples):
    path = tools.write_tdms(tmp_path / "a", ROWS)
    content = bytearray(path.read_bytes())
    length_at = content.rindex(b"TDSm") + 12
    content[length_at : length_at + 8] = b"\xff" * 8
    path.write_bytes(content[: len(content) - lost_bytes])
    assert_is_the_capture(read_recording(path), samples)
