"""Stretches of speech with a dead output, or too much speech that an enhancer removes."""

import math

from sqmon.dsp.cells import cells_in
from sqmon.stream.align.pairing import Tick
from sqmon.stream.diagnosis.detector import Detector
from sqmon.stream.diagnosis.evidence import decibels
from sqmon.stream.status import MUTED

DEAD_CELLS = (cells_in(0.04), cells_in(0.005))
CUT_CELLS = (cells_in(0.06), cells_in(0.02))
LOST_SHARE = (0.08, 0.04)
# In noise as loud as the speech, some of what is heard as speech is rightly removed.
BURIED_SNR_DB, LOST_SHARE_IF_BURIED = 6.0, (0.11, 0.05)


class Dropouts(Detector):
    meaning = "parts of the speech are missing from the output"

    def observe(self, tick: Tick) -> int:
        if tick.fault and tick.fault is not MUTED:
            return 0
        dropouts = self.evidence.new_dropouts
        return max(dropouts, self.evidence.new_losses) if self.raised else dropouts

    def judge(self) -> bool:
        if self.evidence.is_enhancer:
            enhanced = self.evidence.enhancement
            cut = enhanced.cut_cells >= self.limit(CUT_CELLS)
            if math.isnan(enhanced.lost_share):  # too soon after a fault to say that it is over
                return cut or self.raised
            buried = decibels(enhanced.speech_in, enhanced.noise_in) < BURIED_SNR_DB
            most = self.limit(LOST_SHARE_IF_BURIED if buried else LOST_SHARE)
            return cut or enhanced.lost_share >= most
        return self.evidence.levels.dropout_cells >= self.limit(DEAD_CELLS)
