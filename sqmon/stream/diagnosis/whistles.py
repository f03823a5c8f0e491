"""Finds tones in the output's spectrum that its source does not have."""

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import in_place_kernel, inlined_kernel
from sqmon.dsp.lanes.vector import Lanes, greater_bits, largest, load, maximum, splat, where_greater
from sqmon.stream.diagnosis.spectra import BIN_HERTZ, FRAMES, Spectra

BINS = (int(320 / BIN_HERTZ), int(17_000 / BIN_HERTZ))  # above hum, and below what few can hear
PROMINENCE = 10**1.2  # over the bins on either side
SIDE = 4  # bins to those: just beyond the window's main lobe
# Static that lies above wide-band alone shows nowhere else, so it counts as a gliding tone.
SHRILL_FROM, SHRILL_OVER_REST, SHRILL_LEVEL = int(8000 / BIN_HERTZ), 5.0, 10**1.8
MEMORY_TICKS = 12
HOLD_PER_TICK = 10**-0.125  # 5 dB a second

# How closely the source is known to line up with the output.
BY_FRAME, BY_TICK, UNKNOWN = range(3)
_SHARE, _HELD = range(2)


class WhistleMeter:
    """Shares of the last few seconds: with such a tone at one pitch, and with one at any pitch."""

    def __init__(self, spectra: Spectra) -> None:
        self.steady = self.gliding = 0.0
        self._spectra = spectra
        self._bins = np.zeros((2, BINS[1] + 2), np.float32)

    def observe(self, loud: float, allowed_gain: float, timing: int) -> None:
        """A tone counts if it is `loud`, and over its source by more than `allowed_gain`."""
        power = self._spectra.power
        self.steady, share = _find_tones(power, loud, allowed_gain, timing, self._bins)
        self.gliding += (share - self.gliding) / MEMORY_TICKS


@inlined_kernel
def _source(power: Float32Array, k: int) -> Lanes:
    """The louder of the lead and the input."""
    return maximum(load(power[0], k * FRAMES), load(power[2 * (len(power) > 2)], k * FRAMES))


@inlined_kernel
def _share_of(frames: int) -> float:
    count = 0
    while frames:
        count, frames = count + 1, frames & (frames - 1)
    return count / FRAMES


@in_place_kernel
def _find_tones(
    power: Float32Array, loud: float, allowed_gain: float, timing: int, bins: Float32Array
) -> tuple[float, float]:
    """Return the largest recent share of any bin, and the share of this tick with any tone."""
    output, top = power[1], power.shape[1] - 1
    steady, anywhere = 0.0, 0
    low = high = splat(0)
    for k in range(BINS[0], min(BINS[1], top)):
        source = maximum(maximum(_source(power, k - 1), _source(power, k)), _source(power, k + 1))
        strongest = largest(source)
        bins[_HELD, k] = max(bins[_HELD, k] * HOLD_PER_TICK, strongest, 1e-20)
        if timing != BY_FRAME:
            source = splat(strongest if timing == BY_TICK else bins[_HELD, k])
        below = load(output, (k - SIDE) * FRAMES) + load(output, (k - SIDE - 1) * FRAMES)
        above = load(output, min(k + SIDE, top) * FRAMES)
        above += load(output, min(k + SIDE + 1, top) * FRAMES)
        if k + SIDE > top:
            above = below
        least = maximum(maximum(below, above) * (PROMINENCE / 2), source * allowed_gain)
        ours = load(output, k * FRAMES)
        frames = greater_bits(ours, maximum(least, loud))
        anywhere |= frames
        alien = where_greater(ours, source * allowed_gain, ours, 0)
        if k < SHRILL_FROM:
            low += alien
        else:
            high += alien
        bins[_SHARE, k] += (_share_of(frames) + 1e-9 - bins[_SHARE, k]) / MEMORY_TICKS
        steady = max(steady, bins[_SHARE, k])
    anywhere |= greater_bits(high, maximum(low * SHRILL_OVER_REST, loud * SHRILL_LEVEL))
    return steady, _share_of(anywhere)
