"""Slow devices and unreachable dispatches, through the drivers and the runner."""

import numpy as np
import pytest

from controllers.time_domain.model_site import ModelSite
from harness.assessment import writing
from harness.storage.run_folder import RunFolder
from tests.support.served_bench import virtual_bench_file, write_toml

STEPS = "def look(rig):\n    rig.check('a check that passes', 1.0, at_least=0.0)\n"


def sequence(folder, *dispatches, **keys):
    (folder / "steps.py").write_text(STEPS, encoding="utf-8")
    steps = [
        {
            "kind": "python",
            "function": "steps.py:look",
            "name": f"step {index}",
            "p_pu": p_pu,
            "q_pu": q_pu,
            **keys,
        }
        for index, (p_pu, q_pu) in enumerate(dispatches)
    ]
    return str(write_toml(folder / "sequence.toml", {"steps": steps}))


@pytest.fixture
def peak_pu(monkeypatch):
    """The plant's largest true current."""
    peak, advance = [0.0], ModelSite.advance

    def watched(self, source_pu, circuit):
        block = advance(self, source_pu, circuit)
        peak[0] = max(peak[0], np.abs(block.currents_pu[0]).max(initial=0))
        return block

    monkeypatch.setattr(ModelSite, "advance", watched)
    return peak


@pytest.mark.parametrize("device", ["synchronous-machine", "slow.toml"])
def test_a_slow_device_is_not_overloaded(cli, tmp_path, monkeypatch, peak_pu, device):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)
    write_toml(tmp_path / "slow.toml", {"model": "dvoc", "outer_loops": {"q_loop_s": 3.0, "p_loop_s": 1.0}})
    bench = virtual_bench_file(tmp_path, device=device)
    result = cli("run", sequence(tmp_path, (1.0, 0.2)), "--bench", str(bench), "--out", "run", "--json")
    assert result.json["verdict"] == "pass"
    assert 1.0 < peak_pu[0] < 1.2


@pytest.mark.parametrize(("on_failure", "second"), [("continue", "done"), ("stop", "not run")])
def test_an_unreachable_dispatch_ends_its_step_and_is_no_pass(cli, tmp_path, on_failure, second):
    write_toml(tmp_path / "soft.toml", {"model": "droop", "parameters": {"mq": 1.0, "tf_s": 0.1}})
    bench = virtual_bench_file(tmp_path, device="soft.toml")
    steps = sequence(tmp_path, (0.0, 0.9), (0.5, 0.0), on_failure=on_failure)
    result = cli("run", steps, "--bench", str(bench), "--out", "run", "--json")
    assert result.json["verdict"] == "inconclusive"
    assert "end of its range" in result.json["checks"][0]["reason"]
    folder = RunFolder(tmp_path / "run")
    assert [step.status for step in folder.steps()] == ["fault", second]
    assert not folder.faults()
    assert "cannot be trimmed to P 0, Q 0.9 pu" in (folder.path / "report.html").read_text(encoding="utf-8")
