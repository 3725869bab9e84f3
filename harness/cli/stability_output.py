"""What `modes` and `nyquist` share: the options for a line and a report, and how results are put out."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from harness.cli.output import say
from harness.storage.json_text import to_json

report_option = click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="A folder for result.json and report.html. With --json alone, none is written.",
)


def line_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--compensation", type=float, help="A series capacitor, as a share of X, such as 0.3."),
        click.option("--x-over-r", type=float, help="The line's X/R. [default: 6]"),
        click.option("--scr", type=float, help="The line's short-circuit ratio, before compensation."),
    ):
        command = option(command)
    return command


def lines(facts: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{name}: {value}" for name, value in facts]


def save(out: Path | None, default_name: str, payload: Mapping[str, Any], page: str) -> None:
    from harness.assessment.writing import REPORT, RESULT, write_keeping_earlier
    from harness.storage.run_folder import file_name

    folder = out or Path(file_name(default_name))
    write_keeping_earlier(folder / RESULT, to_json(payload) + "\n")
    write_keeping_earlier(folder / REPORT, page)
    say(f"Report: {folder / REPORT}")
