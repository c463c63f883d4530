"""Ways of moving between states, one a file. `base.Transitions` is their protocol."""

from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense
from sojourn.transitions.logistic import Logistic

__all__ = ["Dense", "Logistic", "Transitions"]
