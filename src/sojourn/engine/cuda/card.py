"""`Card`: a device, the memory that a job may take on it, and how to launch a kernel there."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import triton

from sojourn.common.arrays import slices
from sojourn.common.tensors import ArrayOrTensor, on_device
from sojourn.engine.cuda import recursions
from sojourn.errors import SojournError

CELL_BYTES = 8
OPTIONS = {"enable_fp_fusion": True}  # Triton's default is about to change

_SHARE_OF_MEMORY = 1 / 3  # for tables. As much again may hold the data, and the rest is the user's.
_INTERPRETER_MEMORY = 1 << 30
_OLDEST_CAPABILITY = (8, 0)
_WITH_FAST_DOT = (8, 0), (9, 0)
_MOST_SLICE_CELLS, _SLICES_IN_MEMORY = 1 << 26, 32


@dataclass(frozen=True)
class Card:
    """A PyTorch device, and the bytes for a job's tables. They follow its size, so that results repeat."""

    device: torch.device
    memory: int
    capability: tuple[int, int] = (9, 0)

    @property
    def has_fast_dot(self) -> bool:
        """Whether Triton has float64 matrix instructions here. If not, a large `tl.dot` spills registers."""
        return self.capability in _WITH_FAST_DOT

    @classmethod
    def find(cls, number: int | None = None) -> Self:
        """The card of this number, or the current one. Under TRITON_INTERPRET=1, the processor stands in."""
        if not isinstance(recursions.forward, triton.JITFunction):
            return cls(torch.device("cpu"), _INTERPRETER_MEMORY)
        if not (torch.version.cuda and torch.cuda.is_available()):
            cause = "finds none" if torch.version.cuda else "was built without CUDA"
            raise SojournError(
                f"the 'cuda' engine needs an NVIDIA card, but PyTorch {torch.__version__} {cause}; "
                "leave the engine out to use every core"
            )
        number = torch.cuda.current_device() if number is None else number
        if number >= (count := torch.cuda.device_count()):
            raise SojournError(f"there is no card {number}: PyTorch finds {count}, numbered from 0")
        found = torch.cuda.get_device_properties(number)
        if (capability := (found.major, found.minor)) < _OLDEST_CAPABILITY:
            raise SojournError(
                f"{found.name} has compute capability {found.major}.{found.minor}, "
                "but the 'cuda' engine needs 8.0 or more"
            )
        return cls(torch.device("cuda", number), int(found.total_memory * _SHARE_OF_MEMORY), capability)

    def upload(self, array: ArrayOrTensor) -> torch.Tensor:
        return on_device(array, self.device)

    def empty(self, *shape: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def slices(self, n_rows: int, cells: int) -> Iterator[slice]:
        """Cover some rows in slices, so that temporaries of `cells` values a row stay small."""
        most = min(self.memory // (CELL_BYTES * _SLICES_IN_MEMORY), _MOST_SLICE_CELLS)
        return slices(n_rows, max(most // cells, 1))

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        """Queue a kernel behind PyTorch's work on this card. Its tensors must be contiguous."""
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):  # Triton goes by the current card, not by the tensors'
                kernel[grid](*arguments, **constants, **OPTIONS)
        else:
            with np.errstate(all="ignore"):  # the interpreter computes in NumPy, which would warn of log 0
                kernel[grid](*arguments, **constants)
