"""The four jobs in each library. A contender maps job names to functions that return comparable answers.

The answers are the log-likelihood, the path, the smoothed probabilities, and the matrix after three EM steps.
"""

import copy
import logging

import numpy as np
from workloads import COMPONENTS

import sojourn as sj

JOBS = ("likelihood", "viterbi", "smoothing", "em")
EM_STEPS = 3
_PREDICT = {}


def sojourn(workload, model, x, lengths):
    def data():
        return sj.Sequences(x, lengths=lengths)

    return {
        "likelihood": lambda: model.log_likelihood(data()),
        "viterbi": lambda: model.decode(data()).states,
        "smoothing": lambda: model.smooth(data()),
        "em": lambda: sj.fit(data(), model, max_iter=EM_STEPS, tol=0).model.transitions.matrix,
    }


def estimator_for(hmm, workload, model, **options):
    """The model as one of the classes in `hmm`, a module with hmmlearn's interface, with no priors."""
    emission = model.emission
    options = {
        "n_components": model.n_states,
        "init_params": "",
        "n_iter": EM_STEPS,
        "tol": -np.inf,
    } | options
    if workload.kind == "symbols":
        estimator = hmm.CategoricalHMM(n_features=workload.width, **options)
        estimator.emissionprob_ = emission.probabilities.copy()
    elif workload.kind == "mixture":
        estimator = hmm.GMMHMM(n_mix=COMPONENTS, covariance_type="diag", **options)
        values = {item.name: item.value for item in emission.walk()}
        shape = model.n_states, COMPONENTS, workload.width
        estimator.weights_ = values["weights"].copy()
        estimator.means_, estimator.covars_ = (
            values[name].reshape(shape).copy() for name in ("mean", "variance")
        )
    else:
        estimator = hmm.GaussianHMM(covariance_type=workload.kind, covars_prior=0, **options)
        estimator.n_features, estimator.means_ = workload.width, emission.mean.copy()
        estimator.covars_ = (emission.variance if workload.kind == "diag" else emission.covariance).copy()
    estimator.startprob_, estimator.transmat_ = model.start.copy(), model.transitions.matrix.copy()
    return estimator


def estimator_jobs(estimator, x, lengths):
    return {
        "likelihood": lambda: estimator.score(x, lengths),
        "viterbi": lambda: estimator.decode(x, lengths)[1],
        "smoothing": lambda: estimator.predict_proba(x, lengths),
        "em": lambda: copy.deepcopy(estimator).fit(x, lengths).transmat_,
    }


def hmmlearn(workload, model, x, lengths, implementation="scaling"):
    from hmmlearn import hmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    estimator = estimator_for(hmm, workload, model, implementation=implementation)
    if workload.kind == "mixture":  # its `fit` runs k-means even when nothing is to be initialised
        estimator._init = lambda *_: None
    return estimator_jobs(estimator, x, lengths)


def hmmlearn_log(*case):
    return hmmlearn(*case, implementation="log")


def dynamax(workload, model, x, lengths):
    """Its inference functions under `jit` and `vmap`, with densities and M-steps as matrix products."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother, inference

    # XLA copies the transpose in dynamax's `A.T @ probs` at every step. At 256 states the copy's stride makes
    # it fight over a few cache sets, and on some processors the filter is then ten times too slow.
    inference._predict = _PREDICT.setdefault("usual", inference._predict)
    if model.n_states % 128 == 0:
        inference._predict = lambda probabilities, matrix: probabilities @ matrix

    emission, symbols = model.emission, workload.kind == "symbols"
    own = (emission.probabilities,) if symbols else (emission.mean, emission.variance)
    parameters = tuple(map(jnp.asarray, (model.start, model.transitions.matrix, *own)))
    batch = jnp.asarray(x.reshape(len(lengths), lengths[0], -1))

    def run(function, parameters, batch):
        start, matrix, *own = parameters
        if symbols:
            density = jnp.log(own[0]).T[batch[..., 0]]
        else:
            mean, variance = own
            constant = (mean**2 / variance + jnp.log(2 * jnp.pi * variance)).sum(axis=1)
            density = batch @ (mean / variance).T - (batch**2 @ (1 / variance).T + constant) / 2
        if len(batch) == 1:
            return jax.tree.map(lambda part: part[None], function(start, matrix, density[0]))
        return jax.vmap(function, (None, None, 0))(start, matrix, density)

    @jax.jit
    def em_step(parameters, batch):
        posterior = run(hmm_smoother, parameters, batch)
        weights, rows = posterior.smoothed_probs.reshape(len(x), -1), batch.reshape(len(x), -1)
        moves, totals = posterior.trans_probs.sum(axis=0), weights.sum(axis=0)[:, None]
        if symbols:
            own = (jax.ops.segment_sum(weights, rows[:, 0], workload.width).T / totals,)
        else:
            mean = weights.T @ rows / totals
            own = mean, weights.T @ rows**2 / totals - mean**2
        return posterior.initial_probs.mean(axis=0), moves / moves.sum(axis=1, keepdims=True), *own

    def em(parameters, batch):
        for _ in range(EM_STEPS):
            parameters = em_step(parameters, batch)
        return parameters[1]

    functions = {
        "likelihood": jax.jit(lambda *case: run(hmm_filter, *case).marginal_loglik.sum()),
        "viterbi": jax.jit(lambda *case: run(hmm_posterior_mode, *case).ravel()),
        "smoothing": jax.jit(lambda *case: run(hmm_smoother, *case).smoothed_probs.reshape(len(x), -1)),
        "em": em,
    }
    return {job: lambda f=f: f(parameters, batch).block_until_ready() for job, f in functions.items()}
