"""Filter one long signal in place, spread over the lanes."""

import math
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import allocating_kernel, inlined_kernel, inner_kernel, plain_int
from sqmon.dsp.lanes.fft import FftPlan, read_bins, run_passes, write_bins
from sqmon.dsp.lanes.vector import (
    LANES,
    TILE,
    Lanes,
    absolute,
    broadcast,
    fma,
    gather,
    load,
    scatter,
    spaced_starts,
    splat,
    store,
    where_greater,
)

Four = tuple[Lanes, Lanes, Lanes, Lanes]

_ROWS = 64  # samples of each lane that go through all sections before the next are read
_FORGOTTEN = 1e-9  # what is left of the unknown state at the start of a stretch, after the run-in
# Silence would decay into denormal numbers, which are slow. The offset holds each recursion above
# them, and what remains of it is then removed. Both suit signals on the scale of 16-bit PCM.
_OFFSET, _SILENCE = 1e-18, 1e-9


class Cascade(NamedTuple):
    """An odd number of biquads (b1, b2, -a1, -a2), with the product of their b0 as `gain`."""

    sections: Float32Array
    gain: float
    run_in: int


def cascade(biquads: np.ndarray) -> Cascade:
    """Prepare stable biquads, given as rows (b0, b1, b2, a1, a2)."""
    # Numerators and denominators may pair up in any way, so those that are 1 are left out.
    parts = [part[part.any(axis=1)] for part in (biquads[:, 1:3] / biquads[:, :1], -biquads[:, 3:])]
    count = max(map(len, parts)) // 2 * 2 + 1
    sections = np.hstack([np.pad(part, ((0, count - len(part)), (0, 0))) for part in parts])
    a1, a2 = biquads[:, 3], biquads[:, 4]
    radius = np.max(np.abs(np.abs(a1) + np.sqrt(a1 * a1 - 4 * a2 + 0j))) / 2
    run_in = math.ceil(math.log(_FORGOTTEN, radius) / _ROWS) * _ROWS
    return Cascade(sections.astype(np.float32), float(np.prod(biquads[:, 0])), run_in)


@inlined_kernel
def _section(sections: Float32Array, index: int) -> Four:
    b1, b2 = broadcast(sections, 4 * index), broadcast(sections, 4 * index + 1)
    return b1, b2, broadcast(sections, 4 * index + 2), broadcast(sections, 4 * index + 3)


@inlined_kernel
def _step(section: Four, inputs: tuple[Lanes, Lanes, Lanes], y1: Lanes, y2: Lanes) -> Lanes:
    """The next output of a biquad in direct form I. Samples come newest first."""
    (b1, b2, a1, a2), (x, x1, x2) = section, inputs
    return fma(a1, y1, fma(a2, y2, fma(b2, x2, fma(b1, x1, x)) + _OFFSET))


@inner_kernel
def _run_two_sections(sections: Float32Array, states: Float32Array, rows: Float32Array) -> None:
    """Two sections fill the registers and hide each other's latency."""
    first, second = _section(sections, plain_int(0)), _section(sections, plain_int(1))
    x1, x2 = load(states, 0), load(states, LANES)
    y1, y2 = load(states, 2 * LANES), load(states, 3 * LANES)
    z1, z2 = load(states, 4 * LANES), load(states, 5 * LANES)
    for row in range(_ROWS):
        x = load(rows, row * LANES)
        y = _step(first, (x, x1, x2), y1, y2)
        z = _step(second, (y, y1, y2), z1, z2)
        store(rows, row * LANES, z)
        x1, x2, y1, y2, z1, z2 = x, x1, y, y1, z, z1
    for index, state in enumerate((x1, x2, y1, y2, z1, z2)):
        store(states, index * LANES, state)


@inlined_kernel
def _scaled_row(rows: Float32Array, row: int, gain: float) -> Lanes:
    value = gain * load(rows, row * LANES)
    return where_greater(absolute(value), _SILENCE, value, 0)


@allocating_kernel
def filter_by_biquads(filters: Cascade, signal: Float32Array) -> None:
    """Run a cascade from rest, on eight stretches that each start early enough to catch up."""
    pairs, gain = len(filters.sections) // 2, filters.gain
    memory = np.empty((_ROWS + 6 * pairs) * LANES, np.float32)
    rows, states = memory[: _ROWS * LANES], memory[_ROWS * LANES :]
    for row in range(6 * pairs):
        store(states, row * LANES, splat(0))
    stretch = -(-signal.size // (LANES * _ROWS)) * _ROWS
    starts = spaced_starts(0, stretch)
    first = _section(filters.sections, plain_int(0))
    x1 = x2 = c = d = splat(0)
    for offset in range(-filters.run_in, stretch, _ROWS):
        for row in range(0, _ROWS, TILE):  # gathering hides the latency of a lone section
            p, q, r, s = gather(signal, starts, offset + row)
            a = _step(first, (p, x1, x2), d, c)
            b = _step(first, (q, p, x1), a, d)
            c = _step(first, (r, q, p), b, a)
            d = _step(first, (s, r, q), c, b)
            x1, x2 = s, r
            store(rows, row * LANES, a)
            store(rows, (row + 1) * LANES, b)
            store(rows, (row + 2) * LANES, c)
            store(rows, (row + 3) * LANES, d)
        for pair in range(pairs):
            _run_two_sections(filters.sections[2 * pair + 1 :], states[6 * pair * LANES :], rows)
        if offset >= 0:
            for row in range(0, _ROWS, TILE):
                p, q = _scaled_row(rows, row, gain), _scaled_row(rows, row + 1, gain)
                r, s = _scaled_row(rows, row + 2, gain), _scaled_row(rows, row + 3, gain)
                scatter(signal, starts, offset + row, (p, q, r, s))


def polyphase_response(gains: np.ndarray) -> Float32Array:
    """Prepare real gains, one for each bin of a real DFT of `LANES * plan.size` samples.

    Row k holds bin k of the response's phases -LANES to LANES - 1: real parts, then imaginary.
    """
    response = np.fft.irfft(gains)
    phases = np.hstack([np.roll(response, LANES).reshape(-1, LANES), response.reshape(-1, LANES)])
    spectra = np.fft.rfft(phases, axis=0) * 0.5 / len(phases)
    return np.ascontiguousarray(np.hstack([spectra.real, spectra.imag]), np.float32)


@inlined_kernel
def _mix_phases(response: Float32Array, spectra: Float32Array, k: int) -> tuple[Lanes, Lanes]:
    """Output phase m is the sum over l of input phase l through the response's phase m - l."""
    re_re = re_im = im_re = im_im = splat(0)
    for phase in range(LANES):
        index, place = (4 * k + 1) * LANES - phase, 2 * k * LANES + phase
        gain_re, gain_im = load(response, index), load(response, index + 2 * LANES)
        re, im = broadcast(spectra, place), broadcast(spectra, place + LANES)
        re_re, re_im = re_re + re * gain_re, re_im + re * gain_im
        im_re, im_im = im_re + im * gain_re, im_im + im * gain_im
    return re_re - im_im, re_im + im_re


@allocating_kernel
def filter_by_response(plan: FftPlan, response: Float32Array, signal: Float32Array) -> None:
    """Filter by overlap-save, with every eighth sample in one lane, so that blocks are long.

    The response must have died away within `plan.size` samples on either side, and the length of
    the signal must be a multiple of LANES.
    """
    size = margin = plan.size
    hop = LANES * size - 2 * margin
    packed, filtered = np.empty(LANES * (size + 2), np.float32), np.empty(LANES * size, np.float32)
    for first in range(0, signal.size + hop, hop):
        for row in range(size):
            index = first - margin + row * LANES
            samples = load(signal, index) if 0 <= index < signal.size else splat(0)
            store(packed, plan.places[row >> 1] + (row & 1) * LANES, samples)
        # Only now that this block is read may the last one be written over their common samples.
        for index in range(max(first - hop, 0), min(first, signal.size), LANES):
            store(signal, index, load(filtered, index - first + hop + margin))
        if first < signal.size:
            run_passes(plan, packed)
            for k in range(size // 4 + 1):
                a, b, c, d = read_bins(plan, packed, k)
                store(packed, 2 * k * LANES, a)
                store(packed, (2 * k + 1) * LANES, b)
                store(packed, (size - 2 * k) * LANES, c)
                store(packed, (size - 2 * k + 1) * LANES, d)
            for k in range(size // 4 + 1):
                a, b = _mix_phases(response, packed, k)
                c, d = _mix_phases(response, packed, size // 2 - k)
                write_bins(plan, filtered, k, (a, b, c, d))
            run_passes(plan, filtered)
