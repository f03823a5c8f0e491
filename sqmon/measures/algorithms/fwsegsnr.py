"""Frequency-weighted segmental signal-to-noise ratio."""

import numpy as np
from numpy.typing import ArrayLike

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.critical_bands import BANDS, precise_shares
from sqmon.dsp.framing import EPS
from sqmon.dsp.jit import kernel
from sqmon.dsp.lanes.functions import DECIBELS_PER_OCTAVE, exp2, log2, store_within
from sqmon.dsp.lanes.vector import LANES, load, maximum, minimum, splat, where_greater
from sqmon.measures.algorithms.framewise import FrameBlock, FrameMeasure, Frames
from sqmon.measures.algorithms.segsnr import CEILING_DB, FLOOR_DB
from sqmon.measures.checks import check_pair

_LEAST_SHARE = 1e-30  # keeps logarithms finite


def fwsegsnr(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> float:
    """Return the frequency-weighted segmental SNR in dB, from -10 to 35; higher is better.

    The signals are mono and aligned. Magnitudes in 25 critical bands of 30 ms frames are compared,
    so gain and phase do not count. A frame in which either side is digitally silent counts -10,
    where the published listing gives a silent output 35.

    Source: Hu and Loizou, IEEE TASLP 16(1), 2008.
    """
    return FWSEGSNR.score(check_pair(reference, processed, sample_rate))


def fwsegsnr_frames(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> Frames:
    """Return the times and values of the frames that `fwsegsnr` averages: -10 to 35 dB."""
    return _PRECISE.frames(check_pair(reference, processed, sample_rate))


def _fill(block: FrameBlock, values: Float32Array) -> None:
    clean, output = block.spectra().shares
    _frame_snrs(clean, clean - output, values)


def _fill_precisely(block: FrameBlock, values: Float32Array) -> None:
    """Where a band's two sides nearly cancel, float32 spectra can put a frame 0.01 dB out.

    That is lost in a mean, but not on someone who reads single frames.
    """
    clean, output = (
        np.pad(precise_shares(side, block.grid, block.starts), ((0, 0), (0, -len(values) % LANES)))
        for side in (block.reference, block.processed)
    )
    _frame_snrs(clean.astype(np.float32), (clean - output).astype(np.float32), values)


@kernel(nogil=False)
def _frame_snrs(shares: Float32Array, errors: Float32Array, values: Float32Array) -> None:
    """The mean over bands of dB(X^2 / (X - Y)^2), weighted by X^0.2, from X and X - Y."""
    for first in range(0, len(values), LANES):
        weighted = weights = clean_sum = output_sum = splat(0)
        for band in range(BANDS):
            place = band * shares.shape[1] + first
            share, error = load(shares, place), load(errors, place)
            octaves = log2(maximum(_LEAST_SHARE, share))
            weight = exp2(0.2 * octaves)
            weighted += weight * (2 * octaves - log2(maximum(EPS, error * error)))
            weights += weight
            clean_sum, output_sum = clean_sum + share, output_sum + (share - error)
        snr = minimum(CEILING_DB, maximum(FLOOR_DB, DECIBELS_PER_OCTAVE * weighted / weights))
        lesser_sum = minimum(clean_sum, output_sum)
        store_within(values, first, where_greater(_LEAST_SHARE, lesser_sum, FLOOR_DB, snr))


FWSEGSNR = FrameMeasure("fwSegSNR", _fill, needs_shares=True)
_PRECISE = FrameMeasure("fwSegSNR", _fill_precisely)
