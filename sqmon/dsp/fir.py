"""A short filter, run along a signal."""

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import inlined_kernel, summing_kernel
from sqmon.dsp.lanes.vector import LANES, Lanes, broadcast, fma, load, splat, store

GROUP = 2 * LANES  # the taps come in whole groups
BLOCK = 8 * LANES  # outputs that are summed at once; fewer than so many cost several times as much


@inlined_kernel
def _add_taps(
    signal: Float32Array, at: int, early: Lanes, late: Lanes, sums: tuple[Lanes, ...]
) -> tuple[Lanes, ...]:
    """Reading is the limit, and two taps that lie LANES apart share most of it."""
    a, b, c, d = sums
    x, y = load(signal, at + LANES), load(signal, at + 2 * LANES)
    z = load(signal, at + 3 * LANES)
    return (
        fma(late, x, fma(early, load(signal, at), a)),
        fma(late, y, fma(early, x, b)),
        fma(late, z, fma(early, y, c)),
        fma(late, load(signal, at + 4 * LANES), fma(early, z, d)),
    )


@summing_kernel
def apply_taps(signal: Float32Array, taps: Float32Array, step: int, out: Float32Array) -> None:
    """Set `out[n]` to the sum of `taps[k] * signal[n + k]`. Only each `step`th tap may be set."""
    if len(out) < BLOCK:
        for n in range(len(out)):
            total = np.float32(0)
            for k in range(len(taps)):
                total += taps[k] * signal[np.uint64(n + k)]
            out[n] = total
        return
    for start in range(0, len(out), BLOCK):
        first, zero = min(start, len(out) - BLOCK), splat(0)
        low: tuple[Lanes, ...] = (zero, zero, zero, zero)
        high = low
        for group in range(0, len(taps), GROUP):
            for k in range(group, group + LANES, step):
                early, late = broadcast(taps, k), broadcast(taps, k + LANES)
                low = _add_taps(signal, first + k, early, late, low)
                high = _add_taps(signal, first + k + BLOCK // 2, early, late, high)
        for index, sums in enumerate(low + high):
            store(out, first + index * LANES, sums)
