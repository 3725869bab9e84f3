"""`gridbench envelope`."""

import click

from analysis.judging.envelope import envelope_of
from analysis.judging.jump_limits import JumpRequirement
from harness.cli.output import finish, json_option, table
from harness.configuration.code_file import load_code

_KEYS = ("element", "gain", "lowpass_hz", "highpass_hz", "crossover_hz", "band_hz")


@click.command()
@click.argument("code_name", metavar="CODE")
@json_option
def command(code_name: str, as_json: bool) -> None:
    """Print the envelopes that the step limits of CODE imply. CODE is a built-in or a code file."""
    code = load_code(code_name)
    checks, rows, notes = [], [], []
    for requirement in code.of_type(JumpRequirement, "scan"):
        if (envelope := envelope_of(requirement)) is None:
            why = (
                "its peak follows from the device's own reactance" if requirement.envelope else "it sets none"
            )
            notes.append(f"{requirement.title()} has no envelope: {why}.")
            continue
        setup = requirement.model_dump(include={"p_pu", "q_pu"}) | {"impedance_pu": requirement.impedance_pu}
        checks.append({key: getattr(envelope, key) for key in _KEYS} | setup)
        corners_hz = envelope.lowpass_hz, envelope.highpass_hz, envelope.crossover_hz
        rows.append([
            requirement.title("scan"),
            f"{envelope.gain:.4f}",
            *("none" if corner_hz is None else f"{corner_hz:.4g}" for corner_hz in corners_hz),
            "{:.4g} to {:.4g}".format(*envelope.band_hz),
        ])  # fmt: skip
    headings = ["Requirement", "Gain", "Low-pass, Hz", "High-pass, Hz", "Crossover, Hz", "Band, Hz"]
    finish(
        {"code": code.name, "source": code.source, "checks": checks, "notes": notes, "choices": code.choices},
        as_json,
        *([table(headings, rows)] if rows else []),
        *notes,
        f"Source: {code.source}",
        *(f"Chosen in the file: {choice}" for choice in code.choices),
    )
