"""From recordings to a response: baseband, tones, a fit for each recording, and one solve for them all."""

from analysis.estimation.solve import MAX_RECORDINGS, MAX_TONES, estimate_response

__all__ = ["MAX_RECORDINGS", "MAX_TONES", "estimate_response"]
