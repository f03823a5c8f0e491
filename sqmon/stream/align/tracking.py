"""The states of a delay tracker."""

from enum import Enum, auto


class Tracking(Enum):
    OFF = auto()  # no delay is sought
    SEARCHING = auto()  # none has been found yet
    WAVEFORM = auto()  # the waveform gives it, to a small fraction of a sample
    MULTIPATH = auto()  # the first arrival through a room or before an echo gives it
    ENVELOPE = auto()  # only the envelope gives it, as through a vocoder
    UNALIGNED = auto()  # enough speech has matched at no delay


# Until Python 3.12, a member is many times slower to reach through its class.
OFF, SEARCHING, WAVEFORM, MULTIPATH, ENVELOPE, UNALIGNED = Tracking
