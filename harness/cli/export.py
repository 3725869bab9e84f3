"""`gridbench export RUN`."""

import itertools
from pathlib import Path

import click

from harness.assessment import assess_run
from harness.assessment.analysis_folder import is_analysis_folder, stored_result
from harness.cli import output
from harness.exports.export import FORMATS, export
from harness.storage.run_folder import RunFolder


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "formats",
    type=click.Choice([*FORMATS, "matlab"], case_sensitive=False),
    multiple=True,
    help="The format to write. May be repeated. Default: all. comtrade is for the captures, the others for "
    "the results.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write. Default: a new one in the run folder.",
)
@output.trust_option
@output.json_option
def command(run: Path, formats: tuple[str, ...], out: Path | None, trust_code: bool, as_json: bool) -> None:
    """Write a run's scans, steps, checks and captures for other tools. Nothing is overwritten.

    RUN may also be a folder that `analyze --out` wrote.
    """
    result = (
        stored_result(run) if is_analysis_folder(run) else assess_run(RunFolder(run), trust_code=trust_code)
    )
    folders = (run / f"export{f'-{number}' * (number > 1)}" for number in itertools.count(1))
    out = out or next(folder for folder in folders if not folder.exists())
    exported = export(result, out, [name.removesuffix("lab") for name in formats] or FORMATS)
    for remark in result.integrity:
        output.say(remark)
    for omission in exported.omissions:
        output.say(f"Left out: {omission}")
    payload = {"folder": out, "files": exported.files, "omissions": exported.omissions}
    output.finish(payload, as_json, f"Wrote {len(exported.files)} files to {out}")
