"""The two live doors, on loopback."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

from sqmon import Monitor
from sqmon.config import load_config
from sqmon.errors import SqmonError
from sqmon.wire import Role
from tests.daemon_process import DaemonProcess
from tests.rtp import material as m
from tests.rtp.material import ALICE, BOB, leg, talk
from tests.sources.recorder import listening, running, write_config
from tests.support import free_port, program, wait_for

SEND = [sys.executable, "-m", "sqmon", "send", "--pcap"]


def local():
    return "127.0.0.1", free_port()


def play(*groups, speed=8.0):
    """Send each packet to its destination, from a socket of its source."""
    with ExitStack() as stack:
        sockets, began = {}, time.monotonic()
        for at, source, destination, data in m.in_order(*groups):
            if source not in sockets:
                sockets[source] = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            time.sleep(max(began + at / speed - time.monotonic(), 0))
            sockets[source].sendto(data, destination)


def judged(recorder, stream):
    monitor = Monitor()
    events = [e for name, b in recorder.delivered if name == stream for e in monitor.push(b, 0)]
    return events[-1]


def test_source_scores_the_ports_of_each_stream():
    ports = [local() for _ in range(5)]
    streams = [
        {"name": "muted", "reference": ports[2][1], "processed": ports[3][1]},
        {"name": "alone", "processed": ports[4][1]},
    ]
    source = {"type": "rtp", "name": "good", "reference": ports[0][1], "processed": ports[1][1]}
    source |= {"streams": streams, "payload_types": {96: "opus"}, "timeout": 2}
    speech = talk(0, 10)
    legs = [
        leg(speech, "G722", 1, ports[0], 1),
        leg(speech, "opus", 2, ports[1], 2, start=0.05),
        leg(speech, "PCMU", 3, ports[2], 3),
        leg(0 * speech, "PCMA", 4, ports[3], 4),
        m.without(leg(speech, "PCMU", 5, ports[4], 5), 0.04),
    ]
    with running(source) as recorder:
        play(*legs, [m.Sent(1, 5, ports[4], b"\xffnot RTP")])
        recorder.wait_for_ends(5)
    good, muted, alone = (judged(recorder, name) for name in ("good", "muted", "alone"))
    assert (good.verdict, muted.verdict, alone.verdict) == ("healthy", "fault", "degraded")
    assert good.scores["pesq"].mean > 3.5 and good.labels["codec"] == "opus"
    counts = recorder.blocks(Role.PROCESSED, "alone")[-1].metadata.rtp
    assert counts[:2] == (len(legs[4]), 500 - len(legs[4]))
    assert recorder.rejected == {"rtp": 1}


def test_source_follows_a_new_sender_and_tells_of_a_codec_that_it_cannot_decode():
    port, other = local(), local()
    source = {"type": "rtp", "processed": port[1], "timeout": 2}
    source["streams"] = [{"name": "other", "processed": other[1]}]
    speech = talk(0, 1)
    first, second = leg(speech, "PCMU", 1, port, 1), leg(speech, "PCMA", 2, port, 2, start=1.05)
    with running(source) as recorder:
        play(first, second, leg(talk(0, 2), "opus", 3, other, 3), speed=1)
        recorder.wait_for_ends(1)
    blocks = recorder.blocks(Role.PROCESSED)
    assert recorder.streams == {"rtp"} and recorder.rejected["rtp"]
    assert blocks[-1].metadata.rtp.packets == 100 and blocks[-1].metadata.labels["codec"] == "PCMA"
    energy = np.square(recorder.audio(Role.PROCESSED)).sum()
    assert energy == pytest.approx(np.square(speech).sum(), rel=0.3)  # twice, at half the rate


def test_source_has_no_kernel_left_to_compile_once_it_listens():
    script = """if True:
        from collections import Counter
        from numba.core.event import install_recorder
        from sqmon.rtp import ports
        from sqmon.rtp.formats import parse_format
        from sqmon.wire import Role
        from tests.rtp import material as m

        ports.warm_up()
        legs = [m.leg(m.talk(0, 1), c, m.ALICE, m.BOB, n) for n, c in enumerate(m.CODECS)]
        named = {96: parse_format("opus"), 97: parse_format("L16/16000")}
        routes = {m.packed(m.BOB): ("a", Role.PROCESSED)}
        streams = ports.PortStreams(routes, named, Counter(), 9, 0)
        with install_recorder("numba:compiler_lock") as recorder:
            for time, *ends, data in m.without(m.in_order(*legs), 0.1):
                streams.take(time, tuple(map(m.packed, ends)), data)
                list(streams.advance(time))
        assert not recorder.buffer
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_source_listens_on_loopback_unless_told_and_names_a_port_in_use(tmp_path):
    host, port = local()
    source = {"type": "rtp", "processed": port}
    config = load_config(write_config(tmp_path, [source]))
    assert config.sources[0].endpoints() == (f"udp://{host}:{port}",)
    with running(source), pytest.raises(SqmonError, match=f"UDP {host}:{port}"), running(source):
        pass


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "has no port"),
        ({"processed": 5004, "reference": 5004}, "udp://127.0.0.1:5004"),
        ({"processed": 5004, "payload_types": {96: "speex"}}, "cannot be decoded"),
        ({"streams": [{"name": "a"}]}, "has no port"),
    ],
)
def test_source_with_wrong_settings_is_refused(tmp_path, settings, words):
    with pytest.raises(SqmonError, match=words):
        load_config(write_config(tmp_path, [{"type": "rtp", **settings}]))


def test_send_labels_each_stream_and_ends_it(tmp_path):
    legs = m.relayed(talk(0, 6), talk(12, 6), to_bob=0 * talk(0, 6))
    (path := tmp_path / "a.pcap").write_bytes(m.capture(m.relay_set_up(), *legs.values()))
    with listening() as recorder:
        flags = "--zmq", recorder.endpoint, "--speed", "max", "--stream", "sbc", "--label", "a=b"
        subprocess.run([*SEND, path, *flags], check=True)
        recorder.wait_for_ends(6)
    name = "sbc-203.0.113.1:30002-198.51.100.20:20000-00000002"
    verdicts = {each: judged(recorder, each).verdict for each in recorder.streams}
    assert verdicts.pop(name) == "fault" and list(verdicts.values()) == ["healthy"] * 3
    assert judged(recorder, name).labels == {
        "call_id": "call",
        "codec": "PCMA",
        "source": "203.0.113.1:30002",
        "destination": "198.51.100.20:20000",
        "ssrc": "00000002",
        "reference_ssrc": "00000001",
        "a": "b",
    }


def test_pipe_that_falls_silent_ends_the_calls_that_are_over_and_an_interrupt_the_rest():
    over = [*m.set_up("a", ALICE, BOB), *leg(talk(0, 1), "PCMU", ALICE, BOB, 1), m.bye(1, "a")]
    going_on = leg(talk(5, 1), "PCMU", *m.TWO_HOMES, 2)
    with listening() as recorder:
        command = [*SEND, "-", "--zmq", recorder.endpoint]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as sender:
            sender.stdin.write(m.capture(over, going_on))
            sender.stdin.flush()
            recorder.wait_for_ends(1)
            assert len(recorder.streams) == 1
            sender.send_signal(signal.SIGTERM)
            assert sender.wait(30) == 0
        recorder.wait_for_ends(2)


def test_real_relay_captured_through_a_pipe_shows_on_the_page(tmp_path):
    """ffmpeg transcodes PCMU to G.722 between two loopback ports, and tcpdump watches those."""
    tcpdump, ffmpeg = program("tcpdump"), program("ffmpeg")
    into, out = local(), local()
    sdp = tmp_path / "in.sdp"
    sdp.write_text(f"v=0\nc=IN IP4 127.0.0.1\nm=audio {into[1]} RTP/AVP 0\n")
    relay = "-v error -protocol_whitelist file,udp,rtp -localaddr 127.0.0.1 -probesize 32"
    relay += f" -i {sdp} -ar 16000 -c:a g722 -rtpflags skip_rtcp -f rtp rtp://127.0.0.1:{out[1]}"
    relay += "?localaddr=127.0.0.1&pkt_size=172"
    ports = f"udp and (dst port {into[1]} or dst port {out[1]})"

    def start(command, **pipes):
        process = stack.enter_context(subprocess.Popen(command, **pipes))
        stack.callback(process.kill)
        return process

    def paired():
        rows = json.loads(daemon.get("/api/streams"))["rows"]
        return [row for row in rows if f":{out[1]}-" in row["name"] and row["verdict"] != "idle"]

    with DaemonProcess() as daemon, ExitStack() as stack:
        stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(out)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        dump = start([tcpdump, "-i", "lo", "-n", "-p", "-U", "-w", "-", ports], **pipes)
        if b"listening on" not in (said := dump.stderr.readline()):
            pytest.skip(f"tcpdump may not capture here: {said.decode()}")
        start([*SEND, "-", "--zmq", daemon.endpoint], stdin=dump.stdout)
        start([ffmpeg, *relay.split()], stdout=subprocess.DEVNULL)
        call = leg(talk(0, 9), "PCMU", 1, into, 1)
        caller = threading.Thread(target=play, args=[call], kwargs={"speed": 1})
        caller.start()
        stack.callback(caller.join)
        (row,) = wait_for(paired, 60, "a verdict on the relay's output")
        assert row["verdict"] == "healthy"
        assert daemon.value("sqmon_pesq_mos", stream=row["name"]) > 4
        assert daemon.value("sqmon_rtp_packets_total", stream=row["name"], role="reference") > 100
