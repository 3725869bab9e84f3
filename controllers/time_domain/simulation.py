"""One Model on a source, in the time domain."""

from analysis.arrays import Complexes
from controllers.model import Model
from controllers.time_domain.model_site import ModelSite
from controllers.time_domain.site import SiteCircuit


class ModelConverter:
    """A `Converter`: the `ModelSite` of a device that is alone, and always runs."""

    def __init__(self, model: Model, step_s: float) -> None:
        self._site = site = ModelSite(model, step_s)
        self.step_s, self.reactive_kind = step_s, site.units[0].reactive_kind
        self.set_references, self.start_at = site.units[0].set_references, site.start_at
        self.states = site.states[0]
        self.synchronise(1 + 0j)

    def set_running(self, running: bool) -> None:
        """A Model has no state while it is stopped."""

    def synchronise(self, bus_pu: complex) -> None:
        self._site.restart(bus_pu)

    def advance(self, source_pu: Complexes, grid_pu: complex | None) -> tuple[Complexes, Complexes]:
        voltage, (current,), _ = self._site.advance(source_pu, SiteCircuit(grid_pu))
        return voltage, current
