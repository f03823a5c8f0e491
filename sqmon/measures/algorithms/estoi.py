"""Extended short-time objective intelligibility."""

import numpy as np
from numpy.typing import ArrayLike

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import kernel
from sqmon.dsp.lanes.vector import LANES, lane, load, splat, store
from sqmon.measures.algorithms.envelopes import BANDS, SEGMENT, Envelopes, EnvelopeTrack
from sqmon.measures.algorithms.stoi import correlation, inverse_norm
from sqmon.measures.checks import check_pair

_ROW = SEGMENT * LANES


def estoi(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> float:
    """Return ESTOI, a correlation that runs in practice from 0 to 1; higher is more intelligible.

    The signals are mono and aligned, with at least 0.41 s of speech. It compares STOI's envelopes
    across bands as well as time, which suits noise that fluctuates. Gain does not count. A stretch
    in which the output is digitally silent counts 0.

    Source: Jensen and Taal, IEEE/ACM TASLP 24(11), 2016.
    """
    pair = check_pair(reference, processed, sample_rate)
    return estoi_of(EnvelopeTrack(pair.rate).advance(pair.reference, pair.processed))


def estoi_of(envelopes: Envelopes) -> float:
    return _summed_correlations(*envelopes, envelopes.segments) / (SEGMENT * envelopes.segments)


@kernel
def _summed_correlations(values: Float32Array, frames: int, segments: int) -> float:
    """Give each band of a segment zero mean and unit norm, then correlate each frame's bands."""
    rows = np.empty(2 * BANDS * _ROW, np.float32)
    result = 0.0
    for first in range(0, segments, LANES):
        for row in range(2 * BANDS):
            place = row * frames + first
            # Measuring from the first frame makes a steady band exactly zero.
            origin, mean, squares = load(values, place), splat(0), splat(0)
            for n in range(1, SEGMENT):
                x = load(values, place + n) - origin
                mean, squares = mean + x, squares + x * x
            scale = inverse_norm(squares - mean * mean / SEGMENT)
            mean = origin + mean / SEGMENT
            for n in range(SEGMENT):
                store(rows, row * _ROW + n * LANES, (load(values, place + n) - mean) * scale)
        correlations = splat(0)
        for clean in range(0, _ROW, LANES):
            output = clean + BANDS * _ROW
            x0, y0 = load(rows, clean), load(rows, output)
            sum_x = sum_y = xx = yy = xy = splat(0)
            for band in range(1, BANDS):
                x, y = load(rows, clean + band * _ROW) - x0, load(rows, output + band * _ROW) - y0
                sum_x, sum_y, xx, yy, xy = sum_x + x, sum_y + y, xx + x * x, yy + y * y, xy + x * y
            correlations += correlation(sum_x, sum_y, xx, yy, xy, BANDS)
        for index in range(min(LANES, segments - first)):
            result += lane(correlations, index)
    return result
