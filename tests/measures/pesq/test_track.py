import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqmon.measures.algorithms.pesq import PesqTrack, disturbance, raw_score
from sqmon.measures.algorithms.pesq import side as sides
from sqmon.measures.algorithms.pesq.bad_intervals import UNKNOWN
from tests.measures.signals import noisy_pair

pytestmark = pytest.mark.kernels


def damaged(rate):
    """Speech with a long pause, a change of level and a stretch that needs realigning."""
    x, y = (side.copy() for side in noisy_pair(22, rate, noise=0.002))
    for side in (x, y):
        side[7 * rate : 9 * rate] = 0
    y[12 * rate :] *= 0.3
    y[15 * rate : 16 * rate] = np.roll(y, rate // 25)[15 * rate : 16 * rate]
    return x, y


@settings(max_examples=12)
@given(
    case=st.sampled_from([(16000, "wb"), (16000, "wb_c2"), (16000, "nb"), (8000, "nb")]),
    moves=st.lists(st.sampled_from([0, 0.005, 0.4, 1, 1, 1, 2, -1]), min_size=6, max_size=10),
    first=st.floats(1, 5),
)
def test_any_run_of_windows_scores_as_each_would_alone(case, moves, first):
    rate, mode = case
    pair, track, start = damaged(rate), PesqTrack(rate, mode), round(first * rate)
    for move in moves:
        start = min(max(start + round(move * rate), 0), 14 * rate)
        window = [side[start : start + 8 * rate] for side in pair]
        alone = raw_score(*window, rate, mode, aligned=True)
        assert track.raw_score(*window, start) == pytest.approx(alone, abs=0.002)


def test_a_step_leaves_most_of_the_window_untransformed(monkeypatch):
    pair, track, reused = noisy_pair(12, noise=0.002), PesqTrack(16000, "wb"), []
    transform = sides.frame_densities
    monkeypatch.setattr(
        sides,
        "frame_densities",
        lambda *a: reused.append(len(range(*a[-1].batches))) or transform(*a),
    )
    for start in range(0, 64000, 16000):
        track.raw_score(*(side[start : start + 128000] for side in pair), start)
    assert reused[:4] == [0] * 4 and min(reused[4:]) > 0.7 * 63


def test_a_silent_output_is_left_to_the_whole_window():
    x, _ = noisy_pair(8)
    assert math.isnan(PesqTrack(16000, "wb").raw_score(x, 0 * x, 0))


def test_a_bad_interval_that_stays_the_same_is_correlated_once(monkeypatch):
    pair, track, unknown = damaged(16000), PesqTrack(16000, "wb"), []
    retry = disturbance._retry

    def counting(*arguments):
        unknown.append(list(arguments[-2]["shift"] == UNKNOWN))
        return retry(*arguments)

    monkeypatch.setattr(disturbance, "_retry", counting)
    for start in (192000, 224000):
        track.raw_score(*(side[start : start + 128000] for side in pair), start)
    assert all(unknown[0]) and not all(unknown[1])
