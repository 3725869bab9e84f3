"""One capture in the text layouts of instruments and simulators. Most have their voltages in kV."""

import numpy as np

from tests.support.other_tools import RATE_HZ, RATING

STEP_S = 1 / RATE_HZ
SCOPE = [f"CH{number}" for number in range(1, 7)]
UNITS = ["kV"] * 3 + ["A"] * 3
BY_CHANNEL = {"v": "CH1,CH2,CH3", "i": "CH4,CH5,CH6"}


def kilo(rows):
    return rows / [1, 1e3, 1e3, 1e3, 1, 1, 1]


def text(*head, data=(), delimiter=","):
    rows = [*head, *([f"{cell:.10e}" for cell in row] for row in data)]
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def lvm(rows, x_columns="One", restart=False, gap_s=0.0, segments=3):
    """With `restart`, X0 is zero in every segment, and only the time of day moves on."""
    content = "LabVIEW Measurement\t\nMulti_Headings\tYes\nTime\t08:15:01.25\n***End_of_Header***\t\n"
    for number, part in enumerate(np.array_split(kilo(rows), segments)):
        start_s = part[0, 0] + gap_s * number
        x0 = 0.0 if restart else start_s
        stamps = x0 + part[:, 0] - part[0, 0]
        names = ["Ua", "Ub", "Uc", "Ia", "Ib", "Ic"]
        own_time = x_columns == "Multi"

        def row(key, values, between=("",) * own_time):
            cells = [cell for value in values for cell in (*between, value)]
            return [key, *cells[len(between) :]]

        content += text(
            [""],
            ["Channels", 6],
            row("Samples", [len(part)] * 6),
            row("Time", [f"08:15:{2 + start_s:012.9f}"] * 6),
            row("Y_Unit_Label", UNITS),
            row("X_Dimension", ["Time"] * 6),
            row("X0", [f"{x0:.16E}"] * 6),
            row("Delta_X", [f"{STEP_S:.12E}"] * 6),
            ["***End_of_Header***"],
            [*row("X_Value", names, ("X_Value",) * own_time), "Comment"],
            *(
                row("" if x_columns == "No" else f"{stamp:.10f}", values, (f"{stamp:.10f}",) * own_time)
                for stamp, values in zip(stamps, part[:, 1:].tolist(), strict=True)
            ),
            delimiter="\t",
        )
    return content


def yokogawa(rows, with_time=True, blocks=1):
    settings = {
        "BlockNumber": blocks,
        "SampleRate": 5 * RATE_HZ,
        "HResolution": STEP_S,
        "HOffset": 0,
        "HUnit": '"s  "',
    }
    head = [['"Model Name"', '"DL950"'], ['"TraceName"', *SCOPE], ['"VUnit"', *UNITS]]
    head += [[f'"{key}"  ', *[value] * 6] for key, value in settings.items()]
    head += [['"Time"', *['"08:15:01.25"'] * 6], []]
    return text(*head, *([f"{row[0]:.10e}" * with_time, *row[1:], ""] for row in kilo(rows).tolist()))


def tektronix_blocks(rows):
    def blocks(key, values):
        return [cell for value in values for cell in (key, value, "")]

    labels = ["Va", "Vb", "Vc", "Ia", "Ib", "Ic"]
    head = [
        ["Model", "MSO58"],
        blocks("Channel", SCOPE),
        blocks("Label", labels),
        blocks("Horizontal Units", "ssssss"),
    ]
    return text(*head, blocks("Vertical Units", UNITS), [], ["TIME", *SCOPE], data=kilo(rows))


def tektronix_five_columns(rows, numbers=range(1, 7), point_format="Y"):
    lines = [[] for _ in rows]
    for number in numbers:
        settings = [
            ("Record Length", len(rows)),
            ("Sample Interval", STEP_S),
            ("", ""),
            ("Source", f"CH{number}"),
        ]
        settings += [("Vertical Units", UNITS[number - 1]), ("Pt Fmt", point_format), *[("", "")] * len(rows)]
        for line, setting, row in zip(lines, settings, kilo(rows).tolist(), strict=False):
            line += [*setting, "", row[0], row[number], ""]
    return text(*lines)


def powerfactory(rows, variables):
    between = (rows[:, 1:4] - rows[:, [2, 3, 1]]) / (RATING.peak_voltage_v * 3**0.5)
    names = ["b:tnow in s", *(template.format(phase) for template in variables for phase in "ABC")]
    data = np.column_stack([rows[:, 0], between, rows[:, 4:] / 1e3])
    return text(["All calculations", *["Bus 2"] * 3, *["Line 1-2"] * 3], names, data=data, delimiter=";")


def infiniium(rows, with_time=True):
    settings = {"Revision": 0, "Start": 0, "Points": len(rows), "XInc": STEP_S, "XOrg": 0, "XUnits": "Second"}
    head = [["", *SCOPE], *([f"{key}:", *[value] * 6] for key, value in settings.items())]
    head += [["YUnits:", *UNITS], ["Time:", *["08:15:01"] * 6], ["Data:", ""]]
    return text(*head, *([f"{row[0]:.10e}" * with_time, *row[1:]] for row in kilo(rows).tolist()))


def infiniium_pairs(rows):
    head = [["", *SCOPE], ["XInc:", *[STEP_S] * 6], ["Units:", *["Second"] * 6], ["Units:", *UNITS]]
    head += [[cell for name in SCOPE for cell in (f"Time Tags ({name})", name)]]
    return text(*head, data=kilo(rows)[:, [k for channel in range(1, 7) for k in (0, channel)]])


def peak_pairs(rows):
    return np.repeat(rows, 2, axis=0) + np.tile([[0] + [-3] * 6, [0] + [3] * 6], (len(rows), 1))


_IN_UNITS = ["in s", *(f"{name} in {unit}" for name, unit in zip(SCOPE, UNITS, strict=True))]
_SIGLENT_UNITS = " ".join(f"{name}:{unit}" for name, unit in zip(SCOPE, UNITS, strict=True))
_MODULES = [f"U{module}-{number}" for module in "12" for number in "123"]

# By the name that `inspect` gives and the kind: the file's content, and the --map that it needs.
LAYOUTS = {
    "LabVIEW: one time column": (lvm, {}),
    "LabVIEW: no time column": (lambda rows: lvm(rows, "No"), {}),
    "LabVIEW: a time column for each channel": (lambda rows: lvm(rows, "Multi"), {}),
    "LabVIEW: time restarts in each segment": (lambda rows: lvm(rows, restart=True), {}),
    "LabVIEW: only the time of day moves": (lambda rows: lvm(rows, "No", restart=True), {}),
    "Yokogawa: with time": (yokogawa, BY_CHANNEL),
    "Yokogawa: no time, saved with fewer points": (lambda rows: yokogawa(rows, False), BY_CHANNEL),
    "Tektronix: blocks of settings, with labels": (tektronix_blocks, {}),
    "Tektronix: five columns": (tektronix_five_columns, BY_CHANNEL),
    "Keysight: InfiniiVision": (
        lambda rows: text(["x-axis", *"123456"], ["second", *["Volt"] * 3, *["Ampere"] * 3], data=rows),
        {"v": "1,2,3", "i": "4,5,6"},
    ),
    "Keysight: Infiniium": (infiniium, BY_CHANNEL),
    "Keysight: Infiniium with no time column": (lambda rows: infiniium(rows, False), BY_CHANNEL),
    "Keysight: Infiniium with a time for each channel": (infiniium_pairs, BY_CHANNEL),
    "Rigol: settings over the data": (
        lambda rows: text(
            ["Sampling Frequency (Hz)=", 5e8],
            ["Channel Data", *SCOPE],
            ["Pos (V) = ", *range(6)],
            ["Time (s)", *(f"Voltage ({unit})" for unit in UNITS)],
            data=kilo(rows),
        ),
        BY_CHANNEL,
    ),
    "Rigol: the clock in the row of names": (
        lambda rows: text(
            ["CH1V", "CH2V", "CH3V", "CH4A", "CH5A", "CH6A", "t0 =0.0e+00", f" tInc = {STEP_S}"],
            data=rows[:, 1:],
        ),
        BY_CHANNEL,
    ),
    "Siglent: units among the settings": (
        lambda rows: text(
            ["Record Length", f"Analog:{len(rows)}"],
            ["Vertical Units", _SIGLENT_UNITS],
            ["Horizontal Units", "us"],
            ["Source", *SCOPE],
            ["Second", *["Value"] * 6],
            data=kilo(rows),
        ),
        BY_CHANNEL,
    ),
    "Rohde & Schwarz: units in the names": (lambda rows: text(_IN_UNITS, data=kilo(rows)), BY_CHANNEL),
    "Rohde & Schwarz: peak detect": (lambda rows: text(_IN_UNITS, data=kilo(peak_pairs(rows))), BY_CHANNEL),
    "Rohde & Schwarz: handheld": (
        lambda rows: text(
            ["Model", "RTH1004"],
            ["Vertical Unit", *UNITS],
            [""] * 7,
            ["TIME", *SCOPE],
            data=kilo(rows),
            delimiter=";",
        ),
        BY_CHANNEL,
    ),
    "Hioki: comments as labels": (
        lambda rows: text(
            ["File name", "WAVE0001.CSV", "V 1.00"],
            ["Title comment", ""],
            ["CH", *_MODULES],
            ["Comment", "Ua", "Ub", "Uc", "Ia", "Ib", "Ic"],
            ["Ratio", *["1.0E+00"] * 6],
            ["Time", *(f"{name}[{unit}]" for name, unit in zip(_MODULES, UNITS, strict=True))],
            data=kilo(rows),
        ),
        {},
    ),
    "Hioki: older recorders": (
        lambda rows: text(["VERT_UNITS", "S", *UNITS], ["SIGNAL", "TIME", *SCOPE], ["DATA"], data=kilo(rows)),
        BY_CHANNEL,
    ),
    "LTspice: nodes": (
        lambda rows: text(
            ["time", "V(pcc_a)", "V(pcc_b)", "V(pcc_c)", "I(La)", "I(Lb)", "I(Lc)"], data=rows, delimiter="\t"
        ),
        {},
    ),
    "PowerFactory: variables": (
        lambda rows: powerfactory(rows, ("m:ul:{} in p.u.", "m:I:bus1:{} in kA")),
        {},
    ),
    "PowerFactory: descriptions": (
        lambda rows: powerfactory(rows, ("Line-Line Voltage {} in p.u.", "Phase Current {} in kA")),
        {},
    ),
}
