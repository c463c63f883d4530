"""The 'cuda' engine: first its conformance, then its speed beside the processor's engine and dynamax.

    python benchmarks/gpu.py

It runs from a checkout, and needs only NumPy, SciPy, Numba, narwhals, PyTorch and Triton. dynamax is timed if
it is installed and JAX finds the card. The model is Gaussian, in one column, and "em" is three steps.

| Column | Is |
|---|---|
| On the card | Milliseconds with the data already there, and tables of results left there |
| With transfers | Milliseconds of the public call, from NumPy data to NumPy results |
| Processor | The time of the same call on every core, over that |
| dynamax | Its time on the card, over ours. For one long sequence, that is scaled up from part of it |
| Copies | Our time on the card, over that of copying one (rows, states) table there |
"""

import argparse
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the card

import contenders
import numpy as np
import torch
from without_pytest import check_conformance
from workloads import Workload

import sojourn as sj
from sojourn.engine.choice import choose_engine
from sojourn.engine.cuda.passes import run_batches
from sojourn.engine.cuda.sweep import Job
from sojourn.learn.em import m_step
from sojourn.parameters.estimation import NO_SETTINGS

CELLS = [Workload("", size, "diag", 1, 10_000, 1000) for size in (4, 16, 64)]
CELLS += [Workload("", size, "diag", 1, 1, 10_000_000) for size in (4, 16)]
TINY_CELLS = [Workload("", 4, "diag", 1, 3, 4), Workload("", 1, "diag", 1, 1, 4)]
ROWS_COMPARED = 100_000
# In order, dynamax takes a launch or more for each row; in parallel, it holds several matrices for each.
ROWS_IN_ORDER, ROWS_IN_PARALLEL = 10_000, 1_000_000


def public_jobs(model, x, lengths, engine):
    def data():
        return sj.Sequences(x, lengths=lengths)

    def em():
        return sj.fit(data(), model, max_iter=contenders.EM_STEPS, tol=0, engine=engine).model

    every = max(len(x) // ROWS_COMPARED, 1)
    return {
        "likelihood": lambda: model.log_likelihood(data(), engine=engine),
        "viterbi": lambda: model.decode(data(), engine=engine).states[::every].copy(),
        "smoothing": lambda: model.smooth(data(), engine=engine)[::every].copy(),
        "em": lambda: em().transitions.matrix,
    }


def resident_jobs(model, x, lengths, engine):
    rows = model.prepare(sj.Sequences(x, lengths=lengths))

    def left_there(job):
        return lambda: run_batches(model.problem(rows), engine.card, job, lambda *_: None)

    def em():
        stepped = model
        for _ in range(contenders.EM_STEPS):
            _, expected = engine.expectations(stepped.problem(rows), None, stepped.transitions.statistics)
            stepped = m_step(stepped, expected, NO_SETTINGS)

    return {
        "likelihood": lambda: engine.log_likelihood(model.problem(rows)),
        "viterbi": left_there(Job(maximises=True, backward=True)),
        "smoothing": left_there(Job(backward=True)),
        "em": em,
    }


def measure(job, most_repeats):
    """The least of a few times, after a first call that compiles; and that call's answer."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    answer, times = job(), []
    while len(times) < most_repeats and sum(times) < 0.5:
        wait()
        began = time.perf_counter()
        job()
        wait()
        times.append(time.perf_counter() - began)
    return min(times), answer


def has_dynamax():
    if not find_spec("dynamax"):
        return False
    import jax

    return jax.default_backend() == "gpu"


def time_cell(workload, engine, repeats):
    """Print a line for each job."""
    case = workload.build()
    table = engine.card.empty(len(case[1]), workload.states)
    copying = measure(table.clone, repeats)[0]
    del table
    resident, public = resident_jobs(*case, engine), public_jobs(*case, engine)
    processor = public_jobs(*case, sj.Threads())
    torch.cuda.empty_cache()
    peer = dynamax_times(workload, *case, repeats) if has_dynamax() else None
    for job in contenders.JOBS:
        on_card = measure(resident[job], repeats)[0]
        whole, found = measure(public[job], repeats)
        usual, right = measure(processor[job], repeats)
        np.testing.assert_allclose(found, right, rtol=1e-9, atol=1e-9, err_msg=f"{workload}, {job}")
        cells = f"{workload.sequences:,} x {workload.length:,}", workload.states, job
        cells += f"{on_card * 1e3:.1f}", f"{whole * 1e3:.1f}", f"{usual / whole:.1f}x"
        cells += f"{peer[job] / on_card:.1f}x" if peer else "absent", f"{on_card / copying:.0f}"
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def dynamax_times(workload, model, x, lengths, repeats):
    """The seconds of each job. On one long sequence, the faster of its two scans, from part of the rows."""
    if len(lengths) > 1:
        return scaled_times(contenders.dynamax(workload, model, x, lengths), 1, repeats)
    short, long = x[:ROWS_IN_ORDER], x[:ROWS_IN_PARALLEL]
    times = scaled_times(
        contenders.dynamax(workload, model, short, [len(short)]), len(x) / len(short), repeats
    )
    parallel = scaled_times(parallel_scans(model, long), len(x) / len(long), repeats)
    parallel["em"] = contenders.EM_STEPS * parallel["smoothing"]  # as if densities and M-steps cost nothing
    return {job: min(seconds, parallel.get(job, np.inf)) for job, seconds in times.items()}


def parallel_scans(model, x):
    import jax
    from dynamax.hidden_markov_model import parallel_inference as scans

    given = jax.device_put((model.start, model.transitions.matrix, model.emission.log_density(x)))
    likelihood = jax.jit(lambda *given: scans.hmm_filter(*given).marginal_loglik)
    smoothing = jax.jit(lambda *given: scans.hmm_smoother(*given).smoothed_probs)
    return {
        "likelihood": lambda: likelihood(*given).block_until_ready(),
        "smoothing": lambda: smoothing(*given).block_until_ready(),
    }


def scaled_times(jobs, factor, repeats):
    """A job for which the card has too little memory takes for ever."""
    times = dict.fromkeys(jobs, np.inf)
    for name, job in jobs.items():
        try:
            times[name] = factor * measure(job, repeats)[0]
        except RuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--checks", default="", metavar="PATTERN", help="only the checks whose names match")
    parser.add_argument(
        "--tiny", action="store_true", help="a few rows, to try this under TRITON_INTERPRET=1"
    )
    options = parser.parse_args()
    try:
        engine = choose_engine("cuda")
    except sj.SojournError as error:
        sys.exit(str(error))
    device = engine.card.device
    print(
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else "Triton's interpreter: no speed here means anything"
    )
    n_passed, n_failed = check_conformance("cuda", options.checks)
    print(f"Conformance: {n_passed} passed, {n_failed} failed\n", flush=True)
    if n_failed:
        sys.exit(1)
    print("| Rows | States | Job | On the card | With transfers | Processor | dynamax | Copies |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for workload in TINY_CELLS if options.tiny else CELLS:
        time_cell(workload, engine, repeats=1 if options.tiny else 5)


if __name__ == "__main__":
    main()
