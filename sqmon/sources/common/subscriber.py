"""The SUB sockets and the loop that both ZeroMQ sources share.

These sockets send no ZMTP heartbeats: libzmq 4.3.5 aborts the process if a heartbeat falls due
after a peer was lost with the receive queue full (zeromq/libzmq#4364). Taps send them instead,
and TCP keepalive finds hosts that vanish.
"""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence
from socket import socketpair
from typing import TYPE_CHECKING

import zmq

from sqmon.sources import Sink
from sqmon.sources.common.settings import SocketConfig
from sqmon.sources.common.threaded import ThreadedSource
from sqmon.transport.descriptors import descriptors_for_senders, hang_up
from sqmon.transport.sockets import REDIAL_SECONDS, Context, Link, Socket, new_socket

if TYPE_CHECKING:
    from sqmon.sources.zeromq.curve import Gatekeeper

_QUEUE_MESSAGES = 1000  # for each sender; beyond that, TCP holds it back
# libzmq drops the connection of a larger frame unread, so that it cannot be counted.
_COUNTED_SIZES = 16  # times the limit
# Waking for each message costs more than the message does, so reads are spaced to find so many.
_MESSAGES_PER_READ = 450
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2
_LOOK_SECONDS = 0.5  # at the state, while that can change with no event


class Subscriber(ThreadedSource):
    def __init__(
        self,
        source: SocketConfig,
        prefixes: Sequence[bytes],
        message_size: int,
        sink: Sink,
        gatekeeper: "Gatekeeper | None" = None,
    ) -> None:
        super().__init__(source.name)
        self._bind, self._connect = source.bind, source.connect
        self._prefixes = prefixes
        self._message_size = message_size
        self._sink = sink
        self._gatekeeper = gatekeeper
        self._links: list[Link] = []
        self._read_at = self._last_read = self._deliver_at = 0.0
        self._gathered = False

    @abstractmethod
    def _receive(self, socket: Socket) -> tuple[int, bool]:
        """Gather one batch. Return the number of messages, and whether more may be waiting."""

    @abstractmethod
    def _deliver(self) -> None:
        """Hand all that was gathered to the sink."""

    def _is_settled(self) -> bool:
        """Whether nothing can change until a socket says so."""
        return all(link.connected for link in self._links if link.peer)

    def _peer_lost(self) -> None:
        """Called when a connection has closed."""

    def _update_state(self) -> None:
        absent = [link.peer for link in self._links if link.peer and not link.connected]
        if absent:
            settled = time.monotonic() - self._started > REDIAL_SECONDS
            self._report_down(f"no connection to {', '.join(absent)}" if settled else None)
        else:
            self._report_up()

    def _reject_size(self, size: int) -> None:
        detail = f"a message has {size} bytes, but limits.message_size is {self._message_size}"
        self._sink.reject("size", detail)

    def start(self) -> None:
        self._started = time.monotonic()
        self._context: Context = zmq.Context()
        self._waker, self._woken = socketpair()
        try:
            self._requests = self._gatekeeper.open(self._context) if self._gatekeeper else None
            for peer in self._connect or (None,):
                self._open(peer)
        except BaseException:
            self._close()
            raise
        self._update_state()
        super().start()

    def stop(self) -> None:
        self._stopping.set()
        self._waker.close()
        super().stop()

    def _open(self, peer: str | None) -> None:
        socket = new_socket(self._context, zmq.SUB)
        socket.rcvhwm = _QUEUE_MESSAGES
        socket.maxmsgsize = _COUNTED_SIZES * self._message_size
        socket.backlog = 1024  # after a restart, every sender comes back at once
        if self._gatekeeper:
            self._gatekeeper.guard(socket)
        for prefix in self._prefixes:
            socket.subscribe(prefix)
        self._links.append(link := Link(socket, None if peer else self._admit))
        for endpoint in [peer] if peer else self._bind:
            link.attach(endpoint, bind=not peer)

    def _admit(self, descriptor: int) -> None:
        if descriptor >= descriptors_for_senders():
            hang_up(descriptor, {at.rpartition(":")[2].removeprefix("//") for at in self._bind})
            advice = "Raise the hard limit of open files (LimitNOFILE, ulimit -Hn)"
            self._sink.reject("connections", f"source {self.name} has too many senders. {advice}")

    def _close(self) -> None:
        for link in self._links:
            link.close()
        self._context.destroy(linger=0)
        self._waker.close()
        self._woken.close()

    def _run(self) -> None:
        control, everything = zmq.Poller(), zmq.Poller()
        for poller in (control, everything):
            for socket in (self._woken, self._requests, *(link.news for link in self._links)):
                if socket:
                    poller.register(socket, zmq.POLLIN)
        for link in self._links:
            everything.register(link.socket, zmq.POLLIN)
        try:
            while not self._stopping.is_set():
                now = time.monotonic()
                if now < self._read_at:
                    if ready := dict(control.poll(math.ceil(1000 * (self._read_at - now)))):
                        self._serve_control(ready)
                else:
                    ready = dict(everything.poll(self._milliseconds_to_wait(now)))
                    self._read(ready)
                    self._serve_control(ready)
            self._read(dict(everything.poll(0)))
            self._deliver()  # the ends of calls may be among it
        finally:
            self._close()

    def _milliseconds_to_wait(self, now: float) -> int | None:
        if self._gathered:
            return math.ceil(1000 * max(self._deliver_at - now, 0))
        return None if self._is_settled() else round(1000 * _LOOK_SECONDS)

    def _read(self, ready: dict[Socket, int]) -> None:
        batches = [self._receive(link.socket) for link in self._links if link.socket in ready]
        now = time.monotonic()
        self._gathered |= bool(batches)
        if self._gathered and now >= self._deliver_at:
            self._gathered, self._deliver_at = False, now + self._sink.gather_seconds
            self._deliver()
        if batches:
            counts, more = zip(*batches, strict=True)
            elapsed, self._last_read = now - self._last_read, now
            # After a silence the rate is unknown, so the pauses start short.
            growth = min(_MESSAGES_PER_READ / max(*counts, 1), 2) if elapsed < _LOOK_SECONDS else 0
            pause = min(max(elapsed * growth, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            self._read_at = now if any(more) else min(now + pause, self._deliver_at)

    def _serve_control(self, ready: dict[Socket, int]) -> None:
        if self._gatekeeper and self._requests and self._requests in ready:
            self._gatekeeper.answer(self._requests)
        for link in self._links:
            for event in link.read_news() if link.news in ready else ():
                if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:  # only a read subscribes to it
                    self._read_at = min(self._read_at, time.monotonic() + _SHORTEST_PAUSE / 4)
                elif event == zmq.EVENT_DISCONNECTED:
                    self._peer_lost()
                elif event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
                    detail = f"a peer of source {self.name} does not match it in CURVE or its keys"
                    self._sink.reject("handshake", detail)
            link.redial_if_due()
        self._update_state()
