"""Frequency-weighted segmental signal-to-noise ratio."""

import math

from numpy.typing import ArrayLike

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.critical_bands import BANDS
from sqmon.dsp.framing import EPS
from sqmon.dsp.jit import kernel
from sqmon.measures.checks import check_pair
from sqmon.measures.framewise import FrameBlock, FrameMeasure, Frames
from sqmon.measures.segsnr import CEILING_DB, FLOOR_DB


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
    return FWSEGSNR.frames(check_pair(reference, processed, sample_rate))


def _fill(block: FrameBlock, values: Float32Array) -> None:
    _frame_snrs(block.spectra().shares, values)


@kernel
def _frame_snrs(shares: Float32Array, values: Float32Array) -> None:
    for m in range(len(values)):
        total = weights = alive = 0.0
        for band in range(BANDS):
            clean, output = shares[0, band, m], shares[1, band, m]
            weight = clean**0.2
            total += weight * 10 * math.log10(clean**2 / max((clean - output) ** 2, EPS))
            weights += weight
            alive += output
        values[m] = (
            min(max(total / weights, FLOOR_DB), CEILING_DB) if alive and weights else FLOOR_DB
        )


FWSEGSNR = FrameMeasure("fwSegSNR", _fill, needs_shares=True)
