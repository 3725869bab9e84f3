"""The power stage against closed forms, with a controller that only makes a sine. All in this process."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from analysis.rating import Rating
from controllers.sampled.device import ControllerDevice, ControllerFile
from controllers.sampled.exchange import HISTORY, Exchange
from controllers.sampled.inspection import ControllerInspection
from controllers.sampled.loop import run_loop
from controllers.sampled.settings import ControllerTable, PowerStageTable
from controllers.sampled.site import SampledSite
from controllers.time_domain.fingerprint import fingerprint
from controllers.time_domain.site import ARC_S, SiteCircuit

STEP_S, OMEGA, BLOCK = 25e-6, 100 * np.pi, 4000
RATING = Rating(f0_hz=50, s_base_va=1e5, v_base_v=400)
ORDER_PU, GRID_PU = 1.05 * np.exp(0.2j), 0.1 + 0.2j
SINE = b"""
import numpy as np
class Sine:
    inputs, outputs = {"v": 3, "t": 1, "run": 1, "dc": 2}, {"e": 3, "run": 1, "dc": 2}
    def __init__(self, size=1.05):
        self.size = size
    def step(self, v, t, run, dc):
        e = self.size * np.cos(100 * np.pi * t + 0.2 - np.arange(3) * 2 * np.pi / 3)
        return {"e": e, "run": run, "dc": dc}
"""


class Bench:
    def __init__(self, tmp_path, sample_time_s=100e-6, shares=(1.0,), size=1.05, **stage):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        file = ControllerFile(folder / "sine.py", "Sine", SINE)
        dc = ["v_dc V", "i_dc A"] if "dc_voltage_v" in stage else 0
        table = ControllerTable(
            file="",
            sample_time_s=sample_time_s,
            parameters={"size": size},
            inputs={"v": "v pu", "t": "time s", "run": "run", "dc": dc},
            outputs={"e": "e pu"},
        )
        self.stage = PowerStageTable(**{"xf_pu": 0.15, "rf_pu": 0.1} | stage)
        about = ControllerInspection(file, folder).describe()
        device = ControllerDevice("sine", RATING, self.stage, table, file, about)
        self.site, self.shared = SampledSite(device, STEP_S, shares, folder), Exchange(folder, device, STEP_S)
        self.sample_time_s, self.units = sample_time_s, len(shares)

    def run(self, blocks, circuit, p_pu=0.0):
        """The last block's bus voltage, grid current and units' currents. Sample k is at k + 1 steps."""
        self.turn = np.exp(1j * OMEGA * STEP_S * np.arange(1, BLOCK + 1))
        for _ in range(blocks):
            self.shared.source[HISTORY : HISTORY + BLOCK] = self.turn
            self.monitors = self.shared.monitors[
                : self.site.advance(BLOCK, circuit, [(p_pu, 0.0)] * self.units)
            ]
        return self.shared.results[:BLOCK, : 2 + self.units].T.copy()

    def phasors(self, blocks, circuit):
        return (self.run(blocks, circuit) / self.turn).mean(axis=1)

    def bridge_pu(self):
        """The fundamental of a held order. Its time starts at the first sample after one step."""
        period_s = self.sample_time_s
        start_s = np.ceil(STEP_S / period_s - 1e-9) * period_s
        late_s = start_s + (self.stage.delay_samples + 0.5) * period_s
        return ORDER_PU * np.exp(-1j * OMEGA * late_s) * np.sinc(50 * period_s)


def by_phasors(stage, bridge_pu, grid_pu, load_pu=None, shares=(1.0,)):
    """The bus voltage and a unit's current, by Thevenin and Millman."""
    choke = complex(stage.rf_pu, stage.xf_pu)
    shunt = (1 / (stage.rd_pu + 1 / (1j * stage.bc_pu)) if stage.bc_pu else 0) + 1 / (stage.rp_pu or np.inf)
    inner_pu = bridge_pu / (1 + choke * shunt)
    own_pu = choke / (1 + choke * shunt) + complex(stage.rc_pu, stage.xc_pu)
    grid, load = (0 if z is None else 1 / (z or 1e-12) for z in (grid_pu, load_pu))
    bus_pu = (sum(shares) * inner_pu / own_pu + grid) / (sum(shares) / own_pu + grid + load)
    return bus_pu, (inner_pu - bus_pu) / own_pu


FILTERS = {
    "L": {"xc_pu": 0.05, "rc_pu": 0.01},
    "LC": {"bc_pu": 0.05, "rp_pu": 3.0},
    "LC with a damper": {"bc_pu": 0.05, "rd_pu": 0.5, "rc_pu": 0.02, "rp_pu": 20.0},
    "LCL": {"bc_pu": 0.05, "rd_pu": 0.3, "rp_pu": 20.0, "xc_pu": 0.1, "rc_pu": 0.01},
}


@pytest.mark.parametrize("name", FILTERS)
def test_each_filter_gives_its_phasors_on_each_kind_of_bus(tmp_path, name):
    bench = Bench(tmp_path, 200e-6, **FILTERS[name])
    for grid_pu, load_pu in [(GRID_PU, None), (0j, 1 + 0.3j), (0.1 + 0j, None), (None, 1 + 0.3j)]:
        bus, _, current = bench.phasors(2, SiteCircuit(grid_pu, ("running",), load_pu))
        assert (bus, current) == pytest.approx(
            by_phasors(bench.stage, bench.bridge_pu(), grid_pu, load_pu), abs=4e-4
        )


@pytest.mark.parametrize("name", FILTERS)
def test_two_units_feed_an_island(tmp_path, name):
    bench, both, load_pu = Bench(tmp_path, 200e-6, (1.0, 0.5), **FILTERS[name]), ("running",) * 2, 0.8 + 0.2j
    before = bench.run(2, SiteCircuit(GRID_PU, both, load_pu))[1, -1]
    opened = bench.run(1, SiteCircuit(None, both, load_pu))[1]
    assert opened[:100] == pytest.approx(before * np.exp(-STEP_S * np.arange(1, 101) / ARC_S), rel=1e-9)
    bus, grid, first, second = bench.phasors(1, SiteCircuit(None, both, load_pu))
    expected = by_phasors(bench.stage, bench.bridge_pu(), None, load_pu, (1.0, 0.5))
    assert (bus, first, second, grid) == pytest.approx((*expected, expected[1], 0), abs=4e-4)


@pytest.mark.parametrize(
    ("sample_time_s", "delay"), [(10e-6, 1), (1 / 7300, 0), (62.5e-6, 3), (np.pi * 1e-4, 1)]
)
def test_any_sample_time_and_delay(tmp_path, sample_time_s, delay):
    bench = Bench(tmp_path, sample_time_s, delay_samples=delay)
    bench.run(1, SiteCircuit(0j))
    assert bench.phasors(1, SiteCircuit(0j))[2] == pytest.approx(
        (bench.bridge_pu() - 1) / (0.1 + 0.15j), abs=2e-4
    )


def test_a_transient_matches_another_solver(tmp_path):
    period_s, stage = 130e-6, {"bc_pu": 0.05, "xc_pu": 0.1, "delay_samples": 0}
    bench = Bench(tmp_path, period_s, **stage)
    bench.run(1, SiteCircuit(GRID_PU, ("blocked",)))
    known = bench.site._quantities()
    current = bench.run(1, SiteCircuit(GRID_PU))[2, :200]

    def slopes(time_s, x, order_pu):
        choke, charge, out = x
        driven = 0 if order_pu is None else (order_pu - charge - 0.1 * choke) / 0.15
        return OMEGA * np.array(
            [driven, (choke - out) / 0.05, (charge - np.exp(1j * OMEGA * time_s) - 0.1 * out) / 0.3]
        )

    x, expected, times_s = [0j, known["charge0"], known["i0"]], [], 0.1 + STEP_S * np.arange(1, 201)
    for k, (start_s, end_s) in enumerate(itertools.pairwise([0.1, *period_s * np.arange(770, 812)])):
        order_pu = ORDER_PU * np.exp(1j * OMEGA * (start_s - period_s)) if k else None
        solved = solve_ivp(
            slopes, (start_s, end_s), x, args=(order_pu,), rtol=1e-10, atol=1e-12, dense_output=True
        )
        x = solved.y[:, -1]
        expected += [solved.sol(time_s)[2] for time_s in times_s if start_s < time_s <= end_s]
    assert current == pytest.approx(expected, abs=1e-7)


def test_a_blocked_bridge_carries_no_current_and_run_waits_50_ms(tmp_path):
    bench = Bench(tmp_path)
    current = bench.run(1, SiteCircuit(GRID_PU))[2]
    assert not current[: round(0.05 / STEP_S)].any()
    assert current[round(0.0505 / STEP_S)]
    assert 0.05 <= bench.monitors[bench.monitors[:, 1].argmax(), 0] < 0.052
    assert not bench.run(1, SiteCircuit(GRID_PU, ("blocked",)))[2].any()
    assert bench.phasors(1, SiteCircuit(GRID_PU, ("apart",))) == pytest.approx([1, 0, 0])


def test_a_stopped_filter_draws_its_capacitors_current(tmp_path):
    current = Bench(tmp_path, bc_pu=0.05).phasors(2, SiteCircuit(0j, ("blocked",)))[2]
    assert current == pytest.approx(-0.05j, abs=1e-6)


def bridge_fundamental(bench):
    return bench.phasors(2, SiteCircuit(0j))[2] * (0.1 + 0.15j) + 1


@pytest.mark.parametrize("modulation", ["sine", "space-vector"])
def test_the_dc_link_limits_the_voltage(tmp_path, modulation):
    dc = {"dc_voltage_v": 2 * RATING.peak_voltage_v, "modulation": modulation}
    assert abs(bridge_fundamental(Bench(tmp_path, size=100.0, **dc))) == pytest.approx(4 / np.pi, rel=2e-3)
    # A sine of 1.15 that is clipped at 1 keeps 2 / pi (asin(1 / m) m + sqrt(1 - 1 / m^2)).
    expected_pu = {"sine": 1.0863, "space-vector": 1.15}[modulation]
    assert abs(bridge_fundamental(Bench(tmp_path, size=1.15, **dc))) == pytest.approx(expected_pu, rel=5e-4)


@pytest.mark.parametrize("switching_hz", [None, 2500.0])
def test_a_switching_bridge_has_the_fundamental_of_the_averaged_one(tmp_path, switching_hz):
    bench = Bench(tmp_path, 200e-6, dc_voltage_v=700.0, bridge="switching", switching_hz=switching_hz)
    assert bridge_fundamental(bench) == pytest.approx(bench.bridge_pu(), abs=1e-3)
    ripple_pu = np.std(bench.run(1, SiteCircuit(0j))[2] / bench.turn)
    # A few hundredths of the DC voltage over f L, for any usual modulation.
    scale_pu = 700 / RATING.peak_voltage_v * OMEGA / (0.15 * (switching_hz or 5000))
    assert 0.015 < ripple_pu / scale_pu < 0.05


@pytest.mark.parametrize("bridge", ["averaged", "switching"])
def test_dead_time_takes_a_square_wave_in_step_with_the_current(tmp_path, bridge):
    bench = Bench(tmp_path, 100e-6, dc_voltage_v=700.0, bridge=bridge, dead_time_s=0.5e-6)
    made_pu = bridge_fundamental(bench)
    current_angle = np.angle((made_pu - 1) / (0.1 + 0.15j))
    lost_pu = 4 / np.pi * 0.5e-6 / 100e-6 * 700 / RATING.peak_voltage_v * np.exp(1j * current_angle)
    assert bench.bridge_pu() - made_pu == pytest.approx(lost_pu, rel=0.1)


def test_a_battery_sags_by_its_resistance(tmp_path):
    bench = Bench(tmp_path, dc_voltage_v=800.0, dc_resistance_ohm=0.3, dc_capacitance_f=0.01)
    current_pu = bench.phasors(2, SiteCircuit(0j))[2]
    power_w = (bench.bridge_pu() * current_pu.conjugate()).real * RATING.s_base_va
    volts = 400 + np.sqrt(400**2 - 0.3 * power_w)
    assert bench.monitors[-1, 2:] == pytest.approx([volts, power_w / volts], rel=1e-3)


def test_a_source_of_power_charges_the_link_with_what_is_left(tmp_path):
    bench = Bench(tmp_path, dc_voltage_v=900.0, dc_source="power", dc_capacitance_f=0.5)
    bench.run(1, SiteCircuit(0j))
    current_pu = (bench.run(1, SiteCircuit(0j), p_pu=0.3)[2] / bench.turn).mean()
    surplus_w = (0.3 - (bench.bridge_pu() * current_pu.conjugate()).real) * RATING.s_base_va
    time_s, _, volts, _ = bench.monitors.T
    assert np.polyfit(time_s, 0.5 * 0.5 * volts**2, 1)[0] == pytest.approx(surplus_w, rel=2e-3)


def test_the_loop_can_be_cached():
    """If not, every step would compile it again, and only be slow."""
    assert fingerprint(run_loop.py_func)
