"""Calls made of the bundled speech, as RTP packets, SIP messages and capture files."""

import json
import struct
from functools import cache
from ipaddress import ip_address
from typing import NamedTuple

import numpy as np
from click.testing import CliRunner

from sqmon.cli.main import main
from sqmon.dsp.resample import resample
from sqmon.speech import SAMPLE_RATE, bundled_speech
from tests.support import package

av = package("av")
package("dpkt")

START = 1_700_000_000.0
PACKET_SECONDS = 0.02
CODECS = {  # the encoder, the payload type, the sample rate and the RTP clock
    "PCMU": ("pcm_mulaw", 0, 8000, 8000),
    "PCMA": ("pcm_alaw", 8, 8000, 8000),
    "G722": ("g722", 9, 16000, 8000),
    "opus": ("libopus", 96, 48000, 48000),
    "L16": ("pcm_s16be", 97, 16000, 16000),
}
ALICE, BOB = ("192.0.2.10", 10000), ("198.51.100.20", 20000)
# A relay with an address on each side, and one with a single address.
TWO_HOMES = ("192.0.2.1", 30000), ("198.51.100.1", 30002)
ONE_HOME = ("203.0.113.1", 30000), ("203.0.113.1", 30002)


class Sent(NamedTuple):
    time: float
    source: tuple
    destination: tuple
    data: bytes


@cache
def _speech():
    return bundled_speech()


def talk(start=0.0, seconds=10.0):
    samples = np.roll(_speech(), -round(start * SAMPLE_RATE))
    return np.resize(samples, round(seconds * SAMPLE_RATE))


def encode(samples, codec):
    """Return a payload for each 20 ms."""
    name, _, rate, _ = CODECS[codec]
    pcm = np.rint(resample(samples, SAMPLE_RATE, rate) * 32767).clip(-32768, 32767)
    encoder = av.CodecContext.create(name, "w")
    encoder.sample_rate, encoder.layout, encoder.format = rate, "mono", "s16"
    if codec == "opus":
        encoder.bit_rate, encoder.options = 24000, {"application": "voip", "compression_level": "1"}
    payloads, size = [], round(rate * PACKET_SECONDS)
    for start in range(0, len(pcm) - size + 1, size):
        piece = pcm[None, start : start + size].astype(np.int16)
        frame = av.AudioFrame.from_ndarray(piece, "s16", "mono")
        frame.sample_rate, frame.pts = rate, start
        payloads += map(bytes, encoder.encode(frame))
    return payloads


def packet(ssrc, sequence, timestamp, payload_type, payload):
    return struct.pack("!BBHII", 0x80, payload_type, sequence % 2**16, timestamp % 2**32, ssrc) + (
        payload
    )


def leg(audio, codec, source, destination, ssrc, *, start=0.0, sequence=1000, timestamp=5000):
    """`audio` is samples, or a list of payloads."""
    _, payload_type, _, clock = CODECS[codec]
    step = round(clock * PACKET_SECONDS)
    return [
        Sent(
            start + index * PACKET_SECONDS,
            source,
            destination,
            packet(ssrc, sequence + index, timestamp + index * step, payload_type, payload),
        )
        for index, payload in enumerate(audio if isinstance(audio, list) else encode(audio, codec))
    ]


def renumbered(packets, sequence=1000):
    """As a sender numbers them that leaves some out on purpose."""
    return [
        each._replace(data=each.data[:2] + ((sequence + n) % 2**16).to_bytes(2) + each.data[4:])
        for n, each in enumerate(packets)
    ]


def without(packets, share, seed=1):
    lost = np.random.default_rng(seed).random(len(packets)) < share
    lost[:3] = lost[-3:] = False
    return [each for each, gone in zip(packets, lost, strict=True) if not gone]


def sip(time, first_line, call_id, source, destination, media=None, *, profile="RTP/AVP", maps=()):
    body = ""
    if media:
        family = "IP6" if ":" in media[0] else "IP4"
        lines = ["v=0", f"c=IN {family} {media[0]}", f"m=audio {media[1]} {profile} 0 8 9 96 97"]
        maps = maps or ("96 opus/48000/2", "97 L16/16000", "101 telephone-event/8000")
        body = "".join(f"{line}\r\n" for line in (*lines, *(f"a=rtpmap:{m}" for m in maps)))
    to_tag = "" if first_line.startswith("INVITE") else ";tag=b"
    head = f"{first_line}\r\nFrom: <sip:a@example.com>;tag=a\r\nTo: <sip:b@example.com>{to_tag}\r\n"
    text = f"{head}Call-ID: {call_id}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    return Sent(time, (source[0], 5060), (destination[0], 5060), text.encode())


def set_up(call_id, caller, callee, start=0.0, *, depth=0, **sdp):
    """An offer and its answer. Those of a greater `depth` come between them."""
    invite, step = "INVITE sip:b@example.com SIP/2.0", 0.001 * depth
    return [
        sip(start - 0.05 + step, invite, call_id, caller, callee, caller, **sdp),
        sip(start - 0.01 - step, "SIP/2.0 200 OK", call_id, callee, caller, callee, **sdp),
    ]


def bye(time, call_id, caller=ALICE, callee=BOB):
    return sip(time, "BYE sip:b@example.com SIP/2.0", call_id, caller, callee)


def relayed(alice, bob, relay=ONE_HOME, codecs=("PCMU", "PCMA"), delay=0.03, **outputs):
    """The four legs by SSRC: 1 comes out as 2, and 3 as 4. `to_bob` or `to_alice` replace those."""
    (near, far), (ours, theirs) = relay, codecs
    return {
        1: leg(alice, ours, ALICE, near, 1),
        2: leg(outputs.get("to_bob", alice), theirs, far, BOB, 2, start=delay),
        3: leg(bob, theirs, BOB, far, 3, start=0.004),
        4: leg(outputs.get("to_alice", bob), ours, near, ALICE, 4, start=0.004 + delay),
    }


def relay_set_up(relay=ONE_HOME, call_ids=("call", "call")):
    return set_up(call_ids[0], ALICE, relay[0]) + set_up(call_ids[1], relay[1], BOB, depth=1)


@cache
def _packed(host):
    return ip_address(host).packed


def packed(endpoint):
    return _packed(endpoint[0]), endpoint[1]


def batch(packets):
    from sqmon.rtp.datagrams import Backlog

    backlog = Backlog()
    for time, source, destination, data in packets:
        backlog.add(START + time, (packed(source), packed(destination)), data)
    return backlog.take()


def ip_packet(sent):
    (source, source_port), (destination, port) = sent.source, sent.destination
    udp = struct.pack("!HHHH", source_port, port, 8 + len(sent.data), 0) + sent.data
    hosts = _packed(source) + _packed(destination)
    if ":" in source:
        return struct.pack("!IHBB", 6 << 28, len(udp), 17, 64) + hosts + udp
    return struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(udp), 7, 0, 64, 17, 0) + hosts + udp


def frame(ip, link_type=1, vlans=0):
    kind = b"\x81\x00\x00\x05" * vlans + (b"\x86\xdd" if ip[0] >> 4 == 6 else b"\x08\x00")
    headers = {1: bytes(12) + kind, 113: bytes(14) + kind, 276: kind[:2] + bytes(18) + kind[2:]}
    return (headers | {0: b"\x02\0\0\0", 101: b""})[link_type] + ip


def pcap_header(link_type=1, order="<", nano=False):
    magic = 0xA1B23C4D if nano else 0xA1B2C3D4
    return struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, 65535, link_type)


def pcap_record(time, data, order="<", nano=False, snap=None):
    scale = 10**9 if nano else 10**6
    seconds, fraction = divmod(round(time * scale), scale)
    kept = data[:snap]
    return struct.pack(order + "IIII", int(START) + seconds, fraction, len(kept), len(data)) + kept


def in_order(*groups):
    return sorted((each for group in groups for each in group), key=lambda each: each.time)


def capture(*groups, snap=None):
    records = (pcap_record(s.time, frame(ip_packet(s)), snap=snap) for s in in_order(*groups))
    return pcap_header() + b"".join(records)


def score(path, *flags):
    """Return the result of `sqmon score`, with `rows` by SSRC."""
    result = CliRunner().invoke(main, ["score", str(path), "--format", "json", *flags])
    assert isinstance(result.exception, SystemExit | None), result.exception
    result.all_rows = json.loads(result.stdout or "[]")
    result.rows = {row["rtp"]["ssrc"]: row for row in result.all_rows}
    return result
