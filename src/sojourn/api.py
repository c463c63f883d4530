"""The public names, all of which are reached as `sojourn.<name>`."""

from sojourn.constraints import Covariance, Positive, Probability, Real, Simplex, Tied
from sojourn.emissions.base import Emission
from sojourn.emissions.bernoulli import Bernoulli
from sojourn.emissions.categorical import Categorical
from sojourn.emissions.gaussian import Gaussian
from sojourn.emissions.multinomial import Multinomial
from sojourn.emissions.poisson import Poisson
from sojourn.engine.threads import Threads
from sojourn.engine.trellis import Trellis
from sojourn.errors import DataError, FitWarning, ImpossibleSequenceError, ModelError, SojournError
from sojourn.files.model_file import load, save
from sojourn.learn.fit import fit
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.parameters import Parameter, Prior
from sojourn.path import Path, Segment
from sojourn.sequences import Sequences
from sojourn.transitions.base import Transitions
from sojourn.transitions.dense import Dense

__all__ = [
    "HMM",
    "Bernoulli",
    "Categorical",
    "Covariance",
    "DataError",
    "Dense",
    "Emission",
    "Fit",
    "FitWarning",
    "Gaussian",
    "ImpossibleSequenceError",
    "ModelError",
    "Multinomial",
    "Parameter",
    "Path",
    "Poisson",
    "Positive",
    "Prior",
    "Probability",
    "Real",
    "Segment",
    "Sequences",
    "Simplex",
    "SojournError",
    "Threads",
    "Tied",
    "Transitions",
    "Trellis",
    "fit",
    "load",
    "save",
]
