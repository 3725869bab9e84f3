"""A run that was changed after it was recorded is found out, and gets no pass or fail."""

import json
import shutil
import threading
from pathlib import Path

import h5py
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness.storage.journal import append_event, read_events, read_lines
from harness.storage.run_folder import RunFolder
from tests.support.served_bench import QUICK_SCAN, virtual_bench_file, write_toml

DATA = Path(__file__).parents[1] / "data"
STEPS = """
def logged(rig):
    with rig.log("telemetry", ["x"], 10, 4) as store:
        store(rig.record("short", 0.05).samples[:4][:, :1])
    rig.check("one", 1, at_least=0)
"""
SEQUENCE = {"steps": [QUICK_SCAN, {"kind": "python", "function": "steps.py:logged"}]}


def record(folder, device):
    (folder / "steps.py").write_text(STEPS, encoding="utf-8")
    sequence, bench = write_toml(folder / "trial.toml", SEQUENCE), virtual_bench_file(folder, device=device)
    return harness.run_sequence(sequence, bench=bench, out=folder / "run")


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    run = record(tmp_path_factory.mktemp("weak"), "gfm-weak")
    assert [check.verdict for check in run.result.checks] == ["fail", "pass"]
    return run


@pytest.fixture
def run(failed, cli):
    return Path(shutil.copytree(failed.folder.path, "run"))


@pytest.fixture
def old(cli):
    return Path(shutil.copytree(DATA / "run-v1", "old"))


@pytest.fixture
def resume(cli, failed):
    home = failed.folder.path.parent
    arguments = ["run", home / "trial.toml", "--bench", home / "virtual-bench.toml", "--resume", "--json"]
    return lambda folder: cli(*arguments, "--out", folder)


def scans(run):
    return sorted(run.glob("captures/001*/*.h5"))


def edit(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def edit_journal(run, change):
    journal = run / "journal.jsonl"
    journal.write_bytes(b"".join(change(journal.read_bytes().splitlines(keepends=True))))


def forget_results(run):
    for name in ("result.json", "report.html"):
        (run / name).unlink(missing_ok=True)


def copy_another_device_s_captures(run, source=DATA / "run-v1"):
    for theirs, ours in zip(scans(source), scans(run), strict=True):
        shutil.copyfile(theirs, ours)


def scale_the_currents(run):
    for path in scans(run):
        with h5py.File(path, "r+") as capture:
            capture.attrs["scale"] = capture.attrs["scale"] * [1, 1, 1, 3, 3, 3]


def lower_the_limit(run):
    edit(run / "run.json", '"peak_pu": 0.03', '"peak_pu": 0.003')


def hide_the_virtual_mark(run):
    edit(run / "run.json", '"virtual": true', '"virtual": false')


def remove_the_digests(run):
    events = [event for event in read_events(run / "journal.jsonl") if event["event"] != "created"]
    bare = ({key: value for key, value in event.items() if "digest" not in key} for event in events)
    edit_journal(run, lambda _: [json.dumps(event).encode() + b"\n" for event in bare])
    forget_results(run)


def pose_as_format_1(run):
    remove_the_digests(run)
    edit(run / "run.json", '"format_version": 2', '"format_version": 1')


def cut_the_journal_and_forget(run):
    edit_journal(run, lambda lines: lines[:2])
    forget_results(run)


OF_THE_SCAN = [copy_another_device_s_captures, scale_the_currents, lambda run: scans(run)[0].unlink()]
OF_THE_RUN = [
    lower_the_limit,
    hide_the_virtual_mark,
    remove_the_digests,
    pose_as_format_1,
    cut_the_journal_and_forget,
    lambda run: edit(run / "run.json", '"format_version": 2', '"format_version": 1'),
    lambda run: edit(run / "inputs/code-ercot.toml", "0.03", "0.02"),
    lambda run: edit(run / "journal.jsonl", '"at_least": 0.0', '"at_least": 0.5'),
    lambda run: edit_journal(run, lambda lines: lines[:3]),
    lambda run: edit_journal(run, lambda lines: lines[:-1]),
    lambda run: edit_journal(run, lambda lines: lines[:2] + lines[4:]),
    lambda run: edit_journal(run, lambda lines: [*lines, b'{"event": "shutdown", "problems": []}\n']),
    lambda run: (run / "journal.jsonl").unlink(),
]


def test_a_run_verifies_and_its_report_shows_the_digest(cli, run):
    verified = cli("verify", run, "--json")
    digest = verified.json["digest"]
    assert (verified.status, verified.json["changes"], len(digest)) == (0, [], 64)
    assert f"<code>{digest}</code>" in (run / "report.html").read_text(encoding="utf-8")
    assert "not a signature" in cli("verify", run, "--digest", digest.upper()).out
    assert cli("verify", run, "--digest", digest[::-1]).status == 1
    assert cli("verify", "run/inputs").status == 2


@pytest.mark.parametrize("change", [*OF_THE_SCAN, *OF_THE_RUN])
def test_a_changed_step_gets_no_pass_or_fail(cli, run, change):
    change(run)
    assert cli("verify", run).status == 1
    judged = cli("analyze", run, "--json")
    verdicts = [check["verdict"] for check in judged.json["checks"]]
    assert verdicts == ["inconclusive", "pass" if change in OF_THE_SCAN else "inconclusive"]
    assert judged.status in (3, 4)
    assert judged.json["virtual"]
    assert "not as it was recorded" in judged.json["integrity"][0]


@pytest.mark.parametrize("change", OF_THE_RUN)
def test_a_changed_run_is_not_resumed(run, resume, change):
    change(run)
    refused = resume(run)
    assert (refused.status, "cannot be resumed" in refused.err) == (2, True)


def test_every_way_of_judging_sees_the_change(cli, run, resume, failed):
    copy_another_device_s_captures(run)
    assert harness.analyze(run, code="ercot").verdict == "inconclusive"
    assert cli("report", run, "--json").json["verdict"] == "inconclusive"
    assert "01-phase.h5 was changed" in (run / "report.html").read_text(encoding="utf-8")
    exported = cli("export", run, "--out", "out", "--json").json
    assert "was changed" in exported["omissions"][0]
    assert not list(Path("out").glob("001*"))
    assert "was changed" in harness.compare([failed.folder.path, run], "both.html").read_text(
        encoding="utf-8"
    )
    resumed = resume(run)
    assert (resumed.status, [step["status"] for step in resumed.json["steps"]]) == (3, ["changed", "done"])
    assert cli("nyquist", run, "--scr", 3).status == 2


@pytest.mark.parametrize("pattern", ["captures/*/*.h5", "inputs/*", "run.json", "journal.jsonl"])
def test_verify_notices_any_changed_byte(cli, run, pattern):
    forget_results(run)  # so that the digests alone have to find it
    paths = sorted(run.glob(pattern))

    @settings(max_examples=15 * len(paths) + 45)
    @given(st.sampled_from(paths), st.data(), st.integers(1, 255))
    def change_one_byte(path, data, flipped_bits):
        content = path.read_bytes()
        # A journal whose last line is damaged cannot be told from one that a kill cut short.
        end = content.rindex(b"\n", 0, -1) if path.suffix == ".jsonl" else len(content) - 1
        at = data.draw(st.integers(0, end))
        path.write_bytes(content[:at] + bytes([content[at] ^ flipped_bits]) + content[at + 1 :])
        try:
            assert cli("verify", run).status == 1
        finally:
            path.write_bytes(content)

    change_one_byte()
    assert cli("verify", run).status == 0


@pytest.mark.parametrize("name", ["result.json", "report.html"])
def test_an_edited_result_is_noticed_and_never_believed(cli, run, name):
    edit(run / name, "fail", "pass")
    assert f"{name} was changed" in cli("verify", run).out
    assert cli("analyze", run).status == 1
    assert (cli("report", run).status, cli("verify", run).status) == (0, 0)


def test_an_edited_result_on_its_own_is_not_compared(cli, run):
    cli("analyze", run, "--out", "copy")
    edit(Path("copy/result.json"), '"fail"', '"pass"')
    assert "was changed after it was written" in cli("report", run, "copy").err


@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "[]",
        "7",
        "null",
        '{"event": 1}',
        '{"event": "step done"}',
        '{"event": "shutdown"}',
        "ÿ",
        "[" * 9999,
        '{"event": "step started", "step": []}',
        '{"event": "x", "step": 0}',
        '{"event": "fault", "digests": 1}',
    ],
    ids=lambda line: ascii(line[:40]),
)
def test_a_foreign_line_is_named_and_costs_no_verdict(cli, run, old, line):
    for folder, verdict in (run, "fail"), (old, "pass"):
        edit_journal(folder, lambda lines: [*lines[:2], line.encode("latin-1") + b"\n", *lines[2:]])
        assert "foreign line 3" in cli("verify", folder).out
        assert cli("analyze", folder, "--json").json["verdict"] == verdict


def test_a_run_killed_at_any_byte_verifies_after_the_guardian_s_lines(run):
    forget_results(run)
    journal = run / "journal.jsonl"
    whole = journal.read_bytes()
    last_step_at = whole.rindex(b'{"event": "step done"')
    for end in [*range(last_step_at, len(whole), 23), *range(len(whole) - 4, len(whole))]:
        journal.write_bytes(whole[:end])
        assert RunFolder(run).changes() == []
        append_event(journal, "shutdown", by="guardian", problems=["no reply"])
        with journal.open("ab") as file:
            file.write(b'{"event": "shutd')
        append_event(journal, "shutdown", by="guardian", problems=[])
        assert (RunFolder(run).changes(), RunFolder(run).was_shut_down()) == ([], True)


def test_writers_at_one_moment_keep_the_chain(tmp_path):
    journal = tmp_path / "journal.jsonl"
    writers = [threading.Thread(target=append_event, args=(journal, "fault")) for _ in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [line.is_chained for line in read_lines(journal)] == [True] * 8


def test_a_resumed_run_keeps_its_trip_and_covers_the_attempt_that_was_cut_off(cli, run, resume):
    forget_results(run)
    edit_journal(run, lambda lines: lines[:-2])
    missed = {"name": "one", "value": -1.0, "at_least": 0.0, "at_most": None, "unit": ""}
    append_event(run / "journal.jsonl", "step fault", step=1, checks=[missed])
    append_event(run / "journal.jsonl", "fault", error="ia reached 2.1 pu")
    append_event(run / "journal.jsonl", "shutdown", problems=[])
    assert "was cut off" in cli("verify", run).out
    assert resume(run).status == 1
    assert "Step 2 failed its check one" in json.loads((run / "result.json").read_bytes())["faults"][0]
    assert "Before the run was resumed: ia reached 2.1 pu" in (run / "report.html").read_text(
        encoding="utf-8"
    )
    assert cli("verify", run).status == 0
    (run / "captures/002-logged/02-short.h5").write_bytes(b"")
    assert cli("verify", run).status == 1


def test_a_run_whose_shutdown_was_not_confirmed_never_exits_0(cli):
    run = Path(shutil.copytree(DATA / "run-v2", "run"))
    assert cli("analyze", run).status == 0
    append_event(run / "journal.jsonl", "shutdown", by="guardian", problems=["the source does not reply"])
    assert "result.json was written before" in cli("verify", run).out
    assert [cli(command, run).status for command in ("analyze", "report")] == [4, 4]
    append_event(run / "journal.jsonl", "shutdown", by="guardian", problems=[])
    confirmed = cli("analyze", run)
    assert (confirmed.status, "the source does not reply" in confirmed.out) == (0, True)


def test_a_run_of_format_1_says_that_it_has_no_digests(cli, old, resume):
    assert "has no digests" in cli("analyze", old).out
    assert (cli("report", old).status, cli("verify", old).status) == (0, 3)
    assert "it is of format 1" in resume(old).err
    edit_journal(old, lambda lines: lines[:-1])
    assert cli("analyze", old).status == 4


def claim_another_device(run):
    with h5py.File(scans(run)[0], "r+") as capture:
        capture.attrs["provenance"] = capture.attrs["provenance"].replace("gfm-strong", "gfm-weak")


@pytest.mark.parametrize(
    "change",
    [
        claim_another_device,
        lower_the_limit,
        hide_the_virtual_mark,
        lambda run: edit(run / "run.json", "VIRTUAL", "12345"),
        lambda run: edit(run / "run.json", "30000.0", "29000.0"),
    ],
)
def test_a_run_of_format_1_is_cross_checked_by_its_provenance(cli, old, change):
    change(old)
    judged = cli("analyze", old, "--json")
    assert (cli("verify", old).status, judged.status, judged.json["virtual"]) == (1, 3, True)


def test_one_run_s_results_are_not_written_into_another_run(cli, run):
    other = Path(shutil.copytree(DATA / "run-v2", "other"))
    for command in (["report", run, "--out", other / "report.html"], ["analyze", run, "--out", other]):
        refused = cli(*command)
        assert (refused.status, "another run" in refused.err) == (2, True)
    assert cli("verify", other).status == 0


def test_converted_line_ends_are_named(cli, run):
    edit(run / "journal.jsonl", "\n", "\r\n")
    assert "line ends" in cli("verify", run).out
