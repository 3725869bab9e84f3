"""Runs a job's `end_command` beside the schedule, which it can neither hold up nor end."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from analysis.errors import InputError
from harness.configuration.toml_file import suggestion
from harness.storage.evidence.layout import REPORT, RESULT
from harness.system.processes import start_detached

LOG = "end-command.log"
# Well within what any system takes as a command line.
MOST_CHARACTERS = 4000
_PLACE = re.compile(r"\{(\w+)\}")
# Windows gives these to cmd.exe, which would act on the text in their arguments.
_SHELL_SUFFIXES = (".bat", ".cmd")


@dataclass(frozen=True)
class JobEnd:
    job: str
    outcome: str
    summary: str
    out: Path
    folder: str | None

    @property
    def values(self) -> dict[str, str]:
        """A path is empty if there is nothing at it."""
        out = self.out.resolve()
        run = out / (self.folder or "")
        paths = {"folder": run, "report": run / REPORT, "result": run / RESULT}
        texts = {"job": self.job, "outcome": self.outcome, "summary": self.summary[:MOST_CHARACTERS]}
        texts |= {name: str(path) if self.folder and path.exists() else "" for name, path in paths.items()}
        return {name: text.replace("\0", " ") for name, text in texts.items()} | {
            "index": str(out / "index.html")
        }


def program_of(command: Sequence[str], beside: Path) -> str:
    """Its whole path. It is looked for beside the schedule, and then on the PATH."""
    name, *arguments = command
    program = shutil.which(str(beside.absolute() / name)) or shutil.which(name)
    if program is None:
        hint = ". Give each argument as an item of its own" * (" " in name)
        raise InputError(f"end_command: there is no program {name!r} that can be run{hint}")
    known = JobEnd("", "", "", beside, None).values
    for place in (place for argument in arguments for place in _PLACE.findall(argument)):
        if place not in known:
            raise InputError(f"end_command: {{{place}}} stands for nothing. {suggestion(place, known)}")
        if program.lower().endswith(_SHELL_SUFFIXES):
            raise InputError(
                f"end_command: a batch file would run the text of {{{place}}} as commands. Use a program, "
                "such as a Python script"
            )
    return program


class EndCommands:
    def __init__(self, beside: Path, out: Path, say: Callable[[str], None]) -> None:
        self._beside, self._log, self._say = beside, out / LOG, say
        self._running: list[threading.Thread] = []

    def start(self, command: Sequence[str], timeout_s: float, ending: JobEnd) -> None:
        thread = threading.Thread(target=self._run, args=(command, timeout_s, ending))
        thread.start()
        self._running = [*filter(threading.Thread.is_alive, self._running), thread]

    def close(self) -> None:
        """A schedule that has stopped for a fault still sends word of it."""
        for thread in self._running:
            thread.join()

    def _run(self, command: Sequence[str], timeout_s: float, ending: JobEnd) -> None:
        try:
            status = self._status(command, timeout_s, ending.values)
            problem = f"exited with status {status}" if status else ""
        except subprocess.TimeoutExpired:
            problem = f"was ended after {timeout_s:g} s"
        except (InputError, OSError, ValueError) as error:
            problem = f"did not start: {error}"
        if problem:
            sentence = f"The end_command of {ending.job} {problem}."
            self._say(f"{sentence} Its output is in {self._log}")
            with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as log:
                print(sentence, file=log)

    def _status(self, command: Sequence[str], timeout_s: float, values: dict[str, str]) -> int:
        program = program_of(command, self._beside)
        # In one pass, so that a place's name within a user's text stays text.
        arguments = [_PLACE.sub(lambda found: values[found[1]], argument) for argument in command[1:]]
        variables = {f"GRIDBENCH_{name.upper()}": text for name, text in values.items()}
        with self._log.open("ab") as log:
            process = start_detached(
                [program, *arguments],
                cwd=self._beside,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            return process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            _end_with_children(process)
            raise


def _end_with_children(process: subprocess.Popen[bytes]) -> None:
    children = []
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    process.wait()
