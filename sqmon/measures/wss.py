"""Weighted spectral slope."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.critical_bands import BANDS
from sqmon.dsp.jit import kernel
from sqmon.measures.checks import check_pair
from sqmon.measures.framewise import FrameBlock, FrameMeasure, Frames


def wss(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> float:
    """Return the weighted spectral slope distance, from 0 with no upper bound; lower is better.

    The signals are mono and aligned, with full scale at 1.0. Slopes between 25 critical bands of
    30 ms frames are compared, with most weight near spectral peaks. The score is the mean of the
    best 95% of the frames. It has no unit; unrelated speech gives about 100 or more.

    Source: Klatt, ICASSP 1982, in the form of Hu and Loizou, IEEE TASLP 16(1), 2008.
    """
    return WSS.score(check_pair(reference, processed, sample_rate))


def wss_frames(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> Frames:
    """Return the times and values of the frames that `wss` pools, untrimmed: 0 and above."""
    return WSS.frames(check_pair(reference, processed, sample_rate))


def _fill(block: FrameBlock, values: Float32Array) -> None:
    _frame_distances(block.spectra().powers, values)


@kernel
def _frame_distances(powers: Float32Array, values: Float32Array) -> None:
    levels, peaks, weights = np.empty((2, BANDS)), np.empty(BANDS), np.empty((2, BANDS))
    for m in range(len(values)):
        for side in range(2):
            e, top = levels[side], -100.0
            for i in range(BANDS):
                e[i] = 10 * math.log10(max(powers[side, i, m], 1e-10))
                top = max(top, e[i])
            peak = e[BANDS - 2]
            for i in range(BANDS - 2, -1, -1):
                peak = peak if e[i + 1] > e[i] else e[i - 1]
                peaks[i] = peak
            peak = e[0]
            for i in range(BANDS - 1):
                rising = e[i + 1] > e[i]
                peak = e[i + 1] if rising else peak
                weights[side, i] = (
                    20 / (20 + top - e[i]) / (1 + (peaks[i] if rising else peak) - e[i])
                )
        total = weight = 0.0
        for i in range(BANDS - 1):
            v = weights[0, i] + weights[1, i]
            total += v * (levels[0, i + 1] - levels[0, i] - levels[1, i + 1] + levels[1, i]) ** 2
            weight += v
        values[m] = total / weight


WSS = FrameMeasure("WSS", _fill, trimmed=True)
