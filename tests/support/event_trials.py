"""One step of any kind on a DirectRig, from its procedure to its findings."""

from analysis.judging.codes import Code
from analysis.signals.recording import EXACT_SENSORS, SensorTolerances
from sequences.findings import Evidence
from sequences.procedure import Notes
from tests.support.direct_rig import DirectRig

BENCH_PU = 0.002 + 0.02j
BENCH_SENSORS = SensorTolerances(
    voltage_gain_percent=0.2, voltage_phase_deg=0.1, current_gain_percent=0.5, current_phase_deg=0.3
)


def rig_for(model, requirement, seed=0, noisy=True, rig=DirectRig, **options):
    """At the requirement's dispatch, behind its impedance and a bench's own."""
    sensors = {"tolerances": BENCH_SENSORS} if noisy else {"tolerances": EXACT_SENSORS, "noise_pu": 0.0}
    set_up = {"p_pu": requirement.p_pu, "q_pu": requirement.q_pu, "seed": seed}
    return rig(model, **set_up | {"grid_pu": requirement.impedance_pu + BENCH_PU} | sensors | options)


def findings_of(kind, rig, requirement, **settings):
    """`settings` are the step's own keys."""
    procedure = kind.procedure(**settings)
    details = procedure.run(rig, requirement) or {}
    return kind.assess(
        Evidence(
            kind.name,
            rig.facts.rating,
            rig.facts.tolerances,
            rig.recordings,
            requirement and Code(name="trial", source="a test", requirements=(requirement,)),
            requirement,
            procedure.model_dump(mode="json"),
            details.model_dump(mode="json") if isinstance(details, Notes) else details,
        )
    )
