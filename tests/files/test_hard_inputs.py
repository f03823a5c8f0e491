"""Inputs that break other tools, through every function of the library and the command."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sqmon
from tests.files.material import RATE, delayed, noisy, run_json, save, speech

CLEAN = speech(4)
OUTPUT = noisy(CLEAN)
FRAME_KEYS = [key for key, measure in sqmon.MEASURES.items() if measure.per_frame]
SINGLE = ["pesq", "stoi", "estoi", "snr", "si_sdr", "sdr", "composite", *FRAME_KEYS]
FUNCTIONS = {
    **{name: getattr(sqmon, name) for name in SINGLE},
    **{f"{key}_frames": getattr(sqmon, f"{key}_frames") for key in FRAME_KEYS},
    "score": lambda *arguments: list(sqmon.score(*arguments).values()),
    "bss_eval": lambda reference, processed, _: sqmon.bss_eval([reference], [processed]),
    "sir_sar": lambda reference, processed, _: sqmon.sir_sar(reference, processed, OUTPUT),
}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def with_nan(samples):
    return np.where(np.arange(len(samples)) == 999, np.nan, samples)


def blip():
    return np.pad(speech(0.15, start=1), (RATE, 2 * RATE))


@every_function
def test_silent_reference_is_an_error_that_says_so(function):
    with pytest.raises(ValueError, match=r"reference.* (silent|no speech)"):
        function(0 * CLEAN, OUTPUT, RATE)


@every_function
@pytest.mark.parametrize("length", [0, 10, 100])
def test_tiny_input_is_an_error_that_gives_the_least_length(function, length):
    with pytest.raises(ValueError, match=r"at least \d"):
        function(CLEAN[RATE:][:length], OUTPUT[RATE:][:length], RATE)


@every_function
def test_one_nan_on_either_side_is_an_error(function):
    for pair in ((with_nan(CLEAN), OUTPUT), (CLEAN, with_nan(OUTPUT))):
        with pytest.raises(ValueError, match="NaN"):
            function(*pair, RATE)


@every_function
def test_two_channels_are_an_error_that_says_how_to_pick_one(function):
    with pytest.raises(ValueError, match=r"channel.*\[:, 0\]"):
        function(CLEAN, np.stack([OUTPUT, OUTPUT], axis=1), RATE)


@every_function
def test_rows_columns_and_pcm_give_the_plain_value_and_stay_untouched(function):
    reference, processed = CLEAN.copy(), OUTPUT.copy()
    plain = function(reference, processed, RATE)
    assert np.array_equal(reference, CLEAN) and np.array_equal(processed, OUTPUT)
    reference.flags.writeable = False
    assert np.array_equal(function(reference[:, None], processed[None, :], RATE), plain)
    pcm = [(samples * 32768).astype(np.int16) for samples in (CLEAN, OUTPUT)]
    assert np.array_equal(function(*pcm, RATE), plain)


@every_function
def test_overlap_is_scored_when_the_output_is_a_little_short(function):
    overlap = function(CLEAN[:-160], OUTPUT[:-160], RATE)
    assert np.allclose(function(CLEAN, OUTPUT[:-160], RATE), overlap, atol=0.02)


def test_threads_get_the_same_values_bit_for_bit():
    def call(job):
        return FUNCTIONS[job[0]](CLEAN, noisy(CLEAN, job[1]), RATE)

    jobs = [(name, snr) for name in FUNCTIONS for snr in (5, 15, 25)]
    expected = [call(job) for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        assert all(map(np.array_equal, pool.map(call, jobs * 2), expected * 2))


def test_silent_output_gets_the_worst_scores(tmp_path):
    worst = {"pesq": 1, "stoi": 0, "estoi": 0, "fwsegsnr": -10, "itakura_saito": 100}
    ratios, composites = ("sdr", "si_sdr"), ("csig", "cbak", "covl")
    worst |= dict.fromkeys(ratios, -np.inf)
    assert {key: FUNCTIONS[key](CLEAN, 0 * CLEAN, RATE) for key in worst} == worst
    assert sqmon.composite(CLEAN, 0 * CLEAN, RATE) == (1, 1, 1)
    worst |= dict.fromkeys(composites, 1)
    for align in (True, False):
        assert sqmon.score(CLEAN, 0 * CLEAN, RATE, align=align).items() >= worst.items()
    [row] = run_json(save(tmp_path / "a.wav", CLEAN), save(tmp_path / "b.wav", 0 * CLEAN))
    assert row.items() >= (worst | dict.fromkeys(ratios, -100)).items()
    assert row["delay_seconds"] is None and "muted" in row["notes"][0]


def test_seventy_bursts_get_a_pesq_score():
    bursts = np.random.default_rng(0).normal(0, 0.1, (70, 4800))
    reference = np.pad(bursts, ((0, 0), (0, 4800))).ravel()
    output = noisy(reference, 30)
    direct = sqmon.pesq(reference, output, RATE)
    assert 1 < direct < 4.65
    assert sqmon.score(reference, output, RATE, measures="pesq")["pesq"] == pytest.approx(
        direct, abs=0.01
    )


@pytest.mark.parametrize("name", ["pesq", "stoi", "estoi", "composite", "score"])
def test_blip_of_speech_in_silence_is_an_error(name):
    with pytest.raises(ValueError, match="speech"):
        FUNCTIONS[name](blip(), noisy(blip()), RATE)


def test_late_output_is_aligned_and_swapped_sides_show_a_negative_delay():
    late, aligned = delayed(OUTPUT, 0.02), sqmon.score(CLEAN, OUTPUT, RATE)
    scores = sqmon.score(CLEAN, late, RATE)
    assert scores.delay_seconds == pytest.approx(0.02, abs=1e-5)
    assert scores == pytest.approx(aligned, abs=1e-3)
    assert sqmon.score(late, CLEAN, RATE).delay_seconds == pytest.approx(-0.02, abs=1e-5)


def test_step_in_delay_is_removed_and_reported(tmp_path):
    clean = speech(14)
    output = noisy(clean)
    stepped = np.insert(output, 8 * RATE, np.zeros(320))
    [row] = run_json(save(tmp_path / "a.wav", clean), save(tmp_path / "b.wav", stepped))
    assert row["stoi"] == pytest.approx(sqmon.stoi(clean, output, RATE), abs=0.005)
    [step] = row["delay_steps"]
    assert step["at_seconds"] == pytest.approx(8, abs=0.5)
    assert step["delay_seconds"] == pytest.approx(0.02, abs=1e-4)


def test_unrelated_speech_is_unaligned():
    with pytest.raises(sqmon.UnalignedError, match="unaligned"):
        sqmon.score(speech(7), speech(7, start=9), RATE)


def test_each_bad_pair_is_reported_in_its_own_row_and_the_rest_are_scored(tmp_path):
    pairs = {
        "NaN": (CLEAN, with_nan(OUTPUT)),
        "at least": (CLEAN[RATE:][:100], OUTPUT[RATE:][:100]),
        "good": (CLEAN, OUTPUT[:-160]),
        "silent": (0 * CLEAN, OUTPUT),
        "speech": (blip(), noisy(blip())),
        "unaligned": (speech(7), speech(7, start=9)),
    }
    for index, pair in enumerate(pairs.values()):
        for side, samples in zip("ab", pair, strict=True):
            save(tmp_path / side / f"{index}.wav", samples, subtype="FLOAT")
    for cause, row in zip(pairs, run_json(tmp_path / "a", tmp_path / "b", status=2), strict=True):
        if cause == "good":
            assert row["stoi"] > 0.9 and "error" not in row
        else:
            assert "stoi" not in row and row["error"].startswith(row["processed"])
            assert cause in row["error"].replace(str(tmp_path), "")
