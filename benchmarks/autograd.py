"""A forward and backward pass of `sojourn.torch` on the processor, beside a plain loop and pytorch-crf.

    python benchmarks/autograd.py [--cpu-time]

All three compute the log-likelihoods of a padded float32 batch, and the gradients of their mean.
"""

import argparse
import time
from importlib.util import find_spec

import torch

import sojourn.torch as st

# Sequences, steps, states, and whether the lengths differ.
CELLS = [
    (32, 50, 9, True),
    (32, 500, 4, False),
    (32, 500, 16, False),
    (32, 500, 16, True),
    (32, 500, 64, False),
    (8, 5000, 8, False),
]


def plain_loop(start, moves, densities, lengths):
    # Indexing `densities` at each step would make the backward pass quadratic in the steps.
    first, *rest = densities.unbind(1)
    alpha = start + first
    for step, density in enumerate(rest, 1):
        moved = torch.logsumexp(alpha[:, :, None] + moves, 1) + density
        alpha = torch.where((step < lengths)[:, None], moved, alpha)
    return torch.logsumexp(alpha, 1)


def pytorch_crf(start, moves):
    """Its log-partition alone, without the score of a given path that its `forward` adds."""
    from torchcrf import CRF

    crf = CRF(len(start))
    crf.start_transitions, crf.transitions = start, moves
    torch.nn.init.zeros_(crf.end_transitions)
    return lambda start, moves, densities, lengths: crf._compute_normalizer(
        densities.transpose(0, 1), torch.arange(densities.shape[1])[:, None] < lengths
    )


def measure(function, potentials, lengths, clock):
    """The least time of several, and the gradients."""
    times = []
    while len(times) < 3 or (sum(times) < 0.5 and len(times) < 100):
        began = clock()
        gradients = torch.autograd.grad(function(*potentials, lengths).mean(), potentials)
        times.append(clock() - began)
    return min(times), gradients


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    clock = time.process_time if parser.parse_args().cpu_time else time.perf_counter
    print("| Sequences | Steps | States | Lengths | sojourn, ms | Plain loop | pytorch-crf |")
    print("|--:|--:|--:|---|--:|--:|--:|")
    for count, steps, size, is_ragged in CELLS:
        torch.manual_seed(0)
        potentials = [
            torch.nn.Parameter(torch.randn(shape)) for shape in (size, (size, size), (count, steps, size))
        ]
        lengths = torch.randint(steps // 2 if is_ragged else steps, steps + 1, (count,))
        st.log_likelihood(*potentials, lengths)  # compiles
        ours, right = measure(st.log_likelihood, potentials, lengths, clock)
        ratios = []
        for peer in plain_loop, pytorch_crf(*potentials[:2]) if find_spec("torchcrf") else None:
            if peer is None:
                ratios.append("not installed")
                continue
            theirs, gradients = measure(peer, potentials, lengths, clock)
            torch.testing.assert_close(gradients, right, rtol=0.02, atol=0.002)  # theirs add up in float32
            ratios.append(f"{theirs / ours:.0f}x")
        cells = count, f"{steps:,}", size, "ragged" if is_ragged else "equal", f"{ours * 1e3:.2f}", *ratios
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
