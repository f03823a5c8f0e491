"""A ratio means something only if both sides compute the same thing on sound material."""

import numpy as np
import pytest

import sqmon
from benchmarks import material, peers
from benchmarks.timing import Comparison, print_comparisons
from tests.support import missing


@pytest.mark.parametrize("key", peers.PEERS)
def test_each_peer_computes_what_sqmon_does(key):
    pair = (*material.pair(3, 16000, "noisy"), 16000)
    try:
        theirs = peers.PEERS[key].score(*pair)
    except SystemExit:
        missing(peers.PEERS[key].package)
    assert getattr(sqmon, key)(*pair) == pytest.approx(theirs, abs=0.005)


def test_the_stepping_condition_steps_the_delay():
    reference, processed = material.pair(10, 16000, "stepping")
    for index, delay in enumerate(material.DELAYS[:2]):
        part = slice(80000 * index + 8000, 80000 * index + 72000)
        undelayed = np.roll(processed, -round(delay * 16000))
        assert sqmon.stoi(reference[part], undelayed[part], 16000) > 0.95


def test_a_ratio_below_its_least_fails_the_table(capsys):
    rows = [Comparison("a", "peer", 1, 30, 10, 25), Comparison("b", "peer", 1, 9, 10, 25)]
    assert print_comparisons("Speed", rows[:1])
    assert not print_comparisons("Speed", rows)
    assert "TOO SLOW" in capsys.readouterr().out
