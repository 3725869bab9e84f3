"""What a test report says beside its results: who tested what, and with which equipment.

An empty text was not given.
"""

import unicodedata
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from analysis.settings import Settings
from instruments.roles import any_virtual

MOST_CHARACTERS = 4000
# In the order of an answer to *IDN?.
NAMEPLATE = ("make", "model", "serial_number", "firmware")


def _text(given: Any) -> str:
    # TOML reads the firmware 1.10 as 1.1.
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise ValueError("put it in quotes, so that it is kept as you wrote it")
    text = str(given).replace("\r\n", "\n").strip()
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"it is over the limit of {MOST_CHARACTERS} characters")
    for character in text:
        if character not in "\n\t" and unicodedata.category(character) in ("Cc", "Cs"):
            raise ValueError(
                f"it holds {character!r}, which cannot be printed. Take it out. In a TOML file, text with "
                "a backslash needs single quotes"
            )
    return text


def _day(given: Any) -> str:
    if isinstance(given, date):
        return f"{given:%Y-%m-%d}"
    try:
        return _text(given) and date.fromisoformat(_text(given)).isoformat()
    except ValueError:
        raise ValueError(f"write the date as year-month-day, such as 2027-03-31, not {given!r:.40}") from None


Words = Annotated[str, BeforeValidator(_text)]
Day = Annotated[str, BeforeValidator(_day)]


class Particulars(Settings):
    """The `[record]` table of a bench file, and the keys of `--record`."""

    laboratory: Words = ""
    customer: Words = ""
    report_number: Words = ""
    operator: Words = ""
    ambient: Words = ""
    make: Words = ""
    model: Words = ""
    serial_number: Words = ""
    firmware: Words = ""
    method: Words = ""
    deviations: Words = ""


class Equipment(Settings):
    """An `[equipment.NAME]` table: an instrument of that name, or a sensor."""

    model: Words = ""
    serial_number: Words = ""
    certificate: Words = ""
    calibrated: Day = ""
    # The last day on which the calibration holds.
    due: Day = ""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.due and self.due < self.calibrated:
            raise ValueError(f"due, {self.due}, is before calibrated, {self.calibrated}")
        return self


def calibration_remarks(equipment: Mapping[str, Equipment], first_day: str, last_day: str) -> list[str]:
    """Of each calibration that does not cover all of these days."""
    remarks = []
    for name, each in equipment.items():
        if each.due and each.due < last_day:
            remarks.append(f"The calibration of {name} ran out on {each.due}.")
        elif each.calibrated > first_day:
            remarks.append(f"The calibration of {name} is dated {each.calibrated}, which is after the test.")
    return remarks


def nameplate_in(identity: str) -> dict[str, str]:
    """What an identity tells, if it is in the form of *IDN?. There, 0 stands for what is not known."""
    fields = [] if any_virtual(identity) else [field.strip() for field in identity.split(",")]
    if len(fields) != len(NAMEPLATE):
        return {}
    return {key: text for key, text in zip(NAMEPLATE, fields, strict=True) if text not in ("", "0")}


class LabRecord(Settings):
    """Of one session. A run that was resumed has several."""

    particulars: Particulars = Particulars()
    # Those of them that were given for this run, over the bench file's.
    given: dict[str, str] = Field(default_factory=dict)
    # The device's make, model, serial_number and firmware, as it gave them itself.
    nameplate: dict[str, str] = Field(default_factory=dict)
    equipment: dict[str, Equipment] = Field(default_factory=dict)
    # Each instrument's driver, with its version.
    drivers: dict[str, str] = Field(default_factory=dict)
    # The name of the instrument that reads the sensors.
    acquisition: str = ""
    # The call of pytest's `bench` that made the run.
    test: str = ""

    def stated(self, key: str) -> str:
        """What people gave, or else the device. Where they differ, both."""
        written, read = str(getattr(self.particulars, key)), self.nameplate.get(key, "")
        return f"{written} (the device says {read})" if key in self.conflicts else written or read

    @property
    def conflicts(self) -> list[str]:
        return [
            key for key, read in self.nameplate.items() if getattr(self.particulars, key) not in ("", read)
        ]
