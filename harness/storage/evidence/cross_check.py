"""For a run with no digests: whether its files agree on which run they belong to."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from analysis.judging.codes import Code
from harness.configuration import toml_file
from harness.configuration.code_file import code_from
from harness.storage.capture_file import read_provenance
from harness.storage.evidence.audit import Change, Record
from harness.storage.evidence.layout import INPUTS, JOURNAL, LOG_SUFFIX, MANIFEST, RUN_FORMAT_KEY
from harness.storage.evidence.manifest import Manifest, StepEntry
from instruments.roles import any_virtual
from sequences.kinds import jump

DIGESTS_REMOVED = Change(JOURNAL, "has lost the digests that the run was recorded with", "run")


def cross_check(record: Record, manifest: Manifest) -> Iterator[Change]:
    provenance = manifest.provenance
    # Format 1 had no rig.check.
    if manifest.format_version > 1 or any(event.get("checks") for event in record.events):
        yield DIGESTS_REMOVED
        return
    connections = [event["identities"] for event in record.events if event["event"] == "connected"]
    if any(identities != provenance.identities for identities in connections):
        yield Change(MANIFEST, "names other instruments than the journal does", "run")
    if provenance.virtual != any_virtual(*provenance.identities.values()):
        yield Change(MANIFEST, "disagrees with its instruments on whether the bench was virtual", "run")
    yield from _limits(record, manifest.steps)
    for event in record.events:
        if event["event"] == "step done" and event["step"] in range(len(manifest.steps)):
            expected = provenance.model_dump() | {"step": manifest.steps[event["step"]].name}
            for name in event["files"]:
                yield from _capture(record, name, expected)


def _capture(record: Record, name: str, expected: dict[str, Any]) -> Iterator[Change]:
    if name.endswith(LOG_SUFFIX):
        return  # A log has no provenance.
    try:
        found = read_provenance(record.folder / name)
    except InputError:
        yield Change(name, "is missing or cannot be read", "step")
        return
    if RUN_FORMAT_KEY in found:
        yield Change(name, f"is of a run with digests, which {JOURNAL} does not have", "run")
    elif differing := [key for key in found if found[key] != expected.get(key)]:
        yield Change(name, f"disagrees with {MANIFEST} on {', '.join(differing)}", "step")


def _code(table: dict[str, Any], origin: Path) -> Code:
    """Format 1 had no other requirements than jumps."""
    return code_from(table, origin, lambda name: jump.KIND)


def _limits(record: Record, steps: Sequence[StepEntry]) -> Iterator[Change]:
    inputs = record.folder / INPUTS
    try:
        kept = [_code(toml_file.read_table(path), path) for path in inputs.glob("code-*.toml")]
        used = {_code(step.code, inputs) for step in steps if step.code}
        # A test under pytest has no sequence file.
        tables = [
            table for path in inputs.glob("sequence.toml") for table in toml_file.read_table(path)["steps"]
        ]
        named = {table["code"] for table in tables if "code" in table}
    except (InputError, KeyError, TypeError):
        yield Change(INPUTS, "holds a sequence or a code that cannot be read", "run")
        return
    # Of two code files with one name, format 1 kept only the last.
    overwritten = max(len(named) - len(kept), 0)
    if len(used - set(kept)) > overwritten or any(
        step.requirement not in step.code["requirements"] for step in steps if step.code
    ):
        yield Change(MANIFEST, f"has other limits than the code files in {INPUTS}", "run")
