import json

import numpy as np
import pytest

import sqmon
from benchmarks.confusion_material import read
from benchmarks.enhancers import gated, truth
from sqmon.demo.effects import denoise
from sqmon.wire import Role
from tests.stream.material import blocks, delayed, level, noise, play, speech
from tests.stream.sounds import RATE, in_turns, melody, typing
from tests.support import shared

NOISES = {"fan": lambda length: noise(length, 0, slope=1), "typing": typing, "music": melody}
RECORDED_FAULTS = {
    "gate": {"dropouts"},
    "wrong_rate_model": {"dropouts", "muted", "level"},
    "state_reset": {"clicks"},
    "muted": {"muted"},
}


def mixed(kind, snr_db=8):
    """Return clean speech and the noise to add to it."""
    clean = in_turns(speech())
    return clean, NOISES[kind](len(clean)) * np.float32(10 ** ((level(speech()) - snr_db) / 20))


def watch(noisy, output, clean=None):
    timed = blocks(Role.INPUT, noisy, RATE, 1) + blocks(Role.PROCESSED, output, RATE, 1)
    return play(timed + ([] if clean is None else blocks(Role.REFERENCE, clean, RATE, 1)))


def verdicts(run):
    return {str(status.verdict) for _, status in run.statuses}


def named_in_time(run):
    return {c for _, status in run.statuses if status.speech_seconds <= 10 for c in status.causes}


def usual(run, figure):
    values = (getattr(status, figure) for _, status in run.statuses)
    return np.median([value for value in values if value is not None])


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("with_reference", [False, True])
def test_perfect_denoiser_is_healthy_and_a_bypassed_one_is_named(kind, with_reference):
    clean, added = mixed(kind)
    working, bypassed = (
        watch(clean + added, delayed(output, 320), clean if with_reference else None)
        for output in (clean, clean + added)
    )
    assert (verdicts(working), working.impairments) == ({"idle", "healthy"}, set())
    assert working.status.lost_speech_ratio < 0.03
    assert named_in_time(bypassed) == set(bypassed.status.causes) == {"bypassed"}


@pytest.mark.parametrize("kind", NOISES)
def test_noise_that_is_silenced_while_nobody_talks_is_no_fault(kind):
    _, added = mixed(kind)
    run = watch(added, added * 0)
    assert (verdicts(run), run.impairments) == ({"idle"}, set())


@pytest.mark.parametrize("kind", NOISES)
def test_speech_that_is_removed_is_named(kind):
    clean, added = mixed(kind)
    assert "muted" in named_in_time(watch(clean + added, clean * 0))
    run = watch(clean + added, gated(clean, clean))
    assert named_in_time(run) == {"dropouts"}
    assert 0.05 < usual(run, "lost_speech_ratio") < 0.3  # of a fifth, some is buried in noise


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize(("reduction_db", "gain"), [(6, 1), (12, 0.6), (18, 1.5)])
def test_noise_reduction_is_relative_to_the_gain_on_speech(kind, reduction_db, gain):
    clean, added = mixed(kind)
    output = gain * (clean + added * 10 ** (-reduction_db / 20))
    run = watch(clean + added, output)
    assert usual(run, "noise_reduction_db") == pytest.approx(reduction_db, abs=3)


def test_change_of_noise_is_no_fault_with_all_three_roles():
    (clean, fan), (_, keys) = mixed("fan", 20), mixed("typing", 3)
    noisy = clean + np.where(np.arange(len(clean)) < len(clean) // 2, fan, keys)
    assert verdicts(watch(noisy, denoise(noisy, clean), clean)) == {"idle", "healthy"}


def test_denoiser_that_makes_its_input_worse_is_degraded():
    clean, fan = mixed("fan", 20)
    run = watch(clean + fan, clean + 8 * fan, clean)
    assert "worse_than_input" in named_in_time(run) and run.status.verdict == "degraded"


def recordings(healthy):
    cases = json.loads(shared("enhancers", "manifest.json").read_text())["cases"]
    for case in (case for case in cases if case["healthy"] is healthy):
        noisy = read(f"enhancers/{case['input']}")
        if "processed" in case:
            yield case, noisy, read(f"enhancers/{case['processed']}")
        else:
            yield case, noisy, delayed(noisy, 320) * (case["recipe"]["kind"] == "delay")


@pytest.mark.parametrize("start", [15.08, 29.84])
def test_breath_that_is_removed_before_the_first_word_is_no_dropout(start):
    shared("enhancers")
    names = "input_fan", "rnnoise_fan", "clean"
    run = watch(*(read(f"enhancers/{name}.flac")[round(start * 16000) :] for name in names))
    assert (verdicts(run), run.impairments) == ({"idle", "healthy"}, set())


def test_real_denoisers_are_healthy_in_every_second():
    clean = read(f"{shared('enhancers').name}/clean.flac")
    for case, noisy, output in recordings(healthy=True):
        run = watch(noisy, output)
        assert (verdicts(run), run.impairments) == ({"idle", "healthy"}, set()), case["name"]
        true_db = min(case["noise_reduction_db"] + case["speech_gain_db"], 20)
        assert min(usual(run, "noise_reduction_db"), 20) == pytest.approx(true_db, abs=3)
        if "change" in case["name"]:
            assert verdicts(watch(noisy, output, clean)) == {"idle", "healthy"}
            assert verdicts(watch(noisy - clean, clean * 0)) == {"idle"}


def test_broken_denoisers_are_named_within_10_s_of_speech_and_in_a_file():
    for case, noisy, output in recordings(healthy=False):
        causes = RECORDED_FAULTS.get(case["name"], {"bypassed"})
        assert causes & named_in_time(watch(noisy, output)), case["name"]
        scores = sqmon.score(None, output, RATE, input=noisy)
        assert scores.verdict in ("degraded", "fault"), case["name"]


def test_benchmark_knows_the_truth_of_a_mixture():
    clean, added = mixed("fan")
    clean[np.abs(clean) < 1e-2] = 0
    true = truth(clean, clean + added, (clean + added / 10) / 2)
    assert true == (pytest.approx(20, abs=0.5), 0)
    assert truth(clean, clean + added, gated(clean, clean)).lost_share == pytest.approx(0.2, 0.05)
