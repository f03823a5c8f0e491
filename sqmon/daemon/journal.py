"""What happens to streams and messages, in plain words and at a bounded rate."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqmon.config import Group
from sqmon.daemon.logs import Throttle
from sqmon.stream.events import (
    BlockRejected,
    CallEnded,
    DelayChanged,
    Event,
    ImpairmentChanged,
    StateChanged,
    VerdictChanged,
    WindowScored,
    WindowSkipped,
)
from sqmon.stream.meanings import MEANINGS
from sqmon.stream.status import FAULTS, State, Status, Verdict, WindowAudio

log = logging.getLogger(__name__)
SWAPPED_BELOW = -0.002  # seconds
STEP_SUMMARY_SECONDS = 60.0  # a jitter buffer steps all the time
_BAD = (Verdict.FAULT, Verdict.DEGRADED)


@dataclass(slots=True)
class _Steps:
    """Those since the last line about them."""

    since: float
    lowest: float
    highest: float
    count: int = 0


class Journal:
    """A `Subscriber` that writes the log."""

    def __init__(self) -> None:
        # A throttle for each level, so that the churn of short calls cannot hide a fault.
        self._by_level: dict[int, Throttle] = defaultdict(lambda: Throttle(1000, 20))
        self._by_reason: dict[str, Throttle] = defaultdict(lambda: Throttle(3, 0.1))
        self._steps: dict[str, _Steps] = {}
        self._verdicts: dict[str, Verdict] = {}  # the bad one that was last told
        self._advised: set[str] = set()

    def observe(
        self,
        stream: str,
        group: Group,
        status: Status,
        events: Sequence[Event],
        audio: Callable[[], WindowAudio | None],
    ) -> None:
        ended = status.state is State.ENDED
        for event in events:
            if not (ended and isinstance(event, VerdictChanged)):  # `CallEnded` says it
                self._note(stream, event)
        if status.advice and stream not in self._advised:
            self._advised.add(stream)
            self._say(stream, True, f"needs a look at its set-up: {status.advice}")
        steps = self._steps.get(stream)
        if steps and time.monotonic() - steps.since >= STEP_SUMMARY_SECONDS:
            self._sum_up_steps(stream)
            if steps.count:
                self._steps[stream] = _Steps(time.monotonic(), float("inf"), float("-inf"))

    def forget(self, stream: str) -> None:
        self._steps.pop(stream, None)
        self._verdicts.pop(stream, None)
        self._advised.discard(stream)

    def rejected(self, reason: str, detail: str) -> None:
        if (held := self._by_reason[reason].admit()) is not None:
            what = "refused a sender" if reason == "connections" else "dropped a message"
            log.warning("%s: %s%s", what, detail, held)

    def failed(self, stream: str, text: str, traceback: str = "") -> None:
        if (held := self._by_reason["error"].admit()) is not None:
            extra = {"stream": stream, "traceback": traceback}
            log.error("stream %r %s%s", stream, text, held, extra=extra)

    def relay(self, level: int, text: str) -> None:
        """Write a line of another process."""
        if (held := self._by_level[level].admit()) is not None:
            log.log(level, "%s%s", text, held)

    def _note(self, stream: str, event: Event) -> None:
        match event:
            case WindowScored():  # as most are
                pass
            case StateChanged(after=state):
                if state in (State.ENDED, State.STALLED):
                    self._sum_up_steps(stream)
                bad = state in FAULTS or state is State.STALLED
                self._say(stream, bad, f"is in state {state}: {MEANINGS[state]}")
            case VerdictChanged():
                self._note_verdict(stream, event)
            case CallEnded(verdict=verdict, causes=causes, end_reason=reason):
                self._verdicts.pop(stream, None)
                if verdict in _BAD or reason == "aborted":
                    why = "".join(f", {word}" for word in (*causes, reason) if word != "ended")
                    self._say(stream, True, f"had a call with the verdict {verdict}{why}")
            case ImpairmentChanged(kind=kind, present=True):
                self._say(stream, True, f"has the impairment {kind}: {MEANINGS[kind]}")
            case ImpairmentChanged(kind=kind):
                self._say(stream, False, f"no longer has the impairment {kind}")
            case DelayChanged(before=None, after=delay, same_run=True) if delay < SWAPPED_BELOW:
                advice = "are the reference and processed roles swapped?"
                self._say(stream, True, f"has a negative delay, {_ms(delay)}: {advice}")
            case DelayChanged(before=None, after=delay):
                self._say(stream, False, f"has a delay of {_ms(delay)}")
            case DelayChanged(before=float(before), after=delay):
                self._note_step(stream, before, delay)
            case BlockRejected(reason=reason, detail=detail):
                self.rejected(reason, f"stream {stream!r}: {detail}")
            case WindowSkipped(reason="error", measures=measures, detail=detail) if measures:
                self.failed(stream, f"has no {', '.join(measures)} for one window: {detail}")

    def _note_verdict(self, stream: str, event: VerdictChanged) -> None:
        """A fault has its line as a state, and a pause changes nothing."""
        told = self._verdicts.get(stream)
        if event.after is Verdict.DEGRADED and told is not Verdict.DEGRADED:
            self._say(stream, True, f"is degraded: {', '.join(event.causes)}")
        if event.after in _BAD:
            self._verdicts[stream] = event.after
        elif event.after is Verdict.HEALTHY and told:
            del self._verdicts[stream]
            self._say(stream, False, "is healthy again")

    def _note_step(self, stream: str, before: float, after: float) -> None:
        if steps := self._steps.get(stream):
            steps.count += 1
            steps.lowest, steps.highest = (
                min(steps.lowest, before, after),
                max(steps.highest, before, after),
            )
        else:
            self._steps[stream] = _Steps(time.monotonic(), after, after)
            self._say(stream, False, f"steps in delay from {_ms(before)} to {_ms(after)}")

    def _sum_up_steps(self, stream: str) -> None:
        if (steps := self._steps.pop(stream, None)) and steps.count:
            times = "once more" if steps.count == 1 else f"{steps.count} more times"
            span = f"between {_ms(steps.lowest)} and {_ms(steps.highest)}"
            self._say(stream, False, f"stepped in delay {times}, {span}")

    def _say(self, stream: str, bad: bool, text: str) -> None:
        level = logging.WARNING if bad else logging.INFO
        if log.isEnabledFor(level) and (held := self._by_level[level].admit()) is not None:
            log.log(level, "stream %r %s%s", stream, text, held, extra={"stream": stream})


def _ms(seconds: float) -> str:
    return f"{round(seconds * 1000, 1) + 0.0} ms"
