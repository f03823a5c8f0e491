"""The socket options and calls that senders and the monitor have in common."""

import os
import sys
from collections.abc import Iterator

import zmq

from sqmon.errors import SqmonError
from sqmon.transport.keys import SenderKeys

Context = zmq.Context[zmq.Socket[bytes]]
Socket = zmq.Socket[bytes]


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


def attach(socket: Socket, endpoint: str, *, bind: bool) -> None:
    socket.ipv6 = "[" in endpoint
    try:
        (socket.bind if bind else socket.connect)(endpoint)
    except zmq.ZMQError as error:
        advice = {
            zmq.EADDRINUSE: " Stop the program that has the port, or choose another.",
            zmq.ENODEV: " Give an IP address of this host, or 0.0.0.0 for all.",
        }.get(error.errno or 0, "")
        action = "listen on" if bind else "connect to"
        reason = zmq.strerror(error.errno or 0)
        raise SqmonError(f"cannot {action} {endpoint}: {reason}.{advice}") from None


def waiting_frames(socket: Socket) -> Iterator[bytes]:
    while socket.poll(0):
        yield socket.recv()


class Watcher:
    """Reports what happens to a socket's connections. Make it before they start."""

    def __init__(self, watched: Socket, events: int) -> None:
        address = f"inproc://events-{os.urandom(8).hex()}"
        watched.monitor(address, events)
        self._watched = watched
        self.socket = watched.context.socket(zmq.PAIR)
        self.socket.rcvhwm = 0  # a full queue would block libzmq's I/O thread
        self.socket.connect(address)

    def events(self) -> Iterator[int]:
        for frame in waiting_frames(self.socket):
            self.socket.recv()  # the peer's address
            yield int.from_bytes(frame[:2], sys.byteorder)

    def close(self) -> None:
        self._watched.disable_monitor()
        self.socket.close(linger=0)
