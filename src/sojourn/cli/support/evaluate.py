"""Compare decoded states with a table's labels."""

import warnings
from collections.abc import Sequence

import numpy as np

from sojourn.analysis.confusion import Confusion
from sojourn.common.arrays import Array
from sojourn.data.column import UNKNOWN, Column, Symbol
from sojourn.errors import DataError
from sojourn.model import HMM
from sojourn.tables.labels import read_labels
from sojourn.tables.observations import Observations


def compare(series: Observations, states: Array, model: HMM, only: Sequence[str]) -> Confusion:
    """Compare decoded `states` with the labels, on the rows whose label is in `only`, or else on all."""
    codes, labels = read_labels(series, model.states)
    spelled = list(map(str, labels))
    chosen: list[str] = []
    for name in only or spelled:
        chosen += [name] if name in spelled else name.split(",")
    if absent := [name for name in chosen if name not in spelled]:
        raise DataError(
            f"no row has the label {absent[0]!r}; there are {_listed(labels)}", place=series.table.name
        )

    positions = Column(np.array(labels), "labels").encode(model.states, missing=UNKNOWN).astype(np.int64)
    is_counted = np.isin(spelled, chosen)
    is_new = (positions == UNKNOWN) & is_counted
    new = [label for label, flag in zip(labels, is_new, strict=True) if flag]
    if len(new) == len(labels):
        cause = f"the labels ({_listed(labels)}) are not the model's states ({_listed(model.states)})"
        raise DataError(f"{cause}; fit it with --labels", place=series.table.name)
    if new:
        warnings.warn(f"the model has no state {_listed(new)}, so those rows count as wrong", stacklevel=2)
    positions[is_new] = model.n_states + np.arange(len(new))
    positions[~is_counted] = UNKNOWN
    names = [str(name) for name in (*model.states, *new)]
    return Confusion.of(np.append(positions, UNKNOWN)[codes], series.for_rows(states), names)


def _listed(names: Sequence[Symbol]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
