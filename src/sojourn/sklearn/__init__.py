"""hmmlearn's classes as scikit-learn estimators, translated onto sojourn. See docs/hmmlearn.md."""

from sojourn.common.extras import require

require("sklearn", "sklearn")

from sojourn.sklearn.classifier import HMMClassifier  # noqa: E402
from sojourn.sklearn.discrete import CategoricalHMM, MultinomialHMM, PoissonHMM  # noqa: E402
from sojourn.sklearn.gaussian import GaussianHMM  # noqa: E402
from sojourn.sklearn.mixture import GMMHMM  # noqa: E402
from sojourn.sklearn.monitor import ConvergenceMonitor  # noqa: E402

__all__ = [
    "GMMHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "GaussianHMM",
    "HMMClassifier",
    "MultinomialHMM",
    "PoissonHMM",
]
