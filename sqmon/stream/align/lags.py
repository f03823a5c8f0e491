"""Measurements of the lag between two tracks. Spans are in the lead's cells, lags in samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqmon.dsp import delay
from sqmon.dsp.arrays import BoolArray, Float32Array, FloatArray
from sqmon.dsp.cells import PRESENT, VOICE, cells_in
from sqmon.dsp.shift import FILTERS, MARGIN, ROUGH_FILTERS, read_between
from sqmon.stream.ingest.track import Track

SPEECH_TO_CHECK = cells_in(0.08)  # in a span


@dataclass(slots=True)
class Span:
    start: int
    stop: int
    speech: int = 0  # cells of speech that both tracks have
    dead: bool = False  # whether the other track is silent there, at the lag in use
    sounding: bool = False  # whether it has sound of its own there, where the lead pauses


@dataclass(slots=True)
class Alignment:
    lag: float  # at the start of a span
    slope: float = 0.0
    polarity: int = 1

    def after(self, samples: float) -> "Alignment":
        return Alignment(self.lag + self.slope * samples, self.slope, self.polarity)

    def scaled(self, factor: float) -> "Alignment":
        """The same, for audio at `factor` times the rate."""
        return Alignment(self.lag * factor, self.slope, self.polarity)


@dataclass(slots=True)
class Match:
    quality: float
    lag: float
    position: float  # the lead's sample at which the lag holds
    polarity: int = 1

    def alignment(self, position: float, slope: float) -> Alignment:
        return Alignment(self.lag + slope * (position - self.position), slope, self.polarity)


@dataclass(slots=True)
class Check:
    """See `match_waveform`."""

    match: Match
    at_end: float
    likeness: float
    misfit: float


class Envelopes(NamedTuple):
    """The envelopes' correlation, and the cells behind it, at lags of `first` cells and up."""

    correlation: FloatArray
    cells: FloatArray
    first: int

    def refined(self, index: int) -> float:
        """Return the lag of a peak in cells, between cells by a parabola."""
        if 0 < index < len(self.correlation) - 1:
            before, peak, after = self.correlation[index - 1 : index + 2].tolist()
            if before <= peak >= after and (curve := before - 2 * peak + after) < 0:
                return float(self.first + index + (before - after) / (2 * curve))
        return self.first + index


def aligned_samples(track: Track, start: int, out: Float32Array, alignment: Alignment) -> None:
    """Fill `out` with what `track` holds for the lead's samples from `start` on."""
    _read(track, start, alignment.lag, alignment, FILTERS, out)


def _read(
    track: Track, start: int, lag: float, along: Alignment, filters: Float32Array, out: Float32Array
) -> None:
    first = start + math.floor(lag) - MARGIN
    source = track.samples.read(first, first + int(len(out) * (1 + along.slope)) + 2 * MARGIN + 2)
    read_between(source, MARGIN + lag % 1.0, along.slope, along.polarity, filters, out)


def aligned_cells(track: Track, start: int, stop: int, lag: float) -> Float32Array:
    shift = round(lag / track.cell)
    return track.cells.read(start + shift, stop + shift)


class LagMeter:
    """No result may depend on how much has come, so `visible` bounds the other track's cells."""

    def __init__(self, lead: Track, other: Track) -> None:
        self.rate, self.cell = lead.rate, lead.cell
        self.lead, self.other = lead, other
        self.visible = 0

    def samples(
        self, span: Span, alignment: Alignment, margin: int, before: int = 0, after: int = 0
    ) -> tuple[Float32Array, Float32Array]:
        """Return both sides with a margin. The other has further samples before and after."""
        start, stop = span.start * self.cell - margin, span.stop * self.cell + margin
        theirs = np.empty(stop - start + before + after, np.float32)
        lag = alignment.lag - alignment.slope * (before + margin)
        _read(self.other, start - before, lag, alignment, ROUGH_FILTERS, theirs)
        seen = (self.visible * self.cell - MARGIN - start + before - lag) / (1 + alignment.slope)
        if seen < len(theirs):
            theirs[max(int(seen), 0) :] = 0
        return self.lead.samples.read(start, stop), theirs

    def shared_speech(self, span: Span, lag: float) -> BoolArray:
        """Tell which cells hold speech that neither track has lost."""
        present = aligned_cells(self.other, span.start, span.stop, lag)[:, PRESENT]
        return np.asarray(self.lead.cells.read(span.start, span.stop)[:, VOICE] * present > 0)

    def check_waveform(self, span: Span, alignment: Alignment, least: float = 0.0) -> Check:
        """Measure the exact lag near an alignment."""
        lag = alignment.lag
        start, stop = span.start, span.stop - 1  # the margin must not reach what may not have come
        ours, theirs = self.samples(Span(start, stop), alignment, delay.MATCH_MARGIN)
        cells = self.lead.cells.read(start, stop)
        other_cells = aligned_cells(self.other, start, stop, lag)
        coherence, at_end, rest, position, likeness, misfit = delay.match_waveform(
            ours, theirs, cells, other_cells, least
        )
        lag += alignment.slope * position + rest
        match = Match(coherence, lag, start * self.cell + position, alignment.polarity)
        return Check(match, at_end, likeness, misfit)

    def search_waveform(self, span: Span, lowest: int, highest: int) -> tuple[Match, float]:
        """Seek a lag between two bounds. Return the peak by its clarity, and its prominence."""
        start, stop = span.start * self.cell, span.stop * self.cell
        end = min(stop + highest, self.visible * self.cell)
        ours, theirs = self.lead.samples.read(start, stop), self.other.samples
        lags = min(highest - lowest + 1, end - start - lowest)
        peak = delay.find_waveform(ours, theirs.read(start + lowest, end), self.rate, lags)
        match = Match(peak.clarity, lowest + peak.lag, (start + stop) / 2, peak.polarity)
        return match, peak.prominence

    def other_cells(self, start: int, stop: int) -> Float32Array:
        cells = self.other.cells.read(start, stop)
        if stop > self.visible:
            cells = cells.copy()
            cells[max(self.visible - start, 0) :] = 0
        return cells

    def search_envelope(self, spans: Sequence[Span], lowest: int, highest: int) -> Envelopes:
        """Correlate envelopes over some spans, at each lag from `lowest` to `highest` cells."""
        start, stop = spans[0].start, spans[-1].stop
        chosen = np.zeros(stop - start, np.bool_)
        for span in spans:
            chosen[span.start - start : span.stop - start] = True
        early = start - delay.SMOOTH_CELLS
        theirs = self.other_cells(early + lowest, stop + highest)
        ours = self.lead.cells.read(early, stop)
        return Envelopes(*delay.match_envelopes(ours, chosen, theirs), lowest)
