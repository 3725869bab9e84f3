"""The errors for anything that a user can put right."""


class InputError(ValueError):
    """Bad usage or input. Its message is one line that names the cause."""


class RatingMisfit(InputError):
    """The data do not fit the stated rating. `key` is the field of the Rating that is in doubt."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key
