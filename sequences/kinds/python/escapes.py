"""Catches what goes wrong in a user's function without being raised to its caller."""

import inspect
import os
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

# For a thread that is just ending.
_JOIN_S = 1.0


@dataclass
class Escapes:
    errors: list[BaseException] = field(default_factory=list)
    # Work that had not been done when the function returned.
    unfinished: list[str] = field(default_factory=list)


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


@contextmanager
def watching_for_escapes(source_file: str) -> Iterator[Escapes]:
    """Python only prints an error in a thread, and keeps one in a pool's future until someone asks."""
    escapes, earlier = Escapes(), set(threading.enumerate())
    print_error, print_unraisable, set_exception = (
        threading.excepthook,
        sys.unraisablehook,
        Future.set_exception,
    )

    def in_thread(failure: threading.ExceptHookArgs) -> None:
        error = failure.exc_value
        if isinstance(error, AssertionError) or (
            isinstance(error, Exception) and failure.thread not in earlier
        ):
            escapes.errors.append(error)
        else:
            print_error(failure)

    def in_future(future: Future[Any], error: BaseException | None) -> None:
        if isinstance(error, AssertionError):
            escapes.errors.append(error)
        set_exception(future, error)

    def unraisable(failure: "sys.UnraisableHookArgs") -> None:
        if inspect.iscoroutine(failure.object):
            escapes.unfinished.append(f"the coroutine {failure.object.__name__} was never awaited")
        else:
            print_unraisable(failure)

    def exit_unless_it_is_the_run(status: int) -> NoReturn:
        # The run would end with the step's status, and the bench still on. A forked child may go.
        if os.getpid() == run_pid:
            raise SystemExit(status)
        exit_at_once(status)

    run_pid, exit_at_once = os.getpid(), os._exit
    with ExitStack() as hooks:
        hooks.enter_context(_replaced(os, "_exit", exit_unless_it_is_the_run))
        hooks.enter_context(_replaced(threading, "excepthook", in_thread))
        hooks.enter_context(_replaced(Future, "set_exception", in_future))
        hooks.enter_context(_replaced(sys, "unraisablehook", unraisable))
        hooks.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("error", "coroutine .* was never awaited")
        yield escapes
        deadline_s = time.monotonic() + _JOIN_S
        for thread in set(threading.enumerate()) - earlier:
            if _has_work_of(thread, source_file):
                thread.join(max(deadline_s - time.monotonic(), 0))
                if thread.is_alive():
                    escapes.unfinished.append("a thread that it started was still running: join it")


def _has_work_of(thread: threading.Thread, source_file: str) -> bool:
    """Libraries leave daemon threads of their own running, and those are no part of the step."""
    frame = sys._current_frames().get(thread.ident or 0)
    files = {each.f_code.co_filename for each, _ in traceback.walk_stack(frame)} if frame else set()
    return not thread.daemon or isinstance(thread, threading.Timer) or source_file in files


def work_left_in(returned: Any) -> list[str]:
    """A coroutine or a generator has not run, so neither have its checks."""
    if isinstance(returned, Mapping | list | tuple):
        items = returned.values() if isinstance(returned, Mapping) else returned
        return [left for item in items for left in work_left_in(item)]
    if inspect.iscoroutine(returned):
        returned.close()
    if inspect.isawaitable(returned) or inspect.isgenerator(returned) or inspect.isasyncgen(returned):
        return [f"it returned a {type(returned).__name__}, whose code never ran"]
    return []
