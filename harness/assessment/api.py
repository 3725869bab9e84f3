"""`gridbench analyze`, `step` and `event` as functions."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint
from analysis.frequency.sensors import with_sensor_errors
from analysis.judging.codes import Code
from analysis.rating import Rating
from analysis.signals.recording import UNSTATED_SENSORS, SensorTolerances
from harness.assessment import Result, assess_jump, assess_recordings, assess_response, assess_run
from harness.assessment.events import assess_event
from harness.assessment.files import ImpedanceInData
from harness.configuration.code_file import load_code
from harness.files import ChannelOptions, read_recording, read_scan, scan_format
from harness.files.options import AS_IT_IS, UNSTATED, TableOptions
from harness.storage.run_folder import MANIFEST, RunFolder

AnyPath = str | os.PathLike[str]


def analyze(
    files: AnyPath | Iterable[AnyPath],
    rating: Rating | None = None,
    *,
    code: str | Path | None = None,
    tones_hz: Sequence[float] | None = None,
    impedance_in_data: ImpedanceInData = "none",
    channels: ChannelOptions = AS_IT_IS,
    tolerances: SensorTolerances = UNSTATED_SENSORS,
    operating_point: OperatingPoint | None = None,
    table: TableOptions = UNSTATED,
    trust_code: bool = False,
) -> Result:
    """Judges a run folder, the waveform files of one scan, or one admittance scan. Raises InputError."""
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    loaded = load_code(code) if code else None
    for_waveforms = tones_hz is not None or channels != AS_IT_IS
    if whole := [path for path in paths if is_run(path, paths) or scan_format(path)]:
        if len(paths) > 1 or for_waveforms:
            raise InputError(
                f"{whole[0]} already holds a whole scan or run: give it alone, with no tones or channels"
            )
        if whole[0].is_dir():
            if rating or operating_point or impedance_in_data != "none" or tolerances.model_fields_set:
                raise InputError(f"{whole[0]} is a run folder, which holds its own set-up: give only a code")
            return assess_run(RunFolder(whole[0]), loaded, trust_code)
        return assess_scan_file(
            whole[0], rating, loaded, impedance_in_data, operating_point, tolerances, table
        )
    if operating_point:
        raise InputError("an operating point does not apply to waveforms, which show their own")
    rating = _required(rating)
    recordings = [read_recording(path, channels, rating) for path in paths]
    return assess_recordings(recordings, rating, loaded, tones_hz, impedance_in_data, tolerances)


def is_run(path: Path, given: Sequence[Path]) -> bool:
    """Several other folders are experiments, each with its channels in separate files."""
    return path.is_dir() and (len(given) == 1 or (path / MANIFEST).exists())


def analyze_step(
    file: AnyPath | Sequence[AnyPath],
    rating: Rating,
    *,
    code: str | Path | None = None,
    impedance_in_data: ImpedanceInData | None = None,
    jump: float | None = None,
    channels: ChannelOptions = AS_IT_IS,
    tolerances: SensorTolerances = UNSTATED_SENSORS,
) -> Result:
    """Measures the first jump in a waveform file. A pass or a fail needs `code` and `impedance_in_data`."""
    loaded = load_code(code) if code else None
    return assess_jump(
        read_recording(file, channels, rating), rating, loaded, impedance_in_data, jump, tolerances
    )


def analyze_event(
    file: AnyPath | Sequence[AnyPath],
    rating: Rating,
    *,
    code: str | Path | None = None,
    impedance_in_data: ImpedanceInData | None = None,
    channels: ChannelOptions = AS_IT_IS,
    tolerances: SensorTolerances = UNSTATED_SENSORS,
) -> Result:
    """Finds the frequency ramp, dip or swell in a waveform file, and measures the response."""
    loaded = load_code(code) if code else None
    return assess_event(read_recording(file, channels, rating), rating, loaded, impedance_in_data, tolerances)


def assess_scan_file(
    path: Path,
    rating: Rating | None,
    code: Code | None,
    impedance: ImpedanceInData,
    point: OperatingPoint | None,
    tolerances: SensorTolerances,
    table: TableOptions = UNSTATED,
) -> Result:
    scan = read_scan(path, table=table, base_ohm=rating.impedance_ohm if rating else None)
    if table != UNSTATED and scan.format != "table":
        raise InputError(
            f"{path} has its own conventions: leave out --current, --q-axis, --units and --transposed"
        )
    rating = _required(rating or scan.rating)
    if scan.sensors_included and tolerances.model_fields_set:
        raise InputError(f"{path} holds its own sensors' tolerances: give no others")
    response = with_sensor_errors(scan.response(rating, point), tolerances)
    stated = None if scan.sensors_included else tolerances
    result = assess_response(path.name, response, rating, code, impedance, tolerances=stated)
    used = {path.name: {"admittance": scan.columns}} if scan.columns else {}
    return replace(result, virtual=scan.virtual, channels=used)


def _required(rating: Rating | None) -> Rating:
    if rating is None:
        raise InputError(
            "the file does not hold the device's rating: give --f0, --s-base and --v-base, or a Rating"
        )
    return rating
