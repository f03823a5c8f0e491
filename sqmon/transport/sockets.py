"""The socket options and calls that senders and the monitor have in common."""

import errno
import os
import socket as unix
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import zmq

from sqmon.errors import SqmonError
from sqmon.transport.keys import SenderKeys

Context = zmq.Context[zmq.Socket[bytes]]
Socket = zmq.Socket[bytes]
REDIAL_SECONDS = 2.0
_NEWS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_CONNECT_RETRIED
)
_ADVICE = {
    errno.EADDRINUSE: " Stop the program that has the port, or choose another.",
    errno.ENODEV: " Give an IP address of this host, or 0.0.0.0 for all.",
}


def new_socket(context: Context, kind: int) -> Socket:
    socket = context.socket(kind)
    socket.linger = 0
    # A host that vanishes is given up after 11 s.
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 5
    socket.tcp_keepalive_intvl = 2
    socket.tcp_keepalive_cnt = 3
    return socket


def new_sender(context: Context, keys: SenderKeys | None) -> Socket:
    """An XPUB socket: a PUB that can also see who subscribes."""
    socket = new_socket(context, zmq.XPUB)
    socket.immediate = 1  # nothing is queued for a monitor that is down
    socket.rcvhwm = 0  # only subscriptions come in, and a full queue is fatal with heartbeats
    if keys:
        socket.curve_serverkey = keys.server
        socket.curve_secretkey = keys.secret
        socket.curve_publickey = zmq.curve_public(keys.secret)
    return socket


def waiting_frames(socket: Socket) -> Iterator[bytes]:
    while socket.poll(0):
        yield socket.recv()


def _require_vacant(path: str) -> None:
    """To bind, libzmq deletes whatever has the path, be it a file or a running monitor's socket."""
    if not os.path.exists(path):
        return
    if not stat.S_ISSOCK(os.stat(path).st_mode):
        raise zmq.ZMQError(errno.EEXIST)
    with unix.socket(unix.AF_UNIX) as caller:
        caller.setblocking(False)
        if caller.connect_ex(path) in (0, errno.EAGAIN):
            raise zmq.ZMQError(errno.EADDRINUSE)


class Link:
    """Attaches a socket, follows its connections, and dials again where libzmq gives up.

    It gives up after a refused key, a mismatch in CURVE or a frame that is too large.
    """

    def __init__(self, socket: Socket) -> None:
        self.socket = socket
        self.peer: str | None = None  # the endpoint that it connects to, if it does not bind
        self.connected = False
        self._lost_at: float | None = None
        address = f"inproc://news-{os.urandom(8).hex()}"
        socket.monitor(address, _NEWS)
        self.news = socket.context.socket(zmq.PAIR)
        self.news.rcvhwm = 0  # a full queue would block libzmq's I/O thread
        self.news.connect(address)

    def attach(self, endpoint: str, *, bind: bool) -> None:
        self.socket.ipv6 = "[" in endpoint
        try:
            if bind and endpoint.startswith("ipc://"):
                _require_vacant(endpoint.removeprefix("ipc://"))
            (self.socket.bind if bind else self.socket.connect)(endpoint)
        except (zmq.ZMQError, OSError) as error:
            action, number = "listen on" if bind else "connect to", error.errno or 0
            problem = f"cannot {action} {endpoint}: {zmq.strerror(number)}."
            raise SqmonError(problem + _ADVICE.get(number, "")) from None
        self.peer = None if bind else endpoint

    def read_news(self) -> list[int]:
        """Return the events since the last call."""
        events = []
        for frame in waiting_frames(self.news):
            self.news.recv()  # the peer's address
            events.append(event := int.from_bytes(frame[:2], sys.byteorder))
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.connected, self._lost_at = True, None
            elif event == zmq.EVENT_DISCONNECTED:
                self.connected, self._lost_at = False, time.monotonic()
        return events

    def redial_if_due(self) -> None:
        if self.peer and self._lost_at and time.monotonic() - self._lost_at > REDIAL_SECONDS:
            with suppress(zmq.ZMQError):  # it may have forgotten the endpoint, too
                self.socket.disconnect(self.peer)
            self.socket.connect(self.peer)
            self._lost_at = None

    def close(self, flush_seconds: float = 0.0) -> None:
        self.socket.disable_monitor()
        self.news.close(linger=0)
        self.socket.close(linger=round(flush_seconds * 1000))
