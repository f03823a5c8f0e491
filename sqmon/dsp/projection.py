"""How much of a signal can be made by filtering other signals, from correlations alone."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.arrays import FloatArray
from sqmon.dsp.jit import kernel

# Added to the diagonal, as a share of it, so that band-limited or dependent sources still factor.
# The first moves a ratio of 80 dB by under 0.001 dB, and the rest are for when rounding beats it.
LOADINGS = (1e-13, 1e-11, 1e-9, 1e-7)
_BLOCK_LAGS = 8  # a block's length, in spans of all the lags
_BLOCKS_AT_ONCE = 8  # keeps the spectra in the processor's cache

Spectra = NDArray[np.complex128]


def correlations(
    signals: Sequence[NDArray[np.floating[Any]]], sources: int, lags: int
) -> tuple[FloatArray, FloatArray]:
    """Correlate the first `sources` signals with all of them, which have one length.

    Return r[i, j, k], the sum over n of signals[i][n] signals[j][n + k], and each signal's energy.
    Each block is correlated circularly, which needs no padding. What wraps round should have met
    the head of the next block, and short transforms of the edges put that right.
    """
    size, count = _BLOCK_LAGS * lags, len(signals)
    batch = _BLOCKS_AT_ONCE * size
    buffer = np.zeros((count, batch + size))
    blocks = buffer.reshape(count, -1, size)
    spectra = np.empty((count, _BLOCKS_AT_ONCE, size // 2 + 1), np.complex128)
    circular = np.zeros((sources, count, size // 2 + 1), np.complex128)
    wrapped = np.zeros((sources, count, lags + 1), np.complex128)
    edges = np.zeros((sources + count, _BLOCKS_AT_ONCE, 2 * lags))
    energies = np.zeros(count)
    for start in range(0, len(signals[0]), batch):
        for row, signal in zip(buffer, signals, strict=True):
            part = signal[start : start + batch + lags]
            row[: len(part)], row[len(part) : batch + lags] = part, 0
        energies += np.vecdot(buffer[:, :batch], buffer[:, :batch])
        np.fft.rfft(blocks[:, :-1], out=spectra)
        _add_cross_spectra(spectra[:sources], spectra, circular)
        edges[:sources, :, :lags] = blocks[:sources, :-1, -lags:]
        np.subtract(blocks[:, 1:, :lags], blocks[:, :-1, :lags], out=edges[sources:, :, :lags])
        of_edges = np.fft.rfft(edges)
        _add_cross_spectra(of_edges[:sources], of_edges[sources:], wrapped)
    return np.fft.irfft(circular)[..., :lags] + np.fft.irfft(wrapped)[..., lags:], energies


@kernel(fastmath={"contract"})
def _add_cross_spectra(firsts: Spectra, seconds: Spectra, totals: Spectra) -> None:
    """Add to totals[i, j] the sum over blocks of conj(firsts[i]) seconds[j]."""
    for i in range(len(firsts)):
        for j in range(len(seconds)):
            total = totals[i, j]
            for block in range(firsts.shape[1]):
                x, y = firsts[i, block], seconds[j, block]
                for k in range(len(total)):
                    total[k] += x[k].conjugate() * y[k]


def projected_energies(among: FloatArray, with_targets: FloatArray) -> FloatArray:
    """Return the energy of each target's least-squares fit by delayed copies of the sources.

    The arguments are `correlations` of the sources, none of them silent, with themselves and with
    the targets. For the normal equations T h = c, the energy is |L⁻¹c|² where T = LLᵀ.
    """
    sources = len(among)
    for loading in LOADINGS:
        at_lag_0 = among[:, :, 0] * (1 + loading * np.eye(sources))
        first_columns = _by_lag(among)
        first_columns[:, :sources] = at_lag_0
        forward = np.linalg.solve(np.linalg.cholesky(at_lag_0), first_columns)
        backward = forward.copy()
        backward[:, :sources] = 0
        whitened = _by_lag(with_targets)
        if _whiten(np.ascontiguousarray(forward), backward, whitened):
            energies: FloatArray = np.vecdot(whitened, whitened)
            return energies
    raise np.linalg.LinAlgError("the correlations are not those of real signals")


def _by_lag(values: FloatArray) -> FloatArray:
    """Lay r[i, j, k] out as row j, in the order of T's rows: by lag k, then by source i."""
    return values.transpose(1, 2, 0).copy().reshape(values.shape[1], -1)


@kernel(fastmath={"contract"})
def _whiten(forward: FloatArray, backward: FloatArray, targets: FloatArray) -> bool:
    """Replace each row c of `targets` by L⁻¹c, or return False if T is not positive definite.

    This is the generalised Schur algorithm (Kailath and Sayed, SIAM Review 37, 1995), which yields
    one column of L a step from the two generators of the block Toeplitz matrix T. Unlike Levinson's
    recursion, it is as accurate as Cholesky's method when T is nearly singular.
    """
    sources, size = forward.shape
    for step in range(size):
        lag, source = divmod(step, sources)
        # `forward` starts upper triangular and stays so. Reading a row from its start at every lag
        # stands for shifting it.
        column = forward[source, source : size - lag * sources]
        for other in range(1, sources):
            _rotate(backward[0, step:], backward[other, step:])
        rest = backward[0, step:]
        reflection = rest[0] / column[0]
        if not abs(reflection) < 1:
            return False
        shrink = math.sqrt((1 - reflection) * (1 + reflection))
        grow = 1 / shrink
        for n in range(len(column)):
            column[n] = (column[n] - reflection * rest[n]) * grow
            rest[n] = shrink * rest[n] - reflection * column[n]
        for target in range(len(targets)):
            remainder = targets[target, step:]
            weight = remainder[0] / column[0]
            for n in range(len(column)):
                remainder[n] -= weight * column[n]
            remainder[0] = weight
    return True


@kernel(fastmath={"contract"})
def _rotate(kept: FloatArray, cleared: FloatArray) -> None:
    """Apply the Givens rotation that zeroes the first element of `cleared`."""
    if cleared[0] != 0:
        length = math.hypot(kept[0], cleared[0])
        cosine, sine = kept[0] / length, cleared[0] / length
        for n in range(len(kept)):
            a, b = kept[n], cleared[n]
            kept[n] = cosine * a + sine * b
            cleared[n] = cosine * b - sine * a
