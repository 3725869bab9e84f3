"""One clean CSV capture as people, spreadsheets and instruments save it."""

import re

import numpy as np

from tests.support.other_tools import RATE_HZ, as_text


def _body(rows, **style):
    return as_text(rows, **style).partition("\n")[2]


def _each_line(text, before="", after=""):
    return "".join(f"{before}{line}{after}\n" for line in text.splitlines())


def _european(text):
    return text.replace(",", ";").replace(".", ",")


def _quoted(text):
    return re.sub(r"[^;\n]+", r'"\g<0>"', _european(text)).replace(";", ",")


def _with_clock_time(rows, before="2024-03-01 13:59:59{}", after="2024-03-01 14:00:0{1}{0}"):
    """The first second is `before`, and the others are `after`."""
    parts = [f"{time_s:.9f}" for time_s in rows[:, 0]]
    stamps = [(after if int(part[0]) else before).format(part[1:], int(part[0]) - 1) for part in parts]
    lines = as_text(rows[:, 1:], ("Va", "Vb", "Vc", "Ia", "Ib", "Ic")).splitlines()
    return "".join(f"{stamp},{line}\n" for stamp, line in zip(["Timestamp", *stamps], lines, strict=True))


def _beside_the_preamble(rows):
    keys = ["Record Length,3600,", "Sample Interval,8.3e-4,", "Source,CH1,"] + [",,"] * len(rows)
    return "".join(f"{key},{line},\n" for key, line in zip(keys, as_text(rows).splitlines(), strict=False))


_SIX = "U1,U2,U3,I1,I2,I3"
_KILO = [1e3, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3]

SAME = {
    "semicolons with decimal commas": lambda rows: _european(as_text(rows)),
    "semicolons with decimal points": lambda rows: as_text(rows, delimiter=";"),
    "tabs with decimal commas": lambda rows: as_text(rows, delimiter="\t").replace(".", ","),
    "quoted decimal commas": lambda rows: _quoted(as_text(rows)),
    "aligned with spaces": lambda rows: as_text(
        rows, ("t [s]", "Va [V]", "Vb", "Vc", "Ia", "Ib", "Ic"), " ", "%16.9g"
    ),
    "spaces after commas": lambda rows: as_text(rows, delimiter=", "),
    "byte-order mark": lambda rows: "\ufeff" + as_text(rows),
    "CRLF": lambda rows: as_text(rows).replace("\n", "\r\n"),
    "CR": lambda rows: as_text(rows).replace("\n", "\r"),
    "CR CR LF": lambda rows: as_text(rows).replace("\n", "\r\r\n"),
    "no final newline": lambda rows: as_text(rows).rstrip(),
    "title rows": lambda rows: (
        "sep=,\nInverter 7, bay 2,,,,,\n2024\nRange,600,600,600,50,50,50\n\n" + as_text(rows)
    ),
    "commented header": lambda rows: "# saved by numpy\n# " + as_text(rows),
    "unit row": lambda rows: f"Time,{_SIX}\nms,kV,kV,kV,kA,kA,kA\n" + _body(rows * _KILO),
    "unit row in brackets": lambda rows: (
        f"Time,{_SIX}\n[MS],[KV],[KV],[KV],[KA],[KA],[KA]\n" + _body(rows * _KILO)
    ),
    "captions with units under the names": lambda rows: (
        f"t,{_SIX}\nTime (ms){',Voltage (kV)' * 3}{',Current (kA)' * 3}\n" + _body(rows * _KILO)
    ),
    "units over the names": lambda rows: f"ms,kV,kV,kV,kA,kA,kA\n\nTime,{_SIX}\n" + _body(rows * _KILO),
    "units in the names": lambda rows: as_text(
        rows * _KILO, ("t/ms", "Va [kV]", "Vb (kV)", "Vc_kV", "Ia [kA]", "Ib in kA", "Ic kA")
    ),
    "micro sign from a code page": lambda rows: (
        f"Zeit [µs],{_SIX}\n" + _body(rows * [1e6, 1, 1, 1, 1, 1, 1])
    ).encode("cp1252"),
    "per unit": lambda rows: (
        f"t,{_SIX}\ns{',pu' * 6}\n" + _body(rows / ([1] + [391.918359] * 3 + [425.258636] * 3))
    ),
    "a row of remarks under the names": lambda rows: f"t,{_SIX}\nclock{',probe' * 6}\n" + _body(rows),
    "empty rows": lambda rows: (
        "\n\n" + as_text(rows).replace("\n", "\n\n", 9).replace("\n1,", "\n,,,,,,\n \n1,") + ",,,\n"
    ),
    "footer": lambda rows: as_text(rows) + "\nEnd of record\n# 3600, 7\n\x1a",
    "trailing separators": lambda rows: _each_line(as_text(rows), after=",,"),
    "trailing separator under a header without": lambda rows: (
        f"t,{_SIX}\n" + _each_line(_body(rows), after=",")
    ),
    "leading separator": lambda rows: _each_line(as_text(rows), before=","),
    "upper case": lambda rows: as_text(rows, digits="%.9e").upper(),
    "reordered columns": lambda rows: as_text(
        rows[:, [6, 2, 4, 0, 1, 5, 3]], ("ic", "vb", "ia", "t", "va", "ib", "vc")
    ),
    "extra columns": lambda rows: (
        "Note,Vdc,Va_rms,t,va,vb,vc,ia,ib,ic,In,Status\n"
        + _each_line(_body(rows), '"ok, checked",800,277,', ",0,RUN")
    ),
    "row numbers from pandas": lambda rows: as_text(
        np.column_stack([np.arange(len(rows)), rows]), ("", "t", *_SIX.split(","))
    ),
    "a temperature called T": lambda rows: f"T,Time,{_SIX}\n" + _each_line(_body(rows), before="41,"),
    "a row of captions under the names": lambda rows: f"Source,{_SIX}\nSecond{',Value' * 6}\n" + _body(rows),
    "a time column with only a unit": lambda rows: "in s," + as_text(rows).replace("va", "va in V", 1)[2:],
    "an empty first column with a name": lambda rows: (
        f"Event,t,{_SIX}\n" + _each_line(_body(rows), before=",")
    ),
    "LabVIEW": lambda rows: (
        f"LabVIEW Measurement,\n***End_of_Header***,\n\nY_Unit_Label{',Volts' * 3}{',Amps' * 3},\n"
        + f"X0{',0.0' * 6},\nDelta_X{f',{1 / RATE_HZ!r}' * 6},\n***End***,\nX_Value,{_SIX},Comment\n"
        + _each_line(_body(rows[:, 1:]), before=",")
    ).replace(",", "\t"),
    "Fortran's exponent with no E": lambda rows: _set_cell(rows, 2, 0, "0.12345678901234-100"),
    "time of day": _with_clock_time,
    "across midnight": lambda rows: _with_clock_time(rows, "23:59:59{}", "00:00:0{1}{0}"),
    "across midnight, by a 12-hour clock": lambda rows: _with_clock_time(
        rows, "3/1/2024 11:59:59{} PM", "3/2/2024 12:00:0{1}{0} AM"
    ),
    "line breaks in the headings": lambda rows: as_text(
        rows * _KILO, ('"t\n[ms]"', *(f'"{name}\n\n[k{"VA"[name[0] == "I"]}]"' for name in _SIX.split(",")))
    ),
    "rate in the preamble": lambda rows: f"Sample rate: {RATE_HZ / 1e3} kHz\n{_SIX}\n" + _body(rows[:, 1:]),
    "index with start and increment": lambda rows: (
        f"X,{_SIX},Start,Increment,\n"
        + f"Sequence,Volt,Volt,Volt,Amp,Amp,Amp,0,{1 / RATE_HZ!r}\n"
        + _each_line(_body(np.column_stack([np.arange(len(rows)), rows[:, 1:]])), after=",")
    ),
    "keys in the first column": lambda rows: (
        f'"Model","DL850"\n"TraceName",{_SIX}\n"BlockSize"{",3600" * 6}\n'
        + f'"VUnit",V,V,V,A,A,A\n"HResolution"{f",{1 / RATE_HZ!r}" * 6}\n'
        + f'"HUnit"{",s" * 6}\n"Date"{",2024/03/01" * 6}\n'
        + _each_line(_body(rows[:, 1:]), before=",")
    ),
    "units in the preamble": lambda rows: (
        "Model,MSO58\nHorizontal Units,s\nVertical Units,kV,kV,kV,A,A,A\n,\n"
        + f"TIME,{_SIX}\n"
        + _body(rows / [1, 1e3, 1e3, 1e3, 1, 1, 1])
    ),
    "preamble beside the data": _beside_the_preamble,
}


def _edit_line(text, number, change):
    lines = text.splitlines()
    lines[number - 1 : number] = change(lines[number - 1])
    return "\n".join(lines) + "\n"


def _set_cell(rows, number, column, cell):
    def change(line):
        cells = line.split(",")
        cells[column] = cell
        return [",".join(cells)]

    return _edit_line(as_text(rows), number, change)


# Each with what its message must say after the file's name.
DAMAGED = {
    "one sample lost": (lambda rows: as_text(np.delete(rows, 98, 0)), "line 100: a gap in time"),
    "many samples lost": (
        lambda rows: as_text(np.delete(rows, range(98, 400), 0)),
        "line 100: a gap in time",
    ),
    "a row blanked": (
        lambda rows: _edit_line(as_text(rows), 100, lambda _: [",,,,,,"]),
        "line 101: a gap in time",
    ),
    "two records joined": (lambda rows: as_text(rows[:50]) + as_text(rows), "line 53: time goes back"),
    "empty cell": (lambda rows: _set_cell(rows, 100, 5, ""), "line 100: 'ib' is an empty cell"),
    "empty cell in the first row": (lambda rows: _set_cell(rows, 2, 1, ""), "line 2: 'va' is an empty cell"),
    "text for the first time": (lambda rows: _set_cell(rows, 2, 0, "n/a"), "line 2: 't' is 'n/a'"),
    "spreadsheet error for a time": (
        lambda rows: _set_cell(rows, 100, 0, "#REF!"),
        "line 100: 't' is '#REF!'",
    ),
    "empty time": (lambda rows: _set_cell(rows, 100, 0, ""), "line 100: 't' is an empty cell"),
    "empty column": (
        lambda rows: "t,va,vb,vc,ia,ib,ic\n" + _each_line(_body(rows[:, :6]), after=","),
        "line 2: 'ic' is an empty cell",
    ),
    "text in a cell": (
        lambda rows: _set_cell(rows, 100, 2, "#N/A"),
        "line 100: 'vb' is '#N/A', which is not a number",
    ),
    "NaN": (lambda rows: _set_cell(rows, 100, 2, "NaN"), "line 100: 'vb' has no value"),
    "over range": (lambda rows: _set_cell(rows, 100, 2, "9.9E+37"), "line 100: 'vb' is 9.9e+37"),
    "a cell too many": (
        lambda rows: _set_cell(rows, 100, 2, "1,5"),
        "line 100: 8 cells, where the other rows have 7",
    ),
    "cut off in a row": (lambda rows: as_text(rows[:98]) + "0.0817,12", "line 100: 2 cells"),
    "two decimal marks": (
        lambda rows: _european(_set_cell(rows, 100, 2, "@")).replace("@", "1.234"),
        "line 100: 'vb' is '1.234', which is not a number with this file's decimal mark",
    ),
    "decimal commas between commas": (
        lambda rows: as_text(rows, digits="%.6f").replace(".", ","),
        "line 2: 14 cells under 7 headings. If the numbers have decimal commas",
    ),
    "a voltage missing": (
        lambda rows: as_text(rows, ("t", "va", "vb", "x", "ia", "ib", "ic")),
        "cannot find three phase voltages",
    ),
    "a name twice": (
        lambda rows: as_text(
            rows[:, [0, 1, 2, 3, 4, 5, 6, 4]], ("t", "va", "vb", "vc", "ia", "ib", "ic", "IA")
        ),
        "more than one set of currents",
    ),
    "a current in volts": (lambda rows: f"t,{_SIX}\ns{',V' * 6}\n" + _body(rows), "--scale i=FACTOR"),
    "an unknown unit": (lambda rows: as_text(rows).replace("t,", "t [min],", 1), "not a unit of time"),
    "no time": (lambda rows: f"{_SIX}\n" + _body(rows[:, 1:]), "no time column and no sample rate"),
    "a lost sample, with no time column": (
        lambda rows: _edit_line(
            f"Fs,1200\n{_SIX}\n" + _body(rows[:, 1:]), 100, lambda _: ["N/A," * 5 + "N/A"]
        ),
        "line 100: 'U1' is 'N/A'",
    ),
    "settings with no key": (
        lambda rows: f"Fs,1200\n{_SIX}\n0,1,2,3,4,5\nkV,kV,kV,A,A,A\n" + _body(rows[:, 1:]),
        "line 4: words under a row of numbers",
    ),
    "a line break in a unit": (
        lambda rows: f't,{_SIX}\ns,kV,"kV\nprobe 2",kV,A,A,A\n' + _body(rows),
        "'U2' is in 'kV probe 2'",
    ),
    "currents with a minus sign": (lambda rows: "t,Va,Vb,Vc,-Ia,-Ib,-Ic\n" + _body(rows), "i=NAME"),
    "currents with a factor": (lambda rows: "t,Va,Vb,Vc,Ia*10,Ib*10,Ic*10\n" + _body(rows), "i=NAME"),
    "references for voltages": (lambda rows: "t,Va_ref,Vb_ref,Vc_ref,Ia,Ib,Ic\n" + _body(rows), "v=NAME"),
    "two unclear sets": (
        lambda rows: "t,Vr,Vy,Vb,Ir,Iy,Ib\n" + _body(rows),
        "probably right: --map v=Vr,Vy,Vb --map i=Ir,Iy,Ib",
    ),
    "only a header": (lambda rows: as_text(rows[:0]), "no rows of numbers"),
    "empty": (lambda rows: "", "the file is empty"),
    "UTF-16": (lambda rows: as_text(rows).encode("utf-16"), "not UTF-8 text"),
}


def save(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
