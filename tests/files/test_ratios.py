"""SNR, SI-SDR and BSS-Eval."""

import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import sqmon
from sqmon.dsp.projection import correlations, projected_energies
from sqmon.dsp.resample import resample
from tests.files.material import RATE, noisy, speech
from tests.support import package, shared

CLEAN, OTHER = speech(3).astype(float), speech(3, start=9).astype(float)
NOISE = noisy(CLEAN, 10) - CLEAN


def corpus(section):
    return json.loads(shared("corpus", "expected.json").read_text())[section]


def read(name):
    return soundfile.read(shared("corpus", name))[0]


def test_corpus_pairs_match():
    for pair in corpus("pairs"):
        signals = read(pair["reference"]), read(pair["processed"])
        for key, tolerance in (("snr", 1e-9), ("si_sdr", 1e-9), ("sdr", 1e-5)):
            expected = np.inf if pair["id"] == "identical_16k" else pair["values"][key]
            value = getattr(sqmon, key)(*signals, pair["rate"])
            assert value == pytest.approx(expected, abs=tolerance), (pair["id"], key)


def test_corpus_separations_match_with_their_permutations():
    for case in corpus("bss"):
        result = sqmon.bss_eval([*map(read, case["references"])], [*map(read, case["estimates"])])
        for key, expected in case["values"].items():
            assert getattr(result, key) == pytest.approx(expected, abs=1e-6), (case["id"], key)


def test_three_sources_match_fast_bss_eval():
    sources = np.array([CLEAN, OTHER, speech(3, start=18)])
    mixing = np.array([[0.1, 1, 0.2], [0.2, 0.1, 1], [1, 0.3, 0.1]])
    estimates = mixing @ sources + NOISE
    expected = package("fast_bss_eval").bss_eval_sources(sources, estimates, use_cg_iter=None)
    result = sqmon.bss_eval(sources, estimates)
    assert result.perm.tolist() == [2, 0, 1]
    assert np.array(result[:3]) == pytest.approx(np.array(expected[:3]), abs=1e-6)


@pytest.mark.kernels
@given(sources=st.integers(1, 3), lags=st.integers(1, 12), length=st.integers(60, 500))
def test_projection_equals_least_squares(sources, lags, length):
    signals = np.random.default_rng(length).normal(size=(sources + 2, length)).cumsum(axis=1)
    padded = np.pad(signals, ((0, 0), (0, lags - 1)))
    copies = np.array([np.roll(row, lag) for row in padded[:sources] for lag in range(lags)]).T
    fits = copies @ np.linalg.lstsq(copies, padded[sources:].T)[0]
    lagged, energies = correlations(list(signals), sources, lags)
    assert energies == pytest.approx((signals**2).sum(axis=1))
    fitted = projected_energies(lagged[:, :sources], lagged[:, sources:])
    assert fitted == pytest.approx((fits**2).sum(axis=0), rel=1e-7)


def test_half_amplitude_costs_snr_alone():
    assert sqmon.snr(CLEAN, CLEAN / 2, RATE) == pytest.approx(6.0206, abs=1e-4)
    assert sqmon.si_sdr(CLEAN, CLEAN / 2, RATE) == sqmon.sdr(CLEAN, CLEAN / 2, RATE) == np.inf


@pytest.mark.parametrize(
    "reference",
    [
        resample(resample(CLEAN, RATE, 8000), 8000, 48000),
        np.sin(np.arange(60000) / 10) * np.hanning(60000) ** 2,
        np.ones(60000),
    ],
    ids=["band-limited", "tone", "constant"],
)
def test_sdr_survives_a_nearly_singular_reference(reference):
    output = reference + np.random.default_rng(0).normal(size=len(reference)) * 0.01
    snr = sqmon.snr(reference, output, 48000)
    assert sqmon.sdr(reference, output, 48000) == pytest.approx(snr, abs=0.1)
    assert sqmon.sdr(reference, reference, 48000) > 100


def test_sir_and_sar_take_the_inputs_noise_as_the_second_source():
    output = CLEAN + NOISE / 4 + OTHER / 20
    both = sqmon.bss_eval([CLEAN, NOISE], [output, NOISE])
    assert sqmon.sir_sar(CLEAN, output, CLEAN + NOISE) == pytest.approx((both.sir[0], both.sar[0]))


def test_bypassed_enhancer_has_no_artefacts_and_a_clean_input_no_interference():
    output = CLEAN + NOISE
    sdr = sqmon.sdr(CLEAN, output, RATE)
    assert sqmon.sir_sar(CLEAN, output, output) == pytest.approx((sdr, np.inf))
    for noise_free in (CLEAN, 2 * CLEAN):
        assert sqmon.sir_sar(CLEAN, output, noise_free) == pytest.approx((np.inf, sdr))
    assert sqmon.sir_sar(CLEAN, 0 * CLEAN, output) == (-np.inf, -np.inf)


def test_silent_estimate_scores_worst_and_leaves_the_other_its_source():
    result = sqmon.bss_eval([CLEAN, OTHER], [0 * CLEAN, CLEAN + NOISE])
    assert result.perm.tolist() == [1, 0]
    assert result.sdr[0] == pytest.approx(10, abs=0.2)
    assert result.sdr[1] == result.sir[1] == result.sar[1] == -np.inf


def test_tie_goes_to_the_last_permutation():
    assert sqmon.bss_eval([CLEAN, OTHER], [NOISE, NOISE]).perm.tolist() == [1, 0]


def test_one_source_has_no_interference():
    result = sqmon.bss_eval(CLEAN, CLEAN + NOISE)
    assert result.sdr == result.sar == sqmon.sdr(CLEAN, CLEAN + NOISE, RATE)
    assert result.sir == np.inf


@pytest.mark.parametrize(
    ("references", "estimates", "message"),
    [
        ([CLEAN, OTHER], [CLEAN], "one estimate for each"),
        ([CLEAN, 0 * OTHER], [CLEAN, OTHER], "reference 1 is silent"),
        (np.array([CLEAN, OTHER]).T, np.array([CLEAN, OTHER]).T, "transpose"),
        ([CLEAN] * 9, [CLEAN] * 9, "at most 8"),
        ([CLEAN[:100], OTHER], [CLEAN, OTHER], "at least 2048"),
        ([CLEAN, OTHER], [CLEAN, OTHER * np.nan], "NaN"),
        ([], [], "at least"),
    ],
)
def test_bss_eval_names_what_it_cannot_score(references, estimates, message):
    with pytest.raises(ValueError, match=message):
        sqmon.bss_eval(references, estimates)
