"""A device on a grid, or a network, by name: its modes and what explains the critical one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from analysis.arrays import Complexes
from analysis.errors import InputError
from analysis.stability.modes import Mode, Modes, find_modes, most_critical, sensitivities
from analysis.stability.sweep import Critical, Region, RootLocus
from analysis.stability.system import System
from controllers.linear.network import Network
from controllers.linear.on_grid import OnGrid
from controllers.model import Model
from harness.configuration import builtin, toml_file
from harness.configuration.device_file import load_equations
from harness.stability import FORMAT_VERSION
from harness.stability.network_file import is_case, load_network
from harness.storage.json_text import CONVENTIONS

# In a larger system the JSON leaves out the states that take no real part.
_ALL_STATES_UP_TO = 60
_LEAST_SHARE = 1e-3


def load_system(name_or_path: str | Path, device: str | None = None) -> System:
    """A device comes on a stiff source until `scr` is set. `device` is for a bare MATPOWER case."""
    path, name = Path(name_or_path), str(name_or_path).strip().lower()
    built_in = [*builtin.names("devices"), *builtin.names("networks")]
    if name not in built_in:
        if not path.exists():
            raise InputError(
                f"{path}: no such file, and not a built-in. {toml_file.suggestion(name, built_in)}"
            )
        if is_case(path):
            return load_network(path, device) if device else load_network(path)
    if device:
        raise InputError(f"--device is for a bare MATPOWER case, and {name_or_path} names its own")
    if name in built_in:
        is_network = name in builtin.names("networks")
    else:
        is_network = path.suffix.lower() != ".py" and bool(
            {"case", "inverters"} & set(map(str.lower, toml_file.read_table(path)))
        )
    if is_network:
        return load_network(name_or_path)
    found = load_equations(name_or_path)
    return OnGrid(found) if isinstance(found, Model) else found


@dataclass(frozen=True, eq=False)
class ModalStudy:
    """`near_hz` picks the mode to explain. Otherwise it is the critical one."""

    system: System
    near_hz: float | None = None

    @cached_property
    def found(self) -> Modes:
        return find_modes(self.system)

    @property
    def stable(self) -> bool:
        return self.found.stable

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """Without the stable resonances of a network's lines, which are many and always lightly damped."""
        if not isinstance(network := self.system, Network):
            return self.found.modes
        return tuple(
            m for m in self.found.modes if not m.decays or sum(network.participation(m).values()) > 0.5
        )

    @cached_property
    def focus(self) -> Mode:
        if (near_hz := self.near_hz) is not None:
            return min(self.found.modes, key=lambda mode: abs(mode.frequency_hz - near_hz))
        return most_critical(self.modes)

    @cached_property
    def sensitivities(self) -> dict[str, Complexes]:
        """In a network, for the inverter with most part in the mode in focus, and the one that is stepped."""
        names = list(self.system.values)
        if isinstance(self.system, Network):
            shares = self.system.participation(self.focus)
            owners = max(shares, key=lambda name: shares[name]), self.system.stepped.name
            names = [name for name in names if name.partition(".")[0] in owners]
        return sensitivities(self.system, self.found, names)

    def levers(self) -> list[tuple[str, complex]]:
        """How far 1 % more of each parameter moves the mode in focus, in 1/s, the strongest first."""
        place = self.found.modes.index(self.focus)
        shifts = [(name, complex(values[place]) / 100) for name, values in self.sensitivities.items()]
        return sorted(shifts, key=lambda item: -abs(item[1].real))

    @property
    def headline(self) -> str:
        poor = sum(mode.poorly_damped for mode in self.modes)
        state = "Stable" if self.stable else "Unstable"
        flag = f", with {poor} mode{'s' * (poor > 1)} under 10 % damping" if poor and self.stable else ""
        return f"{state}: {self.system.name}{flag}"

    def facts(self) -> list[tuple[str, str]]:
        linear = self.found.linearisation
        facts = [
            ("Critical mode" if self.near_hz is None else "Chosen mode", describe(self.focus)),
            (
                "Operating point",
                ", ".join(f"{name} {round(value, 6):z.4g}" for name, value in linear.operating_point.items()),
            ),
            ("States", f"{len(linear.states)}, at rest to {linear.residual:.0e}"),
        ]
        if isinstance(self.system, OnGrid):
            line = self.system.line
            text = f"SCR {line.scr:g}, X/R {line.x_over_r:g}" if line.series_pu else "a stiff source"
            facts.append(
                ("Grid", text + f", {100 * line.compensation:g} % compensated" * bool(line.compensation))
            )
        if isinstance(self.system, Network):
            facts.insert(1, ("Inverters in it", leaders(self.system.participation(self.focus), 5)))
            others = [mode for mode in self.found.modes if mode not in self.modes]
            poor = sum(mode.poorly_damped for mode in others)
            facts.append(
                ("Modes of lines and loads", f"{len(others)}, all stable; {poor} under 10 % damping")
            )
        return facts

    def to_dict(self) -> dict[str, Any]:
        linear, network = self.found.linearisation, self.system if isinstance(self.system, Network) else None
        modes = [mode_dict(mode) for mode in self.found.modes]
        result = {
            "format_version": FORMAT_VERSION,
            "name": self.system.name,
            "stable": self.stable,
            "modes": modes,
            "critical_mode": self.found.modes.index(self.focus),
            "states": linear.states,
            "operating_point": linear.operating_point,
            "residual": linear.residual,
            "parameters": self.system.values,
            "conventions": CONVENTIONS,
        }
        if network is None:
            for place, entry in enumerate(modes):
                entry["sensitivity"] = {name: values[place] for name, values in self.sensitivities.items()}
            return result
        for mode, entry in zip(self.found.modes, modes, strict=True):
            entry["inverters"] = network.participation(mode)
        flow = network.flow
        buses = zip(flow.case.index, flow.voltage_pu, flow.generation_pu * flow.case.base_mva, strict=True)
        result["observability"] = network.observability(self.focus)
        result["power_flow"] = [
            {"bus": bus, "v_pu": abs(v), "angle_deg": np.angle(v, deg=True), "p_mw": s.real, "q_mvar": s.imag}
            for bus, v, s in buses
        ]
        return result


def leaders(shares: Mapping[str, float], count: int = 3) -> str:
    largest = sorted(shares.items(), key=lambda item: -item[1])[:count]
    return ", ".join(f"{name} {share:.2f}" for name, share in largest if share >= 0.005)


def describe(mode: Mode) -> str:
    motion = (
        f"{mode.frequency_hz:.4g} Hz, damping {100 * mode.damping:.2f} %"
        if mode.frequency_hz
        else "no oscillation"
    )
    return f"{motion}, real part {mode.eigenvalue.real:.4g} 1/s; mostly {leaders(mode.participation)}"


def mode_dict(mode: Mode) -> dict[str, Any]:
    least = 0 if len(mode.states) <= _ALL_STATES_UP_TO else _LEAST_SHARE
    return {
        "real": mode.eigenvalue.real,
        "imag": mode.eigenvalue.imag,
        "frequency_hz": mode.frequency_hz,
        "damping": mode.damping,
        "poorly_damped": mode.poorly_damped,
        "participation": {state: share for state, share in mode.participation.items() if share >= least},
    }


def sweep_lines(sweep: RootLocus | Region) -> list[str]:
    if isinstance(sweep, Region):
        stable, missing = int(sweep.stable.sum()), int(np.isnan(sweep.rightmost).sum())
        return [
            f"{sweep.x_parameter} against {sweep.y_parameter}: {stable} points are stable, "
            f"{sweep.rightmost.size - stable - missing} unstable, and {missing} have no operating point."
        ]
    if not sweep.critical:
        span = f"{sweep.parameter} from {sweep.values[0]:g} to {sweep.values[-1]:g}"
        return [f"{span}: stable at {'every' if sweep.stable[0] else 'no'} point."]
    return [_critical_line(sweep.parameter, critical) for critical in sweep.critical]


def _critical_line(parameter: str, critical: Critical) -> str:
    where = f"{'above' if critical.stable_below else 'below'} {parameter} = {critical.value:.4g}"
    if critical.mode is None:
        return f"No operating point {where}."
    mode = critical.mode
    return f"Unstable {where}, at {mode.frequency_hz:.4g} Hz; mostly {leaders(mode.participation)}."


def sweep_dict(sweep: RootLocus | Region) -> dict[str, Any]:
    if isinstance(sweep, Region):
        return {"region": {**vars(sweep), "stable": sweep.stable}}
    critical = [
        {"value": c.value, "stable_below": c.stable_below, "mode": c.mode and mode_dict(c.mode)}
        for c in sweep.critical
    ]
    return {"sweep": {**vars(sweep), "stable": sweep.stable, "critical": critical}}
