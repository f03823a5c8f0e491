"""What the daemon's benchmarks send: each kind of stream, as rows of reference and output."""

from functools import cache

import numpy as np
import soundfile

from benchmarks import material
from tests.support import SHARED

LOOP_SECONDS = 24
BLOCK, PAUSE_BLOCKS = 320, 30  # samples in a message, and messages in a long pause
CALLS = ("clean", "dtx", "swing", "loss5")


def coded(rate: int = 16000, condition: str = "opus") -> list[np.ndarray]:
    """The bundled speech through a codec."""
    return [(np.stack(material.pair(LOOP_SECONDS, rate, condition)) * 32768).astype("<i2")]


def real_calls() -> list[np.ndarray]:
    """Through Chromium's jitter buffer, at 16 kHz."""
    return [_read("calls", "reference", name) for name in CALLS]


def enhancer() -> list[np.ndarray]:
    """Clean speech, RNNoise's output, and its noisy input, at 16 kHz."""
    return [_read("enhancers", "clean", "rnnoise_fan", "input_fan")]


@cache
def _read(folder: str, *names: str) -> np.ndarray:
    paths = [SHARED / folder / f"{name}.flac" for name in names]
    if not all(path.exists() for path in paths):
        raise SystemExit(f"This needs the recordings of {SHARED / folder}. Set SQMON_SHARED.")
    rows = [soundfile.read(path, dtype="int16")[0] for path in paths]
    rows = np.stack([row[: min(map(len, rows))] for row in rows])
    return rows[:, : _end_of_last_pause(rows[0])]


def _end_of_last_pause(speech: np.ndarray) -> int:
    """They are sent in a loop. A seam in speech would cut off what the path still holds."""
    blocks = speech[: len(speech) // BLOCK * BLOCK].reshape(-1, BLOCK).std(axis=1)
    quiet = np.convolve(blocks < blocks.max() / 100, np.ones(PAUSE_BLOCKS), "valid") == PAUSE_BLOCKS
    return (int(np.flatnonzero(quiet)[-1]) + PAUSE_BLOCKS) * BLOCK
