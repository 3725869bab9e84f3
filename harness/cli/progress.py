"""Shows a run's events as a progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.cli.output import progress_display
from sequences.live.run_events import Emit, Progress, RunEvent, StepEnded, StepStarted


@contextmanager
def run_progress(title: str, shown: bool = True) -> Iterator[Emit | None]:
    """Yields the reader of the events, or None if there is no terminal to show them on."""
    with progress_display(shown) as bar:
        task = bar.add_task(title, total=None)

        def read(event: RunEvent) -> None:
            match event:
                case Progress(done_s, total_s):
                    bar.update(task, completed=done_s, total=total_s)
                case StepStarted(name=name):
                    bar.update(task, description=f"{title}: {name}")
                case StepEnded(name=name, verdict=str(verdict)):
                    bar.console.out(f"{name}: {verdict.upper()}", highlight=False)

        yield None if bar.disable else read
