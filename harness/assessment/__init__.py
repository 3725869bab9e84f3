"""From captures to checks: of a run folder, or of other tools' files."""

from harness.assessment.files import assess_jump, assess_recordings, assess_response
from harness.assessment.result import Result
from harness.assessment.run import assess_run, assess_step
from harness.assessment.step import Assessment
from harness.assessment.writing import write_results

__all__ = [
    "Assessment",
    "Result",
    "assess_jump",
    "assess_recordings",
    "assess_response",
    "assess_run",
    "assess_step",
    "write_results",
]
