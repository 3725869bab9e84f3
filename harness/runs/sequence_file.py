"""Reads a sequence, and spells out its grids and repeats as single steps."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from analysis.errors import InputError
from analysis.judging.codes import Code, Requirement
from analysis.judging.jump_limits import Element, JumpRequirement
from analysis.settings import Settings
from harness.configuration import builtin, toml_file
from harness.configuration.code_file import load_code
from harness.storage.evidence.manifest import OwnKind, point_suffix
from harness.storage.run_folder import StepEntry, file_name
from sequences.kind import Kind, find_kind
from sequences.procedure import Procedure

MAX_STEPS = 10_000

OnFailure = Literal["continue", "restart", "stop"]
Values = Annotated[
    list[float],
    Field(min_length=1),
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]


class StepKeys(Settings):
    """What every kind of step has. The other keys are its procedure's."""

    model_config = ConfigDict(extra="allow")
    kind: str
    name: str = ""
    code: str | None = None
    requirement: str | None = None
    element: Element | None = None
    p_pu: Values | None = None
    q_pu: Values | None = None
    repeats: int = Field(1, ge=1, le=MAX_STEPS)
    on_failure: OnFailure | None = None


class SequenceFile(Settings):
    description: str = ""
    # Its steps run from mild to severe, and those that the bench cannot do are listed as not tested.
    campaign: bool = False
    on_failure: OnFailure | None = None
    steps: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_STEPS)
    # Of the device. Every step is run at each point of their grid.
    parameters: dict[str, Values] = Field(default_factory=dict)


class MapFile(Settings):
    """Another sequence, over a grid of parameters."""

    description: str = ""
    sequence: str
    parameters: dict[str, Values] = Field(min_length=1)


@dataclass(frozen=True)
class Step:
    entry: StepEntry
    procedure: Procedure[Any]
    requirement: Requirement | None
    # None until the plan has chosen one that suits the bench.
    on_failure: OnFailure | None


@dataclass
class Sequence:
    name: str
    is_campaign: bool = False
    steps: list[Step] = field(default_factory=list)
    # The files that it came from, by the names under which a run folder keeps them.
    inputs: dict[str, bytes] = field(default_factory=dict)
    own_kinds: dict[str, OwnKind] = field(default_factory=dict)

    def keep(self, path: Path, prefix: str, suffix: str = "") -> str:
        """Each file once. Files from two folders may have one name, which on Windows may differ in case."""
        content, name = path.read_bytes(), f"{prefix}{file_name(path.stem)}{suffix or path.suffix.lower()}"
        for kept in (kept for kept, known in self.inputs.items() if known == content):
            return kept
        if name.lower() in map(str.lower, self.inputs):
            name = f"{len(self.inputs) + 1}-{name}"
        self.inputs[name] = content
        return name

    def find_kind(self, reference: str, beside: Path) -> Kind:
        found = find_kind(reference, beside)
        if found.file:
            kept = OwnKind(file=self.keep(found.file, "kind-"), attribute=found.attribute)
            if self.own_kinds.setdefault(found.kind.name, kept) != kept:
                raise InputError(f"two different kinds of test are called {found.kind.name!r}")
        return found.kind

    def load_code(self, name: str, beside: Path) -> Code:
        path = builtin.find("codes", name, beside)
        self.keep(path, "code-", ".toml")
        return load_code(path, find=lambda reference: self.find_kind(reference, path.parent))


def load_sequence(name_or_path: str | Path, beside: Path = Path()) -> Sequence:
    path = builtin.find("sequences", name_or_path, beside)
    table = toml_file.read_table(path)
    if "sequence" in table:
        file = toml_file.validate(MapFile, table, path)
        with _placed(f"{path}: sequence: "):
            base = builtin.find("sequences", file.sequence, path.parent)
        sequence = sequence_from(toml_file.read_table(base) | {"parameters": file.parameters}, base)
        sequence.name = path.stem
        sequence.keep(base, "sequence-")
    else:
        sequence = sequence_from(table, path)
    sequence.inputs["sequence.toml"] = path.read_bytes()
    return sequence


def sequence_from(table: Mapping[str, Any], path: Path) -> Sequence:
    """`path` names the sequence, and is where its relative paths start."""
    file = toml_file.validate(SequenceFile, table, path)
    sequence, names = Sequence(path.stem, file.campaign), Counter[str]()
    for number, step_table in enumerate(file.steps, 1):
        where = f"steps[{number}]"
        keys = toml_file.validate(StepKeys, step_table, path, where)
        with _placed(f"{path}: {where}.kind: "):
            kind = sequence.find_kind(keys.kind, path.parent)
        procedure = _read_procedure(kind, keys, path, where, sequence)
        with _placed(f"{path}: {where}: "):
            code = sequence.load_code(keys.code, path.parent) if keys.code else None
            stored_code, settings = code and code.model_dump(mode="json"), procedure.model_dump(mode="json")
            given_name = keys.name or procedure.default_name
            for name, requirement, p_pu, q_pu in _spell_out(keys, given_name, kind, code):
                if len(sequence.steps) == MAX_STEPS:
                    raise InputError(f"a sequence has at most {MAX_STEPS} steps")
                names[name] += 1
                entry = StepEntry(
                    name=name if names[name] == 1 else f"{name} #{names[name]}",
                    kind=kind.name,
                    code=stored_code,
                    requirement=requirement and requirement.model_dump(mode="json"),
                    p_pu=p_pu,
                    q_pu=q_pu,
                    settings=settings,
                )
                sequence.steps.append(Step(entry, procedure, requirement, keys.on_failure or file.on_failure))
    if file.parameters:
        sequence.steps = list(_at_each_point(sequence.steps, file.parameters))
    return sequence


def _at_each_point(steps: list[Step], parameters: Mapping[str, list[float]]) -> Iterator[Step]:
    axes = [sorted(set(values)) for values in parameters.values()]
    if (points := math.prod(map(len, axes))) * len(steps) > MAX_STEPS:
        raise InputError(
            f"parameters: {points} points of {len(steps)} steps are too many: a sequence has at most "
            f"{MAX_STEPS} steps"
        )
    for values in itertools.product(*axes):
        point = dict(zip(parameters, values, strict=True))
        for step in steps:
            changes = {"name": step.entry.name + point_suffix(point), "parameters": point}
            yield replace(step, entry=step.entry.model_copy(update=changes))


@contextmanager
def _placed(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}{error}") from error


def _read_procedure(kind: Kind, keys: StepKeys, path: Path, where: str, sequence: Sequence) -> Procedure[Any]:
    given = keys.model_extra or {}
    toml_file.refuse_unknown(given, [*StepKeys.model_fields, *kind.procedure.model_fields], path, where)
    with _placed(f"{path}: {where}."):
        own, sources = kind.procedure.with_files_read(given, path.parent)
    for source in sources:
        sequence.keep(source, f"{len(sequence.inputs) + 1}-")
    return toml_file.validate(kind.procedure, dict(own), path, where)


def _requirements(keys: StepKeys, kind: Kind, code: Code) -> list[Requirement]:
    """Those that the step tests. A kind refuses a code that has nothing for it."""
    found = code.of_type(kind.limits, kind.name) if kind.limits else []
    if kind.limits is not JumpRequirement:
        # Two kinds may share a class of limits.
        found = [each for each in found if kind.name in each.tests]
    if not found:
        raise InputError(f"{code.name} has no requirement for a {kind.title}: leave out the code")
    if keys.element:
        found = [each for each in found if isinstance(each, JumpRequirement) and each.element == keys.element]
        if not found:
            raise InputError(f"{code.name} has no requirement for {keys.element}")
    if keys.requirement:
        known = [name for each in found for name in (each.name, each.title(kind.name))]
        found = [each for each in found if keys.requirement in (each.name, each.title(kind.name))]
        if not found:
            raise InputError(
                f"{code.name} has no requirement {keys.requirement!r} for a {kind.title}. "
                + toml_file.suggestion(keys.requirement, known)
            )
    return found


def _spell_out(
    keys: StepKeys, name: str, kind: Kind, code: Code | None
) -> Iterator[tuple[str, Requirement | None, float, float]]:
    if code is None and (keys.element or keys.requirement):
        raise InputError(f"{'an element' if keys.element else 'a requirement'} needs a code")
    requirements: list[Requirement | None] = [*_requirements(keys, kind, code)] if code else [None]
    for requirement in requirements:
        p_values = keys.p_pu or [requirement.p_pu if requirement else 0.0]
        q_values = keys.q_pu or [requirement.q_pu if requirement else 0.0]
        for p_pu, q_pu, _ in itertools.product(p_values, q_values, range(keys.repeats)):
            words = [name or kind.name]
            if code and requirement and (not name or len(requirements) > 1):
                words += [code.name, requirement.title(kind.name)]
            if len(p_values) * len(q_values) > 1:
                words.append(f"at P {p_pu:g}, Q {q_pu:g}")
            yield " ".join(words), requirement, p_pu, q_pu
