"""All streams: admits their blocks, gives each its monitor, and forgets the idle."""

import threading
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from sqmon.config import Config, Group
from sqmon.daemon.inbox import BLOCK_OVERHEAD, Inbox
from sqmon.daemon.journal import Journal
from sqmon.daemon.workers import Workers
from sqmon.export.board import Board
from sqmon.export.clips import ClipRecorder
from sqmon.stream.monitor import ENDED_SECONDS, Monitor
from sqmon.stream.status import Event, State, WindowAudio
from sqmon.wire import Block, bucket

TURN_SECONDS = 0.25
LONGEST_TURN = 0.05  # then the other streams get theirs, whatever this one sends
IDLE_TURN_SECONDS = 0.7  # between looks at a stream that sends nothing
STREAM_QUEUE_BYTES = 32 << 20
ALL_QUEUES_BYTES = 128 << 20
LONGEST_LAG = 3.0  # under overload, older audio is dropped: a late score misleads
FLOOD_STRETCH = 8.0  # for a stream whose audio is being dropped

_EPOCH = time.time() - time.monotonic()


def clock() -> float:
    """Unix time as of the start, which a step of the system clock does not move."""
    return time.monotonic() + _EPOCH


@dataclass(slots=True)
class _Stream:
    name: str
    group: Group
    monitor: Monitor
    heard: float
    advanced: float = 0.0
    inbox: Inbox = field(default_factory=Inbox)
    lock: threading.Lock = field(default_factory=threading.Lock)  # held to use the monitor


class Fleet:
    """The `Sink` of every source."""

    def __init__(self, config: Config, board: Board, workers: Workers) -> None:
        self.clips: ClipRecorder | None = None
        self._config, self._board, self._workers = config, board, workers
        self._journal = Journal()
        self._streams: dict[str, _Stream] = {}
        self._lock = threading.Lock()
        self._queue_limit = STREAM_QUEUE_BYTES
        self._limit_set = 0.0

    def deliver(self, blocks: Sequence[tuple[str, Block]]) -> None:
        now, streams = clock(), self._streams
        with self._lock:
            if now - self._limit_set > 0.1:
                self._share_queue_space(now)
            limit = self._queue_limit
            for name, block in blocks:
                if stream := streams.get(name) or self._admit(name, now):
                    inbox = stream.inbox
                    full = inbox.overflowing or inbox.received - inbox.taken > limit
                    if full and not self._has_room(stream, block):
                        continue
                    inbox.received += len(block.pcm) + BLOCK_OVERHEAD
                    inbox.waiting.append((now, block))

    def reject(self, reason: str, detail: str) -> None:
        self._board.count_rejected(reason)
        self._journal.rejected(reason, detail)

    def reconfigure(self, config: Config) -> None:
        """Streams whose settings are unchanged keep their buffers and scores."""
        with self._lock:
            resharded, self._config = config.shard != self._config.shard, config
            streams = list(self._streams.values())
        for stream in streams:
            group = config.group_for(stream.name)
            with stream.lock:
                if group.settings != stream.group.settings:
                    stream.monitor = Monitor(group.settings)
                stream.group = group
                if resharded and bucket(stream.name) % config.shard.count != config.shard.index:
                    stream.heard = float("-inf")  # another replica has it now: it has not stalled

    def close(self) -> None:
        """Free the streams now: soxr complains at exit of any resampler that is left."""
        self._streams.clear()
        if self.clips:
            self.clips.close()

    def window_audio(self, name: str) -> WindowAudio | None:
        if (stream := self._streams.get(name)) is None:
            return None
        with stream.lock:
            return stream.monitor.window_audio()

    def _admit(self, name: str, now: float) -> _Stream | None:
        most = self._config.limits.streams
        if len(self._streams) >= most:
            self.reject("streams", f"stream {name!r} is over limits.streams, which is {most}")
            return None
        group = self._config.group_for(name)
        stream = self._streams[name] = _Stream(name, group, Monitor(group.settings), now)
        stagger = zlib.crc32(name.encode()) / 2**32 * TURN_SECONDS
        self._workers.add(partial(self._turn, stream), stagger)
        return stream

    def _share_queue_space(self, now: float) -> None:
        """Any stream may queue much while there is room; then each gets an equal share."""
        crowded = sum(stream.inbox.size for stream in self._streams.values()) > ALL_QUEUES_BYTES
        share = ALL_QUEUES_BYTES // len(self._streams) if crowded else STREAM_QUEUE_BYTES
        self._queue_limit, self._limit_set = min(share, STREAM_QUEUE_BYTES), now

    def _has_room(self, stream: _Stream, block: Block) -> bool:
        """Drop until the queue is half empty, so that all roles lose one and the same span."""
        inbox, limit = stream.inbox, self._queue_limit
        inbox.overflowing = inbox.size > limit // 2
        if not inbox.overflowing or (block.end and inbox.size < 2 * limit):
            return True
        self.reject("overload", f"stream {stream.name!r} comes faster than it can be scored")
        return False

    def _turn(self, stream: _Stream) -> tuple[float | None, float]:
        now, inbox = clock(), stream.inbox
        lag = inbox.age(now)
        if not inbox:
            if self._forget_if_idle(stream, now):
                return None, 0.0
            if now - stream.advanced < IDLE_TURN_SECONDS:
                return TURN_SECONDS, 0.0
        with stream.lock:
            try:
                self._publish(stream, self._score(stream, now))
            except Exception as error:  # a fault of sqmon's must not spread to other streams
                self._journal.failed(stream.name, "starts afresh after an error", error)
                self._board.count_skipped("error")
                stream.monitor = Monitor(stream.group.settings)
                self._board.publish(stream.name, stream.group, stream.monitor.status(), ())
        return (0.0 if inbox.age(now) > 0 else TURN_SECONDS), lag

    def _score(self, stream: _Stream, now: float) -> list[Event]:
        inbox, monitor, events = stream.inbox, stream.monitor, []
        stretch = self._workers.governor.stretch
        if stretch > 1 and inbox.age(now) > LONGEST_LAG:
            for _ in range(inbox.drop_before(now - LONGEST_LAG / 2)):
                self.reject("overload", f"audio of stream {stream.name!r} waited too long")
        monitor.stretch_steps(max(stretch, FLOOD_STRETCH) if inbox.overflowing else stretch)
        while inbox.age(now) > 0 and clock() - now < LONGEST_TURN:
            stream.heard, block = inbox.take()
            events += monitor.push(block, stream.heard)
        # While audio waits, the stream's time stands at its arrival.
        if now - stream.advanced >= IDLE_TURN_SECONDS and inbox.age(now) <= 0:
            stream.advanced = now
            events += monitor.advance(max(now, stream.heard))
        return events

    def _publish(self, stream: _Stream, events: list[Event]) -> None:
        status = stream.monitor.status()
        if status.scored_at and abs(clock_step := time.time() - clock()) > 1:
            status = replace(status, scored_at=status.scored_at + clock_step)
        self._board.publish(stream.name, stream.group, status, events)
        self._journal.note(stream.name, events)
        if clips := self.clips:
            clips.observe(stream.name, stream.group, status, events, stream.monitor.window_audio)

    def _forget_if_idle(self, stream: _Stream, now: float) -> bool:
        limit = stream.group.forget_after
        if stream.monitor.state is State.ENDED:
            limit = min(limit, ENDED_SECONDS + 10)
        if now - stream.heard < limit:
            return False
        with self._lock:
            if stream.inbox:
                return False
            del self._streams[stream.name]
            self._board.forget(stream.name)
            if self.clips:
                self.clips.forget(stream.name)
        return True
