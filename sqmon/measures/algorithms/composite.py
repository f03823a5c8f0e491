"""The composite measures Csig, Cbak and Covl. PESQ is imported only when one is computed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from numpy.typing import ArrayLike

from sqmon.dsp.resample import resample
from sqmon.measures.algorithms.framewise import FrameMeasure, FrameTrack
from sqmon.measures.algorithms.llr import LLR_UNCAPPED
from sqmon.measures.algorithms.segsnr import SEGSNR_30_MS
from sqmon.measures.algorithms.wss import WSS
from sqmon.measures.checks import Pair, check_pair
from sqmon.measures.rates import PesqMode, default_pesq_mode

PARTS = (LLR_UNCAPPED, WSS, SEGSNR_30_MS)


class Composite(NamedTuple):
    """Predicted ratings, as MOS from 1 to 5."""

    csig: float  # distortion of the speech
    cbak: float  # intrusiveness of the background
    covl: float  # overall quality


def composite(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> Composite:
    """Return Csig, Cbak and Covl, each a MOS from 1 to 5; higher is better.

    The signals are mono and aligned, with full scale at 1.0. Rates other than 8 and 16 kHz are
    resampled to 16 kHz. The scores are regressions on PESQ, LLR, WSS and segSNR, fitted to
    listeners' ratings of enhanced speech. A wholly silent output gets 1.0.

    Source: Hu and Loizou, IEEE TASLP 16(1), 2008.
    """
    from sqmon.measures.algorithms.pesq import raw_score

    pair = check_pair(reference, processed, sample_rate)
    rate = 8000 if pair.rate == 8000 else 16000
    clean, output = (resample(signal, pair.rate, rate) for signal in pair[:2])
    pair = Pair(clean, output, rate)
    track = FrameTrack(PARTS, rate)
    track.advance(clean, output)
    return combine(pair, partial(raw_score, *pair), lambda part: track.pooled(part)[0])


def combine(
    pair: Pair, raw_pesq: Callable[[PesqMode], float], pooled: Callable[[FrameMeasure], float]
) -> Composite:
    """Apply the regressions to a pair at 8 or 16 kHz, given ways to get at their inputs."""
    from sqmon.measures.algorithms.pesq import mos_lqo

    mode = default_pesq_mode(pair.rate)
    raw = raw_pesq(mode)
    if not pair.processed.any():
        return Composite(1.0, 1.0, 1.0)
    quality = raw if mode == "nb" else mos_lqo(raw, mode)
    llr, wss, segsnr = map(pooled, PARTS)
    csig = 3.093 - 1.029 * llr + 0.603 * quality - 0.009 * wss
    cbak = 1.634 + 0.478 * quality - 0.007 * wss + 0.063 * segsnr
    covl = 1.594 + 0.805 * quality - 0.512 * llr - 0.007 * wss
    return Composite(*(min(max(value, 1.0), 5.0) for value in (csig, cbak, covl)))
