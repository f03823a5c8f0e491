"""Time alignment: from the delay of the whole pair to the delay of each segment."""

from sqmon.dsp.jit import kernel
from sqmon.measures.pesq.crude_delay import REACH, crude_lag, whole_lag_by_fft
from sqmon.measures.pesq.splitting import split_segments
from sqmon.measures.pesq.utterances import Evidence, Segments, find_utterances


def align(evidence: Evidence) -> Segments:
    """Return the segments of constant delay. There are none if the reference has no utterance."""
    blocks = max(map(len, evidence.envelopes))
    if blocks <= REACH:
        return _align(evidence, 0, blocks)
    return _align(evidence, whole_lag_by_fft(evidence.envelopes), 0)


@kernel
def _align(evidence: Evidence, lag: int, blocks_to_search: int) -> Segments:
    if blocks_to_search:
        lag = crude_lag(evidence.envelopes, lag, blocks_to_search, lag)
    segments, count, ballots = find_utterances(evidence, lag)
    return segments[: split_segments(evidence, ballots, segments, count)]
