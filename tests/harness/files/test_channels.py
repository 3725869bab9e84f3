"""Names, units and wirings."""

import numpy as np
import pytest

from analysis.errors import InputError
from harness.files import ChannelOptions, read_recording
from tests.support.other_tools import RATING, capture, write_csv

ROWS = capture(duration_s=0.05)
T, VA, VB, VC, IA, IB, IC = ROWS.T


@pytest.fixture
def read(tmp_path):
    def saved_and_read(columns, **options):
        path = write_csv(tmp_path / "a", np.column_stack(list(columns.values())), list(columns))
        return read_recording(path, ChannelOptions(**options), RATING).samples[:]

    return saved_and_read


def assert_is_the_capture(samples):
    np.testing.assert_allclose(samples, ROWS[:, 1:], atol=1e-5)


@pytest.mark.parametrize(
    ("voltage", "current", "phases"),
    [
        ("V{}", "I{}", "abc"),
        ("V_{}", "I_{}", "ABC"),
        ("V{}N [V]", "I{} [A]", "ABC"),
        ("v{}_V", "i{}_A", "abc"),
        ("U{}", "I{}", "123"),
        ("V{}", "A{}", "123"),
        ("UL{}", "IL{}", "123"),
        ("U_L{}-N", "I_L{}", "123"),
        ("U{}E", "I{}", "123"),
        ("U_{}", "I_{}", "RST"),
        ("U_{}", "I_{}", "UVW"),
        ("E{}", "I{}", "abc"),
        ("V({})", "I({})", "abc"),
        ("Voltage {}", "Current {}", "ABC"),
        ("Phase {} Voltage (V)", "Phase {} Current (A)", "ABC"),
        ("L{} Spannung", "L{} Strom", "123"),
        ("Vabc:{}", "Iabc:{}", "123"),
        ("Vs:{}", "Is:{}", "123"),
        ("Vabc({})", "Iabc({})", "123"),
        ("Vabc_B1:{}", "Iabc_B1:{}", "123"),
        ("Vpcc_{}", "Igrid_{}", "abc"),
        ("Upcc_{}", "Ipcc_{}", "UVW"),
        ("V{}_pcc", "I{}inv", "abc"),
        ("vg{}", "ig{}", "abc"),
        ("V{}1", "I{}_2", "abc"),
        ("Main/Bus 7/V{}", "Main/Bus 7/I{}", "abc"),
    ],
)
def test_usual_names(read, voltage, current, phases):
    names = [template.format(phase) for template in (voltage, current) for phase in phases]
    bystanders = dict.fromkeys(("Vdc", "Idc", "In", "Input1", "Input2", "Input3", "Value1", "Iq", "Vout"), T)
    assert_is_the_capture(read(bystanders | dict(zip(["Time", *names][::-1], ROWS.T[::-1], strict=True))))


@pytest.mark.parametrize(
    "voltages",
    [
        {"Vab": VA - VB, "Vbc": VB - VC, "Vca": VC - VA},
        {"U12": VA - VB, "U23": VB - VC},
        {"U_L1-L3": VA - VC, "U_L2-L3": VB - VC},
        {"Vab [pu]": (VA - VB) / 480 / 2**0.5, "Vcb [pu]": (VC - VB) / 480 / 2**0.5},
        {"Vab": 0 * T, "Vbc": 0 * T, "Vca": 0 * T, "Va": VA, "Vb": VB, "Vc": VC},
    ],
    ids=lambda voltages: " ".join(voltages),
)
@pytest.mark.parametrize(
    "currents",
    [{"Ia": IA, "Ib": IB, "Ic": IC}, {"I1": IA, "I3": IC}, {"I1": T, "I2": T, "IA": IA, "IB": IB, "IC": IC}],
    ids=["three", "two", "beside sequence components"],
)
def test_line_to_line_voltages_and_two_currents(read, voltages, currents):
    assert_is_the_capture(read({"t": T} | voltages | currents))


def test_mapping_scaling_and_flipping_an_oscilloscope(read):
    probes = np.array([1e3, 1 / 200, 1 / 200, -0.01, 0.01]) * np.column_stack([T, VA - VB, VB - VC, IA, IC])
    columns = dict(zip(("stamp", "CH1 [V]", "CH2 [V]", "CH3 [V]", "CH4 [V]"), probes.T, strict=True))
    mapping = {"T": "stamp", "vab": "ch1", "vbc": "CH2 [V]", "ia": "CH3", "ic": 5}
    scale = {"t": 1e-3, "v": 200, "i": 100, "ic": -1}
    assert_is_the_capture(read(columns, map=mapping, scale=scale, flip_current=True))


PLAIN = dict(zip(("t", "va", "vb", "vc", "ia", "ib", "ic"), ROWS.T, strict=True))


def test_two_sets_need_a_choice(read):
    columns = {"t": T, "Va_grid": T, "Vb_grid": T, "Vc_grid": T, "Va_pcc": VA, "Vb_pcc": VB, "Vc_pcc": VC}
    columns |= {"Ia": IA, "Ib": IB, "Ic": IC}
    with pytest.raises(InputError, match=r"more than one set of voltages: 2 'Va_grid', .* --map v="):
        read(columns)
    assert_is_the_capture(read(columns, map={"v": "PCC"}))


def test_swapped_phases_are_put_right_by_naming_two(read):
    columns = PLAIN | {"vb": VC, "vc": VB, "ib": IC, "ic": IB}
    assert_is_the_capture(read(columns, map={"vb": "vc", "vc": "vb", "ib": "ic", "ic": "ib"}))


def test_one_odd_name_is_mapped_and_the_rest_recognised(read):
    assert_is_the_capture(
        read({name.replace("vc", "spare"): PLAIN[name] for name in PLAIN}, map={"vc": "spare"})
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map": {"va": "CH9"}}, "no channel 'CH9' among 1 't', 2 'va'"),
        ({"map": {"v": "va,va,vc"}}, "'va' is both va and vb"),
        ({"map": {"va": "va", "vab": "vb"}}, "cannot find three phase voltages"),
        ({"scale": {"vab": 2}}, "--scale names vab, but the channels are va, vb"),
        ({"start_s": 9}, "fewer than two samples between --start and --stop"),
    ],
)
def test_options_that_do_not_fit_the_file(read, options, message):
    with pytest.raises(InputError, match=message):
        read(PLAIN, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--map", "vx=CH1"], "'vx' is not one of t, v, i, va"),
        (["--map", "CH1"], "not of the form ROLE=VALUE"),
        (["--map", "va=1", "--map", "VA=2"], "given twice"),
        (["--scale", "i=0"], "cannot be zero"),
        (["--scale", "i=0,5"], "Write a decimal point"),
        (["--scale", "i=inf"], "finite"),
        (["--sample-rate", "-1"], "greater than 0"),
        (["--start", "2", "--stop", "1"], "after the start"),
    ],
)
def test_bad_options(cli, tmp_path, arguments, message):
    outcome = cli("inspect", write_csv(tmp_path / "a", ROWS), *arguments)
    assert outcome.status == 2
    assert message in outcome.err
