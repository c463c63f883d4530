"""Paths that were decoded a part at a time."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from sojourn import frames
from sojourn.engine.cluster import OnWorkers
from sojourn.engine.dask_frames import FrameOnWorkers
from sojourn.engine.parts import Parts
from sojourn.engine.placing import CutOnWorkers
from sojourn.path import Path


def decode_parts(parts: Parts, decode: Callable[..., Path]) -> Path:
    if isinstance(parts, FrameOnWorkers):
        return PathOnWorkers(parts, parts.converted(decode))
    path = _joined(parts.map(decode))
    return path.put_back(parts.order) if isinstance(parts, CutOnWorkers) else path


def _joined(paths: Iterable[Path]) -> Path:
    paths = list(paths)
    offsets = np.cumsum([0, *map(len, paths[:-1])])
    order = None
    if any(path.order is not None for path in paths):
        each = (np.arange(len(path)) if path.order is None else path.order for path in paths)
        order = np.concatenate([own + offset for own, offset in zip(each, offsets, strict=True)])
    return Path(
        np.concatenate([path.states for path in paths]),
        math.fsum(path.log_probability for path in paths),
        paths[0].state_names,
        np.concatenate([path.stops + offset for path, offset in zip(paths, offsets, strict=True)]),
        frames.stack_indexes([path.index for path in paths]),
        order,
    )


class PathOnWorkers(Path):
    """The path through a Dask frame. `frame` has the rows with a `state` column, for the workers to write.

    Everything else that a `Path` has, except `log_probability`, brings the states to this machine.
    """

    frame: Any
    _data: FrameOnWorkers
    _paths: OnWorkers

    def __init__(self, data: FrameOnWorkers, paths: OnWorkers) -> None:
        scores, names = zip(*paths.map(attrgetter("log_probability", "state_names")), strict=True)
        frame = data.with_states(paths, names[0])
        vars(self).update(log_probability=math.fsum(scores), state_names=names[0], frame=frame)
        vars(self).update(_data=data, _paths=paths)

    @cached_property
    def _gathered(self) -> Path:
        return _joined(self._paths.map(lambda path: path)).put_back(self._data.gather_order())

    states: Any = property(attrgetter("_gathered.states"))
    stops: Any = property(attrgetter("_gathered.stops"))
    index: Any = property(attrgetter("_gathered.index"))
    order: Any = property(attrgetter("_gathered.order"))

    def __repr__(self) -> str:
        return f"<Path on a cluster's workers, log_probability={self.log_probability!r}>"
