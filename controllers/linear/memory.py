"""Finds out whether a model's equations remember anything from one call to the next."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from analysis.arrays import Complexes
from analysis.errors import InputError
from controllers.model import Model

# From no load to past any current limit, so that a latch or a peak detector is set off.
_CURRENTS_PU = (0j, 0.5 + 0.1j, 3 - 2j, -3 + 2j, 0.5 + 0.1j, 0.01j)
_PARAMETER_STEP = 0.01


def _answers(model: Model, order: range) -> Iterator[Complexes]:
    """The derivatives and the voltage. Each probe has other states and other parameters."""
    rest = np.array(model.initial(1 + 0j, model.parameters), dtype=float)
    for number in order:
        current_pu, values = _CURRENTS_PU[number], model.parameters._asdict()
        scale = 1 + _PARAMETER_STEP * number
        moved = {name: value * scale for name, value in values.items() if isinstance(value, float)}
        x, dx, voltage = rest + abs(current_pu) / 10, np.zeros(len(rest)), complex(np.nan)
        # Far from rest the equations may be undefined, which is no memory.
        with suppress(ArithmeticError, ValueError, TypeError), np.errstate(all="ignore"):
            voltage = model.equations(x, current_pu, model.parameters._replace(**moved), dx)
        yield np.append(dx, voltage)


def refuse_memory(model: Model, fresh_copy: Model | None = None) -> None:
    """Asks the same questions in both orders. An unused copy also shows what a first call keeps."""
    order = range(len(_CURRENTS_PU))
    forwards, backwards = list(_answers(model, order)), list(_answers(fresh_copy or model, order[::-1]))
    if not np.allclose(forwards, backwards[::-1], rtol=1e-12, atol=1e-12, equal_nan=True):
        raise InputError(
            "equations() gives different answers to the same x, i and p, so it keeps a state between calls, "
            "or uses the time or random numbers. Put every state in x, with its derivative in dx"
        )
