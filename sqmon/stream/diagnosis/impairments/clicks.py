"""Impulses that the source lacks, and breaks at the borders of blocks.

A break may be small beside the speech, but it comes back in step: the output's abruptness over the
source's then repeats at every multiple of the block's length.
"""

import numpy as np
import scipy.fft

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import cells_in
from sqmon.stream.align.pairing import Tick
from sqmon.stream.diagnosis.detector import Detector
from sqmon.stream.diagnosis.evidence import Evidence
from sqmon.stream.diagnosis.tally import Tally
from sqmon.stream.diagnosis.waveforms.blocks import Blocks
from sqmon.stream.diagnosis.waveforms.impulses import PER_CELL

SPAN = cells_in(10)
IMPULSES = (4, 2)
ENDS_OF_A_STRETCH = 3  # impulses that made-up or repeated speech accounts for

LAGS = slice(130, 400)  # milliseconds, for which no voice keeps its pitch
IN_STEP = (0.25, 0.18)  # of the variance
DEPTH = (0.25, 0.15)  # the variance that is in step, in natural logarithms of energy
FLOOR = 1e-3  # of the mean energy

OF_IMPULSES = ("noise",)
OF_BREAKS = ("dropouts", "level", "bypassed")  # an enhancer that starts each block afresh


class Clicks(Detector):
    meaning = "the output has clicks, or breaks at the borders of its blocks"
    explains: tuple[str, ...] = (*OF_IMPULSES, *OF_BREAKS)

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._blocks = Blocks(PER_CELL)
        self._impulses = Tally(SPAN)
        self._now = self._pending = 0
        self._had_gap = self._has_breaks = False

    def observe(self, tick: Tick) -> int:
        evidence = self.evidence
        self._now += tick.count
        found, meter = evidence.waveforms.found, evidence.waveforms.impulses
        # A gap's or a splice's edges are no clicks of their own, and may show a tick apart.
        gap = bool(evidence.new_dropouts or tick.splices or tick.fault)
        impulses = 0 if gap else self._pending
        impulses -= ENDS_OF_A_STRETCH * (found.made_up + found.repeats)
        self._impulses.add(self._now, impulses)
        self._pending, self._had_gap = 0 if gap or self._had_gap else meter.count, gap
        for edges in self._blocks.add(meter.edges, tick.speech):
            self._examine(edges)
        return 0

    def look_closer(self) -> bool:
        for edges in (passed := self._blocks.take_passed()):
            self._examine(edges)
        return bool(passed)

    def judge(self) -> bool:
        self.explains = Clicks.explains if self._has_breaks else OF_IMPULSES
        return self._has_breaks or self._impulses.total(self._now) >= self.limit(IMPULSES)

    def _examine(self, edges: Float32Array) -> None:
        edges += FLOOR * edges.sum(axis=1, keepdims=True) / edges.shape[1] + 1e-20
        logs = np.log(edges)
        logs[1] -= logs[0]
        spectra = np.abs(scipy.fft.rfft(logs[:, 2:] - logs[:, :-2], edges.shape[1]))
        newest = scipy.fft.irfft(spectra * spectra)[:, : LAGS.stop] / edges.shape[1]
        self._blocks.average(newest)
        source, added = self._blocks.mean
        lag = LAGS.start + int(added[LAGS].argmax())
        # A steady note, or a buzz that the path removes, is in step in the source.
        least = max(self.limit(IN_STEP) * added[0], self.limit(DEPTH), 2 * source[lag])
        self._has_breaks = bool(added[lag] > least)
        self._blocks.suspects = self._has_breaks or newest[1, lag] > IN_STEP[1] * newest[1, 0]
