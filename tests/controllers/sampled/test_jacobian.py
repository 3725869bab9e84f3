"""A scan of the example through each interface, against the linearisation of its own code."""

import runpy

import numpy as np
import pytest
from scipy.optimize import fsolve

from analysis.stability.system import jacobian
from harness import run_sequence
from tests.support.own_controllers import EXAMPLE, device_file
from tests.support.platforms import needs_compiler

INVERTER = runpy.run_path(str(EXAMPLE / "inverter.py"))["Inverter"]
PERIOD_S, OMEGA, CHOKE_PU, P_PU = 100e-6, 120 * np.pi, 0.01 + 0.15j, 0.5
H_S = 2.0  # not its default
AXES = np.exp(2j * np.pi * np.arange(3) / 3)
SCAN = """[[steps]]
kind = "scan"
p_pu = 0.5
lowest_hz = 2.0
highest_hz = 200.0
tones = 8
"""


def one_sample(z, v_set):
    """From (states, v, i) to (next states, order), per unit, in the frame that turns at the rated speed."""
    own = INVERTER(Sbase=1.5, Vbase=1.5**0.5, H=H_S)
    own.angle, own.speed, own.emf, own.q = z[:4]
    own.voltage, own.virtual_current, own.reference, v, i = z[4:].copy().view(complex)
    order = own.step((v / AXES).real, (i / AXES).real, 1, 1.5 * P_PU, v_set)["E"]
    vectors = np.array([own.voltage, own.virtual_current, own.reference, 2 / 3 * AXES @ order])
    return np.array([own.angle - OMEGA * PERIOD_S, own.speed, own.emf, own.q, *vectors.view(float)])


def held(s):
    """One sample of delay and one of holding, and the choke, at a complex frequency of the turning frame."""
    angle = (s + 1j * OMEGA) * PERIOD_S
    return np.exp(-angle) * -np.expm1(-angle) / angle, CHOKE_PU + CHOKE_PU.imag * s / OMEGA


def as_matrices(s):
    """Each of those as it acts on (d, q)."""
    for ahead, behind in zip(held(s), np.conj(held(-s)), strict=True):
        even, odd = (ahead + behind) / 2, (ahead - behind) / 2j
        yield np.array([[even, -odd], [odd, even]])


def linearised_admittance(frequencies_hz, q_pu):
    ports, v_set = [1, 0, P_PU, -q_pu], 1 + 0.05 * q_pu
    wanted = (1 + CHOKE_PU * complex(P_PU, -q_pu)) / held(0)[0]

    def misses(x):
        """The two integrators are at rest by the choice of v and i. They have to make the order."""
        after = one_sample(np.array([*x, *ports]), v_set)
        moves = after[:10] - x
        moves[[0, 2]] = after[10:] - [wanted.real, wanted.imag]
        return moves

    rest = fsolve(misses, [0.1, 0, 1, 0, 1, 0, 0.5, 0, 0.5, 0], xtol=1e-12)
    slopes = jacobian(lambda z: one_sample(z, v_set), np.array([*rest, *ports]))
    for s in 2j * np.pi * frequencies_hz:
        states = np.linalg.solve(np.exp(s * PERIOD_S) * np.eye(10) - slopes[:10, :10], slopes[:10, 10:])
        by_v, by_i = np.hsplit(slopes[10:, :10] @ states + slopes[10:, 10:], 2)
        hold, choke = as_matrices(s)
        yield np.linalg.solve(choke - hold @ by_i, np.eye(2) - hold @ by_v)


def worst_share(found, expected):
    return (np.linalg.norm(found - expected, axis=(1, 2)) / np.linalg.norm(expected, axis=(1, 2))).max()


@needs_compiler
def test_each_interface_gives_the_jacobian_of_the_code(tmp_path):
    pytest.importorskip("fmpy")
    (tmp_path / "scan.toml").write_text(SCAN)
    found = {}
    for kind in ("library", "fmu", "fmu3", "python"):
        device = str(device_file(tmp_path, kind, parameters={"H": H_S}))
        done = run_sequence(tmp_path / "scan.toml", bench="simulation", device=device, out=tmp_path / kind)
        (found[kind],) = done.result.responses.values()
    scan = found["library"]
    admittance_pu = np.array(list(linearised_admittance(scan.frequency_hz, scan.operating_point.q_pu)))
    expected = type(scan)(scan.f0_hz, scan.frequency_hz, admittance_pu, scan.operating_point).jacobian
    between = max(worst_share(each.jacobian, scan.jacobian) for each in found.values())
    print(
        f"between interfaces {between:.2e}, from the linearisation {worst_share(scan.jacobian, expected):.2e}"
    )
    assert between < 0.001
    assert worst_share(scan.jacobian, expected) < 0.01
