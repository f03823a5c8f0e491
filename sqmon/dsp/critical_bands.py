"""Frame spectra in the 25 critical bands that WSS and fwSegSNR share."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.framing import FrameGrid, Signal

# Centre and width in hertz. They are the same at every rate, so they end near 3.8 kHz.
# fmt: off
_BANDS = (
    (50, 70), (120, 70), (190, 70), (260, 70), (330, 70), (400, 70), (470, 70),
    (540, 77.3724), (617.372, 86.0056), (703.378, 95.3398), (798.717, 105.411),
    (904.128, 116.256), (1020.38, 127.914), (1148.30, 140.423), (1288.72, 153.823),
    (1442.54, 168.154), (1610.70, 183.457), (1794.16, 199.776), (1993.93, 217.153),
    (2211.08, 235.631), (2446.71, 255.255), (2701.97, 276.072), (2978.04, 298.126),
    (3276.17, 321.465), (3597.63, 346.136),
)
# fmt: on
BANDS = len(_BANDS)
_LEAST_WEIGHT = np.exp(-30 / 4.606)


class Spectra(NamedTuple):
    """Arrays of [side, band, frame], where side 0 is the reference."""

    powers: Float32Array
    shares: Float32Array  # of the summed magnitudes of all bins; 0 in a silent frame


def band_weights(rate: int, size: int) -> FloatArray:
    """Return each band's Gaussian weights for the bins below Nyquist of a `size`-point DFT."""
    centre, width = np.array(_BANDS).T[:, :, None]
    distance = (np.arange(size // 2) - np.floor(centre * size / rate)) / (width * size / rate)
    weights = 70 / width * np.exp(-11 * distance**2)
    return np.where(weights > _LEAST_WEIGHT, weights, 0.0)


_w = lru_cache(band_weights)


def analyse(
    reference: Signal, processed: Signal, grid: FrameGrid, frames: int, shares: bool
) -> Spectra:
    size = 1 << (2 * grid.length - 1).bit_length()
    both = np.stack([reference, processed])
    cut = np.lib.stride_tricks.sliding_window_view(both, grid.length, 1)[:, :: grid.hop][:, :frames]
    m = np.abs(scipy.fft.rfft((cut * grid.window).astype(np.float32), size)[..., :-1]).transpose(
        0, 2, 1
    )
    w = _w(grid.rate, size).astype(np.float32)
    return Spectra(w @ m**2, w @ m / np.maximum(m.sum(1, keepdims=True), 1e-30))
