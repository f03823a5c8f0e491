"""Wire format 1: `<bucket>/<stream>\\0`, a 32-byte header, then mono PCM (docs/wire-format.md)."""

import struct
import unicodedata
import zlib
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqmon.errors import SqmonError

VERSION = 1
HEADER = struct.Struct("<BBBBIQQQ")
FORMAT_AT, FLAGS_AT, POSITION_AT = 2, 3, 16  # bytes into the header
END_FLAG = 1
MIN_RATE, MAX_RATE = 8000, 192000
MAX_NAME_BYTES = 128
BUCKETS = 256
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5877"
S16, F32 = 0, 1
PCM_TYPES = (np.dtype("<i2"), np.dtype("<f4"))
MAX_TOPIC_BYTES = len("00/") + MAX_NAME_BYTES + 1


class Role(IntEnum):
    REFERENCE = 0
    PROCESSED = 1
    INPUT = 2

    @property
    def label(self) -> str:
        return self.name.lower()


REFERENCE, PROCESSED, INPUT = _ROLES = tuple(Role)  # quicker to reach than through the class


class WireError(SqmonError, ValueError):
    """A message or a stream name breaks the format. `reason` is its label in metrics."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class PacketCounts(NamedTuple):
    """An RTP stream's totals so far, as RFC 3550 defines them."""

    packets: int = 0
    lost: int = 0
    jitter_seconds: float = 0.0
    concealed: int = 0  # packets that never came or came too late; duplicates do not offset it


class Metadata(NamedTuple):
    """What a sender says of its stream, beside the audio. The latest holds."""

    labels: Mapping[str, str] = {}
    aborted: bool = False  # the sender's program failed
    unpaired: bool = False  # there is only the output, and no source will come
    rtp: PacketCounts | None = None  # of the block's role


class Block(NamedTuple):
    """A run of samples of one role: what a message holds, and what a `Monitor` takes."""

    role: Role
    sample_rate: int
    position: int
    pcm: bytes
    format: int = F32
    run_id: int = 0
    time_ns: int = 0
    end: bool = False
    metadata: Metadata | None = None

    @classmethod
    def of(
        cls,
        role: Role,
        samples: NDArray[np.generic],
        sample_rate: int,
        position: int,
        *,
        run_id: int = 0,
        time_ns: int = 0,
        end: bool = False,
    ) -> "Block":
        """Make a block of mono samples: int16 PCM, or floats with full scale at 1.0."""
        if samples.dtype.kind != "f" and samples.dtype != np.int16:
            raise WireError("format", f"samples are {samples.dtype}; use int16 or floats")
        pcm_format = F32 if samples.dtype.kind == "f" else S16
        pcm = samples.astype(PCM_TYPES[pcm_format], copy=False).tobytes()
        return cls(role, sample_rate, position, pcm, pcm_format, run_id, time_ns, end)

    @property
    def length(self) -> int:
        """The number of samples."""
        return len(self.pcm) >> (self.format + 1)

    def samples(self) -> NDArray[np.float32]:
        """Return the samples with full scale at 1.0."""
        if self.format == F32:
            return np.frombuffer(self.pcm, "<f4")
        samples = np.frombuffer(self.pcm, "<i2").astype(np.float32)
        samples *= 1 / 32768
        return samples


def bucket(stream: str) -> int:
    return zlib.crc32(stream.encode()) % BUCKETS


def topic(stream: str) -> bytes:
    """Return the prefix of a stream's messages, or raise `WireError` for a name not allowed."""
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in stream):
        raise WireError("name", f"stream name {stream!r} has a control character")
    if not 1 <= len(stream.encode()) <= MAX_NAME_BYTES:
        raise WireError("name", f"a stream name must be 1 to {MAX_NAME_BYTES} bytes of UTF-8")
    return f"{bucket(stream):02x}/{stream}\0".encode()


def encode(stream: str, block: Block) -> bytes:
    role, rate, position, pcm, pcm_format, run_id, time_ns, end, _ = block
    header = HEADER.pack(VERSION, role, pcm_format, end, rate, run_id, position, time_ns)
    return topic(stream) + header + pcm


def decode(message: bytes) -> tuple[str, Block]:
    """Return a message's stream name and block, or raise `WireError`."""
    start = message.find(0, 0, MAX_TOPIC_BYTES) + 1
    stream = _stream_name(message[:start])
    try:
        version, role, pcm_format, flags, rate, run_id, position, time_ns = HEADER.unpack_from(
            message, start
        )
    except struct.error:
        raise WireError("header", "the header is shorter than 32 bytes") from None
    if version != VERSION:
        raise WireError("version", f"version is {version}, but only {VERSION} is known")
    if role > 2:
        raise WireError("role", f"role is {role}, but must be 0, 1 or 2")
    if pcm_format > F32:
        raise WireError("format", f"format is {pcm_format}, but must be 0 or 1")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise WireError("rate", f"sample rate is {rate}, but must be {MIN_RATE} to {MAX_RATE}")
    pcm = message[start + 32 :]
    if len(pcm) % (2 << pcm_format):
        raise WireError("length", f"{len(pcm)} bytes of PCM are not a whole number of samples")
    end = flags & END_FLAG > 0
    fields = (_ROLES[role], rate, position, pcm, pcm_format, run_id, time_ns, end, None)
    return stream, tuple.__new__(Block, fields)  # a third of the cost of Block(...)


@lru_cache(maxsize=8192)
def _stream_name(prefix: bytes) -> str:
    if prefix[2:3] != b"/":
        raise WireError("topic", "the message does not start with <bucket>/<stream> and a NUL")
    try:
        stream = prefix[3:-1].decode()
    except UnicodeDecodeError:
        raise WireError("name", "the stream name is not UTF-8") from None
    if topic(stream) != prefix:
        raise WireError("topic", f"the bucket of {stream!r} must be {bucket(stream):02x}")
    return stream
