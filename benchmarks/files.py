"""`sqmon score` and `sqmon compare` on many short files and on long ones, as they are shipped.

Run with `python -m benchmarks.files`. The exit status is 1 if a figure misses its target.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import soundfile

import sqmon
from benchmarks import material, peers
from benchmarks.kernels import contests, warm_up
from benchmarks.timing import Comparison, Target, peer_seconds, print_comparisons, print_targets
from benchmarks.weighing import usage_in, weighed

RATE = 16000
FILES = int(os.environ.get("FILES", 5000))
PEER_FILES = 20  # the peers' time is scaled from these
CLIP_SECONDS, SOURCE_SECONDS = 3, 30
KEYS = {"pesq,stoi": ("pesq", "stoi"), "all": tuple(peers.PEERS)}


def sqmon_usage(*arguments: str | Path) -> tuple[float, float]:
    """Return the CPU seconds of a command and its workers, and the largest's peak megabytes."""
    done = subprocess.run(weighed(*arguments), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    return usage_in(done.stderr)


def write_short_files(root: Path) -> None:
    clean, old = material.pair(SOURCE_SECONDS, RATE, "opus")
    sides = {"ref": clean, "old": old, "new": material.pair(SOURCE_SECONDS, RATE, "noisy")[1]}
    for folder, samples in sides.items():
        (root / folder).mkdir()
        for index in range(FILES):
            start = index * 7919 % ((SOURCE_SECONDS - CLIP_SECONDS) * RATE)
            clip = samples[start : start + CLIP_SECONDS * RATE]
            soundfile.write(root / folder / f"{index}.wav", clip, RATE, "PCM_16")


def peer_script(root: Path, system: str, keys: tuple[str, ...]) -> None:
    """It reads and scores, but neither aligns nor diagnoses."""
    for index in range(0, FILES, FILES // PEER_FILES):
        clean, output = (
            soundfile.read(root / side / f"{index}.wav")[0] for side in ("ref", system)
        )
        peers.score(keys, clean, output, RATE)


def time_folders(root: Path) -> list[Comparison]:
    def theirs(system: str, names: str) -> float:
        return peer_seconds(partial(peer_script, root, system, KEYS[names])) * FILES / PEER_FILES

    write_short_files(root)
    ref, old, new = (root / name for name in ("ref", "old", "new"))
    sqmon_usage("score", ref / "0.wav", new / "0.wav")  # compiles
    rows = [
        Comparison(
            f"score --measures {names}",
            "a script",
            sqmon_usage("score", ref, old, "--measures", names)[0],
            theirs("old", names),
        )
        for names in KEYS
    ]
    ours = sqmon_usage("compare", ref, old, new, "--measures", "pesq,stoi")[0]
    both = theirs("old", "pesq,stoi") + theirs("new", "pesq,stoi")
    return [*rows, Comparison("compare --measures pesq,stoi", "a script", ours, both)]


def weigh_long_files(root: Path) -> list[Target]:
    signals, usage = material.pair(SOURCE_SECONDS, RATE, "opus"), {}
    paths = root / "reference.wav", root / "processed.wav"
    for minutes in (12, 60):
        for path, samples in zip(paths, signals, strict=True):
            with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as file:
                for _ in range(60 * minutes // SOURCE_SECONDS):
                    file.write(samples)
        usage[minutes] = sqmon_usage("score", *paths)
    return [
        Target("CPU time for an hour, with every measure", usage[60][0], "s"),
        Target("Peak memory for 12 minutes", usage[12][1], "MB"),
        Target("Peak memory for an hour", usage[60][1], "MB", most=usage[12][1] + 50),
    ]


def other_threads() -> Target:
    """BLAS's threads spin once they are woken, which shows as CPU time beyond the caller's."""
    pair = material.pair(8, RATE, "stepping")
    calls = [contest.ours for contest in contests(8, RATE)]
    calls += [lambda: sqmon.score(*pair, RATE).verdict, lambda: sqmon.fwsegsnr_frames(*pair, RATE)]
    for _ in range(2):  # the first round compiles, and imports
        time.sleep(1)
        process, own = time.process_time(), time.thread_time()
        for call in calls * 5:
            call()
        process, own = time.process_time() - process, time.thread_time() - own
    return Target("CPU time of the library over that of its caller", process / own, "x", most=1.05)


def main() -> int:
    threads = other_threads()
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        title = f"{FILES} pairs of {CLIP_SECONDS} s, CPU time"
        holds = print_comparisons(title, time_folders(Path(folder)))
        holds &= print_targets(
            "Long files, and threads", [*weigh_long_files(Path(folder)), threads]
        )
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
