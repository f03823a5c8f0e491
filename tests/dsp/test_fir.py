import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqmon.dsp.fir import BLOCK, GROUP, apply_taps
from sqmon.dsp.jit import kernel

pytestmark = pytest.mark.kernels


@kernel
def filtered(signal, taps, step, length):
    out = np.full(length, np.nan, np.float32)
    apply_taps(signal, taps, step, out)
    return out


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 4 * BLOCK), st.integers(1, 5), st.sampled_from([1, 2]))
def test_taps_give_numpys_correlation_at_any_length(length, groups, step):
    rng = np.random.default_rng(length)
    taps = np.zeros(groups * GROUP, np.float32)
    taps[::step] = rng.normal(size=len(taps) // step)
    signal = rng.normal(size=length + len(taps) - 1).astype(np.float32)
    expected = np.correlate(signal.astype(np.float64), taps, "valid")
    np.testing.assert_allclose(filtered(signal, taps, step, length), expected, atol=1e-4)
