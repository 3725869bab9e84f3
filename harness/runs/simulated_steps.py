"""Takes the simulation bench through the steps, one by one or several at once."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress

from harness.assessment import Assessment, assess_step
from harness.assessment.stored_tests import StoredTests
from harness.benches.ideal import IdealBench
from harness.benches.live import describe
from harness.benches.owner import owner_wants_a_stop
from harness.runs.plan import StepPlan
from harness.runs.simulated_step import simulate_step
from harness.storage.run_folder import RunFolder
from sequences.live.run_events import Emit, Progress, ShutDown, StepEnded, StepStarted


class SimulatedSteps:
    def __init__(
        self,
        bench: IdealBench,
        folder: RunFolder,
        to_do: Mapping[int, StepPlan],
        say: Callable[[str], None],
        emit: Emit,
    ) -> None:
        self._bench, self._folder, self._to_do, self._say, self._emit = bench, folder, to_do, say, emit
        self._tests, self._records = StoredTests(folder), folder.steps(())
        # The points of a map at which a failure has stopped the sequence. With no map there is one point.
        self._stopped: list[dict[str, float]] = []

    def run(self, jobs: int) -> list[Assessment]:
        """However many jobs there are, the journal gets the same steps in the same order."""
        assessed: list[Assessment] = []
        done_s, total_s = 0.0, sum(plan.bench_time_s for plan in self._to_do.values())
        fault = None
        try:
            with closing(self._one_by_one() if jobs == 1 else self._in_workers(jobs)) as steps:
                for index, assessment in steps:
                    assessed.append(assessment)
                    self._end_step(index, assessment)
                    done_s += self._to_do[index].bench_time_s
                    self._emit(Progress(done_s, total_s))
                    if reason := owner_wants_a_stop():
                        raise reason
        except BaseException as error:
            fault = describe(error)
            with suppress(OSError):
                self._folder.log("fault", error=fault)
            raise
        finally:
            bench_time_s = sum(each.record.bench_time_s for each in assessed if each.record)
            with suppress(OSError):  # a full disk must not hide the fault
                self._folder.log("shutdown", by="runner", problems=[], bench_time_s=bench_time_s)
            self._emit(ShutDown(fault, ()))
        return assessed

    def _is_wanted(self, index: int) -> bool:
        return self._to_do[index].step.entry.parameters not in self._stopped

    def _wanted(self) -> Iterator[tuple[int, StepPlan]]:
        return ((index, plan) for index, plan in self._to_do.items() if self._is_wanted(index))

    def _start_step(self, index: int) -> None:
        self._emit(StepStarted(index, self._records[index].name, self._to_do[index].bench_time_s))

    def _one_by_one(self) -> Generator[tuple[int, Assessment], None, None]:
        for index, plan in self._wanted():
            self._start_step(index)
            record = simulate_step(self._bench, self._folder, index, plan, self._emit)
            yield index, assess_step(self._folder, record, self._tests.of(record))

    def _in_workers(self, jobs: int) -> Generator[tuple[int, Assessment], None, None]:
        from harness.runs.workers import StepOrder, delivered

        def order(index: int, plan: StepPlan) -> StepOrder:
            manifest = self._folder.manifest.model_copy(update={"steps": (plan.step.entry,)})
            return StepOrder(index, self._bench, plan, self._tests.of(self._records[index]), manifest)

        with closing(delivered((order(*each) for each in self._wanted()), jobs)) as deliveries:
            for delivery in deliveries:
                if self._is_wanted(delivery.index):
                    self._start_step(delivery.index)
                    yield delivery.index, delivery.put_into(self._folder)

    def _end_step(self, index: int, assessment: Assessment) -> None:
        step, record, verdict = self._to_do[index].step, assessment.record, assessment.verdict
        assert record is not None
        self._emit(StepEnded(index, record.name, verdict, assessment.checks, record.error))
        remarks = [record.error or record.device_failure]
        if step.on_failure == "stop" and verdict not in (None, "pass"):
            self._stopped.append(step.entry.parameters)
            if index != max(self._to_do):
                remarks.append(f"{verdict}. The sequence stops here, as on_failure asks.")
        if not step.entry.parameters:  # A map says it all in its table.
            for remark in filter(None, remarks):
                self._say(f"{record.name}: {remark}")
