"""Keeps compiled code in the user's cache folder.

numba's own cache would miss an edit to a called function, and two processes can mix up its index. Here each
compilation is one file, named after all that it was made from. Whatever goes wrong only costs a compilation.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime.nrt import rtsys

from controllers.time_domain.fingerprint import fingerprint

FOLDER_VARIABLE = "GRIDBENCH_CACHE_DIR"
MOST_FILES = 200
_SUFFIX = ".compiled"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_path("gridbench", appauthor=False))


def compiled_once(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """As `numba.njit`. It has to inline the functions that it calls, whose names may be met again."""
    dispatcher = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        dispatcher._cache = _DiskCache(function, options)
    compiled: Callable[..., Any] = dispatcher
    return compiled


class _DiskCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._path: Path | None = None

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba asks this just before it compiles, which is when it reads the globals too."""
        self._path = None
        with suppress(Exception):
            versions = sys.version, numba.__version__, version("llvmlite"), np.__version__
            # joblib gives each worker a number of threads, which does not change the code.
            names = {name for name in os.environ if name.startswith("NUMBA_")} - {"NUMBA_NUM_THREADS"}
            switches = {name: os.environ[name] for name in sorted(names)}
            processor = target_context.codegen().magic_tuple()
            key = fingerprint((self._function, tuple(sig), self._options, versions, switches, processor))
            self._path = cache_folder() / f"{key}{_SUFFIX}"
            # All machine code in a process shares one table of names.
            self._function.__qualname__ = f"{self._function.__name__}_{key}"
            content = self._path.read_bytes()
            if hashlib.sha256(stored := content[_CHECKSUM_BYTES:]).digest() == content[:_CHECKSUM_BYTES]:
                rtsys.initialize(target_context)
                # numba files code from a user's file under this name, and imports it when it reads that back.
                sys.modules.setdefault("<dynamic>", ModuleType("<dynamic>"))
                result = compiler.CompileResult._rebuild(target_context, *pickle.loads(stored))
                # The classes in a user's file are new each time that it is run.
                return result._replace(signature=result.signature.replace(args=tuple(sig)))
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            if self._path and not data.library.has_dynamic_globals:
                _store(self._path, serialize.dumps(data._reduce()))


def _store(path: Path, stored: bytes) -> None:
    """A reader finds the whole file or none."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_stem(uuid.uuid4().hex)
    try:
        draft.write_bytes(hashlib.sha256(stored).digest() + stored)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    for old in sorted(path.parent.glob(f"*{_SUFFIX}"), key=lambda each: each.stat().st_mtime)[:-MOST_FILES]:
        old.unlink()
