"""The one place that knows which class serves each type of source."""

from sqmon.config import Config, SourceConfig
from sqmon.config.sources import ZeromqConfig, ZeromqPcmConfig
from sqmon.sources.base import Sink, Source
from sqmon.sources.zeromq import ZeromqSource
from sqmon.sources.zeromq_pcm import ZeromqPcmSource


def build_source(source: SourceConfig, config: Config, sink: Sink) -> Source:
    """Read the files that a source needs, or raise `SqmonError`. Nothing opens before `start`."""
    match source:
        case ZeromqConfig():
            return ZeromqSource(source, config, sink)
        case ZeromqPcmConfig():
            return ZeromqPcmSource(source, config, sink)
