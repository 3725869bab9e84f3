"""A run's status as a panel for a terminal, or as plain lines."""

import time
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from harness.runs.status import Judged, RunStatus
from sequences.live.run_events import Measured

# After this long with no event, what is shown may be out of date.
SILENCE_S = 3.0
READINGS_EVERY_S = 30.0
LOW_HEADROOM = 0.1
_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow", None: "dim"}


def printable(text: str) -> str:
    """A user's text on one line, with nothing in it that a terminal would obey."""
    return "".join(each if each.isprintable() else " " for each in text)


def _readings(measured: Measured) -> str:
    frequency = "-" if measured.frequency_hz is None else f"{measured.frequency_hz:.2f} Hz"
    return (
        f"V {measured.voltage_pu:.3f}  I {measured.current_pu:.3f}  P {measured.p_pu:+z.3f}  "
        f"Q {measured.q_pu:+z.3f} pu  f {frequency}"
    )


def _headroom(status: RunStatus, measured: Measured) -> str:
    which = "the event's " if status.in_event else "limits."
    return f"{100 * measured.headroom:.0f} % to {which}{printable(measured.nearest_limit)}"


def _step(status: RunStatus) -> str:
    if status.shut_down:
        return "ended"
    return f"{status.step_number}. {printable(status.step_name)}" if status.step_number else "power-up"


def _time_left(status: RunStatus) -> str:
    if status.progress is None or status.shut_down:
        return ""
    minutes, seconds = divmod(round(max(status.progress.total_s - status.progress.done_s, 0)), 60)
    return f"{minutes}:{seconds:02} left, as planned"


def _switches(status: RunStatus) -> Text:
    text = Text()
    for name, is_on in status.switches.items():
        text.append(f"{printable(name).replace('_', ' ')} ")
        text.append(" ON " if is_on else "off", "bold white on red" if is_on else "green")
        text.append("   ")
    text.rstrip()
    return text


def _judged(judged: Judged) -> Text:
    word = (judged.verdict or "done").upper()
    reason = f": {printable(judged.reason)}" if judged.reason else ""
    return Text.assemble((word, _STYLES[judged.verdict]), f" {printable(judged.name)}{reason}")


def _warning(status: RunStatus) -> str:
    if ended := status.shut_down:
        if ended.problems:
            return printable(f"THE BENCH MAY BE LIVE: {'; '.join(ended.problems)}")
        return printable(f"Fault: {ended.fault}") if ended.fault else ""
    silent_s = time.time() - status.heard_at
    return f"No news for {silent_s:.0f} s: this may be out of date" if silent_s > SILENCE_S else ""


def panel_of(status: RunStatus, how_to_stop: str) -> Panel:
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column()
    rows.add_row("Switches", _switches(status))
    if measured := status.measured:
        rows.add_row("Measured", Text(_readings(measured)))
        style = "bold yellow" if measured.headroom < LOW_HEADROOM else ""
        rows.add_row("Headroom", Text(_headroom(status, measured), style))
    rows.add_row("Step", Text(_step(status), no_wrap=True, overflow="ellipsis"))
    if status.progress and (left := _time_left(status)):
        timing = Table.grid(padding=(0, 2))
        timing.add_row(ProgressBar(status.progress.total_s, status.progress.done_s, width=24), left)
        rows.add_row("Time", timing)
    for number, judged in enumerate(status.judged):
        line = _judged(judged)
        line.no_wrap, line.overflow = True, "ellipsis"
        rows.add_row("" if number else "Verdicts", line)
    parts: list[RenderableType] = [rows]
    if warning := _warning(status):
        parts.append(Text(warning, "bold white on red"))
    if not status.shut_down:
        parts.append(Text(how_to_stop, "bold"))
    title = Text("VIRTUAL bench: " * status.virtual + printable(status.title))
    return Panel(Group(*parts), title=title, title_align="left")


class PlainLines:
    """Says what has changed since it was last asked."""

    def __init__(self) -> None:
        self._said: dict[str, str] = {}
        self._judged_count, self._readings_s = 0, time.monotonic()

    def __call__(self, status: RunStatus) -> Iterator[str]:
        news, self._judged_count = status.judged_count - self._judged_count, status.judged_count
        yield from (_judged(judged).plain for judged in status.judged[-news:] if news)
        on = [printable(name).replace("_", " ") for name, is_on in status.switches.items() if is_on]
        for topic, text in {"On": ", ".join(on) or "nothing", "Step": _step(status)}.items():
            if self._said.get(topic) != text:
                self._said[topic] = text
                yield f"{topic}: {text}"
        if (measured := status.measured) and time.monotonic() > self._readings_s + READINGS_EVERY_S:
            self._readings_s = time.monotonic()
            parts = (_readings(measured), _headroom(status, measured), _time_left(status), _warning(status))
            yield "; ".join(filter(None, parts))
