"""Compiles or loads the kernels, by scoring a few seconds of speech.

Run as a module, it fills the kernel cache for every measure, as an image build may want.
"""

from collections.abc import Iterable

import numpy as np

from sqmon.measures.table import parse_keys
from sqmon.speech import SAMPLE_RATE, bundled_speech
from sqmon.stream.settings import MonitorSettings
from sqmon.stream.whole import replay
from sqmon.wire import Role

SECONDS = 4


def warm_up(measures: Iterable[str]) -> None:
    reference = bundled_speech()[: SECONDS * SAMPLE_RATE]
    hiss = np.random.default_rng(0).normal(0, 0.005, len(reference)).astype(np.float32)
    # A step in delay takes the audio through the wide search as well.
    processed = np.insert(reference + hiss, len(reference) // 2, hiss[:640])
    roles = {Role.REFERENCE: reference, Role.PROCESSED: processed, Role.INPUT: reference + 2 * hiss}
    settings = MonitorSettings(step=SECONDS, measures=tuple(measures))
    for _ in replay({role: (audio, SAMPLE_RATE) for role, audio in roles.items()}, settings):
        pass


if __name__ == "__main__":
    warm_up(parse_keys("all"))
