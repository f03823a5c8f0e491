"""A reference that is not clean. It is advice, since the path is not at fault."""

from sqmon.dsp.cells import cells_in
from sqmon.stream.diagnosis.detector import Detector
from sqmon.wire import REFERENCE

LASTS = cells_in(1.5)  # of speech, since hold music looks like noise until it is known


class NoisyReference(Detector):
    meaning = (
        "the reference is noisy, so removing noise lowers the scores; "
        "send an enhancer's noisy signal in the input role"
    )
    harms = False
    _noisy, _since = False, 0

    def judge(self) -> bool:
        evidence = self.evidence
        if evidence.roles[0] is REFERENCE and evidence.is_lead_noisy(
            was=self.raised or self._noisy
        ):
            self._noisy = True
            return self.raised or evidence.speech - self._since >= LASTS
        self._noisy, self._since = False, evidence.speech
        return False
