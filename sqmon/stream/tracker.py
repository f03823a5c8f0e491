"""Decides which lag to trust, and how far the audio is settled under it.

While locked, each span gets a cheap check around the known lag. A span that fails is in doubt,
and the audio from there on is withheld until a later span passes, a wide search finds where the
lag has gone, or enough speech has gone by to call the two sides unaligned.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from sqmon.dsp.cells import cells_in
from sqmon.stream.delay_line import DelayLine
from sqmon.stream.lags import Alignment, LagMeter, Match, Span
from sqmon.stream.track import Track

LOOKAHEAD = cells_in(0.08)  # of the other track, beyond the span that is examined
NEAR = cells_in(0.06)  # the lags of the cheap envelope check
LEAST_SPEECH = cells_in(0.08)  # to judge a span by
LEAST_TO_SEARCH = cells_in(0.2)
SPEECH_TO_GIVE_UP = cells_in(4)
SEARCH_EVERY = cells_in(0.5)
WAVEFORM_SPAN = cells_in(2)
LONGEST_DOUBT = cells_in(30)
LONGEST_HOLD = cells_in(10)
EXCUSED_SPANS = 2

CLEAR_PEAK = 2.2
LEAST_COHERENCE = 0.1
ENVELOPE_ERROR = 0.005  # seconds
# The envelope correlation that unrelated speech does not reach, by seconds of speech compared.
BEYOND_CHANCE = ((0.9, 1.0, 1.5, 2.0, 3.0, 4.0), (2.0, 0.95, 0.88, 0.82, 0.74, 0.68))
NEARBY_ALLOWANCE = 0.12  # chance has fewer tries among the lags near a lock
STILL_MATCHING = 0.45


class Step(NamedTuple):
    """`before` held up to `cell`. It is None for the first lock."""

    cell: int
    before: Alignment | None


class Reading(NamedTuple):
    """A measurement that the tracker believed, and how many steps came before it."""

    position: float
    lag: float
    error: float
    polarity: int
    steps: int


class DelayTracker:
    """Follows `other` against `lead`, within `reach` samples of the lag `centre`.

    A reach of 0 turns tracking off. Cells before `ready` have their final lag.
    """

    def __init__(
        self,
        lead: Track,
        other: Track,
        centre: float,
        reach: int,
        start: int,
        *,
        keep_readings: bool = False,
    ) -> None:
        self.ready = start
        self.readings: list[Reading] | None = [] if keep_readings else None
        self.line: DelayLine | None = None
        self.polarity = 1
        self.unaligned = False
        self.steps: deque[Step] = deque()
        self._meter = LagMeter(lead, other)
        self._rate, self._cell = lead.rate, lead.cell
        self._centre, self._reach = centre, reach
        self._head = self._searched = start
        self._seen = 0  # how much of the other track had to be there: no result may depend on more
        self._coherence = 0.0  # what is usual; 0 where only envelopes match, as with a vocoder
        self._doubts: list[Span] = []
        self._excused = 0
        self._search_waveform_at = 0

    @property
    def trusted(self) -> bool:
        return not self._reach or (self.line is not None and not self.unaligned)

    def alignment(self, cell: int) -> Alignment:
        if self.line is None:
            return Alignment(self._centre)
        return Alignment(self.line.at(cell * self._cell), self.line.slope, self.polarity)

    def visible(self, stop: int) -> int:
        """Return how many of the other track's cells it takes to examine up to `stop`."""
        lag = self.line.at(stop * self._cell) if self.line else self._centre
        return stop + math.ceil(lag / self._cell) + (LOOKAHEAD if self._reach else 0)

    @property
    def unseen(self) -> int:
        """By how many cells the true lag may be greater than the assumed one."""
        furthest = self._centre + self._reach - self.alignment(self._head).lag
        return max(math.ceil(furthest / self._cell), 0)

    def oldest(self) -> tuple[int, int]:
        """Return the lead's first cell whose audio, and whose envelope, may still be read."""
        recent = self._head - WAVEFORM_SPAN - (self.unseen if self._doubts else 0)
        audio = min(self.ready, recent) - 1
        return audio, min(audio, self._doubts[0].start if self._doubts else audio) - NEAR

    def lowest_lag(self) -> int:
        """In cells."""
        lowest = min(self._centre - self._reach, self.alignment(self._head).lag)
        return math.floor(lowest / self._cell) - NEAR

    def examine(self, span: Span, *, dead: bool) -> None:
        """Take the next span. `dead` says that the other side is silent there at the known lag."""
        self._head, self._seen = span.stop, self.visible(span.stop)
        if not self._reach:
            self.ready = span.stop
            return
        if self.line and self.line.drift:
            self._centre += self.line.drift * (span.stop - span.start) * self._cell
        if span.speech >= LEAST_SPEECH:
            if self.trusted and not dead and self._confirm(span):
                self._doubts.clear()
            elif self._doubts or dead or not self._excuse(span):
                # A dead span may be a longer delay, but it is no sign of unrelated speech.
                self._doubts.append(span._replace(speech=0) if dead else span)
        if self._doubts:
            self._reconsider()
        self._release()

    def settle(self, *, final: bool) -> None:
        """Release all that is withheld: the output is muted or, if `final`, the audio has ended."""
        if final and self._doubts:
            self._seen += self.unseen
            self._search(sum(span.speech for span in self._doubts))
            doubted = sum(span.speech for span in self._doubts)
            self.unaligned |= self.line is None and doubted >= SPEECH_TO_GIVE_UP // 2
        self._doubts = [span for span in self._doubts if span.speech]
        self.ready = self._head

    def has_seen(self, stop: int) -> bool:
        """Whether the other track's audio for the lead's cells before `stop` must have come."""
        return self.visible(stop) <= self._seen + LOOKAHEAD // 2

    def _confirm(self, span: Span) -> bool:
        """Check a span at the known lag, and learn from it if it fits."""
        assert self.line
        if not self._coherence:
            match = self._check_envelope(span)
            off = abs(match.lag - self.line.at(match.position))
            if match.quality < 0.7 or off > 4 * ENVELOPE_ERROR * self._rate:
                return False
            self._learn(match, ENVELOPE_ERROR * self._rate)
            self._retry_waveform(span)
            return True
        match = self._meter.check_waveform(span, self.alignment(span.start))
        if match.quality < max(self._coherence / 2, LEAST_COHERENCE):
            return False
        error = _waveform_error(match.quality, span.speech)
        off = abs(match.lag - self.line.at(match.position))
        if off > max(5 * self.line.tolerance(match.position, error), 0.5):
            return False
        self._learn(match, error)
        self._coherence += (match.quality - self._coherence) / 8
        self._excused = 0
        return True

    def _learn(self, match: Match, error: float) -> None:
        assert self.line
        self.line.update(match.position, match.lag, error)
        self._note(match, error)

    def _note(self, match: Match, error: float) -> None:
        if self.readings is not None:
            reading = Reading(match.position, match.lag, error, self.polarity, len(self.steps))
            self.readings.append(reading)

    def _check_envelope(self, span: Span) -> Match:
        lag = round(self.alignment(span.start).lag / self._cell)
        envelopes = self._meter.search_envelope([span], lag - NEAR, lag + NEAR, self._seen)
        best = int(envelopes.correlation.argmax())
        middle = (span.start + span.stop) * self._cell / 2
        return Match(envelopes.correlation[best], envelopes.refined(best) * self._cell, middle)

    def _excuse(self, span: Span) -> bool:
        """Codecs keep only the envelope of a fricative, which is no reason to withhold audio."""
        if not (self.line and self.trusted and self._coherence) or self._excused >= EXCUSED_SPANS:
            return False
        self._excused += 1
        match = self._check_envelope(span)
        off = abs(match.lag - self.line.at(match.position))
        return match.quality > 0.8 and off < 2 * self._cell

    def _retry_waveform(self, span: Span) -> None:
        """Now and then, see whether a lock on envelopes can be made exact."""
        if span.stop >= self._search_waveform_at:
            self._search_waveform_at = span.stop + 2 * WAVEFORM_SPAN
            lag, around = round(self.alignment(span.start).lag), NEAR * self._cell
            recent = Span(max(span.stop - WAVEFORM_SPAN, 0), span.stop)
            self._search_waveform(recent, lag - around, lag + around)

    def _reconsider(self) -> None:
        """Search when there is news, and give up once enough speech has matched at no lag."""
        doubts, unseen = self._doubts, self.unseen
        interval = SEARCH_EVERY * (2 if self.unaligned else 1)
        if self._head < self._searched + interval or self._searched >= doubts[-1].stop + unseen:
            return
        speech = sum(span.speech for span in doubts)
        if speech < LEAST_TO_SEARCH:
            return
        self._searched = self._head
        if self._search(speech):
            return
        searched = sum(span.speech for span in doubts if span.stop + unseen <= self._head)
        self.unaligned |= searched >= SPEECH_TO_GIVE_UP
        while searched - doubts[0].speech >= SPEECH_TO_GIVE_UP:
            searched -= doubts.pop(0).speech

    def _search(self, speech: int) -> bool:
        lowest = math.floor(self._centre - self._reach)
        highest = math.ceil(self._centre + self._reach)
        start = max(self._doubts[0].start, self._head - WAVEFORM_SPAN - self.unseen)
        recent = Span(start, self._doubts[-1].stop)
        if recent.stop - start >= LEAST_TO_SEARCH and self._search_waveform(
            recent, lowest, highest
        ):
            return True
        return self._search_envelope(speech, lowest // self._cell, highest // self._cell + 1)

    def _search_waveform(self, span: Span, lowest: int, highest: int) -> bool:
        match = self._meter.search_waveform(span, lowest, highest, self._seen)
        span = Span(span.start, min(span.stop, self._seen - int(match.lag // self._cell) - 2))
        if match.quality < CLEAR_PEAK or span.stop - span.start < LEAST_TO_SEARCH:
            return False
        exact = self._meter.check_waveform(span, Alignment(match.lag, 0.0, match.polarity))
        if exact.quality < LEAST_COHERENCE:
            return False
        self._lock(exact, error=1.0, coherence=exact.quality)
        return True

    def _search_envelope(self, speech: int, lowest: int, highest: int) -> bool:
        doubts = self._doubts
        found = self._meter.search_envelope(doubts, lowest, highest, self._seen)
        share = found.cells / sum(span.stop - span.start for span in doubts)
        needed = np.interp(share * speech / cells_in(1), *BEYOND_CHANCE)
        lag = self.alignment(self._head).lag
        if self.trusted:
            distance = np.abs(np.arange(lowest, highest + 1) - lag / self._cell)
            needed[distance <= 4 * NEAR] -= NEARBY_ALLOWANCE
            needed[distance <= 2] = 0.7 if speech < SPEECH_TO_GIVE_UP else STILL_MATCHING
        # A lag with too little behind it can correlate well by chance, and is no rival.
        best = int(np.where(needed < 1, found.correlation, -1).argmax())
        if found.correlation[best] < needed[best]:
            return False
        new_lag = found.refined(best) * self._cell
        if self.trusted and abs(new_lag - lag) <= 2.5 * self._cell:
            self._accept_envelope(speech)
        else:
            middle = (doubts[0].start + doubts[-1].stop) * self._cell / 2
            self._lock(Match(0, new_lag, middle), ENVELOPE_ERROR * self._rate / 2, coherence=0.0)
        return True

    def _accept_envelope(self, speech: int) -> None:
        """The lag has not moved, but the waveform no longer shows it."""
        if speech >= SEARCH_EVERY:
            self._coherence = 0.0
            self._search_waveform_at = self._head + WAVEFORM_SPAN // 2
        self._doubts.clear()

    def _lock(self, match: Match, error: float, coherence: float) -> None:
        first = self.line is None or self.unaligned
        before = self.alignment(self.ready)
        least_step = 3 * ENVELOPE_ERROR * self._rate
        if self.line is None:
            self.line = DelayLine(self._rate, match.position, match.lag, error)
        else:
            if exact := min(coherence, self._coherence):
                usual = self.line.tolerance(match.position, _waveform_error(exact, LEAST_SPEECH))
                least_step = min(max(6 * usual, 0.75), least_step)
            self.line.move(match.position, match.lag, error)
        self.polarity = match.polarity
        after = self.alignment(self.ready)
        if first:
            self.steps.append(Step(self.ready, None))
        elif abs(after.lag - before.lag) >= least_step or after.polarity != before.polarity:
            seen = self._seen - int(max(after.lag, before.lag) // self._cell) - 2
            held = Span(self.ready, max(min(self._head, seen), self.ready + 1))
            cell = self._meter.locate_step(held, before, after)
            lag = before.lag + before.slope * (cell - self.ready) * self._cell
            self.steps.append(Step(cell, before._replace(lag=lag)))
        self._note(match, error)
        self.unaligned, self._coherence, self._excused = False, coherence, 0
        self._search_waveform_at = self._head + WAVEFORM_SPAN
        doubts, self._doubts = self._doubts, []
        settled = self.steps[-1].cell if self.steps else doubts[0].start if doubts else 0
        for span in doubts if coherence else ():
            if span.start >= max(settled, self.oldest()[0]) and self.has_seen(span.stop):
                self._confirm(span)

    def _release(self) -> None:
        doubts, head = self._doubts, self._head
        while doubts and doubts[0].start < head - LONGEST_DOUBT:
            doubts.pop(0)
        if self.unaligned or (self.line and not doubts):
            self.ready = head
        elif self.line:
            # Nothing more will be learnt before the next speech.
            paused = head >= doubts[-1].stop + self.unseen + SEARCH_EVERY
            self.ready = head if paused else max(self.ready, head - LONGEST_HOLD - self.unseen)
        else:
            wanted = (doubts[0].start if doubts else head) - WAVEFORM_SPAN
            self.ready = max(self.ready, wanted, head - LONGEST_HOLD - self.unseen)


def _waveform_error(coherence: float, speech: int) -> float:
    """The standard error of a lag in samples, as found on codecs and noise."""
    return 0.003 + 2 * math.sqrt(1 - coherence**2) / (coherence * math.sqrt(speech))
