"""`gridbench bench`."""

import time
from contextlib import suppress
from pathlib import Path

import click

from harness.benches.conformance import check_drivers
from harness.benches.file import load_bench, load_bench_to_switch_off
from harness.benches.live import live
from harness.benches.opening import open_bench, open_recovery
from harness.benches.serving import restart_failed_controller, serving
from harness.cli.output import finish, json_option, say
from harness.storage.recorder import FolderRecorder
from harness.system.stop_signals import handling_signals
from instruments.roles import any_virtual
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import identify

OFF = "The bench is off, and the voltage is gone."
_WATCH_S = 0.1

bench_option = click.option(
    "--bench", "bench_name", required=True, metavar="NAME", help="A built-in or a file."
)


@click.group()
def command() -> None:
    """Check a bench, make it safe, clear its latch, or serve a virtual one."""


@command.command()
@bench_option
@json_option
def check(bench_name: str, as_json: bool) -> None:
    """Verify identities, gain, phase order and voltage sensors at low voltage, with the contactor open."""
    with open_bench(load_bench(bench_name), "bench check", guarded=True) as opened:
        identities = identify(opened.bench, say)
        with live(opened, FolderRecorder(), say) as session:
            gain = check_at_low_voltage(session)
    virtual, notes, timing = any_virtual(*identities.values()), opened.bench.report_notes, session.timing
    measured = {"gain": gain, "delay_s": timing.delay_s, "clock_error_ppm": timing.clock_error_ppm}
    finish(
        {"ok": True, "identities": identities, **measured, "virtual": virtual, "instrument_notes": notes},
        as_json,
        *(f"{name}: {identity}" for name, identity in identities.items()),
        *(f"{name}: {note}" for name in notes for note in notes[name]),
        *timing.describe(),
        f"Phase order and voltage sensors are right; the voltage is {gain:.3f} times the command. "
        "The bench is off again. A run checks the current sensors as soon as current flows.",
    )


@command.command()
@bench_option
@click.option(
    "--instrument",
    "names",
    multiple=True,
    metavar="NAME",
    help="Check only this instrument of the bench file. May be repeated.",
)
@click.option("--switch-on", is_flag=True, help="Also switch each instrument on and off, one at a time.")
@click.option(
    "--unplugged", is_flag=True, help="Check how the driver fails. Unplug the instrument's cable first."
)
@json_option
def conform(bench_name: str, names: tuple[str, ...], switch_on: bool, unplugged: bool, as_json: bool) -> None:
    """Check that each driver follows the rules of its roles. Nothing is switched on unless you ask."""
    findings = check_drivers(load_bench(bench_name), names, say, switch_on=switch_on, unplugged=unplugged)
    ok = not any(finding.problem for finding in findings)
    finish(
        {"ok": ok, "findings": [vars(finding) for finding in findings]},
        as_json,
        *map(str, findings),
        verdict="pass" if ok else "fail",
    )


@command.command()
@bench_option
@json_option
def safe(bench_name: str, as_json: bool) -> None:
    """Stop the device, open the relay, zero the outputs, and confirm that the voltage is gone."""
    definition = load_bench_to_switch_off(bench_name, say)
    with open_recovery(definition, "bench safe") as recovery, handling_signals(lambda *_: None):
        record = recovery.make_safe()
    notes = [definition.how_to_clear] if record else []
    finish({"safe": True, "latched": bool(record)}, as_json, OFF, *notes)


@command.command()
@bench_option
@json_option
def clear(bench_name: str, as_json: bool) -> None:
    """Show why the bench is latched, confirm that it is off, and let it be started again."""
    with open_recovery(load_bench(bench_name), "bench clear") as recovery, handling_signals(lambda *_: None):
        record = recovery.clear()
    finish(
        {"safe": True, "was_latched": bool(record), "reasons": record.reasons if record else []},
        as_json,
        f"The bench had {record.describe()}." if record else "The bench was not latched.",
        OFF + (" The latch is cleared." if record else ""),
    )


@command.command()
@click.option(
    "--write", "path", required=True, type=click.Path(path_type=Path), help="The bench file to write."
)
@click.option("--bench", "bench_name", default="virtual", metavar="NAME", help="Which virtual bench.")
@click.option("--device", metavar="NAME", help="The simulated device: a built-in name or a file.")
@click.option("--realtime", is_flag=True, help="Run the simulation in real time.")
def serve(path: Path, bench_name: str, device: str | None, realtime: bool) -> None:
    """Run a virtual bench on loopback for other processes, until stopped."""
    definition = load_bench(bench_name, device)
    with suppress(KeyboardInterrupt), serving(definition, path, realtime) as stand_ins:
        say(f"Serving {definition.device_name} on a virtual bench. Use --bench {path}; Ctrl-C stops it.")
        while True:
            time.sleep(_WATCH_S)
            if failure := restart_failed_controller(definition, stand_ins):
                say(f"The device has stopped: {failure}. It can be started again.")
