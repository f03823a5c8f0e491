"""The whole daemon under default settings: cost beside a peer, scaling and latency."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import peers, recordings, timing
from benchmarks.load import Load, name
from benchmarks.running import CORES, Running
from benchmarks.timing import Comparison, Target, print_comparisons, print_targets
from sqmon.config import Log, load_config
from sqmon.daemon.scheduling.policy import STREAMS_PER_PROCESS
from sqmon.daemon.service import Daemon
from sqmon.stream.events import WindowScored
from tests.support import free_port

FILL_SECONDS = 13  # until every window is full
MEASURED_SECONDS, COMPARED_SECONDS = 15, 30
PEER_STEPS = 24
LEVEL_SECONDS, LEVEL_STEP = 10, 1.04
LONGEST_LAG = 1.0
ROUNDS = 3
PEER = "peer monitor"


class Cost(NamedTuple):
    """CPU seconds for a scored window of the same audio."""

    ours: float  # on all threads, and in the kernel
    peer: float


def _time_peer(sent: list[np.ndarray], rate: int, core: int, parent: Connection) -> None:
    os.sched_setaffinity(0, [core])
    # Once it has freed so large a block, glibc keeps its pages, and the peer is 15% faster.
    np.ones(30 << 20, np.uint8)
    steps = [
        partial(peers.monitor_step, *rows[:2, at * rate : (at + 8) * rate] / 32768, rate)
        for rows in sent
        for at in np.linspace(0, rows.shape[1] // rate - 8, PEER_STEPS // len(sent), dtype=int)
    ]
    steps[0]()
    parent.send(None)
    parent.recv()
    times = []
    for step in steps:
        due = time.monotonic() + COMPARED_SECONDS / len(steps)
        times.append(timing.peer_seconds(step))
        time.sleep(max(due - time.monotonic(), 0))
    parent.send(float(np.mean(times)))


def window_cost(daemon: Running, sent: list[np.ndarray], rate: int = 16000) -> Cost:
    """The peer runs meanwhile on the daemon's core, whose speed may wander.

    It has a process of its own, as it would hold up the senders' thread.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=_time_peer, args=(sent, rate, CORES[0], theirs)).start()
    theirs.close()
    time.sleep(FILL_SECONDS)
    ours.recv()
    before, cpu = daemon.scrape(), daemon.cpu_seconds()
    ours.send(None)
    peer = ours.recv()
    cpu, after = daemon.cpu_seconds() - cpu, daemon.scrape()
    if after.shortfall > before.shortfall:
        raise SystemExit("the daemon skipped windows: is the machine idle?")
    windows = [scrape.total("windows_scored_total", '"pesq"') for scrape in (before, after)]
    return Cost(cpu / (windows[1] - windows[0]), peer)


def zeromq_cost(streams: int, sent: list[np.ndarray], *flags: str, rate: int = 16000) -> Cost:
    with (
        Running(*flags, cores=1) as daemon,
        Load(daemon.endpoint, streams, rate=rate, recordings=sent),
    ):
        return window_cost(daemon, sent, rate)


def probe_cost() -> Cost:
    with Running("--probe", "cat", zmq=False) as daemon:
        return window_cost(daemon, recordings.coded())


def pcm_cost(folder: Path) -> Cost:
    """From ffmpeg, as docs/sources.md has it."""
    endpoint, pcm, config = f"tcp://127.0.0.1:{free_port()}", folder / "pcm", folder / "pcm.yaml"
    np.tile(recordings.coded()[0], 3).T.tofile(pcm)
    source = f'name: pcm, type: zeromq_pcm, connect: "{endpoint}", rate: 16000, channels: 2'
    config.write_text(f"sources: [{{{source}}}]")
    command = ["ffmpeg", "-v", "error", "-re", "-f", "s16le", "-ar", "16000", "-ac", "2", "-i", pcm]
    with (
        Running(config, zmq=False) as daemon,
        subprocess.Popen(
            [*command, "-f", "s16le", f"zmq:{endpoint}"], stdin=subprocess.DEVNULL
        ) as sender,
    ):
        cost = window_cost(daemon, recordings.coded())
        sender.kill()
    return cost


def idle() -> list[Target]:
    with Running() as daemon:
        time.sleep(2)
        cpu, wakings = daemon.cpu_seconds(), daemon.wakings()
        time.sleep(COMPARED_SECONDS)
        cpu, wakings = daemon.cpu_seconds() - cpu, daemon.wakings() - wakings
    return [
        Target("Idle: CPU time in a second", 1000 * cpu / COMPARED_SECONDS, "ms", 1),
        Target("Idle: wakings in a second", wakings / COMPARED_SECONDS, "", 1),
    ]


def first_process_share(folder: Path) -> list[Target]:
    """With every stream in a further process, the first only receives, relays and exports."""
    (config := folder / "two.yaml").write_text("workers: 2")
    prelude = (
        "from sqmon.daemon.scheduling import policy\n"
        "policy.choose_process = lambda streams, may_start, **_: None if may_start else 1"
    )
    with (
        Running(config, prelude=prelude) as daemon,
        Load(
            daemon.endpoint, 0, most=STREAMS_PER_PROCESS, recordings=recordings.real_calls()
        ) as load,
    ):
        load.ramp_to(STREAMS_PER_PROCESS)
        time.sleep(FILL_SECONDS)
        cpu, audio = np.array(daemon.cpu_seconds_each()), load.seconds
        time.sleep(MEASURED_SECONDS)
        first, further = (daemon.cpu_seconds_each() - cpu) / (load.seconds - audio)
    on_paper = min((first + further) / first, 16)  # as if the first could use one core only
    return [
        Target("First process, for a stream-second of another's", 1000 * first, "ms"),
        Target("Sixteen cores over one, on paper", on_paper, "x", least=12),
    ]


def capacity(cores: int, guess: int) -> int:
    """Add streams until a window is skipped or audio waits too long. Return the last good count."""
    held = 0
    calls = recordings.real_calls()
    with (
        Running(cores=cores) as daemon,
        Load(daemon.endpoint, 0, most=3 * guess, recordings=calls) as load,
    ):
        load.ramp_to(guess)
        while load.streams < 3 * guess:
            time.sleep(LEVEL_SECONDS)
            scrape = daemon.scrape()
            behind = load.seconds - scrape.total("received_audio_seconds_total", "reference")
            if scrape.shortfall or behind / load.streams > LONGEST_LAG:
                break
            held, load.streams = load.streams, min(round(load.streams * LEVEL_STEP), 3 * guess)
    return held


@cache
def call_cost() -> Cost:
    return zeromq_cost(48, recordings.real_calls())


@cache
def capacities() -> dict[int, int]:
    """The most streams that one core and two held, tried in turn: a machine's speed wanders."""
    stream_seconds = call_cost().ours
    rounds: dict[int, list[int]] = {cores: [] for cores in (1, 2)[: len(CORES)]}
    for _ in range(ROUNDS):
        for cores, held in rounds.items():
            held.append(
                capacity(cores, round(0.85 * (max([0, *held]) or 0.85 * cores / stream_seconds)))
            )
    print("\nStreams held in each round, by cores:", rounds)
    return {cores: max(held) for cores, held in rounds.items()}


def _send(endpoint: str, streams: int, parent: Connection) -> None:
    with Load(endpoint, 0, most=streams) as load:
        load.ramp_to(streams)
        time.sleep(FILL_SECONDS + 2 * MEASURED_SECONDS)
    parent.send(load.began)


def latency(streams: int) -> float:
    """The 99th percentile of the time from a window's last sample to its score in the snapshot."""
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    seen = []
    config = load_config(listen=f"127.0.0.1:{free_port()}", zmq=endpoint)
    with Daemon(replace(config, log=Log(level="warning"))) as daemon:
        observe = daemon.store.observe

        def timed_observe(stream, group, status, events, audio):
            observe(stream, group, status, events, audio)
            ends = (event.end_seconds for event in events if isinstance(event, WindowScored))
            seen.extend((stream, end, time.time()) for end in ends)

        daemon.store.observe = timed_observe
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        context.Process(target=_send, args=(endpoint, streams, theirs)).start()
        began = {name(index): start for index, start in enumerate(ours.recv())}
    steady = max(began.values()) + FILL_SECONDS
    waits = [at - began[stream] - end for stream, end, at in seen if began[stream] + end > steady]
    return float(np.percentile(waits, 99))


def costs(folder: Path) -> bool:
    """Print the cost of each kind of work. Return whether all hold."""
    opus, calls = recordings.coded(), recordings.real_calls()
    rows = [
        Comparison("48 real calls", PEER, *call_cost(), 35, 70),
        Comparison("50 streams of clean Opus", PEER, *zeromq_cost(50, opus), 50, 100),
        Comparison("One lone stream, by ZeroMQ", PEER, *zeromq_cost(1, opus), 12, 25),
        Comparison("A lone probe", PEER, *probe_cost(), 10, 20),
        Comparison("A lone zeromq_pcm", PEER, *pcm_cost(folder), 10, 20),
    ]
    holds = print_comparisons("Daemon: CPU time for a scored window, as shipped", rows)

    def over_a_call(sent: list[np.ndarray], rate: int) -> float:
        """The peer's time on the real calls tells how fast the core was in each run."""
        with Running(cores=1) as daemon, Load(daemon.endpoint, 48, rate=rate, recordings=sent):
            cost = window_cost(daemon, calls)
        return cost.ours / cost.peer * rows[0].ratio

    enhanced = over_a_call(recordings.enhancer(), 16000)
    wide = over_a_call(recordings.coded(48000), 48000)
    targets = [
        Target("An enhancer's stream over a 16 kHz call", enhanced, "x", 1.5),
        Target("A 48 kHz stream over a 16 kHz call", wide, "x", 1.5),
        *idle(),
        *first_process_share(folder),
    ]
    return print_targets("Daemon: other costs", targets) and holds


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        holds = costs(Path(folder))
    if len(CORES) < 2:
        return 0 if holds else 1
    one, two = capacities().values()
    busy = round(0.8 * max(two, one, 1) * len(CORES[:4]) / 2)
    targets = [
        Target("Real calls on one core, no window skipped, best round", one),
        Target("Real calls on two cores, no window skipped, best round", two),
        Target("Two cores over one", two / max(one, 1), "x", least=1.7),
        *(
            Target(f"Score visible after its last sample, p99, {n} streams", latency(n), "s", 1)
            for n in (50, busy)
        ),
    ]
    return 0 if print_targets("Daemon: capacity", targets) and holds else 1


if __name__ == "__main__":
    sys.exit(main())
