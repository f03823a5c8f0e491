"""Linear prediction of a pair's frames, in float64: single precision is useless for it.

Frames lie along the last axis of every array, so that loops over them vectorise.
"""

from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import FloatArray, IntArray
from sqmon.dsp.framing import EPS, FrameGrid, Signal
from sqmon.dsp.jit import REORDER, allocating_kernel, kernel

_LAGS_AT_ONCE = 8


class Prediction(NamedTuple):
    """The first axis of `filters` and `residuals` is the side: reference, then processed."""

    filters: FloatArray  # [side, k, frame]: the prediction-error filter (1, a_1 ... a_P)
    residuals: FloatArray  # [side, frame]: the energy that a side's own filter leaves of it
    excess: FloatArray  # [frame]: how much more the processed side's leaves of the reference


def predict(reference: Signal, processed: Signal, grid: FrameGrid, starts: IntArray) -> Prediction:
    """Fit filters of order 10 below 10 kHz, otherwise 16, to the frames at `starts`."""
    order, frames = 10 if grid.rate < 10000 else 16, len(starts)
    correlations = np.empty((2, order + 1, frames))
    prediction = Prediction(np.empty_like(correlations), np.empty((2, frames)), np.empty(frames))
    _autocorrelate(reference, processed, grid.window, starts, correlations)
    _fit(correlations, *prediction)
    return prediction


@kernel(fastmath=REORDER)
def _autocorrelate(
    reference: Signal,
    processed: Signal,
    window: FloatArray,
    starts: IntArray,
    correlations: FloatArray,
) -> None:
    """r[k] = sum of s[n] s[n + k], for each windowed frame s of a signal that is offset by EPS."""
    _, lags, frames = correlations.shape
    length = (len(window) + 15) // 16 * 16  # padding with zeros spares the loop a scalar tail
    padded = np.zeros(8 + length + lags + _LAGS_AT_ONCE)
    frame, earlier = padded[8:], padded[7:]
    for side in range(2):
        for m in range(frames):
            samples, energy = (processed if side else reference)[starts[m] :], 0.0
            for n in range(len(window)):
                sample = (samples[n] + EPS) * window[n]
                frame[n], energy = sample, energy + sample * sample
            correlations[side, 0, m] = energy
            for lag in range(1, lags, _LAGS_AT_ONCE):
                later = frame[lag:]
                r0 = r1 = r2 = r3 = r4 = r5 = r6 = r7 = 0.0
                for n in range(length):  # six samples give eight lags
                    a, b = earlier[n + 1], earlier[n]
                    w, x, y, z = later[n], later[n + 2], later[n + 4], later[n + 6]
                    r0, r1, r2, r3 = r0 + a * w, r1 + b * w, r2 + a * x, r3 + b * x
                    r4, r5, r6, r7 = r4 + a * y, r5 + b * y, r6 + a * z, r7 + b * z
                sums = (r0, r1, r2, r3, r4, r5, r6, r7)
                for k in range(min(_LAGS_AT_ONCE, lags - lag)):
                    correlations[side, lag + k, m] = sums[k]


@allocating_kernel
def row(array: FloatArray, index: int) -> FloatArray:
    """array[index], for loops that step backwards through rows.

    LLVM leaves an inner loop scalar if it sees the outer one descend. The remainder hides that.
    """
    chosen: FloatArray = array[index % len(array)]
    return chosen


@kernel
def _fit(
    correlations: FloatArray, filters: FloatArray, residuals: FloatArray, excess: FloatArray
) -> None:
    _, lags, frames = correlations.shape
    d, sums = np.empty((lags, frames)), np.empty(frames)
    for side in range(2):
        _levinson(correlations[side], filters[side], residuals[side], sums)
    # With d = a_y - a_x, a_y' R a_y = a_x' R a_x + d' R d. The last term cancels far less.
    r = correlations[0]
    for m in range(frames):
        excess[m] = 0.0
    for i in range(1, lags):
        for m in range(frames):
            d[i, m] = filters[1, i, m] - filters[0, i, m]
        for m in range(frames):
            sums[m] = 0.0
        for j in range(1, i):
            lagged = row(r, i - j)
            for m in range(frames):
                sums[m] += lagged[m] * d[j, m]
        for m in range(frames):
            excess[m] += d[i, m] * (r[0, m] * d[i, m] + 2 * sums[m])
    # Rounding can push the energies of a nearly singular frame, such as DC, below zero.
    for m in range(frames):
        excess[m] = max(excess[m], 0.0)
        for side in range(2):
            least = EPS * correlations[side, 0, m] + 1e-300
            residuals[side, m] = max(residuals[side, m], least)


@allocating_kernel
def _levinson(r: FloatArray, a: FloatArray, residual: FloatArray, reflection: FloatArray) -> None:
    """The Levinson-Durbin recursion, with no regularisation. `reflection` is scratch."""
    lags, frames = r.shape
    for m in range(frames):
        a[0, m] = 1.0
        residual[m] = r[0, m]
    for order in range(1, lags):
        for m in range(frames):
            reflection[m] = 0.0
        for k in range(order):
            lagged = row(r, order - k)
            for m in range(frames):
                reflection[m] -= a[k, m] * lagged[m]
        for m in range(frames):
            reflection[m] = reflection[m] / residual[m] if residual[m] != 0 else 0.0
            residual[m] *= 1 - reflection[m] * reflection[m]
            a[order, m] = reflection[m]
        for k in range(1, order // 2 + 1):
            low, high = row(a, k), row(a, order - k)
            for m in range(frames):
                low[m], high[m] = low[m] + reflection[m] * high[m], high[m] + reflection[m] * low[m]
