"""Compiled code is taken from the disk only if nothing that it was made from has changed."""

import gc
import sys
import types

import numba
import pytest
from numba.extending import register_jitable

from controllers.model import Model
from controllers.time_domain import disk_cache
from controllers.time_domain.disk_cache import compiled_once
from controllers.time_domain.fingerprint import Indescribable, fingerprint
from controllers.time_domain.integrator import integrator
from harness.configuration.device_file import MODELS

SOURCE = """
import math
from typing import NamedTuple
import numpy as np
import neighbour

GAIN, TABLE = 2.0, np.array([1.0, 2.0])

class Pair(NamedTuple):
    first: float
    second: float

PAIR = Pair(3.0, 4.0)

def deepest(x, offset=0.5):
    return math.sin(x) + offset

def helper(x):
    return deepest(x) * GAIN + TABLE[1] + PAIR.first + neighbour.LEVEL

def made(scale):
    def equations(x, p):
        return scale * helper(x) + (lambda: 7.0)() + p.first
    return equations

equations = made(1.5)
"""
EDITS = [
    ("math.sin", "math.cos"),
    ("offset=0.5", "offset=0.6"),
    ("= 2.0,", "= 2.5,"),
    ("= 2.0,", "= 2,"),
    ("[1.0, 2.0]", "[1.0, 2.000000000001]"),
    ("Pair(3.0,", "Pair(3.5,"),
    ("first: float\n    second: float", "second: float\n    first: float"),
    ("made(1.5)", "made(1.25)"),
    ("lambda: 7.0", "lambda: 8.0"),
    ("import neighbour\n", "import neighbour\nneighbour.LEVEL = 9.0\n"),
]


@pytest.fixture
def load(monkeypatch, tmp_path):
    """As from a notebook, where no file tells of an edit."""
    monkeypatch.setenv(disk_cache.FOLDER_VARIABLE, str(tmp_path / "cache"))

    def load(source=SOURCE):
        neighbour = types.ModuleType("neighbour")
        neighbour.LEVEL = 1.0
        monkeypatch.setitem(sys.modules, "neighbour", neighbour)
        exec(source, names := {"__name__": "notebook"})
        return types.SimpleNamespace(**names)

    return load


def run(names):
    """Whether the compiled equations came from the disk. They have to agree with plain Python."""
    gc.collect()  # or numba may still hold what an earlier compilation left
    for function in (names.deepest, names.helper):
        register_jitable(forceinline=True)(function)
    compiled, arguments = compiled_once(names.equations), (0.3, names.Pair(first=1.0, second=2.0))
    for _ in range(2):
        assert compiled(*arguments) == pytest.approx(names.equations(*arguments), rel=1e-14)
    assert compiled.stats.cache_hits.total() + compiled.stats.cache_misses.total() == 1
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_every_edit_changes_the_fingerprint(load, old, new):
    assert fingerprint(load().equations) == fingerprint(load().equations)
    assert fingerprint(load().equations) != fingerprint(load(SOURCE.replace(old, new)).equations)


def test_the_same_code_is_read_back_and_an_edit_is_compiled(load):
    edited = SOURCE.replace("math.sin", "math.cos")
    assert [run(load(source)) for source in (SOURCE, SOURCE, edited, SOURCE, edited)] == [0, 1, 0, 1, 1]


def test_a_worker_finds_what_its_runner_compiled(load, monkeypatch):
    run(load())
    monkeypatch.setenv("NUMBA_NUM_THREADS", str(numba.config.NUMBA_NUM_THREADS))
    assert run(load())


def test_the_order_of_an_argument_s_fields_counts(load):
    plain = SOURCE.replace(" + PAIR.first", "")
    assert not run(load(plain))
    assert not run(load(plain.replace(*EDITS[6])))


def test_a_damaged_file_or_a_folder_that_cannot_be_written_costs_only_a_compilation(
    load, tmp_path, monkeypatch
):
    run(load())
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    assert [run(load()), run(load())] == [False, True]
    monkeypatch.setenv(disk_cache.FOLDER_VARIABLE, str(file / "under a file"))
    assert not run(load())


def test_only_the_newest_files_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_FILES", 2)
    (tmp_path / "notes.txt").touch()
    for number in range(4):
        disk_cache._store(tmp_path / f"{number}.compiled", b"")
    assert (len(list(tmp_path.glob("*.compiled"))), (tmp_path / "notes.txt").exists()) == (2, True)


@pytest.mark.parametrize("value", [numba.njit(lambda x: x), object(), [1.0]])
def test_what_cannot_be_seen_through_is_never_cached(value):
    with pytest.raises(Indescribable):
        fingerprint(lambda: value)


def test_a_value_that_changes_after_a_compilation_is_never_cached(load):
    names = load()
    fingerprint(names.equations)
    names.TABLE[1] = 5
    with pytest.raises(Indescribable, match="has changed"):
        fingerprint(names.equations)


def test_every_built_in_model_can_be_cached():
    models = [model for model in MODELS.values() if isinstance(model, Model)]
    keys = {fingerprint(integrator(model.equations, False).py_func) for model in models}
    assert len(keys) == len({model.equations for model in models})
