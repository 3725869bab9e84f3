"""The base of everything that a user writes in a configuration file."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable, with no unknown keys and no NaN or infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
