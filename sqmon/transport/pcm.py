"""Bare interleaved PCM, which pipes and sockets may cut anywhere."""

from io import BytesIO
from typing import Any

import soundfile
from numpy.typing import NDArray

from sqmon.audio.files import ENCODINGS

MAX_CHANNELS = 256
# The wire format's own two encodings have short names too.
FORMATS = {name: name for name in ENCODINGS} | {"s16": "s16le", "f32": "f32le"}


class FrameSplitter:
    """Turn pieces of any length into whole frames, and keep the rest for the next piece."""

    def __init__(self, pcm_format: str, channels: int) -> None:
        self._subtype, self._endian = ENCODINGS[FORMATS[pcm_format]]
        bits = int("".join(filter(str.isdigit, pcm_format)) or 8)
        self._dtype = "int16" if bits <= 16 else "float32"
        self._channels = channels
        self._rest = b""
        self.frame_size = bits // 8 * channels

    def split(self, piece: bytes) -> NDArray[Any]:
        """Return int16 or float32 samples, with a row for each frame and a column per channel."""
        data = self._rest + piece
        whole = len(data) - len(data) % self.frame_size
        self._rest = data[whole:]
        frames: NDArray[Any] = soundfile.read(
            BytesIO(data[:whole]),
            dtype=self._dtype,
            always_2d=True,
            format="RAW",
            subtype=self._subtype,
            endian=self._endian,
            channels=self._channels,
            samplerate=1,  # required, but of no account
        )[0]
        return frames
