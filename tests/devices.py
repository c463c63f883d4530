"""What a card would refuse and a processor lets by, so that tests in the interpreter notice it too."""

from contextlib import contextmanager

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from sojourn.engine.cuda.card import Card


class Traffic(TorchFunctionMode):
    """Takes every tensor to be on a card until `cpu` is called, and counts the cells that go each way."""

    def __init__(self):
        super().__init__()
        self.uploaded, self.downloaded, self._on_host = [], [], WeakIdKeyDictionary()

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), options or {}
        if name in ("numpy", "__array__"):
            assert arguments[0] in self._on_host, "a tensor on a card was read as a NumPy array"
        elif name == "tensor":
            self.uploaded.append(np.size(arguments[0]))
        elif name != "as_tensor":
            operands = arguments[::2] if name in ("__getitem__", "__setitem__") else arguments
            assert not any(isinstance(own, np.ndarray) for own in (*operands, *options.values())), name
        result = function(*arguments, **options)
        if name == "cpu":
            self.downloaded.append(result.numel())
            self._on_host[result := result.clone()] = True
        return result


@contextmanager
def strict_devices(monkeypatch):
    """A tensor that is made without a device goes to "meta", where nothing can be mixed with it."""
    launch = Card.launch

    def checked_launch(card, kernel, grid, *arguments, **constants):
        with torch._C.DisableTorchFunction():
            tensors = [own for own in arguments if torch.is_tensor(own)]
            assert all(own.device == card.device and own.is_contiguous() for own in tensors)
            assert all(own.dtype in (torch.float64, torch.int64, torch.int32) for own in tensors)
            assert all(type(own) is int for own in arguments if not torch.is_tensor(own))
            assert min(grid) > 0
            launch(card, kernel, grid, *arguments, **constants)

    with monkeypatch.context() as patched, torch.device("meta"), Traffic() as traffic:
        patched.setattr(Card, "launch", checked_launch)
        yield traffic
