"""Speech pairs and measure look-up for the tests of the frame measures and STOI."""

from functools import cache

import numpy as np

import sqmon
from sqmon.dsp.resample import resample
from sqmon.speech import SAMPLE_RATE, bundled_speech
from tests.measures.definitions import FRAME_KEYS

KEYS = (*FRAME_KEYS, "stoi", "estoi")


@cache
def _speech(rate):
    return resample(bundled_speech(), SAMPLE_RATE, rate)


def noisy_pair(seconds, rate=16000, noise=0.005, begin=0.3, seed=0):
    """Return speech with a 16-bit noise floor, and a quieter, noisy copy, in float32."""
    speech = _speech(rate)[round(begin * rate) :][: round(seconds * rate)]
    hiss = np.random.default_rng(seed).standard_normal((2, len(speech)), np.float32)
    return speech + 3e-5 * hiss[0], 0.9 * speech + noise * hiss[1]


def score(key, reference, processed, rate=16000):
    return getattr(sqmon, key)(reference, processed, rate)


def frames(key, reference, processed, rate=16000):
    return getattr(sqmon, f"{key}_frames")(reference, processed, rate)
