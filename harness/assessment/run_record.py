"""The record of a whole run, from those of its sessions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from harness.storage.evidence.lab_record import (
    Equipment,
    LabRecord,
    Particulars,
    calibration_remarks,
    nameplate_in,
)
from harness.storage.run_folder import Sitting

NOT_GIVEN = "not given"
DECISION_RULE = (
    "A check passes if its whole interval, at 95 % coverage, lies within the limits. It fails if the whole "
    "interval lies outside them, and is otherwise inconclusive. A value with no interval is judged as it "
    "stands."
)
_DAY = slice(len("2027-03-31"))


def _in_turn(values: Iterable[str]) -> str:
    """What the sessions said, with each change."""
    said: list[str] = []
    for value in values:
        if [value] != said[-1:]:
            said.append(value)
    return "; then ".join(value or NOT_GIVEN for value in said) if any(said) else ""


@dataclass(frozen=True)
class RunRecord:
    sittings: tuple[Sitting, ...]

    @property
    def _records(self) -> list[LabRecord]:
        return [sitting.record for sitting in self.sittings]

    @property
    def ended(self) -> str:
        """Empty if the journal has no shutdown for the last session."""
        return self.sittings[-1].ended if self.sittings[-1].has_shutdown else ""

    @property
    def particulars(self) -> dict[str, str]:
        return {key: _in_turn(each.stated(key) for each in self._records) for key in Particulars.model_fields}

    @property
    def read_from_device(self) -> list[str]:
        first = self._records[0]
        return [key for key in first.nameplate if not getattr(first.particulars, key)]

    @property
    def equipment(self) -> dict[str, dict[str, str]]:
        """Each instrument, and then the sensors."""
        identities, blank = self.sittings[0].identities, Equipment()
        listed = {}
        for name in dict.fromkeys(
            [*identities, *(name for each in self._records for name in each.equipment)]
        ):
            items = [each.equipment.get(name, blank) for each in self._records]
            listed[name] = {
                key: _in_turn(getattr(item, key) for item in items) for key in Equipment.model_fields
            }
            listed[name]["identity"] = identity = identities.get(name, "")
            if not listed[name]["serial_number"]:
                listed[name]["serial_number"] = nameplate_in(identity).get("serial_number", "")
            listed[name]["driver"] = _in_turn(each.drivers.get(name, "") for each in self._records)
        return listed

    @property
    def remarks(self) -> list[str]:
        """What stands beside the verdict."""
        remarks = []
        for sitting in self.sittings:
            record = sitting.record
            remarks += calibration_remarks(record.equipment, sitting.started[_DAY], sitting.ended[_DAY])
            remarks += [
                f"The device gives its {key.replace('_', ' ')} as {record.nameplate[key]}, and the record "
                f"says {getattr(record.particulars, key)}."
                # People spell a make or a model as they like.
                for key in record.conflicts
                if key in ("serial_number", "firmware")
            ]
        return list(dict.fromkeys(remarks))

    def to_dict(self) -> dict[str, Any]:
        def or_null(texts: dict[str, str]) -> dict[str, str | None]:
            return {key: text or None for key, text in texts.items()}

        return {
            **or_null(self.particulars | {"started": self.sittings[0].started, "ended": self.ended}),
            "read_from_device": self.read_from_device,
            "equipment": {name: or_null(item) for name, item in self.equipment.items()},
            "decision_rule": DECISION_RULE,
            "remarks": self.remarks,
        }
