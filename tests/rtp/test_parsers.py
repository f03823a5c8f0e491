"""Capture files, link and IP headers, RTP and SIP: what is written is read, and nothing crashes."""

import io
import struct
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rtp import material as m
from tests.rtp.material import ALICE, BOB, START, Sent

# isort: split
from sqmon.rtp.capture import CUT_SHORT, CaptureError, read_frames
from sqmon.rtp.datagrams import MALFORMED
from sqmon.rtp.packet import NOT_RTP, PACKET, parse_packets
from sqmon.rtp.reception import Reception
from sqmon.rtp.sip import parse_message
from sqmon.rtp.streams import CaptureStreams
from sqmon.rtp.udp import read_datagrams

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
V6 = ("2001:db8::1", 5), ("2001:db8::2", 6)


class Trickle(io.BytesIO):
    """A pipe that gives a few bytes at a time."""

    def __init__(self, data, most):
        super().__init__(data)
        self.most = most

    def read1(self, size):
        return super().read1(min(size, self.most))


def batches(data, skipped, most=2**30):
    return read_datagrams(read_frames(Trickle(data, most), skipped), skipped)


def read(data, most=2**30):
    skipped = Counter()
    found = [b.pick(n) for b in batches(data, skipped, most) for n in range(len(b.rows))]
    return [(time, *flow, payload, whole) for time, flow, payload, whole in found], skipped


def pcapng_block(kind, body, order):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def pcapng(frames, order="<"):
    """Each frame has an interface of its own link type, with a clock in microseconds or finer."""
    blocks = [(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))]
    for index, (time, link_type, data) in enumerate(frames):
        digits = 6 + index % 4
        interface = struct.pack(order + "HHIHHB3x4x", link_type, 0, 0, 9, 1, digits)
        ticks = divmod(round((START + time) * 10**digits), 2**32)
        head = struct.pack(order + "5I", index, *ticks, len(data), len(data))
        blocks += [(1, interface), (0xBAD, b"passed over"), (6, head + data)]
    return b"".join(pcapng_block(kind, body, order) for kind, body in blocks)


@seeded
@given(
    st.lists(st.binary(max_size=60), min_size=1, max_size=4),
    st.sampled_from([0, 1, 101, 113, 276]),
    st.integers(0, 2),
    st.sampled_from([(ALICE, BOB), V6]),
    st.sampled_from("<>"),
    st.sampled_from(["pcap", "nano", "pcapng"]),
)
def test_datagrams_come_out_of_any_capture_as_they_went_in(
    payloads, link_type, vlans, ends, order, form
):
    frames = [
        (n / 8, link_type, m.frame(m.ip_packet(Sent(0, *ends, data)), link_type, vlans) + b"pad")
        for n, data in enumerate(payloads)
    ]
    data = m.pcap_header(link_type, order, form == "nano")
    data += b"".join(m.pcap_record(time, each, order, form == "nano") for time, _, each in frames)
    datagrams, skipped = read(pcapng(frames, order) if form == "pcapng" else data)
    assert not skipped
    assert [each[1:] for each in datagrams] == [(*map(m.packed, ends), p, True) for p in payloads]
    assert [each[0] - START for each in datagrams] == pytest.approx(
        [f[0] for f in frames], abs=1e-5
    )


def test_interfaces_of_a_pcapng_have_their_own_link_types():
    ip = m.ip_packet(Sent(0, ALICE, BOB, b"hello"))
    frames = [(0, kind, m.frame(ip, kind)) for kind in (1, 276, 101)] + [(0, 105, b"radio")]
    datagrams, skipped = read(pcapng(frames) + pcapng(frames[1:2], ">"))
    assert [each[3] for each in datagrams] == [b"hello"] * 4
    assert "link type 105" in next(iter(skipped))


@seeded
@given(st.permutations(range(4)), st.booleans())
def test_fragments_are_joined_in_any_order(order, v6):
    payload = bytes(range(240))
    ip = m.ip_packet(Sent(0, *(V6 if v6 else (ALICE, BOB)), payload))
    head, body = (ip[:40], ip[40:]) if v6 else (ip[:20], ip[20:])
    data = m.pcap_header(101)
    for n in order:
        piece, more = body[64 * n : 64 * n + 64], n < 3
        if v6:
            start = head[:4] + struct.pack("!HB", 8 + len(piece), 44) + head[7:]
            start += struct.pack("!BxHI", 17, 64 * n | more, 9)
        else:
            start = (
                head[:2] + struct.pack("!HHH", 20 + len(piece), 7, 8 * n | more << 13) + head[8:]
            )
        data += m.pcap_record(0, start + piece)
    assert [each[3] for each in read(data)[0]] == [payload]


def test_frame_with_a_false_length_is_counted_and_skipped():
    good = m.frame(m.ip_packet(Sent(0, ALICE, BOB, b"hello")))
    bad = [good[:38] + b"\xff\xff" + good[40:], good[:20], good[:14] + b"\x75" + good[15:]]
    datagrams, skipped = read(m.pcap_header() + b"".join(m.pcap_record(0, f) for f in [*bad, good]))
    assert len(datagrams) == 1 and skipped == {MALFORMED: 3}


CALL = m.in_order(
    m.relay_set_up(),
    *m.relayed(m.talk(1, 0.6), m.talk(8, 0.6), codecs=("G722", "opus")).values(),
    [m.bye(0.7, "call")],
)
CAPTURES = m.capture(CALL), pcapng([(each.time, 1, m.frame(m.ip_packet(each))) for each in CALL])


@seeded
@given(st.sampled_from(CAPTURES), st.integers(4, len(CAPTURES[0])))
def test_capture_that_is_cut_short_gives_what_came_before(data, length):
    datagrams, skipped = read(data[:length])
    assert datagrams == read(data)[0][: len(datagrams)]
    assert len(datagrams) >= length // 700 - 1 and skipped.keys() <= {CUT_SHORT}


@pytest.mark.parametrize("data", CAPTURES, ids=["pcap", "pcapng"])
@pytest.mark.parametrize("most", [3, 100, 5000])
def test_how_a_pipe_cuts_a_capture_changes_no_datagram(data, most):
    assert read(data * (1 + (data is CAPTURES[1])), most)[0][-len(CALL) :] == read(data)[0]


def test_length_of_gigabytes_is_damage_and_is_not_read():
    datagrams, skipped = read(CAPTURES[0] + struct.pack("<4I", 0, 0, 2**32 - 1, 0) + bytes(64))
    assert len(datagrams) == len(CALL) and CUT_SHORT in skipped


def run_damaged(data):
    """Whatever the bytes, each stream that begins gets blocks in order, and an end."""
    skipped, positions = Counter(), {}
    streams = CaptureStreams({}, skipped, lambda *_: None)
    try:
        blocks = [*streams.read(batches(data, skipped)), *streams.finish()]
    except CaptureError:
        return
    for name, block in blocks:
        key, start = (name, block.role, block.run_id), block.position / block.sample_rate
        assert start >= positions.get(key, 0) - 1e-3
        positions[key] = start + block.length / block.sample_rate
        if block.end:
            del positions[key]
    assert not positions


@seeded
@given(st.sampled_from(CAPTURES), st.randoms(use_true_random=True), st.integers(1, 200))
def test_damaged_capture_never_crashes(data, random, changes):
    data = bytearray(data)
    for _ in range(changes):
        data[random.randrange(len(data))] = random.choice([0, 255, random.randrange(256)])
    run_damaged(bytes(data))


@seeded
@given(st.binary(max_size=80), st.integers(0x80, 0xBF))
def test_rtp_payload_is_a_part_of_its_packet(rest, first):
    packets, _ = parse_packets(m.batch([Sent(0, ALICE, BOB, bytes([first]) + rest)]))
    if packets.rows["payload_type"] != NOT_RTP:
        assert (
            12 + 4 * (first & 15) <= packets.rows["start"] <= packets.rows["stop"] <= 1 + len(rest)
        )


@seeded
@given(st.integers(0, 2**16 - 1), st.lists(st.integers(0, 90), min_size=1))
def test_lost_is_expected_less_received_in_any_order(first, offsets):
    reception, packets = Reception(), np.zeros(len(offsets), PACKET)
    packets["number"] = [(first + offset) % 2**16 for offset in offsets]
    reception.take(packets, np.zeros(1, np.int32))
    assert packets["number"].tolist() == [offset - offsets[0] for offset in offsets]
    assert reception.lost == max(offsets) - min(offsets) + 1 - len(offsets)


def test_sip_is_read_in_compact_form_with_a_multipart_body():
    message = parse_message(
        b"INVITE sip:b@example.com SIP/2.0\r\nf: <sip:a@example.com>;tag=1\r\ni:abc@host\r\n\r\n"
        b"--part\r\nContent-Type: application/sdp\r\n\r\nv=0\r\nc=IN IP4 192.0.2.1\r\n"
        b"m=audio 4000 RTP/AVP 111\r\na=rtpmap:111 OPUS/48000/2\r\nm=audio 0 RTP/AVP 0\r\n"
        b"m=video 4002 UDP/TLS/RTP/SAVPF 96\r\nc=IN IP6 2001:db8::1\r\n--part--\r\n"
    )
    assert message[:4] == ("INVITE", "abc@host", "1", "")
    audio, video = message.media
    assert audio == (m.packed(("192.0.2.1", 4000)), "audio", False, {111: ("opus", 48000, 1)})
    assert video[:3] == (m.packed(("2001:db8::1", 4002)), "video", True)


@seeded
@given(st.integers(0, len(CALL[0].data)), st.integers(0, 20), st.binary(max_size=300))
def test_any_sip_gives_a_call_id_that_is_fit_for_a_label(at, cut, inserted):
    if message := parse_message(CALL[0].data[:at] + inserted + CALL[0].data[at + cut :]):
        assert message.call_id.isascii() and message.call_id.isprintable()
        assert 0 < len(message.call_id) <= 200
