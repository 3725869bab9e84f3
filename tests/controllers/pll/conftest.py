import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from controllers.pll.toolchain import C_FLAGS, SOURCES
from tests.support.platforms import NO_COMPILER


@pytest.fixture(scope="session")
def run_on_host(tmp_path_factory):
    """The C sources under the undefined-behaviour sanitizer, which ends the program at its first finding."""
    if shutil.which("gcc") and sys.platform == "linux":
        compiler = ["gcc", "-fsanitize-undefined-trap-on-error"]
    elif NO_COMPILER:
        pytest.skip(NO_COMPILER)
    else:
        compiler = [sys.executable, "-m", "ziglang", "cc", "-fsanitize-trap=undefined"]
    program = tmp_path_factory.mktemp("host") / "firmware.exe"
    flags = [flag for flag in C_FLAGS if flag != "-ffreestanding"]
    sources = [*SOURCES.glob("gb_*.c"), Path(__file__).with_name("host.c")]
    subprocess.run(
        [*compiler, *flags, "-fsanitize=undefined", f"-I{SOURCES}", *sources, "-o", program], check=True
    )

    def run(mode, words, data):
        start = np.array([mode, *words], "<i4").tobytes()
        return subprocess.run([program], input=start + data, capture_output=True, check=True).stdout

    return run
