"""gridbench's public names. Each loads on first use, so that importing this costs nothing."""

import importlib
from typing import Any

_HOMES = {
    "BenchFault": "instruments.errors",
    "Check": "analysis.checks",
    "Design": "controllers.pll.design",
    "InputError": "analysis.errors",
    "Model": "controllers.model",
    "Rating": "analysis.rating",
    "Recording": "analysis.recording",
    "Response": "analysis.response",
    "Result": "harness.assessment",
    "Run": "harness.runs.runner",
    "Stimulus": "analysis.stimulus",
    "Tones": "analysis.stimulus",
    "assert_budget": "harness.pll.budget",
    "load_code": "harness.code_file",
    "open_capture": "harness.capture_file",
    "read_log": "harness.capture_file",
    "run_sequence": "harness.runs.api",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    importlib.import_module("harness.shadowing").refuse_shadowing()
    return getattr(importlib.import_module(_HOMES[name]), name)
