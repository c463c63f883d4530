"""Inference on padded batches of PyTorch tensors, with gradients.

These are the functions of `sojourn.functional`, for B sequences padded to T steps. Tensors on the processor
run its kernels, which read them where they lie, and tensors on a card run the 'cuda' engine there. The
gradients of a log-likelihood are the posteriors and the expected counts, so nothing is unrolled.

The recursions are always in float64. Results have the type and the device of `log_densities`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn import functional
from sojourn.common.arrays import Array, ArrayLike, ranges
from sojourn.common.extras import require
from sojourn.common.tensors import beside, on_host
from sojourn.data.sequences import read_lengths
from sojourn.engine.base import Counting, Engine
from sojourn.engine.choice import choose_engine
from sojourn.errors import DataError, ImpossibleSequenceError

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = ["log_likelihood", "posteriors", "viterbi"]


def log_likelihood(
    log_start: torch.Tensor,
    log_transitions: torch.Tensor,
    log_densities: torch.Tensor,
    lengths: torch.Tensor | ArrayLike | None = None,
    *,
    engine: Engine | str | None = None,
) -> torch.Tensor:
    """The log of the sum of the weights of each sequence's paths. It can be differentiated once.

    Potentials need not be normalised, and -inf forbids. Padding is not read, and gets a gradient of zero.

    Args:
        log_start: (K,).
        log_transitions: (K, K), from row to column; or, for the move into each step, anything that
            broadcasts to (B, T, K, K). Step 0 is not read.
        log_densities: (B, T, K).
        lengths: (B,), each from 1 to T. By default, all are T.
        engine: By default, that of the device on which `log_densities` is.

    Returns:
        (B,). A sequence with no path has -inf, and adds nothing to any gradient.

    Raises:
        DataError: For NaN, +inf or a wrong shape, naming the place.

    Examples:
        >>> import torch
        >>> import sojourn.torch as st
        >>> start, moves = torch.tensor([0.5, 0.5]).log(), torch.tensor([[0.7, 0.3], [0.3, 0.7]]).log()
        >>> umbrellas = torch.tensor([[[0.9, 0.2], [0.9, 0.2], [0.1, 0.8]]]).log().requires_grad_()
        >>> st.log_likelihood(start, moves, umbrellas).sum().backward()
        >>> umbrellas.grad[0, :, 0].round(decimals=3)
        tensor([0.8620, 0.7990, 0.1910])
    """
    batch = _Batch(log_start, log_transitions, log_densities, lengths, engine)
    with batch.locating_errors():
        if torch.is_grad_enabled() and any(potential.requires_grad for potential in batch.potentials):
            return _differentiable(batch)
        return batch.as_result(batch.run(functional.log_likelihoods))


def posteriors(
    log_start: torch.Tensor,
    log_transitions: torch.Tensor,
    log_densities: torch.Tensor,
    lengths: torch.Tensor | ArrayLike | None = None,
    *,
    engine: Engine | str | None = None,
) -> torch.Tensor:
    """Each state's probability at each step, given the whole sequence. It has no gradient.

    The arguments are those of `log_likelihood`.

    Returns:
        (B, T, K), with zeros in the padding.

    Raises:
        ImpossibleSequenceError: If a sequence has no path, naming the step at which none is left.

    Examples:
        >>> import torch
        >>> import sojourn.torch as st
        >>> st.posteriors(torch.zeros(2), torch.zeros(2, 2), torch.zeros(1, 2, 2), lengths=[1])
        tensor([[[0.5000, 0.5000],
                 [0.0000, 0.0000]]])
    """
    batch = _Batch(log_start, log_transitions, log_densities, lengths, engine)
    with batch.locating_errors():
        return batch.padded(batch.as_result(batch.run(functional.forward_backward).posteriors), 0.0)


def viterbi(
    log_start: torch.Tensor,
    log_transitions: torch.Tensor,
    log_densities: torch.Tensor,
    lengths: torch.Tensor | ArrayLike | None = None,
    *,
    engine: Engine | str | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The heaviest path through each sequence. Where paths tie, the lowest state wins.

    The arguments and errors are those of `posteriors`.

    Returns:
        The states (B, T) as int64, with -1 in the padding; and each path's log-weight (B,), with no gradient.

    Examples:
        >>> import torch
        >>> import sojourn.torch as st
        >>> scores = torch.tensor([[[2.0, 0], [0, 1], [2, 0]], [[0, 5], [9, 0], [9, 0]]])
        >>> st.viterbi(torch.zeros(2), 3 * torch.eye(2) - 3, scores, lengths=[3, 1])
        (tensor([[ 0,  0,  0],
                 [ 1, -1, -1]]), tensor([4., 5.]))
    """
    batch = _Batch(log_start, log_transitions, log_densities, lengths, engine)
    with batch.locating_errors():
        states, scores = batch.run(functional.viterbi)
    return batch.padded(batch.as_result(states, torch.int64), -1), batch.as_result(scores)


class _Batch:
    """A padded batch as the stacked `potentials` and `lengths` that `functional` takes.

    PyTorch does the stacking, and so takes gradients back through it. Without padding, it copies nothing.
    """

    def __init__(self, start: Any, moves: Any, densities: Any, lengths: Any, engine: object) -> None:
        for name, given in ("log_start", start), ("log_transitions", moves), ("log_densities", densities):
            if not (isinstance(given, torch.Tensor) and given.is_floating_point()):
                kind = given.dtype if isinstance(given, torch.Tensor) else type(given).__name__
                raise DataError(f"{name} must be a tensor of floating-point numbers, not {kind}")
        if densities.ndim != 3 or not densities.numel() or start.shape != densities.shape[2:]:
            raise DataError(
                f"log_densities has shape {tuple(densities.shape)} and log_start {tuple(start.shape)}, "
                "but they must be (B, T, K) and (K,), with each size from 1"
            )
        self.given, self.like = (start, moves, densities), densities
        self.engine = choose_engine(str(densities.device) if engine is None and densities.is_cuda else engine)
        self.n_sequences, self.n_steps, size = densities.shape
        self.lengths = self._read(lengths)
        self._steps: Array | None = None  # the real ones among all B T, if there is padding
        if self.lengths.min() < self.n_steps:
            self._steps = ranges(self.n_steps * np.arange(self.n_sequences), self.lengths)
        if moves.ndim > 2:
            moves = self._stacked(_broadcast(moves, (*densities.shape, size)))
        self.potentials = start, moves, self._stacked(densities)

    def _read(self, given: Any) -> Array:
        if given is None:
            return np.full(self.n_sequences, self.n_steps)
        lengths = np.asarray(on_host(given))
        if lengths.shape != (self.n_sequences,) or lengths.dtype.kind not in "iuf":
            raise DataError(f"lengths must be {self.n_sequences} whole numbers, one for each sequence")
        if lengths[at := lengths.argmax()] > self.n_steps:
            raise DataError(f"lengths[{at}] is {lengths[at]}, but log_densities has {self.n_steps} steps")
        return read_lengths(lengths, lengths.sum(dtype=float))

    def _stacked(self, padded: torch.Tensor) -> torch.Tensor:
        rows = padded.flatten(0, 1)
        return rows if self._steps is None else rows.index_select(0, beside(self._steps, rows))

    def padded(self, rows: torch.Tensor, padding: float) -> torch.Tensor:
        if self._steps is not None:
            whole = rows.new_full((self.n_sequences * self.n_steps, *rows.shape[1:]), padding)
            rows = whole.index_copy_(0, beside(self._steps, rows), rows)
        return rows.unflatten(0, (self.n_sequences, self.n_steps))

    def run(self, function: Any, **options: Any) -> Any:
        return function(*self.potentials, self.lengths, engine=self.engine, **options)

    def as_result(self, found: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
        return torch.as_tensor(found, dtype=dtype or self.like.dtype, device=self.like.device)

    def only(self, sequences: Array) -> "_Batch":
        start, moves, densities = self.given
        if moves.ndim == 4 and len(moves) > 1:
            moves = moves[beside(sequences, moves)]
        return _Batch(
            start, moves, densities[beside(sequences, densities)], self.lengths[sequences], self.engine
        )

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Give an error about a stacked row its sequence and step."""
        try:
            yield
        except ImpossibleSequenceError as error:
            place = "sequence {}, step {}".format(*self._place(error.row or 0))
            raise ImpossibleSequenceError(error.cause, error.row, place) from None
        except functional.PotentialError as error:
            if error.name != "log_densities" and len(error.index) < 3:
                raise
            index = (*self._place(error.index[0]), *error.index[1:])
            raise functional.PotentialError(error.name, index, error.value) from None

    def _place(self, row: int) -> tuple[int, int]:
        return divmod(row if self._steps is None else int(self._steps[row]), int(self.n_steps))


def _broadcast(moves: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    sizes = zip(moves.shape[::-1], shape[::-1], strict=False)
    if moves.ndim > 4 or moves.shape[-2:] != shape[-2:] or any(own not in (1, size) for own, size in sizes):
        raise DataError(f"log_transitions has shape {tuple(moves.shape)}, but must be {shape[2:]} or {shape}")
    return moves.expand(shape)


def _differentiable(batch: _Batch) -> torch.Tensor:
    """The log-likelihoods. Sequences with no path have no posteriors, so the others are run without them."""
    try:
        return _LogLikelihood.apply(batch, *batch.potentials)
    except ImpossibleSequenceError:
        possible = np.flatnonzero(on_host(batch.run(functional.log_likelihoods)) > -np.inf)
    # Sums of nothing tie the result to every potential, so that `backward` works if no sequence is possible.
    nothing = sum(potential[:0].sum().to(batch.like) for potential in batch.potentials)
    result = batch.like.new_full((batch.n_sequences,), -np.inf) + nothing
    if not len(possible):
        return result
    return result.index_copy(0, beside(possible, result), _differentiable(batch.only(possible)))


class _LogLikelihood(torch.autograd.Function):  # type: ignore[misc]
    """One forward-backward pass gives each sequence's gradients. `backward` only weighs and adds them."""

    @staticmethod
    def forward(context: Any, batch: _Batch, start: Any, moves: Any, densities: Any) -> torch.Tensor:
        counts: Counting = "by_row" if moves.ndim == 3 and moves.requires_grad else "by_sequence"
        found = batch.run(functional.forward_backward, counts=counts)
        context.lengths, context.moves_vary = batch.lengths, moves.ndim == 3
        gradients = found.start_counts, found.transition_counts, found.posteriors
        context.save_for_backward(
            *(
                torch.as_tensor(gradient, dtype=potential.dtype, device=potential.device)
                if is_needed
                else None
                for gradient, potential, is_needed in zip(
                    gradients, (start, moves, densities), context.needs_input_grad[1:], strict=True
                )
            )
        )
        return batch.as_result(found.log_likelihoods)

    @staticmethod
    def backward(context: Any, weights: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():  # the posteriors would pass for constants, and second derivatives for 0
            raise RuntimeError(
                "sojourn.torch.log_likelihood has no second derivative, so no create_graph=True"
            )
        n_rows = int(context.lengths.sum())
        by_row = weights.repeat_interleave(beside(context.lengths, weights), output_size=n_rows)
        starts, moves, states = context.saved_tensors
        if starts is not None:
            starts = _weighted(starts, weights).sum(0)
        if moves is not None:
            moves = _weighted(moves, by_row) if context.moves_vary else _weighted(moves, weights).sum(0)
        return None, starts, moves, None if states is None else _weighted(states, by_row)


def _weighted(table: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return table * weights.to(table).reshape(-1, *[1] * (table.ndim - 1))
