import contextlib

import pytest

from harness.benches.file import load_bench
from harness.benches.live import live
from harness.benches.opening import OpenBench
from harness.storage.recorder import FolderRecorder
from tests.support.served_bench import virtual_bench_file


@pytest.fixture
def open_virtual(tmp_path):
    """Gives a live session's context, and the stand-ins behind it."""
    with contextlib.ExitStack() as stack:

        def open_it(limits=None, **virtual):
            definition = load_bench(virtual_bench_file(tmp_path, limits, **virtual))
            stand_ins = stack.enter_context(definition.simulation.stand_ins())
            bench = stack.enter_context(contextlib.closing(definition.build(stand_ins.instruments)))
            recorder = FolderRecorder()
            recorder.begin(tmp_path, {})
            return live(OpenBench(definition, bench, None, {}), recorder, print), stand_ins

        yield open_it
