import io
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.signals.recording import CHANNELS
from harness.storage import capture_file
from harness.storage.capture_file import CaptureWriter, capture_attributes, open_capture
from instruments.errors import BenchFault
from instruments.roles import Stream

STREAM = Stream(
    1e4, (*CHANNELS, "vdc"), tuple("abcdefg"), (50, 50, 50, 10, 10, -10, 1), (10,) * 7, (1e-5,) * 7
)

COUNTING_WRITER = """
import sys, pathlib, numpy
from harness.storage import capture_file
from harness.storage.capture_file import CaptureWriter
writer = CaptureWriter(pathlib.Path(sys.argv[1]), 2_000_000, 2, {})
while True:
    writer.append(numpy.arange(2 * writer.count, 2 * writer.count + 200).reshape(-1, 2))
    print(writer.count, flush=True)
"""


def start(path, capacity):
    return CaptureWriter(path, capacity, 7, capture_attributes(STREAM, 2.5, {"tones": [1, 3]}, {}))


@given(st.lists(st.integers(0, 50), max_size=6), st.integers(1, 20))
def test_a_reader_sees_the_committed_rows_and_no_others(tmp_path_factory, sizes, spare):
    path = tmp_path_factory.mktemp("capture") / "scan.h5"
    raw = np.random.default_rng(0).integers(-99, 99, (sum(sizes), 7)) / 8
    writer = start(path, len(raw) + spare)
    for block in np.split(raw, np.cumsum(sizes, dtype=int)):
        writer.append(block)
    recording = open_capture(path)
    writer.close()
    assert len(recording.samples) == len(raw)
    assert np.array_equal(recording.samples[:], raw[:, :6] * [50, 50, 50, 10, 10, -10])
    assert np.array_equal(recording.samples[-3:], recording.samples[:][-3:])
    assert np.array_equal(recording.extras["vdc"].samples[:], raw[:, 6])
    assert (recording.start_s, recording.labels, recording.full_scale[5]) == (2.5, {"tones": [1, 3]}, 100)


def test_a_killed_writer_leaves_all_that_it_committed(tmp_path):
    path = tmp_path / "killed.h5"
    with subprocess.Popen([sys.executable, "-c", COUNTING_WRITER, path], stdout=subprocess.PIPE) as writer:
        committed = [int(writer.stdout.readline()) for _ in range(20)]
        writer.kill()
    with h5py.File(path, "r") as capture:
        count = capture["count"][()]
        assert count >= committed[-1]
        assert np.array_equal(capture["samples"][:count].ravel(), np.arange(2 * count))


def test_a_capture_is_never_overwritten(tmp_path):
    start(tmp_path / "a.h5", 5).close()
    with pytest.raises(BenchFault, match="never overwritten"):
        start(tmp_path / "a.h5", 5)


def test_a_capture_that_cannot_fit_is_refused_before_its_first_sample(tmp_path):
    with pytest.raises(BenchFault, match="cannot create"):
        start(tmp_path / "huge.h5", 10**16)
    assert not list(tmp_path.iterdir())


def test_the_free_space_is_asked_for_before_any_is_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(9e6, 8e6, 1e6))
    with pytest.raises(BenchFault, match="needs 3 MB, and 1 MB are free"):
        start(tmp_path / "long.h5", 100_000)


@pytest.mark.skipif(sys.platform == "darwin", reason="its truncate writes nothing")
def test_space_is_taken_without_writing(tmp_path):
    class Unwritable(io.FileIO):
        # On Windows, truncate writes zeros.
        write = truncate = None

    with Unwritable(tmp_path / "long.h5", "w") as file:
        capture_file._reserve(file, 5_000_000)
    assert (tmp_path / "long.h5").stat().st_size == 5_000_000


def test_other_files_and_newer_formats_are_refused(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["x"] = [1]
    with pytest.raises(InputError, match="not a gridbench capture"):
        open_capture(tmp_path / "other.h5")
    start(tmp_path / "new.h5", 5).close()
    with h5py.File(tmp_path / "new.h5", "r+") as capture:
        capture.attrs["format_version"] = 2
    with pytest.raises(InputError, match="newer gridbench"):
        open_capture(tmp_path / "new.h5")
    with pytest.raises(InputError, match="cannot be read"):
        open_capture(Path(__file__))
