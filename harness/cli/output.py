"""What the commands share: results on standard output, messages and progress on standard error."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from analysis.judging.checks import Outcome
from harness.storage.json_text import to_json

EXIT_STATUS = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3, "unsafe": 4}

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
trust_option = click.option(
    "--trust-code",
    is_flag=True,
    help="Run the Python file of a lab's own kind of test, which a run folder keeps.",
)


def say(message: str) -> None:
    click.echo(message, err=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    built = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        built.add_row(*row)
    return built


def finish(
    payload: Mapping[str, Any], as_json: bool, *text: str | Table, verdict: Outcome | None = None
) -> NoReturn:
    """Prints the result, as JSON or for people, and exits with the verdict's status."""
    if as_json:
        click.echo(to_json(payload))
    else:
        console = Console(markup=False, highlight=False, emoji=False)
        for part in text:
            console.print(part, soft_wrap=isinstance(part, str))
    raise click.exceptions.Exit(EXIT_STATUS[verdict])


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float, float], None]]:
    """Yields a function to call with the work done and the total."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    hidden = not console.is_terminal
    with Progress(*columns, TimeRemainingColumn(), console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
