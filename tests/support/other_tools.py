"""A capture with a known answer, and writers that save it as other tools do."""

import gzip
import struct

import h5py
import numpy as np
import scipy.io

from analysis.rating import Rating

RATING = Rating(f0_hz=60, s_base_va=250e3, v_base_v=480)
BASES = ("--f0", 60, "--s-base", 250e3, "--v-base", 480)
NAMES = ("t", "va", "vb", "vc", "ia", "ib", "ic")
RATE_HZ = 1200
TONES_HZ = np.array([2.0, 3, 5, 7, 10, 13, 17, 22])
# The device: an ideal source behind this impedance, at V = 1, P = 1, Q = 0.
R_PU, X_PU = 0.05, 0.3


def source_behind_impedance(time_s, experiment, tones_hz=TONES_HZ):
    """Rows of NAMES. Each tone is two turning vectors, whose currents follow from Ohm's law."""
    voltage, current = np.ones(len(time_s), complex), np.ones(len(time_s), complex)
    axis = 1 if experiment == "magnitude" else 1j
    for order, tone_hz in enumerate(tones_hz):
        for sign in (1, -1):
            vector = axis * 0.001 * np.exp(1j * sign * (2 * np.pi * tone_hz * time_s + order**2))
            voltage += vector
            current -= vector / complex(R_PU, X_PU * (1 + sign * tone_hz / 60))
    return _as_rows(time_s, voltage, current)


def phase_jump(degrees):
    """The grid's phase jumps at 0.15 s, from half load."""
    time_s, impedance = np.arange(4000) / 10_000, complex(R_PU, X_PU)
    jump = (np.exp(1j * np.radians(degrees)) - 1) * (time_s >= 0.15)
    decay = np.exp(-impedance / X_PU * 2 * np.pi * 60 * np.maximum(time_s - 0.15, 0))
    return _as_rows(time_s, 1 + jump, 0.5 - jump / impedance * (1 - decay))


def _as_rows(time_s, voltage, current):
    turns = np.exp(1j * (2 * np.pi * 60 * time_s[:, None] + 0.4 - 2 * np.pi / 3 * np.arange(3)))
    volts, amperes = (
        (voltage[:, None] * turns).real * 391.918359,
        (current[:, None] * turns).real * 425.258636,
    )
    return np.column_stack([time_s, volts, amperes])


def capture(experiment="phase", duration_s=3.0, tones_hz=TONES_HZ):
    return source_behind_impedance(np.arange(round(duration_s * RATE_HZ)) / RATE_HZ, experiment, tones_hz)


def true_impedance_pu(frequency_hz):
    diagonal = R_PU + 1j * np.asarray(frequency_hz) / 60 * X_PU
    return np.array([[[z, -X_PU], [X_PU, z]] for z in diagonal])


def true_jacobian(frequency_hz):
    """From P = vd id + vq iq and Q = vq id - vd iq, with id = 1."""
    return np.eye(2) + np.array([[-1], [1]]) * np.linalg.inv(true_impedance_pu(frequency_hz))


def jacobian_of(result):
    """From the JSON of `analyze`."""
    elements = [np.array(result["jacobian"][name]) @ [1, 1j] for name in ("P/V", "P/theta", "Q/V", "Q/theta")]
    return np.transpose(elements).reshape(-1, 2, 2)


def worst_error(jacobian, reference):
    return np.max(np.linalg.norm(jacobian - reference, axis=(1, 2)) / np.linalg.norm(reference, axis=(1, 2)))


def as_text(rows, names=NAMES, delimiter=",", digits="%.9g"):
    template = delimiter.join([digits] * rows.shape[1] if isinstance(digits, str) else digits)
    return "\n".join([delimiter.join(names), *(template % tuple(row) for row in rows), ""])


def write_csv(stem, rows, names=NAMES, suffix=".csv", **style):
    path = stem.with_suffix(suffix)
    content = as_text(rows, names, **style).encode()
    path.write_bytes(gzip.compress(content, 1) if suffix.endswith(".gz") else content)
    return path


def write_comtrade(
    stem, rows, kind="BINARY", rate_hz=None, ratio=1, suffixes=(".cfg", ".dat"), skew_us=("",) * 6
):
    """With `rate_hz` zero, only the stamps give time. With a `ratio`, the values are secondary ones."""
    rate_hz = round((len(rows) - 1) / (rows[-1, 0] - rows[0, 0]), 6) if rate_hz is None else rate_hz
    top = {"ASCII": 99998, "BINARY": 32767, "BINARY32": 2**31 - 1, "FLOAT32": 1}[kind]
    values = rows[:, 1:] / [1e3, 1e3, 1e3, 1, 1, 1] / ratio
    # Negative gains and offsets occur in real records.
    offsets = 0.01 * np.abs(values).max(axis=0)
    gains = -np.abs(values - offsets).max(axis=0) / top
    raw = (values - offsets) / gains
    raw = raw if kind == "FLOAT32" else np.rint(raw).astype(int)
    lines = ["Prüffeld,Recorder 7,2013", "7,6A,1D"]
    for k, name in enumerate(("UL1", "UL2", "UL3", "IL1", "IL2", "IL3")):
        unit, side = "kV" if k < 3 else "A", "P" if ratio == 1 else "S"
        scaling = f"{gains[k]:.12e},{offsets[k]:.12e},{skew_us[k]},{-top},{top}"
        lines.append(f"{k + 1},{name},,,{unit},{scaling},{ratio},1,{side}")
    date = "17/02/2021,17:37:12.000000"
    lines += ["1,Trip,,,0", "60", "1", f"{rate_hz},{len(rows)}", date, date, kind, "0.1", "0,0", "0,0", ""]
    stamps = np.rint((rows[:, 0] - rows[0, 0]) * 1e7).astype(int)
    records = [(n + 1, stamp, *row, 0) for n, (stamp, row) in enumerate(zip(stamps, raw, strict=True))]
    if kind == "ASCII":
        data = "".join(",".join(map(str, record)) + "\r\n" for record in records).encode() + b"\x1a"
    else:
        layout = struct.Struct("<II6" + {"BINARY": "h", "BINARY32": "i", "FLOAT32": "f"}[kind] + "H")
        data = b"".join(layout.pack(*record) for record in records)
    config = "\r\n".join(lines).encode("latin-1")
    if len(suffixes) == 1:
        heading = f"--- file type: HDR ---\r\n--- file type: DAT {kind}: {len(data)} ---\r\n".encode()
        config = b"--- file type: CFG ---\r\n" + config + heading + data
    else:
        stem.with_suffix(suffixes[1]).write_bytes(data)
    stem.with_suffix(suffixes[0]).write_bytes(config)
    return stem.with_suffix(suffixes[0])


def write_pscad(stem, rows, units=("kV", "kA")):
    """The voltages end the first file and the currents straddle it, among channels whose names repeat."""
    names = ["P", "Q", "P", "Q", "Vrms"] + [f"{name}:{phase}" for name in ("Vpcc", "Ipcc") for phase in "123"]
    with stem.with_suffix(".inf").open("w", encoding="ascii") as index:
        for k, name in enumerate(names):
            unit = {"Vp": units[0], "Ip": units[1]}.get(name[:2], "pu")
            print(
                f'PGB({k + 1})  Output  Desc="{name}" Group="G{k // 2}" Max=2 Min=-2  Units="{unit}"',
                file=index,
            )
    values = np.column_stack([np.ones((len(rows), 5)), rows[:, 1:] / 1e3])
    for number, part in enumerate((values[:, :10], values[:, 10:]), 1):
        with stem.with_name(f"{stem.name}_{number:02}.out").open("w", encoding="ascii") as out:
            np.savetxt(out, np.column_stack([rows[:, 0], part]), "%21.13E", header=" " * 40, comments="")
    return stem.with_suffix(".inf")


def write_tdms(stem, rows):
    """In two segments, with the clock in the properties, beside a slow channel."""
    from nptdms import ChannelObject, TdmsWriter

    clock = {"wf_increment": (rows[-1, 0] - rows[0, 0]) / (len(rows) - 1), "wf_start_offset": rows[0, 0]}
    with TdmsWriter(stem.with_suffix(".tdms")) as writer:
        for half in np.array_split(rows, 2):
            channels = [
                ChannelObject(
                    "Rig",
                    name,
                    half[:, k].astype("f4"),
                    clock | {"unit_string": "Volts" if k < 4 else "Amps"},
                )
                for k, name in enumerate(NAMES)
                if k
            ]
            writer.write_segment([*channels, ChannelObject("Rig", "Heat sink", np.array([40.0, 41.0]))])
    return stem.with_suffix(".tdms")


def write_mat(stem, variables, **options):
    scipy.io.savemat(stem.with_suffix(".mat"), variables, **options)
    return stem.with_suffix(".mat")


def write_mat73(stem, variables):
    """HDF5 behind a 512-byte header, with arrays transposed. A list of dicts is an array of structures."""

    def store(group, name, value):
        if isinstance(value, dict):
            for key, item in value.items():
                store(group.require_group(name), key, item)
        elif isinstance(value, list):
            for key in value[0]:
                hidden = group.file.require_group("#refs#")
                refs = [[store(hidden, str(len(hidden)), element[key]).ref] for element in value]
                group.require_group(name).create_dataset(key, data=refs, dtype=h5py.ref_dtype)
        else:
            is_text = isinstance(value, str)
            data = np.array([ord(letter) for letter in value], "u2") if is_text else np.asarray(value, float)
            group.create_dataset(name, data=np.atleast_2d(data).T, compression="gzip")
            group[name].attrs["MATLAB_class"] = np.bytes_("char" if is_text else "double")
        return group[name]

    path = stem.with_suffix(".mat")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def simulink_structure(rows):
    signals = [{"values": rows[:, 1:4], "label": "Vabc"}, {"values": rows[:, 4:], "label": "Iabc"}]
    return {"ScopeData": {"time": rows[:, :1], "signals": signals}}


def write_capture(stem, rows):
    from harness.storage.capture_file import FORMAT, FORMAT_VERSION, CaptureWriter

    attributes = {"format": FORMAT, "format_version": FORMAT_VERSION, "start_s": 0.0}
    attributes |= {"labels": "{}", "provenance": "{}", "channels": ["va", "vb", "vc", "ia", "ib", "ic"]}
    attributes |= {"sample_rate_hz": round(1 / (rows[1, 0] - rows[0, 0]), 6), "scale": np.full(6, 100.0)}
    attributes |= {"skew_s": np.zeros(6), "full_scale": np.full(6, 10.0)}
    writer = CaptureWriter(stem.with_suffix(".h5"), len(rows), 6, attributes)
    writer.append(rows[:, 1:] / 100)
    writer.close()
    return writer.path


WRITERS = {
    "CSV": write_csv,
    "CSV.gz": lambda stem, rows: write_csv(stem, rows, suffix=".csv.gz"),
    "TSV": lambda stem, rows: write_csv(stem, rows, suffix=".tsv", delimiter="\t"),
    "COMTRADE ASCII": lambda stem, rows: write_comtrade(stem, rows, "ASCII", suffixes=(".CFG", ".DAT")),
    "COMTRADE 16-bit": lambda stem, rows: write_comtrade(stem, rows, ratio=400),
    "COMTRADE 32-bit, stamps only": lambda stem, rows: write_comtrade(stem, rows, "BINARY32", rate_hz=0),
    "COMTRADE float, one file": lambda stem, rows: write_comtrade(stem, rows, "FLOAT32", suffixes=(".cff",)),
    "TDMS": write_tdms,
    "MATLAB vectors": lambda stem, rows: write_mat(
        stem, dict(zip(NAMES, rows.T, strict=True)), do_compression=True
    ),
    "MATLAB from Simulink": lambda stem, rows: write_mat(stem, simulink_structure(rows)),
    "MATLAB v7.3 vectors": lambda stem, rows: write_mat73(stem, dict(zip(NAMES, rows.T, strict=True))),
    "MATLAB v7.3 from Simulink": lambda stem, rows: write_mat73(stem, simulink_structure(rows)),
    "PSCAD": write_pscad,
    "HDF5": write_capture,
}
