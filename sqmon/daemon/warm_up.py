"""Compiles or loads the kernels, by scoring a few seconds of speech.

Run as a module, it fills the kernel cache for every measure, as an image build may want.
"""

import atexit
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from sqmon.audio.sound import Sound
from sqmon.cores import usable_cores
from sqmon.dsp.cells import measure_cells
from sqmon.measures.registry import SCORES, parse_keys
from sqmon.scoring.findings import blocks_of, examine
from sqmon.speech import SAMPLE_RATE, bundled_speech
from sqmon.stream.ingest.track import Track
from sqmon.stream.settings import MonitorSettings
from sqmon.wire import Role

SECONDS = 4
_COMPILE_MEASURES = f"""
import sys, sqmon
from sqmon.speech import bundled_speech
speech = bundled_speech()[:{SECONDS * SAMPLE_RATE}]
sqmon.score(speech, speech, {SAMPLE_RATE}, measures=sys.argv[1:], input=speech / 2, align=False)
"""


def warm_up(measures: Iterable[str]) -> None:
    """Slow measures are left out: they load in the process that runs them."""
    keys = tuple(key for key in measures if SCORES[key].inline) or ("snr",)
    if usable_cores() > 1 and _is_cache_empty():
        # Measures are half of the work, and Numba compiles on one core a process. If the other
        # process fails, they are compiled here after all.
        command = [sys.executable, "-P", "-c", _COMPILE_MEASURES, *keys]
        other = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        atexit.register(other.kill)
        _score_speech(("snr",))
        other.wait()
    _score_speech(keys)


def _is_cache_empty() -> bool:
    first_kernel: Any = measure_cells
    folder = first_kernel.stats.cache_path  # None if there can be no cache
    return folder is not None and not any(Path(folder).glob("*.nbc"))


def _score_speech(measures: tuple[str, ...]) -> None:
    reference = bundled_speech()[: SECONDS * SAMPLE_RATE]
    hiss = np.random.default_rng(0).normal(0, 0.005, len(reference)).astype(np.float32)
    stepped = np.insert(reference + hiss, len(reference) // 2, hiss[:640])
    Track.of(stepped, SAMPLE_RATE)  # writable arrays are another type than messages hold
    # A step takes the audio through the searches for a delay, the aligner's or else a measure's
    # own, a fast clock through that for a drift, and other speech through that for a speed.
    fast = np.delete(reference, np.s_[::100])
    for processed, max_delay in ((stepped, 1.0), (stepped, 0.0), (fast, 1.0), (stepped[::-1], 1.0)):
        audio: dict[Role, Any] = {Role.REFERENCE: reference, Role.PROCESSED: processed}
        audio[Role.INPUT] = ((reference + 2 * hiss) * 2**14).astype(np.int16)
        settings = MonitorSettings(step=SECONDS, measures=measures, max_delay=max_delay)
        examine(blocks_of({role: Sound(x, SAMPLE_RATE) for role, x in audio.items()}), settings)


if __name__ == "__main__":
    warm_up(parse_keys("all"))
