"""The socket that a process's taps share for one endpoint. Sending on it never waits."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import zmq

from sqmon.errors import SqmonError
from sqmon.transport.keys import SenderKeys
from sqmon.transport.sockets import Context, Link, new_sender, waiting_frames

log = logging.getLogger(__name__)
FLUSH_SECONDS = 1.0
_HOLD_SECONDS = 2.0
_HOLD_BYTES = 32 << 20
_QUEUE_MESSAGES = 50_000  # a second of 500 pairs
_NOBLOCK = int(zmq.NOBLOCK)


class Destination(NamedTuple):
    endpoint: str
    bind: bool
    keys: SenderKeys | None


class Publisher:
    """ZeroMQ drops what is sent before the monitor's subscription comes, so that is held briefly.

    A thread does all that may wait: it connects, sends what was held, and flushes at the end.
    """

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.users = 0
        self._lock = threading.RLock()  # a signal handler may interrupt `send` and call it again
        self._held: list[bytes] | None = []
        self._held_bytes = 0
        self._closing = threading.Event()
        self._context: Context = zmq.Context()
        self._socket = new_sender(self._context, destination.keys)
        self._socket.sndhwm = _QUEUE_MESSAGES
        # Drop the queue of a frozen monitor, which would otherwise get it stale.
        self._socket.heartbeat_ivl = 1000
        self._socket.heartbeat_timeout = 5000
        self._link = Link(self._socket)
        self._thread = threading.Thread(target=self._run, name="sqmon tap", daemon=True)
        self._thread.start()

    def send(self, messages: Sequence[bytes]) -> None:
        with self._lock:
            if self._held is None:
                for message in messages:
                    self._socket.send(message, _NOBLOCK)
            elif self._held_bytes < _HOLD_BYTES:
                self._held += messages
                self._held_bytes += sum(map(len, messages))

    def _run(self) -> None:
        # While messages are held, no other thread touches the socket.
        if attached := self._attach(logging.WARNING):
            self._await_subscription()
        with self._lock:
            self._send_held()
        while not self._closing.wait(1.0):
            self._link.read_news()
            with self._lock:
                attached = attached or self._attach(logging.DEBUG)
                self._link.redial_if_due()
                list(waiting_frames(self._socket))  # or subscriptions would pile up
        with self._lock:
            self._held, self._held_bytes = [], _HOLD_BYTES  # from now on, `send` drops
        self._link.close(FLUSH_SECONDS)
        self._context.term()

    def _send_held(self) -> None:
        held, self._held = self._held or [], None
        self.send(held)

    def _attach(self, level: int) -> bool:
        try:
            self._link.attach(self.destination.endpoint, bind=self.destination.bind)
        except SqmonError as error:
            log.log(level, "%s", error)
            return False
        return True

    def _await_subscription(self) -> None:
        """Wait until a monitor subscribes, or proves to be absent."""
        deadline = time.monotonic() + _HOLD_SECONDS
        while not self._socket.poll(5):
            if time.monotonic() > deadline or zmq.EVENT_CONNECT_RETRIED in self._link.read_news():
                return
        # A shard subscribes bucket by bucket, and a lone monitor to everything at once.
        while self._socket.recv() != b"\x01":
            if time.monotonic() > deadline or not self._socket.poll(50):
                return

    @staticmethod
    def close_all(publishers: Sequence["Publisher"]) -> None:
        """Flush, for `FLUSH_SECONDS` at most."""
        deadline = time.monotonic() + FLUSH_SECONDS
        for publisher in publishers:
            publisher._closing.set()
        for publisher in publishers:
            publisher._thread.join(max(deadline - time.monotonic(), 0))


class _Pool:
    """One publisher for each destination, open for as long as a tap uses it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._open: dict[Destination, Publisher] = {}
        self._inherited: list[Publisher] = []

    def acquire(self, destination: Destination) -> Publisher:
        with self._lock:
            if destination not in self._open:
                self._open[destination] = Publisher(destination)
            self._open[destination].users += 1
            return self._open[destination]

    def release(self, publishers: Iterable[Publisher]) -> None:
        unused = []
        with self._lock:
            for publisher in publishers:
                publisher.users -= 1
                if not publisher.users:
                    unused.append(self._open.pop(publisher.destination))
        Publisher.close_all(unused)

    def flush(self) -> None:
        Publisher.close_all(list(self._open.values()))

    def after_fork(self) -> None:
        """A child may neither use nor close its parent's sockets, so it keeps them untouched."""
        self._lock = threading.RLock()
        self._inherited += self._open.values()
        self._open = {}


pool = _Pool()
atexit.register(pool.flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.after_fork)
