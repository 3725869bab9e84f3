from pathlib import Path

import pytest

from analysis.errors import InputError
from harness import builtin
from harness.device_file import load_device, load_model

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
