import numpy as np
import pytest

from sqmon.errors import ScoringError
from sqmon.measures.checks import check_pair, check_signal

RAMP = np.arange(-500, 500, dtype=np.int16) * 64


@pytest.mark.parametrize(
    "samples",
    [
        RAMP,
        RAMP.astype(">i2"),
        RAMP.astype(np.int32) << 16,
        RAMP[:, None] / 32768,
        RAMP[None] / np.float32(32768),
        np.repeat(RAMP / 32768, 2)[::2],
        np.frombuffer((RAMP / 32768).astype("f4").tobytes(), "f4"),
        list(RAMP / 32768),
    ],
)
def test_every_form_of_a_mono_signal_gives_the_same_samples(samples):
    signal = check_signal(samples)
    assert np.array_equal(signal, RAMP / 32768)
    assert signal.flags.c_contiguous and signal.flags.writeable and signal.dtype.isnative


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_neither_copied_nor_rounded(dtype):
    samples = np.linspace(0, 1, 1000, dtype=dtype)
    assert np.shares_memory(check_signal(samples), samples)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.ones((1000, 2)), r"Pick one channel, as in samples\[:, 0\]"),
        (np.ones((2, 1000)), r"Pick one channel, as in samples\[0\]"),
        (np.ones(1000, np.int64), "int64, whose full scale is unknown"),
        (np.ones(1000, np.uint8), "uint8"),
        (np.ones(1000, complex), "complex"),
        ([0.0, np.inf], "sample 1 of the audio signal is infinite"),
        ([0.0, 0.0, -1e30], "sample 2 of the audio signal is -1e"),
        ("speech.wav", "is a str"),
        (None, "is a NoneType"),
        ([[0.0], [0.0, 1.0]], "not an array of samples"),
    ],
)
def test_bad_samples_are_refused_with_the_cause(samples, message):
    with pytest.raises(ScoringError, match=message):
        check_signal(samples)


@pytest.mark.parametrize("rate", [0, 16, 7999, 192001, 16000.5, np.nan, "16000", None, 2**70])
def test_bad_rates_are_refused(rate):
    with pytest.raises(ScoringError, match="from 8000 to 192000"):
        check_pair(RAMP, RAMP, rate)


@pytest.mark.parametrize("rate", [16000.0, np.int32(16000), np.float32(16000)])
def test_a_whole_rate_of_any_type_is_taken(rate):
    assert repr(check_pair(RAMP, RAMP, rate).rate) == "16000"


def test_lengths_are_cut_unless_told_otherwise():
    assert len(check_pair(RAMP, RAMP[:900], 8000).reference) == 900
    assert len(check_pair(RAMP, RAMP[:900], 8000, cut=False).reference) == 1000
