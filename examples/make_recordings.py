"""Writes three files to try `gridbench analyze` and `gridbench step` on, into the folder `recordings`.

The device is an ideal voltage source behind an impedance: 100 kVA, 400 V, 50 Hz, at half load. The scans are
saved as a power analyser with German settings would save them, and the step as an oscilloscope would.
"""

from pathlib import Path

import numpy as np

F0_HZ, PEAK_V, PEAK_A, CURRENT_PU = 50, 326.6, 204.1, 0.5
DEVICE_PU = 0.04 + 0.2j
TEST_IMPEDANCE_PU = (1 + 6j) / abs(1 + 6j) / 3  # SCR 3, X/R 6
TONES_HZ = [2, 3, 4, 5, 6, 7, 9, 11, 13, 16, 19, 23, 27, 32]
noise = np.random.default_rng(1)


def phases(time_s, vector_pu, peak):
    turns = np.exp(2j * np.pi * (F0_HZ * time_s[:, None] - np.arange(3) / 3))
    return (peak * ((vector_pu[:, None] * turns).real + noise.normal(0, 2e-4, turns.shape))).T


def write_scan(path, axis):
    """Tones on the voltage's magnitude (axis 1) or phase (axis j)."""
    time_s = np.arange(8000) / 2000
    voltage, current = np.full(8000, 1 + 0j), np.full(8000, CURRENT_PU + 0j)
    for order, tone_hz in enumerate(TONES_HZ):
        for sign in (1, -1):
            vector = axis * 0.001 * np.exp(1j * sign * (2 * np.pi * tone_hz * time_s + order**2))
            voltage += vector
            current -= vector / complex(DEVICE_PU.real, DEVICE_PU.imag * (1 + sign * tone_hz / F0_HZ))
    rows = np.transpose([1000 * time_s, *phases(time_s, voltage, PEAK_V), *phases(time_s, current, PEAK_A)])
    lines = [";".join(f"{value:.4f}".replace(".", ",") for value in row) for row in rows]
    header = ["Inverter 7, bay 2", "", "Zeit;UL1;UL2;UL3;IL1;IL2;IL3", "ms;V;V;V;A;A;A"]
    path.write_text("\n".join(header + lines) + "\n", encoding="utf-8-sig")


def write_step(path):
    """The source behind the test impedance jumps by -10 degrees. The probes are 200:1 and 100 A/V."""
    time_s = np.arange(-2000, 3000) / 10_000
    jump = (np.exp(-1j * np.radians(10)) - 1) * (time_s >= 0)
    loop_pu = DEVICE_PU + TEST_IMPEDANCE_PU
    decay = np.exp(-loop_pu / loop_pu.imag * 2 * np.pi * F0_HZ * np.maximum(time_s, 0))
    va, vb, vc = phases(time_s, 1 + jump, PEAK_V / 200)
    before_pu = 0.487 + 0.08j  # gives P = 0.5 and Q = 0 at the terminals
    ia, _, ic = phases(time_s, before_pu - jump / loop_pu * (1 - decay), PEAK_A / 100)
    rows = np.transpose([time_s, va - vb, vb - vc, ia, ic])
    np.savetxt(path, rows, "%.5e", ",", header="X,CH1,CH2,CH3,CH4\nSecond,Volt,Volt,Volt,Volt", comments="")


folder = Path("recordings")
folder.mkdir(exist_ok=True)
write_scan(folder / "magnitude.csv", 1)
write_scan(folder / "phase.csv", 1j)
write_step(folder / "step.csv")
print(f"Wrote magnitude.csv, phase.csv and step.csv to {folder}")
