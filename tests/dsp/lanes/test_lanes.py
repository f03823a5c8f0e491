import numba
import numpy as np
import pytest
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st

from sqmon.dsp.jit import kernel
from sqmon.dsp.lanes import vector
from sqmon.dsp.lanes.fft import fft_plan, lane_window, transform
from sqmon.dsp.lanes.functions import exp2, log2, rough_exp2, rough_log2
from sqmon.dsp.lanes.spectra import band_powers, correlate, sparse_bands
from sqmon.dsp.lanes.vector import LANES, TILE, gather, load, scatter, store, take_starts

pytestmark = pytest.mark.kernels

NOISE = np.random.default_rng(0).standard_normal(20000).astype(np.float32)


def frames_of(signal, starts, length):
    margin = 30000
    return np.pad(signal, margin).astype(float)[margin + starts[:, None] + np.arange(length)]


@kernel
def correlations(plan, signal, first_starts, second_starts, window):
    buffers = np.empty((3, plan.size * LANES), signal.dtype)
    transform(plan, signal, take_starts(first_starts, 0), window, buffers[0])
    transform(plan, signal, take_starts(second_starts, 0), window, buffers[1])
    correlate(plan, buffers[0], buffers[1], buffers[2])
    return buffers[2]


@kernel
def copy_tile(source, target, starts):
    scatter(target, take_starts(starts, 0), 0, gather(source, take_starts(starts, 0), 0))


@kernel
def log_and_exp(values, index, logarithms, powers):
    store(logarithms, 0, log2(load(values, index)))
    store(powers, 0, exp2(load(values, index)))


@pytest.mark.parametrize(
    ("size", "length"), [(16, 16), (256, 256), (512, 256), (1024, 480), (2048, 1323), (8192, 8192)]
)
def test_every_bin_matches_scipy_even_for_frames_that_overhang_the_signal(size, length):
    starts = np.linspace(-length - 3, len(NOISE) + 3, 21).astype(np.int64)
    window, bins = np.hamming(length), size // 2 + 1
    each_bin = sparse_bands(np.eye(bins, dtype=np.float32))
    power = band_powers(fft_plan(size), NOISE, starts, lane_window(window), each_bin)
    expected = np.abs(scipy.fft.rfft(frames_of(NOISE, starts, length) * window, size)) ** 2
    np.testing.assert_allclose(power[:, :21].T, expected, atol=1e-6 * expected.max())


@pytest.mark.parametrize("size", [16, 32, 1024, 8192])
def test_float64_lanes_keep_their_precision(size):
    signal, starts = NOISE / np.float64(3), np.linspace(-5, len(NOISE) - 5, LANES).astype(np.int64)
    window, plan = np.hamming(size - TILE), fft_plan(size, np.float64)
    result = correlations(plan, signal, starts, starts + 3, window).reshape(size, LANES).T
    first, second = (
        scipy.fft.rfft(frames_of(signal, starts + shift, len(window)) * window, size)
        for shift in (0, 3)
    )
    expected = scipy.fft.irfft(first.conj() * second)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-14 * np.abs(expected).max())


def test_bands_may_overlap_or_be_empty():
    weights = np.zeros((4, 129))
    weights[0, :7], weights[1, 3:11], weights[3, 120:] = 0.5, np.arange(1, 9), 2
    starts = np.arange(8) * 100
    sums = band_powers(fft_plan(256), NOISE, starts, np.ones(256, "f4"), sparse_bands(weights))
    power = np.abs(scipy.fft.rfft(frames_of(NOISE, starts, 256))) ** 2
    np.testing.assert_allclose(sums, weights @ power.T, rtol=1e-5)


@given(st.lists(st.integers(-600, 20100), min_size=1, max_size=20))
def test_a_frame_is_the_same_bit_for_bit_in_any_lane_beside_any_neighbours(starts):
    signal = NOISE * np.logspace(-8, 8, len(NOISE), dtype=np.float32)
    plan, window, bands = fft_plan(512), lane_window(np.hanning(480)), sparse_bands(np.eye(257))
    together = band_powers(plan, signal, np.array(starts), window, bands)
    for column, start in enumerate(starts):
        alone = band_powers(plan, signal, np.array([start]), window, bands)
        np.testing.assert_array_equal(together[:, column], alone[:, 0])


@pytest.mark.parametrize("size", [256, 512, 1024, 4096, 8192])
def test_circular_correlation_matches_scipy(size):
    first, second = np.arange(8) * 700, np.arange(8) * 713
    result = correlations(fft_plan(size), NOISE, first, second, np.ones(size, np.float32))
    f, g = (scipy.fft.rfft(frames_of(NOISE, starts, size)) for starts in (first, second))
    expected = scipy.fft.irfft(f.conj() * g)
    np.testing.assert_allclose(result.reshape(size, LANES).T, expected, atol=1e-6 * size)


@given(st.lists(st.integers(-8, 48), min_size=1, max_size=LANES))
def test_scatter_undoes_gather_and_writes_nothing_outside_the_signal(starts):
    memory, expected = np.zeros(80, np.float32), np.zeros(80, np.float32)
    copy_tile(NOISE[:40], memory[20:60], np.array(starts))
    touched = [i for start in starts for i in range(start, start + TILE) if 0 <= i < 40]
    expected[20:60][touched] = NOISE[touched]
    np.testing.assert_array_equal(memory, expected)


@given(st.lists(st.floats(2.0**-100, 120, width=32), min_size=LANES, max_size=LANES))
def test_logarithm_and_power_match_numpy(values):
    logarithms, powers = np.empty((2, LANES), np.float32)
    log_and_exp(np.array(values, np.float32), 0, logarithms, powers)
    np.testing.assert_allclose(logarithms, np.log2(values), rtol=3e-7, atol=3e-7)
    np.testing.assert_allclose(powers, np.exp2(values), rtol=5e-7)


def test_the_rough_logarithm_and_power_keep_their_bounds():
    @numba.njit
    def roughly(values, logarithms, powers):
        for index in range(0, len(values), LANES):
            store(logarithms, index, rough_log2(load(values, index)))
            store(powers, index, rough_exp2(load(values, index) - 20))

    values = np.geomspace(1e-6, 100, 80000, dtype=np.float32)
    logarithms, powers = np.empty((2, len(values)), np.float32)
    roughly(values, logarithms, powers)
    np.testing.assert_allclose(logarithms, np.log2(values), rtol=0, atol=3e-5)
    np.testing.assert_allclose(powers, np.exp2(values - 20), rtol=2e-5)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize(("index", "room"), [(-1, LANES), (9, LANES), (0, LANES - 1)])
def test_bounds_checking_covers_vector_loads_and_stores(index, room):
    with pytest.raises(IndexError):
        log_and_exp(np.ones(16, np.float32), index, *np.empty((2, room), np.float32))


def test_a_size_that_is_no_power_of_two_is_refused():
    with pytest.raises(ValueError, match="power of two"):
        fft_plan(480)


def test_short_floats_keep_eleven_bits_within_their_range():
    @numba.njit
    def there_and_back(values, shorts):
        vector.store_short(shorts, 1, load(values, 0))
        store(values, 0, vector.load_short(shorts, 1))

    values = np.float32([0, 1e-9, 1e-5, 0.3, 1.9999, 1234.567, 5e12, 1e30])
    expected = np.clip(values, 2.0**-20, 2.0**43)
    there_and_back(values, np.zeros((1, 9), np.uint16))
    assert values == pytest.approx(expected, rel=2.0**-11)
