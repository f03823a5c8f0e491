"""PESQ (ITU-T P.862, P.862.1 and P.862.2). See docs/pesq.md for its status and its owners' rights.

The stages, in order: `listening` (level and input filter), `activity`, `alignment` (`crude_delay`,
`fine_delay`, `utterances`, `splitting`), `densities` and `disturbance` (`hearing`, `bad_intervals`,
`shifts`). `sliding` and `side` carry their work from one live window to the next.
"""

from sqmon.measures.algorithms.pesq.score import mos_lqo, pesq, raw_score
from sqmon.measures.algorithms.pesq.sliding import PesqTrack

__all__ = ["PesqTrack", "mos_lqo", "pesq", "raw_score"]
