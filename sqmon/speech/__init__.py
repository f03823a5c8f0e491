"""The bundled public-domain speech (see CREDIT.md), for the demo, probes and warm-up."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

SAMPLE_RATE = 16000
FILES = tuple(sorted(Path(__file__).parent.glob("*.flac")))


def bundled_speech() -> NDArray[np.float32]:
    """Return 24.7 s of one reader at 16 kHz, with full scale at 1.0."""
    return np.concatenate([soundfile.read(path, dtype="float32")[0] for path in FILES])
