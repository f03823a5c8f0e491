"""From packets to audio: codecs, order, time, and what must not be decoded."""

from collections import Counter

import numpy as np
import pytest

from sqmon.dsp.resample import resample
from sqmon.measures.algorithms.snr import snr
from sqmon.rtp.formats import parse_format
from sqmon.wire import Role
from tests.rtp.material import (
    ALICE,
    BOB,
    CODECS,
    Sent,
    batch,
    bye,
    encode,
    in_order,
    leg,
    packet,
    renumbered,
    set_up,
    talk,
    without,
)

SPEECH = talk(0, 6)
NAMED = {96: parse_format("opus"), 97: parse_format("L16/16000")}


class Played:
    def __init__(self, *groups, sort=True, named=NAMED, at_once=2**30):
        from sqmon.rtp.streams import CaptureStreams

        self.skipped, self.legs = Counter(), []
        streams = CaptureStreams(named, self.skipped, lambda _, leg: self.legs.append(leg))
        packets = in_order(*groups) if sort else [each for group in groups for each in group]
        batches = (batch(packets[n : n + at_once]) for n in range(0, len(packets), at_once))
        self.early = [block for _, block in streams.read(batches)]
        self.blocks = self.early + [block for _, block in streams.finish()]
        assert {block.role for block in self.blocks} <= {Role.PROCESSED}

    @property
    def audio(self):
        return np.concatenate([block.samples() for block in self.blocks])

    @property
    def counts(self):
        return self.blocks[-1].metadata.rtp


def call(codec="L16", audio=SPEECH, **numbers):
    return leg(audio, codec, ALICE, BOB, 1, **numbers)


CLEAN = Played(call()).audio


def test_l16_comes_out_sample_for_sample():
    assert np.array_equal(CLEAN * 32768, np.rint(SPEECH * 32767))


@pytest.mark.parametrize("codec", CODECS)
def test_each_codec_gives_the_speech_at_its_own_rate(codec):
    played = Played(call(codec))
    rate = CODECS[codec][2]
    assert {block.sample_rate for block in played.blocks} == {rate}
    assert len(played.audio) == pytest.approx(6 * rate, abs=rate // 50)
    ours, theirs = resample(SPEECH, 16000, 8000)[:40000], resample(played.audio, rate, 8000)
    best = max(snr(ours, theirs[lag : lag + 40000], 8000) for lag in range(100))
    assert best > (5 if codec == "opus" else 20)


def test_stereo_l16_of_the_static_type_is_mixed_down():
    frames = np.tile(np.array([1000, 3000], ">i2"), 441).tobytes()
    packets = [Sent(n / 100, ALICE, BOB, packet(1, n, 441 * n, 10, frames)) for n in range(50)]
    played = Played(packets)
    assert played.blocks[0].sample_rate == 44100
    assert np.array_equal(played.audio * 32768, np.full(22050, 2000))


def test_sequence_numbers_and_timestamps_wrap_around():
    played = Played(call(sequence=2**16 - 100, timestamp=2**32 - 50_000))
    assert np.array_equal(played.audio, CLEAN)
    assert played.counts[:2] == (300, 0)


def test_reordered_and_duplicated_packets_change_no_sample():
    random = np.random.default_rng(1)
    packets = [each._replace(time=each.time + random.uniform(0, 0.1)) for each in call()]
    played = Played(packets, [each._replace(time=each.time + 0.01) for each in packets[::10]])
    assert np.array_equal(played.audio[-len(CLEAN) :], CLEAN)
    assert (played.counts.packets, played.counts.lost, played.counts.concealed) == (330, -30, 0)


@pytest.mark.parametrize("at_once", [1, 7])
def test_how_packets_are_batched_changes_no_block(monkeypatch, at_once):
    random = np.random.default_rng(2)
    packets = [e._replace(time=e.time + random.uniform(0, 0.1)) for e in without(call("opus"), 0.1)]
    groups = set_up("call", ALICE, BOB), packets, packets[::10]
    whole = Played(*groups, named={})
    monkeypatch.setattr("sqmon.rtp.datagrams.MOST_HELD_BYTES", 1000)
    parted = Played(*groups, named={}, at_once=at_once)
    assert [b._replace(run_id=0) for b in parted.blocks] == [
        b._replace(run_id=0) for b in whole.blocks
    ]


def test_lost_packets_are_silence_in_their_place():
    packets = call()
    played, expected = Played(packets[:100], packets[103:]), CLEAN.copy()
    expected[32000 : 32000 + 960] = 0
    assert np.array_equal(played.audio, expected)
    assert (played.counts.lost, played.counts.concealed) == (3, 3)


def test_packet_that_comes_too_late_is_concealed_but_not_lost():
    packets = call()
    packets[100] = packets[100]._replace(time=3.5)
    counts = Played(packets).counts
    assert (counts.lost, counts.concealed) == (0, 1)


def test_jitter_is_the_mean_change_in_transit_time():
    packets = [each._replace(time=each.time + 0.004 * (n % 2)) for n, each in enumerate(call())]
    assert Played(packets).counts.jitter_seconds == pytest.approx(0.004, rel=0.01)


@pytest.mark.parametrize("jump", [8000, 48_000, 2**30, -16_000, -(2**30)])
def test_jump_in_the_timestamps_moves_no_audio(jump):
    played = Played(call()[:150], call(timestamp=5000 + jump)[150:])
    assert np.array_equal(played.audio, CLEAN)


def test_timestamps_that_waver_put_no_breaks_in_the_audio():
    payloads, wavers = encode(SPEECH, "L16"), np.random.default_rng(6).integers(-20, 20, 300)
    packets = [
        Sent(n / 50, ALICE, BOB, packet(1, n, 320 * n + int(waver), 97, payloads[n]))
        for n, waver in enumerate(wavers)
    ]
    assert np.array_equal(Played(packets).audio, CLEAN)


def test_restart_of_the_sequence_is_not_loss():
    played = Played(call()[:150], call(sequence=40_000)[150:])
    assert played.counts[:2] == (300, 0)
    assert np.array_equal(played.audio[-40_000:], CLEAN[-40_000:])
    assert len(played.audio) == len(CLEAN)


def test_clock_that_stood_still_during_a_hold_goes_on_by_arrival():
    played = Played(call()[:150], call(start=10)[150:])
    assert len(played.audio) == pytest.approx(16 * 16000, abs=2)
    assert np.array_equal(played.audio[-48_000:], CLEAN[-48_000:])


def test_stall_in_the_network_moves_no_audio():
    packets = [e._replace(time=3.5) if 2 < e.time < 3.5 else e for e in call()]
    assert np.array_equal(Played(packets).audio, CLEAN)


@pytest.mark.parametrize("speed", [1, 8])
def test_pause_keeps_its_length_at_any_speed(speed):
    packets = renumbered(call()[:150] + call()[230:])
    played = Played([each._replace(time=each.time / speed) for each in packets])
    assert len(played.audio) == len(CLEAN) and played.counts.concealed == 0


def test_codec_may_change_in_mid_call():
    played = Played(call("PCMU")[:150], call("G722")[150:225], call("PCMA")[225:])
    seconds = Counter()
    for block in played.blocks:
        seconds[block.sample_rate] += block.length / block.sample_rate
    assert seconds == pytest.approx({8000: 4.5, 16000: 1.5})
    assert played.blocks[-1].metadata.labels["codec"] == "PCMA"


def test_rtcp_and_stun_on_the_same_port_are_passed_over_and_malformed_packets_counted():
    others = [b"\x80\xc8\x00\x06" + bytes(24), b"\x00\x01\x00\x00\x21\x12\xa4\x42" + bytes(12), b""]
    broken = [b"\x80\x61\x00", b"\x8f" + packet(1, 7, 7, 97, b"")[1:], b"\xff" * 40]
    played = Played(call(), [Sent(2, ALICE, BOB, data) for data in others + broken])
    assert np.array_equal(played.audio, CLEAN) and played.counts.packets == 300
    assert list(played.skipped.values()) == [3]


def test_csrcs_extension_and_padding_are_not_audio():
    extras = bytes(8) + b"\xbe\xde\x00\x01" + b"\x10\x55\x00\x00"
    packets = [
        each._replace(data=b"\xb2" + each.data[1:12] + extras + each.data[12:] + b"\0\0\0\x04")
        for each in call()
    ]
    assert np.array_equal(Played(packets).audio, CLEAN)


def test_other_traffic_is_no_stream():
    query = b"\x80\x01\x01\x00\x00\x01" + bytes(6) + b"\x07example\x03com\0\0\x01\0\x01"
    random = np.random.default_rng(3)
    noise = [Sent(n / 100, ALICE, BOB, random.bytes(100)) for n in range(2000)]
    assert Played([Sent(n, ALICE, BOB, query) for n in range(30)], noise).legs == []


def test_stream_ends_with_its_call_or_after_silence():
    later = [Sent(time, ALICE, (BOB[0], 9), b"x") for time in (8, 40)]
    assert not Played(call(), later[:1]).early[-1].end
    assert Played(set_up("call", ALICE, BOB), call(), [bye(6, "call")], later[:1]).early[-1].end
    assert not Played(set_up("call", ALICE, BOB), call(), later).early[-1].end
    assert Played(call(), later).early[-1].end


def test_capture_whose_clock_is_set_back_is_read_on():
    second = leg(SPEECH, "L16", ALICE, (BOB[0], 2), 2, start=-3600)
    played = Played(call(), second, sort=False)
    assert [each.counts.packets for each in played.legs] == [300, 300]
    assert np.count_nonzero(played.audio) == 2 * np.count_nonzero(CLEAN)


def test_streams_past_the_limit_are_counted_and_skipped(monkeypatch):
    from sqmon.rtp import table as leg_table

    monkeypatch.setattr(leg_table, "MOST_LEGS", 2)
    payloads = encode(SPEECH[:9600], "PCMU")
    played = Played(*(leg(payloads, "PCMU", ALICE, (BOB[0], n), n) for n in (1, 2, 3)))
    assert len(played.legs) == 2 and played.skipped == {leg_table.TOO_MANY: 30}


def test_packets_past_a_streams_buffer_are_counted_and_dropped():
    flood = [Sent(0, ALICE, BOB, packet(1, n, 160 * n, 0, bytes(160))) for n in range(2600)]
    large = [Sent(0, BOB, ALICE, packet(2, n, 4096 * n, 0, bytes(4096))) for n in range(520)]
    assert list(Played(flood).skipped.values()) == [100]
    assert list(Played(large).skipped.values()) == [8]


def test_unpaired_stream_is_judged_by_its_loss_even_if_duplicates_hide_it(scored):
    clean = call("PCMU", talk(0, 12))
    lossy = without(leg(talk(12, 12), "PCMU", BOB, ALICE, 2), 0.04)
    rows = scored(clean, lossy, lossy)
    assert (rows[1]["verdict"], rows[2]["verdict"]) == ("healthy", "degraded")
    assert rows[2]["rtp"]["lost"] < 0 and rows[2]["impairments"] == ["concealment"]


@pytest.mark.parametrize("codec", ["PCMU", "G722", "opus", "L16"])
@pytest.mark.parametrize("tag", [0, 10])
@pytest.mark.parametrize("signalled", [False, True])
def test_srtp_is_never_scored(scored, codec, tag, signalled):
    random = np.random.default_rng(4)
    payloads = [random.bytes(len(each) + tag) for each in encode(SPEECH[:48000], codec)]
    signalling = set_up("call", ALICE, BOB, profile="RTP/SAVP") if signalled else []
    flags = "--payload-type", "96=opus,97=L16/16000"
    (row,) = scored(signalling, call(codec, payloads), flags=flags).values()
    assert "SRTP" in row["error"] and not row.get("verdict")
    assert row["rtp"]["packets"] == len(payloads)


def test_loud_noise_is_not_taken_for_encryption(scored):
    noise = np.random.default_rng(5).uniform(-0.9, 0.9, 32000).astype(np.float32)
    rows = scored(call("PCMA", noise), leg(noise, "G722", BOB, ALICE, 2))
    assert [row.get("error") for row in rows.values()] == [None, None]


def test_dynamic_type_needs_sdp_or_the_flag(scored):
    packets = call("opus")
    assert "payload type 96 is unknown" in scored(packets)[1]["error"]
    assert scored(packets, flags=["--payload-type", "96=OPUS"])[1]["verdict"] == "healthy"
    named = scored(set_up("call", ALICE, BOB), packets, [bye(6, "call")])[1]
    assert (named["rtp"]["codec"], named["rtp"]["call_id"]) == ("opus", "call")
    other = scored(set_up("call", ALICE, BOB, maps=["96 AMR-WB/16000"]), packets)[1]
    assert "AMR-WB is not supported" in other["error"]


def test_capture_of_headers_alone_gives_counts_and_says_why_it_has_no_verdict(scored):
    packets = call("PCMU")
    row = scored(packets[:100], packets[104:], snap=96)[1]
    assert (row["rtp"]["packets"], row["rtp"]["lost"]) == (296, 4)
    assert "tcpdump -s 0" in row["error"]
