"""What a release has stored keeps opening."""

import json
import shutil
from pathlib import Path

import pytest

from harness.scheduling.scheduler import read_history

DATA = Path(__file__).parents[1] / "data"


def test_a_run_of_format_1_gives_the_verdict_that_it_stored(cli):
    stored = json.loads((DATA / "run-v1/result.json").read_bytes())
    again = cli("analyze", DATA / "run-v1", "--json").json
    assert again["provenance"] == stored["provenance"]
    for check, then in zip(again["checks"], stored["checks"], strict=True):
        assert check["verdict"] == then["verdict"] == "pass"
        assert check["margin_db"] == pytest.approx(then["margin_db"], abs=0.2)


def test_a_newer_or_damaged_run_is_refused(cli):
    manifest = shutil.copytree(DATA / "run-v1", Path("run")) / "run.json"
    manifest.write_text('{"format_version": 2}', encoding="utf-8")
    assert "needs a newer gridbench" in cli("analyze", "run").err
    manifest.write_text("{", encoding="utf-8")
    assert "is damaged" in cli("analyze", "run").err


def test_a_schedule_s_history_of_format_1():
    assert [entry["outcome"] for entry in read_history(DATA / "schedule-v1")] == ["pass"]
