"""gridbench pll: the adaptive PLL, from training to a target's budget."""

import shlex
import time
from contextlib import closing
from pathlib import Path

import click

from analysis.errors import InputError
from harness.cli.output import finish, json_option, progress_bar, say, table
from harness.pll.files import design_text, load_design, load_for_device, read_rows
from harness.storage.json_text import to_json

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_LONGEST_GAP_S = 2.5  # in the telemetry

weights_option = click.option("--weights", type=FILE, help="A weights file. Default: the built-in weights.")
bench_option = click.option(
    "--bench",
    default="virtual-gfl",
    show_default=True,
    metavar="NAME",
    help="A built-in bench or a bench file.",
)


@click.group()
def command() -> None:
    """Train, compare, build, deploy and budget the adaptive PLL."""


@command.command()
@click.option(
    "--out", type=NEW_FILE, default="weights.toml", show_default=True, help="The weights file to write."
)
@click.option("--device", default="gfl-paper", show_default=True, metavar="NAME", help="A gfl-sampled model.")
@click.option("--tuning", "tuning_file", type=FILE, help="A weights file whose [tuning] sets the limits.")
@click.option(
    "--rows", "row_files", type=FILE, multiple=True, help="A CSV file of gains measured on a bench."
)
@click.option("--points", type=click.IntRange(0, 20_000), default=800, show_default=True, help="To simulate.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed.")
@click.option(
    "--jobs", type=click.IntRange(1, 256), help="The number of processes. Default: one for each core."
)
@json_option
def train(
    out: Path,
    device: str,
    tuning_file: Path | None,
    row_files: tuple[Path, ...],
    points: int,
    seed: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Search for the best gains over power and grid strength, and fit the offline network to them."""
    from controllers.pll.training import fit, search
    from harness.assessment.writing import write_keeping_earlier

    model, limits = load_for_device(tuning_file, device)
    tuning = limits.tuning
    measured = [row for path in row_files for row in read_rows(path, tuning)]
    with progress_bar("Searching") as progress:
        found = fit([*search(model, tuning, points, seed, jobs or -1, progress), *measured], tuning, seed)

    words = [
        "gridbench",
        "pll",
        "train",
        "--points",
        str(points),
        "--seed",
        str(seed),
        "--device",
        Path(device).name,
    ]
    words += ["--tuning", tuning_file.name] if tuning_file else []
    words += [word for path in row_files for word in ("--rows", path.name)]
    write_keeping_earlier(out, design_text(found.design.model_copy(update={"made_by": shlex.join(words)})))
    errors = {
        name: {"rms": rms, "worst": worst}
        for name, rms, worst in zip(("kp", "ki"), found.rms_error, found.worst_error, strict=True)
    }
    counts = {
        "fitted_rows": found.fitted_rows,
        "held_out_rows": found.held_out_rows,
        "measured_rows": len(measured),
    }
    finish(
        {"weights": out, **counts, "held_out_error": errors},
        as_json,
        f"Fitted to {found.fitted_rows} operating points. The error on {found.held_out_rows} others:",
        table(
            ("", "rms", "worst"),
            ((name, f"{e['rms']:.3g}", f"{e['worst']:.3g}") for name, e in errors.items()),
        ),
        f"Weights: {out}",
    )


@command.command()
@weights_option
@click.option("--out", type=FOLDER, default="pll-comparison", show_default=True, help="The folder to write.")
@click.option("--device", default="gfl-paper", show_default=True, metavar="NAME", help="A gfl-sampled model.")
@click.option(
    "--cases",
    type=click.IntRange(0, 10_000),
    default=40,
    show_default=True,
    help="The number of random cases.",
)
@json_option
def compare(weights: Path | None, out: Path, device: str, cases: int, as_json: bool) -> None:
    """Simulate the default PLL beside seven others, and write a report."""
    from controllers.pll.comparison import CONTENDERS
    from harness.assessment.writing import write_keeping_earlier
    from harness.pll import compare as comparing

    model, design = load_for_device(weights, device)
    with progress_bar("Simulating") as progress:
        result = comparing.compare(design, model, cases, progress)
    write_keeping_earlier(out / "result.json", to_json(result.to_dict(), indent=1) + "\n")
    write_keeping_earlier(out / "report.html", comparing.render_comparison(result))
    lines = []
    for name in CONTENDERS:
        kept = sum(scores[name].lost_lock_s is None for scores in result.scores.values())
        random = f"{result.tallies[name].kept_lock} of {cases}" if cases else ""
        lines.append((name, f"{kept} of {len(result.scores)}", random))
    summary = table(("Kept lock", "Scenarios", "Random cases"), lines)
    report = out / "report.html"
    finish(result.to_dict() | {"report": report}, as_json, summary, result.learning, f"Report: {report}")


@command.command()
@weights_option
@click.option("--out", type=FOLDER, default="pll-firmware", show_default=True, help="The folder to write.")
@click.option("--device", metavar="NAME", help="A gfl-sampled model. The built-in weights are scaled to it.")
@click.option("--sources-only", is_flag=True, help="Write only the sources. This needs no compiler.")
@json_option
def build(weights: Path | None, out: Path, device: str | None, sources_only: bool, as_json: bool) -> None:
    """Export the firmware's sources, weights header and porting page, and cross-compile for Cortex-M4."""
    from controllers.pll import toolchain

    design = load_for_device(weights, device)[1] if device else load_design(weights)
    if not sources_only:
        toolchain.require_tools()
    toolchain.export(design, out)
    image = None if sources_only else toolchain.cross_compile(out)
    text = [f"Sources, gb_weights.h and PORTING.md: {out}", *([f"Image: {image}"] if image else [])]
    finish({"folder": out, "image": image}, as_json, toolchain.describe(design.tuning), *text)


@command.command()
@weights_option
@bench_option
@json_option
def deploy(weights: Path | None, bench: str, as_json: bool) -> None:
    """Stage weights and limits on the DSP, test them there, and commit. The converter must be stopped."""
    from harness.pll.target import open_target

    design = load_design(weights)
    with open_target(bench, "pll deploy") as (dsp, _), progress_bar("Replaying test vectors") as progress:
        before = dsp.status().set_checksum
        checksum = dsp.deploy(design, progress)
        identity = dsp.connect()
    payload = {"target": identity, "previous_checksum": f"{before:08x}", "checksum": f"{checksum:08x}"}
    finish(
        payload, as_json, f"The new weights replace set {before:08x}, until the target is reset.", identity
    )


@command.command()
@bench_option
@click.option(
    "--rt-box-models",
    type=FILE,
    nargs=2,
    metavar="WITHOUT WITH",
    help="Run these builds, without and with the tuner, on the RT Box and read its load.",
)
@json_option
def budget(bench: str, rt_box_models: tuple[Path, Path] | None, as_json: bool) -> None:
    """The firmware's worst-case time and its memory, against the bench file's budget.

    Exits 1 when over, and 3 when the budget lies between the bounds on the cycles.
    """
    from harness.pll.budget import NOT_CYCLES, measure_budget, rt_box_load
    from harness.pll.target import open_target

    with open_target(bench, "pll budget") as (dsp, whole), progress_bar("Replaying test vectors") as progress:
        identity, found = dsp.connect(), measure_budget(dsp, progress)
        load = rt_box_load(whole, rt_box_models or ())
    limits = found.limits
    rows = [
        ("PLL step", f"{found.step} {found.unit}", ""),
        ("Update, over ten samples", f"{found.update} {found.unit}", ""),
        ("Sample", f"{found.sample} {found.unit}", ""),
        ("Sample, with entry and exit", found.cycles, f"{found.allowed_cycles} cycles"),
        ("Flash", f"{found.flash_bytes} bytes", f"{limits['flash_bytes']} bytes"),
        ("RAM, without the stack", f"{found.ram_bytes} bytes", f"{limits['ram_bytes']} bytes"),
    ]
    notes = [f"Entry and exit are taken as {dsp.settings.interrupt_cycles} cycles."]
    if found.unit == "instructions":
        notes += [f"The high bound is for flash_wait_states = {dsp.settings.flash_wait_states}.", NOT_CYCLES]
    if load:
        loads = {
            "as it runs": load.present_percent,
            "without the tuner": load.without_tuner_percent,
            "with the tuner": load.with_tuner_percent,
        }
        shown = ", ".join(f"{percent:.0f} % {name}" for name, percent in loads.items() if percent is not None)
        mark = " This is a STAND-IN's fixed figure, not a measurement." if load.stand_in and shown else ""
        notes.append(f"RT Box load: {shown or 'no model is running'}.{mark}")
    finish(
        {**found.to_dict(), "target": identity, "rt_box": load},
        as_json,
        identity,
        table(("", "Worst case", "Budget"), rows),
        *notes,
        found.conclusion,
        verdict=found.verdict,
    )


@command.command()
@bench_option
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, 86_400),
    default=10.0,
    show_default=True,
    help="How long to record.",
)
@click.option("--out", type=NEW_FILE, default="telemetry.h5", show_default=True, help="The file to write.")
@json_option
def telemetry(bench: str, seconds: float, out: Path, as_json: bool) -> None:
    """Stream the DSP's gains, error and cycle counts to an HDF5 file."""
    from harness.pll.target import open_target
    from harness.storage.capture_file import open_log_writer
    from instruments.errors import BenchFault
    from instruments.roles import TELEMETRY_CHANNELS

    if out.exists():
        raise InputError(f"{out} exists, and is never overwritten")
    with open_target(bench, "pll telemetry") as (dsp, _), progress_bar("Recording") as progress:
        identity = dsp.connect()
        dsp.start_telemetry()
        wanted = round(seconds * dsp.telemetry_rate_hz)
        out.parent.mkdir(parents=True, exist_ok=True)
        with closing(open_log_writer(out, TELEMETRY_CHANNELS, dsp.telemetry_rate_hz, wanted)) as log:
            heard_s = time.monotonic()
            while log.count < wanted:
                if len(rows := dsp.read_telemetry()):
                    log.append(rows[: wanted - log.count])
                    heard_s = time.monotonic()
                elif time.monotonic() - heard_s > _LONGEST_GAP_S:
                    raise BenchFault("the DSP answers, but takes no samples")
                progress(log.count, wanted)
                time.sleep(0.02)
    if dsp.records_missed:
        say(
            f"{dsp.records_missed} records were overwritten before they were read: time_s shows where. "
            "Whole telemetry needs 57,600 baud or more."
        )
    payload = {"file": out, "records": wanted, "missed": dsp.records_missed, "target": identity}
    finish(payload, as_json, identity, f"{wanted} records: {out}")
