"""`sqmon score` on captures of 200 calls at once: its CPU time, and its memory as they go on."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from heapq import merge
from typing import NamedTuple

import numpy as np

from benchmarks.timing import Target, print_targets
from benchmarks.weighing import usage_in, weighed
from sqmon.dsp.resample import resample
from sqmon.speech import SAMPLE_RATE, bundled_speech
from tests.rtp import material
from tests.rtp.material import CODECS, PACKET_SECONDS, Sent

CALLS = 200
SECONDS = 20
VOICES = 16  # the bundled speech at other speeds, and backwards
RELAY = "203.0.113.1"


class Run(NamedTuple):
    cpu_seconds: float
    megabytes: float
    rows: list[dict]


def _voices(codec: str) -> list[list[bytes]]:
    rates = np.linspace(0.8, 1.25, VOICES // 2) * SAMPLE_RATE
    spoken = [resample(bundled_speech(), SAMPLE_RATE, int(rate)) for rate in rates]
    return [material.encode(each[::way], codec) for each in spoken for way in (1, -1)]


def _leg(
    talk: list[bytes],
    offset: int,
    codec: str,
    route: tuple,
    ssrc: int,
    start: float,
    seconds: float,
) -> Iterator[Sent]:
    _, payload_type, _, clock = CODECS[codec]
    for n in range(round(seconds / PACKET_SECONDS)):
        payload = talk[(offset + n) % len(talk)]
        data = material.packet(ssrc, n, n * clock // 50, payload_type, payload)
        yield Sent(start + n * PACKET_SECONDS, *route, data)


def packets(calls: int, seconds: float, codecs: tuple[str, ...], *, sip: bool) -> Iterator[Sent]:
    """With two codecs, each call goes through a transcoder: SSRC n comes out as n + 1."""
    voices, parts = {codec: _voices(codec) for codec in codecs}, []
    for call in range(calls):
        start, relayed = call * PACKET_SECONDS / calls, len(codecs) > 1
        hosts = f"10.1.{call // 250}.{call % 250}", f"10.2.{call // 250}.{call % 250}"
        caller, callee = ((host, 5000) for host in hosts)
        near, far = (RELAY, 10000 + 4 * call), (RELAY, 10002 + 4 * call)
        hops = [(caller, near), (far, callee)] if relayed else [(caller, callee)]
        if sip:
            offers = (material.set_up(f"call-{call}", *h, depth=d) for d, h in enumerate(hops))
            parts.append(material.in_order(*offers))
        for way in (0, 1):
            offset, voice = divmod(2 * call + way, VOICES)
            routes = [hop[::-1] for hop in hops[::-1]] if way else hops
            for step, (route, codec) in enumerate(
                zip(routes, codecs[:: -1 if way else 1], strict=True)
            ):
                ssrc, at = 4 * call + 2 * way + step, start + 0.03 * step
                talk = voices[codec][voice]
                parts.append(_leg(talk, 39 * offset, codec, route, ssrc, at, seconds))
    return merge(*parts)


def score(sent: Iterator[Sent]) -> Run:
    """The capture is piped, since a long one has gigabytes."""
    with tempfile.TemporaryFile() as report, tempfile.TemporaryFile("w+") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": report, "stderr": errors}
        process = subprocess.Popen(weighed("score", "-"), bufsize=1 << 16, **pipes)
        with process.stdin as pipe:
            pipe.write(material.pcap_header())
            for each in sent:
                pipe.write(
                    material.pcap_record(each.time, material.frame(material.ip_packet(each)))
                )
        process.wait()
        report.seek(0)
        errors.seek(0)
        return Run(*usage_in(errors.read()), json.load(report))


def _targets(what: str, run: Run, seconds: float, streams: int, paired: int) -> list[Target]:
    healthy = Counter(row["verdict"] for row in run.rows)["healthy"]
    links = [(row["rtp"]["ssrc"], row["reference_ssrc"]) for row in run.rows]
    links = [(ssrc, source) for ssrc, source in links if source is not None]
    return [
        Target(f"{what}: CPU per second of capture", run.cpu_seconds / seconds, "s", 1),
        Target("  peak memory", run.megabytes, "MB"),
        Target("  healthy streams", healthy, least=streams),
        Target("  paired with their source", sum(s == o - 1 for o, s in links), least=paired),
        Target("  paired with another", sum(s != o - 1 for o, s in links), most=0),
    ]


def main() -> int:
    score(packets(1, 10, ("G722", "PCMA"), sip=True))  # so that no run pays for compiling
    short = score(packets(CALLS, SECONDS, ("PCMU",), sip=True))
    long = score(packets(CALLS, 10 * SECONDS, ("PCMU",), sip=True))
    targets = [
        *_targets(f"PCMU, {SECONDS} s", short, SECONDS, 2 * CALLS, 0),
        *_targets(f"PCMU, {10 * SECONDS} s", long, 10 * SECONDS, 2 * CALLS, 0),
        Target("  memory over that of the short one", long.megabytes / short.megabytes, "", 1.05),
    ]
    for codecs, sip in (
        (("PCMU", "PCMA"), False),
        (("G722", "PCMA"), True),
        (("G722", "opus"), True),
    ):
        run = score(packets(CALLS, SECONDS, codecs, sip=sip))
        what = f"{' to '.join(codecs)}, {'with' if sip else 'without'} SIP"
        targets += _targets(what, run, SECONDS, 4 * CALLS, 2 * CALLS)
    return 0 if print_targets(f"Captures of {CALLS} calls at once", targets) else 1


if __name__ == "__main__":
    sys.exit(main())
