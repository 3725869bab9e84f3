"""The drivers that prompt an operator."""

import io

import pytest

from instruments.errors import BenchFault
from tests.support.virtual_drivers import make_driver, type_at_terminal


def test_only_a_clear_yes_confirms(monkeypatch, capsys):
    contactor = make_driver({"driver": "manual-contactor", "name": "K1"})
    type_at_terminal(monkeypatch, "\nok\n Yes \r\n")
    contactor.set_closed(True)
    assert contactor.is_closed()
    out, err = capsys.readouterr()
    assert (out, err.count("CLOSE K1. Done? [y/n]")) == ("", 3)


def test_after_a_refusal_the_state_is_not_taken_as_known(monkeypatch, capsys):
    source = make_driver({"driver": "manual-source"})
    type_at_terminal(monkeypatch, "y\nn\ny\n")
    source.set_output(False)
    with pytest.raises(BenchFault, match="did not confirm: Switch the output of the source ON"):
        source.set_output(True)
    source.set_output(False)
    assert capsys.readouterr().err.count("source OFF") == 2


@pytest.mark.parametrize("stdin", [io.StringIO("y\n"), None])
def test_without_a_terminal_the_instruction_is_a_fault(monkeypatch, stdin):
    monkeypatch.setattr("sys.stdin", stdin)
    with pytest.raises(BenchFault, match=r"no operator.*OPEN the contactor"):
        make_driver({"driver": "manual-contactor"}).set_closed(False)


def test_references_are_given_in_the_operators_units(monkeypatch, capsys):
    type_at_terminal(monkeypatch, "y\n")
    table = {"driver": "manual-device", "reactive_kind": "power", "reactive_range_pu": [-1, 1]}
    make_driver(table).set_references(0.5, -0.1)
    assert "15000 W (0.500 pu) and the reactive power reference to -3000 var" in capsys.readouterr().err


def test_an_impedance_is_asked_for_only_when_it_changes(monkeypatch, capsys):
    type_at_terminal(monkeypatch, "y\n" * 2)
    impedance = make_driver({"driver": "manual-impedance", "steps": [{"r_ohm": 0.3, "l_mh": 4.7}]})
    for impedance_pu in (0j, 0j, 0.055 + 0.33j):
        impedance.set_impedance(impedance_pu)
    assert capsys.readouterr().err.count("Set the test impedance to 0.3 ohm and 4.7 mH") == 1
