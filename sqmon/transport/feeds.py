"""The audio that `sqmon send` reads: a file as a whole, or a pipe as it arrives."""

import itertools
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BufferedReader, BytesIO
from math import gcd
from typing import Any, cast

import numpy as np
import soundfile
from numpy.typing import NDArray

from sqmon import wire
from sqmon.audio import containers
from sqmon.audio.files import ENCODINGS, STDIN, AudioFileError, RawFormat, open_audio
from sqmon.errors import SqmonError
from sqmon.transport.pcm import FrameSplitter

_PIECES_PER_SECOND = 50
_MOST_HEADER_BYTES = 1 << 20
_WAV_ENCODINGS = {subtype: name for name, (subtype, endian) in ENCODINGS.items() if endian != "BIG"}


@dataclass(frozen=True, slots=True)
class Feed:
    """`pieces` yields about 20 ms of frames at a time. `whole` is None for a pipe."""

    rate: int
    channels: int
    pieces: Iterator[NDArray[Any]]
    whole: NDArray[Any] | None = None


def open_feed(path: str, raw: RawFormat | None) -> Feed:
    """`raw` describes the audio if it has no header."""
    is_pipe = path == STDIN or (os.path.exists(path) and not os.path.isfile(path))
    feed = _open_pipe(path, raw) if is_pipe else _read_file(path, raw)
    if not wire.MIN_RATE <= feed.rate <= wire.MAX_RATE:
        wanted = f"{wire.MIN_RATE} to {wire.MAX_RATE}"
        raise AudioFileError(path, f"its rate is {feed.rate} Hz, but must be {wanted}.")
    return feed


def looped(feeds: Sequence[Feed]) -> list[Feed]:
    """Repeat files for ever, padded to exactly one length so that they never slip apart."""
    wholes = [feed.whole for feed in feeds if feed.whole is not None]
    if len(wholes) < len(feeds):
        raise SqmonError("--loop needs files: a pipe cannot be read again.")
    common = gcd(*(feed.rate for feed in feeds))
    pairs = list(zip(feeds, wholes, strict=True))
    period = max(-(-len(whole) * common // feed.rate) for feed, whole in pairs)
    loops = []
    for feed, whole in pairs:
        padded = np.pad(whole, ((0, period * feed.rate // common - len(whole)), (0, 0)))
        loops.append(replace(feed, pieces=itertools.cycle(_cut(padded, feed.rate))))
    return loops


def _cut(frames: NDArray[Any], rate: int) -> Iterator[NDArray[Any]]:
    size = max(rate // _PIECES_PER_SECOND, 1)
    return (frames[start : start + size] for start in range(0, len(frames), size))


def _read_file(path: str, raw: RawFormat | None) -> Feed:
    with open_audio(path, raw) as file:
        frames: NDArray[Any] = np.stack(file.read(range(1, file.channels + 1)), axis=1)
    pcm = (np.clip(frames, -1, 32767 / 32768) * 32768).astype(np.int16)
    if np.array_equal(pcm / np.float32(32768), frames):
        frames = pcm  # half the bytes, with nothing lost
    return Feed(file.sample_rate, file.channels, _cut(frames, file.sample_rate), frames)


def _open_pipe(path: str, raw: RawFormat | None) -> Feed:
    try:
        pipe = cast(BufferedReader, sys.stdin.buffer if path == STDIN else open(path, "rb"))  # noqa: SIM115
    except OSError as error:
        raise AudioFileError(path, f"it cannot be read ({error.strerror}).") from None
    if pipe.isatty():
        raise AudioFileError(path, "it is a terminal. Pipe audio into it.")
    head, size = pipe.read(12), sys.maxsize
    if not head:
        raise AudioFileError(path, "it is empty.")
    if head[:4] in (b"RIFF", b"RF64") and head[8:] == b"WAVE":
        raw, size = _read_wav_header(path, pipe, head)
        head = b""
    elif containers.has_header(head):
        raise AudioFileError(path, "a pipe must carry WAV or bare PCM. Decode it with ffmpeg.")
    elif raw is None:
        raise AudioFileError(path, "it has no WAV header. For bare PCM, give --rate.")
    return Feed(raw.sample_rate, raw.channels, _stream(pipe, head, size, raw))


def _read_wav_header(path: str, pipe: BufferedReader, header: bytes) -> tuple[RawFormat, int]:
    """Read up to the samples. libsndfile would stop at the length that a live writer made up."""
    while len(chunk := pipe.read(8)) == 8 and len(header) < _MOST_HEADER_BYTES:
        name, size = struct.unpack("<4sI", chunk)
        header += chunk
        if name == b"data":
            try:
                found = soundfile.info(BytesIO(header))
            except soundfile.LibsndfileError:
                break
            if found.subtype not in _WAV_ENCODINGS:
                raise AudioFileError(path, f"it holds {found.subtype_info}. Decode it with ffmpeg.")
            raw = RawFormat(found.samplerate, _WAV_ENCODINGS[found.subtype], found.channels)
            return raw, size if 0 < size < containers.LEAST_PLACEHOLDER else sys.maxsize
        header += pipe.read(min(size + size % 2, _MOST_HEADER_BYTES))
    raise AudioFileError(path, "its WAV header is damaged.")


def _stream(pipe: BufferedReader, head: bytes, size: int, raw: RawFormat) -> Iterator[NDArray[Any]]:
    splitter = FrameSplitter(raw.encoding, raw.channels)
    most = splitter.frame_size * (raw.sample_rate // _PIECES_PER_SECOND)
    with pipe:
        piece = head + pipe.read(min(max(most - len(head), 0), size))
        while piece:
            size -= len(piece)
            yield splitter.split(piece)
            piece = pipe.read(min(most, size))
