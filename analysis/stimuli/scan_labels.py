"""What a scan notes with each capture, from which it is analysed again."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError

from analysis.errors import InputError
from analysis.signals.recording import Recording


class ScanLabels(BaseModel):
    """Each is stored as a label of its own name. Other tools' files have none."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # What was played. Without them, the tones are searched for.
    tones_hz: list[PositiveFloat] | None = None
    # Only so much of the capture's end counts.
    steady_s: PositiveFloat | None = None
    # A scan that starts afresh begins a new series, and only the last counts.
    series: int | None = None
    # It served to design the experiments, and is not one of them.
    trial: bool = False

    @classmethod
    def of(cls, recording: Recording) -> Self:
        try:
            return cls.model_validate(dict(recording.labels))
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"{recording.name}: its label {problem['loc'][0]}: {problem['msg']}") from error

    def stored(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)
