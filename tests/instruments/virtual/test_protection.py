"""A device's protection, on voltages whose rms and frequency are known."""

import numpy as np
import pytest

from analysis.errors import InputError
from harness.benches.file import load_bench
from instruments.virtual.protection import Protection, ProtectionSettings

STEP_S = 1 / 40_000
EVENT_S = 0.2


def trip_time_s(
    stages, positive=1.0, negative=0.0, offset_hz=0.0, current=1.0, lasts_s=1.0, f0_hz=60, block=97
):
    """From the start of the event. None if it rides through."""
    time_s = np.arange(0, 1.0, STEP_S)
    is_on = (
        (time_s >= EVENT_S)
        & (time_s % 0.4 < EVENT_S + lasts_s)
        & ((time_s % 0.4 >= EVENT_S) | (lasts_s >= 1))
    )
    turn = np.exp(2j * np.pi * np.cumsum(f0_hz + is_on * offset_hz) * STEP_S)
    voltage = np.where(is_on, positive * turn + negative * turn.conj(), turn)
    currents = np.where(is_on, current, 1) * turn
    protection = Protection(ProtectionSettings(**stages), STEP_S, f0_hz)
    for start in range(0, len(time_s), block):
        if protection.trips(voltage[start : start + block], currents[start : start + block]):
            return (start + block) * STEP_S - EVENT_S
    return None


@pytest.mark.parametrize("f0_hz", [50, 60])
@pytest.mark.parametrize(
    ("key", "level", "outside", "inside", "measuring_cycles"),
    [
        ("under_voltage", {"pu": 0.5}, {"positive": 0.49}, {"positive": 0.51}, 2),
        ("over_voltage", {"pu": 1.2}, {"positive": 1.21}, {"positive": 1.19}, 2),
        # Between b and c, the line voltage is V+ less V-.
        ("under_voltage", {"pu": 0.5}, {"negative": 0.51}, {"negative": 0.49}, 2),
        ("under_frequency", {"by_hz": 2}, {"offset_hz": -2.1}, {"offset_hz": 3}, 4),
        ("over_frequency", {"by_hz": 2}, {"offset_hz": 2.1}, {"offset_hz": 1.9, "negative": 0.2}, 4),
        ("over_frequency", {"by_hz": 2}, {"offset_hz": 5}, {"offset_hz": 5, "positive": 0.1}, 4),
        ("over_current", {"pu": 1.5}, {"current": 1.51}, {"current": 1.49}, 0.2),
    ],
)
def test_a_stage_trips_past_its_level_after_its_time(f0_hz, key, level, outside, inside, measuring_cycles):
    stages = {key: [level | {"after_s": 0.3}]}
    assert 0.3 <= trip_time_s(stages, f0_hz=f0_hz, **outside) <= 0.3 + measuring_cycles / f0_hz
    assert trip_time_s(stages, f0_hz=f0_hz, **inside) is None


@pytest.mark.parametrize("block", [97, 4000])
def test_two_short_dips_do_not_add_up_and_the_quickest_stage_decides(block):
    slow, quick = {"pu": 0.8, "after_s": 0.2}, {"pu": 0.3, "after_s": 0.05}
    assert trip_time_s({"under_voltage": [slow, quick]}, positive=0.5, lasts_s=0.15, block=block) is None
    assert trip_time_s({"under_voltage": [slow, quick]}, positive=0.2, lasts_s=0.15, block=block) < 0.11


def test_any_device_file_brings_its_protection_to_the_bench(tmp_path):
    device = tmp_path / "touchy.toml"
    text = 'model = "gfl"\n[protection]\nunder_frequency = [{ by_hz = 1.5, after_s = 0.1 }]'
    device.write_text(text, encoding="utf-8")
    assert load_bench("virtual", str(device)).simulation.protection.under_frequency[0].by_hz == 1.5
    device.write_text(text.replace("1.5", "58.5"), encoding="utf-8")
    with pytest.raises(InputError, match="by_hz"):
        load_bench("virtual", str(device))
