"""A DirectRig that plays unbalanced dips, and switches its impedance under load."""

from types import SimpleNamespace

import numpy as np

from analysis.signals.frames import space_vector
from tests.support.direct_rig import DirectRig
from tests.support.event_trials import BENCH_PU


class FaultRig(DirectRig):
    """Its sensors see no zero sequence. `switched` gives the real impedance for the one asked for."""

    _switch = None

    def __init__(self, model, *, switched=lambda asked_pu: asked_pu + BENCH_PU, **options):
        super().__init__(model, **options)
        self._switched = switched
        self._carrier.next = lambda count: space_vector(self._carrier.next_phases(count))

    def record(self, name, duration_s, *, impedances_pu=None, **options):
        self._asked = impedances_pu or {}
        return super().record(name, duration_s, **options)

    def _start(self, stimulus):
        super()._start(stimulus)
        self._switch = next(iter(self._asked.items()), None)

    def _advance(self, duration_s):
        if not self._switch:
            return super()._advance(duration_s)
        (after_s, asked_pu), self._switch = self._switch, None
        before = super()._advance(after_s)
        self._grid_pu = self._switched(asked_pu)
        return np.hstack([before, super()._advance(duration_s - after_s)])

    def instrument(self, role):
        return SimpleNamespace(needs_operator=False)
