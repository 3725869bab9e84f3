"""Where the suite is running, and what cannot run there."""

import ctypes
import sys

import pytest

from controllers.pll.toolchain import missing_tools

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
NO_COMPILER = ""
if UNDER_WINE:
    NO_COMPILER = "the zig compiler cannot open its cache under Wine 8"
elif missing_tools():
    NO_COMPILER = "needs the extra `firmware`"
needs_compiler = pytest.mark.skipif(bool(NO_COMPILER), reason=NO_COMPILER)
