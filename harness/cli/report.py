"""`gridbench report`."""

from pathlib import Path

import click

from harness.assessment import assess_run
from harness.assessment.writing import save, write_report
from harness.cli.output import finish, json_option, trust_option
from harness.runs.summary import check_lines
from harness.storage.run_folder import RunFolder


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE.html",
    help="The file to write. Default: report.html in the run folder, or comparison.html here.",
)
@trust_option
@json_option
def command(runs: tuple[Path, ...], out: Path | None, trust_code: bool, as_json: bool) -> None:
    """Write a run's report again from its captures, or a report that compares several runs.

    A comparison also takes the folders that `analyze --out` and `step --out` wrote.
    An earlier report that differs is kept under a numbered name.
    """
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{out} does not end in .html", param_hint="--out")
    if len(runs) > 1:
        from harness.comparison.report import compare

        out = compare(runs, out or Path("comparison.html"), trust_code)
        finish({"report": out}, as_json, f"Report: {out}")
    result = assess_run(RunFolder(runs[0]), trust_code=trust_code)
    if out:
        write_report(result, out)
    else:
        out = save(result, runs[0])
    payload = {"report": out, "verdict": result.verdict, "checks": result.checks, "digest": result.digest}
    finish(
        payload,
        as_json,
        *check_lines(result.checks),
        *result.remarks,
        f"Report: {out}",
        verdict="unsafe" if result.outcome == "unsafe" else None,
    )
