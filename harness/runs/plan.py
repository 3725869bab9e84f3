"""Checks a sequence against a bench, with no connection, and says what it will take."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint
from analysis.judging.verdict import DISPATCH_TOLERANCE_PU, dispatch_doubts
from analysis.signals.recording import CHANNELS
from harness.benches.file import BenchDefinition
from harness.runs.sequence_file import OnFailure, Sequence, Step
from harness.runs.severity import severity_of
from harness.storage.capture_file import SAMPLE_BYTES
from instruments.errors import BenchCannot, PastLimit
from instruments.limits import EventLimits
from instruments.optional import active_range_pu, repertoire_of
from sequences.live.bench import Bench
from sequences.live.current_check import FIRST_CURRENT_PU
from sequences.live.grant import check_impedance, check_plan
from sequences.live.session import NOMINAL
from sequences.live.setpoints import check_dispatch, check_stimulus
from sequences.procedure import BenchFacts, Plan

# Typical times, for the estimate only.
POWER_UP_AND_DOWN_S = 4.0
TRIM_S = 3.0


@dataclass(frozen=True)
class StepPlan:
    step: Step
    bench_time_s: float = 0.0
    disk_bytes: int = 0
    # How much longer a slow device may take, to start and to reach the dispatch.
    most_waiting_s: float = 0.0
    event: EventLimits | None = None

    @property
    def not_tested(self) -> str:
        return self.step.entry.not_tested


def plan_steps(sequence: Sequence, definition: BenchDefinition) -> list[StepPlan]:
    """In the order in which they run. A campaign's go from mild to severe, and then come those not tested."""
    bench = definition.build()
    definition.alarm_command()
    _check_parameters(sequence, definition)
    rate_hz = bench.acquisition.nominal_sample_rate_hz
    facts = BenchFacts(
        bench.rating, bench.limits, definition.file.sensors, rate_hz, repertoire_of(bench.waveform)
    )
    try:
        check_stimulus(facts, NOMINAL, NOMINAL)
        check_dispatch(bench.limits, min(FIRST_CURRENT_PU, bench.limits.power_pu), 0.0)
    except InputError as error:
        raise InputError(f"{definition.path}: at power-up, {error}") from error
    possible: list[tuple[Step, Plan]] = []
    left_out: list[StepPlan] = []
    # Repeats and grid points share their procedure, and designing its tones again would be slow.
    known: dict[tuple[int, int], Plan] = {}
    for step in sequence.steps:
        try:
            plan = _plan_on(bench, facts, step, known, sequence.is_campaign)
        except InputError as error:
            left_out.append(_leave_out(sequence, step, error))
            continue
        try:
            _check_can_be_judged(step, plan)
        except InputError as error:
            raise InputError(f"{sequence.name}: {step.entry.name}: {error}") from error
        on_failure = step.on_failure or _usual_on_failure(sequence, definition, plan)
        possible.append((replace(step, on_failure=on_failure), plan))
    if sequence.is_campaign:
        possible.sort(key=lambda each: severity_of(each[1], bench.rating.f0_hz))
    return within_active_range(sequence, [*_estimates(possible, bench, rate_hz), *left_out], bench)


def _plan_on(
    bench: Bench, facts: BenchFacts, step: Step, known: dict[tuple[int, int], Plan], in_campaign: bool
) -> Plan:
    procedure, key = step.procedure, (id(step.procedure), id(step.requirement))
    bench.require(*sorted(procedure.roles))
    check_dispatch(bench.limits, step.entry.p_pu, step.entry.q_pu)
    if key not in known:
        # Elsewhere a step makes do with no test impedance, and its assessment says what that proves.
        if in_campaign and (impedance_pu := procedure.impedance_pu(step.requirement)):
            check_impedance(bench, impedance_pu)
        plan = procedure.plan(facts, step.requirement)
        check_plan(bench, facts, plan)
        known[key] = plan
    return known[key]


def _leave_out(sequence: Sequence, step: Step, error: InputError) -> StepPlan:
    """Only a campaign goes on without a step, and only if the cause is the bench. A mistake is refused."""
    if not (sequence.is_campaign and isinstance(error, BenchCannot | PastLimit)):
        kind = type(error) if isinstance(error, BenchCannot) else InputError
        raise kind(f"{sequence.name}: {step.entry.name}: {error}") from error
    return StepPlan(replace(step, entry=step.entry.model_copy(update={"not_tested": str(error)})))


def _usual_on_failure(sequence: Sequence, definition: BenchDefinition, plan: Plan) -> OnFailure:
    """Hardware that has failed is spared what is worse. A simulated device comes to no harm."""
    if definition.simulation:
        return "restart" if sequence.is_campaign else "continue"
    return "stop" if sequence.is_campaign or plan.event else "continue"


def _estimates(steps: Iterable[tuple[Step, Plan]], bench: Bench, rate_hz: float) -> Iterator[StepPlan]:
    before = None
    for step, plan in steps:
        set_up = step.entry.p_pu, step.entry.q_pu, step.procedure.impedance_pu(step.requirement)
        overhead_s = (0.0 if before else POWER_UP_AND_DOWN_S) + (0.5 if set_up == before else TRIM_S)
        disk_bytes = round(plan.recorded_s * rate_hz) * len(CHANNELS) * SAMPLE_BYTES
        waiting_s = (0.0 if before else bench.start_up.start_timeout_s) + bench.start_up.dispatch_timeout_s
        yield StepPlan(step, plan.bench_time_s + overhead_s, disk_bytes, waiting_s, plan.event)
        before = set_up


def within_active_range(sequence: Sequence, plans: Iterable[StepPlan], bench: Bench) -> list[StepPlan]:
    """A driver may know the range from its settings, or only once it is connected."""
    if error := _outside_active_range(bench, min(FIRST_CURRENT_PU, bench.limits.power_pu)):
        raise InputError(f"{sequence.name}: at power-up, {error}")
    fitted = []
    for plan in plans:
        error = None if plan.not_tested else _outside_active_range(bench, plan.step.entry.p_pu)
        fitted.append(_leave_out(sequence, plan.step, error) if error else plan)
    if all(plan.not_tested for plan in fitted):
        first = fitted[0].step.entry
        raise BenchCannot(
            f"{sequence.name}: this bench can do no step of it. {first.name}: {first.not_tested}"
        )
    return fitted


def _outside_active_range(bench: Bench, p_pu: float) -> PastLimit | None:
    lowest_pu, highest_pu = active_range_pu(bench.device)
    if round(lowest_pu, 9) <= p_pu <= round(highest_pu, 9):
        return None
    return PastLimit(
        f"an active power of {p_pu:g} pu is outside the device's range, {lowest_pu:g} to {highest_pu:g} pu. "
        "Check the bench's [rating], and the driver's active_range_pu or a SunSpec inverter's WMax and "
        "WMaxLimPct"
    )


def _check_parameters(sequence: Sequence, definition: BenchDefinition) -> None:
    """At each point of a map."""
    for point in filter(None, {tuple(step.entry.parameters.items()) for step in sequence.steps}):
        try:
            if definition.ideal is None:
                raise InputError("only the bench simulation can change a device's parameters")
            definition.ideal.device_at(dict(point))
        except InputError as error:
            raise InputError(f"{sequence.name}: parameters: {error}") from error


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
