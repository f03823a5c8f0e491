"""Empties a ZeroMQ socket's queue in one call that is free of the GIL.

pyzmq gives up the GIL for every message. Beside busy workers it then gets it back too slowly to
keep up, and the backlog hides in the network. So a kernel calls pyzmq's own libzmq.
"""

import ctypes
import mmap
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import zmq
from numba import types
from numpy.typing import NDArray

from sqmon.dsp.arrays import IntArray
from sqmon.dsp.jit import kernel, private_interface
from sqmon.sources.common.joining import join_messages
from sqmon.transport.sockets import Socket

# Room for what 2,000 streams send between two deliveries. What is not used takes no memory.
_BATCH_MESSAGES = 40_000
_BATCH_BYTES = 24 << 20
_KEPT_BYTES, _KEPT_SECONDS = 4 << 20, 2.0
_BACKLOG_MESSAGES = 500  # half a sender's queue: so many in a row say that more are behind them
_MULTIPART = -1
_NOBLOCK, _RCVMORE = int(zmq.NOBLOCK), int(zmq.RCVMORE)
_WORD, _INT = types.uintp, types.intc


def _from_libzmq(name: str, *parameters: Any) -> Any:
    """Link by name. A ctypes function would have to be typed anew at every call of the kernel."""
    with private_interface("pyzmq", "llvmlite"):
        from llvmlite.binding import add_symbol
        from zmq.backend.cython import _zmq

        function = ctypes.CDLL(_zmq.__file__)[name]  # it is also sought in what this links to
        add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return types.ExternalFunction(name, _INT(*parameters))


_receive = _from_libzmq("zmq_recv", _WORD, _WORD, _WORD, _INT)
_get_option = _from_libzmq("zmq_getsockopt", _WORD, _INT, _WORD, _WORD)
_poll = _from_libzmq("zmq_poll", _WORD, _INT, types.long_)


class Drain:
    """Gathers messages over several reads, and gives them out joined."""

    MULTIPART = _MULTIPART

    def __init__(self, message_size: int) -> None:
        self._message_size = message_size
        self._make_room()
        self._sizes, self._refused = np.empty((2, _BATCH_MESSAGES), np.int64)
        self._used = self._count = 0
        # Compile now, while no audio waits.
        _drain(0, 0, self._buffer, self._sizes[:0], self._sizes)
        list(self.take())

    @property
    def full(self) -> bool:
        return self._count == _BATCH_MESSAGES or self._used > _BATCH_BYTES

    def read(self, socket: Socket, largest: int) -> tuple[IntArray, list[int]]:
        """Return the sizes of the messages kept, and of those over `largest` (or MULTIPART)."""
        room, sizes = self._buffer[self._used :], self._sizes[self._count :]
        limit, refused = min(largest, self._message_size), self._refused
        count, used, refusals = _drain(socket.underlying, limit, room, sizes, refused)
        self._used, self._count = self._used + used, self._count + count
        return sizes[:count], refused[:refusals].tolist()

    def take(self) -> Iterator[tuple[bytes, int]]:
        """Give out all that was gathered, as `join_messages` does."""
        used, count, self._used, self._count = self._used, self._count, 0, 0
        yield from join_messages(self._buffer[:used], self._sizes[:count], self._joined)
        # A burst must not hold its memory for good, but fresh pages are too dear for every batch.
        if used > _KEPT_BYTES:
            self._free_at = time.monotonic() + _KEPT_SECONDS
        elif time.monotonic() > self._free_at:
            self._make_room()

    def _make_room(self) -> None:
        # NumPy's own memory would come in huge pages, which a few streams do not fill.
        room = mmap.mmap(-1, 2 * (_BATCH_BYTES + self._message_size), mmap.MAP_PRIVATE)
        self._buffer, self._joined = np.frombuffer(room, np.uint8).reshape(2, -1)
        self._free_at = float("inf")


@kernel
def _drain(
    socket: int,
    largest: int,
    buffer: NDArray[np.uint8],
    sizes: IntArray,
    refused: IntArray,
) -> tuple[int, int, int]:
    more, more_size = np.empty(1, np.int32), np.empty(1, np.uintp)
    count = used = refusals = waited_at = 0
    while count + refusals < len(sizes) and used + largest <= len(buffer):
        parts, more[0], more_size[0] = 0, 1, more.itemsize
        while more[0]:
            # A longer frame is cut off, and its true size is returned.
            size = _receive(socket, buffer[used:].ctypes.data, largest, _NOBLOCK)
            if size < 0:
                if count - waited_at < _BACKLOG_MESSAGES:
                    return count, used, refusals
                waited_at = count
                _poll(0, 0, 1)  # sleeps 1 ms for the queue to refill; the GIL would take longer
                continue
            _get_option(socket, _RCVMORE, more.ctypes.data, more_size.ctypes.data)
            parts += 1
        if parts == 1 and size <= largest:
            sizes[count] = size
            count, used = count + 1, used + size
        else:
            refused[refusals] = size if parts == 1 else _MULTIPART
            refusals += 1
    return count, used, refusals
