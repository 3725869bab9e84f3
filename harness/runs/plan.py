"""Checks a sequence against a bench, with no connection, and says what it will take."""

from collections.abc import Iterable
from dataclasses import dataclass

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint
from analysis.judging.verdict import DISPATCH_TOLERANCE_PU, dispatch_doubts
from analysis.signals.recording import CHANNELS
from harness.benches.file import BenchDefinition
from harness.runs.sequence_file import Sequence, Step
from harness.storage.capture_file import SAMPLE_BYTES
from instruments.errors import BenchCannot
from instruments.limits import EventLimits
from instruments.optional import active_range_pu, repertoire_of
from sequences.live.bench import Bench
from sequences.live.current_check import FIRST_CURRENT_PU
from sequences.live.grant import check_plan
from sequences.live.session import NOMINAL
from sequences.live.setpoints import check_dispatch, check_stimulus
from sequences.procedure import BenchFacts, Plan

# Typical times, for the estimate only.
POWER_UP_AND_DOWN_S = 4.0
TRIM_S = 3.0


@dataclass(frozen=True)
class StepPlan:
    step: Step
    bench_time_s: float
    disk_bytes: int
    # How much longer a slow device may take, to start and to reach the dispatch.
    most_waiting_s: float
    event: EventLimits | None


def plan_steps(sequence: Sequence, definition: BenchDefinition) -> list[StepPlan]:
    bench = definition.build()
    definition.alarm_command()
    rate_hz = bench.acquisition.nominal_sample_rate_hz
    facts = BenchFacts(
        bench.rating, bench.limits, definition.file.sensors, rate_hz, repertoire_of(bench.waveform)
    )
    try:
        check_stimulus(facts, NOMINAL, NOMINAL)
        check_dispatch(bench.limits, min(FIRST_CURRENT_PU, bench.limits.power_pu), 0.0)
    except InputError as error:
        raise InputError(f"{definition.path}: at power-up, {error}") from error
    check_active_range(sequence.name, sequence.steps, bench)
    plans: list[StepPlan] = []
    set_up: tuple[float, float, complex] | None = None
    # Repeats and grid points share their procedure, and designing its tones again would be slow.
    known = {}
    for step in sequence.steps:
        entry, procedure = step.entry, step.procedure
        key = id(procedure), id(step.requirement)
        try:
            for role in sorted(procedure.roles):
                bench.require(role)
            check_dispatch(bench.limits, entry.p_pu, entry.q_pu)
            if key not in known:
                known[key] = procedure.plan(facts, step.requirement)
                check_plan(bench, facts, known[key])
            _check_can_be_judged(step, known[key])
        except InputError as error:
            kind = type(error) if isinstance(error, BenchCannot) else InputError
            raise kind(f"{sequence.name}: {entry.name}: {error}") from error
        before = set_up
        set_up = entry.p_pu, entry.q_pu, procedure.impedance_pu(step.requirement)
        overhead_s = (0.0 if plans else POWER_UP_AND_DOWN_S) + (0.5 if set_up == before else TRIM_S)
        disk_bytes = round(known[key].recorded_s * rate_hz) * len(CHANNELS) * SAMPLE_BYTES
        waiting_s = (0.0 if plans else bench.start_up.start_timeout_s) + bench.start_up.dispatch_timeout_s
        plans.append(
            StepPlan(step, known[key].bench_time_s + overhead_s, disk_bytes, waiting_s, known[key].event)
        )
    return plans


def check_active_range(sequence_name: str, steps: Iterable[Step], bench: Bench) -> None:
    """A driver may know the range from its settings, or only once it is connected."""
    lowest_pu, highest_pu = active_range_pu(bench.device)
    needs = [("at power-up,", min(FIRST_CURRENT_PU, bench.limits.power_pu))]
    needs += [(f"{step.entry.name}:", step.entry.p_pu) for step in steps]
    for occasion, p_pu in needs:
        if not round(lowest_pu, 9) <= p_pu <= round(highest_pu, 9):
            raise InputError(
                f"{sequence_name}: {occasion} an active power of {p_pu:g} pu is outside the device's range, "
                f"{lowest_pu:g} to {highest_pu:g} pu. Check the bench's [rating], and the driver's "
                "active_range_pu or a SunSpec inverter's WMax and WMaxLimPct"
            )


def _check_can_be_judged(step: Step, plan: Plan) -> None:
    """Bench time is not spent on a test that no device could pass."""
    entry, requirement = step.entry, step.requirement
    if requirement is None or entry.kind not in requirement.tests:
        return
    obstacles = list(step.procedure.obstacles(plan, requirement))
    if dispatch_doubts(OperatingPoint(1.0, entry.p_pu, entry.q_pu), requirement):
        obstacles.insert(
            0,
            f"the dispatch is P = {entry.p_pu:g}, Q = {entry.q_pu:g} pu, and the code asks for "
            f"P = {requirement.p_pu:g}, Q = {requirement.q_pu:g} within {DISPATCH_TOLERANCE_PU:g} pu",
        )
    if obstacles:
        raise InputError(
            f"it could never pass, since {', and '.join(obstacles)}. Change that, or leave out the code to "
            "measure with no verdict"
        )
