"""PESQ, as MOS-LQO."""

import math
from typing import TYPE_CHECKING

from sqmon.measures.measure import Measure
from sqmon.measures.rates import PesqMode
from sqmon.measures.window import Window

if TYPE_CHECKING:
    from sqmon.measures.algorithms.pesq import PesqTrack

SUDDEN_DROP = 0.5  # MOS
SAME_SCORE = 0.005  # raw, with and without the search for delays


def raw_score(window: Window, mode: PesqMode) -> float:
    """Score a sudden drop in a live window again, steadily, and forget it if it is not there.

    One frame that tips over a threshold of PESQ's frequency compensation, on one side only, can
    cost a healthy window three points. Where a window starts is arbitrary too.
    """
    import sqmon.measures.algorithms.pesq as pesq

    reference, processed, rate = window.reference, window.processed, window.sample_rate
    aligned = window.aligned or window.history.get((_clear_doubt, mode)) == window.exact_from
    raw = _slide(window, mode) if aligned else math.nan
    if math.isnan(raw):
        raw = pesq.raw_score(reference, processed, rate, mode, aligned)
        if not aligned:
            _clear_doubt(window, mode, raw)
    if window.may_move:
        first = mos = pesq.mos_lqo(raw, mode)
        if first <= window.history.get((MEASURE, mode), MEASURE.best) - SUDDEN_DROP:
            later = slice(rate // 100, None)
            again = pesq.raw_score(
                reference[later], processed[later], rate, mode, aligned, steady=True
            )
            if (second := pesq.mos_lqo(again, mode)) > first + SUDDEN_DROP:
                raw, mos = again, second
        window.history[MEASURE, mode] = mos
    return raw


def _clear_doubt(window: Window, mode: PesqMode, searched: float) -> None:
    """Spare later windows the search, if it has changed nothing in one that held all of a doubt.

    The aligner doubts speech that noise or an enhancer has buried, though its delay is the same.
    """
    is_over = window.exact_from < window.start + len(window.reference)
    if is_over and abs(_slide(window, mode) - searched) <= SAME_SCORE:
        window.history[_clear_doubt, mode] = window.exact_from


def _slide(window: Window, mode: PesqMode) -> float:
    """Score at no delay, with what earlier windows have left. NaN if that cannot be done."""
    if not window.start:  # until then, each window is longer than the last
        return math.nan
    name = _slide, mode
    track: PesqTrack | None = window.history.get(name)
    if track is None:
        from sqmon.measures.algorithms import pesq

        track = window.history[name] = pesq.PesqTrack(window.sample_rate, mode)
    if name not in window.on_reference:
        window.on_reference[name] = track.reference.hear(window.reference, window.start)
    return track.score_against(window.on_reference[name], window.processed, window.start)


def _score(window: Window) -> float:
    import sqmon.measures.algorithms.pesq as pesq

    mode = window.mode
    return pesq.mos_lqo(window.shared(raw_score, mode), mode)


MEASURE: Measure = Measure(
    "pesq",
    "PESQ",
    "MOS",
    1,
    4.65,
    _score,
    least_window=4,
    floor=2,
    mode_floors={"wb_c2": 2.5},
    drop=0.5,
    trust=100,
    order=10,
    default=True,
    inline=True,
    longest_whole=60,  # it is made for a sentence or two
    takes_unequal=True,
    needs_waveform=True,
    licensed=True,
)
