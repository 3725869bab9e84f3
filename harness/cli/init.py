"""`gridbench init`."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from analysis.errors import InputError
from harness.cli.output import finish, json_option

if TYPE_CHECKING:
    from controllers.sampled.description import Description

TEMPLATE = Path(__file__).parent.parent / "lab_template"


@click.command()
@click.argument("folder", metavar="DIR", required=False, type=click.Path(path_type=Path))
@click.option(
    "--controller",
    metavar="FILE",
    help="Write only a device file for this library, FMU or FILE.py:Class. This runs its code.",
)
@json_option
def command(folder: Path | None, controller: str | None, as_json: bool) -> None:
    """Write a lab folder that runs as it is, or a device file for your own controller."""
    if controller is not None:
        _write_device_file(controller, folder or Path(), as_json)
        return
    if folder is None:
        raise click.UsageError("Give the folder DIR to write, or --controller FILE.")
    files = {source: folder / source.stem for source in sorted(TEMPLATE.glob("*.in"))}
    _make_room(folder, files.values())
    for source, path in files.items():
        shutil.copyfile(source, path)
    finish(
        {"files": list(files.values())},
        as_json,
        f"Wrote {', '.join(path.name for path in files.values())} into {folder}. From there, try:",
        "  gridbench run sequence.toml --bench bench.toml",
        "  pytest --bench bench.toml",
    )


def _make_room(folder: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists, and nothing is overwritten. Choose another folder")
    folder.mkdir(parents=True, exist_ok=True)


def _write_device_file(named: str, folder: Path, as_json: bool) -> None:
    from harness.configuration.controller_draft import draft
    from harness.configuration.controller_file import describe_controller, read_controller

    file = read_controller(named)
    description = describe_controller(file)
    path, place = folder / f"{file.path.stem}.toml", file.path
    _make_room(folder, [path])
    with suppress(ValueError):  # on another drive
        place = Path(os.path.relpath(file.path.resolve(), folder.resolve()))
    path.write_text(
        draft(description, place.as_posix() + f":{file.class_name}" * bool(file.class_name)), "utf-8"
    )
    facts: dict[str, Any] = asdict(description) | {"sha256": file.sha256}
    for parameter in facts["parameters"]:
        parameter["kind"] = parameter["kind"].__name__
    finish(
        {"files": [path], "controller": facts},
        as_json,
        *_listing(description),
        f"Wrote {path}. Check the lines that are marked GUESS, and then try:",
        f"  gridbench run miso --bench simulation --device {path}",
    )


def _listing(about: "Description") -> Iterator[str]:
    timing = f"called every {about.sample_time_s * 1e6:g} us" if about.sample_time_s else "no sample time"
    yield f"{about.name} {about.version}".strip() + f": {about.interface}, {timing}"
    tables = {
        "Inputs": [(each.name, f"width {each.width}", each.unit, each.about) for each in about.inputs],
        "Outputs": [(each.name, f"width {each.width}", each.unit, each.about) for each in about.outputs],
        "Parameters": [
            (each.name, "no default" if each.default is None else f"{each.default!r}", each.unit, each.about)
            for each in about.parameters
        ],
    }
    for title, rows in tables.items():
        yield f"{title}:" if rows else f"{title}: none"
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
