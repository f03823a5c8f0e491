"""The wide search for a lag, and how good a result must be to count as more than chance.

The limits come from five speakers through waveform codecs, Codec 2, noise down to -5 dB and a
room, and against unrelated speech.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqmon.dsp.cells import cells_in
from sqmon.dsp.lag_path import fit_slope
from sqmon.stream.align.kalman import LARGEST_DRIFT
from sqmon.stream.align.lags import Alignment, LagMeter, Match, Span
from sqmon.stream.align.trusted_delay import ENVELOPE_FIT, LEAST_COHERENCE

LEAST_TO_SEARCH = cells_in(0.2)
CLEAR_PEAK = 3.5  # a vocoder's pitch pulses give false peaks nearly this clear
LIKELY_PEAK, LIKELY_COHERENCE = 2.2, 0.85
PROMINENT_PEAK = 12.0
# The envelope correlation that unrelated speech does not reach, by seconds of speech compared.
BEYOND_CHANCE = ((0.9, 1.0, 1.5, 2.0, 3.0, 4.0), (2.0, 0.95, 0.88, 0.82, 0.74, 0.68))
# What the lag in use must reach to be kept: heavy noise lowers it, but so does a step.
STILL_MATCHING = ((1.0, 4.0), (ENVELOPE_FIT, 0.45))
SAME, NEARBY = cells_in(0.0125), cells_in(0.25)
NEARBY_ALLOWANCE = 0.1  # chance has fewer tries among the lags near the one in use

SLOPE_SPAN = cells_in(0.6)
SLOPE_SLACK = 0.001  # seconds, by which a line from that span may miss the speech around it
LEAST_RISE = 1.9  # samples
SLOPE_ADVANTAGE = 0.8  # what a line leaves unexplained, over that at the slope in use
# A syllable or two of a vocoder can lie on some line, so this too goes by seconds of speech.
SLOPE_COHERENCE = ((0.15, 0.4, 0.8, 1.4), (0.97, 0.88, 0.68, 0.55))


@dataclass(slots=True)
class LagRange:
    """The lags to search. Steps may add up to any delay, and one may return to the centre."""

    centre: float
    reach: int
    further: tuple[int, int] = (0, 0)  # lower and higher, for a step

    def around(self, lag: float, *, found: bool) -> tuple[int, int]:
        reach, (lower, higher) = self.reach, self.further
        centre = min(max(self.centre, lag - reach), lag + reach)
        return (
            math.floor(min(centre, lag) - reach - lower),
            math.ceil(max(centre, lag) + reach + (higher if found else 0)),
        )


def search_waveform(
    meter: LagMeter, span: Span, lags: tuple[int, int], slope: float, *, expected: bool
) -> tuple[Match | None, Match | None]:
    """Return the match, if one lag is clear, and the highest peak, if that is more than chance.

    `expected` says that the path is known to keep the waveform.
    """
    if span.stop - span.start < LEAST_TO_SEARCH:
        return None, None
    peak, prominence = meter.search_waveform(span, *lags)
    span = Span(span.start, min(span.stop, meter.visible - int(peak.lag // meter.cell) - 2))
    if span.stop - span.start < LEAST_TO_SEARCH:
        return None, None
    if peak.quality >= LIKELY_PEAK:
        match = meter.check_waveform(span, peak.alignment(span.start * meter.cell, slope)).match
        clear = expected or peak.quality >= CLEAR_PEAK
        if match.quality >= (LEAST_COHERENCE if clear else LIKELY_COHERENCE):
            return match, peak
    return None, peak if prominence >= PROMINENT_PEAK else None


def search_slope(
    meter: LagMeter, span: Span, around: Alignment, within: float
) -> tuple[Match, float, float] | None:
    """Seek a drift too fast to be learnt, within so many seconds of the lag at the span's start.

    Return the match, its slope and the error of that, if it beats the slope in use.
    """
    cell, speech = meter.cell, meter.shared_speech(span, around.lag)
    length = min(len(speech), SLOPE_SPAN)
    counts = np.convolve(speech, np.ones(length), "valid")
    first = len(counts) - 1 - int(counts[::-1].argmax())  # the latest part with most speech
    if counts[first] < LEAST_TO_SEARCH * 3 // 4:
        return None
    part = Span(span.start + first, span.start + first + length)
    most, reach = int(LARGEST_DRIFT * length * cell / 2), round(within * meter.rate)
    line = _fit_line(meter, part, around.after(first * cell), most, reach)
    most = round(SLOPE_SLACK * meter.rate)
    whole = _fit_line(meter, span, line.after(-first * cell), most, most)
    for tried, found in ((span, whole), (part, line)):
        half, slope = (tried.stop - tried.start) * cell / 2, found.slope
        if abs(slope - around.slope) * half < LEAST_RISE:
            break
        check = meter.check_waveform(tried, found)
        match, likeness = check.match, check.likeness
        level = meter.check_waveform(tried, match.alignment(tried.start * cell, around.slope)).match
        seconds = speech[tried.start - span.start : tried.stop - span.start].sum() / cells_in(1)
        is_better = 1 - match.quality < SLOPE_ADVANTAGE * (1 - level.quality)
        if is_better and min(match.quality, likeness) >= np.interp(seconds, *SLOPE_COHERENCE):
            return match, slope, 1 / half
    return None


def _fit_line(meter: LagMeter, span: Span, around: Alignment, most: int, reach: int) -> Alignment:
    """The line is within `reach` samples in the middle, and rises by up to `most` to the end."""
    speech, margin = meter.shared_speech(span, around.lag), most + reach
    lag, rise = fit_slope(*meter.samples(span, around, 1, margin, margin), speech, most)
    slope = around.slope + 2 * rise / (len(speech) * meter.cell)
    return Alignment(around.lag + lag - margin - rise, slope, around.polarity)


def search_envelope(
    meter: LagMeter, spans: Sequence[Span], lags: tuple[int, int], lag: float | None
) -> Match | None:
    """`lag` is the one in use, if any, which needs less proof than a new one."""
    lowest, highest = lags[0] // meter.cell, lags[1] // meter.cell + 1
    found = meter.search_envelope(spans, lowest, highest)
    speech_share = sum(s.speech for s in spans) / sum(s.stop - s.start for s in spans)
    seconds = found.cells * speech_share / cells_in(1)
    needed = np.interp(seconds, *BEYOND_CHANCE)
    rivals = needed < 1  # a lag with too little behind it can correlate well by chance
    if lag is not None:
        distance = np.abs(np.arange(lowest, highest + 1) - lag / meter.cell)
        rivals |= distance <= NEARBY
        needed[distance <= NEARBY] -= NEARBY_ALLOWANCE
        needed[distance <= SAME] = np.interp(seconds[distance <= SAME], *STILL_MATCHING)
    best = int(np.where(rivals, found.correlation, -1).argmax())
    if found.correlation[best] < needed[best]:
        return None
    middle = (spans[0].start + spans[-1].stop) * meter.cell / 2
    return Match(found.correlation[best], found.refined(best) * meter.cell, middle)


def is_unlike(meter: LagMeter, spans: Sequence[Span], lags: tuple[int, int]) -> bool:
    """Whether speech that is too short to prove a lag is still plainly not in the other track."""
    found = meter.search_envelope(spans, lags[0] // meter.cell, lags[1] // meter.cell + 1)
    return not (found.correlation[found.cells >= found.cells.max() / 2] >= ENVELOPE_FIT).any()
