"""What libsndfile does not tell: which files are audio, cut short or unfinished."""

import re
import struct
from pathlib import Path
from typing import IO, NamedTuple

SUFFIXES = {
    *(".wav", ".wave", ".rf64", ".w64", ".bwf", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *(".aif", ".aiff", ".aifc", ".sph", ".nist", ".au", ".snd", ".caf"),
}
RAW_SUFFIXES = {".raw", ".pcm", ".sw", ".s16", ".s16le", ".f32", ".f32le", ".ulaw", ".alaw"}
# Audio that libsndfile cannot decode. In a folder it is reported, not passed over.
FOREIGN_SUFFIXES = {".m4a", ".aac", ".webm", ".wma", ".amr", ".awb", ".g722", ".spx", ".ac3", ".wv"}
HEAD_BYTES = 1024

_MAGIC = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|riff|fLaC|OggS|FORM....AIF|NIST_1A|\.snd|caff|ID3[\2-\4]", re.DOTALL
)
_SHORTFALL = r"(?:{}) *: (\d+) \(should be (\d+)\)"
_DATA_SHORTFALL = re.compile(_SHORTFALL.format("data|SSND|Data Size|riff|Riff size"))
_FILE_SHORTFALL = re.compile(_SHORTFALL.format("RIFF|RIFX|FORM|Riff size"))
_FULL_LOG_BYTES = 2047  # libsndfile keeps no more, and long tags fill that before the data's line
_OGG_PAGE = struct.Struct("<4sxB20xB")  # magic, flags and the number of segments
_OGG_FIRST, _OGG_LAST = 2, 4
# A writer that cannot seek back puts a length from about 2^31 up in the header.
LEAST_PLACEHOLDER = 0x7F000000
# Some writers count the header into the length of the data.
_HEADER_SLACK = 44
_MAX_CHUNKS = 256


class OggLayout(NamedTuple):
    chained: bool  # another recording follows the first, which is all that libsndfile reads
    finished: bool


def has_header(head: bytes) -> bool:
    return _MAGIC.match(head) is not None


def is_audio(path: Path) -> bool:
    """Tell audio from the stray files of a folder, by name or else by content."""
    if path.suffix.lower() in SUFFIXES | RAW_SUFFIXES | FOREIGN_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            return has_header(file.read(HEAD_BYTES))
    except OSError:
        return False


def id3_length(head: bytes) -> int:
    """Return the bytes that an ID3v2 tag takes at the start of a file."""
    if not head.startswith(b"ID3") or len(head) < 10:
        return 0
    return 10 + sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=True))


def is_truncated(head: bytes, frames: int, parser_log: str) -> bool:
    """Tell whether a header promises more than the file holds, which libsndfile only logs."""
    if head.startswith(b"NIST_1A") and (count := re.search(rb"sample_count -i (\d+)", head)):
        return frames < int(count[1]) < LEAST_PLACEHOLDER
    shortfalls = _DATA_SHORTFALL.findall(parser_log)
    if len(parser_log.encode()) >= _FULL_LOG_BYTES:
        shortfalls += _FILE_SHORTFALL.findall(parser_log)
    return any(
        int(present) + _HEADER_SLACK < int(promised) < LEAST_PLACEHOLDER
        for promised, present in shortfalls
    )


def ogg_layout(file: IO[bytes], size: int) -> OggLayout:
    """Walk the pages of an Ogg file, up to its end or to the first bytes that are not a page."""
    offset, begun, finished = 0, False, False
    while offset + _OGG_PAGE.size <= size:
        file.seek(offset)
        magic, flags, segments = _OGG_PAGE.unpack(file.read(_OGG_PAGE.size))
        if magic != b"OggS":
            break
        if begun and flags & _OGG_FIRST:
            return OggLayout(chained=True, finished=finished)
        offset += _OGG_PAGE.size + segments + sum(file.read(segments))
        begun, finished = not flags & _OGG_FIRST, bool(flags & _OGG_LAST) and offset <= size
    return OggLayout(chained=False, finished=finished)


def length_repair(file: IO[bytes], size: int) -> tuple[int, bytes] | None:
    """Return an offset and the bytes to put there, for a WAV whose writer left its length at 0."""
    file.seek(0)
    head = file.read(36)
    if head[:4] == b"RF64" and head[12:16] == b"ds64" and head[28:36] == bytes(8):
        return 28, struct.pack("<Q", size)
    if head[:4] != b"RIFF":
        return None
    offset = 12
    for _ in range(_MAX_CHUNKS):
        file.seek(offset)
        if len(chunk := file.read(12)) < 12:
            break
        name, length, following = struct.unpack("<4sI4s", chunk)
        if name == b"data":
            unfinished = length == 0 and following not in (b"LIST", b"id3 ")
            return (offset + 4, b"\xff\xff\xff\xff") if unfinished else None
        offset += 8 + length + length % 2
    return None
