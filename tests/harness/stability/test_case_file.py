import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.stability.circuit import build_circuit
from analysis.stability.modes import eigenvalues, find_modes
from analysis.stability.power_flow import Branch, Bus, Case, solve_power_flow
from harness.configuration import builtin
from harness.stability.case_file import read_case
from harness.stability.network_file import load_network

CASE39 = builtin.CONFIG / "networks" / "case39.m"
SMALL = """function mpc = small
mpc.baseMVA = 100;
mpc.bus = [
1 3 0 0 0 0 1 1 0 20 1 1.1 0.9;
2 1 50 0 0 0 1 1 0 20 1 1.1 0.9;
];
mpc.gen = [
1 0 0 Inf -Inf 1 100 1 100 0;
];
mpc.branch = [
1 2 0 0.5 0 0 0 0 0 0 1;
];
"""


def saved(folder, text, name="small.m"):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder / name


def test_the_published_flow_of_case39_from_a_flat_start():
    case = read_case(CASE39)
    flat = [bus._replace(voltage_pu=abs(bus.voltage_pu) if bus.holds_voltage else 1) for bus in case.buses]
    flow = solve_power_flow(type(case)("flat", 100, tuple(flat), case.branches))
    assert flow.voltage_pu == pytest.approx([bus.voltage_pu for bus in case.buses], abs=1e-5)
    assert flow.generation_pu == pytest.approx([bus.generation_pu or 0 for bus in case.buses], abs=1e-5)
    assert flow.losses_mw == pytest.approx(43.64, abs=0.005)


def test_the_shipped_case_is_the_reference_data(reference_data):
    shipped, reference = read_case(CASE39), read_case(reference_data / "ieee39")
    assert (shipped.buses, shipped.branches) == (reference.buses, reference.branches)


def test_a_two_bus_flow_has_a_closed_form(tmp_path):
    voltage = solve_power_flow(read_case(saved(tmp_path, SMALL))).voltage_pu[1]
    angle = -np.arcsin(2 * 0.5 * 0.5) / 2
    assert voltage == pytest.approx(np.cos(angle) * np.exp(1j * angle))


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: re.sub(r"(?<=\d) (?=\d)", ", ", text).replace("0.9;", "0.9"),
        lambda text: text.replace("[\n", "[ % mpc.bus = [ 9 ];\n\n"),
        lambda text: text.replace("50 0 0", "5e1 ... more\n 0 0"),
        lambda text: text.replace("mpc.", "").replace(";\n2", "; 2"),
        lambda text: (
            text + "%{\nmpc.bus(2, 3) = 9;\n%}\nmpc.gencost = [2 0 0 3];\nmpc.bus_name = {'a'; 'b'};"
        ),
        lambda text: text.replace("0 0 1;\n]", "0 0 1;\n1 2 0 0.1 0 0 0 0 0 0 0;\n]"),
        lambda text: text.replace("0.9;\n]", "0.9;\n9 4 5 0 0 0 1 1 0 20 1 1.1 0.9;\n]"),
    ],
)
def test_other_spellings_give_the_same_case(tmp_path, retype):
    clean = read_case(saved(tmp_path, SMALL))
    assert retype(SMALL) != SMALL
    assert read_case(saved(tmp_path, retype(SMALL))) == clean


def test_a_distribution_case_in_kilowatts_and_ohms(tmp_path):
    clean = read_case(saved(tmp_path, SMALL))
    conversions = """Vbase = mpc.bus(1, BASE_KV) * 1e3;
Sbase = mpc.baseMVA * 1e6;
mpc.branch(:, [BR_R BR_X]) = mpc.branch(:, [BR_R BR_X]) / (Vbase^2 / Sbase);
mpc.bus(:, [PD, QD]) = mpc.bus(:, [PD, QD]) / 1e3;
"""
    text = SMALL.replace("2 1 50", "2 1 50000").replace("0 0.5", "0 2") + conversions
    assert read_case(saved(tmp_path, text)) == clean


def test_csv_tables_under_matpowers_own_headings(tmp_path):
    clean = read_case(saved(tmp_path, SMALL))
    saved(tmp_path, "BUS_I;BUS_TYPE;PD;QD;GS;BS;VM;VA\n1;3;0;0;0;0;1;0\n2;1;50;0;0;0;1;0\n", "bus.csv")
    saved(tmp_path, "GEN_BUS;PG;QG;VG;GEN_STATUS\n1;0;0;1;1\n", "gen.csv")
    saved(tmp_path, "F_BUS;T_BUS;BR_R;BR_X;BR_B;TAP;SHIFT;BR_STATUS\n1;2;0;0,5;0;0;0;1\n", "branch.csv")
    case = read_case(tmp_path)
    assert (case.buses, case.branches) == (clean.buses, clean.branches)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1 2 0 0.5", "1 8 0 0.5", "a branch is at bus 8"),
        ("2 1 50", "1 1 50", "bus 1 stands twice"),
        ("50 0", "100/2 0", "line 5: mpc.bus: Pd must be a plain number"),
        ("50 0", "50,5 0", "line 5: mpc.bus: 14 columns"),
        ("0 0 1;\n];\n", "0 0 1;\n", "no closing ]"),
        ("0 0 1;\n];\n", "0 0 1;\n];\nmpc.branch(:, [BR_R BR_X]) = z / 16;", "line 13: code that changes"),
        ("0 0 1;\n];\n", "0 0 0;\n];\n", "bus 2 is islanded"),
        ("1 3 0", "1 2 0", "no slack bus"),
        ("0 0.5", "0 0", "branch 1-2 has no impedance"),
        ("0 0 1;\n];\n", "0 0 1;\n];\nmpc.dcline = [1 2 1];", "DC lines are not modelled"),
        ("= 100;", "= 50/0;", "no number for mpc.baseMVA"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_network(saved(tmp_path, SMALL.replace(old, new)))


@given(st.integers(0, len(SMALL)), st.integers(0, 6), st.text("0123456789.;,[]%\n -e", max_size=4))
def test_a_damaged_case_is_solved_or_refused(tmp_path_factory, start, length, insert):
    path = saved(tmp_path_factory.getbasetemp(), SMALL[:start] + insert + SMALL[start + length :])
    try:
        flow = solve_power_flow(read_case(path))
    except InputError:
        return
    assert np.isfinite(flow.voltage_pu).all()


def network(tmp_path, *entries):
    saved(tmp_path, SMALL)
    listed = ", ".join(f'{{ device = "gfm-reference", {entry} }}' for entry in entries)
    return load_network(saved(tmp_path, f'case = "small.m"\ninverters = [{listed}]', "net.toml"))


def test_inverters_at_one_bus_share_by_rating(tmp_path):
    first, second = network(tmp_path, "bus = 1, rating_mva = 60", "bus = 1, rating_mva = 40").inverters
    assert (first.name, first.power_mva.real, second.power_mva.real) == (
        "bus1-1",
        pytest.approx(30),
        pytest.approx(20),
    )


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["bus = 5"], "an inverter is at bus 5"),
        (["bus = 2"], "needs p_mw"),
        (["bus = 1, p_mw = 5"], "is the slack"),
        (["bus = 2, p_mw = 5", "bus = 2"], "for all the inverters at bus 2"),
        (["bus = 1, parameters = { mpp = 1 }"], "no parameter 'bus1.mpp'"),
        (['bus = 1, name = "x"', 'bus = 1, name = "x"'], "'x' is already taken"),
    ],
)
def test_a_wrong_network_file(tmp_path, entries, message):
    with pytest.raises(InputError, match=message):
        network(tmp_path, *entries)


def test_a_base_as_a_fraction_and_loads_in_mva(tmp_path):
    ending = """pf = 0.8;
mpc.bus(:, QD) = mpc.bus(:, PD) * sin(acos(pf));
mpc.bus(:, PD) = mpc.bus(:, PD) * pf;
mpc.gen(k, PMAX) = mpc.gen(k, PG);
"""
    case = read_case(saved(tmp_path, SMALL.replace("= 100;", "= 50/3;") + ending))
    assert case.buses[1].load_pu == pytest.approx(2.4 + 1.8j)


def test_a_series_capacitor_resonates_with_its_line():
    buses = (
        Bus(1, generation_pu=0j, slack=True),
        Bus(2),
        Bus(3, generation_pu=0j, slack=True, voltage_pu=0.98),
    )
    flow = solve_power_flow(Case("lc", 100, buses, (Branch(1, 2, 0.02 + 0.5j), Branch(2, 3, -0.2j))))
    circuit = build_circuit(flow, [], {1, 3}, 50)
    assert circuit.slopes @ [*circuit.at_rest, 1] == pytest.approx(0, abs=1e-9)
    # The roots of L s^2 + R s + 1/C, seen from the turning frame.
    poles = np.linalg.eigvals(circuit.slopes[:, :-1]) / (100 * np.pi)
    for root in np.roots([0.5, 0.02, 0.2]) - 1j:
        assert abs(poles - root).min() < 5e-4


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2 1 50", "2 1 -50"),
        ("1 2 0 0.5", "1 2 -0.01 0.5"),
        ("1 2 0 0.5", "1 2 0.1 0"),
        ("0 0 1;\n]", "0 0 1;\n1 2 0 0.3 0 0 0 0 0 0 1;\n]"),
    ],
    ids=["negative load", "negative resistance", "no reactance", "lossless loop"],
)
def test_what_is_no_passive_line_keeps_its_power_flow_and_adds_no_instability(tmp_path, old, new):
    path = saved(tmp_path, SMALL.replace(old, new))
    loaded = load_network(path, "gfm-reference")
    assert loaded.flow.voltage_pu == pytest.approx(solve_power_flow(read_case(path)).voltage_pu, abs=1e-12)
    assert find_modes(loaded).stable


def test_two_islands_have_the_modes_of_each(tmp_path):
    one = eigenvalues(load_network(saved(tmp_path, SMALL), "gfm-reference").linearise())
    twice = SMALL.replace(
        "0.9;\n]", "0.9;\n3 3 0 0 0 0 1 1 0 20 1 1.1 0.9;\n4 1 50 0 0 0 1 1 0 20 1 1.1 0.9;\n]"
    )
    twice = twice.replace("100 0;\n", "100 0;\n3 0 0 9 -9 1 100 1 100 0;\n").replace(
        "0 1;\n]", "0 1;\n3 4 0 0.5 0 0 0 0 0 0 1;\n]"
    )
    both = eigenvalues(load_network(saved(tmp_path, twice), "gfm-reference").linearise())
    assert np.sort(abs(both)) == pytest.approx(np.sort(abs(np.r_[one, one])), rel=1e-6)


def test_two_lossless_reactors_do_not_ring_for_ever(tmp_path):
    buses = "0.9;\n3 1 0 0 0 -5 1 1 0 20 1 1.1 0.9;\n4 1 0 0 0 -5 1 1 0 20 1 1.1 0.9;\n]"
    branches = "0 1;\n2 3 0 0.1 0 0 0 0 0 0 1;\n3 4 0 0.1 0 0 0 0 0 0 1;\n]"
    path = saved(tmp_path, SMALL.replace("0.9;\n]", buses).replace("0 1;\n]", branches))
    assert find_modes(load_network(path, "gfm-reference")).stable
