import subprocess
import sys
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqmon.config import load_config
from sqmon.config.sections import Defaults
from sqmon.errors import ConfigError
from sqmon.stream.settings import MonitorSettings
from tests.support import ROOT

GROUPS = """\
defaults: {window: 6s, measures: [stoi], labels: {site: fra, codec: any}}
groups:
  - {name: pstn, match: "pstn-*", labels: {codec: g711}, analysis_rate: 8000, window: 4}
  - {name: rest, match: ["p*", "q?"], histograms_only: yes}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        path = tmp_path / "sqmon.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path, **flags)

    return load


@pytest.fixture
def refusal(load):
    def refusal(content, **flags):
        with pytest.raises(ConfigError) as caught:
            load(content, **flags)
        return str(caught.value)

    return refusal


def test_no_config_listens_on_loopback_only():
    config = load_config(None)
    assert (config.listen.host, config.listen.port) == ("127.0.0.1", 9877)
    assert [source.bind for source in config.sources] == [("tcp://127.0.0.1:5877",)]
    assert config.group_for("any").settings == MonitorSettings()
    assert config.clips is None and not config.http.spectrograms


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "defaults:\ngroups:\nsources:\nlog:"])
def test_empty_sections_mean_the_defaults(load, text):
    assert load(text) == load_config(None)


def test_first_matching_group_wins_and_inherits_the_defaults(load):
    config = load(GROUPS)
    pstn, rest, default = (config.group_for(name) for name in ("pstn-1", "q1", "PSTN-1"))
    assert (pstn.name, rest.name, default.name) == ("pstn", "rest", "default")
    assert pstn.settings == MonitorSettings(window=4, measures=("stoi",), analysis_rate=8000)
    assert pstn.labels == {"site": "fra", "codec": "g711"}
    assert rest.settings.window == 6 and rest.histograms_only and not default.histograms_only


def test_flags_override_groups_too(load):
    config = load(GROUPS, window="5", max_delay="0", measures="PESQ,llr", pauses="keep")
    for group in config.groups:
        assert (group.settings.window, group.settings.max_delay) == (5, 0)
        assert (group.settings.measures, group.settings.pauses) == (("pesq", "llr"), "keep")


def test_every_monitor_setting_can_be_configured():
    assert {field.name for field in fields(MonitorSettings)} <= set(Defaults.model_fields)


@pytest.mark.parametrize(
    "saved",
    [
        GROUPS.replace("\n", "\r\n").encode(),
        GROUPS.encode("utf-8-sig"),
        GROUPS.encode("utf-16"),
        f"---\n{GROUPS}...\n".encode(),
        GROUPS.replace("[stoi]", "STOI").encode(),
    ],
)
def test_file_as_people_save_it_equals_the_clean_one(load, saved):
    assert load(saved) == load(GROUPS)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("8", 8), ("8s", 8), ("500ms", 0.5), (".5", 0.5), ("2 min", 120), ("1m30s", 90), ("010", 10)],
)
def test_durations_as_people_type_them(load, typed, seconds):
    assert load(f"defaults:\n  step: {typed}").groups[0].settings.step == seconds


@pytest.mark.parametrize(("typed", "size"), [("1MiB", 2**20), ("64 kb", 64000), ("4096", 4096)])
def test_sizes_as_people_type_them(load, typed, size):
    assert load(f"limits: {{message_size: {typed}}}").limits.message_size == size


@pytest.mark.parametrize("typed", ["no", "1:30", "010", "1.10", "2024-01-02", "1e3", "0x1F"])
def test_label_values_stay_as_typed(load, typed):
    assert load(f"defaults:\n  labels:\n    tag: {typed}").groups[0].labels == {"tag": typed}


@pytest.mark.parametrize(
    ("typed", "address"),
    [("9000", "127.0.0.1:9000"), (":9000", "0.0.0.0:9000"), ("[::1]:9000", "[::1]:9000")],
)
def test_listen_addresses(typed, address):
    assert str(load_config(None, listen=typed).listen) == address


def test_anchors_and_merges_share_settings(load):
    config = load("groups:\n- &a {name: a, match: a, step: 2}\n- {<<: *a, name: b, match: b}")
    assert config.group_for("b").settings.step == 2


def test_relative_paths_start_at_the_configs_folder(load, tmp_path):
    config = load("clips: {directory: clips}\nsources: [{type: probe, command: ./codec}]")
    assert config.clips.directory == tmp_path / "clips"
    assert config.sources[0].directory == tmp_path


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("defaults:\n  step: 1\n  windw: 8s", 3, 'unknown key "windw". Did you mean "window"?'),
        ("window: 8s", 1, 'belongs under "defaults"'),
        ("sources:\n- type: zeromq\n  bnd: x", 3, 'Did you mean "bind"?'),
        ("sources:\n- name: a\n  type: zeromqq", 3, 'Did you mean "zeromq"?'),
        ("sources:\n- name: a\n  tpye: zeromq", 3, 'unknown key "tpye". Did you mean "type"?'),
        ("sources:\n- name: a\n  rate: 8k", 2, 'this source has no "type"'),
        ("defaults:\n  step: 1\n  step: 2", 3, "'step' is repeated from line 2"),
        ("defaults:\n  window: 1s", 2, "PESQ needs at least 4 s"),
        ("groups:\n- name: a\n  match: a\n  step: 0", 4, "step is 0 s, but must be 0.1"),
        ("defaults:\n  window: 1:30", 2, 'window is "1:30", but must be a duration'),
        ("defaults:\n  step: 0,5", 2, "must be a duration"),
        ("defaults:\n  step: .nan", 2, "must be a duration"),
        ("defaults:\n  measures: [pesq, stio]", 2, 'Did you mean "stoi"?'),
        ("defaults:\n  pauses: drop", 2, "'skip' or 'keep'"),
        ("defaults:\n  analysis_rate: 48k", 2, "8000 or 16000"),
        ("defaults:\n  labels:\n    job: x", 3, '"job" is reserved'),
        ("defaults:\n  labels:\n    my-tag: x", 3, "not a Prometheus label name"),
        ('defaults:\n  labels:\n    tag: "a\\0"', 3, "does not print"),
        ("groups:\n- name: a", 2, '"match" is missing'),
        ("groups:\n- name: a\n  match: *pstn", 3, "put it in quotes"),
        ("groups:\n- {name: default, match: a}", 2, 'already a group named "default"'),
        ("groups:\n  name: a", 1, "must be a list"),
        ("shard: 3/3", 1, "INDEX from 0"),
        ("listen: example.com", 1, "HOST:PORT"),
        ("http:\n  bearer_token: hunter2", 2, 'use "bearer_token_file"'),
        ("http:\n  bearer_token_file:", 2, "bearer_token_file is empty"),
        ("sources:\n- type: zeromq\n  bind: 127.0.0.1:1\n  curve:", 4, "curve is empty"),
        ("sources:\n- type: zeromq\n  bind: http://x:1", 3, "not a ZeroMQ endpoint"),
        ("sources:\n- type: zeromq", 2, 'either "bind" or "connect"'),
        ("sources:\n- type: probe\n  command: sh -c 'cat", 3, "No closing quotation"),
        ("sources:\n- {type: probe, play: a}", 2, 'both "play" and "record"'),
        ("sources:\n- {type: device, device: a}\n- {type: device, device: b}", 3, "the name"),
        ("sources:\n- {type: zeromq_pcm, connect: 'a:1', rate: 8k, channels: 1}", 2, "channel 2"),
        ("defaults:\n\twindow: 8", 2, "not tabs"),
        ("groups:\n- name:\xa0a\n  match: a", 3, "Line 2 has a no-break space"),
        ("listen: 1\n---\nlisten: 2", 2, "a second document"),
        ("listen: !!python/object/apply:os.getcwd []", 1, "tag"),
        ("- a\n- b", 1, "the config is a list"),
        (b"listen: 1\n# caf\xe9\n", 2, "UTF-8"),
    ],
)
def test_mistake_is_named_with_its_line(refusal, text, line, words):
    message = refusal(text)
    assert f"sqmon.yaml, line {line}: " in message
    assert words in message
    assert "hunter2" not in message


def test_all_mistakes_are_reported_at_once(refusal):
    assert len(refusal("listen: x\nshard: y\nworkers: z").splitlines()) == 3


@pytest.mark.parametrize(
    ("flag", "typed"),
    [("window", "1"), ("max_delay", "soon"), ("zmq", "5877"), ("probe", ""), ("log_format", "xml")],
)
def test_bad_flag_is_named(refusal, flag, typed):
    assert refusal("", **{flag: typed}).startswith(f"--{flag.replace('_', '-')}: ")


def test_oversized_nested_and_exploding_configs_are_refused(refusal):
    assert "larger than 1 MiB" in refusal("#" * (2**20 + 1))
    assert "nested more than 16" in refusal("a: " + "[" * 20 + "]" * 20)
    assert "nest" in refusal("a: " + "[" * 500_000).partition("line 1")[2]  # libyaml may be first
    bomb = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    assert "aliases expanded" in refusal("a0: &a0 x\n" + bomb)
    assert "names no anchor" in refusal("a: &a [*a]")


def test_thousands_of_groups_are_within_the_limits(load):
    groups = "".join(f"- {{name: g{n}, match: s{n}, labels: {{n: {n}}}}}\n" for n in range(2000))
    assert load(f"groups:\n{groups}").group_for("s1999").labels == {"n": "1999"}


@pytest.mark.parametrize("speech", ["clips: {directory: c}", "http: {spectrograms: true}"])
def test_speech_is_not_offered_to_other_hosts_without_authentication(load, refusal, speech):
    assert load(speech).listen.is_loopback
    assert "no authentication" in refusal(speech, listen="0.0.0.0:9877")


def test_speech_may_be_offered_with_authentication(load):
    config = load("listen: :9877\nclips: {directory: c}\nhttp: {bearer_token_file: t}")
    assert config.clips and not config.listen.is_loopback


def test_zmq_flag_moves_the_configured_source_and_keeps_its_keys(load):
    curve = "{secret_key_file: s, allowed_keys: k}"
    text = f"sources: [{{name: taps, type: zeromq, bind: 'localhost:1', curve: {curve}}}]"
    (source,) = load(text, zmq="localhost:2").sources
    assert (source.name, source.bind) == ("taps", ("tcp://127.0.0.1:2",))
    assert source.curve == load(text).sources[0].curve is not None


def test_source_flags_add_sources_in_place_of_the_default():
    (probe,) = load_config(None, probe="sh -c 'cat -u'").sources
    assert (probe.name, probe.command) == ("probe", ("sh", "-c", "cat -u"))
    config = load_config(None, probe="cat", device="pulse", zmq="tcp://127.0.0.1:1")
    assert [source.name for source in config.sources] == ["zeromq", "device", "probe"]


def test_damaged_config_loads_or_gets_a_config_error(load):
    samples = [path.read_text() for path in sorted((ROOT / "configs").iterdir())]
    junk = st.sampled_from(["", "[]", "{}", "[[a]]", "{a: [b]}", "~", "-1", "1e99", '"\\0"', "*x"])

    @given(st.data())
    def check(data):
        for text in samples:
            lines = [line for line in text.splitlines() if ": " in line and line[0] != "#"]
            line = data.draw(st.sampled_from(lines))
            try:
                config = load(text.replace(line, f"{line.split(':')[0]}: {data.draw(junk)}"))
            except ConfigError as error:
                assert "sqmon.yaml, line " in str(error)
            else:
                assert config.sources and config.group_for("any")

    check()


def test_loader_imports_no_numba():
    code = "import sys, sqmon.config; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
