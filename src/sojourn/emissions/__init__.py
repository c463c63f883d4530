"""Emission families, one a file. `base.Emission` is their protocol.

They import from SciPy inside their functions, since that is slow and a Gaussian model needs none of it.
"""

from sojourn.emissions.base import Emission
from sojourn.emissions.bernoulli import Bernoulli
from sojourn.emissions.beta import Beta
from sojourn.emissions.binomial import Binomial
from sojourn.emissions.categorical import Categorical
from sojourn.emissions.coded import Coded
from sojourn.emissions.gamma import Gamma
from sojourn.emissions.gaussian import Gaussian
from sojourn.emissions.independent import Independent
from sojourn.emissions.linked import Linked
from sojourn.emissions.log_normal import LogNormal
from sojourn.emissions.markov_categorical import MarkovCategorical
from sojourn.emissions.mean_adjusted import MeanAdjusted
from sojourn.emissions.mixture import Mixture
from sojourn.emissions.multinomial import Multinomial
from sojourn.emissions.negative_binomial import NegativeBinomial
from sojourn.emissions.ordinal import Ordinal
from sojourn.emissions.poisson import Poisson
from sojourn.emissions.precomputed import Precomputed
from sojourn.emissions.regression import Regression
from sojourn.emissions.student_t import StudentT
from sojourn.emissions.von_mises import VonMises
from sojourn.emissions.weibull import Weibull
from sojourn.emissions.wrapped_cauchy import WrappedCauchy
from sojourn.emissions.zero_inflated import ZeroInflated
from sojourn.errors import ModelError
from sojourn.parameters import registry

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Coded",
    "Emission",
    "Gamma",
    "Gaussian",
    "Independent",
    "Linked",
    "LogNormal",
    "MarkovCategorical",
    "MeanAdjusted",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Precomputed",
    "Regression",
    "StudentT",
    "VonMises",
    "Weibull",
    "WrappedCauchy",
    "ZeroInflated",
]


def _families() -> dict[str, type[Emission]]:
    kinds = (kind for kind in registry.built_in_classes() if issubclass(kind, Emission))
    return {name: kind for kind in kinds if (name := vars(kind).get("short_name"))}


def family_names() -> list[str]:
    """The names by which the command line knows the families."""
    return sorted(_families())


def family(name: str) -> type[Emission]:
    """The family of this name, in any letter case and with or without hyphens."""
    for known, kind in _families().items():
        if known.replace("-", "") == name.lower().replace("-", "").replace("_", ""):
            return kind
    raise ModelError(f"there is no emission family {name!r}; choose from {', '.join(family_names())}")
