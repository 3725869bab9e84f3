"""Reads a sequence, and spells out its grids and repeats as single steps."""

import itertools
import pkgutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from analysis.errors import InputError
from analysis.judging.codes import Code, Element, JumpRequirement
from analysis.settings import Settings
from harness.configuration import builtin, toml_file
from harness.configuration.code_file import load_code
from harness.runs.python_step import check_call, load_function
from harness.storage.run_folder import StepEntry, file_name
from sequences.kinds.python.procedure import CustomStep
from sequences.procedure import Procedure

MAX_STEPS = 10_000
PROCEDURES = {
    "scan": "sequences.kinds.scan.procedure:Scan",
    "step": "sequences.kinds.jump.procedure:JumpTest",
    "impedance-sweep": "sequences.kinds.impedance_sweep.procedure:ImpedanceSweep",
    "pll-trial": "sequences.kinds.pll_trial.procedure:PllTrial",
    "python": "sequences.kinds.python.procedure:CustomStep",
}

OnFailure = Literal["continue", "stop"]
Values = Annotated[
    list[float],
    Field(min_length=1),
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]


class StepKeys(Settings):
    """What every kind of step has. The other keys are its procedure's."""

    model_config = ConfigDict(extra="allow")
    kind: Literal["scan", "step", "impedance-sweep", "pll-trial", "python"]
    name: str = ""
    code: str | None = None
    element: Element | None = None
    p_pu: Values | None = None
    q_pu: Values | None = None
    repeats: int = Field(1, ge=1, le=MAX_STEPS)
    on_failure: OnFailure | None = None


class SequenceFile(Settings):
    description: str = ""
    on_failure: OnFailure = "continue"
    steps: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_STEPS)


@dataclass(frozen=True)
class Step:
    entry: StepEntry
    procedure: Procedure
    on_failure: OnFailure


@dataclass
class Sequence:
    name: str
    steps: list[Step] = field(default_factory=list)
    # The files that it came from, by the names under which a run folder keeps them.
    inputs: dict[str, bytes] = field(default_factory=dict)


def load_sequence(name_or_path: str | Path, beside: Path = Path()) -> Sequence:
    path = builtin.find("sequences", name_or_path, beside)
    sequence = sequence_from(toml_file.read_table(path), path)
    sequence.inputs["sequence.toml"] = path.read_bytes()
    return sequence


def sequence_from(table: Mapping[str, Any], path: Path) -> Sequence:
    """`path` names the sequence, and is where its relative paths start."""
    file = toml_file.validate(SequenceFile, table, path)
    sequence, names = Sequence(path.stem), Counter[str]()
    for number, step_table in enumerate(file.steps, 1):
        where = f"steps[{number}]"
        keys, procedure = _read_step(step_table, path, where, sequence.inputs)
        try:
            code = _read_code(keys.code, path.parent, sequence.inputs)
            for name, requirement, p_pu, q_pu in _spell_out(keys, code):
                if len(sequence.steps) == MAX_STEPS:
                    raise InputError(f"a sequence has at most {MAX_STEPS} steps")
                names[name] += 1
                entry = StepEntry(
                    name=name if names[name] == 1 else f"{name} #{names[name]}",
                    kind=keys.kind,
                    code=code,
                    requirement=requirement,
                    p_pu=p_pu,
                    q_pu=q_pu,
                    settings=procedure.model_dump(mode="json"),
                )
                sequence.steps.append(Step(entry, procedure, keys.on_failure or file.on_failure))
        except InputError as error:
            raise InputError(f"{path}: {where}: {error}") from error
    return sequence


def _read_step(
    table: Mapping[str, Any], path: Path, where: str, inputs: dict[str, bytes]
) -> tuple[StepKeys, Procedure]:
    keys = toml_file.validate(StepKeys, table, path, where)
    own = dict(keys.model_extra or {})
    kind: type[Procedure] = pkgutil.resolve_name(PROCEDURES[keys.kind])
    toml_file.refuse_unknown(own, [*StepKeys.model_fields, *kind.model_fields], path, where)
    try:
        if kind is CustomStep and isinstance(own.get("function"), str):
            own["function"], source = load_function(own["function"], path.parent)
            _keep(inputs, f"{len(inputs) + 1}-{file_name(source.stem)}.py", source)
    except InputError as error:
        raise InputError(f"{path}: {where}.function: {error}") from error
    procedure = toml_file.validate(kind, own, path, where)
    if isinstance(procedure, CustomStep):
        check_call(procedure.function, procedure.arguments)
        keys = keys.model_copy(update={"name": keys.name or procedure.function.__name__})
    return keys, procedure


def _read_code(name: str | None, beside: Path, inputs: dict[str, bytes]) -> Code | None:
    if name is None:
        return None
    path = builtin.find("codes", name, beside)
    _keep(inputs, f"code-{file_name(path.stem)}.toml", path)
    return load_code(path)


def _keep(inputs: dict[str, bytes], name: str, path: Path) -> None:
    """Each file once. Files from two folders may have one name, which on Windows may differ in case."""
    if (content := path.read_bytes()) not in inputs.values():
        is_taken = name.lower() in map(str.lower, inputs)
        inputs[f"{len(inputs) + 1}-{name}" if is_taken else name] = content


def _spell_out(
    keys: StepKeys, code: Code | None
) -> Iterator[tuple[str, JumpRequirement | None, float, float]]:
    requirements: list[JumpRequirement | None] = [None]
    if code:
        requirements = [each for each in code.requirements if keys.element in (None, each.element)]
        if not requirements:
            raise InputError(f"{code.name} has no requirement for {keys.element}")
    elif keys.element:
        raise InputError("an element needs a code")
    for requirement in requirements:
        p_values = keys.p_pu or [requirement.p_pu if requirement else 0.0]
        q_values = keys.q_pu or [requirement.q_pu if requirement else 0.0]
        for p_pu, q_pu, _ in itertools.product(p_values, q_values, range(keys.repeats)):
            words = [keys.name or keys.kind]
            if code and requirement and (not keys.name or len(requirements) > 1):
                words += [code.name, requirement.element]
            if len(p_values) * len(q_values) > 1:
                words.append(f"at P {p_pu:g}, Q {q_pu:g}")
            yield " ".join(words), requirement, p_pu, q_pu
