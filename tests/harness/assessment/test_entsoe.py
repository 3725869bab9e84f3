"""The built-in ENTSO-E sequence, from the virtual bench to the report."""

import pytest

from harness import run_sequence
from harness.assessment import assess_run
from harness.storage.run_folder import RunFolder
from tests.support.served_bench import virtual_bench_file


@pytest.mark.parametrize(
    ("device", "missed"), [("gfm-strong", ["decay", "settling"]), ("gfl-typical", ["peak", "peak"])]
)
def test_both_checks_are_decided(tmp_path, device, missed):
    run_sequence("entsoe", bench=virtual_bench_file(tmp_path, device=device), out=tmp_path / "run")
    result = assess_run(RunFolder(tmp_path / "run"))
    assert [(each.element, each.verdict) for each in result.checks] == [("P/theta", "fail"), ("Q/V", "fail")]
    assert all(figure in check.reason for figure, check in zip(missed, result.checks, strict=True))
