"""CSV as it is really saved gives the clean file's samples, or a message with the line and the cause."""

import gc
import gzip
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from harness.files import ChannelOptions, limits, read_recording, text
from harness.files.disk_rows import DiskRows
from tests.support.other_tools import RATE_HZ, RATING, as_text, capture, write_csv
from tests.support.saved_forms import DAMAGED, SAME, save

ROWS = capture(duration_s=1.1)


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_same_samples(tmp_path, form):
    recording = read_recording(save(tmp_path / "a.csv", SAME[form](ROWS)), rating=RATING)
    assert recording.sample_rate_hz == pytest.approx(RATE_HZ, rel=1e-9)
    np.testing.assert_allclose(recording.samples[:], ROWS[:, 1:], atol=1e-5)


@pytest.mark.parametrize("chunk_characters", [text.CHUNK_CHARACTERS, 3000])
@pytest.mark.parametrize("form", DAMAGED)
def test_damage_is_named_with_file_line_and_cause(tmp_path, monkeypatch, form, chunk_characters):
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", chunk_characters)
    make, message = DAMAGED[form]
    with pytest.raises(InputError) as refusal:
        read_recording(save(tmp_path / "a.csv", make(ROWS)))
    assert str(refusal.value).startswith(str(tmp_path / "a.csv"))
    assert message in str(refusal.value)


@pytest.mark.parametrize(("marks", "delimiter"), [(",.", "\t"), (".,", ";"), (" ,", ";"), ("'.", ";")])
def test_thousands_separators(tmp_path, marks, delimiter):
    lines = [delimiter.join(f"{cell:,.7f}" for cell in row) for row in ROWS * [1, 30, 30, 30, 1, 1, 1]]
    body = "\n".join(lines).translate(str.maketrans(",.", marks))
    recording = read_recording(save(tmp_path / "a.txt", as_text(ROWS[:0], delimiter=delimiter) + body))
    np.testing.assert_allclose(recording.samples[:][:, 0], 30 * ROWS[:, 1], atol=1e-6)


def test_a_file_with_no_header_is_mapped_by_number(tmp_path):
    path = save(tmp_path / "a.txt", as_text(ROWS).partition("\n")[2])
    recording = read_recording(path, ChannelOptions(map={"v": "2,3,4", "ia": 5, "ib": 6, "ic": "7"}))
    np.testing.assert_allclose(recording.samples[:], ROWS[:, 1:], atol=1e-5)


def test_start_and_stop_keep_clear_of_damage(tmp_path):
    path = save(tmp_path / "a.csv", DAMAGED["empty cell"][0](ROWS))
    recording = read_recording(path, ChannelOptions(start_s=0.25, stop_s=0.5))
    assert recording.start_s == 0.25
    np.testing.assert_allclose(recording.samples[:], ROWS[300:601, 1:], atol=1e-5)


@given(
    st.sampled_from([",", ";", "\t", " "]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["%.9g", "%.7f", "%+.8E"]),
    st.lists(st.text("abc XYZ:;,\"'#", max_size=12), max_size=3),
    st.permutations(range(7)),
    st.booleans(),
    st.integers(2, 60),
)
def test_any_mix_of_forms(tmp_path_factory, delimiter, ending, digits, titles, order, comma, count):
    names = np.array(["Time", "U1", "U2", "U3", "I1", "I2", "I3"])[order]
    content = as_text(ROWS[:count, order], names, delimiter, digits)
    content = content.replace(".", ",") if comma and delimiter != "," else content
    path = save(
        tmp_path_factory.getbasetemp() / "mix.csv", "\n".join([*titles, content]).replace("\n", ending)
    )
    np.testing.assert_allclose(read_recording(path).samples[:], ROWS[:count, 1:], atol=1e-5)


@given(st.integers(0, 1500), st.integers(0, 40), st.binary(max_size=6))
def test_any_damage_is_read_or_refused_but_never_crashes(tmp_path_factory, place, cut, noise):
    content = as_text(ROWS[:20]).encode()
    path = save(
        tmp_path_factory.getbasetemp() / "noise.csv", content[:place] + noise + content[place + cut :]
    )
    try:
        samples = read_recording(path).samples[:]
    except InputError:
        return
    assert np.isfinite(samples).all()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", lambda: gzip.compress(as_text(ROWS).encode())[:-99], "damaged gzip"),
        ("a.csv.gz", lambda: as_text(ROWS), "damaged gzip"),
        (
            "a.csv.gz",
            lambda: gzip.compress(as_text(ROWS[:9]).encode()) + gzip.compress(b"\n" * 2**22) * 4000,
            "unpacked",
        ),
        ("a.csv.gz", lambda: gzip.compress(b"1" * 2**22) * 4000, "characters or more in a line"),
        ("a.csv", lambda: ("1," * 2001 + "1\n") * 3, "channels, over the limit of 2,000"),
        ("a.xlsx", lambda: b"PK\x03\x04\x14\x00\x00\x00", "Save it as CSV"),
    ],
    ids=["gzip cut short", "not gzip", "16 GB of empty lines", "one line of 16 GB", "too wide", "workbook"],
)
def test_what_is_past_a_limit_is_refused_from_its_start(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_recording(save(tmp_path / name, content()))


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_SAMPLES", "samples or more"), ("MAX_FILE_BYTES", "bytes")]
)
def test_limits_on_length(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(InputError, match=f"{message}, over the limit of 1,000"):
        read_recording(write_csv(tmp_path / "a", ROWS))


def test_rows_on_disk_slice_as_an_array_and_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    block = np.arange(60_000.0).reshape(-1, 6)
    tracemalloc.start()
    rows = DiskRows(6)
    for _ in range(40):
        rows.append(block)
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < block.nbytes
    whole = np.tile(block, (40, 1))
    for part in (slice(9_990, 10_020), slice(-5, None), slice(7, 7), slice(399_990, 10**9), slice(3, 90, 7)):
        np.testing.assert_array_equal(rows[part], whole[part])
    file = rows._file
    del rows
    gc.collect()
    assert file.closed
    assert not list(tmp_path.iterdir())
