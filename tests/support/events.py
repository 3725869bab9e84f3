"""A grant for severe events, and whole runs of steps that are given as functions."""

from harness import Program, Segment
from harness.benches.file import load_bench
from harness.runs.runner import execute
from harness.runs.sequence_file import sequence_from
from tests.support.served_bench import virtual_bench_file

GRANT = {
    "least_voltage_pu": 0.0,
    "voltage_pu": 1.4,
    "peak_voltage_pu": 1.8,
    "current_pu": 4.0,
    "peak_current_pu": 6.0,
    "dc_voltage_pu": 0.1,
    "dc_current_pu": 0.5,
    "oscillation_pu": 4.0,
    "frequency_deviation_hz": 10.0,
    "phase_jump_deg": 60.0,
    "magnitude_jump_percent": 100.0,
    "switch_under_load": True,
}
TRIPS_IN_A_DIP = {"under_voltage": [{"pu": 0.6, "after_s": 0.05}]}


def dip(to_pu, duration_s=0.15):
    return Program([Segment(duration_s, voltage_pu=to_pu)])


def run_functions(folder, *steps, grant=GRANT, on_failure="continue", on_event=None, resume=False, **virtual):
    """Each step is a function, or the keys of one."""
    steps = [step if isinstance(step, dict) else {"function": step} for step in steps]
    table = {"on_failure": on_failure, "steps": [{"kind": "python", "event": {}} | step for step in steps]}
    bench = load_bench(virtual_bench_file(folder, grant and {"events": grant}, **virtual))
    return execute(
        sequence_from(table, folder / "steps.toml"), bench, folder / "run", print, resume, on_event
    )
