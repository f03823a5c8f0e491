"""Noise that the path adds under the speech.

A room and a vocoder fill the lulls as well, but with the speech before them. Noise is steady, or
still there when any room would have died away.
"""

from collections import deque

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.cells import CELLS_PER_SECOND, POWER, PRESENT, cells_in
from sqmon.dsp.jit import in_place_kernel
from sqmon.stream.align.pairing import Tick
from sqmon.stream.diagnosis.detector import Detector
from sqmon.stream.diagnosis.evidence import Evidence, decibels, speech_power

SNR_DB = (28.0, 31.0)
FLOOR_RISE_DB = (5.0, 2.0)
LINGERS = cells_in(3)  # of speech, since some stretches have no lull deep enough to show it
CONFIRM = cells_in(1.5)  # of speech, in which an echo shows itself

ROOM_SECONDS = 1.2  # in which the longest reverberation dies by 60 dB
OVER_ROOM, OVER_ROOM_TICKS = 3.0, 2
LULL = cells_in(0.05)
TICKS, ALIKE_TICKS, ALIKE = 20, 6, 1.6

_DECAY = 10 ** (-6 / ROOM_SECONDS / CELLS_PER_SECOND)


class Noise(Detector):
    meaning = "the path adds noise"

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._until = self._absent_at = 0
        self._room = np.zeros(1)
        self._lulls: deque[tuple[float, float, float]] = deque(maxlen=TICKS)

    def observe(self, tick: Tick) -> int:
        self._lulls.append(_find_lulls(tick.cells, self._room))
        return 0

    def judge(self) -> bool:
        evidence = self.evidence
        if not evidence.has_output:
            return False
        snr_db = decibels(speech_power(evidence.lead), float(evidence.floors.in_talk[-1]))
        source_snr_db = decibels(speech_power(evidence.source), evidence.source.lull)
        if not (snr_db < self.limit(SNR_DB) and source_snr_db - snr_db > self.limit(FLOOR_RISE_DB)):
            self._absent_at = evidence.speech
        elif self.raised or (evidence.speech - self._absent_at >= CONFIRM and self._is_no_tail()):
            self._until = evidence.speech + LINGERS
        return evidence.speech < self._until

    def _is_no_tail(self) -> bool:
        output, lead = self.evidence.output, self.evidence.lead
        # In a long pause, an output may be silent although it is noisy in talk.
        gain = speech_power(output) / speech_power(lead)
        powers = sorted(
            max(power - gain * direct, power / 2)
            for power, direct, _ in self._lulls
            if power > output.lull / 100
        )
        if (
            len(powers) >= ALIKE_TICKS
            and output.lull / 3 < powers[ALIKE_TICKS - 1] < ALIKE * powers[0]
        ):
            return True
        ticks = sum(
            power > max(OVER_ROOM * gain * ringing, output.lull / 2)
            for power, _, ringing in self._lulls
            if power < np.inf
        )
        return ticks >= OVER_ROOM_TICKS


@in_place_kernel
def _find_lulls(cells: Float32Array, room: FloatArray) -> tuple[float, float, float]:
    """Return the powers in the output's quietest lull: its own, the lead's, and that in a room."""
    quietest = np.inf, 0.0, 0.0
    power = direct = ringing = 0.0
    run = 0
    for index in range(cells.shape[1]):
        room[0] = _DECAY * room[0] + (1 - _DECAY) * cells[0, index, POWER] + 1e-30
        power, direct = power + cells[1, index, POWER], direct + cells[0, index, POWER]
        ringing, run = ringing + room[0], run + 1
        whole = cells[0, index, PRESENT] and cells[1, index, PRESENT]
        if whole and run == LULL and power < quietest[0] * LULL:
            quietest = power / LULL, direct / LULL, (direct + ringing) / LULL
        if run == LULL or not whole:
            power, direct, ringing, run = 0.0, 0.0, 0.0, 0
    return quietest
