"""The public names, all of which are reached as `sojourn.<name>`."""

from sojourn.analysis.backtest.result import Backtest
from sojourn.analysis.backtest.walk import backtest
from sojourn.analysis.effects.result import Effects, effects
from sojourn.analysis.forecast.result import Forecast, forecast
from sojourn.analysis.forecast.simulate import simulate
from sojourn.analysis.forecast.sums import SumForecast, forecast_sums
from sojourn.analysis.full_path import FullPath, full_path
from sojourn.analysis.predictions import Predictions, predictions
from sojourn.analysis.residuals import residuals
from sojourn.analysis.selection import Selection, select
from sojourn.analysis.standard_errors import StandardErrors, standard_errors
from sojourn.analysis.uncertainty import Estimate
from sojourn.covariates.linear import Linear
from sojourn.data.sequences import Sequences
from sojourn.emissions import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Coded,
    Emission,
    Gamma,
    Gaussian,
    Independent,
    Linked,
    LogNormal,
    MarkovCategorical,
    MeanAdjusted,
    Mixture,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Poisson,
    Precomputed,
    Regression,
    StudentT,
    VonMises,
    Weibull,
    WrappedCauchy,
    ZeroInflated,
)
from sojourn.engine.base import Engine
from sojourn.engine.cpu.threads import Threads
from sojourn.errors import DataError, FitWarning, ImpossibleSequenceError, ModelError, SojournError
from sojourn.files.model_file import load, save
from sojourn.inference.segmentation import Segmentation, parse_segments
from sojourn.inference.trellis import Trellis
from sojourn.kernels.chain import Chain
from sojourn.learn.checkpoint import Checkpoint
from sojourn.learn.fit import fit
from sojourn.learn.result import Fit
from sojourn.model import HMM
from sojourn.parameters.constraints import Covariance, Positive, Probability, Real, Simplex, Tied
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, Prior
from sojourn.path import Path, Segment
from sojourn.stream import Filter, Update
from sojourn.stream.online_em import OnlineEM
from sojourn.tasks.classifier import SequenceClassifier
from sojourn.tasks.movement import steps_and_angles
from sojourn.tasks.tagging import Tagger
from sojourn.transitions import (
    Dense,
    Durations,
    LeftToRight,
    Logistic,
    Rates,
    SecondOrder,
    Silent,
    Sparse,
    Transitions,
)
from sojourn.transitions.segment_chain import SegmentChain

__all__ = [
    "HMM",
    "Backtest",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Chain",
    "Checkpoint",
    "Coded",
    "Covariance",
    "DataError",
    "Dense",
    "Durations",
    "Effects",
    "Emission",
    "Engine",
    "Estimate",
    "Filter",
    "Fit",
    "FitSettings",
    "FitWarning",
    "Forecast",
    "FullPath",
    "Gamma",
    "Gaussian",
    "ImpossibleSequenceError",
    "Independent",
    "LeftToRight",
    "Linear",
    "Linked",
    "LogNormal",
    "Logistic",
    "MarkovCategorical",
    "MeanAdjusted",
    "Mixture",
    "ModelError",
    "Multinomial",
    "NegativeBinomial",
    "OnlineEM",
    "Ordinal",
    "Parameter",
    "Path",
    "Poisson",
    "Positive",
    "Precomputed",
    "Predictions",
    "Prior",
    "Probability",
    "Rates",
    "Real",
    "Regression",
    "SecondOrder",
    "Segment",
    "SegmentChain",
    "Segmentation",
    "Selection",
    "SequenceClassifier",
    "Sequences",
    "Silent",
    "Simplex",
    "SojournError",
    "Sparse",
    "StandardErrors",
    "StudentT",
    "SumForecast",
    "Tagger",
    "Threads",
    "Tied",
    "Transitions",
    "Trellis",
    "Update",
    "VonMises",
    "Weibull",
    "WrappedCauchy",
    "ZeroInflated",
    "backtest",
    "effects",
    "fit",
    "forecast",
    "forecast_sums",
    "full_path",
    "load",
    "parse_segments",
    "predictions",
    "residuals",
    "save",
    "select",
    "simulate",
    "standard_errors",
    "steps_and_angles",
]
