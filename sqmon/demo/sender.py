"""Plays the scripted streams in real time, through the same `Tap` that users embed."""

import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sqmon.demo.effects import PACKET_SECONDS
from sqmon.demo.script import ScriptedStream
from sqmon.tap import Tap

_STAGGER_BLOCKS = 97  # so that the streams do not all speak the same words at once


@contextmanager
def sending(streams: Sequence[ScriptedStream], endpoint: str) -> Iterator[None]:
    stop = threading.Event()
    with ExitStack() as stack:
        taps = [
            stack.enter_context(Tap(stream.name, sample_rate=stream.sample_rate, endpoint=endpoint))
            for stream in streams
        ]
        thread = threading.Thread(target=_play, args=(streams, taps, stop), name="sqmon-demo")
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield


def _play(streams: Sequence[ScriptedStream], taps: Sequence[Tap], stop: threading.Event) -> None:
    chance = random.Random(3)
    start, tick = time.monotonic(), 0
    while not stop.wait(start + tick * PACKET_SECONDS - time.monotonic()):
        for index, (stream, tap) in enumerate(zip(streams, taps, strict=True)):
            length = round(PACKET_SECONDS * stream.sample_rate)
            position = (tick + index * _STAGGER_BLOCKS) * length
            block = stream.block(tick * PACKET_SECONDS, range(position, position + length))
            if chance.random() < stream.transport_loss:
                tap.skip("processed", len(block.pop("processed")))
            tap.send(
                reference=block["reference"],
                processed=block.get("processed"),
                input=block.get("input"),
            )
        tick += 1
        if time.monotonic() - start > tick * PACKET_SECONDS + 5:  # suspended: do not catch up
            start = time.monotonic() - tick * PACKET_SECONDS
