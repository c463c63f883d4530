"""`GeneModel`: all that is learnt of a species, and its file."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.atomic import PathLike
from sojourn.common.checks import require_count
from sojourn.emissions.markov_categorical import MarkovCategorical
from sojourn.errors import ModelError
from sojourn.files import json_format
from sojourn.files.fasta import BASES
from sojourn.tasks.genes.content import HIGHEST_ORDER, Content
from sojourn.tasks.genes.dna import CODON
from sojourn.tasks.genes.evidence import Sensors
from sojourn.tasks.genes.grammar import LEAST_LENGTHS, SITES
from sojourn.tasks.genes.lengths import Length
from sojourn.tasks.genes.signals import TABLE_SHAPE, Signal
from sojourn.tasks.genes.utrs import LEAST_UTR_LENGTHS, SIDES, UTR_ORDER, Utr
from sojourn.tasks.genes.weights import PRIOR, Weights
from sojourn.transitions.segment_chain import SegmentChain, read_weights

_KIND = "gene model"
_LARGEST = 1e6  # no weight that training gives comes near, and no sum of such overflows
_LEAST_PROBABILITY = 1e-100


@dataclass(frozen=True, eq=False, repr=False)
class GeneModel:
    """A species' signals, content, lengths and weights, as `train` gives them.

    Args:
        sensors: The signals of sites, and the Markov chains of content.
        lengths: Those of exons, introns and the gaps between genes.
        weights: How these are combined.
        utrs: A model for each side, "five_prime" and "three_prime", whose UTRs were annotated.
        long_gene: A span of a CDS that few training genes pass. Windows of a long record overlap by more.

    Examples:
        `train(records, transcripts).model.save("species.json")`, and later `GeneModel.load("species.json")`.
    """

    sensors: Sensors
    lengths: list[Length]
    weights: Weights
    utrs: dict[str, Utr]
    long_gene: int

    @cached_property
    def chain(self) -> SegmentChain:
        """The kinds of segment, with their lengths and moves."""
        return self.weights.chain(self.lengths, allows_partial=True)

    def save(self, path: PathLike) -> None:
        """Write the model as versioned JSON."""
        json_format.write(path, _KIND, _plain(self))

    @staticmethod
    def load(path: PathLike) -> "GeneModel":
        """Read a file that `save` wrote. It runs no code."""
        return json_format.read(path, _KIND, gene_model)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def gene_model(sensors: Any, lengths: Any, weights: Any, utrs: Any, long_gene: Any) -> GeneModel:
    """A model from the fields of its file, all checked."""
    signals = [_signal(own) for own in _several("signals", sensors["signals"], len(SITES))]
    thresholds = _numbers("thresholds", sensors["thresholds"], (len(SITES),)).tolist()
    if strangers := set(utrs) - set(SIDES):
        raise ModelError(f"utrs has {min(strangers)!r}, but may have only {' and '.join(SIDES)}")
    return GeneModel(
        Sensors(signals, thresholds, _content(sensors["content"])),
        _lengths(lengths, LEAST_LENGTHS),
        Weights(
            **{
                name: _numbers(f"weights.{name}", weights[name], own.shape)
                for name, own in vars(PRIOR).items()
            }
        ),
        {side: _utr(own) for side, own in utrs.items()},
        require_count("long_gene", long_gene, 1),
    )


def _numbers(name: str, given: Any, shape: tuple[int | None, ...] = ()) -> Array:
    value = read_weights(name, given, shape)
    if np.abs(value).max() > _LARGEST:
        raise ModelError(f"{name} has {value.flat[np.abs(value).argmax()]:g}, which is too large")
    return value


def _several(name: str, given: Any, count: int) -> list[Any]:
    if not isinstance(given, list) or len(given) != count:
        raise ModelError(f"{name} must be a list of {count}")
    return given


def _signal(given: Any) -> Signal:
    return Signal(
        _numbers("a signal's table", given["table"], TABLE_SHAPE), float(_numbers("bias", given["bias"]))
    )


def _chain(chain: Any, order: int, period: int) -> MarkovCategorical:
    if isinstance(chain, MarkovCategorical) and chain.n_states == 1:
        is_as_trained = (chain.symbols, chain.order, chain.period) == (BASES, order, period)
        if is_as_trained and chain.probabilities.min() > _LEAST_PROBABILITY:
            return chain
    raise ModelError(f"content must be a MarkovCategorical of DNA, of order {order} and period {period}")


def _content(given: Any) -> Content:
    order = require_count("order", given["coding"].order, 0, HIGHEST_ORDER)
    return Content(
        _chain(given["coding"], order, CODON),
        _chain(given["intron"], order, 1),
        _chain(given["intergenic"], order, 1),
    )


def _lengths(given: Any, leasts: tuple[int, ...]) -> list[Length]:
    lengths = [
        Length(
            require_count("least", own["least"], least, least),
            _numbers("a table of lengths", own["table"], (None,)),
            float(_numbers("log_tail", own["log_tail"])),
        )
        for own, least in zip(_several("lengths", given, len(leasts)), leasts, strict=True)
    ]
    if max(length.log_tail for length in lengths) >= 0:
        raise ModelError("each log_tail must be below 0")
    return lengths


def _utr(given: Any) -> Utr:
    spliced = _numbers("spliced", given["spliced"], (2,))
    if not 0 < spliced.min() <= spliced.max() < 1:
        raise ModelError("spliced must be between 0 and 1")
    return Utr(
        [_chain(json_format.decode(own), UTR_ORDER, 1) for own in _several("content", given["content"], 3)],
        _signal(given["end"]),
        _lengths(given["lengths"], LEAST_UTR_LENGTHS),
        spliced.tolist(),
        require_count("reach", given["reach"], 1),
        float(_numbers("trust", given["trust"])),
        float(_numbers("intron_cost", given["intron_cost"])),
    )
