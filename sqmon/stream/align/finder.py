"""Which searches to try for a lag that is unknown or in doubt, and what they prove."""

from dataclasses import replace
from typing import NamedTuple

from sqmon.dsp.cells import cells_in
from sqmon.stream.align import search, splices
from sqmon.stream.align.doubts import Doubts
from sqmon.stream.align.lags import Alignment, LagMeter, Match, Span
from sqmon.stream.align.multipath import Multipath, find_multipath
from sqmon.stream.align.tracking import (
    ENVELOPE,
    MULTIPATH,
    SEARCHING,
    UNALIGNED,
    WAVEFORM,
    Tracking,
)
from sqmon.stream.align.trusted_delay import NEAR, PLAIN_COHERENCE, TrustedDelay

WAVEFORM_SPAN = cells_in(2)
SPEECH_TO_LOSE_WAVEFORM = cells_in(2)
ONE_ARRIVAL = 0.93  # the coherence from which no drift, room or strong echo is suspected
MAIN_ARRIVAL = 0.8  # from which a lag is taken at once, and reviewed only once
REVIEW_AT_LEAST_EVERY = cells_in(64)
AS_USUAL = 0.7  # of a path's coherence
WANDER = cells_in(0.025)  # by which a word or two through a vocoder can be off its delay
SMEAR = (-0.02, 0.1)  # seconds from a room's first arrival, within which the others are no step
PEAK_ERROR, ENVELOPE_ERROR = 0.004, 0.015  # seconds, of a search under a drift that it ignores


class Finding(NamedTuple):
    match: Match
    basis: Tracking
    slope: tuple[float, float] | None = None  # a new one, and its error
    is_news: bool = True  # or else it only bears out the lag in use


class DelayFinder:
    """`known` is the delay that was last trusted, and `state` the tracker's."""

    def __init__(self, meter: LagMeter) -> None:
        self._meter = meter
        self._multipath: Multipath | None = None
        self.envelope_only = 0  # speech that only its envelope placed, of late
        self.review_at = 0
        self.patience = 2  # times as long as the last wait, after a vain review
        self._review_every = WAVEFORM_SPAN

    def search(
        self,
        doubts: Doubts,
        recent: Span,
        lags: tuple[int, int],
        known: TrustedDelay | None,
        state: Tracking,
    ) -> Finding | None:
        """`recent` is the part of the doubts whose audio is still there."""
        meter = self._meter
        in_use = known.alignment(recent.start) if known else Alignment(0.0)
        if known and state is MULTIPATH and (found := self._remeasure(recent.stop, known)):
            return found
        expected = state is WAVEFORM
        match, peak = search.search_waveform(meter, recent, lags, in_use.slope, expected=expected)
        if match and match.quality >= (
            AS_USUAL * known.coherence if expected and known else MAIN_ARRIVAL
        ):
            slips = known and 0.5 < known.off(match) < splices.SMALLEST * meter.rate
            drift = known and slips and self.find_drift(recent.stop, known)
            return drift or Finding(match, WAVEFORM)
        if peak and (found := self._explain(recent, peak, PEAK_ERROR, lags, known)):
            return found
        basis = WAVEFORM
        if not match:
            lag = in_use.lag if state not in (SEARCHING, UNALIGNED) else None
            if not (match := search.search_envelope(meter, doubts.spans, lags, lag)):
                return None
            match, basis = replace(match, polarity=in_use.polarity), ENVELOPE
            self.envelope_only += doubts.speech
            same = WANDER if state is ENVELOPE else search.SAME + 0.5
            unmoved = lag is not None and abs(match.lag - lag) <= same * meter.cell
            if unmoved and not (expected and self.envelope_only >= SPEECH_TO_LOSE_WAVEFORM):
                return Finding(match, basis, is_news=False)
            if not peak and (found := self._explain(recent, match, ENVELOPE_ERROR, lags, known)):
                return found
        smeared = SMEAR[0] <= (match.lag - in_use.lag) / meter.rate <= SMEAR[1]
        return Finding(match, basis, is_news=not (smeared and state is MULTIPATH))

    def review_afresh(self, cell: int) -> None:
        """The lag has a new basis, which is to be reviewed at a cell."""
        self.review_at, self._review_every = cell, WAVEFORM_SPAN

    def review(self, head: int, lags: tuple[int, int], known: TrustedDelay) -> Finding | None:
        """See whether a lag can be put on a better basis. Vain reviews come ever more seldom."""
        self.review_at = head + WAVEFORM_SPAN
        is_first = self._review_every == WAVEFORM_SPAN
        if known.coherence >= (MAIN_ARRIVAL if known.is_steady and not is_first else ONE_ARRIVAL):
            return None
        if not (found := self._better_basis(head, lags, known)):
            self.review_at = head + self._review_every
            self._review_every = min(self.patience * self._review_every, REVIEW_AT_LEAST_EVERY)
        return found

    def _better_basis(
        self, head: int, lags: tuple[int, int], known: TrustedDelay
    ) -> Finding | None:
        meter, recent = self._meter, _before(head)
        in_use = known.alignment(recent.start)
        if known.basis is MULTIPATH:
            match = meter.check_waveform(recent, in_use).match
            if match.quality >= ONE_ARRIVAL:
                return Finding(match, WAVEFORM)
            if found := self._remeasure(head, known) or self._find_pieces(recent, in_use):
                return found
        if found := self._find_multipath(recent, in_use, lags, known):
            return found
        if known.basis is WAVEFORM:
            return self.find_drift(head, known)
        near = round(in_use.lag) - NEAR * meter.cell, round(in_use.lag) + NEAR * meter.cell
        if found := self._find_slope(recent, in_use, ENVELOPE_ERROR):
            return found
        exact, _ = search.search_waveform(meter, recent, near, in_use.slope, expected=False)
        return Finding(exact, WAVEFORM) if exact else None

    def find_drift(self, head: int, known: TrustedDelay) -> Finding | None:
        if known.is_steady:
            return None
        recent = _before(head)
        return self._find_slope(recent, known.alignment(recent.start), PEAK_ERROR)

    def _find_slope(self, span: Span, around: Alignment, within: float) -> Finding | None:
        found = search.search_slope(self._meter, span, around, within)
        return Finding(found[0], WAVEFORM, found[1:]) if found else None

    def _explain(
        self,
        span: Span,
        near: Match,
        within: float,
        lags: tuple[int, int],
        known: TrustedDelay | None,
    ) -> Finding | None:
        """Seek why a span matches only roughly: a fast drift, several arrivals, or splices."""
        if known and known.is_steady:
            return None
        recent, slope = _before(span.stop), known.kalman.slope if known else 0.0
        around, earlier = (
            near.alignment(s.start * self._meter.cell, slope) for s in (span, recent)
        )
        return (
            self._find_slope(recent, earlier, within)
            or self._find_multipath(recent, earlier, lags, known)
            or self._find_pieces(span, around)
        )

    def _find_pieces(self, span: Span, around: Alignment) -> Finding | None:
        match = splices.find_first_piece(self._meter, span, around)
        return Finding(match, WAVEFORM) if match else None

    def _find_multipath(
        self, span: Span, around: Alignment, lags: tuple[int, int], known: TrustedDelay | None
    ) -> Finding | None:
        # A lag that splices move to and fro would show as several arrivals.
        start = span.start * self._meter.cell
        if known and known.coherence >= PLAIN_COHERENCE and known.spliced_at > start:
            return None
        found = find_multipath(self._meter, span, around)
        if not (found and lags[0] <= found[0].lag <= lags[1]):
            return None
        match, self._multipath = found
        return Finding(match, MULTIPATH)

    def _remeasure(self, head: int, known: TrustedDelay) -> Finding | None:
        assert self._multipath
        span = _before(head)
        if not (match := self._multipath.measure(span, known.alignment(span.start))):
            return None
        moved = known.off(match) >= known.least_step(match.position, MULTIPATH)
        return Finding(match, MULTIPATH, is_news=moved)


def _before(cell: int) -> Span:
    return Span(max(cell - WAVEFORM_SPAN, 0), cell)
