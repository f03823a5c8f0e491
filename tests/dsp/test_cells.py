import numpy as np
import pytest
from scipy.signal import butter, lfilter

from sqmon.dsp.cells import CELLS_PER_SECOND, CORE, MEAN, POWER, WIDE
from sqmon.speech import bundled_speech
from sqmon.stream.ingest.track import Track

pytestmark = pytest.mark.kernels


def cells_of(samples, rate):
    track = Track.of(samples.astype(np.float32), rate)
    return track.cells.read(0, track.cells.end)


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e-3, 0), (0.01, 0.5)])
def test_cells_have_the_powers_of_butterworth_bands_also_for_faint_speech_on_an_offset(
    rate, gain, offset
):
    samples = (gain * bundled_speech()[: 2 * rate] + offset).astype(np.float32).astype(np.float64)
    wide = lfilter(*butter(2, 300, "highpass", fs=rate), samples)
    core = lfilter(*butter(2, 2500, fs=rate), wide)
    cells, shape = cells_of(samples, rate), (-1, rate // CELLS_PER_SECOND)
    np.testing.assert_allclose(cells[:, MEAN], samples.reshape(shape).mean(1), atol=1e-7)
    np.testing.assert_allclose(cells[:, POWER], samples.reshape(shape).var(1), rtol=1e-4)
    for column, band in ((WIDE, wide), (CORE, core)):
        powers = np.square(band).reshape(shape).mean(1)
        np.testing.assert_allclose(cells[:, column], powers, rtol=0.01, atol=1e-9 * offset + 1e-30)


def test_a_stuck_output_has_no_power():
    cells = cells_of(np.full(16000, 0.937), 16000)
    assert not cells[:, POWER].any()
    assert cells[20:, WIDE].max() < 1e-10
