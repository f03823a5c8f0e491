"""The daemon's end of a scheduler that runs in a `scoring_process`."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from sqmon.daemon.messages import Command, Deliver, Rejected, Report, Result, Start
from sqmon.daemon.scheduling import policy
from sqmon.daemon.scheduling.inbox import size_of
from sqmon.daemon.scheduling.policy import Load
from sqmon.daemon.spawn import Spawned
from sqmon.stream.status import WindowAudio

log = logging.getLogger(__name__)

START_SECONDS = 300  # it may have to compile every kernel
SILENT_SECONDS = 15
LATE_REPORT_SECONDS = 1.5
BATCH_BYTES = 256 << 10  # a larger one would be pickled and read into fresh pages, which are dear


class RemoteScheduler:
    """Starts the process at once. `lost` is called last, unless it has ended all of its calls."""

    def __init__(
        self,
        start: Start,
        receive: Callable[[Result], None],
        lost: "Callable[[RemoteScheduler], None]",
    ) -> None:
        self.ready = False
        self.gather_seconds = policy.GATHER_SECONDS
        self.started = self._heard = time.monotonic()
        self._receive, self._lost = receive, lost
        self._process: Spawned | None = None
        self._commands: SimpleQueue[tuple[Start | Command | None, int]] = SimpleQueue()
        self._commands.put((start, 0))
        self._queued = 0  # bytes
        self._lock, self._asking = threading.Lock(), threading.Lock()
        self._load = Load()
        self._thread = threading.Thread(target=self._run, name="remote scheduler", daemon=True)
        self._thread.start()

    @property
    def pid(self) -> int | None:
        return process.pid if (process := self._process) else None

    def load(self) -> Load:
        load, silence = self._load, time.monotonic() - self._heard
        if silence < LATE_REPORT_SECONDS:
            return load
        stuck = self.ready and silence > policy.STUCK_SECONDS  # in an exporter
        return load._replace(healthy=load.healthy and not stuck, lag=max(load.lag, silence))

    def handle(self, command: Command) -> None:
        if isinstance(command, Deliver):
            self._deliver(command)
        else:
            self._commands.put((command, 0))

    def window_audio(self, name: str) -> WindowAudio | None:
        with self._asking, suppress(EOFError, OSError):
            if self.ready and (process := self._process):
                _, questions = process.connections
                questions.send(name)
                audio: WindowAudio | None = process.receive(questions, SILENT_SECONDS)
                return audio
        return None

    def join(self, deadline: float) -> None:
        """After `Stop`, wait for its last report. Past the deadline it counts as lost."""
        self._thread.join(max(deadline - time.monotonic(), 0))
        if process := self._process:
            process.kill()
            self._thread.join(2)

    def _deliver(self, delivery: Deliver) -> None:
        blocks, arrived = delivery
        if self._queued > policy.ALL_QUEUES_BYTES:
            self._receive(Rejected("overload", "a scoring process is behind", len(blocks)))
            # Only the audio is dropped: it must still learn of streams, their labels and ends.
            latest = {
                (name, block.role, block.run_id, bool(block.metadata)): index
                for index, (name, block) in enumerate(blocks)
            }
            kept = (blocks[index] for index in sorted(latest.values()))
            blocks = [(name, block._replace(pcm=b"")) for name, block in kept]
        first = size = 0
        for stop, (_, block) in enumerate(blocks, 1):
            size += size_of(block)
            if size >= BATCH_BYTES or stop == len(blocks):
                with self._lock:
                    self._queued += size
                self._commands.put((Deliver(blocks[first:stop], arrived), size))
                first, size = stop, 0

    def _run(self) -> None:
        try:
            self._process = process = Spawned("sqmon.daemon.processes.scoring_process", 2)
        except OSError as error:
            log.error("cannot start another scoring process: %s", error)
            self._lost(self)
            return
        log.info("started another scoring process, %d", process.pid)
        threading.Thread(target=self._send, args=(process,), name="commands", daemon=True).start()
        failure = None
        try:
            while not self._take_report(process):
                pass
        except Exception as error:
            failure = error
        self._process = None
        self._commands.put((None, 0))
        cause = process.end(failure)
        if failure:
            log.error("a scoring process is lost, and its calls go on in another: %s", cause)
            self._lost(self)

    def _send(self, process: Spawned) -> None:
        for command, size in iter(self._commands.get, (None, 0)):
            try:
                process.connections[0].send(command)
            except OSError:
                process.kill()
            with self._lock:
                self._queued -= size

    def _take_report(self, process: Spawned) -> bool:
        """Return whether it was the last."""
        timeout = SILENT_SECONDS if self.ready else START_SECONDS
        report: Report = process.receive(process.connections[0], timeout)
        self._load, self.ready, self._heard = report.load, True, time.monotonic()
        self.gather_seconds = report.gather_seconds
        for result in report.results:
            self._receive(result)
        return report.last
