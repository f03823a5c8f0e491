"""The frame measures, STOI, ESTOI and the composites against the published listings' values."""

import json

import numpy as np
import pytest
import soundfile

import sqmon
from tests.measures.definitions import FRAME_KEYS
from tests.measures.signals import KEYS, frames, noisy_pair, score
from tests.support import package, shared


@pytest.fixture(scope="module")
def corpus():
    entries = json.loads(shared("corpus", "expected.json").read_text())["pairs"]
    for entry in entries:
        sides = [
            soundfile.read(shared("corpus", entry[side]))[0] for side in ("reference", "processed")
        ]
        entry["pair"] = (*sides, entry["rate"])
        entry["values"]["estoi"] = entry["details"]["estoi_matlab_resampler"]
    return {entry["id"]: entry for entry in entries}


@pytest.mark.parametrize("key", KEYS)
def test_every_corpus_pair_matches(corpus, key):
    expected = {name: entry["values"][key] for name, entry in corpus.items()}
    if key == "fwsegsnr":  # 56 frames of dead output count -10 dB, not 35
        count = len(frames(key, *corpus["burstloss_8k"]["pair"]).values)
        expected["burstloss_8k"] -= 45 * 56 / count
    scores = {name: score(key, *entry["pair"]) for name, entry in corpus.items()}
    assert scores == pytest.approx(expected, abs=1e-3 if key == "fwsegsnr" else 1e-4)


@pytest.mark.parametrize("name", ["opus12_16k", "silence_16k", "gsm_8k", "mp3_44k"])
def test_corpus_frame_values_match(corpus, name):
    expected = np.load(shared("corpus", "frames", f"{name}.npz"))
    for key in FRAME_KEYS:
        values = frames(key, *corpus[name]["pair"]).values
        np.testing.assert_allclose(values, expected[key], 0, 0.05 if key == "wss" else 1e-3)


def test_corpus_composites_match(corpus):
    rated = {name: entry for name, entry in corpus.items() if "csig" in entry["values"]}
    assert rated
    for name, entry in rated.items():
        expected = [entry["values"][key] for key in ("csig", "cbak", "covl")]
        assert sqmon.composite(*entry["pair"]) == pytest.approx(expected, abs=0.01), name


def test_stoi_and_estoi_agree_with_pystoi():
    peer = package("pystoi").stoi
    pair = (*map(np.float64, noisy_pair(4, 10000, noise=0.03)), 10000)  # no resampler differs
    assert sqmon.stoi(*pair) == pytest.approx(peer(*pair), abs=1e-5)
    assert sqmon.estoi(*pair) == pytest.approx(peer(*pair, extended=True), abs=1e-5)
