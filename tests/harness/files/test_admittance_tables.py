"""Labs' own tables, IMTB's two sides, and the folder that `analyze --out` writes."""

import numpy as np
import pytest

from analysis.errors import InputError
from harness.files import TableOptions, read_scan
from tests.support import other_tools as tools
from tests.support.instrument_files import text
from tests.support.saved_forms import save

HZ = np.geomspace(1, 500, 30)
OHM = tools.RATING.impedance_ohm
# No two entries are alike, so that every mistake of sign or order shows.
Y_S = np.linalg.inv(tools.true_impedance_pu(HZ) * [[1, 1.3], [0.8, 1.1]]) / OHM
OURS = {"current": "into", "q_axis": "leads"}
ENTRIES = ("dd", "dq", "qd", "qq")


def decibels(values):
    return 20 * np.log10(abs(values))


def degrees(values):
    return np.angle(values, deg=True) % 360


def table(matrices, *parts, frequency=("f", HZ), entries=ENTRIES, under=()):
    names = [frequency[0], *(name.format(entry) for entry in entries for name, _ in parts)]
    columns = [part(values) for values in matrices.reshape(-1, 4).T for _, part in parts]
    return text(["Unit 3 at 50 kW"], names, *under, data=np.column_stack([frequency[1], *columns]))


RECTANGULAR = (("Y{}_re", np.real), ("Y{}_im", np.imag))
TABLES = {
    "real and imaginary": (table(Y_S, *RECTANGULAR), {"units": "si"}),
    "dB and degrees": (table(Y_S, ("Y{} gain (dB)", decibels), ("Y{} angle", degrees)), {"units": "si"}),
    "ohms and rad/s": (
        table(
            np.linalg.inv(Y_S),
            ("|Z{}| [ohm]", abs),
            ("arg(Z{}) [rad]", np.angle),
            frequency=("w (rad/s)", 2 * np.pi * HZ),
        ),
        {},
    ),
    "per unit, numbered": (
        table(Y_S * OHM, ("Im(Y{}) pu", np.imag), ("Re(Y{}) pu", np.real), entries=(11, 12, 21, 22)),
        {},
    ),
    "a row of units": (
        table(
            Y_S * 1e3,
            ("Y_{} mag", abs),
            ("Y_{} phase", degrees),
            frequency=("Freq", HZ / 1e3),
            under=[["kHz", *["mS", "deg"] * 4]],
        ),
        {},
    ),
    "current out": (table(-Y_S, *RECTANGULAR), {"units": "si", "current": "out"}),
    "q lags": (table(Y_S * [[1, -1], [-1, 1]], *RECTANGULAR), {"units": "si", "q_axis": "lags"}),
    "transposed": (table(Y_S.transpose(0, 2, 1), *RECTANGULAR), {"units": "si", "transposed": True}),
}


@pytest.mark.parametrize(
    "form", [str, str.upper, lambda text: text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")]
)
@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_the_admittance(tmp_path, kind, form):
    content, options = TABLES[kind]
    scan = read_scan(
        save(tmp_path / "a.csv", form(content)), table=TableOptions(**OURS | options), base_ohm=OHM
    )
    np.testing.assert_allclose(scan.frequency_hz, HZ)
    np.testing.assert_allclose(scan.admittance_s, Y_S, rtol=1e-8)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TABLES["dB and degrees"][0], {}, r"--current into\|out, --q-axis leads\|lags, --units si\|pu"),
        (TABLES["per unit, numbered"][0], OURS, "give --s-base and --v-base"),
        (TABLES["per unit, numbered"][0], OURS | {"units": "si"}, "its headings say pu"),
        (table(Y_S, ("Y{} dB", decibels), ("Y{} phase", np.angle)), OURS, "degrees or radians"),
        (table(Y_S, ("Y{} mag", decibels), ("Y{} deg", degrees)), OURS, r"add \(dB\)"),
        (table(Y_S, ("Y{} dB", decibels)), OURS, "needs the columns 'Ydd real'"),
        (table(Y_S, *RECTANGULAR, ("model Y{} re", np.real)), OURS, "Keep one of them"),
    ],
    ids=["no signs", "no base", "two units", "angle", "size", "no angle", "two scans"],
)
def test_what_a_table_does_not_show_is_asked_for(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        read_scan(save(tmp_path / "a.csv", content), table=TableOptions(**options))


def test_the_commands_take_a_table(cli, tmp_path):
    content = table(np.linalg.inv(tools.true_impedance_pu(HZ)), *RECTANGULAR)
    path = save(tmp_path / "a.csv", content)
    stated = (*tools.BASES, "--current", "into", "--q-axis", "leads", "--units", "pu", "--json")
    found = cli("analyze", path, "--operating-point", "1,1,0", *stated).json
    assert tools.worst_error(tools.jacobian_of(found), tools.true_jacobian(HZ)) < 1e-8
    assert cli("nyquist", path, "--scr", 3, *stated).json["distance"] > 1
    assert "30 frequencies from 1 to 500 Hz" in cli("inspect", path).out


def imtb(path, frame="dq", **sides):
    entries = [f"{side}_{frame}_{entry}" for side in sides for entry in (11, 12, 21, 22)]
    matrices = np.hstack([np.linalg.inv(values).reshape(-1, 4) for values in sides.values()])
    names = [f"{entry}_{part}" for entry in entries for part in ("re", "im")]
    return save(
        path, text(["f", *names], data=np.column_stack([HZ, np.ascontiguousarray(matrices).view(float)]))
    )


def test_the_grid_of_an_imtb_file_is_its_znet(cli, tmp_path):
    both = imtb(tmp_path / "both.csv", Zdut=Y_S, Znet=3 * Y_S)
    np.testing.assert_allclose(read_scan(both).admittance_s, Y_S, rtol=1e-8)
    np.testing.assert_allclose(read_scan(both, as_grid=True).admittance_s, 3 * Y_S, rtol=1e-8)
    assert cli("nyquist", both, both, "--json").json["distance"] == pytest.approx(4 / 3, rel=1e-3)
    with pytest.raises(InputError, match="this is an IMTB file, but not its Zdq one"):
        read_scan(imtb(tmp_path / "ab.csv", "ab", Zdut=Y_S))


def test_the_folder_of_an_analysis_goes_into_nyquist_and_export(cli, tmp_path):
    files = [tools.write_csv(tmp_path / kind, tools.capture(kind)) for kind in ("phase", "magnitude")]
    found = cli("analyze", *files, *tools.BASES, "--code", "ercot", "--out", "out", "--json").json
    assert cli("export", "out", "--format", "csv", "--out", "export").status == 0
    exported = next((tmp_path / "export").glob("001-*.csv"))
    np.testing.assert_allclose(read_scan(exported).stored.jacobian, tools.jacobian_of(found))
    assert found["checks"][0]["reason"] in (tmp_path / "export" / "checks.csv").read_text(encoding="utf-8")
    folder, file = (cli("nyquist", source, "--scr", 3, "--json").json for source in ("out", exported))
    assert folder["distance"] == file["distance"] > 1

    cli("analyze", *files, *tools.BASES, "--impedance-in-data", "0,0.1", "--out", "other")
    (tmp_path / "other" / "result-scan.csv").replace(tmp_path / "out" / "result-scan.csv")
    assert "is not the scan in result.json" in cli("nyquist", "out", "--scr", 3).err


def test_complex_cells_under_a_labs_own_headings_are_not_read_with_z_tools_signs(tmp_path):
    np.savetxt(tmp_path / "a.txt", [[1, 2j, 3j, 4j, 5j]], header="f Zdd Zdq Zqd Zqq")
    with pytest.raises(InputError, match="not Z-tool's headings"):
        read_scan(tmp_path / "a.txt")
