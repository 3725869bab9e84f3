"""The `bench` fixture. pytest loads this for every project, so it imports the rest only when asked."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.runs.pytest_bench import BenchUnderTest

# A folder that the workers of one pytest run share.
_SHARED = pytest.StashKey[Path]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gridbench")
    group.addoption(
        "--bench", metavar="NAME", help="a built-in bench or a bench file; without it, tests skip"
    )
    group.addoption("--bench-device", metavar="NAME", help="the device on a virtual bench")
    group.addoption("--bench-out", metavar="DIR", default="runs", help="where run folders go (default: runs)")
    group.addoption(
        "--bench-record",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="for the reports, such as operator=Ada",
    )
    group.addoption(
        "--baseline",
        dest="bench_baseline",
        metavar="RUN",
        help="a run, or an earlier --bench-out; fail what is worse",
    )
    group.addoption(
        "--baseline-tolerance",
        dest="bench_tolerances",
        metavar="[NAME=]SIZE",
        action="append",
        default=[],
        help="how much worse, beyond the uncertainty (default: 2%%)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "bench_roles(*roles): skip unless the bench has these roles")
    if hasattr(config, "workerinput"):
        if shared := config.workerinput.get("gridbench_shared"):
            config.stash[_SHARED] = Path(shared)
    elif config.getoption("bench"):
        folder = config.stash[_SHARED] = Path(tempfile.mkdtemp(prefix="gridbench-pytest-"))
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    if _SHARED in node.config.stash:
        node.workerinput["gridbench_shared"] = str(node.config.stash[_SHARED])
        node.workerinput["gridbench_pid"] = str(os.getpid())


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if _SHARED in config.stash:
        for notice in sorted(config.stash[_SHARED].glob("*.txt")):
            terminalreporter.write_line(f"gridbench: {notice.read_text(encoding='utf-8')}", bold=True)


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> Iterator["BenchUnderTest"]:
    """The bench that --bench names. Each of its calls powers up, measures, judges and shuts down."""
    if not request.config.getoption("bench"):
        pytest.skip("needs a bench: add --bench NAME, or --bench virtual for a simulation")
    from harness.system.shadowing import refuse_shadowing

    try:
        refuse_shadowing()
    except ImportError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    from harness.runs.pytest_bench import bench_for

    with bench_for(request, request.config.stash[_SHARED]) as under_test:
        yield under_test
