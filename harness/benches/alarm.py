"""Tells people that a bench may still be live, also when nobody is at the terminal."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from analysis.errors import InputError
from harness.benches.file import BenchDefinition
from harness.system.processes import start_detached

MESSAGE_VARIABLE = "GRIDBENCH_ALARM"


def _print_error(message: str) -> None:
    with suppress(OSError):
        print(message, file=sys.stderr)


def sound_alarm(
    definition: BenchDefinition, message: str, warn: Callable[[str], None] = _print_error
) -> None:
    """Waits for nothing: a pager that hangs must not hold up the shutdown."""
    text = f"{definition.name}: {message}"
    if sys.platform == "win32":
        from harness.system.windows.desktop import show_message

        show_message("gridbench", text)
    if not definition.file.alarm_command:
        return
    try:
        command = start_detached(
            definition.alarm_command(),
            cwd=definition.path.parent,
            env=os.environ | {MESSAGE_VARIABLE: text},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    except (OSError, InputError) as error:
        warn(f"The alarm_command did not start: {error}")
        return
    threading.Thread(target=command.communicate, args=[f"{text}\n".encode()], daemon=True).start()
