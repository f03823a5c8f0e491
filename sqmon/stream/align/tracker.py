"""Decides which lag to trust, and how far the audio is settled under it.

Each span gets a cheap check around the known lag. A span that fails is in doubt, and the audio
from there on is withheld until a later span passes, a search finds where the lag has gone, or
enough speech has gone by to call the two sides unaligned.
"""

import math
from collections import deque
from dataclasses import replace
from itertools import pairwise

from sqmon.dsp.cells import cells_in
from sqmon.stream.align import search, splices
from sqmon.stream.align.delay_fit import Reading
from sqmon.stream.align.doubts import SPEECH_TO_GIVE_UP, Doubts
from sqmon.stream.align.finder import WAVEFORM_SPAN, DelayFinder, Finding
from sqmon.stream.align.holdback import LONGEST_HOLD, Holdback
from sqmon.stream.align.kalman import LARGEST_DRIFT
from sqmon.stream.align.lags import SPEECH_TO_CHECK, Alignment, LagMeter, Span
from sqmon.stream.align.multipath import EARLY
from sqmon.stream.align.speed import SpeedSearch, SpeedWatch, has_speed
from sqmon.stream.align.steps import Step, locate_step
from sqmon.stream.align.tracking import (
    ENVELOPE,
    MULTIPATH,
    OFF,
    SEARCHING,
    UNALIGNED,
    WAVEFORM,
    Tracking,
)
from sqmon.stream.align.trusted_delay import (
    LIKELY_FIT,
    NEAR,
    NO_FIT,
    SMEARED_FIT,
    SURE_FIT,
    Fit,
    TrustedDelay,
)
from sqmon.stream.ingest.track import Track

LOOKAHEAD = cells_in(0.08)  # of the other track, beyond the span that is examined
SPLICE_SPAN = cells_in(0.75)
SPEECH_TO_TRACE = cells_in(1.5)  # in doubt, after which only a search can end that
NOISY_PATIENCE = 8
FIRST_ARRIVAL_ERROR = 0.5  # samples


class DelayTracker:
    """Seeks `other` within `reach` samples of the lag `centre`, or of the lag in use.

    Cells before `ready` have their final lag.
    """

    def __init__(self, lead: Track, other: Track, centre: float, reach: int, start: int) -> None:
        self._enter(SEARCHING if reach else OFF)
        self.delay: TrustedDelay | None = None
        self.speed: float | None = None  # of the other track, if that is why it is unaligned
        self.steps: deque[Step] = deque()
        self.readings: list[Reading] | None = None
        self.lag = centre  # at the end of what has been examined
        self._meter = LagMeter(lead, other)
        self._cell = lead.cell
        self._range, self._reach = search.LagRange(centre, reach), reach
        self._lookahead = LOOKAHEAD if reach else 0
        self._head = self._stepped_at = start
        self._is_noisy = False
        self._doubts = Doubts(start)
        self._finder = DelayFinder(self._meter)
        self._speeds = SpeedWatch(self._meter, start)
        self._held = Holdback(start)

    @property
    def ready(self) -> int:
        return self._held.ready

    @property
    def is_calm(self) -> bool:
        """Whether the lag is trusted, and no audio waits on a doubt or a step."""
        waiting = self._doubts.spans or self.steps or self._head < self._held.learning_until
        return self.trusted and not waiting

    @property
    def hears_other_sound(self) -> bool:
        """Whether the other track has of late held something else than the lead's speech."""
        return self.unaligned or self._doubts.hears_other_sound

    @property
    def is_astray(self) -> bool:
        """Whether the audio that is given out now is known not to be the lead's."""
        return self.unaligned or self._doubts.outlast_a_mute

    @property
    def unseen(self) -> int:
        """By how many cells the true lag may be greater than the assumed one."""
        return max(math.ceil((self._lags()[1] - self.lag) / self._cell), 0)

    def alignment(self, cell: int) -> Alignment:
        return self.delay.alignment(cell) if self.delay else Alignment(self._range.centre)

    def lag_at(self, cell: int) -> float:
        return self.delay.kalman.at(cell * self._cell) if self.delay else self._range.centre

    def is_exact(self, start: int) -> bool:
        """Whether the waveform has given the lag of all that was examined from a cell on."""
        return self.state is WAVEFORM and start >= self._held.exact_from

    def visible(self, stop: int) -> int:
        """Return how many of the other track's cells it takes to examine up to `stop`."""
        return stop + math.ceil(self.lag_at(stop) / self._cell) + self._lookahead

    def has_seen(self, stop: int) -> bool:
        """Whether the other track's audio for the lead's cells before `stop` must have come."""
        return self.visible(stop) <= self._meter.visible + LOOKAHEAD // 2

    def inherit(self, earlier: "DelayTracker") -> None:
        """Go on doubting after a restart, or a crash loop would never be called unaligned."""
        if earlier.unaligned and self._reach:
            self._enter(UNALIGNED)
        self._doubts.expired = earlier._doubts.expired + earlier._doubts.speech

    def use_hindsight(self, lower: int, higher: int) -> None:
        """For a whole recording: keep all `readings`, and let a step go so many samples further."""
        self.readings, self._range.further, self._held.in_haste = [], (lower, higher), False

    def expect_noise(self) -> None:
        """The other track is an enhancer's input, so a poor match alone suggests nothing else."""
        self._is_noisy = True
        self._finder.patience = NOISY_PATIENCE

    def forgive(self) -> None:
        if self.unaligned:
            self._enter(self.delay.basis if self.delay else SEARCHING)
        self.speed = self._speeds.search = None
        self._doubts.clear()

    def oldest(self) -> tuple[int, int, int]:
        """Return the lead's first cells whose audio and whose envelope may still be read.

        The third value is the lowest lag at which the other track may be read, in cells.
        """
        doubts, head = self._doubts.spans, self._head
        lowest = min(self._lags()[0], self.lag - EARLY * self._meter.rate)
        audio = min(self.ready, head - WAVEFORM_SPAN - (self.unseen if doubts else 0)) - 1
        seeking = self._reach > 0 and self.delay is None
        envelope = min(audio, self._speeds.oldest(head, found=not seeking))
        envelope = min(envelope, doubts[0].start) if doubts else envelope
        return audio, envelope - NEAR, math.floor(lowest / self._cell) - NEAR

    def examine(self, span: Span) -> None:
        """Take the next span."""
        self._move_head(span.stop)
        if not (self._reach and span.speech):
            fit = SURE_FIT
        elif span.speech < SPEECH_TO_CHECK:
            fit = LIKELY_FIT  # perhaps the start of a word, after a step in the pause
        else:
            fit = self._judge(span)
        self._doubts.note_sound(span)
        if self._doubts.spans:
            self._reconsider()
        if self._speeds.search and span.speech:
            self._try_speed(self._speeds.search, span)
        learnt = span.start < self._held.learning_until <= span.stop  # perhaps in a pause
        if (span.speech or learnt) and span.stop >= self._finder.review_at:
            self._review()
        self._release(span, fit)

    def may_pass_over(self, span: Span) -> bool:
        """Whether a glance at the envelopes leaves no doubt that the speech is still the same."""
        if span.speech < SPEECH_TO_CHECK or not self.delay:
            return not span.sounding
        self._meter.visible, lag = self.visible(span.stop), round(self.lag / self._cell)
        return bool(self._meter.search_envelope([span], lag, lag).correlation[0] >= SMEARED_FIT)

    def pass_over(self, stop: int) -> None:
        """Go on from `stop`, without looking at what is before it."""
        self._move_head(stop)
        self._held.ready = stop

    def settle(self, *, final: bool) -> None:
        """Release all that is withheld: the output is muted or, if `final`, the audio has ended."""
        doubts = self._doubts
        if final and doubts.spans:
            self._meter.visible += self.unseen
            found = self._search() or self.delay
            if not found and doubts.is_conclusive(self._meter, self._lags()):
                self._enter(UNALIGNED)
        if final and self._head < self._held.learning_until:
            self._review()
        if not final:
            doubts.forget_dead()
        self._held.ready = self._head

    def _enter(self, state: Tracking) -> None:
        self.state = state
        self.unaligned: bool = state is UNALIGNED
        self.trusted: bool = not (self.unaligned or state is SEARCHING)

    def _move_head(self, stop: int) -> None:
        if self.delay:
            if drift := self.delay.kalman.drift:
                self._range.centre += drift * (stop - self._head) * self._cell
            self.lag = self.lag_at(stop)
        self._head, self._meter.visible = stop, self.visible(stop)

    def _lags(self) -> tuple[int, int]:
        return self._range.around(self.lag, found=self.delay is not None)

    def _release(self, span: Span, fit: Fit) -> None:
        head, held = self._head, self._held
        advance = (self._reach + self._range.further[0]) // self._cell if self.delay else 0
        held.note_sound(span, advance)
        if head < held.learning_until:
            return
        if self.unaligned:
            held.ready = head
        elif self.trusted and not self._doubts.spans:
            held.release(span, sure=fit is not LIKELY_FIT)
        else:
            self._doubts.expire(head)
            held.release_in_doubt(head, self._doubts, self.unseen, found=self.delay is not None)

    def _judge(self, span: Span) -> Fit:
        delay, doubts, fit = self.delay, self._doubts, NO_FIT
        waveform, exact = self.state is WAVEFORM, False
        # One span's envelope is too little to end a doubt.
        if delay and not span.dead and (waveform or (self.trusted and not doubts.spans)):
            before = delay.latest
            fit = self._check(span)
            # If the span has passed, only its end can hold splices, and so fewer.
            reach = splices.REACH if fit is NO_FIT else splices.REACH // 2
            buried = self._is_noisy and delay.spliced_at < 0
            suspect = waveform and (fit is NO_FIT or (delay.may_be_spliced and not buried))
            if (
                suspect
                and doubts.speech < SPEECH_TO_TRACE
                and self._follow_splices(SPLICE_SPAN, reach)
            ):
                fit = LIKELY_FIT
            if delay.latest is before:
                fit = NO_FIT if doubts.spans else fit
            elif (exact := waveform) and self._finder.envelope_only:
                self._finder.envelope_only = max(self._finder.envelope_only - span.speech // 2, 0)
        if fit is NO_FIT:
            doubts.spans.append(span)
            self._speeds.note_doubt(span, self.lag)
            return fit
        doubts.clear()
        self._speeds.note_fit(span, exact=exact)
        return fit

    def _check(self, span: Span) -> Fit:
        assert self.delay
        before = self.delay.latest
        fit = self.delay.check(span)
        if self.readings is not None and self.delay.latest is not before:
            self._note_reading()
        return fit

    def _note_reading(self) -> None:
        if (delay := self.delay) and self.readings is not None:
            position, lag, steps = delay.latest.position, delay.latest.lag, len(self.steps)
            slope = delay.kalman.slope
            self.readings.append(Reading(position, lag, delay.error, slope, delay.polarity, steps))

    def _unsettled(self, most: int) -> Span:
        """The latest cells that may still be given another lag."""
        start = max(self.ready, self._stepped_at, self._head - most)
        return Span(min(start, self._head - 1), self._head)

    def _follow_splices(self, most: int, reach: int) -> bool:
        delay, meter, span = self.delay, self._meter, self._unsettled(most)
        if not (delay and delay.keeps_waveform and span.stop - span.start > 1):
            return False
        span, usual = Span(span.start, span.stop - 1), delay.coherence
        least = max(splices.OF_USUAL * usual, splices.LEAST_COHERENCE)
        in_use, reach = delay.alignment(span.start), min(reach * self._cell, self._reach)
        pairs = [*pairwise(splices.trace_splices(meter, span, in_use, reach, least))]
        if not pairs:
            return False
        slips = all(
            abs(new.shift - old.shift) < splices.SMALLEST * meter.rate for old, new in pairs
        )
        if slips and (drift := self._finder.find_drift(span.stop, delay)):
            self._move(drift)
            return True
        for old, new in pairs:
            assert new.match
            # A little speech at the lag in use may be a word's start, after a step in the pause.
            is_sure = old.match or old.span.speech > splices.LEAST_DETOUR
            first = old.span.stop - 2 if is_sure else self._head - LONGEST_HOLD
            first = max(first, self._stepped_at, self.ready)
            around = Span(first, max(new.span.start + 2, first + 1))
            self._move(Finding(replace(new.match, quality=usual), WAVEFORM), around)
        self._held.note_splice(self._head)
        return True

    def _try_speed(self, speeds: SpeedSearch, span: Span) -> None:
        lost = not self.trusted or self._doubts.speech >= SPEECH_TO_GIVE_UP // 2
        slope = self.alignment(span.start).slope
        if found := speeds.observe(span, self._reach // self._cell, slope, lost=lost):
            if self.state in (WAVEFORM, MULTIPATH) and not lost:
                return
            if abs(found.slope) > LARGEST_DRIFT:
                self._enter(UNALIGNED)
                self.speed = 1 / (1 + found.slope)
            else:
                self._adopt(Finding(found.match, ENVELOPE, found[1:]))

    def _review(self) -> None:
        waits = self._doubts.spans and self._head > self._held.learning_until  # for a search
        known = self.delay if self.trusted and not waits else None
        if known and (found := self._finder.review(self._head, self._lags(), known)):
            self._adopt(found)

    def _reconsider(self) -> None:
        """Search when there is news, and give up once enough speech has matched at no lag."""
        unseen = self.unseen
        due = self._doubts.begin_search(self._head, unseen, self.state)
        if due and not self._search() and self._doubts.note_failure(self._head - unseen):
            self._enter(UNALIGNED)

    def _search(self) -> bool:
        spans = self._doubts.spans
        recent = Span(max(spans[0].start, self._head - WAVEFORM_SPAN - self.unseen), spans[-1].stop)
        found = self._finder.search(self._doubts, recent, self._lags(), self.delay, self.state)
        if not found or (self.speed and has_speed(self._meter, recent, found.match, self.speed)):
            return False
        self._adopt(found)
        return True

    def _adopt(self, found: Finding) -> None:
        if found.is_news:
            if self._head <= self._held.learning_until and (
                found.slope or found.basis is not self.state
            ):
                self._start_over()
            self._move(found)
            self._finder.envelope_only = 0
            self._recheck(found)
        elif self.delay and found.basis is MULTIPATH:
            self.delay.learn(found.match, FIRST_ARRIVAL_ERROR)
            self._note_reading()
        self._doubts.clear()

    def _recheck(self, found: Finding) -> None:
        """What was withheld tells its splices, or the drift, before it is given out."""
        assert self.delay
        first, spliced = max(self._stepped_at, self.oldest()[0] + 1), False
        for span in self._doubts.spans:
            if span.start >= first and self.has_seen(span.stop):
                spliced |= self._check(span) is NO_FIT or self.delay.may_be_spliced
        if spliced and found.basis is WAVEFORM:
            self._follow_splices(self._head - first, splices.REACH)

    def _start_over(self) -> None:
        """Nothing has been given out yet, so the lags tried so far need not count as steps."""
        if self.steps and self.steps[0].before is None:
            self.steps.clear()
            self._enter(SEARCHING)
            if self.readings:
                self.readings.clear()

    def _move(self, found: Finding, around: Span | None = None) -> None:
        """Go on from a finding. If that is a step, it lies `around` there, or else anywhere."""
        match, basis, slope, _ = found
        held = around or self._unsettled(LONGEST_HOLD + self.unseen)
        was_trusted, before = self.trusted, self.alignment(held.start)
        if self.delay:
            least_step = self.delay.least_step(match.position, basis)
            self.delay.move(match, basis)
        else:
            least_step, self.delay = 0.0, TrustedDelay(self._meter, match, basis)
            if not self.unaligned:
                self._held.note_first_match(self._head)
        if slope:
            self.delay.kalman.set_slope(*slope)
        after = self.alignment(held.start)
        if not was_trusted:
            self.steps.append(Step(self.ready, None))
            self._stepped_at = self.ready
        elif abs(after.lag - before.lag) >= least_step or after.polarity != before.polarity:
            seen = self._meter.visible - int(max(after.lag, before.lag) // self._cell) - 2
            held = Span(held.start, max(min(held.stop, seen), held.start + 1))
            self.steps.append(step := locate_step(self._meter, held, before, after))
            self._stepped_at = step.cell + max(step.lost, 1)
        if was_trusted and basis is ENVELOPE and self._speeds.search:
            self._speeds.search.moves += 1
        if basis is not self.state:
            self._held.exact_from = self.ready
            self._finder.review_afresh(
                max(self._held.learning_until, self._head + WAVEFORM_SPAN // 2)
            )
        self._enter(basis)
        self.speed, self.lag = None, self.lag_at(self._head)
        self._note_reading()
