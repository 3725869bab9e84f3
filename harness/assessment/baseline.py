"""What a run keeps of its baseline, so that the comparison can be made again from the run's folder alone."""

import json
from pathlib import Path
from typing import Self

from analysis.errors import InputError
from analysis.settings import Settings
from analysis.signals.recording import EXACT_SENSORS
from harness.assessment.tracked import Tracked
from harness.configuration.toml_file import validate
from harness.storage.evidence.layout import INPUTS
from harness.storage.json_text import to_json
from harness.storage.run_folder import Provenance

BASELINE = "baseline.json"
FORMAT_VERSION = 1


class Baseline(Settings):
    format_version: int = FORMAT_VERSION
    folder: str
    # None for a run of format 1.
    digest: str | None
    provenance: Provenance
    values: tuple[Tracked, ...]
    # The steps whose measurement was in doubt.
    in_doubt: tuple[str, ...] = ()
    tolerances: tuple[str, ...] = ()

    def __str__(self) -> str:
        firmware = self.provenance.record.stated("firmware")
        started = self.provenance.started[:16].replace("T", " ")
        return f"{self.folder} ({started}{f', firmware {firmware}' if firmware else ''})"

    def to_bytes(self) -> bytes:
        return to_json(self.model_dump(), indent=1).encode()

    @classmethod
    def kept_in(cls, run: Path) -> Self | None:
        path = run / INPUTS / BASELINE
        try:
            stored = json.loads(path.read_bytes())
            version = int(stored["format_version"])
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged: {error}") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: format {version} needs a newer gridbench")
        return validate(cls, stored, path)

    def shares_sensors_with(self, run: Provenance) -> bool:
        """Their errors are then the same in both runs, and cancel."""

        def sensing(each: Provenance) -> object:
            sensors = {
                name: item.serial_number
                for name, item in each.record.equipment.items()
                if name in both and name not in each.identities.keys() - {reader}
            }
            return each.bench, each.tolerances.model_dump(), each.identities.get(reader), sensors

        reader, both = (
            run.record.acquisition,
            run.record.equipment.keys() & self.provenance.record.equipment.keys(),
        )
        are_exact = all(each.tolerances.or_ordinary == EXACT_SENSORS for each in (self.provenance, run))
        return are_exact or sensing(self.provenance) == sensing(run)
