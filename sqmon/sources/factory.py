"""The one place that knows which class serves each type of source."""

from sqmon.config import Config, SourceConfig
from sqmon.config.sources import DeviceConfig, ProbeConfig, ZeromqConfig, ZeromqPcmConfig
from sqmon.sources.base import Sink, Source
from sqmon.sources.device import DeviceSource, probe_jobs, recording_jobs
from sqmon.sources.probe import CommandProbe
from sqmon.sources.zeromq import ZeromqSource
from sqmon.sources.zeromq_pcm import ZeromqPcmSource


def build_source(source: SourceConfig, config: Config, sink: Sink) -> Source:
    """Check and read what a source needs, or raise `SqmonError`. Nothing opens before `start`."""
    match source:
        case ZeromqConfig():
            return ZeromqSource(source, config, sink)
        case ZeromqPcmConfig():
            return ZeromqPcmSource(source, config, sink)
        case DeviceConfig():
            return DeviceSource(source.name, recording_jobs(source), sink)
        case ProbeConfig() if source.command:
            return CommandProbe(source, sink)
        case ProbeConfig():
            return DeviceSource(source.name, probe_jobs(source), sink)
