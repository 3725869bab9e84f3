"""Z-tool's and IMTB's scans of a resistor and an inductor, each in its own conventions."""

import io

import numpy as np
import pytest

from analysis.errors import InputError
from harness.files import limits, read_scan, scan_format
from tests.support import other_tools as tools
from tests.support.saved_forms import save

FREQUENCY_HZ = np.arange(1.0, 40)
OHM = 480**2 / 250e3


def ztool(frequency_hz=FREQUENCY_HZ):
    """With q lagging d, the cross terms of an inductor change places."""
    admittance_s = np.linalg.inv(tools.true_impedance_pu(frequency_hz).mT * OHM)
    text = io.StringIO()
    rows = np.column_stack([frequency_hz, admittance_s.reshape(-1, 4)])
    np.savetxt(text, rows, delimiter="\t", header="f\tPCC_d\tPCC_q", comments="")
    return text.getvalue()


def imtb(frequency_hz=np.r_[-39.0:20]):
    parts = {
        "re": np.real,
        "im": np.imag,
        "abs": np.abs,
        "dB": np.abs,
        "pha_rad": np.angle,
        "pha_deg": np.angle,
    }
    names = [f"Zdut_dq_{entry}_{part}" for entry in (11, 12, 21, 22) for part in parts]
    entries = tools.true_impedance_pu(frequency_hz).reshape(-1, 4).T * OHM
    columns = [frequency_hz, *(part(entry) for entry in entries for part in parts.values())]
    return tools.as_text(np.column_stack(columns), ["f", *names], digits="%.17g")


FORMS = {
    "clean": str,
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title and empty rows": lambda text: "Scan of unit 7 (bay 2)\n\n" + text.replace("\n", "\n\n"),
    "semicolons with decimal commas": lambda text: (
        text.replace(",", ";").replace("\t", ";").replace(".", ",")
    ),
    "upper case": str.upper,
    "unit row": lambda text: text.replace("\n", "\nHz" + ",ohm" * 24 + "\n", 1),
    "rows in reverse": lambda text: "\n".join(text.splitlines()[:1] + text.splitlines()[:0:-1]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("tool", [ztool, imtb])
def test_conventions_are_converted(tmp_path, tool, form):
    scan = read_scan(save(tmp_path / "scan.txt", FORMS[form](tool())))
    assert scan.format == tool.__name__
    np.testing.assert_array_equal(scan.frequency_hz, FREQUENCY_HZ)
    np.testing.assert_allclose(np.linalg.inv(scan.admittance_s), tools.true_impedance_pu(FREQUENCY_HZ) * OHM)


@pytest.mark.parametrize("tool", [ztool, imtb])
def test_judged_against_a_code_given_the_operating_point(cli, tmp_path, tool):
    arguments = ("analyze", save(tmp_path / "scan.csv", tool()), *tools.BASES, "--code", "ercot", "--json")
    assert "--operating-point" in cli(*arguments).json["error"]
    assert "per unit" in cli(*arguments, "--operating-point", "480,250e3,0").json["error"]
    assert "--s-base" in cli(*arguments, "--operating-point", "1,1,0", "--s-base", 250).json["error"]
    result = cli(*arguments, "--operating-point", "1,1,0").json
    np.testing.assert_allclose(tools.jacobian_of(result), tools.true_jacobian(FREQUENCY_HZ), atol=1e-9)
    assert {check["element"]: check["verdict"] for check in result["checks"]} == {
        "P/theta": "inconclusive",
        "Q/V": "pass",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ztool()[:-40], "line 40: 4 complex numbers"),
        (ztool() + " (4.0", "line 41: 0 complex numbers"),
        (ztool().replace("j)\n", "j)\t (1+0j)\n"), "line 2: 6 complex numbers"),
        (ztool().replace("(3.0", "(x.0"), "line 4: a field is not a complex number"),
        (ztool().replace("(3.000000000000000000e+00", "(nan"), "line 4: a value is not finite"),
        (ztool().replace("(3.000", "(2.000"), "2 Hz appears twice"),
        (
            ztool().replace("+0.000000000000000000e+00j)", "+1j)", 1),
            "line 2: the first field is not a frequency",
        ),
        (ztool().replace("(", "[", 5), "line 2: 0 complex numbers"),
        (ztool().replace("PCC_d\tPCC_q", "alpha\tbeta"), "line 1: a column is 'beta'"),
        (ztool().replace("PCC_d\tPCC_q", "pp\tpn\tnp\tnn"), "so this is not a dq scan"),
        (imtb().replace("\n-37,", "\n,"), "line 4: 'f' is empty"),
        (imtb().replace("Zdut_dq_21_im", "other"), "needs one column 'Zdut_dq_21_im'"),
        (imtb(np.array([1.0])) + "2" + ",0" * 24, "at 2 Hz has no inverse"),
        (imtb().replace("_dq_", "_ab_"), "not its Zdq one"),
    ],
    ids=lambda value: value[:30] if len(value) < 50 else "",
)
def test_a_damaged_scan_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_scan(save(tmp_path / "scan.txt", content))


@pytest.mark.parametrize("tool", [ztool, imtb])
def test_too_many_frequencies(tmp_path, monkeypatch, tool):
    monkeypatch.setattr(limits, "MAX_SCAN_FREQUENCIES", 10)
    with pytest.raises(InputError, match="over the limit of 10"):
        read_scan(save(tmp_path / "scan.txt", tool()))


def test_inspect_plots_a_scan(cli, tmp_path):
    assert "39 frequencies from 1 to 39 Hz" in cli("inspect", save(tmp_path / "scan.txt", ztool())).out
    assert (tmp_path / "scan-channels.png").exists()


@pytest.mark.parametrize("kind", tools.WRITERS)
def test_a_waveform_file_is_no_scan(tmp_path, kind):
    assert scan_format(tools.WRITERS[kind](tmp_path / "a", tools.capture(duration_s=0.01))) is None


def test_ztools_own_grid_is_an_inductor_with_q_leading(reference_data):
    scan = read_scan(reference_data / "ztool" / "grid.txt")
    impedance_ohm = np.linalg.inv(scan.admittance_s)
    assert len(scan.frequency_hz) == 384
    np.testing.assert_allclose(impedance_ohm[:50, 1, 0], 240.8, rtol=2e-3)
    np.testing.assert_allclose(impedance_ohm[:50, 0, 0].imag, 240.8 * scan.frequency_hz[:50] / 50, rtol=2e-3)
