"""From the fields of a version 1 file to those of version 2.

Version 1 gave a user's class its bare name, like a built-in one. Version 2 marks it as the user's own.
"""

from typing import Any

from sojourn.parameters import registry

# A record of version 1: a class that is built in later must not be added.
_BUILT_IN_AT_VERSION_1 = (
    *("HMM", "Dense", "Durations", "LeftToRight", "Logistic", "SecondOrder", "Sparse"),
    *("Bernoulli", "Categorical", "Gamma", "Gaussian", "Independent", "LogNormal", "Mixture"),
    *("Multinomial", "NegativeBinomial", "Poisson", "Regression", "StudentT", "VonMises", "ZeroInflated"),
)


def from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields with every component's type renamed. A field may list components, as a classifier's does."""
    return {
        name: list(map(_renamed, value)) if isinstance(value, list) else _renamed(value)
        for name, value in fields.items()
    }


def _renamed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    renamed = {name: _renamed(item) for name, item in value.items()}
    if isinstance(value.get("type"), str):
        renamed["type"] = _type_name(value["type"])
    return renamed


def _type_name(bare: str) -> str:
    """A built-in name could be written in any letter case, unless a user's class was spelt just so."""
    if bare in _BUILT_IN_AT_VERSION_1:
        return bare
    own = registry.OWN + bare
    is_respelt = bare.lower() in map(str.lower, _BUILT_IN_AT_VERSION_1)
    return bare if is_respelt and not registry.is_defined(own) else own
