"""Part-of-speech tagging with a second-order HMM."""

from sojourn.tasks.tagging.tagger import Tagger

__all__ = ["Tagger"]
