"""An output whose band ends well below its source's. It harms only if the band was once wider."""

from typing import Self

from sqmon.dsp.cells import cells_in
from sqmon.stream.align.pairing import Tick
from sqmon.stream.diagnosis.detector import Detector
from sqmon.wire import PROCESSED

BANDWIDTH_RATIO = (0.72, 0.85)
HIGHEST_HEARD = 20_000.0  # hertz
# Of speech. Only some sounds reach above the analysis rate, so a second or two may have none.
HIGH_FALL_LASTS = cells_in(1.2)


class BandLimited(Detector):
    meaning = "the output has lost its high frequencies"
    harms = False
    _noisy_lead = False
    _widest = _last = 0.0  # the band that the path has passed: at two reviews in a row, and at one
    _high_fall_since: int | None = None

    def inherit(self, earlier: Self) -> None:
        super().inherit(earlier)
        self._widest = earlier._widest

    def observe(self, tick: Tick) -> int:
        if tick.sent and self._high_fall_since is not None:
            self.evidence.excerpt.keep(tick, confirmed=self.raised)
        return 0

    def judge(self) -> bool:
        evidence = self.evidence
        widths = {role: signal.bandwidth_hertz or 0.0 for role, signal in evidence.signals.items()}
        output, source = widths.pop(PROCESSED), min(HIGHEST_HEARD, *widths.values())
        # Removing a noisy lead's hiss narrows the band, but not that of the speech.
        self._noisy_lead = evidence.is_source_noisy(was=self._noisy_lead)
        if self._noisy_lead or not (output and evidence.has_output):
            self._high_fall_since = None
            return False
        passed = min(evidence.bandwidth.proven_hertz[1], source)
        self._widest, self._last = max(self._widest, min(passed, self._last)), passed
        self.harms = output < BANDWIDTH_RATIO[self.harms] * min(source, self._widest)
        analysed = evidence.rate / 2
        if not self.harms or self._widest <= analysed:
            self._high_fall_since = None
        elif self._high_fall_since is None:
            self._high_fall_since = evidence.speech
        if output < self.limit(BANDWIDTH_RATIO) * min(source, analysed):
            return self.raised or evidence.floors.is_primed
        # Wide-band from the start is no loss worth a name.
        since = self._high_fall_since
        return since is not None and (self.raised or evidence.speech - since >= HIGH_FALL_LASTS)
