import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from analysis.errors import InputError
from harness import linear_response
from harness.benches.file import load_bench
from harness.configuration import builtin
from harness.configuration.device_file import load_device, load_model

EXAMPLE = (Path(__file__).parents[2] / "examples" / "own_model.py").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", builtin.names("devices"))
def test_every_built_in_loads_under_its_name(name):
    assert load_device(name).name == name


def test_a_toml_file_may_set_the_parameters_of_a_python_model(tmp_path):
    (tmp_path / "mine.py").write_text(EXAMPLE, encoding="utf-8")
    (tmp_path / "fast.toml").write_text('model = "mine.py"\n[parameters]\ndroop = 0.05', encoding="utf-8")
    model = load_model("fast.toml", beside=tmp_path)
    assert (model.name, model.parameters.droop) == ("fast", 0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model = "drop"', "Did you mean droop"),
        ('model = "droop"\n[parameters]\nxc = 0.2', "no parameter 'xc'; the nearest is 'xc_pu'"),
        ('model = "droop"\n[parameters]\nxc_pu = 0', "xc_pu must be above zero"),
        ('model = "absent.py"', "absent.py: no such file"),
        ('model = "gfl-sampled"', "sampled-data model"),
    ],
)
def test_a_wrong_device_file(tmp_path, text, message):
    (tmp_path / "device.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "device.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MODEL = Model", "Model", "must define MODEL"),
        ("def initial(v, p):", "def initial(v, p)", r"line \d+: expected ':'"),
        ("p.filter_s", "p.filter", r"line \d+: AttributeError: .*'filter'"),
        ("    xc_pu: float = 0.3\n", "", "needs a parameter xc_pu"),
        ("Parameters(),", "Parameters,", "an instance of a NamedTuple"),
        ("0.0, 0.0, 0.0]", "0.0, 0.0]", "must return 4 real numbers"),
        ("    dx[3] = fast_current.imag / p.washout_s\n", "", "no finite derivative in dx for slow_q"),
        ("    return voltage\n", "", "must return the voltage"),
        ("    return voltage\n", "    return voltage / turn\n", "in the grid's frame"),
        ("    return voltage\n", "    x[1] = 2\n    return voltage\n", "must not change x"),
        ("fast_current.imag /", "fast_current /", "complex"),
        ('"slow_q")', '"slow_d")', "distinct names"),
    ],
)
def test_a_slip_in_a_users_model_is_named(tmp_path, old, new, message):
    (tmp_path / "mine.py").write_text(EXAMPLE.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=rf"mine\.py.*{message}"):
        load_model(tmp_path / "mine.py")


@pytest.mark.parametrize(
    "memory",
    [
        "KEPT['power'] = power = 0.999 * KEPT.get('power', power) + 0.001 * power",
        "KEPT['peak'] = max(KEPT.get('peak', 0), abs(i)); power += KEPT['peak'] > 2",
        "power += KEPT.setdefault('droop', p.droop)",
        "power += 1e-6 * random.random()",
    ],
    ids=["filter", "latch", "first parameters", "noise"],
)
def test_equations_that_keep_a_state_are_refused(tmp_path, memory):
    text = (
        EXAMPLE.replace("    turn = cmath", f"    {memory}\n    turn = cmath") + "import random\nKEPT = {}\n"
    )
    (tmp_path / "mine.py").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=r"mine\.py: equations\(\) gives different answers"):
        load_model(tmp_path / "mine.py")


def test_so_are_those_of_a_model_made_in_python():
    model, calls = load_model("gfm-strong"), itertools.count()
    drifting = replace(model, equations=lambda *arguments: model.equations(*arguments) + 1e-9 * next(calls))
    with pytest.raises(InputError, match="keeps a state"):
        linear_response(drifting, [1.0])


def test_a_run_keeps_the_python_file_that_a_device_names(tmp_path):
    (tmp_path / "mine.py").write_bytes(EXAMPLE.encode())
    (tmp_path / "fast.toml").write_text('model = "mine.py"', encoding="utf-8")
    assert load_bench("virtual", "fast.toml", tmp_path).inputs["model.py"] == EXAMPLE.encode()
