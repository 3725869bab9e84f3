"""Writes result.json and report.html. An earlier file that differs is kept, for it may have been signed."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from analysis.errors import InputError
from harness.assessment.result import Result
from harness.assessment.run import assess_run
from harness.assessment.step import Assessment
from harness.storage.evidence.audit import Record
from harness.storage.evidence.layout import MANIFEST, REPORT, RESULT
from harness.storage.evidence.seals import sealed_report
from harness.storage.json_text import to_json
from harness.storage.run_folder import RunFolder

__all__ = ["REPORT", "RESULT", "save", "write_keeping_earlier", "write_report", "write_results"]


def write_keeping_earlier(path: Path, text: str) -> None:
    content = text.encode("utf-8", errors="replace")
    if path.exists() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.part")
    draft.write_bytes(content)
    if path.exists():
        names = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
        path.rename(next(name for name in names if not name.exists()))
    draft.rename(path)


def _refuse_another_run(result: Result, folder: Path) -> None:
    """That run's journal would seem to have been rewritten, which costs every step its verdict."""
    if result.digest and (folder / MANIFEST).exists() and result.digest not in Record(folder).chain:
        raise InputError(f"{folder} is the folder of another run: write these results somewhere else")


def write_report(result: Result, path: Path) -> None:
    from harness.assessment.report import render_report

    _refuse_another_run(result, path.parent)
    write_keeping_earlier(path, sealed_report(render_report(result), result.digest))


def save(result: Result, folder: Path) -> Path:
    """Returns the report's path."""
    _refuse_another_run(result, folder)
    write_keeping_earlier(folder / RESULT, to_json(result.to_dict(), indent=1) + "\n")
    if result.responses and result.provenance is None:
        from harness.assessment.analysis_folder import SCAN, scan_text

        write_keeping_earlier(folder / SCAN, scan_text(result))
    write_report(result, folder / REPORT)
    return folder / REPORT


def write_results(folder: RunFolder, known: Iterable[Assessment] = ()) -> Result:
    result = assess_run(folder, known=known)
    save(result, folder.path)
    return result
