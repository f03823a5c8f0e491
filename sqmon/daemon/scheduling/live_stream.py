"""One stream in the daemon: its inbox, its monitor, and what happens in its turn."""

import pickle
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from sqmon.config import Group
from sqmon.daemon.messages import Failed, Published, Rejected, Result
from sqmon.daemon.scheduling import policy
from sqmon.daemon.scheduling.inbox import Inbox
from sqmon.daemon.scheduling.policy import LoadPolicy
from sqmon.daemon.scheduling.workers import Outcome
from sqmon.stream.call import Call
from sqmon.stream.events import CallEnded, EndReason, Event, WindowSkipped
from sqmon.stream.monitor import ENDED_SECONDS, Monitor, exhaust
from sqmon.stream.status import ENDED, STALLED, Status, WindowAudio
from sqmon.stream.windows.slow import SlowJob, SlowResult

ADVANCE_SECONDS = 0.7  # between looks at the clock
PUBLISH_SECONDS = 1.3  # at most, while audio comes; a window a second does it sooner
# A stream that has been dead for so long has nothing left to settle. It is still published,
# since the store takes a status that is not renewed for the sign of a stuck worker.
SETTLED_SECONDS, SETTLED_ADVANCE_SECONDS = 20.0, 4.5
CHECKPOINT_SECONDS = 5.0
DEAD = frozenset({ENDED, STALLED})

_EPOCH = time.time() - time.monotonic()


def unix_time(monotonic: float) -> float:
    """Unix time as of the start, which a step of the system clock does not move."""
    return monotonic + _EPOCH


class LiveStream:
    """Times are on the monotonic clock. A call outlives any error of its monitor."""

    def __init__(
        self,
        name: str,
        group: Group,
        send: Callable[[Result], None],
        load_policy: LoadPolicy,
        arrived: float,
        *,
        checkpoints: bool,
        call: Call | None = None,
    ) -> None:
        self.name, self.group = name, group
        self.inbox = Inbox()
        self.slow_results: deque[SlowResult] = deque()
        self.arrived = arrived  # the last block that was delivered
        self.forget_at = float("inf")  # sooner than its group says
        self._send, self._policy = send, load_policy
        self._monitor = Monitor(group.settings, defer_slow=True, call=call)
        self._lock = threading.Lock()  # held to use the monitor
        self._events: list[Event] = []  # not published yet
        self._paused: Iterator[None] | None = None  # the rest of a turn
        self._heard = arrived  # the last block that was pushed
        self._advanced = self._published = float("-inf")
        self._checkpoint_at = 0.0 if checkpoints else float("inf")

    @property
    def is_dead(self) -> bool:
        return self._monitor.state in DEAD

    def seconds_left(self, now: float) -> float:
        """Until it is forgotten, if nothing more comes."""
        limit = self.group.forget_after
        if self._monitor.state is ENDED:
            limit = min(limit, ENDED_SECONDS + 10)
        return min(self.arrived + limit, self.forget_at) - now

    def take_turn(self, now: float) -> tuple[Outcome, list[SlowJob]]:
        """All that arrived before `now` is in the inbox. A turn that has paused goes on."""
        lag = self.inbox.age(time.monotonic())
        due = not self.inbox or now - self._published >= PUBLISH_SECONDS
        with self._lock:
            try:
                if self._paused:
                    self._resume()
                elif next(stages := self._score(now, self._events), True) is None:
                    self._paused = stages
                    return Outcome(0.0, lag, paused=True), []
                jobs, urgent = self._monitor.take_jobs(), self._monitor.may_be_muted
                status = self._monitor.status() if self._events or due else None
            except Exception:  # a fault of sqmon's must not spread to other streams
                self._start_afresh()
                jobs, urgent, status = [], False, self._monitor.status()
            events, self._events = self._events, []
        if status:
            self._published = now
            self._publish(status, events)
        if self.inbox:
            return Outcome(0.0, lag), jobs
        settled = now - self._heard > SETTLED_SECONDS and self.is_dead
        wait = SETTLED_ADVANCE_SECONDS if settled else ADVANCE_SECONDS
        if (left := self.seconds_left(now)) < wait:
            wait = max(left, 0.1)
        return Outcome(wait, lag, urgent), jobs

    def finish(self, reason: EndReason) -> None:
        if not self._lock.acquire(timeout=0.2):  # its worker is stuck
            self._lock, self._monitor, self._events = threading.Lock(), self._successor(), []
            self._lock.acquire()
        try:
            self._finish(reason)
            status, events, self._events = self._monitor.status(), self._events, []
        finally:
            self._lock.release()
        if events:
            self._publish(status, events)

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    def window_audio(self) -> WindowAudio | None:
        if not (lock := self._lock).acquire(timeout=2):
            return None
        try:
            return self._monitor.window_audio()
        finally:
            lock.release()

    def _finish(self, reason: EndReason) -> None:
        try:
            self._resume()
            self._events += self._monitor.finish(reason) if self._monitor.open_call else ()
        except Exception:
            self._start_afresh()
            self._events += self._monitor.finish(reason) if self._monitor.open_call else ()

    def _resume(self) -> None:
        if stages := self._paused:
            self._paused = None
            exhaust(stages)

    def _score(self, now: float, events: list[Event]) -> Iterator[None]:
        """Pause before each window."""
        inbox, monitor, began = self.inbox, self._monitor, time.monotonic()
        if monitor.settings is not (settings := self.group.settings):
            if monitor.settings != settings:
                events += monitor.reconfigure(settings)
            monitor.settings = settings
        while self.slow_results:
            events += monitor.complete(self.slow_results.popleft())
        if self._policy.is_too_old(inbox.age(began)):
            if dropped := inbox.keep_newest(policy.KEPT_LAG):
                self._send(Rejected("overload", f"audio of {self.name!r} waited too long", dropped))
            monitor.expect_gap()
        monitor.stretch_steps(self._policy.stretch_for(flooding=inbox.overflowing))
        followed = False
        while followed or (inbox and time.monotonic() - began < policy.LONGEST_TURN):
            arrived, block = inbox.take()
            if arrived > self._heard:
                self._heard = arrived
            followed = inbox.has_output_after(block)
            for _ in monitor.push_in_stages(block, unix_time(self._heard), events, followed):
                began -= time.monotonic()
                yield
                began += time.monotonic()
        if now - self._advanced >= ADVANCE_SECONDS:
            self._advanced = now
            # While audio waits or is being refused, the stream's time stands at its arrival.
            if not (inbox or (inbox.overflowing and now - self.arrived < policy.LONGEST_LAG)):
                events += monitor.advance(unix_time(max(now, self._heard)))

    def _start_afresh(self) -> None:
        self._send(Failed(self.name, traceback.format_exc()))
        self._events.append(WindowSkipped(0.0, "error"))
        self._monitor = self._successor()

    def _successor(self) -> Monitor:
        call = self._monitor.open_call
        if call and call.start is None:
            call.start = call.end = unix_time(self._heard)
        monitor = Monitor(self.group.settings, defer_slow=True, call=call)
        if not call:
            monitor.finish()  # it is over, and has been told
        return monitor

    def _publish(self, status: Status, events: list[Event]) -> None:
        now, checkpoint = time.monotonic(), None
        if abs(clock_step := time.time() - unix_time(now)) > 1:
            status, events = _moved(status, events, clock_step)
        if now >= self._checkpoint_at and (call := self._monitor.open_call):
            checkpoint, self._checkpoint_at = pickle.dumps(call), now + CHECKPOINT_SECONDS
        self._send(Published(self.name, status, events, checkpoint))


def _moved(status: Status, events: list[Event], seconds: float) -> tuple[Status, list[Event]]:
    """Put their times on the system clock as it is now."""
    status = status._replace(
        scored_at=status.scored_at and status.scored_at + seconds,
        verdict_since=status.verdict_since and status.verdict_since + seconds,
    )
    return status, [
        replace(e, start=e.start + seconds, end=e.end + seconds) if isinstance(e, CallEnded) else e
        for e in events
    ]
