"""gridbench's public names. Each loads on first use, so that importing this costs nothing."""

import importlib
from typing import Any

_HOMES = {
    "Area": "sequences.section",
    "BenchCannot": "instruments.errors",
    "BenchFault": "instruments.errors",
    "Block": "instruments.roles",
    "Carrier": "analysis.stimuli.carrier",
    "ChannelOptions": "harness.files.options",
    "Check": "analysis.judging.checks",
    "Curve": "sequences.section",
    "Design": "controllers.pll.design",
    "Evidence": "sequences.findings",
    "Figure": "sequences.findings",
    "Findings": "sequences.findings",
    "DeviceFailed": "instruments.errors",
    "EventLimits": "instruments.limits",
    "InputError": "analysis.errors",
    "IslandSetUp": "sequences.procedure",
    "Kind": "sequences.kind",
    "Limit": "sequences.section",
    "Model": "controllers.model",
    "OperatingPoint": "analysis.frequency.response",
    "Panel": "sequences.section",
    "Plan": "sequences.procedure",
    "Playback": "analysis.stimuli.playback",
    "Played": "analysis.stimuli.played",
    "Plot": "sequences.section",
    "Procedure": "sequences.procedure",
    "Program": "analysis.stimuli.program",
    "Rating": "analysis.rating",
    "Reading": "analysis.reading",
    "Recording": "analysis.signals.recording",
    "Repertoire": "analysis.stimuli.repertoire",
    "Requirement": "analysis.judging.codes",
    "Response": "analysis.frequency.response",
    "Result": "harness.assessment",
    "Run": "harness.runs.runner",
    "Segment": "analysis.stimuli.program",
    "SensorTolerances": "analysis.signals.recording",
    "Settings": "analysis.settings",
    "Stimulus": "analysis.stimuli.stimulus",
    "Stream": "instruments.roles",
    "TableOptions": "harness.files.options",
    "Tones": "analysis.stimuli.stimulus",
    "analyze": "harness.assessment.api",
    "analyze_event": "harness.assessment.api",
    "analyze_step": "harness.assessment.api",
    "assert_budget": "harness.pll.budget",
    "compare": "harness.comparison.report",
    "export": "harness.exports.export",
    "find_modes": "analysis.stability.modes",
    "linear_response": "controllers.linear.small_signal",
    "load_code": "harness.configuration.code_file",
    "load_model": "harness.configuration.device_file",
    "load_system": "harness.stability.modal_study",
    "open_capture": "harness.storage.capture_file",
    "read_case": "harness.stability.case_file",
    "read_log": "harness.storage.capture_file",
    "read_recording": "harness.files.recording",
    "read_scan": "harness.files.scans",
    "root_locus": "analysis.stability.sweep",
    "run_sequence": "harness.runs.api",
    "solve_power_flow": "analysis.stability.power_flow",
    "stability_region": "analysis.stability.sweep",
    "study_nyquist": "harness.stability.nyquist_study",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    importlib.import_module("harness.system.shadowing").refuse_shadowing()
    return getattr(importlib.import_module(_HOMES[name]), name)
