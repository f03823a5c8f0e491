"""Many live streams in 20 ms messages, at little cost to the cores that are being measured.

A ZeroMQ sender would take a tenth of the CPU that the daemon does, so this speaks ZeroMQ's TCP
framing (ZMTP 3.0, RFC 23) itself and builds all streams' messages in one array.
"""

import socket
import threading
import time
from urllib.parse import urlsplit

import numpy as np

from benchmarks.recordings import coded
from sqmon.wire import VERSION, Role, topic

BLOCKS_PER_SECOND = 50
JOINING_BLOCKS = 150
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
_READY = b"\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03PUB"
_LONG_FRAME = 2


def name(index: int) -> str:
    return f"load-{index:05}"


def connect(endpoint: str) -> socket.socket:
    address = urlsplit(endpoint)
    link = socket.create_connection((address.hostname, address.port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.sendall(_GREETING)
    link.recv(len(_GREETING), socket.MSG_WAITALL)
    link.sendall(_READY)
    link.recv(len(_READY) + 3, socket.MSG_WAITALL)  # the daemon's READY, then its subscription
    return link


def frame(message: bytes) -> bytes:
    return bytes([_LONG_FRAME]) + len(message).to_bytes(8) + message


class Load:
    """Sends while it is entered. `streams` may be changed, up to `most`, and faults added.

    Streams take the `recordings` in turn. Those in `muted` have a silent output, and those in
    `crossed` that of another talker.

    Each stream starts at its own place in the speech, as independent talkers would.
    """

    def __init__(
        self,
        endpoint: str,
        streams: int,
        *,
        most: int = 0,
        speed: float = 1.0,
        length: float = float("inf"),
        rate: int = 16000,
        recordings: list[np.ndarray] | None = None,
    ) -> None:
        self.streams = streams
        self.muted: list[int] = []
        self.crossed: list[int] = []
        self.began = np.zeros(max(most, streams))  # each stream's start, in Unix time
        # For each block of the crossed streams: which references talk, and which outputs.
        self.crossed_talk: list[tuple[np.ndarray, np.ndarray]] = []
        self.seconds = 0.0  # of audio, over all streams
        self._length = length * BLOCKS_PER_SECOND
        self._speed, self._size = speed, rate // BLOCKS_PER_SECOND
        pcm = np.stack(recordings or coded(rate))
        # By recording, block, role and sample.
        self._blocks = pcm.reshape(*pcm.shape[:2], -1, self._size).swapaxes(1, 2).copy()
        levels = self._blocks.std(axis=3, dtype=np.float32)
        self._talks = levels > levels.max() / 100
        self._messages = self._template(len(self.began), rate)
        self._link = connect(endpoint)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)

    def __enter__(self) -> "Load":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._link.close()

    def wait(self) -> None:
        """Until it has sent for `length` seconds."""
        self._thread.join()

    def ramp_to(self, streams: int) -> None:
        """Add streams over 20 s. New ones cost more, until their delay is known for a window."""
        while self.streams < streams:
            self.streams = min(self.streams + -(-streams // 20), streams)
            time.sleep(1)

    def _template(self, count: int, rate: int) -> np.ndarray:
        layout = np.dtype(
            [
                *(("flags", "u1"), ("size", ">u8"), ("topic", f"S{len(topic(name(0)))}")),
                *(("version", "u1"), ("role", "u1"), ("format_and_end", "<u2"), ("rate", "<u4")),
                *(("run", "<u8"), ("position", "<u8"), ("time", "<u8"), ("pcm", "<i2", self._size)),
            ]
        )
        messages = np.zeros((count, self._blocks.shape[2]), layout)
        messages["flags"], messages["size"] = _LONG_FRAME, layout.itemsize - 9
        messages["topic"] = [[topic(name(index))] for index in range(count)]
        messages["version"], messages["rate"] = VERSION, rate
        messages["role"] = range(messages.shape[1])
        return messages

    def _send(self) -> None:
        kinds, length = np.arange(len(self.began)) % len(self._blocks), self._blocks.shape[1]
        places = np.random.default_rng(0).integers(length, size=len(self.began))
        due, active = time.time(), 0
        while self._length > 0:
            self._length -= 1
            # Streams join over a few seconds, as calls do not all begin in the same instant.
            joined = min(active + -(-len(self.began) // JOINING_BLOCKS), self.streams)
            self.began[active:joined], active = due, joined
            due += 1 / (BLOCKS_PER_SECOND * self._speed)
            if self._stopping.wait(max(due - time.time(), 0)):
                return
            messages = self._messages[:active]
            messages["pcm"] = self._blocks[kinds[:active], places[:active] % length]
            if crossed := self.crossed.copy():
                elsewhere = kinds[crossed], (places[crossed] + length // 2) % length, Role.PROCESSED
                messages["pcm"][crossed, Role.PROCESSED] = self._blocks[elsewhere]
                own = kinds[crossed], places[crossed] % length, Role.REFERENCE
                self.crossed_talk.append((self._talks[own], self._talks[elsewhere]))
            messages["pcm"][self.muted, Role.PROCESSED] = 0
            self._link.sendall(messages.view(np.uint8))
            messages["position"] += self._size
            places[:active] += 1
            self.seconds += active / BLOCKS_PER_SECOND
