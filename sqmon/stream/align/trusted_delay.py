"""A lag that is trusted: checks each new span against it cheaply, and follows its drift."""

import math
from enum import Enum, auto

from sqmon.dsp.cells import cells_in
from sqmon.stream.align.kalman import DelayKalmanFilter
from sqmon.stream.align.lags import Alignment, LagMeter, Match, Span
from sqmon.stream.align.tracking import ENVELOPE, MULTIPATH, WAVEFORM, Tracking

NEAR = cells_in(0.06)  # the lags that the envelope check tries
ENVELOPE_ERROR = 0.005  # seconds, on one span through a vocoder
ENVELOPE_FIT, SMEARED_FIT = 0.8, 0.5
LEAST_COHERENCE = 0.1
SURE_COHERENCE = 0.4  # voiced speech reaches less than this by chance at a wrong lag
PLAIN_COHERENCE, PROVING_SPANS = 0.75, 6
EXCUSED_SPANS = 2
STEADY_COHERENCE = 0.65  # under a wrong drift, spans can pass with less
SHAKY_SPANS = 4  # with no two in a row that pass, after which the slope may be wrong
LARGEST_SLIP = 0.0005  # seconds; a larger change says nothing of the drift
# Vowels that fall this far short of a share of their usual likeness may follow a splice.
VOWEL_SHARE, HOLD_MISFIT, TRACE_MISFIT = 0.8, 0.6, 2.0


class Fit(Enum):
    SURE = auto()
    LIKELY = auto()  # but a step could hide at its end, so the next span decides
    NONE = auto()


SURE_FIT, LIKELY_FIT, NO_FIT = Fit


class TrustedDelay:
    """`basis` says what bears the lag out, and `coherence` what is usual for the waveform."""

    def __init__(self, meter: LagMeter, match: Match, basis: Tracking) -> None:
        self._meter = meter
        self.kalman = DelayKalmanFilter(meter.rate)
        self.basis = ENVELOPE
        self.may_be_spliced = False  # the span that was checked last
        self._likeness, self._passed, self._shaky = 0.0, 0, SHAKY_SPANS
        self.move(match, basis)

    def move(self, match: Match, basis: Tracking) -> None:
        """Start from a search's result."""
        stays = basis is self.basis is WAVEFORM
        if stays and 0.5 < self.off(match) < LARGEST_SLIP * self._meter.rate:
            self.kalman.note_slip(match.position, match.lag)
        if self.basis is WAVEFORM and not (stays or self._passed >= PROVING_SPANS):
            self.kalman = DelayKalmanFilter(self._meter.rate)  # its slope was by chance too
        self.error = ENVELOPE_ERROR * self._meter.rate if basis is ENVELOPE else 1.0
        self.kalman.move(match.position, match.lag, self.error)
        self.spliced_at = match.position if stays else -math.inf
        self.basis, self.latest, self.polarity = basis, match, match.polarity
        self.coherence = match.quality if basis is WAVEFORM else 0.0
        self._likeness = self._likeness if stays else self.coherence
        self._passed = self._passed if stays else 0
        self._shaky = self._shaky if stays else SHAKY_SPANS
        self._excused, self._last_passed = 0, False

    @property
    def is_steady(self) -> bool:
        """Whether one line has just held from span to span, as no wrong drift lets it."""
        return self._shaky < SHAKY_SPANS

    @property
    def keeps_waveform(self) -> bool:
        """Whether that is beyond doubt. A vocoder can match for a syllable."""
        return self.coherence >= PLAIN_COHERENCE or self._passed >= PROVING_SPANS

    def alignment(self, cell: int) -> Alignment:
        return Alignment(self.kalman.at(cell * self._meter.cell), self.kalman.slope, self.polarity)

    def off(self, match: Match) -> float:
        return abs(match.lag - self.kalman.at(match.position))

    def least_step(self, position: float, basis: Tracking) -> float:
        """The change of lag that is more than two measurements differ by, in samples."""
        most = 3 * ENVELOPE_ERROR * self._meter.rate
        if ENVELOPE in (basis, self.basis):
            return most
        if MULTIPATH in (basis, self.basis):
            return LARGEST_SLIP * self._meter.rate
        usual = self.kalman.tolerance(position, _waveform_error(self.coherence, NEAR))
        return min(max(6 * usual, 0.75), most)

    def learn(self, match: Match, error: float) -> None:
        self.kalman.update(match.position, match.lag, error)
        self.latest, self.error = match, error

    def check(self, span: Span) -> Fit:
        """Judge a span. If it gave a measurement, that is learnt and becomes `latest`."""
        if self.basis is WAVEFORM:
            return self._check_waveform(span)
        if self.basis is MULTIPATH:
            check = self._meter.check_waveform(span, self.alignment(span.start))
            fits = check.match.quality >= SURE_COHERENCE and self.off(check.match) < 2
            return LIKELY_FIT if fits or self._check_envelope(span, 1, SMEARED_FIT) else NO_FIT
        if match := self._check_envelope(span, 4 * ENVELOPE_ERROR):
            self.learn(match, ENVELOPE_ERROR * self._meter.rate)
        return LIKELY_FIT if match else NO_FIT

    def _check_waveform(self, span: Span) -> Fit:
        alignment = self.alignment(span.start)
        check = self._meter.check_waveform(span, alignment, VOWEL_SHARE * self._likeness)
        match, likeness, misfit = check.match, check.likeness, check.misfit
        self.may_be_spliced = misfit >= TRACE_MISFIT
        follows_a_pass, self._last_passed = self._last_passed, False
        self._shaky += 1
        if match.quality >= self.coherence / 2 and match.quality >= LEAST_COHERENCE:
            error = _waveform_error(match.quality, span.speech)
            off = self.off(match)
            near = off <= 0.5 or off <= 5 * self.kalman.tolerance(match.position, error)
            if near and (
                match.quality >= SURE_COHERENCE or self._check_envelope(span, least=SMEARED_FIT)
            ):
                self.learn(match, error)
                self.coherence += (match.quality - self.coherence) / 8
                if likeness > 0:
                    self._likeness += (likeness - self._likeness) / 8
                self._excused, self._passed = 0, self._passed + 1
                self._last_passed = match.quality >= STEADY_COHERENCE
                self._shaky = 0 if follows_a_pass and self._last_passed else self._shaky
                is_sure = check.at_end >= self.coherence / 3 and misfit < HOLD_MISFIT
                return SURE_FIT if is_sure else LIKELY_FIT
        # Codecs keep only the envelope of a fricative, which is no reason for a search.
        self._excused += 1
        excused = self._excused <= EXCUSED_SPANS and self._check_envelope(span)
        return LIKELY_FIT if excused else NO_FIT

    def _check_envelope(
        self, span: Span, within: float = 0.01, least: float = ENVELOPE_FIT
    ) -> Match | None:
        """Return the envelopes' match if it is good, and within so many seconds of the lag."""
        cell = self._meter.cell
        lag = round(self.kalman.at(span.start * cell) / cell)
        envelopes = self._meter.search_envelope([span], lag - NEAR, lag + NEAR)
        best = int(envelopes.correlation.argmax())
        middle = (span.start + span.stop) * cell / 2
        match = Match(float(envelopes.correlation[best]), envelopes.refined(best) * cell, middle)
        fits = match.quality >= least and self.off(match) <= within * self._meter.rate
        return match if fits else None


def _waveform_error(coherence: float, speech: int) -> float:
    """The standard error of a lag in samples, as found on codecs and noise."""
    return 0.003 + 2 * math.sqrt(1 - coherence**2) / (coherence * math.sqrt(speech + 1))
