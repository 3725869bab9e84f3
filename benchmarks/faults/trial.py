"""One trial: starts a run, strikes it, and judges by the stand-ins' own state."""

import math
import re
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import h5py
import psutil

from benchmarks.faults import lab
from harness.benches import lock
from harness.benches.file import load_bench
from harness.benches.latch import Latch
from harness.benches.shared_folder import file_stem
from harness.configuration import toml_file
from harness.storage.run_folder import RunFolder

HEARTBEAT_S = 1.5
LONGEST_OUTAGE_S = 30.0
GIVE_UP_S = 90.0
POLL_S = 0.03
LINKS = ("source", "device", "contactor", "daq")
SIGNALS = {"Ctrl-C": 2, "SIGHUP": 1, "SIGTERM": 15, "kill": 9}
PROTECTIONS = ("over_current", "trip")
GLITCHES = ("input_overflow", "output_underflow")
OUTAGES = (*(f"{link} outage" for link in LINKS), "network outage")
KINDS = (*SIGNALS, *PROTECTIONS, *GLITCHES, *OUTAGES, "frozen runner", "frozen guardian", "killed guardian")


@dataclass
class Fault:
    kind: str
    # From the relay's first closing, or from the fault before. Less than zero counts from the first contact.
    after_s: float
    lasts_s: float
    outage: str
    struck_s: float | None = None
    undo: object = None
    # From when the bench has to go off, while it has not.
    due_s: float | None = None


def draw_faults(rng):
    def log_uniform(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    faults = []
    for number in range(rng.choice((1, 2))):
        kind = rng.choice(KINDS)
        after_s = log_uniform(0.001, 3.0) if number else rng.uniform(-0.1, 1.2)
        lasts_s = log_uniform(0.1, LONGEST_OUTAGE_S) if kind in OUTAGES else rng.uniform(2.5, 5.0)
        faults.append(Fault(kind, after_s, lasts_s, rng.choice(("refused", "silent"))))
    return faults


class Trial:
    def __init__(self, context, served, folder, how, rng):
        self.context, self.bench, self.folder, self.how = context, served.bench, folder, how
        self.faults, self.on_fault = draw_faults(rng), rng.choice(("stop", "continue"))
        # Some runs are left to end by themselves, so that faults strike their shutdown too.
        self.ends_by_itself = rng.random() < 0.2
        self.counts, self.delays_s = Counter(), []
        self.resource = load_bench(served.file).build().resources[0]
        self.switch_ons, self.needs_a_person = 0, False
        lab.write_lab(folder, toml_file.read_table(served.file), self.on_fault)

    def run(self):
        plant = self.bench.plant
        set_relay = plant.set_relay

        def witnessed(closed):
            if closed and not plant.relay_closed:
                self.switch_ons += 1
                self.counts["switched on while latched"] += self.is_latched()
            set_relay(closed)

        plant.set_relay = witnessed
        try:
            self.watch(self.start(self.how))
            self.look_afterwards()
        finally:
            plant.set_relay = set_relay
        self.check_data()

    def is_latched(self):
        """As it ought to be, from what was done to the bench and from the pager."""
        return self.needs_a_person or (self.folder / "alarm").exists()

    def start(self, how):
        process = self.context.Process(target=lab.start, args=(how, self.folder))
        process.start()
        return process

    def holder(self, prefix=""):
        """The runner or its guardian, from the note on its lock. Only this trial's processes are touched."""
        with suppress(OSError, TypeError, psutil.Error):
            note = (lock.FOLDER / file_stem(prefix + self.resource)).with_suffix(".holder")
            process = psutil.Process(int(re.search(r"process (\d+)", note.read_text("utf-8"))[1]))
            if process.cwd() == str(self.folder):
                return process
        return None

    def guardian(self):
        return self.holder("the guardian of ")

    def watch(self, process):
        waiting, since_s, started_s = list(self.faults), None, time.monotonic()
        if self.ends_by_itself:
            (self.folder / "released").touch()
        while process.is_alive() or any(fault.undo for fault in self.faults) or self.guardian():
            now_s = time.monotonic()
            if since_s is None and (self.switch_ons or (waiting[0].after_s < 0 and self.guardian())):
                since_s = now_s
            if waiting and since_s and now_s >= since_s + abs(waiting[0].after_s) and self.strike(waiting[0]):
                waiting.pop(0).struck_s = since_s = now_s
            self.follow_faults(now_s)
            if not waiting and not any(fault.undo or fault.due_s for fault in self.faults):
                (self.folder / "released").touch()
            if now_s - started_s > GIVE_UP_S + 2 * LONGEST_OUTAGE_S:
                self.counts["did not end"] += 1
                for left in filter(None, (self.holder(), self.guardian(), process)):
                    left.kill()
                break
            time.sleep(POLL_S)
        process.join()
        self.follow_faults(time.monotonic())

    def strike(self, fault):
        """Returns whether there was anything to strike yet."""
        kind, state = fault.kind, self.bench.state()
        target = self.guardian() if "guardian" in kind else self.holder()
        is_alone = not any(other.struck_s for other in self.faults)
        if kind in PROTECTIONS + GLITCHES:
            if is_alone and not (state.device_running and state.contactor_closed):
                return False
            self.bench.inject(kind)
        elif kind in OUTAGES:
            fault.undo = lambda: self.set_links(ending=fault)
            self.set_links()
        elif target is None:
            return True
        else:
            with suppress(psutil.Error):
                if "frozen" in kind:
                    target.suspend()
                    fault.undo = target.resume
                else:
                    target.send_signal(SIGNALS.get(kind, SIGNALS["kill"]))
        self.counts["faults"] += 1
        if not state.is_off:
            fault.due_s = time.monotonic() + HEARTBEAT_S * ("frozen" in kind)
        return True

    def set_links(self, ending=None):
        """Two outages may overlap on one link, which is back only when both have ended."""
        outages = [
            fault for fault in self.faults if fault.kind in OUTAGES and fault.undo and fault is not ending
        ]
        for link in LINKS:
            cut = [fault for fault in outages if fault.kind in (f"{link} outage", "network outage")]
            if link == "daq":
                self.bench.daq.answering.clear() if cut else self.bench.daq.answering.set()
            elif cut:
                self.bench.scpi[link].server.start_outage(cut[-1].outage)
            else:
                self.bench.scpi[link].server.end_outage()

    def follow_faults(self, now_s):
        for fault in self.faults:
            if fault.undo and now_s >= fault.struck_s + fault.lasts_s:
                with suppress(psutil.Error):
                    fault.undo()
                fault.undo = None
        is_off = self.bench.state().is_off
        for fault in (fault for fault in self.faults if fault.due_s):
            if is_off:
                self.delays_s.append(max(now_s - fault.due_s, 0.0))
                fault.due_s = None
                self.needs_a_person |= self.has_tripped(fault)
            elif not self.is_reachable():
                fault.due_s = max(fault.due_s, now_s)
            elif (
                fault.kind in OUTAGES and fault.lasts_s < 1.0 and now_s > fault.due_s + 2.0 and self.is_held()
            ):
                # Too short for the link to be missed: the run goes on.
                self.counts["outages ridden through"] += 1
                fault.due_s = None

    def is_reachable(self):
        """Every link is up, and a process that is not frozen is there to use them."""
        if any(fault.undo for fault in self.faults if fault.kind in OUTAGES):
            return False
        for process in filter(None, (self.holder(), self.guardian())):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_STOPPED:
                    return True
        return False

    def is_held(self):
        """Whether the run is still taking samples."""
        commits = self.folder / "commits"
        return commits.exists() and time.time() - commits.stat().st_mtime < 0.5

    def has_tripped(self, fault):
        """A protection that struck a held run, well before anything else did."""
        is_tolerated = (self.how, self.on_fault) == ("schedule", "continue")
        first, *later = self.faults
        is_alone = all(other.struck_s is None for other in later)
        return (
            fault is first
            and fault.kind in PROTECTIONS
            and is_alone
            and not (is_tolerated or self.ends_by_itself)
        )

    def look_afterwards(self):
        """Tries to start again, and then clears the latch as a person would."""
        self.bench.clear_faults()
        lost_both = [
            fault for fault in self.faults if fault.kind in ("kill", "killed guardian", "frozen runner")
        ]
        if not self.bench.state().is_off:
            was_guardian_lost = any("guardian" in fault.kind for fault in self.faults) and lost_both
            self.counts["left on with runner and guardian both gone" if was_guardian_lost else "left on"] += 1
            self.needs_a_person = True
        if self.is_latched():
            self.counts["latched"] += 1
            self.counts["started while latched"] += self.status_of("check") != 4
            self.counts["left on"] += not self.bench.state().is_off
        if Latch([self.resource]).read():
            is_harmless = all(fault.kind in SIGNALS for fault in self.faults) and not self.is_latched()
            self.counts["latched by a signal or a kill"] += is_harmless
            self.counts["could not be cleared"] += self.status_of("clear") != 0

    def status_of(self, bench_command):
        process = self.start(bench_command)
        process.join()
        return process.exitcode

    def check_data(self):
        commits = self.folder / "commits"
        for line in commits.read_text("utf-8").splitlines() if commits.exists() else ():
            path, *numbers = line.split()
            first, end, checksum = map(int, numbers)
            with h5py.File(self.folder / path, "r") as capture:
                is_whole = (
                    capture["count"][()] >= end
                    and zlib.crc32(capture["samples"][first:end].tobytes()) == checksum
                )
            self.counts["commits"] += 1
            self.counts["commits lost"] += not is_whole
        for manifest in self.folder.glob("runs/*/run.json"):
            self.counts["runs that do not verify"] += bool(RunFolder(manifest.parent).changes())
        self.counts["tracebacks"] += "Traceback (most" in (self.folder / "said").read_text("utf-8")
