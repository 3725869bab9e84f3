"""`gridbench inspect FILE`."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from matplotlib.figure import Figure
from rich.table import Table

from analysis.errors import InputError
from harness.cli import output
from harness.cli.file_options import channel_options
from harness.files import ChannelOptions, read_scan, scan_format
from harness.files.admittance_table import read_table
from harness.files.recording import open_experiment
from harness.files.summary import Summary, summarise_all
from harness.reports import file_plots
from harness.storage.run_folder import file_name

# The JSON, the text, and what draws the plot.
Findings = tuple[dict[str, Any], list[str | Table], Callable[[], Figure] | None]


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@channel_options
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new .png, .svg or .pdf file for the plot.  [default: NAME-channels.png in this folder]",
)
@click.option("--no-plot", is_flag=True, help="Only list the channels.")
@output.json_option
def command(
    files: tuple[Path, ...], channels: ChannelOptions, plot: Path | None, no_plot: bool, as_json: bool
) -> None:
    """List a file's channels, units, rate and length, and plot them.

    It also shows which channels `analyze` would use, and what would stop it. Several files, or a
    folder, are the channels of one experiment.
    """
    file = files[0]
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{plot}: a plot is a .png, .svg or .pdf file")
    if plot and plot.exists():
        raise InputError(f"{plot} exists, and nothing is overwritten. Give another name with --plot")
    kind = scan_format(file)
    payload, text, draw = (
        (_table if kind == "table" else _scan)(file) if kind else _waveforms(files, channels)
    )
    written = (
        None
        if no_plot or draw is None
        else _save(draw(), plot or _free_name(file), asked_for=plot is not None)
    )
    text += [f"Plot: {written}"] if written else []
    output.finish({"file": file, **payload, "plot": written}, as_json, *text)


def _scan(file: Path) -> Findings:
    scan = read_scan(file)
    count, (low_hz, high_hz) = len(scan.frequency_hz), scan.frequency_hz[[0, -1]]
    payload = {"format": scan.format, "frequency_hz": scan.frequency_hz, "admittance_s": scan.admittance_s}
    text = f"{file}: {scan.format} scan, {count} frequencies from {low_hz:g} to {high_hz:g} Hz"
    return payload, [text], lambda: file_plots.scan_figure(file.name, scan)


def _table(file: Path) -> Findings:
    table = read_table(file)
    kind, hz = "impedance" if table.is_impedance else "admittance", table.frequency_hz
    text = [
        f"{file}: {kind} table, {len(hz)} frequencies from {hz.min():g} to {hz.max():g} Hz",
        f"Columns used: {', '.join(map(repr, table.headings))}",
        f"Before analysis: give --current, --q-axis{'' if table.units else ', --units'}",
    ]
    return {"format": "table", "frequency_hz": hz, "columns": table.headings}, [*text], None


def _waveforms(files: tuple[Path, ...], options: ChannelOptions) -> Findings:
    file = files[0]
    with open_experiment(files, options) as tables:
        summaries = summarise_all(tables, options)
    first, *others = (
        {field.name: getattr(summary, field.name) for field in fields(summary) if field.name != "outline"}
        for summary in summaries
    )
    text = [part for summary in summaries for part in _described(file, summary)]
    return first | {"other_tables": others}, text, lambda: file_plots.waveform_figure(file.name, summaries)


def _described(file: Path, summary: Summary) -> Iterator[str | Table]:
    heading = f"{file}: {summary.format}, {summary.samples:,} samples"
    if summary.sample_rate_hz:
        pace = "with a variable step, on average" if summary.variable_step else "at"
        heading += f" {pace} {summary.sample_rate_hz:,.10g} S/s"
    if summary.duration_s is not None:
        heading += f", {summary.duration_s:.6g} s from t = {summary.start_s:.9g} s"
    yield heading
    rows = [
        [
            str(channel.number),
            "".join(filter(str.isprintable, channel.name)),
            "".join(filter(str.isprintable, channel.unit)),
            (channel.role or "") + (f" (x{channel.primary_ratio:g})" if channel.primary_ratio != 1 else ""),
            *(f"{value:.6g}" for value in (channel.min, channel.max, channel.rms)),
        ]
        for channel in summary.channels
    ]
    yield output.table(("#", "channel", "unit", "used as", "min", "max", "rms"), rows)
    yield from (f"Before analysis: {problem}" for problem in summary.problems)


def _free_name(file: Path) -> Path:
    stem = f"{file_name(file.name.partition('.')[0])}-channels"
    names = (Path(f"{stem}{f'-{number}' if number > 1 else ''}.png") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _save(figure: Figure, path: Path, asked_for: bool) -> Path | None:
    try:
        with path.open("xb") as stream, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure.savefig(stream, format=path.suffix[1:].lower(), dpi=110)
    except OSError as error:
        if asked_for:
            raise
        output.say(f"No plot: cannot write {path} here ({error.strerror}). Use --plot")
        return None
    return path
