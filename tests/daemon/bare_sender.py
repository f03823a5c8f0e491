"""A sender that knows only the documented wire format, and nothing of sqmon's code."""

import struct
import zlib

import numpy as np
import zmq


def message(stream, role, samples, rate=16000, position=0, *, end=False, run_id=7):
    name = stream.encode()
    pcm_format = 0 if samples.dtype == np.int16 else 1
    header = struct.pack("<BBBBIQQQ", 1, role, pcm_format, end, rate, run_id, position, 0)
    return b"%02x/%s\0" % (zlib.crc32(name) & 0xFF, name) + header + samples.tobytes()


def messages(stream, signals, rate=16000, *, size=320, start=0, stop=None, end=False):
    """Interleave the samples from `start` to `stop` of each role."""
    stop = len(signals[0]) if stop is None else stop
    for first in range(start, stop, size):
        last = min(first + size, stop)
        for role, signal in enumerate(signals):
            yield message(stream, role, signal[first:last], rate, first, end=end and last == stop)


class BareSender:
    def __init__(self, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.XPUB)
        self.socket.sndhwm, self.socket.rcvtimeo = 0, 30_000
        self.socket.connect(endpoint)
        self.socket.recv()  # the subscription

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close(linger=5000)

    def send(self, frames):
        for frame in frames:
            self.socket.send(frame)
