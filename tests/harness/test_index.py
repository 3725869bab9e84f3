"""The index of a folder of runs."""

import base64
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from markupsafe import escape

from tests.support.routine import HOSTILE, read, run_with

DATA = Path(__file__).parents[1] / "data"


def outcomes(cli):
    return {run["folder"]: run["outcome"] for run in cli("index", "--json").json["runs"]}


def texts_in_pictures(page):
    pictures = (base64.b64decode(text) for text in re.findall(r'base64,([^"]+)', page))
    return [text for picture in pictures for text in ElementTree.fromstring(picture).itertext()]


def test_firmware_regressions_and_trends_from_two_files_of_each_run(cli):
    run_with(cli, "runs/1", {HOSTILE: 10}, "--record", "firmware=<1>")
    run_with(cli, "runs/2", {HOSTILE: 10})
    run_with(cli, "runs/3 #&/x", {HOSTILE: 5}, "--record", f"firmware={HOSTILE}", "--baseline", "runs/1")
    for run in ("1", "2", "3 #&/x"):
        for name in ("captures", "inputs"):
            shutil.rmtree(Path("runs", run, name))
        Path("runs", run, "journal.jsonl").unlink()
    listed = [
        (run["outcome"], run["firmware"], run["firmware_changed"])
        for run in cli("index", "--json").json["runs"]
    ]
    assert listed == [("pass", "<1>", False), ("pass", None, False), ("regression", HOSTILE, True)]
    page = read("runs/index.html")
    assert escape(HOSTILE) in page
    assert "<script" not in page
    assert "from &lt;1&gt;" in page
    assert 'href="3%20%23%26/x/report.html"' in page
    assert sum(text.startswith("<script>") for text in texts_in_pictures(page)) == 2


def test_a_damaged_run_is_listed_and_stops_nothing(cli):
    run_with(cli, "runs/good", {"a": 10})
    result, manifest = read("runs/good/result.json"), read("runs/good/run.json")
    damage = {
        "cut": ("result.json", result[:500]),
        "edited": ("result.json", result.replace("10.0", "11.0")),
        "list": ("result.json", "[]"),
        "newer": ("result.json", '{"format_version": 99}'),
        "other": ("result.json", read(DATA, "run-v2/result.json")),
        "manifest": ("run.json", ""),
        "renamed": ("run.json", manifest.replace('"own"', '"aemo"')),
    }
    for name, (file, text) in damage.items():
        Path(shutil.copytree("runs/good", f"runs/{name}"), file).write_text(text, encoding="utf-8")
    Path(shutil.copytree("runs/good", "runs/running"), "result.json").unlink()
    assert outcomes(cli) == dict.fromkeys(damage, "damaged") | {"good": "pass", "running": "unfinished"}


def test_earlier_formats_and_a_schedule_s_history(cli):
    shutil.copytree(DATA / "schedule-v2", "runs")
    for name in ("run-v1", "run-v2"):
        shutil.copytree(DATA / name, f"runs/{name}")
    listed = outcomes(cli)
    assert listed["run-v2"] == (json.loads(read(DATA, "run-v2/result.json"))["verdict"] or "done")
    assert listed["run-v1"] != "damaged"
    assert None in listed


def test_another_page_is_not_overwritten(cli):
    Path("runs").mkdir()
    assert outcomes(cli) == outcomes(cli) == {}
    Path("runs/index.html").write_text("mine", encoding="utf-8")
    assert (cli("index").status, read("runs/index.html")) == (2, "mine")


def test_a_result_that_was_cut_short_says_what_to_do(cli):
    Path(shutil.copytree(DATA / "run-v2", "runs/cut"), "result.json").write_text('{"a', encoding="utf-8")
    (run,) = cli("index", "--json").json["runs"]
    assert run["details"] == ["result.json cannot be read: `gridbench report` writes it afresh"]
