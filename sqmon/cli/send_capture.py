"""`sqmon send --pcap`: the RTP streams of a capture, sent as they happen."""

import io
import os
import select
import stat
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sqmon.audio.files import STDIN
from sqmon.errors import SqmonError
from sqmon.rtp import describe_skipped
from sqmon.rtp.formats import PayloadFormat
from sqmon.transport.lossless import LosslessSender
from sqmon.transport.metadata import check_labels
from sqmon.transport.replay import PIPE_SPEED
from sqmon.wire import Block, topic

if TYPE_CHECKING:
    from sqmon.rtp.legs import Leg

LONGEST_PREFIX = 20  # bytes, which leaves a stream's name room for two IPv6 addresses
_POLL_SECONDS = 0.5
_GATHER_SECONDS, _FEW_BYTES = 0.002, 4096  # after so little, more is let gather for a batch
_CAPTURE_LAG = 1.5  # for which tcpdump may hold packets back
_LONGEST_SLEEP = 1.0  # a longer step of the capture's clock is a time with no calls


class _Pipe(io.RawIOBase):
    """Tells how long it has waited, so that calls end though no packet follows them."""

    def __init__(self, file: io.FileIO, on_idle: Callable[[float], None]) -> None:
        self._file, self._on_idle = file, on_idle
        self._trickles = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        since = time.monotonic()
        if self._trickles:
            time.sleep(_GATHER_SECONDS)
        while not select.select([self._file], [], [], _POLL_SECONDS)[0]:
            self._on_idle(time.monotonic() - since)
        size = self._file.readinto(buffer)
        self._trickles = (size or 0) < _FEW_BYTES
        return size


def send_capture(
    path: str,
    sender: LosslessSender,
    prefix: str | None,
    speed: float | None,
    payload_types: Mapping[int, PayloadFormat],
    labels: Mapping[str, str],
    notify: Callable[[str], None],
) -> None:
    """Send to the end. An interrupt ends the streams, and is raised again."""
    started = time.monotonic()
    from sqmon.rtp.capture import CaptureError, read_frames
    from sqmon.rtp.streams import DEFAULT_PREFIX, CaptureStreams
    from sqmon.rtp.udp import read_datagrams

    prefix = prefix or DEFAULT_PREFIX
    topic(prefix)
    if len(prefix.encode()) > LONGEST_PREFIX:
        raise SqmonError(f"with --pcap, --stream is a prefix of at most {LONGEST_PREFIX} bytes.")
    skipped: Counter[str] = Counter()
    sent = 0

    def on_end(name: str, leg: "Leg") -> None:
        nonlocal sent
        sent += leg.is_audio
        if leg.playout.problem and leg.kind == "audio":
            notify(f"{name} was left out: {leg.playout.problem}.")

    streams = CaptureStreams(payload_types, skipped, on_end, prefix)
    where = "standard input" if path == STDIN else path
    with _open(path, where) as file:
        live = not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        pace = speed or (PIPE_SPEED if live else 1.0)
        clock, due = streams.now, started if live else time.monotonic()

        def send(blocks: Iterable[tuple[str, Block]]) -> None:
            nonlocal clock, due
            for name, block in blocks:
                if streams.now > clock:
                    waited = sender.wait()
                    step = streams.now - clock
                    due += (min(step, _LONGEST_SLEEP) / pace) + (0 if live else waited)
                    clock = streams.now
                    time.sleep(max(due - time.monotonic(), 0))
                if labels and (known := block.metadata):
                    known = known._replace(labels=check_labels({**known.labels, **labels}))
                    block = block._replace(metadata=known)
                sender.send([(name, block)])

        pipe = _Pipe(file, lambda seconds: send(streams.wait(seconds - _CAPTURE_LAG)))
        frames = read_frames(io.BufferedReader(pipe, 1 << 16), skipped)
        try:
            due += 0 if live else sender.wait()
            send(streams.read(read_datagrams(frames, skipped)))
        except CaptureError as error:
            raise SqmonError(f"{where}: {error}") from None
        except KeyboardInterrupt:
            if sender.subscribed:
                sender.send(streams.finish())
            raise
        finally:
            for line in describe_skipped(skipped):
                notify(f"{where}: {line}.")
        sender.wait()
        send(streams.finish())
    if not sent:
        raise SqmonError(f"{where}: it holds no RTP audio that can be decoded.")
    notify(f"Sent {sent} RTP stream{'s' * (sent > 1)}.")


def _open(path: str, where: str) -> io.FileIO:
    try:
        file = io.FileIO(0, closefd=False) if path == STDIN else io.FileIO(path)
    except OSError as error:
        raise SqmonError(f"{where}: it cannot be read ({error.strerror}).") from None
    if file.isatty():
        raise SqmonError(f"{where}: it is a terminal. Pipe `tcpdump -U -w -` into it.")
    return file
