"""PESQ from end to end, and the maps from its raw score to MOS-LQO."""

import math
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.resample import resample
from sqmon.errors import NoSpeechError, ScoringError, TooShortError
from sqmon.measures.algorithms.pesq import tables
from sqmon.measures.algorithms.pesq.alignment import align
from sqmon.measures.algorithms.pesq.axis import CLEAN, DEGRADED, NO_DELAYS, SEGMENT, Axis
from sqmon.measures.algorithms.pesq.bad_intervals import Aligned
from sqmon.measures.algorithms.pesq.densities import (
    NOTHING_KEPT,
    delay_map,
    frame_densities,
    loud_frames,
)
from sqmon.measures.algorithms.pesq.disturbance import LOWEST_SCORE, score_densities
from sqmon.measures.algorithms.pesq.hearing import ear_for
from sqmon.measures.algorithms.pesq.listening import (
    NO_SPAN,
    band_energy,
    input_filter,
    level_frames,
    level_gain,
    level_meter,
    listen,
    normalise,
)
from sqmon.measures.checks import Signal, check_pair
from sqmon.measures.rates import PesqMode, default_pesq_mode

_RATES = (8000, 16000)
_MODES = get_args(PesqMode)
_LEAST_SECONDS = 0.25
# Longer signals are filtered twice, which takes half the memory of keeping a second copy.
_MOST_SAMPLES_COPIED = 2**20


def pesq(
    reference: ArrayLike,
    processed: ArrayLike,
    sample_rate: int,
    mode: PesqMode | None = None,
    raw: bool = False,
) -> float:
    """Return PESQ as MOS-LQO, from 1.0 to 4.55 (`nb`) or 4.64 (wide-band); higher is better.

    `mode` is `nb` (P.862.1), `wb` (P.862.2) or `wb_c2` (P.862.2 with Corrigendum 2). The default is
    `nb` at 8 kHz and `wb` otherwise. Rates other than 8 and 16 kHz are resampled to 16 kHz. With
    `raw`, the result is the score before the map to MOS-LQO, from -1.39 to 4.5.

    PESQ removes level and delay itself, and the signals may differ in length. A silent output
    gets the lowest score.

    Reference: ITU-T P.862 (2001), now withdrawn. Its owners require a licence for most uses.
    """
    clean, degraded, rate = check_pair(reference, processed, sample_rate, cut=False)
    mode = default_pesq_mode(rate) if mode is None else mode
    if rate not in _RATES:
        _require_length(clean, degraded, rate)
        clean, degraded, rate = resample(clean, rate, 16000), resample(degraded, rate, 16000), 16000
    score = raw_score(clean, degraded, rate, mode)
    return score if raw else mos_lqo(score, mode)


def mos_lqo(raw: float, mode: PesqMode) -> float:
    """Map a raw score to MOS-LQO. The lowest, which only a silent output gets, becomes 1.0."""
    if raw <= LOWEST_SCORE:
        return 1.0
    offset, slope = tables.NARROWBAND_MAP if mode == "nb" else tables.WIDEBAND_MAP
    return 0.999 + 4 / (1 + math.exp(offset - slope * raw))


def raw_score(
    reference: Signal,
    processed: Signal,
    rate: int,
    mode: PesqMode,
    aligned: bool = False,
    steady: bool = False,
) -> float:
    """Return the raw score of finite mono signals at 8 or 16 kHz.

    With `aligned`, the caller vouches that the reference has speech and that the delay is 0
    throughout, so neither is sought. `steady` departs from the standard: see `equalise`.
    """
    _require_mode(mode, rate)
    _require_length(reference, processed, rate)
    axis = Axis.of(len(reference), len(processed), rate)
    # One allocation, since the allocator keeps a block of this size for the next call.
    copies = 1 if aligned or axis.size > _MOST_SAMPLES_COPIED else 2
    memory = np.empty((copies, 2, axis.size), np.float32)
    heard = memory[0]

    audible = _listen(rate, mode, axis, (reference, processed), heard)
    segments = np.zeros(1, SEGMENT) if aligned else align(rate, axis, heard, memory[-1])
    if not audible[CLEAN] or len(segments) == 0:
        raise _no_speech()
    if not audible[DEGRADED]:
        return LOWEST_SCORE
    if copies == 1 and not aligned:
        _listen(rate, mode, axis, (reference, processed), heard)
    first, stop = loud_frames(axis, heard[CLEAN], NO_SPAN)
    if stop <= first:
        raise _no_speech()
    ear, delays = ear_for(rate, steady), delay_map(segments, axis.size // axis.block)
    pair = Aligned(axis, heard[CLEAN], heard[DEGRADED], delays)
    densities = (
        frame_densities(ear, axis, pair.clean, NO_DELAYS, stop, NOTHING_KEPT),
        frame_densities(ear, axis, pair.degraded, delays, stop, NOTHING_KEPT),
    )
    return score_densities(ear, axis, densities, (first, stop), segments, lambda _: pair)


def _listen(
    rate: int, mode: PesqMode, axis: Axis, signals: tuple[Signal, Signal], heard: Float32Array
) -> list[bool]:
    """Return whether each signal has any sound."""
    meter, audible = level_meter(rate), []
    for signal, row in zip(signals, heard, strict=True):
        samples = row[axis.guard : axis.guard + len(signal)]
        samples[:] = signal
        audible.append(normalise(samples))
        energy = band_energy(meter, samples, 0, 0, level_frames(meter, len(samples)))
        spans = (0, len(samples)), NO_SPAN
        listen(input_filter(rate, mode), axis, samples, level_gain(energy, axis), spans, row)
    return audible


def _require_mode(mode: PesqMode, rate: int) -> None:
    if mode not in _MODES:
        raise ScoringError(f"{mode!r} is not a PESQ mode. Use nb, wb or wb_c2.")
    if mode != "nb" and rate == 8000:
        raise ScoringError(f"PESQ mode {mode} needs wide-band audio. At 8 kHz, use mode nb.")


def _require_length(reference: Signal, processed: Signal, rate: int) -> None:
    least = math.ceil(_LEAST_SECONDS * rate)
    for name, signal in (("reference", reference), ("processed", processed)):
        if len(signal) < least:
            raise TooShortError(
                f"the audio is too short: the {name} signal has {len(signal)} samples, but PESQ "
                f"needs at least {least} ({_LEAST_SECONDS} s)."
            )


def _no_speech() -> NoSpeechError:
    return NoSpeechError(
        "the reference has too little speech for PESQ, which needs an utterance of at least "
        "0.2 s that the processed signal overlaps."
    )
