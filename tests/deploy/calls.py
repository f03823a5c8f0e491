"""A sender whose streams a test can change while they play."""

import threading
import time
from contextlib import ExitStack, contextmanager

import numpy as np

from sqmon.speech import SAMPLE_RATE
from sqmon.tap import Tap

BLOCK = SAMPLE_RATE // 10


@contextmanager
def playing(streams, endpoint, speed=1):
    """Loop each stream's audio by role. `streams` is read again for every block."""
    stop = threading.Event()

    def play(taps):
        start, position = time.monotonic(), 0
        while not stop.wait(start + position / SAMPLE_RATE / speed - time.monotonic()):
            indices = np.arange(position, position + BLOCK)
            for name, tap in taps.items():
                roles = streams[name].items()
                tap.send(**{role: audio.take(indices, mode="wrap") for role, audio in roles})
            position += BLOCK

    with ExitStack() as stack:
        taps = {name: stack.enter_context(Tap(name, SAMPLE_RATE, endpoint)) for name in streams}
        thread = threading.Thread(target=play, args=(taps,))
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield
