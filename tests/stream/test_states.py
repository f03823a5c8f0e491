import random

import numpy as np
import pytest

import sqmon
from sqmon.stream.events import WindowScored, WindowSkipped
from sqmon.stream.monitor import exhaust
from sqmon.wire import Block, Role
from tests.stream.material import blocks, both, delayed, drifting, level, noise, pair, play, stepped


def with_pauses(samples, rate, fill, talk=3, pause=6):
    """Cut speech into stretches, and put pauses that hold `fill` between them."""
    size = int(talk * rate)
    stretches = samples[: len(samples) // size * size].reshape(-1, size)
    pauses = np.resize(fill, (len(stretches), int(pause * rate))).astype(np.float32)
    return np.hstack([stretches, pauses]).ravel()


@pytest.mark.parametrize("speaker", ["austen", "sentences", "cards"])
@pytest.mark.parametrize("comfort_dbfs", [None, -50])
def test_long_pauses_are_not_scored(speaker, comfort_dbfs):
    x, y, rate = pair("opus24", speaker)
    plain = play(both(x, y, rate))
    fill = noise(9 * rate, comfort_dbfs, seed=2) if comfort_dbfs else np.zeros(1)
    reference = with_pauses(x, rate, noise(7 * rate, -60, slope=1))
    run = play(both(reference, with_pauses(y, rate, fill), rate))
    assert run.mean("stoi") == pytest.approx(plain.mean("stoi"), abs=0.02)
    assert run.mean("pesq") == pytest.approx(plain.mean("pesq"), abs=0.3)
    assert (run.states, run.impairments) == (["scoring"], set())
    assert run.status.speech_seconds == pytest.approx(plain.status.speech_seconds, rel=0.15)


def test_noise_throughout_still_lowers_pesq_when_pauses_are_skipped():
    x, y, rate = pair()
    reference = with_pauses(x, rate, noise(7 * rate, -60))
    output = with_pauses(y, rate, np.zeros(1))
    run = play(both(reference, output + noise(len(output), level(x) - 20, seed=3), rate))
    assert run.mean("pesq") < 2


@pytest.mark.parametrize("codec", ["opus24", "codec2"])
def test_conversation_with_short_turns_is_scored(codec):
    x, y, rate = pair(codec)
    reference = with_pauses(x, rate, noise(rate, -60), talk=1, pause=2)
    output = delayed(with_pauses(y, rate, np.zeros(1), talk=1, pause=2), 0.25 * rate)
    run = play(both(reference, output, rate), measures=("stoi",))
    assert run.states == ["scoring"]
    assert len(run.windows) >= 20
    assert run.mean("stoi") == pytest.approx(play(both(x, y, rate)).mean("stoi"), abs=0.03)


@pytest.mark.parametrize("delay", [0.9, -0.6])
@pytest.mark.parametrize("from_second", [0, 12])
def test_short_words_at_a_long_delay_are_not_taken_for_a_dead_output(delay, from_second):
    x, y, rate = pair()
    room = noise(rate, -75)
    reference, output = (with_pauses(s[: 12 * rate], rate, room, 0.5, 1.5) for s in (x, y))
    output = stepped(np.pad(output, (rate, 0)), rate, from_second + 0.2, delay)
    run = play(both(np.pad(reference, (rate, 0)), output, rate), measures=("stoi",))
    assert set(run.states) <= {"no_speech", "warming_up", "scoring"}
    assert run.status.delay_seconds == pytest.approx(delay, abs=0.001)
    assert run.status.scores["stoi"] > 0.97


def test_call_of_one_short_sentence_is_scored_and_a_garbled_one_scores_worst():
    x, y, rate = pair()
    reference, output, garbled = (np.pad(s[4000:28_000], rate) for s in (x, y, noise(len(x), -25)))
    assert play(both(reference, output, rate, end=True)).status.scores["stoi"] > 0.97
    assert play(both(reference, garbled, rate, end=True)).status.scores["stoi"] == 0


@pytest.mark.parametrize("codec", ["opus24", "codec2"])
def test_call_of_5_s_is_scored_and_its_scores_stay_for_a_minute(codec):
    x, y, rate = pair(codec)
    run = play(both(x[: 5 * rate], delayed(y, 0.3 * rate)[: 5 * rate], rate, end=True))
    assert run.states == ["scoring", "ended"]
    scores = run.wait(60).status.scores
    assert scores == run.windows[-1].scores
    assert scores["stoi"] > 0.75
    assert (run.wait(70).status.state, run.status.scores) == ("ended", {})


def test_first_score_comes_after_3_2_s_of_speech_and_then_one_each_step():
    x, y, rate = pair()
    ends = [window.end_seconds for window in play(both(x, y, rate), step=0.5).windows]
    assert 3.2 <= ends[0] <= 4
    assert np.median(np.diff(ends)) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "steady",
    [
        np.zeros(16000 * 12, np.float32),
        noise(16000 * 12, -30),
        noise(16000 * 12, -30, slope=1),
        noise(16000 * 12, -25, slope=2),
        np.full(16000 * 12, 0.5, np.float32),
        np.sign(np.sin(np.arange(16000 * 12) * 0.17)).astype(np.float32),
        np.sin(np.arange(16000 * 12) * 2 * np.pi * 50 / 16000).astype(np.float32) / 10,
    ],
    ids=["zeros", "white", "pink", "brown", "dc", "square", "hum"],
)
@pytest.mark.parametrize("pauses", ["skip", "keep"])
def test_silence_and_steady_sounds_are_not_speech(steady, pauses):
    run = play(both(steady, steady * 0, 16000), pauses=pauses)
    assert (run.status.state, run.windows, run.impairments) == ("no_speech", [], set())
    assert run.status.speech_seconds < 0.2


def test_speech_under_the_absolute_floor_is_not_scored_but_soft_speech_is():
    x, y, rate = pair()
    assert play(both(x / 10000, y / 1000, rate)).status.state == "no_speech"
    assert play(both(x / 50, y / 12, rate)).status.scores["stoi"] > 0.98


def test_scores_are_held_through_30_s_of_pause_and_then_vanish():
    x, y, rate = pair()
    reference, output = (np.concatenate([s[: 7 * rate], np.zeros(40 * rate), s]) for s in (x, y))
    run = play(both(reference, output, rate))
    assert [state for state in run.states if state != "warming_up"][1:] == ["no_speech", "scoring"]
    assert run.entered("no_speech") == pytest.approx(37, abs=0.6)
    assert all(bool(s.scores) == (s.state == "scoring") for _, s in run.statuses)


@pytest.mark.parametrize("at", [0, 9.3])
@pytest.mark.parametrize("dead", ["zero", "hiss", "louder hiss", "60 dB down", "stuck"])
def test_dead_output_is_muted_within_2_s_and_scores_worst(at, dead):
    x, y, rate = pair()
    fill = {
        "louder hiss": noise(len(y), -58),
        "zero": 0 * y,
        "hiss": noise(len(y), -68),
        "60 dB down": y / 1000,
        "stuck": 0 * y + 0.3,
    }
    output = y.copy()
    output[int(at * rate) : 16 * rate] = fill[dead][int(at * rate) : 16 * rate]
    run = play(both(x, output, rate))
    assert run.entered("muted") - at <= 2.25  # with the pauses between words
    assert next(s for _, s in run.statuses if s.state == "muted").dropout_seconds < 2
    muted = [status for _, status in run.statuses if status.state == "muted"]
    assert all(s.scores["pesq"] == 1 and s.scores["stoi"] == 0 for s in muted)
    assert run.status.dropout_seconds == pytest.approx((16 - at) * 0.87, rel=0.15)
    assert run.status.state == "scoring"


def test_quiet_output_and_a_long_dropout_are_not_muted():
    x, y, rate = pair()
    output = y / 60
    output[9 * rate : int(9.6 * rate)] = 0
    run = play(both(x, output, rate))
    assert (run.states, run.impairments) == (["scoring"], {"level", "dropouts"})


@pytest.mark.parametrize("at", [0, 8])
def test_output_that_stops_arriving_is_no_output_until_it_returns(at):
    x, y, rate = pair()
    timed = blocks(Role.REFERENCE, x, rate) + blocks(Role.PROCESSED, y[: at * rate], rate)
    timed += blocks(Role.PROCESSED, y[17 * rate :], rate, start=17, position=17 * rate)
    run = play(timed)
    assert run.entered("no_output") == pytest.approx(at + 5.3, abs=0.5)
    assert all(s.scores["pesq"] == 1 for _, s in run.statuses if s.state == "no_output")
    assert run.states[-3:] == ["no_output", "warming_up", "scoring"]
    assert min(w.scores["stoi"] for w in run.windows if not w.fault) > 0.98


def test_output_that_is_not_sent_during_a_pause_is_no_fault():
    x, y, rate = pair()
    reference = np.concatenate([x[: 7 * rate], np.zeros(12 * rate), x[7 * rate :]])
    timed = blocks(Role.REFERENCE, reference, rate) + blocks(Role.PROCESSED, y[: 7 * rate], rate)
    timed += blocks(Role.PROCESSED, y[7 * rate :], rate, start=19.5, position=19 * rate)
    run = play(timed)
    assert run.states == ["scoring"]
    assert run.scores("stoi").min() > 0.98


@pytest.mark.parametrize("restarting", [{Role.PROCESSED}, {Role.PROCESSED, Role.REFERENCE}])
@pytest.mark.parametrize("state", ["unaligned", "muted"])
def test_fault_shows_through_a_crash_loop(restarting, state):
    x, y, rate = pair()
    timed = both(x[: 6 * rate], y[: 6 * rate], rate)
    for at in range(6, 24, 2):
        wrong = np.roll(y, 9 * rate) * (state == "unaligned")
        for role, samples in ((Role.REFERENCE, x), (Role.PROCESSED, wrong)):
            run = {"run_id": at} if role in restarting else {"position": at * rate}
            timed += blocks(role, samples[at * rate : (at + 2) * rate], rate, start=at, **run)
    run = play(timed)
    assert run.states == ["scoring", state]
    assert run.entered(state) < 14


def test_scores_vanish_when_nearly_all_is_lost():
    x, y, rate = pair()
    timed = both(x, y, rate, 0.02)
    run = play([(t, b) for t, b in timed if not b.role or t < 6 or b.position % 16000 == 0])
    assert any(time > 10 and not status.scores for time, status in run.statuses)
    assert run.status.transport[Role.PROCESSED].lost_seconds > 15


def test_healthy_window_is_not_failed_by_the_phase_of_pesqs_frames():
    x, y, rate = pair("opus24", "cards")
    for start in range(0, 256, 16):
        run = play(both(x[start:], y[start:], rate, 5), measures=("pesq",))
        assert run.scores("pesq").min() > 3.9, start


def test_output_at_unrelated_positions_of_the_same_run_is_a_fault():
    x, y, rate = pair()
    timed = blocks(Role.REFERENCE, x, rate) + blocks(Role.PROCESSED, y, rate, position=10**7)
    assert play(timed).status.state == "unaligned"


def test_stalled_stream_stops_exporting_scores_and_resumes_without_a_fault():
    x, y, rate = pair()
    y = delayed(y, 0.9 * rate)
    run = play(both(x[: 10 * rate], y[: 10 * rate], rate)).wait(20)
    assert run.entered("stalled") == pytest.approx(15, abs=0.5)
    assert (run.status.scores, run.status.delay_seconds) == ({}, None)
    timed = blocks(Role.REFERENCE, x[10 * rate :], rate, start=20, position=10 * rate)
    run.play(timed + blocks(Role.PROCESSED, y[10 * rate :], rate, start=21, position=10 * rate))
    assert run.states == ["scoring", "stalled", "warming_up", "scoring"]
    assert run.scores("stoi").min() > 0.98


def test_fault_does_not_outlive_a_stall():
    x, y, rate = pair()
    run = play(both(x[: 9 * rate], np.roll(y, 9 * rate)[: 9 * rate], rate)).wait(20)
    run.play(both(x, y, rate, start=20, run_id=2))
    assert run.states == ["unaligned", "stalled", "warming_up", "scoring"]


def test_output_without_a_reference_is_stalled():
    _, y, rate = pair()
    assert play(blocks(Role.PROCESSED, y, rate)).states == ["stalled"]


def test_call_that_ends_with_only_the_reference_flagged_is_no_fault():
    x, y, rate = pair()
    timed = blocks(Role.REFERENCE, x[: 9 * rate], rate, end=True)
    run = play(timed + blocks(Role.PROCESSED, delayed(y, 0.9 * rate)[: 9 * rate], rate)).wait(20)
    assert run.states == ["scoring", "ended"]
    assert run.status.scores["pesq"] > 4


@pytest.mark.parametrize("output_seconds", [0, 6, 11])
def test_call_that_ends_long_after_its_output_keeps_bad_scores(output_seconds):
    x, y, rate = pair()
    timed = blocks(Role.REFERENCE, x[: 14 * rate], rate, end=True)
    timed += blocks(Role.PROCESSED, y[: output_seconds * rate], rate, end=True)
    run = play([(time / 100, block) for time, block in timed]).wait(10)
    assert (run.status.state, run.status.scores["pesq"]) == ("ended", 1)


def test_new_call_under_the_name_of_an_ended_one_starts_afresh():
    x, y, rate = pair()
    run = play(both(x[: 6 * rate], y[: 6 * rate] * 0, rate, end=True)).wait(15)
    run.play(both(x, y, rate, start=15, run_id=2))
    assert run.states == ["muted", "ended", "warming_up", "scoring"]
    assert min(w.scores["stoi"] for w in run.windows if not w.fault) > 0.98


@pytest.mark.parametrize("codec", ["g711", "opus12"])
def test_first_window_of_the_stream_as_it_is_has_the_librarys_values(codec):
    x, y, rate = pair(codec)
    x, y = x[: int(7.1 * rate)], y[: int(7.1 * rate)]
    run = play(both(x, y, rate), window=7.1, max_delay=0, pauses="keep", measures=("all",))
    (window,) = run.windows
    assert window.scores == pytest.approx(dict(sqmon.score(x, y, rate, align=False)), abs=1e-4)


def test_stretched_steps_put_off_only_the_dear_measures_and_hold_their_scores():
    x, y, rate = pair()
    whole, run = play(both(x, y, rate)), play(both(x[:rate], y[:rate], rate))
    run.monitor.stretch_steps(3)
    run.play(both(x[rate:], y[rate:], rate, start=1, position=rate))
    assert np.array_equal(run.scores("wss"), whole.scores("wss"))
    dear = {w.end_seconds: w.scores["pesq"] for w in run.windows if "pesq" in w.scores}
    assert len(dear) == 7
    same = {w.end_seconds: w.scores["pesq"] for w in whole.windows if w.end_seconds in dear}
    assert dear == pytest.approx(same, abs=1e-4)  # frames that are carried over round otherwise
    assert len(run.of(WindowSkipped)) == len(whole.windows) - len(dear)
    assert all("pesq" in s.scores for _, s in run.statuses if s.state == "scoring")


@pytest.mark.parametrize("pauses", ["skip", "keep"])
def test_far_stretched_stream_is_scored_rightly_on_a_share_and_a_mute_shows_as_soon(pauses):
    x, y, rate = pair()
    x, y = np.tile(x, 4), drifting(delayed(np.tile(y, 4), 0.7 * rate), 100)
    y[80 * rate :] = 0
    whole, run = play(both(x, y, rate), pauses=pauses), play([], pauses=pauses)
    run.monitor.stretch_steps(12)
    run.play(both(x, y, rate))
    healthy = [window.scores for window in run.windows if window.end_seconds < 79]
    assert 12 < len(healthy) < 25 < len(run.of(WindowSkipped))
    assert min(scores.get("stoi", 1) for scores in healthy) > 0.98
    assert min(scores.get("pesq", 5) for scores in healthy) > 4.1
    assert run.states == ["scoring", "muted"]
    assert run.entered("muted") == whole.entered("muted")
    assert run.status.speech_seconds == whole.status.speech_seconds


def test_stream_at_the_largest_stretch_still_gets_a_right_score_in_each_cycle():
    x, y, rate = pair()
    run = play([])
    run.monitor.stretch_steps(30)
    run.play(both(np.tile(x, 6), np.tile(y, 6), rate))
    gaps = np.diff([time for time, _ in run.of(WindowScored)])
    assert len(gaps) > 15 and gaps.max() < 13
    assert min(window.scores.get("pesq", 5) for window in run.windows) > 4
    assert run.states == ["scoring"]


def test_far_stretched_stream_gets_its_first_score_as_soon_as_any():
    x, y, rate = pair()
    run = play([])
    run.monitor.stretch_steps(30)
    run.play(both(x, y, rate))
    assert run.entered("scoring") == play(both(x, y, rate)).entered("scoring")


@pytest.mark.parametrize("seed", range(4))
def test_far_stretched_stream_shows_other_speech_as_soon_and_then_scores_as_a_fault(seed):
    random.seed(seed)
    x, y, rate = pair()
    x, y = np.tile(x, 2), np.r_[y[: 14 * rate], np.tile(y, 2)[::-1][14 * rate :]]
    run = play([])
    run.monitor.stretch_steps(30)
    run.play(both(x, y, rate))
    assert run.states == ["scoring", "unaligned"]
    assert run.entered("unaligned") < play(both(x, y, rate)).entered("unaligned") + 1.5
    later = [window for time, window in run.of(WindowScored) if time >= run.entered("unaligned")]
    assert len(later) > 2 and all(window.fault for window in later)


def test_share_of_a_stretched_stream_waits_for_speech():
    x, y, rate = pair()
    x, y = (np.tile(with_pauses(side, rate, np.zeros(1), talk=3, pause=3), 2) for side in (x, y))
    for seed in range(6):  # where in the cycle the share falls
        random.seed(seed)
        run = play(both(x[: 12 * rate], y[: 12 * rate], rate))
        run.monitor.stretch_steps(30)
        run.play(both(x[12 * rate :], y[12 * rate :], rate, start=12, position=12 * rate))
        times = [time for time, _ in run.of(WindowScored)]
        assert np.diff([*times, len(x) / rate]).max() < 10


def test_audio_lost_on_both_sides_is_passed_over_as_a_healthy_stream_is(monkeypatch):
    from sqmon.stream.assessment import Assessment

    x, y, rate = pair()
    timed, add, added = both(np.tile(x, 3), np.tile(y, 3), rate), Assessment.add, []
    run = play([(now, block) for now, block in timed if now <= 10])
    run.monitor.stretch_steps(30)
    monkeypatch.setattr(Assessment, "add", lambda *given: added.append(1) or add(*given))
    run.play([(now, block) for now, block in timed if now > 10 and (now - 0.1) % 2.5 > 1])
    assert 0 < len(added) < 0.2 * 4 * (3 * len(x) / rate - 10)
    assert run.states == ["scoring"]
    assert run.status.transport[Role.REFERENCE].lost_seconds > 15
    assert min(window.scores.get("pesq", 5) for window in run.windows) > 4


def test_mute_does_not_wait_behind_a_gap_that_was_expected():
    x, y, rate = pair()
    timed = both(x[: 12 * rate], np.where(np.arange(12 * rate) < 9 * rate, y[: 12 * rate], 0), rate)
    run = play([(now, block) for now, block in timed if now <= 9])
    run.monitor.expect_gap()
    run.play([(now, block) for now, block in timed if 10 < now <= 11.75])
    assert run.status.state == "muted"
    assert run.status.transport[Role.PROCESSED].lost_seconds == 1


def test_output_may_be_muted_only_between_going_dead_and_being_called_so():
    x, y, rate = pair()
    output, run, seen = np.where(np.arange(len(y)) < 9 * rate, y, 0), play([]), []
    for now, block in sorted(both(x, output, rate), key=lambda each: each[0]):
        run.monitor.push(block, now)
        seen += [now] * run.monitor.may_be_muted
    assert 9 < min(seen) < max(seen) < 11.5


def test_delay_is_kept_over_a_long_gap_that_was_expected():
    x, y, rate = pair()
    timed = both(x, delayed(y, 0.3 * rate), rate)
    run = play([(now, block) for now, block in timed if now <= 9])
    run.monitor.expect_gap()
    for now, block in sorted(timed, key=lambda each: each[0]):
        if now > 17:
            run.monitor.push(block, now)
            assert run.status.delay_seconds == pytest.approx(0.3, abs=0.001)
    assert run.status.scores["stoi"] > 0.98


def test_failing_measure_costs_only_itself(monkeypatch):
    from sqmon.measures.window import Window

    x, y, rate = pair()
    run, score = play(both(x[: 8 * rate], y[: 8 * rate], rate)), Window.score
    monkeypatch.setattr(Window, "score", lambda w, m: 1 / 0 if m.key == "pesq" else score(w, m))
    run.play(both(x[8 * rate :], y[8 * rate :], rate, start=8, position=8 * rate))
    assert "pesq" not in run.status.scores
    assert (run.status.state, run.status.scores["stoi"] > 0.98) == ("scoring", True)
    assert {(e.reason, e.measures) for _, e in run.of(WindowSkipped)} == {("error", ("pesq",))}


def test_end_flag_alone_ends_a_stream():
    assert play([(0, Block(Role.REFERENCE, 16000, 0, b"", end=True))]).states == ["ended"]


@pytest.mark.parametrize("fault", ["none", "muted", "stepped", "stops"])
def test_a_reference_that_leaves_its_work_to_the_output_after_it_changes_no_event(fault):
    x, y, rate = pair()
    y = {
        "none": y,
        "muted": y * (np.arange(len(y)) < 6 * rate),
        "stepped": stepped(y, rate, 5, 0.04),
        "stops": y[: 6 * rate],
    }[fault]
    timed = sorted(both(x, y, rate, 0.4, end=True), key=lambda each: each[0])

    def told(waits):
        monitor, events = sqmon.Monitor(), []
        for (now, block), (then, _) in zip(timed, [*timed[1:], (None, None)], strict=True):
            exhaust(monitor.push_in_stages(block, now, events, waits and then == now))
        events += monitor.finish()
        return [(e.end_seconds, e.scores) if isinstance(e, WindowScored) else e for e in events]

    assert len(expected := told(False)) > 5
    assert told(True) == expected
