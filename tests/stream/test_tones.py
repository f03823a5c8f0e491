import numpy as np
import pytest

from sqmon.stream.whole import speech_seconds
from tests.stream.material import both, noise, pair, play, speech, through

# Frequencies, and seconds on and off.
TONES = {
    "american ring": ((440, 480), 2, 4),
    "british ring": ((400, 450), 0.4, 0.2),
    "european busy": ((425,), 0.5, 0.5),
    "american busy": ((480, 620), 0.5, 0.5),
    "dial": ((350, 440), 3, 1),
    "key 1": ((697, 1209), 0.07, 0.07),
    "key D": ((941, 1633), 0.1, 0.1),
}


def bursts(name, rate, seconds=20):
    """Their edges fall at all places in a cell and in a tick."""
    frequencies, on, off = TONES[name]
    time = np.arange(seconds * rate) / rate
    waves = sum(0.1 * np.sin(2 * np.pi * hertz * time + hertz) for hertz in frequencies)
    return (waves * (time % (on + off + 0.0137) > off + 0.0137)).astype(np.float32)


@pytest.mark.kernels
@pytest.mark.parametrize("name", TONES)
@pytest.mark.parametrize("rate", [8000, 16000])
def test_telephone_tones_are_not_speech(name, rate):
    line = through("g711", bursts(name, rate) + noise(20 * rate, -60) + 0.01, rate)
    assert speech_seconds(line, rate) <= 0.02  # the offset begins with a click


@pytest.mark.kernels
def test_bursts_of_a_hummed_note_or_of_three_tones_still_open_the_gate():
    time = np.arange(80_000) / 8000
    for frequencies in ((210,), (400, 600, 800)):
        waves = sum(0.1 * np.sin(2 * np.pi * hertz * time) for hertz in frequencies)
        assert speech_seconds((waves * (time % 1 > 0.7)).astype(np.float32), 8000) > 2.5


@pytest.mark.parametrize("codec", ["gsm", "opus24"])
@pytest.mark.parametrize("name", ["american busy", "key 1"])
def test_tones_in_a_call_lower_no_score(codec, name):
    x, y, rate = pair(codec)
    gap = np.zeros(rate // 2, np.float32)
    call = np.concatenate([speech(rate), gap, bursts(name, rate), gap, speech(rate)])
    plain, run = play(both(x, y, rate)), play(both(call, through(codec, call, rate), rate))
    assert run.scores("pesq").min() > plain.scores("pesq").min() - 0.15
    assert run.scores("stoi").min() > plain.scores("stoi").min() - 0.01
    assert (run.states, run.impairments) == (["scoring"], set())
