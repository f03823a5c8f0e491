"""Bare interleaved PCM, which pipes and sockets may cut anywhere."""

from io import BytesIO
from typing import Any, NamedTuple

import soundfile
from numpy.typing import NDArray

MAX_CHANNELS = 256


class PcmFormat(NamedTuple):
    width: int  # bytes
    subtype: str  # libsndfile's name
    endian: str = "LITTLE"


# ffmpeg's names, and short ones for the wire format's own two.
FORMATS = {
    "s16le": PcmFormat(2, "PCM_16"),
    "s16be": PcmFormat(2, "PCM_16", "BIG"),
    "s24le": PcmFormat(3, "PCM_24"),
    "s32le": PcmFormat(4, "PCM_32"),
    "f32le": PcmFormat(4, "FLOAT"),
    "f64le": PcmFormat(8, "DOUBLE"),
    "u8": PcmFormat(1, "PCM_U8"),
    "mulaw": PcmFormat(1, "ULAW"),
    "alaw": PcmFormat(1, "ALAW"),
    "s16": PcmFormat(2, "PCM_16"),
    "f32": PcmFormat(4, "FLOAT"),
}


class FrameSplitter:
    """Turn pieces of any length into whole frames, and keep the rest for the next piece."""

    def __init__(self, pcm_format: str, channels: int) -> None:
        self._format = FORMATS[pcm_format]
        self._channels = channels
        self._rest = b""
        self.frame_size = self._format.width * channels

    def split(self, piece: bytes) -> NDArray[Any]:
        """Return int16 or float32 samples, with a row for each frame and a column per channel."""
        data = self._rest + piece
        whole = len(data) - len(data) % self.frame_size
        self._rest = data[whole:]
        frames: NDArray[Any] = soundfile.read(
            BytesIO(data[:whole]),
            dtype="int16" if self._format.width <= 2 else "float32",
            always_2d=True,
            format="RAW",
            subtype=self._format.subtype,
            endian=self._format.endian,
            channels=self._channels,
            samplerate=1,  # required, but of no account
        )[0]
        return frames
