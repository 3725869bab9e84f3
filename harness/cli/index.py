"""`gridbench index`."""

from pathlib import Path

import click

from harness.cli.output import finish, json_option
from harness.comparison.index import INDEX, write_index
from harness.scheduling.scheduler import read_history


@click.command()
@click.argument("folder", default="runs", type=click.Path(path_type=Path, exists=True, file_okay=False))
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Write FOLDER/index.html: every run under FOLDER, with its firmware, regressions and trends.

    It reads only each run's run.json and result.json. FOLDER is `runs` by default.
    """
    runs = write_index(folder, read_history(folder))
    damaged = [f"{run.folder} is damaged: {run.details[0]}" for run in runs if run.outcome == "damaged"]
    finish(
        {"index": folder / INDEX, "runs": [run.to_dict() for run in runs]},
        as_json,
        *damaged,
        f"Index of {len(runs)} run{'s' * (len(runs) != 1)}: {folder / INDEX}",
    )
