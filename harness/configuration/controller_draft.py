"""Writes the first device file for a controller, with every guess marked."""

from collections.abc import Iterator

import tomli_w

from analysis.rating import Rating
from controllers.sampled.description import ControllerPort, Description, Value
from controllers.sampled.guesses import guess_inputs, guess_outputs, guess_plant
from controllers.sampled.signals import ON_DC_LINK

_USUAL_STAGE = {"xf_pu": 0.15, "rf_pu": 0.01}
_USUAL_SAMPLE_TIME_S = 100e-6
# Of the rated voltage, which leaves room for about 1.2 pu.
_USUAL_DC_RATIO = 2.0


def _line(key: str, value: Value, remark: str = "") -> str:
    pair = tomli_w.dumps({key: float(f"{value:.12g}") if isinstance(value, float) else value}).strip()
    return f"{pair}  # {remark}" if remark else pair


def _about(port: ControllerPort | None) -> str:
    facts = [port.about, port.unit, f"width {port.width}" * (port.width > 1)] if port else []
    return f" ({', '.join(filter(None, facts))})" if any(facts) else ""


def draft(description: Description, file: str) -> str:
    """`file` is the controller's path from the device file's folder."""
    return "\n".join(_lines(description, file)) + "\n"


def _lines(description: Description, file: str) -> Iterator[str]:
    inputs, outputs, plant = guess_inputs(description), guess_outputs(description), guess_plant(description)
    plant |= {key: (value, "") for key, value in _USUAL_STAGE.items() if key not in plant}
    if any((mapped or "").startswith(ON_DC_LINK) for mapped in (*inputs.values(), *outputs.values())):
        plant.setdefault("dc_voltage_v", (_USUAL_DC_RATIO * plant["v_base_v"][0], ""))
    guessed = {
        key: _line(key, float(f"{value:.6g}"), f"GUESS, from its parameter {origin}" if origin else "GUESS")
        for key, (value, origin) in plant.items()
    }
    yield "# Check every line that is marked GUESS. The manual's page on controllers has all the keys."
    yield _line("description", f"{description.name} {description.version}".strip())
    yield _line("model", "controller")
    yield "\n[rating]"
    yield from (guessed.pop(key) for key in Rating.model_fields)
    yield "\n[power_stage]  # per unit: bridge, xf, capacitor, xc, terminals"
    yield from guessed.values()
    yield _line("delay_samples", 1, "GUESS")
    yield "\n[controller]"
    yield _line("file", file)
    if not description.sample_time_s:
        yield _line("sample_time_s", _USUAL_SAMPLE_TIME_S, "GUESS: it states none")

    ports = {port.name: port for port in description.inputs}
    yield "\n[controller.inputs]"
    for name, mapped in inputs.items():
        remark = "GUESS" if mapped else "NO GUESS: give it a signal, or a constant"
        yield _line(name, mapped or 0.0, remark + _about(ports.get(name)))
    ports = {port.name: port for port in description.outputs}
    yield "\n[controller.outputs]  # Those with no mapping are recorded."
    yield from (_line(name, mapped, "GUESS" + _about(ports.get(name))) for name, mapped in outputs.items())
    if not outputs:
        yield '# NO GUESS: map the order for the bridge, as in E = "e kV" or y = ["m", "record"]'

    yield "\n[controller.parameters]  # These are its defaults. To change one, take the # away."
    for each in description.parameters:
        if each.default is None:
            yield _line(each.name, 0.0, "NO GUESS: it has no default")
        else:
            yield "# " + _line(each.name, each.default, ", ".join(filter(None, (each.about, each.unit))))
