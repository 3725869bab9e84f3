"""The report of a modal study, with its sweep and, for a network, where the critical mode shows."""

from analysis.stability.sweep import Region, RootLocus
from controllers.linear.network import Network
from controllers.linear.on_grid import OnGrid
from harness.reports.page import embed, plot_style, render
from harness.stability import modes_plots as plots
from harness.stability.modal_study import ModalStudy, leaders, sweep_lines

_LEVERS = 10


@plot_style()
def render_modes(study: ModalStudy, sweep: RootLocus | Region | None = None) -> str:
    system, focus = study.system, study.focus
    shares = dict(list(focus.participation.items())[:_LEVERS])
    figures = {"eigenvalues": plots.eigenvalues(study.found.modes, focus)}
    if isinstance(system, Network):
        shares = system.participation(focus)
        figures["observability"] = plots.network_map(system, system.observability(focus))
    figures["participation"] = plots.causes(shares, study.levers()[:_LEVERS])
    transient = system.step_response() if isinstance(system, Network | OnGrid) else None
    if transient:
        figures["step response"] = plots.transient(transient)
    if sweep:
        figures["sweep"] = plots.region(sweep) if isinstance(sweep, Region) else plots.root_locus(sweep)
    return render(
        "modes.html",
        title=f"Modes of {system.name}",
        study=study,
        images={name: embed(figure, f"Plot of the {name}") for name, figure in figures.items()},
        transient=transient,
        sweep_lines=sweep_lines(sweep) if sweep else [],
        inverters=system.inverters if isinstance(system, Network) else (),
        leaders=leaders,
    )
