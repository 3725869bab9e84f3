"""The panel, the plain lines and `gridbench watch`."""

import io
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from rich.console import Console

import harness
from harness.cli import watch
from harness.cli.panel import PlainLines, panel_of
from harness.cli.screen import run_screen
from harness.runs.status import STATUS, RunStatus, read_status
from harness.storage.run_folder import RunFolder
from sequences.live import run_events as events
from tests.support.served_bench import write_toml

DATA = Path(__file__).parents[1] / "data"
NAME = "[red]a\x1b[2Jb :smile:\r"
LIVE = [
    events.Switched("source", True),
    events.StepEnded(0, NAME, "fail", error="too [b]slow"),
    events.StepStarted(1, NAME, 5),
    events.Measured(3.0, 1.001, 0.502, 0.499, -0.003, 59.987, "current_pu", 0.25),
    events.Progress(30, 105),
]


def status_after(*seen):
    status = RunStatus(title=NAME)
    for event in seen:
        status.see(event)
    return status


def text_of(status):
    console = Console(file=io.StringIO(), width=100)
    console.print(panel_of(status, "Ctrl-C stops it"))
    return " ".join(console.file.getvalue().split())


def test_the_panel_shows_the_bench_and_keeps_a_user_s_text_as_text():
    text = text_of(status_after(*LIVE))
    shown = (
        "source ON contactor off",
        "V 1.001 I 0.502 P +0.499 Q -0.003 pu f 59.99 Hz",
        "25 % to limits.current_pu",
        "2. [red]a [2Jb :smile:",
        "1:15 left",
        "FAIL [red]a [2Jb :smile: : too [b]slow",
        "Ctrl-C stops it",
    )
    assert [part for part in shown if part not in text] == []
    assert "\x1b" not in text


def test_a_switch_shows_as_off_only_once_that_is_confirmed():
    assert "source off" in text_of(status_after(*LIVE, events.ShutDown(None, ())))
    text = text_of(status_after(*LIVE, events.ShutDown(None, ("the relay is closed",))))
    assert ("source ON" in text, "MAY BE LIVE: the relay is closed" in text) == (True, True)


def test_old_news_is_marked():
    status = status_after(*LIVE)
    status.heard_at -= 10
    assert "No news for 10 s" in text_of(status)


def test_plain_lines_say_each_change_once():
    lines_of, status = PlainLines(), status_after(*LIVE)
    assert [line[:10] for line in lines_of(status)] == ["FAIL [red]", "On: source", "Step: 2. ["]
    assert list(lines_of(status)) == []
    status.see(events.ShutDown(None, ()))
    assert list(lines_of(status)) == ["On: nothing", "Step: ended"]


def test_a_stalled_terminal_holds_up_no_message_and_loses_none(monkeypatch):
    freed = threading.Event()

    class Stalled(io.StringIO):
        def write(self, text):
            assert freed.wait(30)
            return super().write(text)

    monkeypatch.setattr(sys, "stderr", terminal := Stalled())
    with run_screen("", virtual=False) as reader:
        for number in range(1000):
            reader(events.StepStarted(number, "soak", 1))
            print("message", number)
        assert not terminal.getvalue()
        freed.set()
    assert terminal.getvalue().count("message") == 1000


def test_another_process_can_watch_a_run_to_its_verdict(cli, monkeypatch):
    """The step waits until the watcher has seen it."""
    Path("steps.py").write_text(
        "import pathlib, time\n"
        "def soak(rig):\n"
        "    rig.check('one', 1, at_least=0)\n"
        "    while not pathlib.Path('seen').exists():\n"
        "        rig.wait(0.1)\n"
        "        time.sleep(0.05)\n",
        encoding="utf-8",
    )
    step = {"kind": "python", "function": "steps.py:soak", "p_pu": 0.5, "duration_s": 600}
    sequence, out, seen = write_toml(Path("s.toml"), {"steps": [step]}), Path("runs/one"), []

    def show(status):
        if status.judged and status.measured:
            seen.append(status)
            Path("seen").touch()

    def look_on(started):
        assert started.wait(120)
        try:
            watch._follow(RunFolder(watch._going_on_in(out.parent)), show)
        finally:
            Path("seen").touch()

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(look_on, started := threading.Event())
        harness.run_sequence(sequence, bench="virtual-controller", out=out, on_event=lambda _: started.set())
        watching.result()
    assert all(seen[0].switches[name] for name in ("source", "contactor", "device"))
    assert seen[0].measured.p_pu == pytest.approx(0.5, abs=0.03)
    assert read_status(out) is None
    ended = cli("watch", out, "--json")
    assert (ended.status, ended.json["verdict"]) == (0, "pass")


def test_a_run_whose_process_has_gone_is_not_shown_as_off(cli, monkeypatch):
    monkeypatch.setattr(watch, "PATIENCE_S", 0.1)
    run = shutil.copytree(DATA / "run-v2", Path("runs/killed"))
    journal = run / "journal.jsonl"
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-1]))
    (run / STATUS).write_text(RunStatus(title="", process_started=0).model_dump_json(), encoding="utf-8")
    ended = cli("watch", run)
    assert (ended.status, "may be live" in ended.out, "PASS" in ended.out) == (4, True, False)
    assert "no run is going on" in cli("watch", "runs").err


def test_a_long_title_does_not_push_out_that_the_bench_is_virtual():
    assert "VIRTUAL" in text_of(RunStatus(title="long " * 50, virtual=True))
