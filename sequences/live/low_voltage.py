"""The check of the amplifier and the voltage sensors, at a voltage that can do no harm."""

import cmath
import math

import numpy as np

from analysis.stimuli.stimulus import Stimulus
from instruments.errors import BenchFault
from sequences.live.breaker import close_breaker
from sequences.live.session import Session
from sequences.live.shutdown import DEAD_VOLTAGE_PU
from sequences.live.wiring import common_phasor

# Low enough that a gain ten times too high stays within the rating.
CHECK_VOLTAGE_PU = 0.1
GAIN_TOLERANCE = 0.05
# Beyond the measured delay. It admits a transformer's 30 degrees, and no other phase or polarity.
LAG_TOLERANCE_DEG = 45.0
# The nearest multiple of 60 degrees tells what is wrong.
LAG_CAUSES = {
    60: "the amplifier's polarity, and which phase each output and each sensor is on",
    120: "which phase each output and each sensor is on",
    180: "the amplifier's polarity",
}
# An output's own clock is compared with the inputs' for this long, before any current can turn the voltage.
CLOCK_COMPARISON_S = 1.0
VOLTAGES = ("va", "vb", "vc")


def check_at_low_voltage(session: Session) -> float:
    """With the contactor open. Returns the measured voltage over the commanded one."""
    bench = session.bench
    stray_pu = np.abs(session.measure().voltages)
    if stray_pu.max() > DEAD_VOLTAGE_PU:
        raise BenchFault(
            f"{VOLTAGES[stray_pu.argmax()]} reads {stray_pu.max():.2f} pu with the source off: check that "
            "sensor, and that nothing else feeds the bench"
        )
    close_breaker(session)
    session.supervisor.switch_on("source", bench.source.set_output)
    session.supervisor.source_is_on = True
    session.verify()
    session.play_and_measure_delay(Stimulus(voltage_pu=CHECK_VOLTAGE_PU, fade_s=0.0))
    measured = session.measure()
    session.timing.follow(measured.voltage / CHECK_VOLTAGE_PU)
    voltages = measured.voltages

    with session.supervisor.working():
        metered_v = bench.source.measured_voltage_v()
    commanded_v = CHECK_VOLTAGE_PU * bench.rating.v_base_v / math.sqrt(3)
    for phase, volts in zip("abc", metered_v or (), strict=False):
        if abs(volts / commanded_v - 1) > 2 * GAIN_TOLERANCE:
            raise BenchFault(
                f"the source's own meter reads {volts:.1f} V on phase {phase}, for {commanded_v:.1f} V "
                "commanded: check the amplifier's gain and that output's wiring"
            )
    if np.abs(voltages).max() < CHECK_VOLTAGE_PU / 20:
        raise BenchFault("va, vb and vc show no voltage: check the source's amplifier mode and the sensors")
    gain = common_phasor(voltages, VOLTAGES) / CHECK_VOLTAGE_PU
    if abs(abs(gain) - 1) > GAIN_TOLERANCE:
        raise BenchFault(
            f"va, vb and vc read {abs(gain):.3g} times the commanded voltage: "
            "check the amplifier's gain and the sensors' scale"
        )
    lag_deg = -math.degrees(cmath.phase(gain))
    # Only an output that knows its starting sample has a carrier of known phase.
    if len(session.starts) == 1 and abs(lag_deg) > LAG_TOLERANCE_DEG:
        raise BenchFault(
            f"va, vb and vc lag the command by {lag_deg:.0f} degrees, beyond their measured delay of "
            f"{1e3 * session.timing.delay_s:.2f} ms: check {LAG_CAUSES[60 * round(abs(lag_deg) / 60)]}"
        )
    if session.timing.has_own_clock:
        session.wait(CLOCK_COMPARISON_S)
    return abs(gain)
