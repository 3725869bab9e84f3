"""`gridbench verify`."""

from pathlib import Path

import click

from analysis.errors import InputError
from analysis.judging.checks import Verdict
from harness.cli.output import finish, json_option
from harness.storage.evidence.audit import Change, Record
from harness.storage.evidence.layout import JOURNAL, MANIFEST
from harness.storage.run_folder import RunFolder

NO_SIGNATURE = "Digests find accidents and edits. They are not a signature."


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--digest", metavar="HEX", help="The digest on a report that was printed or signed.")
@json_option
def command(run: Path, digest: str | None, as_json: bool) -> None:
    """Check that a run folder is as it was recorded.

    Exit status: 0 if it is, 1 if it is not, and 3 if it has no digests.
    """
    record = Record(run)
    changes = [*_changes(record), *record.changed_outputs()]
    current = record.chain[-1] if record.chain else None
    notes = [
        f"{name} was written before the journal's last line: `gridbench report` writes it again."
        for name in record.stale_outputs()
    ]
    if record.has_digests:
        notes += [
            f"The step in {folder} was cut off. Its captures have no digests yet, and are not judged."
            for folder in sorted(record.attempts_cut_off())
            if any((run / folder).glob("*.h5"))
        ]
    if digest is not None:
        digest = "".join(digest.split()).lower()
        if digest not in record.chain:
            changes.append(Change(JOURNAL, "does not contain the digest that was given", "run"))
        elif digest != current:
            notes.append("The run went on after the report with that digest was written.")

    verdict: Verdict
    if changes:
        verdict, status, summary = "fail", "changed", f"CHANGED: {run} is not as it was recorded."
    elif record.has_digests:
        verdict, status, summary = "pass", "intact", f"{run} is as it was recorded. Digest: {current}"
    else:
        verdict, status = "inconclusive", "no digests"
        summary = f"{run} has no digests, since it is of format 1. Its files agree on their provenance."
    payload = {"status": status, "digest": current, "changes": list(map(str, changes)), "notes": notes}
    finish(payload, as_json, *map(str, changes), *notes, summary, NO_SIGNATURE, verdict=verdict)


def _changes(record: Record) -> list[Change]:
    try:
        return RunFolder(record.folder).changes()
    except InputError:
        # A run.json that no longer opens is a change like any other, if the journal shows that it is one.
        changes = record.changes()
        if not any(change.file == MANIFEST for change in changes):
            raise
        return changes
