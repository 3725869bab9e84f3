"""What an open bench can tell for a run's record."""

import hashlib
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from harness.benches.opening import OpenBench
from harness.storage.evidence.lab_record import NAMEPLATE, LabRecord, nameplate_in
from instruments.optional import HasNameplate, has
from instruments.registry import BUILT_IN, ENTRY_POINT_GROUP, driver_file
from sequences.live.bench import Bench

_DIGEST_DIGITS = 12


def read_record(
    opened: OpenBench, identities: Mapping[str, str], given: Mapping[str, str], test: str
) -> LabRecord:
    definition = opened.definition
    return LabRecord(
        particulars=definition.file.record.model_copy(update=given),
        given=dict(given),
        nameplate=_nameplate(opened.bench, identities),
        equipment=definition.file.equipment,
        drivers={
            name: _driver_version(table["driver"], definition.path.parent)
            for name, table in definition.instrument_tables().items()
        },
        acquisition=next(
            (name for name, each in opened.bench.instruments.items() if "acquisition" in each.roles), ""
        ),
        test=test,
    )


def _nameplate(bench: Bench, identities: Mapping[str, str]) -> dict[str, str]:
    if has(bench.device, HasNameplate):
        told = bench.device.nameplate
        return {key: str(told[key]) for key in NAMEPLATE if told.get(key)}
    # The identity of a simulator, or of a rack that also switches, is not the inverter's.
    names = (name for name, each in bench.instruments.items() if set(each.roles) - {"target"} == {"device"})
    return nameplate_in(identities.get(next(names, ""), ""))


def _driver_version(name: str, beside: Path) -> str:
    if path := driver_file(name, beside):
        return f"{name}, SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()[:_DIGEST_DIGITS]}"
    name = name.strip().lower()
    offers = () if name in BUILT_IN else metadata.entry_points(group=ENTRY_POINT_GROUP, name=name)
    package = next((entry.dist for entry in offers), metadata.distribution("gridbench"))
    return f"{name}, {package.name} {package.version}" if package else name
