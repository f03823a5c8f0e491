"""The live machinery, applied to whole signals."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from sqmon.dsp.activity import SpeechGate
from sqmon.dsp.arrays import BoolArray, Float32Array
from sqmon.dsp.cells import (
    CELLS_PER_SECOND,
    COLUMNS,
    PRESENT,
    SOUND,
    SPEAKING,
    STRONG,
    VOICE,
    cells_in,
)
from sqmon.dsp.framing import Signal
from sqmon.stream.align.delay_fit import SMALLEST_SHIFT, fit_delay
from sqmon.stream.align.lags import Alignment, Span, aligned_cells, aligned_samples
from sqmon.stream.align.mute import weigh_output
from sqmon.stream.align.pairing import TICK
from sqmon.stream.align.steps import Step, fade_from
from sqmon.stream.align.tracker import DelayTracker
from sqmon.stream.ingest.ring import Ring
from sqmon.stream.ingest.track import Anchor, Track
from sqmon.stream.status import State
from sqmon.stream.windows.active_speech import ActiveSpeech

SPEECH_TO_GATE = cells_in(0.5)
LONGEST_CUT = 10  # seconds

Piece = tuple[int, int, Alignment]


class Aligned(NamedTuple):
    """`processed` lies on the reference's time axis, and has audio from `start` to `stop`.

    With `state` set (muted or unaligned) no delay was found, and the audio is as it came.
    """

    processed: Float32Array
    start: int
    stop: int
    delay_seconds: float | None
    steps: list[tuple[float, float]]  # when, and the delay from then on, in seconds
    state: State | None
    pieces: Sequence[Piece] = ()  # what was applied from where to where; the rest is silence
    lost: Sequence[tuple[int, int]] = ()  # the samples between which a step left speech out
    speed: float | None = None  # of the output, if that is why it is unaligned


def apply_alignment(
    aligned: Aligned, rate: int, samples: Float32Array, new_rate: int
) -> Float32Array:
    """Do to the same audio at a higher rate what was done to it at `rate`."""
    track, factor = Track(0, new_rate, 0, Anchor(None, 0.0)), new_rate / rate
    track.open(new_rate)
    track.append(samples)
    pieces = aligned.pieces or [(0, len(aligned.processed), Alignment(0))]
    return _render(track, pieces, len(aligned.processed), factor)


def align_whole(
    reference: Float32Array, processed: Float32Array, rate: int, max_delay: float
) -> Aligned:
    """Remove delay, drift, steps and polarity. The signals are mono, at 8 or 16 kHz.

    `max_delay` bounds the first delay and each step, beyond what the signals differ in length.
    """
    lead, other, length = Track.of(reference, rate), Track.of(processed, rate), len(reference)
    _gate(lead)
    tracker = _track_delay(lead, other, round(max_delay * rate))
    if not tracker.readings or tracker.speed:
        out, stop = np.zeros(length, np.float32), min(length, len(processed))
        out[:stop] = processed[:stop]
        cells = lead.cells.read(0, lead.cells.end)
        output = weigh_output(cells, other.cells.read(0, len(cells)))
        state = State.MUTED if output.dead else State.UNALIGNED if tracker.unaligned else None
        return Aligned(out, 0, stop, None if state else 0.0, [], state, speed=tracker.speed)

    found = [Step(0, None), *[*tracker.steps][1:]]
    stops = [*(min(step.cell * lead.cell, length) for step in found[1:]), length]
    readings = groupby(tracker.readings, lambda reading: reading.steps)
    parts, steps = [], []
    for (_, group), step, stop in zip(readings, found, stops, strict=True):
        if (start := (step.cell + step.lost) * lead.cell) < stop:
            parts.append([*fit_delay([*group], start, stop)])
            steps.append((step.cell / CELLS_PER_SECOND, parts[-1][0][2].lag / rate))
    lost = [
        (step.cell * lead.cell, (step.cell + step.lost) * lead.cell)
        for step in found
        if (lead.cells.read(step.cell, step.cell + step.lost)[:, VOICE] == STRONG).any()
    ]
    pieces = [*chain(*parts)]
    out = _render(other, pieces, length)
    if not pieces:
        return Aligned(out, 0, length, None, [], State.UNALIGNED)
    (first_start, _, first), (last_start, _, last) = pieces[0], pieces[-1]
    start = 0 if first_start else min(max(round(-first.lag), 0), length)
    stop = round(last_start + (len(processed) - last_start - last.lag) / (1 + last.slope))
    # The mean delay of the longest part: a mean across a step would be neither delay.
    longest = max(parts, key=lambda part: part[-1][1] - part[0][0])
    lags = [alignment.after((b - a) / 2).lag for a, b, alignment in longest]
    delay = float(np.average(lags, weights=[b - a for a, b, _ in longest])) / rate
    return Aligned(out, start, min(max(stop, start), length), delay, steps[1:], None, pieces, lost)


def _render(track: Track, pieces: Sequence[Piece], length: int, factor: float = 1) -> Float32Array:
    out = np.zeros(round(length * factor), np.float32)
    reached, before = -1, Alignment(0)
    for start, stop, alignment in pieces:
        first = round(start * factor)
        part = out[first : round(stop * factor)]
        aligned_samples(track, first, part, alignment.scaled(factor))
        if start == reached and abs(alignment.lag - before.lag) > SMALLEST_SHIFT:
            fade_from(track, first, part, before.scaled(factor))
        reached, before = stop, alignment.after(stop - start)
    return out


def shorten_pauses(
    reference: Float32Array, rate: int, signals: Sequence[Float32Array], their_rate: int
) -> tuple[list[Float32Array], BoolArray]:
    """Shorten the reference's long pauses in signals. Also say which 5 ms cells hold speech."""
    lead, cell = Track.of(reference, rate), their_rate // CELLS_PER_SECOND
    _gate(lead)
    lead.samples = Ring()  # only its cells are needed from here on, and a file may be hours long
    active = ActiveSpeech(their_rate, len(signals[0]), skip_pauses=True, sides=max(len(signals), 2))
    for start, stop in _ticks(lead):
        audio = np.zeros((len(signals), (stop - start) * cell), np.float32)
        for row, signal in zip(audio, signals, strict=True):
            part = signal[start * cell : stop * cell]
            row[: len(part)] = part
        cells = np.empty((len(signals), stop - start, COLUMNS), np.float32)
        cells[:] = lead.cells.read(start, stop)
        length = min(stop * cell, len(signals[0])) - start * cell
        active.add(audio, cells, start / CELLS_PER_SECOND, length)
    return active.read(0, active.settled), active.speaking(0, active.settled)


def speech_seconds(signal: Signal, rate: int, where: BoolArray | slice = np.s_[:]) -> float:
    """Count the speech among some samples. The gate needs the rest to know the noise."""
    chosen = np.zeros(len(signal), np.bool_)
    chosen[where] = True
    if not chosen.any():
        return 0.0
    _mark_speech(track := Track.of(signal.astype(np.float32, copy=False), rate))
    voices = track.cells.read(0, track.cells.end)[:, VOICE]
    return int(np.count_nonzero(voices[chosen[:: track.cell]])) / CELLS_PER_SECOND


def _ticks(lead: Track) -> Iterator[tuple[int, int]]:
    return ((start, min(start + TICK, lead.cells.end)) for start in range(0, lead.cells.end, TICK))


def _mark_speech(lead: Track) -> int:
    gate = SpeechGate()
    return sum(lead.mark_speech(gate, *tick) for tick in _ticks(lead))


def _gate(lead: Track) -> None:
    if _mark_speech(lead) < SPEECH_TO_GATE:
        # Whoever scores a faint recording, a tone or noise still wants it aligned.
        cells = lead.cells.read(0, lead.cells.end)
        cells[:, VOICE], cells[:, SOUND] = SPEAKING * cells[:, PRESENT], cells[:, PRESENT]


def _track_delay(lead: Track, other: Track, reach: int) -> DelayTracker:
    tracker = DelayTracker(lead, other, 0.0, reach, 0)
    longer = min(max(other.length - lead.length, -LONGEST_CUT * lead.rate), LONGEST_CUT * lead.rate)
    tracker.use_hindsight(max(-longer, 0), max(longer, 0))
    for start, stop in _ticks(lead):
        facing = aligned_cells(other, start, stop, tracker.lag)
        output = weigh_output(lead.cells.read(start, stop), facing)
        # Speech past the output's end may have come earlier, and any pause may hold a step.
        speech = output.speech if tracker.delay else output.shared
        tracker.examine(Span(start, stop, speech, output.dead or not output.shared, sounding=True))
    tracker.settle(final=True)
    return tracker
