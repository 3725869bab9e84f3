"""Standard output and error, whose reader may leave at any time without changing the exit status."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO, cast

# A closed pipe, a closed terminal, and Windows' code for both.
_READER_HAS_LEFT = (errno.EPIPE, errno.EIO, errno.EINVAL)


class _Unheard:
    """A stream that goes to the null device once nobody reads it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        return cast(int, self._whether_heard_or_not(self._stream.write, text))

    def flush(self) -> None:
        self._whether_heard_or_not(self._stream.flush)

    def _whether_heard_or_not(self, action: Callable[..., Any], *arguments: str) -> Any:
        try:
            return action(*arguments)
        except OSError as error:
            # In any case, or Python would fail on what is left in the buffer as it exits.
            discard(self._stream.fileno())
            if error.errno not in _READER_HAS_LEFT and self._stream.fileno() == 1:
                raise
            return action(*arguments)


def discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, descriptor)
    os.close(null)


def _null_stream() -> TextIO:
    return Path(os.devnull).open("w", encoding="utf-8")


@contextmanager
def outliving_their_readers() -> Iterator[None]:
    # A stream that was closed from the start is None. The null device then gets its descriptor.
    out, err = (stream or _null_stream() for stream in (sys.stdout, sys.stderr))
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(errors="backslashreplace")  # On Windows, a pipe cannot take every user's text.
    with (
        redirect_stdout(cast(TextIO, _Unheard(out))),
        redirect_stderr(cast(TextIO, _Unheard(err))),
    ):
        try:
            yield
        finally:
            sys.stderr.flush()


def end_standard_output() -> None:
    """The result is written. What a user's code prints as Python exits must not be taken for part of it."""
    sys.stdout.flush()
    os.dup2(2, 1)


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Standard output is kept for the result, from a user's step and from any program that it starts."""
    if os.isatty(1):
        # No program reads it, and on Windows click holds on to the console's first handle.
        with redirect_stdout(sys.stderr):
            yield
        return
    kept = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
