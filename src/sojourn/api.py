"""The public names, all of which are reached as `sojourn.<name>`."""

from sojourn import emissions, transitions
from sojourn.analysis.errors import Estimate, StandardErrors, standard_errors
from sojourn.analysis.forecast import Forecast, forecast
from sojourn.analysis.residuals import residuals
from sojourn.analysis.selection import Selection, select
from sojourn.constraints import Covariance, Positive, Probability, Real, Simplex, Tied
from sojourn.emissions import *  # noqa: F403
from sojourn.engine.threads import Threads
from sojourn.engine.trellis import Trellis
from sojourn.errors import DataError, FitWarning, ImpossibleSequenceError, ModelError, SojournError
from sojourn.files.checkpoint import Checkpoint
from sojourn.files.model_file import load, save
from sojourn.learn.fit import fit
from sojourn.learn.online import OnlineEM
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.parameters import Parameter, Prior
from sojourn.path import Path, Segment
from sojourn.sequences import Sequences
from sojourn.stream import Filter, Update
from sojourn.tasks.classifier import SequenceClassifier
from sojourn.tasks.tagging import Tagger
from sojourn.transitions import *  # noqa: F403

__all__ = [
    "HMM",
    "Checkpoint",
    "Covariance",
    "DataError",
    "Estimate",
    "Filter",
    "Fit",
    "FitWarning",
    "Forecast",
    "ImpossibleSequenceError",
    "ModelError",
    "OnlineEM",
    "Parameter",
    "Path",
    "Positive",
    "Prior",
    "Probability",
    "Real",
    "Segment",
    "Selection",
    "SequenceClassifier",
    "Sequences",
    "Simplex",
    "SojournError",
    "StandardErrors",
    "Tagger",
    "Threads",
    "Tied",
    "Trellis",
    "Update",
    "fit",
    "forecast",
    "load",
    "residuals",
    "save",
    "select",
    "standard_errors",
]
__all__ += emissions.__all__
__all__ += transitions.__all__
