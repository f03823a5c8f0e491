"""`sqmon score CAPTURE`: a row for each RTP stream, as the daemon would judge it."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from io import BufferedReader
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, cast

from sqmon.audio.files import STDIN
from sqmon.cli.scores.listing import cannot_read
from sqmon.cli.scores.options import Options
from sqmon.cli.scores.rows import Row, clamped, keys_in
from sqmon.errors import SqmonError
from sqmon.measures.rates import PesqMode
from sqmon.measures.registry import DEFAULT_KEYS, SCORES, parse_keys
from sqmon.rtp import describe_skipped, require_extra
from sqmon.rtp.formats import CAPTURE_MAGICS, PayloadFormat
from sqmon.rtp.turns import Turns
from sqmon.scoring.findings import Examination, Findings
from sqmon.stream.settings import MonitorSettings
from sqmon.stream.status import Verdict
from sqmon.wire import Block, Role

if TYPE_CHECKING:
    from sqmon.rtp.legs import Leg

_SUFFIXES = (".pcap", ".pcapng", ".cap")


def is_capture(path: Path | None) -> bool:
    """By its first bytes or, for a file that cannot be looked into, by its name."""
    if path is None:
        return False
    if str(path) == STDIN:
        pipe = sys.stdin.buffer
        can_peek = isinstance(pipe, BufferedReader) and not pipe.isatty()
        return can_peek and cast(BufferedReader, pipe).peek(4)[:4] in CAPTURE_MAGICS
    try:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(4) in CAPTURE_MAGICS:
                    return True
    except OSError:
        pass
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


def score_capture(
    path: Path, options: Options, payload_types: Mapping[int, PayloadFormat]
) -> list[Row]:
    """The capture is read once, and each stream is let go when it ends."""
    require_extra("A packet capture")
    from sqmon.rtp.capture import CaptureError, read_frames
    from sqmon.rtp.streams import CaptureStreams
    from sqmon.rtp.udp import read_datagrams

    where = "standard input" if str(path) == STDIN else path
    settings = MonitorSettings(measures=parse_keys(options.names(DEFAULT_KEYS)), **options.settings)
    results = _Results(settings, options.timeline)
    skipped: Counter[str] = Counter()
    streams = CaptureStreams(payload_types, skipped, results.end)
    try:
        with _open(path) as file:
            datagrams = read_datagrams(read_frames(file, skipped), skipped)
            for name, block in chain(streams.read(datagrams), streams.finish()):
                results.push(name, block, streams.now)
    except OSError as error:
        raise SqmonError(cannot_read(error)) from None
    except CaptureError as error:
        raise SqmonError(f"{where}: {error}") from None
    notes = describe_skipped(skipped)
    if not (rows := results.rows(path)):
        raise SqmonError("; ".join([f"{where}: it holds no RTP stream", *notes]) + ".")
    rows[0].notes += notes
    return rows


def _open(path: Path) -> AbstractContextManager[BufferedReader]:
    if str(path) == STDIN:
        return nullcontext(cast(BufferedReader, sys.stdin.buffer))
    return path.open("rb")


@dataclass(slots=True)
class _Stream:
    """It has several runs if it stopped and came back, or lost its source."""

    runs: list[Findings] = field(default_factory=list)
    pesq_mode: PesqMode | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    serial: int = sys.maxsize
    packets: int = 0
    lost: int = 0
    jitter_sum: float = 0.0
    jitter_count: int = 0
    kind: str = "audio"
    problem: str | None = None


class _Results:
    def __init__(self, settings: MonitorSettings, timeline: bool) -> None:
        self._settings, self._timeline = settings, timeline
        self._open: dict[str, Turns] = {}
        self._streams: dict[str, _Stream] = {}
        self._advanced = 0.0

    def push(self, name: str, block: Block, now: float) -> None:
        if now >= self._advanced + 1:
            self._advanced = now
            for each in self._open.values():
                each.advance(now)
        if (turns := self._open.get(name)) is None:
            examination = Examination(self._settings, timeline=self._timeline)
            turns = self._open[name] = Turns(examination)
        turns.push(block, now)
        if block.end and block.role is Role.PROCESSED:
            stream = self._streams.setdefault(name, _Stream())
            stream.runs.append(self._open.pop(name).finish())
            if stream.runs[-1].call.scores:
                stream.pesq_mode = turns.examination.monitor.status().pesq_mode

    def end(self, name: str, leg: "Leg") -> None:
        stream, reception = self._streams.setdefault(name, _Stream()), leg.reception
        stream.labels, stream.kind, stream.problem = leg.labels, leg.kind, leg.playout.problem
        stream.serial = min(stream.serial, leg.serial)
        stream.packets += reception.packets
        stream.lost += reception.lost
        stream.jitter_sum += reception.jitter_sum
        stream.jitter_count += reception.jitter_count

    def rows(self, path: Path) -> list[Row]:
        streams = sorted(self._streams.values(), key=lambda stream: stream.serial)
        return [self._row(path, stream) for stream in streams]

    def _row(self, path: Path, stream: _Stream) -> Row:
        labels, row = stream.labels, Row(None, path)
        row.name = "{ssrc} {source} > {destination} {codec}".format_map(labels)
        timed = stream.jitter_count
        row.rtp = {
            "ssrc": int(labels["ssrc"], 16),
            **{key: labels.get(key) for key in ("source", "destination", "codec", "call_id")},
            "packets": stream.packets,
            "lost": stream.lost,
            "jitter_seconds": round(stream.jitter_sum / timed, 6) if timed else None,
        }
        if stream.kind != "audio":
            row.notes.append(f"it is {stream.kind}, and is not scored")
        elif stream.problem and all(run.verdict is Verdict.IDLE for run in stream.runs):
            row.error = f"{row.name}: not scored, since {stream.problem}."
        else:
            _take_runs(row, stream.runs)
            if stream.problem:
                row.notes.append(f"its end is not scored, since {stream.problem}")
            if any(SCORES[key].has_mode for key in row.scores):
                row.pesq_mode = stream.pesq_mode
            if self._timeline:
                row.timeline = [window for run in stream.runs for window in run.windows]
        return row


def _take_runs(row: Row, runs: Sequence[Findings]) -> None:
    """The worst run gives the verdict, and each counts in the scores by its speech."""
    ranks = list(Verdict)
    row.take(min(runs, key=lambda run: (ranks.index(run.verdict), not run.call.scores)))
    row.impairments = tuple(dict.fromkeys(kind for run in runs for kind in run.impairments))
    calls = [run.call for run in runs]
    for key in keys_in(dict.fromkeys(call.scores, 0.0) for call in calls):
        scored = [call for call in calls if key in call.scores]
        weights = [call.speech_seconds or 1.0 for call in scored]
        row.scores |= clamped({key: fmean([call.scores[key].mean for call in scored], weights)})
    if paired := [call for call in calls if "reference_ssrc" in call.labels]:
        longest = max(paired, key=lambda call: call.speech_seconds)
        row.reference, row.delay_seconds = row.processed, longest.delay_seconds
        row.reference_ssrc = int(longest.labels["reference_ssrc"], 16)
