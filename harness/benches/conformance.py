"""Holds the drivers of a bench file to their promises, under the bench's lock."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from analysis.errors import InputError
from harness.benches.file import BenchDefinition, BenchFile
from harness.benches.live import live
from harness.benches.opening import OpenBench, open_bench
from harness.configuration import toml_file
from harness.storage.recorder import FolderRecorder
from instruments.conformance import (
    Finding,
    Subject,
    check_connecting,
    check_switching,
    check_unplugged,
    check_while_off,
)
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import identify


def check_drivers(
    definition: BenchDefinition,
    names: Sequence[str],
    warn: Callable[[str], None],
    *,
    switch_on: bool = False,
    unplugged: bool = False,
) -> list[Finding]:
    """With no names, it takes every instrument that needs no operator."""
    if switch_on and unplugged:
        raise InputError("nothing is switched on while an instrument is unplugged: choose one of the two")
    with _as_instruments(definition) as real, open_bench(real, "bench conform", guarded=switch_on) as opened:
        instruments = opened.bench.instruments
        for name in set(names) - instruments.keys():
            raise InputError(
                f"{real.path} has no instruments.{name}. {toml_file.suggestion(name, instruments)}"
            )
        names = names or [name for name in instruments if name not in opened.bench.manual_instruments]
        subjects = [Subject(name, partial(real.driver, name)) for name in dict.fromkeys(names)]
        # All are seen to be off before any is touched.
        stages = [check_unplugged] if unplugged else [check_connecting, check_while_off]
        findings = [finding for check in stages for subject in subjects for finding in check(subject)]
        if switch_on and any(finding.problem for finding in findings):
            warn("Nothing was switched on, since a driver has failed a check with the bench off.")
        elif switch_on:
            findings += _check_live(opened, subjects, warn)
    return sorted(findings, key=lambda finding: names.index(finding.instrument))


@contextmanager
def _as_instruments(definition: BenchDefinition) -> Iterator[BenchDefinition]:
    """A virtual bench is served, so that further drivers can reach its stand-ins."""
    if definition.simulation is None:
        yield definition
        return
    with definition.simulation.stand_ins() as stand_ins:
        yield BenchDefinition(
            definition.path, BenchFile.model_validate(definition.served(stand_ins.instruments))
        )


def _check_live(opened: OpenBench, subjects: Sequence[Subject], warn: Callable[[str], None]) -> list[Finding]:
    """One switch is on at a time, with the waveform at zero. It ends with the check at low voltage."""
    findings: list[Finding] = []
    identify(opened.bench, warn)
    with live(opened, FolderRecorder(), warn) as session:
        for subject in subjects:
            driver = opened.bench.instruments[subject.name]
            findings += check_switching(subject, driver, session.supervisor.operate)
            if any(finding.problem for finding in findings):
                return findings
        for subject in subjects:
            if "waveform" in subject.roles:
                check_at_low_voltage(session)
                findings.append(Finding(subject.name, "plays a waveform that the sensors confirm", ""))
    return findings
