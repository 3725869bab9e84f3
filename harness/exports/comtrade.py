"""Writes a capture as a COMTRADE 2013 record of single-precision samples."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import numpy as np

from analysis.judging.checks import finite
from analysis.signals.recording import CHANNELS, Recording
from harness.files.comtrade_record import NOTES_PREFIX, HeaderNotes
from harness.files.waveforms import BLOCK_ROWS
from harness.storage.capture_file import StoredSamples
from harness.storage.json_text import CONVENTIONS
from harness.storage.run_folder import file_name

_LARGEST_SAMPLE = 3.4e38
_ROW = np.dtype([("number", "<u4"), ("stamp", "<u4"), ("analog", "<f4", (len(CHANNELS),))])


def comtrade_files(
    recording: Recording, station: str, f0_hz: float, started: datetime
) -> dict[str, Iterable[bytes]]:
    """The content of each file, by its extension. `started` is when the bench's clock read zero."""
    samples, rate_hz = recording.samples, recording.sample_rate_hz
    # With the capture's own gains, its raw samples carry over to the last bit.
    gains = samples.scale if isinstance(samples, StoredSamples) else np.ones(len(CHANNELS))
    # A channel that never clips, such as an RT Box's, has an infinite full scale.
    full_scale = recording.full_scale or (math.inf,) * len(CHANNELS)
    ranges = np.minimum(np.abs(np.array(full_scale) / gains), _LARGEST_SAMPLE)
    lines = [f"{file_name(station)},gridbench,2013", f"{len(CHANNELS)},{len(CHANNELS)}A,0D"]
    for k, name in enumerate(CHANNELS):
        unit = "V" if name[0] == "v" else "A"
        scaling = f"{gains[k]:.17g},0,{recording.skew_s[k] * 1e6:.12g},{-ranges[k]:.7g},{ranges[k]:.7g},1,1,P"
        lines.append(f"{k + 1},{name.upper()},{name[1].upper()},,{unit},{scaling}")
    date = f"{started + timedelta(seconds=recording.start_s):%d/%m/%Y,%H:%M:%S.%f}"
    # The stamps count samples, so they never wrap. F says that the clock was not synchronised.
    lines += [
        f"{f0_hz:g}",
        "1",
        f"{rate_hz:.17g},{len(samples)}",
        date,
        date,
        "FLOAT32",
        f"{1e6 / rate_hz:.17g}",
    ]
    lines += ["0,0", "F,0", ""]
    notes = HeaderNotes(
        start_s=recording.start_s, full_scale=tuple(map(finite, full_scale)), labels=dict(recording.labels)
    )

    def data() -> Iterator[bytes]:
        for start in range(0, len(samples), BLOCK_ROWS):
            values = samples[start : start + BLOCK_ROWS]
            rows = np.empty(len(values), _ROW)
            rows["stamp"] = start + np.arange(len(values))
            rows["number"], rows["analog"] = rows["stamp"] + 1, values / gains
            yield rows.tobytes()

    header = f"{NOTES_PREFIX}{notes.model_dump_json()}\r\n{CONVENTIONS}\r\n"
    return {".dat": data(), ".hdr": [header.encode()], ".cfg": ["\r\n".join(lines).encode()]}
