"""The promises that every driver keeps, as checks that run against a real instrument or a stand-in."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import serial

from analysis.errors import InputError
from analysis.signals.recording import CHANNELS
from instruments.errors import BenchFault
from instruments.optional import patience_s
from instruments.own_driver import DriverBug
from instruments.roles import Role

# The shutdown raises its alarm when a call has taken this long. A driver may ask for more, as `patience_s`.
PATIENCE_S = 5.0
# A card may move the rate to the nearest that it has.
MOST_RATE_RATIO = 2.0
SWITCHES: dict[Role, tuple[str, str]] = {
    "device": ("set_running", "is_running"),
    "source": ("set_output", "output_is_on"),
    "contactor": ("set_closed", "is_closed"),
    "second_unit": ("set_running", "is_running"),
    "grid_breaker": ("set_closed", "is_closed"),
    "load": ("set_load", "is_loaded"),
}
_UNITS = frozenset({"device", "second_unit"})
# A load is switched on at the first of these that it offers: P and Q in steps of 0.025 pu.
_LOADS_PU = [complex(p, q) / 40 for p in range(1, 201) for q in range(2 * p)]
_ENDINGS: dict[Role, str] = {
    "target": "stop_injection",
    "acquisition": "stop_stream",
    "waveform": "zero_output",
}


class BrokenPromise(Exception):
    """Its message says what the driver did."""


class FoundOn(BenchFault):
    """The checks switch one thing at a time, which is safe only on a bench that is off."""


@dataclass(frozen=True)
class Finding:
    instrument: str
    promise: str
    # Empty if the promise is kept.
    problem: str

    def __str__(self) -> str:
        return f"{self.instrument} {self.promise}: {f'FAIL; {self.problem}' if self.problem else 'PASS'}"


def require(is_kept: object, problem: str) -> None:
    if not is_kept:
        raise BrokenPromise(problem)


def call(driver: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
    """On a new thread each time, as the shutdown does, and with the shutdown's patience."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(getattr(driver, method)(*arguments, **keywords))
        except BaseException as error:
            outcome.set_exception(error)

    allowed_s = max(PATIENCE_S, patience_s(driver))
    thread = threading.Thread(target=run, name="gridbench conformance", daemon=True)
    thread.start()
    thread.join(None if driver.needs_operator else allowed_s)
    require(outcome.done(), f"{method} has not returned after {allowed_s:g} s")
    return outcome.result()


def _states(driver: Any) -> dict[Role, bool]:
    return {role: call(driver, state) for role, (_, state) in SWITCHES.items() if role in driver.roles}


def _off(role: Role) -> complex:
    return 0j if role == "load" else False


def _on(role: Role, driver: Any) -> complex:
    if role != "load":
        return True
    power_pu = next(filter(driver.offers, _LOADS_PU), 0j)
    require(power_pu, "it offers no load up to 5 pu")
    return power_pu


def switching_off(driver: Any) -> dict[str, Callable[[], object]]:
    calls = {SWITCHES[role][0]: (_off(role),) for role in SWITCHES if role in driver.roles}
    endings = {_ENDINGS[role]: () for role in _ENDINGS if role in driver.roles}
    return {name: partial(call, driver, name, *arguments) for name, arguments in (calls | endings).items()}


class Subject:
    """One instrument of a bench file. `make` gives a new driver for it each time."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self.name, self._make = name, make
        self.roles = frozenset(make().roles)

    @contextlib.contextmanager
    def driver(self) -> Iterator[Any]:
        driver = self._make()
        try:
            yield driver
        finally:
            # `close` has its own check, and must not hide what this one found.
            with contextlib.suppress(BenchFault, BrokenPromise):
                call(driver, "close")

    def judge(self, promise: str, check: Callable[["Subject"], None]) -> Finding:
        try:
            check(self)
        except FoundOn:
            raise
        except (BrokenPromise, BenchFault, InputError) as error:
            return Finding(self.name, promise, str(error) or type(error).__name__)
        except Exception as error:
            return Finding(self.name, promise, f"{type(error).__name__}: {error}")
        return Finding(self.name, promise, "")


def _is_made_without_a_connection(subject: Subject) -> None:
    opening = mock.Mock(side_effect=OSError("a connection was opened"))
    with (
        mock.patch.multiple(socket.socket, connect=opening, connect_ex=opening),
        mock.patch.object(serial.Serial, "open", opening),
        subject.driver() as driver,
    ):
        call(driver, "close")
    require(not opening.called, "it opened a connection")
    require(driver.settings_type.model_config.get("extra") == "forbid", "its settings take unknown keys")


def _names_its_resources(subject: Subject) -> None:
    with subject.driver() as first, subject.driver() as second:
        require(
            first.resources or first.needs_operator, "resources is empty, so nothing locks the instrument"
        )
        require(first.resources == second.resources, "resources differs between two drivers of one table")


def _connects_again(subject: Subject) -> None:
    with subject.driver() as driver:
        identity = call(driver, "connect")
        require(identity.strip(), "connect returned an empty identity")
        if not driver.needs_operator and any(_states(driver).values()):
            raise FoundOn(
                f"instruments.{subject.name} is on once connected. Run `gridbench bench safe` first"
            )
        call(driver, "close")
        call(driver, "close")
        require((again := call(driver, "connect")) == identity, f"it was {identity!r}, and is now {again!r}")


def _switches_off_unconnected(subject: Subject) -> None:
    with subject.driver() as driver:
        for switch_off in 2 * [*switching_off(driver).values()]:
            switch_off()
        require(not any(_states(driver).values()), "it reads back as on")


def _reports_its_source(subject: Subject) -> None:
    with subject.driver() as driver:
        call(driver, "connect")
        trips, metered_v = call(driver, "trips"), call(driver, "measured_voltage_v")
    require(isinstance(trips, tuple | list), f"trips returned {trips!r}, not a tuple of names")
    require(metered_v is None or len(metered_v) == 3, f"measured_voltage_v returned {metered_v!r}")


def _offers_zero(subject: Subject) -> None:
    with subject.driver() as driver:
        require(call(driver, "offers", 0j), "it does not offer zero")


def _streams(subject: Subject) -> None:
    with subject.driver() as driver:
        call(driver, "connect")
        for _ in range(2):
            stream = call(driver, "start_stream", with_waveform=False)
            try:
                blocks = [call(driver, "read_block") for _ in range(3)]
                call(driver, "block_is_due")
            finally:
                call(driver, "stop_stream")
            width = len(stream.channels)
            require(tuple(stream.channels[:6]) == CHANNELS, f"the channels must start with {CHANNELS}")
            for field in ("inputs", "scale", "full_scale", "skew_s"):
                require(
                    len(getattr(stream, field)) == width, f"Stream.{field} needs a value for each channel"
                )
            rates_hz = stream.sample_rate_hz, driver.nominal_sample_rate_hz
            require(
                max(rates_hz) <= MOST_RATE_RATIO * min(rates_hz),
                "the stream's rate is far from nominal_sample_rate_hz",
            )
            expected = 0
            for block in blocks:
                require(block.first == expected, f"a block starts at sample {block.first}, not {expected}")
                require(block.raw.shape[1:] == (width,), f"Block.raw has the shape {block.raw.shape}")
                require(len(block.raw) and np.isfinite(block.raw).all(), "a block is empty, or not finite")
                expected += len(block.raw)


def _fails_in_one_line(subject: Subject) -> None:
    with subject.driver() as driver:
        attempts = switching_off(driver)
        attempts.pop("stop_stream", None)  # With no stream, it has nothing to ask.
        if "test_impedance" in driver.roles:
            attempts["set_impedance"] = partial(call, driver, "set_impedance", 0j)
        if not driver.needs_operator:
            attempts["connect"] = partial(call, driver, "connect")
            for role in driver.roles & SWITCHES.keys():
                attempts[SWITCHES[role][1]] = partial(call, driver, SWITCHES[role][1])
        for name, attempt in attempts.items():
            try:
                attempt()
            except DriverBug:
                raise
            except BenchFault as fault:
                require(len(str(fault).splitlines()) == 1, f"the fault from {name} is not one line")
            else:
                raise BrokenPromise(f"{name} succeeded, although the instrument should be out of reach")


_UNCONNECTED = {
    "is made and closed without a connection": _is_made_without_a_connection,
    "names its resources for the lock": _names_its_resources,
}
_BY_ROLE: dict[Role, tuple[str, Callable[[Subject], None]]] = {
    "source": ("reports its protections and its meter", _reports_its_source),
    "test_impedance": ("offers the bypass", _offers_zero),
    "load": ("offers no load", _offers_zero),
    "acquisition": ("streams unbroken blocks, from sample zero each time", _streams),
}


def check_connecting(subject: Subject) -> list[Finding]:
    """Changes nothing."""
    checks = _UNCONNECTED | {"connects, closes twice and connects again": _connects_again}
    return [subject.judge(*entry) for entry in checks.items()]


def check_while_off(subject: Subject) -> list[Finding]:
    """Switches nothing on."""
    checks: dict[str, Callable[[Subject], None]] = {
        "switches off without connect, twice, from any thread": _switches_off_unconnected
    }
    checks |= dict(entry for role, entry in _BY_ROLE.items() if role in subject.roles)
    return [subject.judge(*entry) for entry in checks.items()]


def check_unplugged(subject: Subject) -> list[Finding]:
    checks = _UNCONNECTED | {"fails in time, with a BenchFault of one line": _fails_in_one_line}
    return [subject.judge(*entry) for entry in checks.items()]


def check_switching(subject: Subject, first: Any, operate: Callable[..., Any]) -> list[Finding]:
    """`first` is the bench's own driver. `operate` makes each call that may switch something on."""

    def is_taken_over(role: Role, subject: Subject) -> None:
        switch, state = SWITCHES[role]
        if role in _UNITS:
            operate(first.set_references, 0.0, float(first.reactive_kind == "voltage"))
        operate(getattr(first, switch), _on(role, first))
        is_on = call(first, state)
        # As a guardian finds it: its port is free. A driver that streams has to stay.
        lets_go = not first.roles & {"acquisition", "waveform"}
        if lets_go:
            call(first, "close")
        try:
            with subject.driver() as second:
                call(second, switch, _off(role))
                require(not call(second, state), f"{state} is still true")
        finally:
            if lets_go:
                call(first, "connect")
            call(first, switch, _off(role))
        require(is_on, f"{state} is false after {switch}(True)")

    def refuses_a_reference(subject: Subject) -> None:
        try:
            operate(first.set_references, 0.0, first.reactive_range_pu[1] + 0.01)
        except DriverBug:
            raise
        except BenchFault:
            return
        operate(first.set_references, 0.0, float(first.reactive_kind == "voltage"))
        raise BrokenPromise("it took a reference above reactive_range_pu")

    findings = []
    if _UNITS & subject.roles:
        findings.append(subject.judge("refuses a reference that is out of range", refuses_a_reference))
    for role in SWITCHES:
        if role in subject.roles and not any(finding.problem for finding in findings):
            promise = f"switches the {role} on, and a new driver switches it off"
            findings.append(subject.judge(promise, partial(is_taken_over, role)))
    return findings
