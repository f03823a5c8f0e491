"""The daemon on what it was not tuned for: other rates, faults, a device and more measures."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import material, peers, recordings, timing
from benchmarks.daemon import PEER, Cost, window_cost, zeromq_cost
from benchmarks.load import Load
from benchmarks.running import Running
from benchmarks.timing import Comparison, Target, print_comparisons, print_targets
from tests.plugins import environment, install
from tests.sources.pulse import PulseServer

STREAMS = 40
SLOW_PLUG_IN = """
import time, sqmon
def busy(audio):
    until = time.process_time() + 2
    while time.process_time() < until:  # holding the GIL
        pass
    return 1
SLOW = sqmon.Measure("slow", "Slow", "", 0, 1, busy)
"""


def device_cost() -> Cost:
    with (
        PulseServer() as pulse,
        Running("--device", "pulse", zmq=False, env=pulse.env) as daemon,
        pulse.playing(np.tile(recordings.coded()[0], 3).T.copy()),
    ):
        return window_cost(daemon, recordings.coded())


def beside(key: str, streams: int, rate: int, env: dict[str, str] | None = None) -> bool:
    """So many streams for 30 s, with and without a slow measure."""
    scrapes = []
    for measures in ("pesq", f"pesq,{key}"):
        with Running("--measures", measures, env=env) as daemon:
            with Load(daemon.endpoint, streams, length=30, rate=rate) as load:
                load.wait()
            time.sleep(2)
            scrapes.append(daemon.scrape())
    alone, together = (scrape.total("windows_scored_total", '"pesq"') for scrape in scrapes)
    lost = 2 * load.seconds - scrapes[1].total("received_audio_seconds_total")
    own = scrapes[1].total("windows_scored_total", f'"{key}"')
    targets = [
        Target("PESQ windows without it", alone),
        Target("PESQ windows beside it", together, least=alone),
        Target("Audio lost", round(lost, 2), "s", 0),
        Target("Its own windows", own, least=streams),
    ]
    return print_targets(f"{streams} streams at {rate // 1000} kHz beside {key}", targets)


def slow_measures() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        install(Path(folder), "slow-measure", SLOW_PLUG_IN, slow="SLOW")
        holds = beside("slow", 6, 16000, environment(Path(folder)))
    return beside("zimtohrli", 20, 48000) and holds


def _peer_seconds_for_the_rest() -> float:
    pair = (*material.pair(8), 16000)
    newest = (*(x[-16000:] for x in pair[:2]), 16000)

    def the_rest() -> None:
        peers.score(("estoi", "si_sdr", "sdr"), *pair)
        peers.score(("fwsegsnr",), *newest)

    return min(timing.peer_seconds(the_rest) for _ in range(3))


def main() -> int:
    rows = []
    cases = [(8000, "opus"), (48000, "opus"), *((16000, c) for c in ("noisy", "lossy", "stepping"))]
    for rate, condition in cases:
        sent, work = recordings.coded(rate, condition), f"{rate // 1000} kHz, {condition}"
        rows.append(Comparison(work, PEER, *zeromq_cost(STREAMS, sent, rate=rate)))
    ours, peer = zeromq_cost(STREAMS, recordings.coded(), "--measures", "all")
    rows.append(Comparison("16 kHz, all measures", PEER, ours, peer + _peer_seconds_for_the_rest()))
    rows.append(Comparison("One stream from a device", PEER, *device_cost()))
    holds = print_comparisons("Daemon, wide: CPU time for a scored window", rows)
    return 0 if slow_measures() and holds else 1


if __name__ == "__main__":
    sys.exit(main())
