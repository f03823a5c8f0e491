"""Segmental signal-to-noise ratio."""

import math

from numpy.typing import ArrayLike

from sqmon.dsp.arrays import Float32Array, FloatArray, IntArray
from sqmon.dsp.framing import EPS, Signal, grid_25_ms
from sqmon.dsp.jit import REORDER, kernel
from sqmon.measures.algorithms.framewise import FrameBlock, FrameMeasure, Frames
from sqmon.measures.checks import check_pair

FLOOR_DB = -10.0
CEILING_DB = 35.0


def segsnr(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> float:
    """Return the segmental SNR in dB, from -10 to 35; higher is better.

    The signals are mono and aligned, with full scale at 1.0. The score is the mean over frames of
    25 ms, pauses included. Waveforms are compared, so a change of gain or polarity counts as noise.

    Source: Quackenbush, Barnwell and Clements, Objective Measures of Speech Quality, 1988.
    """
    return SEGSNR.score(check_pair(reference, processed, sample_rate))


def segsnr_frames(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> Frames:
    """Return the times and values of the frames that `segsnr` averages: -10 to 35 dB."""
    return SEGSNR.frames(check_pair(reference, processed, sample_rate))


def _fill(block: FrameBlock, values: Float32Array) -> None:
    _frame_snrs(block.reference, block.processed, block.grid.window, block.starts, values)


@kernel(fastmath=REORDER)
def _frame_snrs(
    reference: Signal, processed: Signal, window: FloatArray, starts: IntArray, values: Float32Array
) -> None:
    for frame in range(len(values)):
        clean, output = reference[starts[frame] :], processed[starts[frame] :]
        speech = noise = 0.0
        for n in range(len(window)):
            signal, error = window[n] * clean[n], window[n] * (clean[n] - output[n])
            speech, noise = speech + signal * signal, noise + error * error
        decibels = 10 * math.log10(speech / (noise + EPS) + EPS)
        values[frame] = min(max(decibels, FLOOR_DB), CEILING_DB)


SEGSNR = FrameMeasure("segSNR", _fill, grid=grid_25_ms)
SEGSNR_30_MS = FrameMeasure("segSNR", _fill)
