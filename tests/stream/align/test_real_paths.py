"""Jitter buffers, wrong clocks, rooms and crossed streams, under default settings."""

import numpy as np
import pytest
import soxr

import sqmon
from benchmarks import confusion_faults as faults
from benchmarks.confusion_cases import recording
from benchmarks.confusion_material import path, talkers
from sqmon.wire import Role
from tests.stream.material import blocks, both, level, noise, play, speech
from tests.support import shared

# A talker, a codec, and whether the reference has a room's noise.
PATHS = [
    pytest.param(*each, id="-".join(map(str, each)))
    for each in (
        ("austen", "opus24", False),
        ("austen", "g711", True),
        ("nine", "opus32", True),
        ("p225", "g722", False),
        ("cards", "opus12", True),
    )
    if each[0] in talkers()
]
each_path = pytest.mark.parametrize(("talker", "codec", "room"), PATHS)


def causes(run):
    return {str(cause) for _, status in run.statuses for cause in status.causes}


def assert_always_healthy(run):
    verdicts = [status.verdict for _, status in run.statuses]
    assert {*verdicts[verdicts.index("healthy") :]} == {"healthy"}
    assert not causes(run)


def call(name):
    shared("calls")
    reference = "music_reference.flac" if name == "music" else "reference.flac"
    return recording("calls", reference, f"{name}.flac", 8000 if "pcmu" in name else 16000)


def pesq(*signals):
    return sqmon.score(*signals, measures=["pesq"])["pesq"]


@pytest.mark.parametrize("name", ["clean", "jitter", "dtx", "pcmu", "swing", "music"])
def test_healthy_call_is_healthy_in_every_second(name):
    run = play(both(*call(name)))
    assert_always_healthy(run)
    assert run.scores("pesq").min() > 4.03 - 0.15  # that of `swing` with its splices undone


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("loss5", {"concealment"}),
        ("pcmu_loss5", {"concealment"}),
        ("burst", {"concealment", "dropouts"}),
        ("grow", {"delay_growth"}),
    ],
)
def test_bad_call_is_degraded_for_the_right_cause(name, right):
    run = play(both(*call(name)))
    assert run.status.verdict == "degraded"
    assert run.impairments and run.impairments <= right


@pytest.mark.parametrize(("name", "undone"), [("swing", 4.03), ("grow", 4.01)])
def test_recorded_splices_do_not_lower_a_file_score(name, undone):
    assert undone - 0.15 < pesq(*call(name)) < pesq(*call("clean"))


@each_path
@pytest.mark.parametrize("every", [0.5, 3])
def test_splices_are_undone(talker, codec, room, every):
    x, y, rate = path(talker, codec, room=room)
    run = play(both(x, faults.spliced(y, rate, every, 4), rate, 1))
    assert_always_healthy(run)
    assert run.mean("pesq") == pytest.approx(play(both(x, y, rate, 1)).mean("pesq"), abs=0.15)


@each_path
def test_sparse_splices_in_a_file_are_undone(talker, codec, room):
    x, y, rate = path(talker, codec, room=room)
    output = faults.spliced(y, rate, 3, 4)
    assert pesq(x, output, rate) == pytest.approx(pesq(x, y, rate), abs=0.15)


@each_path
def test_delay_that_keeps_growing_is_named_alone(talker, codec, room):
    x, y, rate = path(talker, codec, room=room)
    run = play(both(x, faults.spliced(y, rate, 0.2, None), rate, 1))
    assert causes(run) == {"delay_growth"}
    delays = [status.delay_seconds for _, status in run.statuses if status.causes]
    assert 0.3 < delays[0] < 0.55


def test_delay_growth_clears_when_the_delay_comes_back():
    x, y, rate = path("austen", "opus24")
    x, y = np.tile(x, 2), np.tile(y, 2)
    run = play(both(x, faults.spliced(y, rate, 0.25, 70), rate, 1))
    assert causes(run) == {"delay_growth"}
    assert run.status.verdict == "healthy"


@each_path
@pytest.mark.parametrize("speed", [48 / 44.1, 44.1 / 48, 2, 0.5])
def test_wrong_rate_is_named_beside_unaligned(talker, codec, room, speed):
    x, y, rate = path(talker, codec, room=room)
    # It is sent in real time, so its positions fall behind or run ahead.
    output = blocks(Role.PROCESSED, soxr.resample(y, rate * speed, rate), rate, 0.25 / speed)
    run = play(blocks(Role.REFERENCE, x, rate) + [(now * speed, block) for now, block in output])
    named = next(status for _, status in run.statuses if "wrong_rate" in status.causes)
    assert named.speech_seconds <= 10
    assert run.status.causes == ("unaligned", "wrong_rate")
    assert causes(run) == {"unaligned", "wrong_rate"}


def test_wrong_rate_may_begin_and_end_in_mid_call():
    x, y, rate = path("austen", "opus24")
    output = np.concatenate([y, faults.played_at(y, rate, 44.1 / 48), y])
    run = play(both(np.tile(x, 3), output, rate, 1))
    assert {"unaligned", "wrong_rate"} <= causes(run)
    assert run.status.verdict == "healthy"


@pytest.mark.parametrize("seconds", [-1.5, -1.1, 1.1, 1.5])
def test_delay_just_out_of_reach_is_no_wrong_rate(seconds):
    x, shift = speech(), round(abs(seconds) * 16000)
    run = play(both(x, x[shift:] if seconds < 0 else np.pad(x, (shift, 0)), 16000, 1))
    assert run.status.causes == ("unaligned",) and "wrong_rate" not in run.impairments


def test_file_at_a_wrong_rate_is_refused_with_its_speed():
    with pytest.raises(sqmon.UnalignedError, match=r"at 1\.09 times its speed"):
        pesq(speech(), faults.played_at(speech(), 16000, 48 / 44.1), 16000)


@each_path
@pytest.mark.parametrize("speed", [1.01, 0.99, 1.002, 0.998])
def test_clock_that_is_far_off_is_followed(talker, codec, room, speed):
    x, y, rate = path(talker, codec, room=room)
    x, y = x[: 20 * rate], y[: 20 * rate]
    steady, run = (play(both(x, z, rate, 1)) for z in (y, faults.played_at(y, rate, speed)))
    assert_always_healthy(run)
    assert run.status.clock_drift_ppm == pytest.approx(1e6 / speed - 1e6, abs=20)
    # Resampling trims the band, which shows where a codec reaches 30 dB.
    for key, tolerance in (("stoi", 0.005), ("pesq", 0.1), ("segsnr", 2.5)):
        assert run.mean(key) == pytest.approx(steady.mean(key), abs=tolerance)


@each_path
@pytest.mark.parametrize(("seconds", "direct_db"), [(0.5, -10), (0.8, -15)])
def test_delay_through_a_room_is_that_of_its_first_arrival(talker, codec, room, seconds, direct_db):
    x, y, rate = path(talker, codec, room=room)
    first = sqmon.score(x, y, rate, measures=["snr"]).delay_seconds + 0.1
    output = np.pad(faults.reverberant(y, rate, seconds, direct_db), (rate // 10, 0))
    run = play(both(x, output, rate, 1))
    delays = [status.delay_seconds for _, status in run.statuses if status.state == "scoring"]
    assert delays == pytest.approx([first] * len(delays), abs=0.001)
    assert (run.states, run.status.delay_steps) == (["scoring"], 0)
    scores = sqmon.score(x, output, rate, measures=["snr"])
    assert (scores.delay_seconds, scores.delay_steps) == (pytest.approx(first, abs=0.001), ())


@each_path
@pytest.mark.parametrize("at", [0, 6])
def test_crossed_stream_is_unaligned_and_its_pauses_are_no_mute(talker, codec, room, at):
    x, y, rate = path(talker, codec, room=room)
    other = speech(rate)[::-1][rate:]
    other = np.resize(other, len(y)) * (np.arange(len(y)) % (4 * rate) < 1.5 * rate)
    run = play(both(x, np.concatenate([y[: at * rate], other[: len(y) - at * rate]]), rate))
    assert run.entered("unaligned") - at < 12
    assert "muted" not in run.states and "wrong_rate" not in run.impairments


@each_path
@pytest.mark.parametrize("crossed", [False, True])
def test_mute_ends_in_scoring_only_if_the_right_speech_comes_back(talker, codec, room, crossed):
    x, y, rate = path(talker, codec, room=room)
    x, y = np.tile(x, 2), np.tile(y, 2)
    other = np.resize(speech(rate)[::-1][rate:], len(y))
    other *= np.arange(len(y)) % (3 * rate) < 1.5 * rate
    output = np.r_[y[: 8 * rate], np.zeros(3 * rate), (other if crossed else y)[11 * rate :]]
    run = play(both(x, output, rate))
    after = run.states[run.states.index("muted") + 1 :]
    if crossed:
        assert after == ["unaligned"] and run.entered("unaligned") < 11 + 7
    else:
        assert after[-1] == "scoring" and "unaligned" not in after


@each_path
@pytest.mark.parametrize(("at", "seconds"), [(0.3, 2), (0.82, 2), (0.5, 3.5)])
def test_speech_that_is_cut_out_of_a_file_counts_as_lost(talker, codec, room, at, seconds):
    x, y, rate = path(talker, codec, room=room)
    cut = np.arange(round(seconds * rate)) + round(at * len(y))
    silenced = y.copy()
    silenced[cut] = 0
    scores = sqmon.score(x, np.delete(y, cut), rate, measures=["pesq"])
    assert scores["pesq"] == pytest.approx(pesq(x, silenced, rate), abs=0.15)
    ((when, delay),) = scores.delay_steps
    assert (when, delay) == (pytest.approx(cut[0] / rate, abs=0.3), pytest.approx(-seconds, 0.01))
    assert any("counts as dead there" in note for note in scores.notes)


@each_path
def test_pauses_that_are_left_out_lose_no_speech(talker, codec, room):
    x, y, rate = path(talker, codec, room=room)
    pause = noise(round(0.8 * rate), level(x) - 45)
    first, second, third = np.array_split(x, 3)
    reference = np.concatenate([first, pause, second, pause, third])
    scores, whole = (sqmon.score(each, y, rate, measures=["stoi"]) for each in (reference, x))
    assert scores["stoi"] == pytest.approx(whole["stoi"], abs=0.005)
    assert [delay for _, delay in scores.delay_steps] == pytest.approx([-0.8, -1.6], abs=0.002)
    run = play(both(reference, y, rate))
    assert (run.states, run.status.delay_steps) == (["scoring"], 2)
    assert run.scores("stoi").min() > play(both(x, y, rate)).scores("stoi").min() - 0.02
