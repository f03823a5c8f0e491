"""Frames as the published listings cut them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sqmon.dsp.arrays import FloatArray, Floats

Signal = Floats  # float32, or float64 where that would lose precision
EPS = 2.0**-52


@dataclass(frozen=True, slots=True, eq=False)
class FrameGrid:
    """Frame `m` is the `length` samples from `m * hop`, multiplied by `window`."""

    rate: int
    length: int
    hop: int
    window: FloatArray

    def frames_within(self, start: int, samples: int) -> range:
        """Number the frames of a span. As in the listings, the last whole one is left out."""
        return range(-(-start // self.hop), (start + samples - self.length) // self.hop)

    def samples_for(self, frames: int) -> int:
        """Return the length of this many consecutive frames."""
        return (frames - 1) * self.hop + self.length

    def centres(self, frames: int) -> FloatArray:
        """Return the middle of each of the first frames, in seconds."""
        return (np.arange(frames) * self.hop + self.length / 2) / self.rate


def hann(length: int) -> FloatArray:
    """Return a Hann window without zero end points."""
    return np.hanning(length + 2)[1:-1]


@lru_cache(maxsize=16)
def grid_25_ms(rate: int) -> FrameGrid:
    """Frames of 25 ms, every 10 ms."""
    length = _samples_in(25, rate)
    return FrameGrid(rate, length, _samples_in(10, rate), hann(length))


@lru_cache(maxsize=16)
def grid_30_ms(rate: int) -> FrameGrid:
    """Frames of 30 ms that overlap by three quarters."""
    length = _samples_in(30, rate)
    return FrameGrid(rate, length, length // 4, hann(length))


def _samples_in(milliseconds: int, rate: int) -> int:
    return (milliseconds * rate + 500) // 1000  # halves round up, unlike round()
