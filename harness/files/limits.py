"""How large a file may be. Each limit is far above real use, and is checked before the work is done."""

from pathlib import Path

from analysis.errors import InputError

MAX_FILE_BYTES = 16 * 10**9
# For what its library can only read whole: a MATLAB file before v7.3, once unpacked.
MAX_IN_MEMORY_BYTES = 2 * 10**9
# Scans, and the headers of COMTRADE and PSCAD records.
MAX_SMALL_FILE_BYTES = 50 * 10**6
# Samples in text pack about 3 to 1.
MAX_COMPRESSION_RATIO = 100
MAX_LINE_CHARACTERS = 100_000
MAX_CHANNELS = 2000
MAX_SAMPLES = 500_000_000
MAX_SCAN_FREQUENCIES = 20_000


def refuse_over(path: Path, amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"{path}: {amount:,.0f} {what}, over the limit of {limit:,}")


def check_file(path: Path, small: bool = False) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    size = path.stat().st_size
    if not size:
        raise InputError(f"{path}: the file is empty")
    refuse_over(path, size, MAX_SMALL_FILE_BYTES if small else MAX_FILE_BYTES, "bytes")
