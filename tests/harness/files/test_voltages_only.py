"""A file with no currents, for a playback."""

import numpy as np
import pytest

from harness import InputError, Playback, read_recording

TIME_S = np.arange(640) / 6400
PHASES_PU = np.cos(2 * np.pi * (50 * TIME_S[:, None] - np.arange(3) / 3))
PHASES_V = PHASES_PU * 400 * np.sqrt(2 / 3)


@pytest.mark.parametrize(
    ("header", "columns"), [("time,va,vb,vc", PHASES_V), ("time,vab,vbc", -np.diff(PHASES_V))]
)
def test_voltages_alone_can_be_played_but_not_judged(tmp_path, header, columns):
    path = tmp_path / "fault.csv"
    np.savetxt(path, np.column_stack([TIME_S, columns]), delimiter=",", header=header, comments="")
    playback = Playback.of(read_recording(path, voltages_only=True), v_base_v=400, f0_hz=50)
    assert playback.phases_pu == pytest.approx(PHASES_PU, abs=2e-3)
    with pytest.raises(InputError, match="currents"):
        read_recording(path)
