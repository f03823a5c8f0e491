"""Short-time objective intelligibility."""

import math

from numpy.typing import ArrayLike

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import inlined_kernel, inner_kernel, kernel
from sqmon.dsp.lanes.vector import Lanes, load, maximum, minimum, splat, sqrt, store, where_greater
from sqmon.measures.algorithms.envelopes import BANDS, SCORES_ROW, SEGMENT, Envelopes, EnvelopeTrack
from sqmon.measures.checks import check_pair

CLIP = 1 + 10**0.75  # bounds the signal-to-distortion ratio at -15 dB


def stoi(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> float:
    """Return STOI, a correlation that runs in practice from 0 to 1; higher is more intelligible.

    The signals are mono and aligned, with at least 0.41 s of speech. Third-octave envelopes up to
    4.3 kHz are compared over 384 ms, leaving out the reference's pauses. Gain does not count. A
    band in which the output is digitally silent counts 0, where the published listing gives 1.

    Source: Taal, Hendriks, Heusdens and Jensen, IEEE TASLP 19(7), 2011.
    """
    pair = check_pair(reference, processed, sample_rate)
    return stoi_of(EnvelopeTrack(pair.rate).advance(pair.reference, pair.processed))


def stoi_of(envelopes: Envelopes) -> float:
    segments = envelopes.segments
    return _summed_correlations(*envelopes, segments) / (BANDS * segments)


@inlined_kernel
def inverse_norm(squares: Lanes) -> Lanes:
    """1 / sqrt(squares), or 0 for a vector of zeros, which so correlates with nothing."""
    return where_greater(1e-37, squares, 0, 1 / sqrt(squares))


@inlined_kernel
def correlation(x: Lanes, y: Lanes, xx: Lanes, yy: Lanes, xy: Lanes, count: int) -> Lanes:
    """Pearson's correlation of `count` pairs, from their sums and sums of products."""
    scale = inverse_norm(xx - x * x / count) * inverse_norm(yy - y * y / count)
    return minimum(1, maximum(-1, (xy - x * y / count) * scale))


@kernel
def _summed_correlations(values: Float32Array, frames: int, segments: int) -> float:
    scores = values[SCORES_ROW * frames :]
    result = 0.0
    for segment in range(segments):
        if math.isnan(scores[segment]):
            store(scores, segment, _correlate_segments(values, frames, segment))
        result += scores[segment]
    return result


@inner_kernel
def _correlate_segments(values: Float32Array, frames: int, first: int) -> Lanes:
    """Scale each band of the output to the reference's norm, clip it and correlate the two."""
    correlations = splat(0)
    for band in range(BANDS):
        clean, output = band * frames + first, (BANDS + band) * frames + first
        xx = yy = splat(0)
        for n in range(SEGMENT):
            x, y = load(values, clean + n), load(values, output + n)
            xx, yy = xx + x * x, yy + y * y
        gain = sqrt(xx) * inverse_norm(yy)
        # Measuring from the first frame keeps a steady level from cancelling in the sums.
        x0 = load(values, clean)
        y0 = minimum(CLIP * x0, gain * load(values, output))
        sum_x = sum_y = xx = yy = xy = splat(0)
        for n in range(1, SEGMENT):
            x = load(values, clean + n)
            x, y = x - x0, minimum(CLIP * x, gain * load(values, output + n)) - y0
            sum_x, sum_y, xx, yy, xy = sum_x + x, sum_y + y, xx + x * x, yy + y * y, xy + x * y
        correlations += correlation(sum_x, sum_y, xx, yy, xy, SEGMENT)
    return correlations
