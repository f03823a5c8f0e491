"""The bundled speech through real codecs and faults, at any rate and length."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from sqmon.demo import effects
from sqmon.dsp.arrays import FloatArray
from sqmon.dsp.resample import resample
from sqmon.speech import SAMPLE_RATE, bundled_speech

DELAYS = (0.06, 0.1, 0.04, 0.08)  # seconds; the "stepping" condition cycles through them
SECONDS_PER_DELAY = 5


def _stepping(speech: np.ndarray) -> np.ndarray:
    coded, now = effects.opus(speech, 24), np.arange(len(speech))
    delays = np.take(DELAYS, now // (SECONDS_PER_DELAY * SAMPLE_RATE), mode="wrap")
    return coded.take(now - np.rint(delays * SAMPLE_RATE).astype(int), mode="wrap")


CONDITIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "opus": lambda speech: effects.opus(speech, 24),
    "noisy": lambda speech: effects.opus(effects.add_noise(speech, 10), 24),
    "lossy": lambda speech: effects.lose_packets(effects.opus(speech, 6), 0.05),
    "stepping": _stepping,
    "g711": effects.narrow_band,
}


@lru_cache(maxsize=2)
def pair(
    seconds: float = 8, rate: int = SAMPLE_RATE, condition: str = "opus"
) -> tuple[FloatArray, FloatArray]:
    """Return a reference and its processed copy as a 16-bit file would give them, in float64.

    Beyond 24.7 s the speech repeats.
    """
    reference, processed = (np.resize(x, round(seconds * rate)) for x in _loop(rate, condition))
    return reference, processed


def two_talkers(seconds: float = 8, rate: int = SAMPLE_RATE) -> tuple[FloatArray, FloatArray]:
    """Return two sources as rows, and estimates in which each is coded and leaks into the other."""
    length = round(seconds * rate)
    references, coded = (
        np.stack([np.resize(x, length), np.resize(np.roll(x, len(x) // 2), length)])
        for x in _loop(rate, "opus")
    )
    return references, coded + 0.2 * coded[::-1]


@cache
def _loop(rate: int, condition: str) -> list[FloatArray]:
    speech = bundled_speech()
    sides = (resample(x, SAMPLE_RATE, rate) for x in (speech, CONDITIONS[condition](speech)))
    return [np.rint(x.astype(np.float64) * 32768).clip(-32768, 32767) / 32768 for x in sides]
