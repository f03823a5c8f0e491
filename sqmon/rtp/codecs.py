"""Decodes payloads with FFmpeg, and tells those that are not what they are said to be."""

from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.jit import brief_kernel
from sqmon.rtp.formats import PayloadFormat
from sqmon.rtp.octets import Octets, Records, read8
from sqmon.rtp.packet import Packets, ticks_between

Pcm = NDArray[np.int16]

_DECODERS = {"PCMU": "pcm_mulaw", "PCMA": "pcm_alaw", "G722": "g722", "L16": "pcm_s16be"}
# The samples of a frame at 48 kHz, by the configuration in a packet's first byte (RFC 6716).
_OPUS_FRAMES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4
_LONGEST_OPUS = 5760
_OPUS_SLACK = 96  # samples: more than FFmpeg holds back while it resamples SILK
_LONGEST_STEP = 0.12  # seconds between packets; more is a pause
_LEAST_STEPS, _STEPS_KEPT = 6, 40
_MISFIT_SHARES = (0.6, 0.2)  # above which a stream is refused, and above which it stays so
_BYTES_TO_JUDGE = 1280
_UNIFORM_CHI_SQUARE = 400  # of 255 degrees of freedom: six standard deviations over the mean


class Decoder:
    """Gives mono samples, exactly as many as the payloads last."""

    def __init__(self, coding: PayloadFormat) -> None:
        self.coding = coding
        self.rate = 16000 if coding.name == "G722" else coding.clock
        self.failures = 0
        self._tick_bytes = 2 * coding.channels if coding.name == "L16" else 1
        context = av.CodecContext.create(_DECODERS.get(coding.name, "opus"), "r")
        assert isinstance(context, av.AudioCodecContext)
        self._context = context
        self._context.sample_rate, self._context.layout = self.rate, "mono"

    def measure(self, packets: Packets) -> None:
        """Note in each packet how long it lasts on the RTP clock; 0 if it is malformed."""
        _measure_by_size(packets.rows, self._tick_bytes)

    def decode(self, packets: Packets) -> Pcm:
        samples: Pcm = np.concatenate(self._frames(packets.joined().tobytes(), np.int16))
        if self.coding.channels > 1:
            samples = samples.reshape(-1, self.coding.channels).mean(axis=1).astype(np.int16)
        return samples

    def _frames(self, data: bytes, kind: type[np.generic]) -> list[NDArray[Any]]:
        frames = self._context.decode(av.Packet(data))
        return [
            np.frombuffer(cast(bytes, frame.planes[0]), kind, frame.samples) for frame in frames
        ]


class G711Decoder(Decoder):
    """A byte is a sample, so FFmpeg is asked only once what each of them means."""

    def __init__(self, coding: PayloadFormat) -> None:
        super().__init__(coding)
        self._table = self._frames(bytes(range(256)), np.int16)[0].copy()

    def decode(self, packets: Packets) -> Pcm:
        return _look_up(self._table, packets.joined())


class OpusDecoder(Decoder):
    def __init__(self, coding: PayloadFormat) -> None:
        super().__init__(coding)
        self._held: NDArray[Any] = np.zeros(_OPUS_SLACK, np.float32)

    def measure(self, packets: Packets) -> None:
        _measure_opus(*packets)

    def decode(self, packets: Packets) -> Pcm:
        pieces, length = [self._held], 0
        for payload, ticks in zip(packets.payloads(), packets.rows["ticks"].tolist(), strict=True):
            length += ticks
            try:
                pieces += self._frames(payload, np.float32)
            except av.FFmpegError:
                self.failures += 1
                pieces.append(np.zeros(ticks, np.float32))
        samples = np.concatenate(pieces)
        if len(samples) < length:
            samples = np.pad(samples, (length - len(samples), 0))
        self._held = samples[length : length + 2 * _OPUS_SLACK].copy()
        scaled: NDArray[np.float32] = np.rint(samples[:length] * 32768)
        return np.fmin(np.fmax(scaled, -32768), 32767).astype(np.int16)


@brief_kernel
def _look_up(table: Pcm, codes: Octets) -> Pcm:
    samples = np.empty(len(codes), np.int16)
    for index in range(len(codes)):
        samples[index] = table[codes[index]]
    return samples


@brief_kernel
def _measure_by_size(packets: Records, tick_bytes: int) -> None:
    for packet in packets:
        ticks, rest = divmod(packet.stop - packet.start, tick_bytes)
        packet.ticks = 0 if rest else ticks


@brief_kernel
def _measure_opus(packets: Records, data: Octets) -> None:
    for packet in packets:
        ticks = 0
        if packet.stop - packet.start >= 2:
            first = read8(data, packet.start)
            code = first & 3
            frames = read8(data, packet.start + 1) & 0x3F if code == 3 else min(code + 1, 2)
            ticks = frames * _OPUS_FRAMES[first >> 3]
        packet.ticks = ticks if ticks <= _LONGEST_OPUS else 0


def open_decoder(coding: PayloadFormat) -> Decoder:
    kinds = {"opus": OpusDecoder, "PCMU": G711Decoder, "PCMA": G711Decoder}
    return kinds.get(coding.name, Decoder)(coding)


class PayloadCheck:
    """Tells SRTP and a wrongly named codec, neither of which may be decoded as noise and scored."""

    def __init__(self) -> None:
        self._misfits = self._steps = 0  # a bit for each of the last steps, and their count
        self._bytes = b""
        self._misfit = self._random = self._heard = False

    def fits(self, coding: PayloadFormat, packets: Packets) -> bool:
        """The packets have been measured."""
        opus = coding.name == "opus"
        self._misfits, steps = _note_misfits(packets.rows, coding.clock, opus, self._misfits)
        self._steps = min(self._steps + steps, _STEPS_KEPT)
        if not (opus or self._heard):
            self._look_at_bytes(packets)
        if self._steps >= _LEAST_STEPS:
            share = self._misfits.bit_count() / self._steps
            self._misfit = share > _MISFIT_SHARES[self._misfit]
        return not (self._misfit or self._random)

    def _look_at_bytes(self, packets: Packets) -> None:
        """No sound makes all bytes equally likely. Noise that starts later is a fault to score."""
        self._bytes += packets.joined().tobytes()
        if len(self._bytes) >= _BYTES_TO_JUDGE:
            counts = np.bincount(np.frombuffer(self._bytes, np.uint8), minlength=256)
            self._random = bool(256 * counts.var() / counts.mean() < _UNIFORM_CHI_SQUARE)
            self._heard, self._bytes = not self._random, b""


@brief_kernel
def _note_misfits(packets: Records, clock: int, opus: bool, misfits: int) -> tuple[int, int]:
    """Shift in a bit for each step from a packet to the next. Also return the count of steps."""
    steps = 0
    for index in range(1, len(packets)):
        before, after = packets[index - 1], packets[index]
        step = ticks_between(before.timestamp, after.timestamp)
        if not after.missing and step <= clock * _LONGEST_STEP:
            # In Opus a random first byte gives a random length. In the other codecs, SRTP's tag
            # makes a payload outlast its timestamps.
            misfit = abs(before.ticks - step) > _OPUS_SLACK if opus else before.ticks - step > 1
            misfits, steps = (misfits << 1 | misfit) & ((1 << _STEPS_KEPT) - 1), steps + 1
    return misfits, steps
