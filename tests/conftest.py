"""Fixtures for every package's tests."""

import json
import os
import signal
import socket
from pathlib import Path
from typing import NamedTuple

# Before numpy loads: the matrices are small, and threads only fight the other test workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from harness.benches.latch import FOLDER_VARIABLE
from harness.cli.main import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# A shell starts a background job with SIGINT ignored, which the tests' programs would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_latches(tmp_path_factory):
    """The suite leaves no latch on the PC that runs it."""
    os.environ[FOLDER_VARIABLE] = str(tmp_path_factory.mktemp("latches"))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the gridbench command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def no_network(monkeypatch):
    def refuse(*arguments, **keywords):
        pytest.fail("something was looked up or connected to")

    for name in ("getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, name, refuse)
    # Not the class itself, from which modules that are first imported here derive their own.
    for name in ("connect", "connect_ex", "listen", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)


@pytest.fixture(scope="session")
def reference_data():
    """Other people's files, which are not part of the project."""
    folder = os.environ.get("GRIDBENCH_REFERENCE_DATA")
    if not folder:
        pytest.skip("GRIDBENCH_REFERENCE_DATA does not name a folder of reference data")
    return Path(folder).resolve()  # Tests change the working folder, and on Windows the drive.
