"""Helps with a name that was typed wrongly."""

import difflib
from collections.abc import Iterable


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence to follow "unknown name": the nearest valid one, or else all of them."""
    by_lower = {other.lower(): other for other in valid}
    # A name typed without its unit is nearer than its letters alone say.
    near = [other for other in by_lower if other.rpartition("_")[0] == name.lower()]
    near += difflib.get_close_matches(name.lower()[:100], by_lower, n=1)
    return (
        f"Did you mean {by_lower[near[0]]}?"
        if near
        else f"Choose from: {', '.join(by_lower.values()) or 'none'}"
    )
