"""A process that scores a share of the daemon's streams, and ends with the daemon.

`remote` starts it with two connections: one for commands and reports, and one for questions
about audio.
"""

import logging
import os
import threading
import traceback
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NoReturn

from sqmon.daemon.memory import collect_rarely, settle_memory
from sqmon.daemon.messages import Logged, Report, Result, Start, Stop
from sqmon.daemon.scheduling.scheduler import Scheduler
from sqmon.daemon.spawn import connect_to_daemon
from sqmon.daemon.warm_up import warm_up

BATCH_SECONDS = 0.1  # at most, for which results are gathered while more are on their way
HEARTBEAT_SECONDS = 1.0


class _Forwarder(logging.Handler):
    """The daemon writes all lines, so that its limits hold for all processes together."""

    def __init__(self, send: Callable[[Result], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(Logged(record.levelno, self.format(record)))


class ScoringProcess:
    def __init__(self, link: Connection, questions: Connection) -> None:
        self._link, self._questions = link, questions
        start: Start = link.recv()
        self._measures = start.config.measures
        self._results: deque[Result] = deque()
        self._has_results, self._ready = threading.Event(), threading.Event()
        self._stopped = False
        self._scheduler = Scheduler(start.config, start.workers, self._send, checkpoints=True)
        logging.basicConfig(handlers=[_Forwarder(self._send)], format="%(message)s")
        logging.captureWarnings(True)

    def run(self) -> None:
        collect_rarely()
        self._scheduler.slow_pool.prepare(self._measures)
        _start(self._take_commands)  # audio waits in the inboxes while the kernels load
        warm_up(self._measures)
        settle_memory()
        self._scheduler.start()
        self._ready.set()
        _start(self._answer_questions)
        while True:
            self._has_results.clear()
            last = self._stopped
            results = [self._results.popleft() for _ in range(len(self._results))]
            load = self._scheduler.load()
            self._link.send(Report(load, self._scheduler.policy.gather_seconds, results, last))
            self._has_results.wait(HEARTBEAT_SECONDS)
            self._scheduler.resting.wait(BATCH_SECONDS)

    def _send(self, result: Result) -> None:
        self._results.append(result)
        if not self._has_results.is_set():
            self._has_results.set()

    def _take_commands(self) -> None:
        while not isinstance(command := self._link.recv(), Stop):
            self._scheduler.handle(command)
        self._ready.wait()
        self._scheduler.handle(command)
        self._stopped = True
        self._has_results.set()
        self._link.recv()  # it still answers questions, until the daemon hangs up

    def _answer_questions(self) -> None:
        while True:
            self._questions.send(self._scheduler.window_audio(self._questions.recv()))


def _start(loop: Callable[[], None]) -> None:
    threading.Thread(target=_exit_after, args=(loop,), daemon=True).start()


def _exit_after(loop: Callable[[], None]) -> NoReturn:
    """With any of its loops gone the process is of no use, and the daemon must notice."""
    try:
        loop()
    except (EOFError, ConnectionError):  # the daemon has ended
        os._exit(0)
    except BaseException:
        threading.Timer(1, os._exit, [1]).start()  # standard error may be blocked
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    _exit_after(lambda: ScoringProcess(*connect_to_daemon()).run())
