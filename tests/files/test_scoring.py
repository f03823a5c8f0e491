import json
import pickle
import re
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import sqmon
from sqmon.dsp.resample import resample
from tests.files.material import RATE, delayed, noisy, speech
from tests.support import ROOT, shared

CLEAN = speech(7)
OUTPUT = noisy(CLEAN)


def test_unaligned_scores_are_the_published_ones():
    for pair in json.loads(shared("corpus", "expected.json").read_text())["pairs"]:
        if pair["rate"] > RATE:
            continue
        signals = [soundfile.read(shared("corpus", pair[s]))[0] for s in ("reference", "processed")]
        expected = pair["values"] | {"estoi": pair["details"]["estoi_matlab_resampler"]}
        expected["pesq"] = expected.get("pesq_wb", expected["pesq_nb"])
        scores = sqmon.score(*signals, pair["rate"], align=False)
        if pair["id"] == "identical_16k":
            expected |= dict.fromkeys(("snr", "si_sdr", "sdr"), np.inf)
        if pair["id"] == "burstloss_8k":  # its 56 dead frames go from 35 to -10 dB
            expected["fwsegsnr"] -= 56 * 45 / ((pair["samples"] - 240) // 60)
        for key, value in scores.items():
            tolerance = 0.01 if sqmon.MEASURES[key].unit == "MOS" else 1e-3
            tolerance = 1e-4 if "stoi" in key else tolerance
            assert value == pytest.approx(expected[key], abs=tolerance), (pair["id"], key)


def test_without_alignment_each_score_is_its_functions_even_for_unequal_lengths():
    late = delayed(OUTPUT, 0.3)
    scores = sqmon.score(CLEAN, late, RATE, align=False)
    expected = sqmon.composite(CLEAN, late, RATE)._asdict()
    expected |= {key: getattr(sqmon, key)(CLEAN, late, RATE) for key in scores.keys() - expected}
    assert scores == pytest.approx(expected, abs=1e-6)
    assert scores.delay_seconds is None


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
def test_delay_of_137_ms_is_reported_and_leaves_stoi(rate):
    clean, output, late = (resample(x, RATE, rate) for x in (CLEAN, OUTPUT, delayed(OUTPUT, 0.137)))
    scores = sqmon.score(clean, -late, rate)
    assert scores.delay_seconds == pytest.approx(0.137, abs=1e-4)
    assert scores["stoi"] == pytest.approx(sqmon.score(clean, output, rate)["stoi"], abs=0.002)
    assert scores["snr"] > 19 and not scores.notes
    assert (scores.analysis_rate, scores.pesq_mode) == (
        (8000, "nb") if rate < RATE else (RATE, "wb")
    )


def test_delay_past_max_delay_is_an_error_until_that_is_raised():
    late = delayed(OUTPUT, 2)
    with pytest.raises(sqmon.UnalignedError, match="within 1 s"):
        sqmon.score(CLEAN, late, RATE)
    assert sqmon.score(CLEAN, late, RATE, max_delay=3).delay_seconds == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize(("seconds", "snr"), [(7, -12), (1.2, 10), (0.7, 10)])
def test_audio_in_step_is_scored_even_if_too_noisy_or_short_to_show_a_delay(seconds, snr):
    clean = speech(seconds, start=0.3)
    assert sqmon.score(clean, noisy(clean, snr), RATE, measures="snr")["snr"] == pytest.approx(
        snr, abs=0.2
    )


@pytest.mark.parametrize("align", [True, False])
def test_output_that_ends_early_is_dead_for_the_rest(align):
    forgiven, cut = (sqmon.score(CLEAN, OUTPUT[:-n], RATE, align=align) for n in (7000, 3 * RATE))
    silenced = np.pad(OUTPUT[: 4 * RATE], (0, 3 * RATE))
    assert forgiven["stoi"] > 0.95 and not forgiven.notes
    assert cut["stoi"] == pytest.approx(sqmon.stoi(CLEAN, silenced, RATE), abs=1e-3)
    assert cut["pesq"] == pytest.approx(sqmon.pesq(CLEAN, silenced, RATE), abs=1e-3)
    assert "ends 3.0 s early" in cut.notes[0]


def test_output_of_faint_hiss_is_muted_and_a_faint_copy_gets_a_note():
    muted = sqmon.score(CLEAN, (OUTPUT - CLEAN) / 100, RATE)
    assert muted.muted and (muted["pesq"], muted["stoi"]) == (1, 0)
    faint = sqmon.score(CLEAN, OUTPUT / 1000, RATE)
    assert faint["stoi"] > 0.95 and "40 dB below" in faint.notes[0]


def test_input_is_aligned_too_and_adds_sir_sar_and_improvements():
    loud = noisy(CLEAN, 8)
    assert sqmon.score(CLEAN, OUTPUT, RATE).keys().isdisjoint({"sir", "sar"})
    scores = sqmon.score(CLEAN, delayed(OUTPUT, 0.1), RATE, input=delayed(loud, 0.03))
    assert scores["sir"] == pytest.approx(20, abs=0.2) and scores["sar"] > 50
    assert scores.improvements["si_sdr_improvement"] == pytest.approx(12, abs=0.1)


def test_skipping_pauses_scores_only_the_talk():
    pause = np.zeros(6 * RATE, np.float32)
    clean, output = (np.concatenate([x[: 3 * RATE], pause, x[3 * RATE :]]) for x in (CLEAN, OUTPUT))
    keep, skip, plain = (
        sqmon.score(*pair, RATE, measures="segsnr", pauses=pauses)["segsnr"]
        for pair, pauses in (
            ((clean, output), "keep"),
            ((clean, output), "skip"),
            ((CLEAN, OUTPUT), "skip"),
        )
    )
    assert skip == pytest.approx(plain, abs=0.5) and keep < skip - 8


def test_long_audio_pools_pesq_over_windows_of_speech_and_says_so():
    talk, hiss = np.tile(speech(10), 4), noisy(CLEAN, 50)[:RATE] - CLEAN[:RATE]
    clean = np.concatenate([talk, np.tile(hiss, 20), np.zeros(10 * RATE), talk[: 10 * RATE]])
    output = np.concatenate([noisy(talk), np.zeros(30 * RATE), noisy(talk)[: 10 * RATE]])
    scores = sqmon.score(clean, output, RATE, measures="pesq,covl,snr", workers=2)
    assert scores["pesq"] == pytest.approx(
        sqmon.pesq(speech(10), noisy(speech(10)), RATE), abs=0.03
    )
    assert scores["snr"] == pytest.approx(sqmon.snr(clean, output, RATE), abs=1e-4)
    assert "pesq, covl: pooled over 5 windows" in scores.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": "pseq"}, 'mean "pesq"'),
        ({"measures": []}, "no measure"),
        ({"measures": ["stoi", "sir"]}, '"sir" needs the input'),
        ({"max_delay": float("nan")}, "max_delay"),
        ({"pauses": "drop"}, "skip or keep"),
        ({"input": OUTPUT[:RATE]}, "input ends"),
        ({"pesq_mode": "wb", "sample_rate": 8000}, "16"),
        ({"reference": None}, "needs a reference"),
        ({"sample_rate": 0}, "sample rate"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sqmon.score(**{"reference": CLEAN, "processed": OUTPUT, "sample_rate": RATE, **options})


def test_long_audio_too_faint_for_the_speech_gate_is_still_pooled():
    clean = np.tile(speech(10), 7)
    loud, faint = (
        sqmon.score(gain * clean, gain * noisy(clean), RATE, measures="pesq", align=False)
        for gain in (1, 1e-3)
    )
    assert faint == pytest.approx(loud, abs=0.01)


@pytest.mark.kernels
@given(
    lengths=st.tuples(*[st.integers(0, 4 * RATE) | st.just(4 * RATE)] * 3),
    skipped=st.integers(0, RATE),
    gain=st.sampled_from([0, 1e-9, -1, 1e4]),
    align=st.booleans(),
    pauses=st.sampled_from(["keep", "skip"]),
)
def test_any_lengths_give_numbers_or_a_scoring_error(lengths, skipped, gain, align, pauses):
    signals = CLEAN, gain * OUTPUT[skipped:], noisy(CLEAN, 5)
    clean, output, loud = (signal[:length] for signal, length in zip(signals, lengths, strict=True))
    with suppress(sqmon.ScoringError):
        scores = sqmon.score(clean, output, RATE, input=loud, align=align, pauses=pauses)
        assert len(scores) == 17
        assert not np.isnan([*scores.values(), *scores.improvements.values()]).any()


def test_scores_survive_pickling_for_process_pools():
    scores = sqmon.score(CLEAN, delayed(OUTPUT, 0.1), RATE, measures="snr")
    copy = pickle.loads(pickle.dumps(scores))
    assert copy == scores and copy.delay_seconds == scores.delay_seconds


def test_every_public_name_loads_and_is_declared_for_type_checkers():
    declared = re.findall(r"(\w+) as \1\b", (ROOT / "sqmon" / "__init__.py").read_text())
    assert sorted(declared) == sorted(sqmon.__all__)
    assert all(getattr(sqmon, name) is not None for name in declared)


def test_tap_loads_neither_numba_nor_scipy():
    code = (
        "import sys, sqmon; sqmon.Tap; sys.exit('numba' in sys.modules or 'scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
