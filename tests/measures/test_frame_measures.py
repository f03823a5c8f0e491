import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqmon
from sqmon.dsp.resample import resample
from sqmon.errors import NoSpeechError, ScoringError, TooShortError
from sqmon.measures.algorithms.pooling import choose_frames, mean_of
from tests.measures import definitions
from tests.measures.definitions import FRAME_KEYS
from tests.measures.signals import KEYS, frames, noisy_pair, score

RATES = st.sampled_from([8000, 9999, 10000, 11025, 16000, 22050, 44100, 48000, 96000, 192000])


@pytest.mark.kernels
@given(rate=RATES, seconds=st.floats(0.04, 0.2), dtype=st.sampled_from(["f4", "f8"]))
def test_frames_follow_the_definitions_at_any_rate_and_length(rate, seconds, dtype):
    reference, processed = noisy_pair(seconds, rate, begin=1)
    pair = reference, processed.astype(dtype), rate
    for key in FRAME_KEYS:
        expected = definitions.frames(key, *pair)
        np.testing.assert_allclose(frames(key, *pair).values, expected, 0, 1e-3, err_msg=key)
        assert score(key, *pair) == pytest.approx(definitions.pool(key, expected), abs=1e-3), key


@pytest.mark.parametrize("key", FRAME_KEYS)
def test_frames_are_right_across_the_seams_between_blocks(key):
    pair = (*noisy_pair(3, 8000), 8000)
    np.testing.assert_allclose(frames(key, *pair).values, definitions.frames(key, *pair), 0, 1e-3)


@pytest.mark.kernels
@settings(max_examples=12)
@given(rate=RATES, seconds=st.floats(0.9, 2))
def test_stoi_and_estoi_follow_the_definitions_at_any_rate_and_length(rate, seconds):
    pair = (*noisy_pair(seconds, rate, noise=0.03), rate)
    scores = {key: score(key, *pair) for key in ("stoi", "estoi")}
    assert scores == pytest.approx(definitions.intelligibility(*pair), abs=1e-5)


@pytest.mark.kernels
def test_stoi_is_right_on_more_audio_than_it_holds_resampled():
    reference, processed = noisy_pair(20, noise=0.03)
    reference[30000:60000] = 0
    expected = definitions.intelligibility(reference, processed, 16000)["stoi"]
    assert score("stoi", reference, processed) == pytest.approx(expected, abs=1e-5)


def test_frame_times_are_the_middles_of_the_frames():
    pair = noisy_pair(1)
    assert frames("segsnr", *pair).times == pytest.approx(0.0125 + 0.01 * np.arange(97))
    assert frames("wss", *pair).times == pytest.approx(0.015 + 0.0075 * np.arange(129))


def test_an_exact_copy_gets_the_best_scores():
    speech = noisy_pair(2)[0]
    best = dict.fromkeys(KEYS, 0) | {"segsnr": 35, "fwsegsnr": 35, "stoi": 1, "estoi": 1}
    assert {key: score(key, speech, speech) for key in KEYS} == pytest.approx(best, abs=1e-6)


def test_half_amplitude_copy_scores_6_db_segsnr():
    speech = noisy_pair(2)[0]
    assert score("segsnr", speech, speech / 2) == pytest.approx(20 * np.log10(2), abs=1e-5)


def test_a_dead_output_never_scores_well():
    speech = noisy_pair(4)[0]
    scores = {key: score(key, speech, np.zeros_like(speech)) for key in KEYS}
    assert scores.pop("wss") > 40
    assert scores.pop("llr") > 1.5  # the listing defines no exact value for either
    worst = {"segsnr": 0, "fwsegsnr": -10, "itakura_saito": 100, "cepstral_distance": 10}
    assert scores == pytest.approx(worst | {"stoi": 0, "estoi": 0}, abs=0.01)
    assert sqmon.composite(speech, np.zeros_like(speech), 16000) == (1, 1, 1)


def test_a_dropout_lowers_stoi_by_about_its_share():
    speech = noisy_pair(6)[0]
    output = speech.copy()
    output[32000:64000] = 0
    scores = {key: score(key, speech, output) for key in ("stoi", "estoi")}
    assert scores == pytest.approx(definitions.intelligibility(speech, output, 16000), abs=1e-4)
    assert 0.5 < scores["stoi"] < 0.75


def test_frames_silent_on_both_sides_get_the_listings_values():
    speech = np.pad(noisy_pair(1)[0], (4000, 0))
    first = {key: frames(key, speech, speech / 2).values[0] for key in FRAME_KEYS}
    expected = dict.fromkeys(FRAME_KEYS, 0) | {"segsnr": -10, "fwsegsnr": -10, "itakura_saito": -1}
    assert first == pytest.approx(expected, abs=1e-6)


@cache
def odd_signal(kind, rate):
    time = np.arange(rate * 6 // 10) / rate
    speech = noisy_pair(0.6, rate, begin=1)[0]
    return {
        "speech": speech,
        "silence": 0 * time,
        "dc": 0 * time + 0.5,
        "minus epsilon": 0 * time - 2.0**-52,
        "square": np.sign(np.sin(2 * np.pi * 250 * time + 0.1)),
        "nyquist": np.cos(np.pi * rate * time),
        "tone": np.sin(2 * np.pi * 1000 * time),
        "click": 1.0 * (time == time[rate // 3]),
        "tiny": speech * 1e-19,
        "denormal": speech * 1e-39,
        "huge": np.sign(speech) * 1e10,
    }[kind]


ODD = ["speech", "silence", "dc", "minus epsilon", "square", "nyquist", "tone", "click"]
ODD += ["tiny", "denormal", "huge"]


@pytest.mark.kernels
@pytest.mark.parametrize("rate", [8000, 16000, 48000])
@pytest.mark.parametrize("kind", ODD)
def test_odd_signals_give_a_score_in_range_or_say_that_there_is_no_speech(kind, rate):
    ranges = {"segsnr": (-10, 35), "fwsegsnr": (-10, 35), "llr": (0, 2), "wss": (0, 1e5)}
    ranges |= {"itakura_saito": (-1, 100), "cepstral_distance": (0, 10)}
    reference = odd_signal(kind, rate)
    for other in ODD:
        for key in KEYS:
            try:
                value = score(key, reference, odd_signal(other, rate), rate)
            except NoSpeechError:
                assert kind == "silence" or ("stoi" in key and kind in ("click", "denormal"))
            else:
                low, high = ranges.get(key, (-1, 1))
                assert low <= value <= high, (key, other)


@pytest.mark.parametrize("key", [*KEYS, "composite"])
def test_a_silent_reference_is_refused(key):
    with pytest.raises(NoSpeechError, match="reference is silent"):
        score(key, np.zeros(32000), noisy_pair(2)[0])


@pytest.mark.parametrize("key", [*KEYS, "composite"])
@pytest.mark.parametrize("length", [0, 10, 100])
def test_a_few_samples_are_refused_with_the_least_length(key, length):
    speech = noisy_pair(1)[0][:length]
    with pytest.raises(TooShortError, match=r"at least \d"):
        score(key, speech, speech)


@pytest.mark.parametrize(("key", "least"), [("segsnr", 560), ("llr", 600), ("stoi", 6560)])
def test_the_least_length_in_the_error_is_enough(key, least):
    noise = np.random.default_rng(0).standard_normal(least)
    with pytest.raises(TooShortError, match=f"at least {least} "):
        score(key, noise[:-10], noise[:-10])
    assert np.isfinite(score(key, noise, noise / 2))


@pytest.mark.parametrize("key", ["stoi", "estoi"])
def test_a_scrap_of_speech_in_silence_is_refused(key):
    scrap = np.pad(noisy_pair(0.15, begin=1)[0], 24000)
    with pytest.raises(NoSpeechError, match="too little speech"):
        score(key, scrap, scrap)


@pytest.mark.parametrize("key", [*KEYS, "composite"])
def test_a_nan_is_refused(key):
    reference, processed = noisy_pair(1)
    processed[1234] = np.nan
    with pytest.raises(ScoringError, match="sample 1234 of the processed signal is NaN"):
        score(key, reference, processed)


@pytest.mark.parametrize("key", [*KEYS, "composite"])
def test_unequal_lengths_score_the_overlap(key):
    reference, processed = noisy_pair(2)
    assert score(key, reference, processed[:-160]) == score(key, reference[:-160], processed[:-160])


def test_composite_resamples_other_rates_to_16_khz():
    pair = noisy_pair(3, 48000)
    narrowed = [resample(side, 48000, 16000) for side in pair]
    assert sqmon.composite(*pair, 48000) == sqmon.composite(*narrowed, 16000)


def test_threads_get_the_same_values_bit_for_bit():
    pair = noisy_pair(3)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda key: score(key, *pair), KEYS * 4))
    assert scores == [score(key, *pair) for key in KEYS] * 4


@pytest.mark.parametrize("key", KEYS)
def test_long_audio_takes_far_less_memory_than_one_of_its_signals(key):
    pair = [np.tile(side, 15) for side in noisy_pair(20)]
    score(key, *noisy_pair(1))
    tracemalloc.start()
    score(key, *pair)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pair[0].nbytes / 3


@pytest.mark.kernels
@given(st.lists(st.tuples(st.integers(-20, 20), st.booleans()), max_size=200), st.integers(0, 200))
def test_pooling_trims_the_highest_twentieth_of_the_marked_frames(marked, first_new):
    values = np.float32([7, *(value for value, _ in marked)])
    cells = np.array([True, *(mark for _, mark in marked)])
    starts = np.empty(len(values), np.int64)
    older, count = choose_frames(cells, 0.5, 1.0, first_new, 1, starts)
    news = values[starts[older:count]]
    assert mean_of(values[starts[:count]], True) == pytest.approx(
        definitions.pool("llr", values[cells])
    )
    assert count == cells.sum()
    assert list(news) == list(values[first_new:][cells[first_new:]])


@pytest.mark.parametrize("place", [0, 50, 99])
def test_trimming_does_not_hide_a_nan(place):
    values = np.arange(100, dtype=np.float32)
    values[place] = np.nan
    assert np.isnan(mean_of(values, True))
