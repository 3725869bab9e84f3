"""A live session on a virtual bench of this process."""

import contextlib

from harness.benches.file import load_bench
from harness.benches.live import live
from harness.benches.opening import OpenBench
from harness.storage.recorder import FolderRecorder
from tests.support.served_bench import virtual_bench_file


@contextlib.contextmanager
def live_session(folder, **virtual):
    """Yields the session, and the stand-ins behind it."""
    definition = load_bench(virtual_bench_file(folder, **virtual))
    recorder = FolderRecorder()
    recorder.begin(folder, {})
    with (
        definition.simulation.stand_ins() as stand_ins,
        contextlib.closing(definition.build(stand_ins.instruments)) as bench,
        live(OpenBench(definition, bench, None, {}), recorder, print) as session,
    ):
        yield session, stand_ins
