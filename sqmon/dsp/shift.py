"""Reading a signal between its samples, to remove a fractional and drifting delay."""

import math

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.fir import BLOCK, apply_taps
from sqmon.dsp.jit import brief_summing_kernel, plain_int

TAPS, ROUGH_TAPS = 64, 16
MARGIN = TAPS // 2 + 1  # samples needed beyond the first and last position read
_PHASES = 128
# Samples share a filter while they drift by little or, so that runs stay long, by somewhat more.
_LONGEST_RUN, _RUN_ERROR = 800, 0.002
_SHORT_RUN, _SHORT_RUN_ERROR = 40, 0.02
_WHOLE = 0.002  # a smaller fraction is not worth a filter


def _sinc_filters(taps: int, shape: float) -> Float32Array:
    """Kaiser-windowed sincs for fractions 0 to 1."""
    distance = np.arange(1 - taps // 2, 1 + taps // 2) - np.linspace(0, 1, _PHASES + 1)[:, None]
    window = np.i0(shape * np.sqrt(1 - (2 * distance / taps) ** 2)) / np.i0(shape)
    return np.asarray(np.sinc(distance) * window, np.float32)


# Flat to 93% and to 80% of the Nyquist frequency. A rough reading will do to measure a lag.
FILTERS, ROUGH_FILTERS = _sinc_filters(TAPS, 7), _sinc_filters(ROUGH_TAPS, 5)


@brief_summing_kernel
def read_between(
    source: Float32Array,
    first: float,
    slope: float,
    gain: int,
    filters: Float32Array,
    out: Float32Array,
) -> None:
    """Set `out[n]` to `gain` times `source` at position `first + n * (1 + slope)`."""
    if not MARGIN <= first <= first + len(out) * (1 + slope) <= len(source) - MARGIN:
        raise IndexError("the positions to read are not inside the signal")
    taps, drift = np.empty(filters.shape[1], np.float32), abs(slope) + 1e-9
    length = max(int(min(_SHORT_RUN, _SHORT_RUN_ERROR / drift)), 1)
    length = max(int(min(_LONGEST_RUN, _RUN_ERROR / drift)) // BLOCK * BLOCK, length)
    for start in range(0, len(out), length):
        run = out[start : start + length]
        position = first + start + slope * (start + (len(run) - 1) / 2)
        whole = math.floor(position + _WHOLE)
        fraction = position - whole
        if fraction < _WHOLE:
            near = source[whole : whole + len(run)]
            for n in range(len(run)):
                run[n] = near[n] * np.float32(gain)
            continue
        phase = int(fraction * _PHASES)
        blend = np.float32(fraction * _PHASES - phase)
        below, above = filters[phase], filters[phase + 1]
        for k in range(len(taps)):
            taps[k] = (below[k] + blend * (above[k] - below[k])) * np.float32(gain)
        apply_taps(source[whole + 1 - len(taps) // 2 :], taps, plain_int(1), run)
