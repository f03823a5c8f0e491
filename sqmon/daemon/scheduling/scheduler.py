"""The streams of one process: gives each its turns, and ends each call exactly once."""

import math
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from sqmon.config import Config
from sqmon.daemon.memory import return_free_memory
from sqmon.daemon.messages import (
    Adopt,
    AllotCores,
    Command,
    Deliver,
    Evict,
    Forgotten,
    Reconfigure,
    Rejected,
    Result,
    Stop,
)
from sqmon.daemon.scheduling import policy
from sqmon.daemon.scheduling.live_stream import LiveStream, unix_time
from sqmon.daemon.scheduling.policy import Load, LoadPolicy
from sqmon.daemon.scheduling.workers import Outcome, Task, Workers
from sqmon.daemon.slow.pool import SlowPool
from sqmon.stream.call import Call
from sqmon.stream.status import WindowAudio
from sqmon.stream.windows.slow import SlowResult
from sqmon.wire import Block, bucket

# Memory is returned often while dead streams free theirs. Live ones want it back at once.
TRIM_SECONDS, RARE_TRIM_SECONDS = 5.0, 30.0
ADOPTED_SECONDS = 15.0  # for which an adopted call waits for more audio
LAST_AUDIO_SECONDS = 2.0  # at shutdown, to score what waits


class Scheduler:
    """`send` takes its results, from any thread. `checkpoints` adds open calls to them."""

    def __init__(
        self,
        config: Config,
        workers: int,
        send: Callable[[Result], None],
        *,
        checkpoints: bool = False,
    ) -> None:
        self.policy = LoadPolicy(workers)
        self.slow_pool = SlowPool(lambda: self.policy.cores)
        self._config, self._send, self._checkpoints = config, send, checkpoints
        self._workers = Workers(self.policy)
        self.resting = self._workers.resting
        self._streams: dict[str, tuple[LiveStream, Task]] = {}
        self._lock = threading.Lock()
        self._trimming = Task(self._trim)
        self._queue_limit = policy.STREAM_QUEUE_BYTES
        self._limit_set = self._delivered = self._delivery_lag = 0.0

    def load(self) -> Load:
        return self._workers.load()

    def start(self) -> None:
        self._workers.start()

    def handle(self, command: Command) -> None:
        match command:
            case Deliver(blocks, arrived):
                self._deliver(blocks, arrived)
            case Reconfigure(config):
                self._reconfigure(config)
            case AllotCores(cores):
                self.policy.cores = cores
            case Evict(name, arrived):
                self._evict(name, arrived)
            case Adopt():
                self._adopt(command)
            case Stop():
                self._stop()

    def window_audio(self, name: str) -> WindowAudio | None:
        return found[0].window_audio() if (found := self._streams.get(name)) else None

    def _deliver(self, blocks: Sequence[tuple[str, Block]], arrived: float) -> None:
        streams, woken = self._streams, {}
        with self._lock:
            self._delivered = time.monotonic()
            self._delivery_lag = self._delivered - arrived
            if arrived - self._limit_set > 0.1:
                queued = sum(stream.inbox.size for stream, _ in streams.values())
                self._queue_limit = policy.queue_limit(queued, len(streams))
                self._limit_set = arrived
            for name, block in blocks:
                stream, woken[name] = streams.get(name) or self._add(name, arrived)
                if arrived > stream.arrived:
                    stream.arrived = arrived
                stream.forget_at = math.inf
                if not stream.inbox.put(block, arrived, self._queue_limit):
                    self._send(Rejected("overload", f"stream {name!r} comes too fast to be scored"))
        self._workers.wake(woken.values())

    def _reconfigure(self, config: Config) -> None:
        self.slow_pool.prepare(config.measures)
        with self._lock:
            resharded, self._config = config.shard != self._config.shard, config
            for name, (stream, _) in self._streams.items():
                stream.group = config.group_for(name)
                if resharded and bucket(name) % config.shard.count != config.shard.index:
                    stream.forget_at = 0.0  # another replica has it now: it has not stalled
            self._workers.wake(task for _, task in self._streams.values())

    def _evict(self, name: str, arrived: float) -> None:
        with self._lock:
            if (found := self._streams.get(name)) and found[0].arrived <= arrived:
                found[0].forget_at = 0.0
                self._workers.wake([found[1]])

    def _adopt(self, adoption: Adopt) -> None:
        name, checkpoint, began, arrived = adoption
        call = pickle.loads(checkpoint) if checkpoint else Call()
        call.start, call.end = call.start or unix_time(began), unix_time(arrived)
        with self._lock:
            stream, task = self._add(name, arrived, call)
            stream.forget_at = time.monotonic() + ADOPTED_SECONDS
        self._workers.wake([task])

    def _stop(self) -> None:
        self._workers.stop()
        self.slow_pool.stop()
        deadline = time.monotonic() + LAST_AUDIO_SECONDS
        for stream, _ in list(self._streams.values()):
            while stream.inbox and not stream.is_busy:
                if late := time.monotonic() > deadline:
                    stream.inbox.keep_newest(0.0)
                while stream.take_turn(stream.arrived)[0].paused:
                    pass
                if late:
                    break
            stream.finish("shutdown")

    def release(self) -> None:
        """Call this last: soxr complains at exit of any resampler that is left."""
        self._streams.clear()

    def _add(self, name: str, arrived: float, call: Call | None = None) -> tuple[LiveStream, Task]:
        if not self._streams:
            self._workers.wake([self._trimming])
        group = self._config.group_for(name)
        stream = LiveStream(
            name, group, self._send, self.policy, arrived, checkpoints=self._checkpoints, call=call
        )
        self._streams[name] = found = stream, Task(partial(self._turn, name))
        return found

    def _turn(self, name: str) -> Outcome:
        found, now = self._streams.get(name), time.monotonic()
        if found is None:
            return Outcome(None)
        stream, task = found
        if now - self._delivered < policy.LONGEST_LAG:
            now -= self._delivery_lag  # audio on its way here is no silence
        if not stream.inbox and stream.seconds_left(now) <= 0 and self._forget(stream):
            return Outcome(None)
        outcome, jobs = stream.take_turn(now)
        for job in jobs:
            self.slow_pool.submit(name, job, partial(self._complete, stream, task))
        return outcome

    def _complete(self, stream: LiveStream, task: Task, result: SlowResult) -> None:
        stream.slow_results.append(result)
        self._workers.wake([task])

    def _forget(self, stream: LiveStream) -> bool:
        stream.finish("forgotten")
        with self._lock:
            if stream.inbox:
                return False
            del self._streams[stream.name]
            self.slow_pool.cancel(stream.name)
            self._send(Forgotten(stream.name, stream.arrived))
        return True

    def _trim(self) -> Outcome:
        return_free_memory()
        streams = list(self._streams.values())
        often = self.policy.stretch == 1 and any(stream.is_dead for stream, _ in streams)
        return Outcome((TRIM_SECONDS if often else RARE_TRIM_SECONDS) if streams else None)
