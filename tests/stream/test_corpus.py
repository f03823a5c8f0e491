import json

import pytest
import soundfile

from tests.stream.material import both, play
from tests.support import shared

TOLERANCES = {"stoi": 1e-4, "pesq": 0.005}


def corpus():
    for case in json.loads(shared("corpus", "expected.json").read_text())["pairs"]:
        x, y = (
            soundfile.read(shared("corpus", case[role]), dtype="int16")[0]
            for role in ("reference", "processed")
        )
        yield case, x, y


def test_first_window_of_every_corpus_pair_has_the_reference_values():
    for case, x, y in corpus():
        if case["rate"] <= 16000:
            window = len(x) / case["rate"]
            timed = both(x, y, case["rate"], end=True)
            run = play(timed, window=window, max_delay=0, pauses="keep")
            values = case["values"]
            values["pesq"] = values.get("pesq_wb", values["pesq_nb"])
            assert len(run.status.scores) == 7, case["id"]
            for key, score in run.status.scores.items():
                expected = pytest.approx(values[key], abs=TOLERANCES.get(key, 1e-3))
                assert score == expected, (case["id"], key)


def test_every_corpus_pair_is_aligned_and_scored_by_default():
    for case, x, y in corpus():
        run = play(both(x, y, case["rate"], end=True))
        assert run.states[-2:] == ["scoring", "ended"], case["id"]
        assert not any(window.fault for window in run.windows), case["id"]
        assert run.status.delay_seconds == pytest.approx(0, abs=0.001), case["id"]
