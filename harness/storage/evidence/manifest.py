"""run.json: what was planned, and on which bench."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.signals.recording import SensorTolerances
from harness.configuration.toml_file import validate
from harness.storage.evidence.lab_record import LabRecord
from harness.storage.evidence.layout import FORMAT_VERSION, MANIFEST
from harness.storage.json_text import CONVENTIONS

NOT_NAMED = "not named"


class Simulated(Settings):
    """Of a run on the simulation bench."""

    # A controller's name, version and digest, or a model's name.
    device: str
    # Each verdict allows for it, as it would for a sensor's error.
    numerical_error: SensorTolerances


class Provenance(Settings):
    started: str
    sequence: str
    bench: str
    device: str
    notes: str = ""
    virtual: bool
    rating: Rating
    tolerances: SensorTolerances
    identities: dict[str, str]
    instrument_notes: dict[str, list[str]] = Field(default_factory=dict)
    versions: dict[str, str]
    seeds: dict[str, int]
    record: LabRecord = LabRecord()
    simulated: Simulated | None = None


class StepEntry(Settings):
    """A step as the manifest keeps it, with the code that judges it."""

    name: str
    kind: str
    # As plain tables, so that a run can be verified without its kinds of test.
    code: dict[str, Any] | None
    requirement: dict[str, Any] | None
    p_pu: float
    q_pu: float
    # Of the device, at this point of a map.
    parameters: dict[str, float] = Field(default_factory=dict)
    settings: dict[str, Any]
    # Why the bench cannot do this step of a campaign.
    not_tested: str = ""


def point_suffix(parameters: Mapping[str, float]) -> str:
    """What follows a step's name at a point of a map."""
    return f" [{', '.join(f'{name} = {value:.12g}' for name, value in parameters.items())}]"


class OwnKind(Settings):
    """Where a run keeps a lab's own kind of test: a file among its inputs, and a name in that file."""

    file: str = Field(pattern=r"^[\w-]+\.py$")
    attribute: str


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    conventions: str = CONVENTIONS
    provenance: Provenance
    # Digests of the bench and of the sequence, which a resumed run has to match.
    fingerprints: dict[str, str]
    steps: tuple[StepEntry, ...]
    own_kinds: dict[str, OwnKind] = Field(default_factory=dict)


def read_manifest(folder: Path) -> Manifest:
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a run folder. Give the folder that holds {MANIFEST}")
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        version = int(stored["format_version"])
    except FileNotFoundError:
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}") from None
    except OSError as error:
        raise InputError(f"{folder / MANIFEST} cannot be read: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged: {error}") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{folder}: format {version} needs a newer gridbench")
    return validate(Manifest, stored, folder / MANIFEST)
