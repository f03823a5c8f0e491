"""The threads that give each stream its turn, and sleep while none wants one."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sqmon.daemon.scheduling import policy
from sqmon.daemon.scheduling.policy import Load, LoadPolicy

log = logging.getLogger(__name__)

TIMER_SECONDS = 0.5  # timers are rounded up to this, so that many share one waking


@dataclass(slots=True)
class Outcome:
    """What a turn returns."""

    wait: float | None  # seconds until the next, unless it is woken sooner; None for no timer
    lag: float = 0.0  # the age of its audio
    urgent: bool = False  # its next turn goes ahead of the others
    paused: bool = False  # the rest of it is best run together with that of other turns


@dataclass(slots=True, eq=False)
class Task:
    """Something that takes turns, one at a time. All but `turn` belongs to `Workers`."""

    turn: Callable[[], Outcome]
    woken: float | None = None
    timer: int | None = None
    running: bool = False
    urgent: bool = False


class Workers:
    """The first thread does all that it can in time, since threads that share the GIL cost more."""

    def __init__(self, load_policy: LoadPolicy) -> None:
        self.resting = threading.Event()  # set while the first thread has nothing to do
        self._policy = load_policy
        self._urgent: deque[Task] = deque()
        self._ready: deque[Task] = deque()
        self._paused: deque[Task] = deque()
        self._resuming = 0  # of those
        self._paused_at = 0.0
        self._timers: dict[int, set[Task]] = {}
        self._lock = threading.Lock()
        self._first, self._spares = threading.Condition(self._lock), threading.Condition(self._lock)
        self._stopping = False
        self._reviewed = time.monotonic()
        self._began = [math.inf] * load_policy.most_threads  # each thread's current turn
        self._threads = [
            threading.Thread(target=self._work, args=(index,), name=f"worker {index}", daemon=True)
            for index in range(load_policy.most_threads)
        ]

    def start(self) -> None:
        self._reviewed = time.monotonic()
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            self._first.notify()
            self._spares.notify_all()
        deadline = time.monotonic() + 2
        for thread in self._threads:
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))
        for tasks in (self._urgent, self._ready, self._paused, self._timers):
            tasks.clear()

    def load(self) -> Load:
        """Worked out now, so that it is true also when no worker moves."""
        with self._lock:
            now = time.monotonic()
            waiting, longest_turn = self._review(now), now - min(self._began)
        alive = all(thread.is_alive() or thread.ident is None for thread in self._threads)
        return Load(
            alive and longest_turn < policy.STUCK_SECONDS,
            max(self._policy.lag, waiting, longest_turn),
            1.0 if longest_turn > policy.REVIEW_SECONDS else self._policy.busy,
            self._policy.stretch,
            self._policy.cores_in_use,
        )

    def wake(self, tasks: Iterable[Task]) -> None:
        """Give each a turn soon. One that is having its turn gets another."""
        with self._lock:
            now = time.monotonic()
            for task in tasks:
                self._wake(task, now)
            self._first.notify()
            if self._waiting(now) > policy.SPARE_AFTER:
                self._spares.notify()

    def _wake(self, task: Task, now: float) -> None:
        if task.woken is None:
            task.woken = now
            if task.timer is not None and (others := self._timers.get(task.timer)):
                others.discard(task)
                if not others:
                    del self._timers[task.timer]
            task.timer = None
            if not task.running:
                (self._urgent if task.urgent else self._ready).append(task)

    def _work(self, index: int) -> None:
        try:
            with self._lock:
                turn = self._next(index)
            while turn:
                task, waited = turn
                outcome = task.turn()
                with self._lock:
                    self._end_turn(index, task, waited, outcome)
                    turn = self._next(index)
        except BaseException:
            log.exception("a worker has died")

    def _end_turn(self, index: int, task: Task, waited: float | None, outcome: Outcome) -> None:
        now = time.monotonic()
        self._policy.record(waited, now - self._began[index], outcome.lag)
        self._began[index] = math.inf
        if outcome.paused:
            self._paused_at = self._paused_at if len(self._paused) > self._resuming else now
            self._paused.append(task)
        else:
            self._schedule(task, outcome, now)
        if index:
            self._first.notify()

    def _schedule(self, task: Task, outcome: Outcome, now: float) -> None:
        again = task.woken is not None or outcome.wait == 0
        task.running, task.woken, task.urgent = False, None, outcome.urgent
        if again:
            self._wake(task, now)
        elif outcome.wait is not None:
            task.timer = math.ceil((now + outcome.wait) / TIMER_SECONDS)
            self._timers.setdefault(task.timer, set()).add(task)

    def _next(self, index: int) -> tuple[Task, float | None] | None:
        """Return a task, and how long it has waited, or None if its turn had paused."""
        while not self._stopping:
            now = time.monotonic()
            timer = self._fire_timers(now)
            late = self._review(now) > policy.SPARE_AFTER
            wanted = not index or (late and index < self._policy.threads)
            if wanted and self._is_time_to_resume(now):
                self._resuming = (self._resuming or len(self._paused)) - 1
                self._began[index] = now
                return self._paused.popleft(), None
            if wanted and (queue := self._urgent or self._ready):
                task = queue.popleft()
                waited = now - (task.woken or now)
                task.running, task.woken, self._began[index] = True, None, now
                if late and self._policy.threads > 1:
                    self._spares.notify()
                return task, waited
            if index:
                self._spares.wait()
            else:
                self.resting.set()
                self._first.wait(timer)
                self.resting.clear()
        return None

    def _is_time_to_resume(self, now: float) -> bool:
        others = (self._urgent or self._ready) and now - self._paused_at < policy.LONGEST_PAUSE
        return bool(self._resuming or (self._paused and not others))

    def _fire_timers(self, now: float) -> float | None:
        """Return the seconds until the next."""
        while self._timers:
            first = min(self._timers)
            if (left := first * TIMER_SECONDS - now) > 0:
                return left
            for task in self._timers.pop(first):
                self._wake(task, now)
        return None

    def _waiting(self, now: float) -> float:
        """How long the oldest turn has waited."""
        if queue := self._ready or self._urgent:
            return now - (queue[0].woken or now)
        return now - self._paused_at if self._paused else 0.0

    def _review(self, now: float) -> float:
        waiting = self._waiting(now)
        if now - self._reviewed >= policy.REVIEW_SECONDS:
            self._policy.review(now - self._reviewed, waiting)
            self._reviewed = now
        return waiting
