"""Tables of the chain, reduced to the model's states. The two differ with durations or a second order."""

from dataclasses import replace

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.data.sequences import Sequences
from sojourn.engine.choice import choose_engine
from sojourn.inference.trellis import trellis
from sojourn.model import HMM
from sojourn.query import Query


def mean_transitions(model: HMM, data: Sequences | None) -> Array:
    """(K, K): P(next state | state), averaged over the rows of `data`, or without data in the long run."""
    if data is None:
        chain = model.equilibrium.chain
        counts = chain.start[chain.sources] * chain.probabilities
    else:
        engine = choose_engine()
        with Query(model, data).problem(engine) as problem:
            chain, counts = problem.chain, engine.expectations(problem)[1].transition_counts
    by_state = np.zeros((model.n_states, model.n_states))
    states = chain.states_of(chain.emits)
    np.add.at(by_state, (states[chain.sources], states[chain.targets]), counts)
    matrix = divide(by_state, by_state.sum(axis=1, keepdims=True))
    return matrix if model.end is None else matrix * (1 - model.end[:, None])


def viterbi_tables(model: HMM, data: Sequences, n_rows: int) -> tuple[Array, Array]:
    """Log delta and the back-pointers, both (n_rows, K), for the first rows of one sequence.

    A state stands for the best of its chain states. The first row's back-pointers mean nothing.
    """
    engine = choose_engine()
    with Query(model, data).problem(engine, for_paths=True) as whole:
        problem = replace(whole.without_end(), rows=whole.rows.pieces(np.array([0]), np.array([n_rows])))
        tables = trellis(problem, engine.log_likelihood(problem, must_be_possible=True))
    members = [np.flatnonzero(tables.emits == k) for k in range(model.n_states)]
    best = np.column_stack([states[tables.delta[:, states].argmax(axis=1)] for states in members])
    pointers = np.take_along_axis(tables.back_pointers, best, axis=1)
    return np.take_along_axis(tables.delta, best, axis=1), tables.emits[pointers]
