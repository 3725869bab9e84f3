"""The entry point: finds the subcommand, and turns errors into one line and an exit status."""

import gc
import importlib
import json
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from analysis.errors import InputError, RatingMisfit
from harness.cli.streams import end_standard_output, outliving_their_readers
from harness.system.stop_signals import handling_signals
from instruments.errors import BenchFault

BAD_INPUT = 2
BENCH_FAULT = 4
# Python's own 700 would search the libraries again and again while they load.
_OBJECTS_PER_COLLECTION = 10_000
RATING_OPTIONS = {"f0_hz": "--f0", "s_base_va": "--s-base", "v_base_v": "--v-base"}

# The summaries stand here so that --help imports none of the commands.
COMMANDS = {
    "demo": "Scan two simulated inverters and judge them against ERCOT.",
    "init": "Write a lab folder with a bench, a sequence and a test.",
    "bench": "Check a bench, make it safe, clear its latch, or serve a virtual one.",
    "run": "Run a sequence on a bench.",
    "watch": "Show a run that is going on, from another terminal.",
    "schedule": "Run sequences at set times.",
    "analyze": "Extract the Jacobian from a run or from files, and judge it.",
    "step": "Measure and judge a recorded phase or magnitude jump.",
    "event": "Measure and judge a recorded frequency ramp, dip or swell.",
    "inspect": "List and plot the channels of a file.",
    "envelope": "Print a grid code's frequency-domain envelopes.",
    "report": "Write the report of a run, or compare several.",
    "index": "List a folder of runs, and plot their trends.",
    "verify": "Check that a run folder is as it was recorded.",
    "export": "Write a run's results or captures in another format.",
    "modes": "Eigenvalues, participation and sweeps of a model or network.",
    "nyquist": "Stability of a scanned device on a grid.",
    "pll": "Train, compare, build, deploy and budget the adaptive PLL.",
}


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"harness.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyCommands)
@click.version_option(package_name="gridbench")
def gridbench() -> None:
    """Take a grid inverter from the bench to a verdict.

    Exit status: 0 pass or done, 1 fail, 2 bad usage or input, 3 inconclusive, 4 bench fault or abort.
    """


def main(arguments: list[str] | None = None) -> NoReturn:
    """Left to find the arguments itself, click expands wildcards on Windows."""
    if arguments is None:
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
    with outliving_their_readers(), handling_signals(signal.default_int_handler):
        status = _status_of(arguments)
        if arguments is None:
            end_standard_output()
            gc.freeze()  # Or Python would spend half a second on collecting the libraries as it exits.
    sys.exit(status)


def _status_of(arguments: list[str] | None) -> int:
    def stop(message: str, status: int) -> int:
        click.echo(f"error: {message}", err=True)
        if "--json" in (arguments or sys.argv):
            with suppress(OSError):
                click.echo(json.dumps({"error": message}))
        return status

    try:
        return gridbench.main(arguments, prog_name="gridbench", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except click.ClickException as error:
        return stop(error.format_message(), BAD_INPUT)
    except RatingMisfit as error:
        return stop(f"{error}. Check {RATING_OPTIONS[error.key]} and the file's units", BAD_INPUT)
    except (InputError, OSError) as error:
        return stop(str(error), BAD_INPUT)
    except BenchFault as error:
        return stop(str(error), BENCH_FAULT)
    except (click.Abort, KeyboardInterrupt) as abort:
        return stop(str(abort.__cause__ or "") or "interrupted", BENCH_FAULT)
    except BaseException as error:
        # Python's own status for a crash is 1, which would read as a failed device.
        sys.excepthook(type(error), error, error.__traceback__)
        return stop(f"{type(error).__name__}: {error}", BENCH_FAULT)
