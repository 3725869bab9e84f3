"""Configuration files as people type and save them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.settings import Settings
from harness.configuration import builtin, toml_file
from harness.configuration.code_file import read_code

CLEAN = """name = "ours"
source = "Lab rule 7"

[[requirements]]
element = "P/theta"
jump = -10.0
rise_s = 0.015
p_pu = 0.5
peak_pu = 0.3
hold_s = 0.05

[[requirements]]
element = "Q/V"
jump = -3.0
rise_s = 0.02
p_pu = 1.0
peak_pu = 0.04
hold_s = 0.1
"""


@pytest.fixture
def load(tmp_path):
    def saved_and_loaded(content, kind=None):
        path = tmp_path / "ours.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return toml_file.load(kind, path) if kind else read_code(path)

    return saved_and_loaded


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CRLF twice over": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "empty rows and indents": CLEAN.replace("\n", " \n\n\t"),
    "title rows": "# Our code\n# rev. 2\n" + CLEAN,
    "comment from a Windows code page": ("# 10° jump\n" + CLEAN).encode("cp1252"),
    "upper-case keys": re.sub(r"(?m)^(\[\[)?\w+", lambda key: key[0].upper(), CLEAN),
    "choice in another case": CLEAN.replace("P/theta", "p/THETA"),
    "pasted with no-break spaces": CLEAN.replace(" = ", "\u00a0=\u00a0"),
    "hyphens in keys": CLEAN.replace("rise_s", "rise-s"),
    "reordered keys": CLEAN.replace("jump = -3.0\nrise_s = 0.02", "rise_s = 0.02\njump = -3"),
    "number in quotes": CLEAN.replace("0.015", '"0.015"'),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, form):
    code = load(SAME[form])
    assert code == load(CLEAN)
    assert (code.requirements[0].element, code.requirements[0].rise_s) == ("P/theta", 0.015)


@pytest.mark.parametrize(
    ("typed", "slip", "message"),
    [
        ("rise_s = 0.02", "rize_s = 0.02", "requirements[2].rize_s: unknown key. Did you mean rise_s?"),
        ("p_pu = 0.5", "p = 0.5", "requirements[1].p: unknown key. Did you mean p_pu?"),
        ("source", "zzz", "zzz: unknown key. Choose from: name, source"),
        ("rise_s = 0.02\n", "", "requirements[2]: give rise_s"),
        ("0.02", "-0.02", "requirements[2].rise_s: should be greater than 0, not -0.02"),
        ("0.02", "nan", "requirements[2].rise_s: should be"),
        ("0.02", "true", "requirements[2].rise_s: should be a number, not true"),
        ("0.02", "0,02", "line 15: cannot read 'rise_s = 0,02'. Write numbers with a decimal point"),
        ("0.02", '"0,02"', "rise_s: should be a valid number, not '0,02'. Write a decimal point"),
        ("0.02", "20 ms", "line 15: cannot read 'rise_s = 20 ms'. Leave the unit out"),
        ("0.02", ".02", "a digit on both sides"),
        ("0.02", "0.02;", "line 15: cannot read 'rise_s = 0.02;'"),
        ("0.02", "", "line 15: cannot read 'rise_s ='"),
        ("0.02", "0.02\nrise_s = 1", "line 16: cannot read 'rise_s = 1'. This is given twice"),
        ("0.02", "0.02\nRise_S = 1", "requirements[2].rise_s: given twice"),
        ("Q/V", "Q/U", "requirements[2].element: 'Q/U' is not a choice. Did you mean Q/V?"),
        ('"ours"', "ours", "line 1: cannot read 'name = ours'. Put text in quotes"),
        ('"ours"', "\u201cours\u201d", "Use straight quotes"),
        ('"Lab rule 7"', r'"C:\Users\lab"', "single quotes"),
        ('"Lab rule 7"', r'"C:\temp\new"', "line 2: source: put a path with backslashes in single quotes"),
    ],
)
def test_a_slip_is_named_with_its_place_and_remedy(load, typed, slip, message):
    with pytest.raises(InputError) as refusal:
        load(CLEAN.replace(typed, slip))
    assert "ours.toml" in str(refusal.value)
    assert message in str(refusal.value)


def test_single_brackets_for_a_list(load):
    with pytest.raises(InputError, match=r"requirements: should be a list: .*\[\[double brackets"):
        load(CLEAN.split("\n\n[[")[0] + "\n[requirements]\njump = 1")


class Probe(Settings):
    gain: float | tuple[float, ...] = 1.0


class Rack(Settings):
    probes: dict[str, Probe | None]


def test_names_that_the_user_chose_keep_their_case_and_show_in_the_path(load):
    assert load("[Probes.Ia]\nGAIN = 2", Rack).probes == {"Ia": Probe(gain=2)}
    with pytest.raises(InputError, match=r"probes\.Ia\.gian: unknown key\. Did you mean gain"):
        load("[probes.Ia]\ngian = 2", Rack)
    with pytest.raises(InputError, match=r"probes\.Ia\.gain: should be a valid number, not 'x'"):
        load("[probes.Ia]\ngain = 'x'", Rack)


def test_decimal_commas_in_a_list_are_not_taken_for_more_items(load):
    assert load("gain = [1,5,2]", Probe) == load("gain = [1, 5, 2]", Probe) == Probe(gain=(1, 5, 2))
    with pytest.raises(InputError, match="line 1: gain: are these decimal commas"):
        load("gain = [1,5, 2,5]", Probe)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("ours", "Müller").encode("cp1252"), "not UTF-8"),
        (b"#" * 1_000_001, "over the limit of 1,000,000 bytes"),
        (b"a = " + b"[" * 100_000, "nested|recursion"),
        (b"a = " + b"9" * 5000, "ours.toml"),
    ],
    ids=["UTF-16", "name in a code page", "too large", "too deep", "too many digits"],
)
def test_what_cannot_be_a_configuration_is_refused(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@given(st.integers(0, len(CLEAN)), st.integers(0, 6), st.text("[]{}=.,\"'\\\n#aZ1- ", max_size=4))
def test_any_typing_slip_is_read_or_refused_in_one_line(tmp_path_factory, place, cut, typed):
    path = tmp_path_factory.getbasetemp() / "slip.toml"
    path.write_text(CLEAN[:place] + typed + CLEAN[place + cut :], encoding="utf-8")
    message = ""
    try:
        read_code(path)
    except InputError as error:
        message = str(error)
    assert "\n" not in message


def test_a_built_in_is_found_in_any_case_and_a_near_miss_is_named(tmp_path):
    assert builtin.find("codes", "ERCOT").name == "ercot.toml"
    with pytest.raises(InputError, match=r"Did you mean ercot\?"):
        builtin.find("codes", "erkot")
    (tmp_path / "ours.toml").touch()
    with pytest.raises(InputError, match=r"Did you mean ours\.toml\?"):
        builtin.find("codes", "ours", tmp_path)
