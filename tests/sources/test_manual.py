"""The manual's senders, run as written, but against a monitor on a free port."""

import subprocess
import sys

import pytest
import soundfile

from sqmon import wire
from sqmon.speech import FILES
from tests.manual import examples
from tests.sources.recorder import is_unbroken, listening
from tests.support import ROOT


def test_example_bytes_decode_as_the_manual_says():
    stream, block = wire.decode(bytes.fromhex(examples("wire-format.md", "text")[1]))
    assert stream == "demo"
    assert block == wire.Block(wire.Role.PROCESSED, 16000, 320, b"\1\0\xfe\xff", wire.S16, 7, 0)


@pytest.mark.parametrize("page", ["senders.md", "wire-format.md"])
def test_example_sender_delivers_its_whole_file(page):
    with listening() as sink:
        code = examples(page, "python")[0].replace(wire.DEFAULT_ENDPOINT, sink.endpoint)
        code = code.replace("320 / rate", "0.001")
        subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, timeout=60)
        sink.wait_for_ends(2)
    assert len(sink.audio(wire.Role.PROCESSED)) == soundfile.info(FILES[0]).frames
    assert is_unbroken(sink.blocks()) and not sink.rejected
