"""Scale-invariant signal-to-distortion ratio."""

from sqmon.measures.builtin._shared import ratio
from sqmon.measures.window import Window


def _score(window: Window) -> float:
    from sqmon.measures.algorithms.snr import EnergyTrack

    track = window.carried(EnergyTrack, EnergyTrack)
    return track.si_sdr(window.reference, window.processed, window.sample_rate, window.start)


MEASURE = ratio(key="si_sdr", title="SI-SDR", score=_score, order=110)
