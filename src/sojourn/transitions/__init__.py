"""Ways of moving between states, one a file. `base.Transitions` is their protocol."""

from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense
from sojourn.transitions.durations import Durations
from sojourn.transitions.left_to_right import LeftToRight
from sojourn.transitions.logistic import Logistic
from sojourn.transitions.rates import Rates
from sojourn.transitions.second_order import SecondOrder
from sojourn.transitions.silent import Silent
from sojourn.transitions.sparse import Sparse

__all__ = [
    "Dense",
    "Durations",
    "LeftToRight",
    "Logistic",
    "Rates",
    "SecondOrder",
    "Silent",
    "Sparse",
    "Transitions",
]
