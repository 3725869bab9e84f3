import threading

import pytest

from sequences.live import run_events
from sequences.live.run_events import Dropped, EventQueue, Progress, StepStarted, delivering


def test_progress_never_pushes_out_a_change_of_state():
    queue = EventQueue()
    queue.put(StepStarted(0, "scan", 1.0))
    for done_s in range(5000):
        queue.put(Progress(done_s, 5000))
    assert queue.take() == [StepStarted(0, "scan", 1.0), Progress(4999, 5000)]


def test_a_full_queue_loses_its_oldest_events_and_says_so():
    queue = EventQueue()
    for index in range(run_events.MOST_WAITING + 7):
        queue.put(StepStarted(index, "", 1.0))
    lost, first, *others = queue.take()
    assert (lost, first.index, len(others)) == (Dropped(7), 7, run_events.MOST_WAITING - 1)


@pytest.mark.parametrize("hangs", [True, False])
def test_a_reader_that_hangs_or_fails_holds_nothing_up(monkeypatch, hangs):
    monkeypatch.setattr(run_events, "DRAIN_S", 0.05 if hangs else 60)
    freed, warnings = threading.Event(), []
    with delivering(lambda event: freed.wait() if hangs else 1 / 0, warnings.append) as emit:
        for index in range(5000):
            emit(StepStarted(index, "", 1.0))
    freed.set()
    assert ["ZeroDivisionError" in warning for warning in warnings] == ([] if hangs else [True])
