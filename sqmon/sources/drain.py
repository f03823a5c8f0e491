"""Empties a ZeroMQ socket's queue in one call that is free of the GIL.

pyzmq gives up the GIL for every message. Beside busy workers it then gets it back too slowly to
keep up, and the backlog hides in the network. So a kernel calls pyzmq's own libzmq.
"""

import ctypes
from collections.abc import Callable

import numpy as np
import zmq
from numpy.typing import NDArray
from zmq.backend.cython import _zmq

from sqmon.dsp.arrays import IntArray
from sqmon.dsp.jit import kernel
from sqmon.sources.joining import join_messages
from sqmon.transport.sockets import Socket

_BATCH_MESSAGES = 16_000
_BATCH_BYTES = 8 << 20
MULTIPART = -1
_NOBLOCK, _RCVMORE = int(zmq.NOBLOCK), int(zmq.RCVMORE)
_WORD, _INT = ctypes.c_size_t, ctypes.c_int

_libzmq = ctypes.CDLL(_zmq.__file__)  # symbols are also sought in what this links to
_receive, _get_option = _libzmq.zmq_recv, _libzmq.zmq_getsockopt
_receive.argtypes, _get_option.argtypes = (_WORD, _WORD, _WORD, _INT), (_WORD, _INT, _WORD, _WORD)


class Drain:
    """Gathers messages over several reads, and gives them out joined."""

    def __init__(self, message_size: int) -> None:
        self._message_size = message_size
        self._buffer = np.empty(_BATCH_BYTES + message_size, np.uint8)
        self._sizes = np.empty(_BATCH_MESSAGES, np.int64)
        self._used = self._count = 0
        # Compile now, while no audio waits.
        _drain(_receive, _get_option, 0, 0, self._buffer, self._sizes[:0], self._sizes)
        self.take()

    @property
    def full(self) -> bool:
        return self._count == _BATCH_MESSAGES or self._used > _BATCH_BYTES

    def read(self, socket: Socket, largest: int) -> tuple[IntArray, list[int]]:
        """Return the sizes of the messages kept, and of those over `largest` (or MULTIPART)."""
        room, sizes = self._buffer[self._used :], self._sizes[self._count :]
        refused = np.empty(len(sizes), np.int64)
        limit = min(largest, self._message_size)
        count, used, refusals = _drain(
            _receive, _get_option, socket.underlying, limit, room, sizes, refused
        )
        self._used, self._count = self._used + used, self._count + count
        return sizes[:count], refused[:refusals].tolist()

    def take(self) -> tuple[bytes, list[list[int]]]:
        """Return all that was gathered, as `join_messages` does."""
        used, count, self._used, self._count = self._used, self._count, 0, 0
        return join_messages(self._buffer[:used], self._sizes[:count])


@kernel
def _drain(
    receive: Callable[..., int],
    get_option: Callable[..., int],
    socket: int,
    largest: int,
    buffer: NDArray[np.uint8],
    sizes: IntArray,
    refused: IntArray,
) -> tuple[int, int, int]:
    more, more_size = np.empty(1, np.int32), np.empty(1, np.uintp)
    count = used = refusals = 0
    while count + refusals < len(sizes) and used + largest <= len(buffer):
        parts, more[0], more_size[0] = 0, 1, more.itemsize
        while more[0]:
            # A longer frame is cut off, and its true size is returned.
            size = receive(socket, buffer[used:].ctypes.data, largest, _NOBLOCK)
            if size < 0:
                return count, used, refusals
            get_option(socket, _RCVMORE, more.ctypes.data, more_size.ctypes.data)
            parts += 1
        if parts == 1 and size <= largest:
            sizes[count] = size
            count, used = count + 1, used + size
        else:
            refused[refusals] = size if parts == 1 else MULTIPART
            refusals += 1
    return count, used, refusals
