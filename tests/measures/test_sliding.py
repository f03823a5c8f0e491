import gc
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqmon
from sqmon.dsp import critical_bands, lpc
from sqmon.errors import NoSpeechError, ScoringError, TooShortError
from sqmon.measures.algorithms import envelopes, framewise, pesq
from sqmon.measures.algorithms.pesq.side import SideTrack
from sqmon.measures.algorithms.wss import WSS
from sqmon.measures.registry import BUILT_IN, DEFAULT_KEYS, IMPROVEMENTS, SCORES
from sqmon.measures.sliding import SlidingScorer, score_window
from sqmon.measures.window import Window
from tests.measures import definitions
from tests.measures.definitions import FRAME_KEYS
from tests.measures.signals import KEYS, frames, noisy_pair, score
from tests.stream import material

RATE = 16000
ALL_KEYS = [key for key, measure in BUILT_IN.items() if not measure.extra]
CHEAP_DEFAULTS = [key for key in DEFAULT_KEYS if key != "pesq"]


def window(scorer, keys, signals, start, length, **options):
    return slide(scorer, keys, start, *(x[start : start + length] for x in signals), **options)


def slide(scorer, keys, *where_and_what, **options):
    return score_window(scorer.window(*where_and_what, **options), keys)


def enhanced(seconds):
    """Return a reference, an enhancer's output and its input."""
    return *noisy_pair(seconds), noisy_pair(seconds, noise=0.03, seed=1)[1]


def library_scores(reference, processed, noisy):
    pair = reference, processed, RATE
    scores = {key: score(key, *pair) for key in (*KEYS, "pesq", "snr", "si_sdr", "sdr")}
    scores |= sqmon.composite(*pair)._asdict()
    both = sqmon.score(*pair, measures="sir,sar", input=noisy, align=False)
    for key in ("pesq", "stoi", "si_sdr"):
        scores[f"{key}_improvement"] = scores[key] - score(key, reference, noisy)
    return scores | dict(both)


def spy(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


def test_a_whole_signal_and_a_first_window_give_the_librarys_value_for_every_key():
    reference, processed, noisy = enhanced(4)
    expected = pytest.approx(library_scores(reference, processed, noisy), abs=1e-6)
    whole = Window(reference, processed, RATE, noisy)
    assert {key: whole.score(SCORES[key]) for key in ALL_KEYS} == expected
    assert slide(SlidingScorer(RATE), ALL_KEYS, 0, reference, processed, noisy).scores == expected


@pytest.mark.kernels
@settings(max_examples=15)
@given(
    rate=st.sampled_from([8000, 16000]),
    moves=st.lists(
        st.tuples(
            st.sampled_from([0, 0.0001, 0.013, 0.25, 0.4, 1, 2.7]),
            st.floats(1.2, 2.5),
            st.sets(st.sampled_from(KEYS), max_size=4),
        ),
        min_size=2,
        max_size=6,
    ),
)
def test_any_run_of_windows_pools_the_streams_own_frames(rate, moves):
    pair = noisy_pair(20, rate, noise=0.02)
    for side in pair:
        side[4 * rate :][: rate // 4] = 0
        side[2 * rate :][: rate // 2] *= 8  # moves STOI's threshold as it comes and goes
    scorer, start = SlidingScorer(rate), 0
    for advance, seconds, left_out in moves:
        start, length = start + round(advance * rate), round(seconds * rate)
        keys = [key for key in KEYS if key not in left_out]
        expected = definitions.intelligibility(*pair, rate, start, start + length)
        for key in FRAME_KEYS:
            first = start + -start % definitions.framing(key, rate)[1]
            expected[key] = score(key, *(side[first : start + length] for side in pair), rate)
        scores = window(scorer, keys, pair, start, length).scores
        assert scores == pytest.approx({key: expected[key] for key in keys}, abs=1e-5)


def test_each_frame_is_reported_once_and_equals_the_batch_frame():
    pair, scorer = noisy_pair(7), SlidingScorer(RATE)
    results = [window(scorer, KEYS, pair, 0, seconds * RATE) for seconds in (2, 3)]
    results += [window(scorer, KEYS, pair, start * RATE, 3 * RATE) for start in range(1, 5)]
    assert set(results[0].frames) == set(FRAME_KEYS)
    for key in set(FRAME_KEYS) - {"fwsegsnr"}:  # whose public frames are more precise
        live = np.concatenate([result.frames[key] for result in results])
        assert np.array_equal(live, frames(key, *pair).values)


def test_a_step_analyses_only_the_new_second_and_only_once(monkeypatch):
    pair, scorer, keys = noisy_pair(9), SlidingScorer(RATE), [*KEYS, "csig", "cbak"]
    window(scorer, keys, pair, 0, 8 * RATE)
    predictions, spectra = (
        spy(monkeypatch, lpc, "predict"),
        spy(monkeypatch, critical_bands, "analyse"),
    )
    third_octaves = spy(monkeypatch, envelopes, "_analyse")
    assert not window(scorer, keys, pair, RATE, 8 * RATE).failures
    assert [len(call[3]) for call in predictions + spectra] == [134, 134]
    ((*_, stale, _),) = third_octaves
    assert 50 < len(stale) < 110


def test_pesq_is_computed_once_for_itself_and_the_composites(monkeypatch):
    calls = spy(monkeypatch, pesq, "raw_score")
    result = slide(SlidingScorer(RATE), ["pesq", "csig", "cbak", "covl"], 0, *noisy_pair(4))
    assert (len(result.scores), len(calls)) == (4, 1)


@pytest.mark.parametrize("aligned", [False, True])
def test_pesq_is_told_whether_the_output_and_the_input_are_aligned(monkeypatch, aligned):
    calls = spy(monkeypatch, pesq, "raw_score")
    keys = ["pesq", "covl", "pesq_improvement"]
    assert not slide(SlidingScorer(RATE), keys, 0, *enhanced(4), aligned=aligned).failures
    assert [call[4:] for call in calls] == [(aligned,)] * 2


def test_the_composites_keep_their_own_pesq_mode():
    pair = noisy_pair(4)
    scores = slide(SlidingScorer(RATE, "nb"), ["pesq", "covl"], 0, *pair).scores
    assert scores == {
        "pesq": sqmon.pesq(*pair, RATE, "nb"),
        "covl": sqmon.composite(*pair, RATE).covl,
    }


@pytest.mark.kernels
@pytest.mark.parametrize("start", [0, 8000, 12345])
def test_only_frames_in_which_the_reference_speaks_are_pooled(start):
    pair, length = noisy_pair(3), 2 * RATE + 7
    speaking = np.random.default_rng(0).random(-(-length // 80)) < 0.6
    result = window(SlidingScorer(RATE), FRAME_KEYS, pair, start, length, speaking=speaking)
    for key in FRAME_KEYS:
        times, values = frames(key, *(side[: start + length] for side in pair))
        middles = np.rint(times * RATE).astype(int) - start
        inside = middles >= definitions.framing(key, RATE)[0] // 2
        spoken = values[inside][speaking[middles[inside] // 80]]
        assert result.scores[key] == pytest.approx(definitions.pool(key, spoken), abs=1e-3)
        assert len(result.frames[key]) == len(spoken)


@pytest.mark.kernels
def test_sliding_over_pauses_analyses_only_speech_and_reports_each_frame_once(monkeypatch):
    pair, scorer, reported = noisy_pair(7), SlidingScorer(RATE), []
    speaking = np.repeat(np.random.default_rng(0).random(140) < 0.6, 10)
    predictions, analysed = spy(monkeypatch, lpc, "predict"), 0
    for start in range(0, 5 * RATE, RATE):
        where, cells = (FRAME_KEYS, pair, start, 3 * RATE), speaking[start // 80 :][:600]
        alone = window(SlidingScorer(RATE), *where, speaking=cells)
        predictions.clear()
        result = window(scorer, *where, speaking=cells)
        assert result.scores == alone.scores
        analysed += sum(len(call[3]) for call in predictions)
        reported += result.frames["llr"].tolist()
    times, values = frames("llr", *pair)
    assert reported == values[speaking[np.rint(times * RATE).astype(int) // 80]].tolist()
    assert analysed == len(reported)


@pytest.mark.parametrize("start", [RATE // 2 + 7, RATE + 79])
def test_a_last_window_that_begins_inside_a_cell_pools_the_same_frames_as_one_alone(start):
    pair, scorer = noisy_pair(5), SlidingScorer(RATE)
    speaking = np.repeat(np.random.default_rng(0).random(100) < 0.6, 10)
    window(scorer, FRAME_KEYS, pair, 0, 3 * RATE, speaking=speaking[:600])
    where, cells = (FRAME_KEYS, pair, start, 3 * RATE), speaking[start // 80 :][:601]
    alone = window(SlidingScorer(RATE), *where, speaking=cells)
    assert window(scorer, *where, speaking=cells).scores == alone.scores


def test_a_window_without_speech_has_no_scores_and_does_no_harm():
    pair, scorer = noisy_pair(5), SlidingScorer(RATE)
    pair[0][: 2 * RATE] = 0
    for start, length, speaking, error in [
        (0, RATE, None, NoSpeechError),
        (2 * RATE, 300, None, TooShortError),
        (2 * RATE, RATE, np.zeros(200, bool), NoSpeechError),
    ]:
        result = window(scorer, FRAME_KEYS, pair, start, length, speaking=speaking)
        assert [type(result.failures[key]) for key in FRAME_KEYS] == [error] * 6
    later = (KEYS, pair, 2 * RATE, 2 * RATE)
    assert window(scorer, *later).scores == window(SlidingScorer(RATE), *later).scores


def test_a_measure_that_fails_costs_only_that_measure_for_that_window(monkeypatch):
    broken, spectra = [True], framewise.FrameBlock.spectra

    def failing(block):
        if broken and sys._getframe(1).f_code is WSS.fill.__code__:
            raise RuntimeError("broken")
        return spectra(block)

    monkeypatch.setattr(framewise.FrameBlock, "spectra", failing)
    pair, scorer, keys = noisy_pair(3), SlidingScorer(RATE), KEYS[::-1]
    result = window(scorer, keys, pair, 0, 2 * RATE)
    assert (list(result.failures), len(result.scores)) == (["wss"], len(KEYS) - 1)
    broken.clear()
    assert window(scorer, keys, pair, 0, 3 * RATE).scores["wss"] == score("wss", *pair)


@pytest.mark.kernels
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("sample", [np.nan, np.inf, 3e38])
def test_a_wild_sample_never_gives_nan_and_later_windows_are_unharmed(side, sample):
    pair, scorer = noisy_pair(5), SlidingScorer(RATE)
    pair[side][20000] = sample
    for start in (0, RATE):
        result = window(scorer, KEYS, pair, start, 3 * RATE)
        assert np.isfinite(list(result.scores.values())).all()
        assert all(isinstance(error, ScoringError) for error in result.failures.values())
        assert sorted([*result.scores, *result.failures]) == sorted(KEYS)
    later = (KEYS, pair, 2 * RATE, 3 * RATE)
    expected = window(SlidingScorer(RATE), *later).scores
    assert window(scorer, *later).scores == pytest.approx(expected, abs=1e-6)


def test_infinite_ratios_are_clamped():
    speech = noisy_pair(2)[0]
    keys = ["snr", "si_sdr", "si_sdr_improvement"]
    scores = slide(SlidingScorer(RATE), keys, 0, speech, speech, speech).scores
    assert scores == {"snr": 100, "si_sdr": 100, "si_sdr_improvement": 0}


def test_an_input_that_starts_late_is_compared_on_its_own_part():
    reference, processed, noisy = enhanced(6)
    processed[: 2 * RATE] = 0
    keys, tail = [*IMPROVEMENTS, "sir", "sar"], slice(2 * RATE, None)
    scores = slide(SlidingScorer(RATE), keys, 0, reference, processed, noisy[tail]).scores
    expected = library_scores(reference[tail], processed[tail], noisy[tail])
    assert scores == pytest.approx({key: expected[key] for key in keys}, abs=1e-6)


def test_stoi_improvement_slides():
    signals, scorer = enhanced(5), SlidingScorer(RATE)
    for start in (0, RATE, 2 * RATE):
        gain = window(scorer, ["stoi_improvement"], signals, start, 3 * RATE).scores
        after, before = (
            definitions.intelligibility(signals[0], side, RATE, start, start + 3 * RATE)["stoi"]
            for side in signals[1:]
        )
        assert gain == {"stoi_improvement": pytest.approx(after - before, abs=1e-5)}


def test_measures_of_an_input_fail_without_one():
    result = slide(SlidingScorer(RATE), ["sir", "stoi_improvement", "stoi"], 0, *noisy_pair(2))
    assert list(result.scores) == ["stoi"]
    assert "needs the input" in str(result.failures["sir"])


def test_a_position_years_into_a_stream_scores_like_the_start():
    pair, far = noisy_pair(2), 5 * 365 * 86400 * RATE // 15360 * 15360  # on every frame grid
    assert slide(SlidingScorer(RATE), KEYS, far, *pair).scores == {k: score(k, *pair) for k in KEYS}


def test_a_stream_keeps_about_100_kb_at_most_and_no_audio():
    pair = [np.random.default_rng(seed).random(11 * RATE, np.float32) for seed in (0, 1)]
    window(SlidingScorer(RATE), CHEAP_DEFAULTS, pair, 0, 8 * RATE)
    tracemalloc.start()
    scorer = SlidingScorer(RATE)
    for start in range(4):  # steady noise is the worst case: STOI drops none of its frames
        window(scorer, CHEAP_DEFAULTS, pair, start * RATE, 8 * RATE)
    audio = weakref.ref(pair[0])
    del pair
    assert audio() is None
    gc.collect()
    with_scorer = tracemalloc.get_traced_memory()[0]
    del scorer
    held = with_scorer - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 50_000 < held < 105_000


def test_the_default_measures_without_pesq_import_neither_it_nor_scipy_signal():
    code = f"""
import sys
from sqmon.measures.sliding import SlidingScorer, score_window
from sqmon.speech import bundled_speech
speech = bundled_speech()[:32000]
window = SlidingScorer(16000).window(0, speech, speech / 2)
assert not score_window(window, {CHEAP_DEFAULTS}).failures
assert not {{"sqmon.measures.algorithms.pesq", "scipy.signal", "scipy.fft"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_steady_pesq_is_not_tipped_by_one_thump_and_still_sees_real_damage():
    x = material.pair()[0][: 6 * RATE]
    thump = np.zeros_like(x)
    thump[40_000:40_512] = np.hanning(512) * np.cos(np.arange(-256, 256) * 2 * np.pi * 31 / RATE)

    def both_ways(reference, processed):
        raws = (pesq.raw_score(reference, processed, RATE, "wb", steady=s) for s in (False, True))
        return [pesq.mos_lqo(raw, "wb") for raw in raws]

    sizes = [10 ** (db / 20) for db in range(-20, -4, 2)]
    standard, steady = np.min([both_ways(x + a * thump, x + 0.7 * a * thump) for a in sizes], 0)
    assert standard < 4.45 < 4.55 < steady
    standard, steady = both_ways(x, np.clip(x, -0.05, 0.05))
    assert steady == pytest.approx(standard, abs=0.1) and steady < 3


@pytest.mark.parametrize(("late", "searches"), [(0, 1), (400, 3)])
def test_a_doubt_costs_one_search_unless_the_delay_did_move(monkeypatch, late, searches):
    x, y = (side.copy() for side in noisy_pair(12, noise=0.002))
    y[4 * RATE : 7 * RATE] = np.roll(y, late)[4 * RATE : 7 * RATE]
    starts, scorer = range(RATE, 4 * RATE, RATE), SlidingScorer(RATE)
    expected = [sqmon.pesq(x[at:][: 8 * RATE], y[at:][: 8 * RATE], RATE) for at in starts]
    calls = spy(monkeypatch, pesq, "raw_score")
    results = [window(scorer, ["pesq"], (x, y), at, 8 * RATE, exact_from=7 * RATE) for at in starts]
    assert [result.scores["pesq"] for result in results] == pytest.approx(expected, abs=0.005)
    assert len(calls) == searches


def test_the_input_shares_the_references_work_and_scores_as_it_would_alone(monkeypatch):
    signals, keys = enhanced(9), ["pesq", "pesq_improvement"]
    both, alone = SlidingScorer(RATE), SlidingScorer(RATE)
    heard = spy(monkeypatch, SideTrack, "hear")
    for start in range(RATE, 5 * RATE, RATE):
        before = window(alone, ["pesq"], signals[::2], start, 5 * RATE, aligned=True).scores
        heard.clear()
        scores = window(both, keys, signals, start, 5 * RATE, aligned=True).scores
        assert scores["pesq"] - scores["pesq_improvement"] == pytest.approx(before["pesq"])
        assert len(heard) == 3
        heard.clear()


def test_a_scored_window_is_freed_without_the_garbage_collector():
    signals = [side.copy() for side in enhanced(4)]
    audio = weakref.ref(signals[0])
    gc.disable()
    try:
        slide(SlidingScorer(RATE), list(IMPROVEMENTS), RATE, *signals, aligned=True)
        del signals
        assert audio() is None
    finally:
        gc.enable()


@settings(max_examples=20, deadline=None)
@given(st.lists(st.sampled_from([0, 0.005, 0.4, 1, 1, 1, 4, -1]), min_size=4, max_size=9))
def test_sliding_si_sdr_is_that_of_each_window_alone(moves):
    pair, scorer = enhanced(12)[:2], SlidingScorer(RATE)
    for start in np.clip(np.cumsum(moves) * RATE, 0, 9 * RATE).astype(int).tolist():
        alone = sqmon.si_sdr(*(side[start : start + 3 * RATE] for side in pair), RATE)
        scores = window(scorer, ["si_sdr"], pair, start, 3 * RATE).scores
        assert scores["si_sdr"] == pytest.approx(alone, abs=1e-6)
