"""`gridbench init`."""

import shutil
from pathlib import Path

import click

from analysis.errors import InputError
from harness.cli.output import finish, json_option

TEMPLATE = Path(__file__).parent.parent / "lab_template"


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Write a lab folder that runs as it is, on the virtual bench."""
    files = {source: folder / source.stem for source in sorted(TEMPLATE.glob("*.in"))}
    for path in files.values():
        if path.exists():
            raise InputError(f"{path} exists, and nothing is overwritten. Choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for source, path in files.items():
        shutil.copyfile(source, path)
    finish(
        {"files": list(files.values())},
        as_json,
        f"Wrote {', '.join(path.name for path in files.values())} into {folder}. From there, try:",
        "  gridbench run sequence.toml --bench bench.toml",
        "  pytest --bench bench.toml",
    )
