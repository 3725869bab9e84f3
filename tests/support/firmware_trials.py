"""Runs of a firmware with no drivers, through the real procedures, assessments and comparison."""

from dataclasses import replace

from analysis.signals.recording import EXACT_SENSORS
from harness.assessment import Assessment
from harness.assessment.baseline import Baseline
from harness.assessment.regression import hold_against
from harness.assessment.tracked import with_repeatability
from harness.configuration.code_file import load_code
from sequences.findings import Evidence
from sequences.kind import find_kind
from tests.support.direct_rig import DirectRig

CODE = load_code("aemo")
REQUIREMENT = CODE.requirements[0]


def measured(kind_name, model, **rig_options):
    """One step's values."""
    kind = find_kind(kind_name).kind
    procedure = kind.procedure()
    grid_pu = procedure.impedance_pu(REQUIREMENT) or 0.002 + 0.02j
    rig = DirectRig(model, p_pu=REQUIREMENT.p_pu, grid_pu=grid_pu, **rig_options)
    rig.device_failure = None
    details = dict(procedure.run(rig, REQUIREMENT) or {})
    facts = rig.facts
    evidence = Evidence(
        kind_name, facts.rating, facts.tolerances, rig.recordings, CODE, REQUIREMENT, {}, details
    )

    def values(given):
        findings = kind.assess(given)
        return Assessment(kind_name, kind, tuple(findings.checks), findings).tracked()

    return with_repeatability(values(evidence), lambda: values(replace(evidence, tolerances=EXACT_SENSORS)))


def compared(before, after, tolerances=(), same_sensors=True):
    baseline = Baseline.model_construct(values=tuple(before), tolerances=tuple(tolerances))
    return hold_against(baseline, after, (), same_sensors)
