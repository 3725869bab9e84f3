"""The kind, code and requirement of each step, from what a run folder stored of them."""

from typing import NamedTuple

from analysis.errors import InputError
from analysis.judging.codes import Code, Requirement
from harness.configuration.code_file import code_from, marked_if_edited, requirements_from
from harness.storage.evidence.layout import INPUTS, MANIFEST
from harness.storage.json_text import to_json
from harness.storage.run_folder import RunFolder, StepRecord
from sequences.kind import Kind, find_kind, is_known, kind_in_file, loaded_kind


class Test(NamedTuple):
    kind: Kind
    code: Code | None
    requirement: Requirement | None

    def under(self, code: Code) -> "Test":
        """To be judged by another code, or by none if that has nothing for it."""
        if self.kind.limits is None:
            return self
        if self.requirement is None:
            return Test(self.kind, code if code.of_type(self.kind.limits) else None, None)
        requirement = code.counterpart(self.requirement)
        return Test(self.kind, code if requirement else None, requirement)


class StoredTests:
    def __init__(self, folder: RunFolder, trust_code: bool = False) -> None:
        self._folder, self._trust_code = folder, trust_code
        self._kinds: dict[str, Kind] = {}
        self._codes: dict[str, Code] = {}

    def of(self, step: StepRecord) -> Test:
        origin, code, requirement = self._folder.path / MANIFEST, None, None
        if step.code:
            if (text := to_json(step.code)) not in self._codes:
                code = code_from(step.code, origin, self._kind)
                # Format 1 took an edited code's name on trust.
                self._codes[text] = (
                    marked_if_edited(code, of_format_1=True)
                    if self._folder.manifest.format_version == 1
                    else code
                )
            code = self._codes[text]
        if step.requirement:
            requirement = next(requirements_from(step.requirement, origin, self._kind))
        return Test(self._kind(step.kind), code, requirement)

    def _kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = self._find(name)
        return self._kinds[name]

    def _find(self, name: str) -> Kind:
        """A run folder may come from anyone, so no file in it is run unasked."""
        folder = self._folder
        if (kept := folder.manifest.own_kinds.get(name)) is None:
            if not is_known(name):
                raise InputError(
                    f"{folder.path} has a step of the kind {name[:60]!r}, which is not known here. "
                    "Install the package that offers it"
                )
            return find_kind(name).kind
        path = folder.path / INPUTS / kept.file
        if path.is_file() and (kind := loaded_kind(path.read_bytes(), kept.attribute)):
            return kind
        if any(change.file == f"{INPUTS}/{kept.file}" for change in folder.changes()):
            raise InputError(f"{path} is not as it was recorded, so the kind of test {name!r} cannot be used")
        if not self._trust_code:
            raise InputError(
                f"{folder.path} has a kind of test of its own, {name!r}. Its analysis is Python code "
                f"in {path}. If you trust that file, add --trust-code, or trust_code=True in Python"
            )
        return kind_in_file(path, kept.attribute)
