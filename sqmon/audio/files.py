"""The one reader of audio files. It reads in blocks, so only the result is ever in memory."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from sqmon.audio import containers
from sqmon.errors import SqmonError

STDIN = "-"
MIN_RATE, MAX_RATE = 4000, 384000
MAX_CHANNELS = 1024
MAX_HOURS = 6
# Encodings of headerless PCM, as ffmpeg names them, with libsndfile's subtype and byte order.
ENCODINGS = {
    "s16le": ("PCM_16", "LITTLE"),
    "s16be": ("PCM_16", "BIG"),
    "s24le": ("PCM_24", "LITTLE"),
    "s32le": ("PCM_32", "LITTLE"),
    "f32le": ("FLOAT", "LITTLE"),
    "f64le": ("DOUBLE", "LITTLE"),
    "u8": ("PCM_U8", "FILE"),
    "mulaw": ("ULAW", "FILE"),
    "alaw": ("ALAW", "FILE"),
}
_BLOCK_SAMPLES = 1 << 18
_UNKNOWN_LENGTH = 2**63 - 1

Samples = NDArray[np.float32]


class AudioFileError(SqmonError):
    """A file cannot be read. The message names it and the cause."""

    def __init__(self, path: str | Path, cause: str) -> None:
        super().__init__(f"{'standard input' if str(path) == STDIN else path}: {cause}")


@dataclass(frozen=True, slots=True)
class RawFormat:
    """How to read a file that has no header. A file that has one is read as it says."""

    sample_rate: int
    encoding: str = "s16le"  # a key of ENCODINGS
    channels: int = 1


class Audio(NamedTuple):
    """Mono samples with full scale at 1.0, and the number of channels that the file had."""

    samples: Samples
    sample_rate: int
    channels: int


def read_audio(
    path: str | Path,
    *,
    channel: int | None = None,
    rate: int | None = None,
    raw: RawFormat | None = None,
) -> Audio:
    """Read a file, a FIFO or standard input (`-`) to its end, or raise `AudioFileError`.

    `channel` counts from 1, and None mixes all down. With `rate`, the audio is resampled to it.
    """
    with open_audio(path, raw) as file:
        return Audio(file.read([channel], rate)[0], rate or file.sample_rate, file.channels)


class _Sound(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Keep soundfile from seeking after each read, which fails on FLAC of unknown length."""
        return False


class AudioFile:
    """An open file, which can be read once."""

    def __init__(self, path: str | Path, sound: _Sound) -> None:
        self.path = path
        self.sample_rate: int = sound.samplerate
        self.channels: int = sound.channels
        self._sound = sound
        if not MIN_RATE <= self.sample_rate <= MAX_RATE:
            raise AudioFileError(
                path, f"its rate is {self.sample_rate} Hz, but must be {MIN_RATE} to {MAX_RATE}."
            )

    def read(self, channels: Sequence[int | None], rate: int | None = None) -> list[Samples]:
        """Return a mono signal for each channel number; None is the mean of all channels.

        A mono file gives its one channel whatever the number.
        """
        for channel in channels:
            if channel is not None and self.channels > 1 and not 1 <= channel <= self.channels:
                raise AudioFileError(
                    self.path, f"it has {self.channels} channels, so there is no channel {channel}."
                )
        blocks: Iterator[Samples] = (
            np.stack([self._mono(block, channel) for channel in channels], axis=1)
            for block in self._blocks()
        )
        if rate not in (None, self.sample_rate):
            blocks = _resampled(blocks, self.sample_rate, rate, len(channels))
        # A bytearray grows in place, where joining blocks would need twice the memory.
        signals = [bytearray() for _ in channels]
        for block in blocks:
            for signal, column in zip(signals, block.T, strict=True):
                signal += column.tobytes()
        return [np.frombuffer(signal, np.float32) for signal in signals]

    def _mono(self, block: Samples, channel: int | None) -> Samples:
        if self.channels == 1:
            return block[:, 0]
        if channel is None:
            mean: Samples = block.mean(axis=1, dtype=np.float64).astype(np.float32)
            return mean
        return block[:, channel - 1]

    def _blocks(self) -> Iterator[Samples]:
        frames, size = 0, _BLOCK_SAMPLES // self.channels
        limit = MAX_HOURS * 3600 * self.sample_rate
        too_long = AudioFileError(self.path, f"it is longer than {MAX_HOURS} hours. Split it.")
        if limit < self._sound.frames < _UNKNOWN_LENGTH:
            raise too_long
        try:
            while len(block := self._sound.read(size, dtype="float32", always_2d=True)):
                if not np.isfinite(block).all():
                    raise AudioFileError(self.path, "it holds samples that are NaN or infinite.")
                if (frames := frames + len(block)) > limit:
                    raise too_long
                yield block
        except soundfile.LibsndfileError as error:
            raise AudioFileError(
                self.path, f"it is truncated or damaged ({_reason(error)})."
            ) from None
        if frames < self._sound.frames < _UNKNOWN_LENGTH:
            raise _truncated(self.path, frames / self.sample_rate)
        if frames == 0:
            raise AudioFileError(self.path, "it is empty: it has a header, but no samples.")


@contextmanager
def open_audio(path: str | Path, raw: RawFormat | None = None) -> Iterator[AudioFile]:
    """Open a file, a FIFO or standard input (`-`), or raise `AudioFileError`."""
    with ExitStack() as stack:
        try:
            sound = _open_sound(path, raw, stack)
        except OSError as error:
            raise AudioFileError(path, f"it cannot be read ({error.strerror}).") from None
        except soundfile.LibsndfileError as error:
            raise AudioFileError(
                path,
                f"it is not audio that can be read ({_reason(error)}). If it is in another "
                "format, convert it with ffmpeg; if it is headerless PCM, name it *.raw and give "
                "its rate.",
            ) from None
        yield AudioFile(path, sound)


def _open_sound(path: str | Path, raw: RawFormat | None, stack: ExitStack) -> _Sound:
    def decode(file: IO[bytes], **layout: Any) -> _Sound:
        # libsndfile closes the descriptor even when it fails, so it gets one of its own.
        if file.seekable():
            os.lseek(file.fileno(), 0, os.SEEK_SET)
        sound: _Sound = stack.enter_context(_Sound(os.dup(file.fileno()), **layout))
        return sound

    file: IO[bytes]
    if str(path) == STDIN:
        file = _copy(sys.stdin.buffer, stack)
    elif not (file := stack.enter_context(open(path, "rb", buffering=0))).seekable():  # noqa: SIM115
        file = _copy(file, stack)
    if (size := file.seek(0, os.SEEK_END)) == 0:
        raise AudioFileError(path, "it is empty.")
    file.seek(0)
    head = file.read(containers.HEAD_BYTES)
    suffix = Path(path).suffix.lower()
    # PCM that starts with a small negative sample looks like MP3, so libsndfile must not guess.
    if not containers.has_header(head) and suffix not in containers.SUFFIXES:
        if raw and suffix not in containers.FOREIGN_SUFFIXES:
            return decode(file, **_raw_layout(raw))
        if suffix in containers.RAW_SUFFIXES:
            raise AudioFileError(path, "it is headerless PCM, so its rate must be given (--rate).")
    if repair := containers.length_repair(file, size):
        file.seek(0)
        file = _copy(file, stack)
        file.seek(repair[0])
        file.write(repair[1])
        return decode(file)
    ogg = containers.ogg_layout(file, size) if head.startswith(b"OggS") else None
    if ogg and ogg.chained:
        raise AudioFileError(path, "it is a chain of Ogg streams. Convert it with ffmpeg.")
    sound = decode(file)
    if ogg and not ogg.finished:
        raise AudioFileError(path, "it is truncated or damaged (its Ogg stream has no end).")
    if containers.is_truncated(head, sound.frames, sound.extra_info):
        raise _truncated(path, sound.frames / sound.samplerate)
    if sound.format == "MP3":
        # Given a file with no frame count, libsndfile guesses the length and stops there.
        file.seek(containers.id3_length(head))
        return decode(stack.enter_context(_piped(file)))
    return sound


def _raw_layout(raw: RawFormat) -> dict[str, Any]:
    if raw.encoding not in ENCODINGS:
        raise SqmonError(f'"{raw.encoding}" is not a PCM encoding. Use {", ".join(ENCODINGS)}.')
    if not (MIN_RATE <= raw.sample_rate <= MAX_RATE and 1 <= raw.channels <= MAX_CHANNELS):
        raise SqmonError(
            f"headerless PCM must be at {MIN_RATE} to {MAX_RATE} Hz, with 1 to {MAX_CHANNELS} "
            "channels."
        )
    subtype, endian = ENCODINGS[raw.encoding]
    layout = {"samplerate": raw.sample_rate, "channels": raw.channels}
    return {"format": "RAW", "subtype": subtype, "endian": endian, **layout}


def _copy(source: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Copy to a temporary file: several formats cannot be decoded without seeking."""
    copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    shutil.copyfileobj(source, copy)
    return copy


@contextmanager
def _piped(source: IO[bytes]) -> Iterator[IO[bytes]]:
    read_end, write_end = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), open(write_end, "wb") as pipe:
            shutil.copyfileobj(source, pipe)

    feeder = threading.Thread(target=feed, name="sqmon-mp3", daemon=True)
    feeder.start()
    try:
        with open(read_end, "rb", buffering=0) as pipe:
            yield pipe
    finally:
        feeder.join()


def _resampled(
    blocks: Iterator[Samples], rate: int, new_rate: int | None, channels: int
) -> Iterator[Samples]:
    stream = soxr.ResampleStream(rate, new_rate, channels, quality="HQ")
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.empty((0, channels), np.float32), last=True)


def _truncated(path: str | Path, seconds: float) -> AudioFileError:
    return AudioFileError(path, f"it is truncated: the audio breaks off after {seconds:.1f} s.")


def _reason(error: Any) -> str:
    return str(error.error_string).removeprefix("Error : ").rstrip(".").lower()
