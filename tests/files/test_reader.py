import os
import subprocess
import threading
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqmon.audio import files
from sqmon.audio.files import AudioFileError, RawFormat, open_audio, read_audio
from sqmon.dsp.resample import resample
from sqmon.errors import SqmonError
from tests.files.material import RATE, noisy, run_json, save, speech
from tests.support import program

CLEAN = speech(4)
LOSSLESS = [
    *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    *((form, "PCM_16") for form in ("RF64", "W64", "FLAC", "AIFF", "NIST", "AU", "CAF")),
    ("WAVEX", "PCM_24"),
    ("FLAC", "PCM_24"),
]
LOSSY = [
    *(("WAV", subtype) for subtype in ("PCM_U8", "ULAW", "ALAW")),
    ("NIST", "ULAW"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", "MPEG_LAYER_III"),
]


def through_pipe(path, source, *options):
    """Save as ffmpeg does when it cannot go back to fill in the header."""
    command = [program("ffmpeg"), "-v", "error", "-i", source, *options, "-"]
    path.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    return path


@pytest.fixture
def wav(tmp_path):
    return save(tmp_path / "clean.wav", CLEAN)


def test_pair_scores_the_same_in_every_lossless_form(tmp_path):
    for side, samples in (("ref", CLEAN), ("out", noisy(CLEAN))):
        folder, source = tmp_path / side, save(tmp_path / f"{side}.wav", samples)
        for form, subtype in LOSSLESS:
            save(folder / f"{form} {subtype}.{form}", samples, subtype=subtype)
        save(folder / "stereo.wav", np.stack([samples, samples], axis=1))
        save(folder / "headerless.raw", samples, subtype="PCM_16")
        through_pipe(folder / "piped wav.wav", source, "-f", "wav")
        through_pipe(folder / "piped flac.flac", source, "-f", "flac")
    rows = run_json(tmp_path / "ref", tmp_path / "out", "--rate", RATE)
    results = [{k: v for k, v in row.items() if isinstance(v, float)} for row in rows]
    assert len(results) == len(LOSSLESS) + 4 and len(results[0]) == 16
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize(("form", "subtype"), LOSSY)
def test_lossy_forms_are_read_in_step(tmp_path, form, subtype):
    samples = read_audio(save(tmp_path / f"a.{form}", CLEAN, subtype=subtype)).samples
    assert len(samples) == len(CLEAN)
    assert np.corrcoef(samples, CLEAN)[0, 1] > 0.95


@pytest.mark.parametrize("options", ["-f aiff", "-f au", "-f w64", "-rf64 always -f wav"])
def test_files_written_to_a_pipe_are_read_whole(tmp_path, wav, options):
    piped = through_pipe(tmp_path / "piped", wav, *options.split())
    assert np.array_equal(read_audio(piped).samples, CLEAN)


def test_variable_rate_mp3_with_no_frame_count_is_read_to_its_end(tmp_path, wav):
    piped = through_pipe(tmp_path / "piped.mp3", wav, "-q:a", "4", "-f", "mp3")
    assert len(read_audio(piped).samples) >= len(CLEAN)


def test_wav_whose_length_was_left_at_zero_is_read_whole(wav):
    data = wav.read_bytes()
    wav.write_bytes(data[:40] + bytes(4) + data[44:])
    assert np.array_equal(read_audio(wav).samples, CLEAN)


def test_flac_comes_through_a_fifo(tmp_path):
    data, fifo = save(tmp_path / "a.flac", CLEAN).read_bytes(), tmp_path / "fifo"
    os.mkfifo(fifo)
    threading.Thread(target=fifo.write_bytes, args=[data], daemon=True).start()
    assert np.array_equal(read_audio(fifo).samples, CLEAN)


@pytest.mark.parametrize("form", ["WAV", "RF64", "W64", "FLAC", "AIFF", "NIST", "AU", "OGG", "MP3"])
def test_truncated_file_is_refused_by_name(tmp_path, form):
    path = save(tmp_path / f"cut.{form}", CLEAN)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(AudioFileError, match=rf"cut\.{form}: it is truncated"):
        read_audio(path)


@pytest.mark.parametrize("form", ["wav", "aiff", "opus"])
def test_long_tags_do_not_hide_that_a_file_is_truncated(tmp_path, wav, form):
    path = tmp_path / f"tagged.{form}"
    tags = [f"-metadata {key}={'x' * 900}" for key in ("title", "author", "comment", "copyright")]
    subprocess.run([program("ffmpeg"), "-i", wav, *" ".join(tags).split(), path], check=True)
    assert len(read_audio(path).samples) == len(CLEAN)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(AudioFileError, match="it is truncated"):
        read_audio(path)


def test_chained_ogg_is_refused_and_not_read_in_part(tmp_path):
    parts = [save(tmp_path / f"{name}.ogg", CLEAN).read_bytes() for name in "ab"]
    (path := tmp_path / "both.ogg").write_bytes(b"".join(parts))
    with pytest.raises(AudioFileError, match="chain of Ogg streams"):
        read_audio(path)


def test_each_unreadable_file_gets_its_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio at all\n" * 20)
    (tmp_path / "bare.pcm").write_bytes(bytes(2000))
    save(tmp_path / "header.wav", CLEAN[:0])
    save(tmp_path / "nan.wav", np.append(CLEAN, np.nan), subtype="FLOAT")
    save(tmp_path / "slow.wav", CLEAN, rate=10)
    causes = {
        "absent.wav": "No such file",
        "empty.wav": "it is empty",
        "header.wav": "no samples",
        "text.wav": "not audio",
        "bare.pcm": "--rate",
        "nan.wav": "NaN",
        "slow.wav": "its rate is 10 Hz",
    }
    for name, cause in causes.items():
        with pytest.raises(AudioFileError, match=f"{name}: .*{cause}"):
            read_audio(tmp_path / name)


def test_file_past_the_length_limit_is_refused(tmp_path, wav, monkeypatch):
    monkeypatch.setattr(files, "MAX_HOURS", 1 / 3600)
    for path in (wav, through_pipe(tmp_path / "unknown length.flac", wav, "-f", "flac")):
        with pytest.raises(AudioFileError, match="longer than"):
            read_audio(path)


def test_channels_are_picked_or_mixed(tmp_path):
    path = save(tmp_path / "a.wav", np.stack([CLEAN, 0 * CLEAN], axis=1))
    with open_audio(path) as file:
        second, first, mixed = file.read([2, 1, None])
    assert not second.any() and np.array_equal(first, CLEAN) and np.array_equal(2 * mixed, CLEAN)
    with pytest.raises(AudioFileError, match="no channel 3"):
        read_audio(path, channel=3)


@pytest.mark.parametrize("encoding", files.ENCODINGS)
def test_headerless_pcm_is_read_as_ffmpeg_writes_it(tmp_path, wav, encoding):
    path = through_pipe(tmp_path / "a.out", wav, "-f", encoding)
    samples = read_audio(path, raw=RawFormat(RATE, encoding)).samples
    assert np.abs(samples - CLEAN).max() <= (0.02 if encoding in ("u8", "mulaw", "alaw") else 0)


def test_headerless_pcm_that_starts_like_mp3_is_still_pcm(tmp_path):
    (path := tmp_path / "a.raw").write_bytes(b"\xff\xfb\x90\x00" * 4000)
    assert len(read_audio(path, raw=RawFormat(RATE)).samples) == 8000


def test_a_header_wins_over_the_flags_for_headerless_pcm(wav):
    assert read_audio(wav, raw=RawFormat(8000, "u8")).sample_rate == RATE


@pytest.mark.parametrize("raw", [RawFormat(0), RawFormat(RATE, "s12"), RawFormat(RATE, channels=0)])
def test_impossible_layout_is_refused(tmp_path, raw):
    (path := tmp_path / "a.raw").write_bytes(bytes(100))
    with pytest.raises(SqmonError, match="PCM"):
        read_audio(path, raw=raw)


def test_resampling_in_blocks_equals_resampling_the_whole(tmp_path):
    high = resample(speech(12), RATE, 48000)
    path = save(tmp_path / "a.wav", high, rate=48000, subtype="FLOAT")
    assert np.array_equal(read_audio(path, rate=RATE).samples, resample(high, 48000, RATE))


@pytest.mark.parametrize("form", ["WAV", "RF64", "FLAC", "AIFF", "NIST", "OGG", "MP3"])
@given(damage=st.dictionaries(st.integers(0, 120), st.integers(0, 255), min_size=1, max_size=4))
def test_damaged_header_gives_audio_or_a_message_and_leaks_nothing(tmp_path, form, damage):
    data = bytearray(save(path := tmp_path / f"a.{form}", CLEAN[:4000]).read_bytes())
    for offset, value in damage.items():
        data[offset] = value
    path.write_bytes(data)
    descriptors = len(os.listdir("/dev/fd"))
    with suppress(AudioFileError):
        assert np.isfinite(read_audio(path).samples).all()
    assert len(os.listdir("/dev/fd")) <= descriptors
