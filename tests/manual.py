"""Runs every example, and the commands in the manual's `sh` blocks: python -m tests.manual [PAGE...]

Each page runs in order in a new folder that holds a copy of examples/. A command has to exit with 0, or as
a trailing `# exits N` says. A block that follows a `<!-- file: NAME -->` line is saved under that name, and
a `python` block that follows `<!-- run -->` is run.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(?:<!-- (?:file: (\S+)|(run)) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ENVIRONMENT = os.environ | {"MPLBACKEND": "agg", "OPENBLAS_NUM_THREADS": "1"}


def commands_of(page, folder):
    if page.suffix == ".py":
        yield ["python", page.relative_to(ROOT).as_posix()], 0
        return
    for name, run, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if name:
            (folder / name).write_text(text, encoding="utf-8")
        elif run:
            yield ["python", "-c", text], 0
        elif language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                if (words := shlex.split(line, comments=True))[:1] == ["cd"]:
                    folder /= words[1]
                if words:
                    status = re.search(r"# exits (\d)", line)
                    yield words, int(status[1]) if status else 0


def failures_of(page):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "examples", folder / "examples")
        for words, expected in commands_of(page, folder):
            if words[0] == "cd":
                folder /= words[1]
                continue
            program = shutil.which(words[0], path=Path(sys.executable).parent)
            if program is None:
                print(f"{page.name}: {words[0]} is not one of the project's programs")
                return 1
            started_s = time.monotonic()
            done = subprocess.run(
                [program, *words[1:]], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
            )
            print(
                f"{page.name}: {shlex.join(words)[:100]!r} ({time.monotonic() - started_s:.0f} s)", flush=True
            )
            if done.returncode != expected:
                print(f"exited with {done.returncode}, not {expected}:\n{done.stdout}{done.stderr}")
                return 1
    return 0


if __name__ == "__main__":
    pages = [Path(name).resolve() for name in sys.argv[1:]]
    pages = pages or [*sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*.py"))]
    with ThreadPoolExecutor(2) as pool:
        failed = sum(pool.map(failures_of, pages))
    print(f"manual: {len(pages) - failed} passed, {failed} failed")
    sys.exit(bool(failed))
