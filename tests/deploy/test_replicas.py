import select
import socket
import socketserver
import threading
import zlib
from contextlib import ExitStack, suppress

import pytest

from sqmon.speech import bundled_speech
from tests.daemon_process import DaemonProcess
from tests.deploy.calls import playing
from tests.support import wait_for

NAMES = [f"call-{number}" for number in range(60)]
COUNT = 3
PATIENCE = 120


class Meter(socketserver.ThreadingTCPServer):
    """Relays connections to a replica, and counts the bytes that go to it."""

    daemon_threads = True

    def __init__(self, replica):
        super().__init__(("127.0.0.1", 0), None)
        self.endpoint = f"tcp://127.0.0.1:{self.server_address[1]}"
        self.target = ("127.0.0.1", int(replica.endpoint.rpartition(":")[2]))
        self.bytes = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, sender, _):
        with suppress(OSError), socket.create_connection(self.target) as replica:
            peers = {sender: replica, replica: sender}
            while True:
                for side in select.select(peers, [], [])[0]:
                    if not (data := side.recv(1 << 16)):
                        return
                    peers[side].sendall(data)
                    self.bytes += len(data) if side is sender else 0

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def scored(replica):
    return {sample.labels["stream"] for sample in replica.samples("sqmon_stoi")}


def wait_for_more_windows(replica, streams):
    def windows():
        return replica.value("sqmon_windows_scored_total", measure="stoi")

    wanted = windows() + len(streams)
    wait_for(lambda: windows() >= wanted, PATIENCE, "more windows")


def test_three_replicas_share_sixty_streams_and_one_can_be_killed():
    speech = bundled_speech()
    streams = {name: {"reference": speech, "processed": speech} for name in NAMES}
    shares = [
        {name for name in NAMES if zlib.crc32(name.encode()) % 256 % COUNT == index}
        for index in range(COUNT)
    ]
    replicas = [
        DaemonProcess("--shard", f"{index}/{COUNT}", "--measures", "stoi") for index in range(COUNT)
    ]
    with ExitStack() as stack:
        meters = [stack.enter_context(Meter(stack.enter_context(each))) for each in replicas]
        stack.enter_context(playing(streams, [meter.endpoint for meter in meters]))

        wait_for(lambda: sum(len(scored(each)) for each in replicas) >= 60, PATIENCE, "all scores")
        assert [scored(replica) for replica in replicas] == shares
        counts = [meter.bytes for meter in meters]
        assert [count / sum(counts) for count in counts] == pytest.approx(
            [len(share) / len(NAMES) for share in shares], abs=0.03
        )

        victim, *others = replicas
        victim.process.kill()
        victim.process.wait()
        for replica, share in zip(others, shares[1:], strict=True):
            wait_for_more_windows(replica, share)
        stack.enter_context(victim)
        wait_for(lambda: scored(victim) == shares[0], PATIENCE, "scores after the restart")

        for replica, share in zip(others, shares[1:], strict=True):
            assert scored(replica) == share
            for counter in ("lost_audio_seconds", "restarts"):
                assert {each.value for each in replica.samples(f"sqmon_{counter}_total")} == {0}
