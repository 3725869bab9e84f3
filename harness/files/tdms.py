"""NI's TDMS files, through npTDMS, which applies their scalings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from analysis.errors import InputError
from harness.files import names
from harness.files.waveforms import Channel, Series, Waveforms, damage_reported, tabulate


@contextmanager
def open_tdms(path: Path) -> Iterator[list[Waveforms]]:
    from nptdms import TdmsFile

    with path.open("rb") as stream:
        with damage_reported(path, "TDMS"):
            file = TdmsFile.open(stream)
            if file.file_status.incomplete_final_segment:
                raise InputError(f"{path}: cut short: its last segment is incomplete")
            found = [one for group in file.groups() for one in group.channels() if one.dtype.kind in "iufM"]
            grouped = len({one.group_name for one in found}) > 1
            tables = tabulate(path, "TDMS", [_series(one, grouped) for one in found])
        if not tables:
            raise InputError(f"{path}: no channels with samples")
        yield tables


def _series(channel: Any, grouped: bool) -> Series:
    properties = channel.properties
    name, unit = names.split_unit(channel.name)
    unit = str(properties.get("unit_string") or properties.get("NI_UnitDescription") or unit)
    name = f"{channel.group_name}/{name}" if grouped else name

    def pieces() -> Iterator[Any]:
        origin = channel[0] if is_clock else None
        # Slices would read the segment that they lie in again and again.
        for chunk in channel.data_chunks():
            yield (chunk[:] - origin) / np.timedelta64(1, "s") if is_clock else chunk[:]

    if is_clock := channel.dtype.kind == "M":
        return Series(Channel(name, "s"), len(channel), pieces)
    step_s = properties.get("wf_increment")
    # LabVIEW writes a step of 1 when it has none.
    rate_hz = float(f"{1 / step_s:.15g}") if step_s and step_s > 0 and step_s != 1 else None
    start_s = float(properties.get("wf_start_offset", 0.0))
    return Series(Channel(name, unit), len(channel), pieces, rate_hz, start_s)
