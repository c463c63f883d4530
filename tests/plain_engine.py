"""The least that an engine can be: the slow reference, behind the seven jobs. It shares no code with ours."""

import numpy as np
from reference import by_recursion

import sojourn as sj
from sojourn.engine.base import Expectations, Marginals


class PlainEngine(sj.Engine):
    def _solve(self, problem, must_be_possible=True):
        """For each sequence: the reference's answer on the chain's states, and its rows' log-normalisers."""
        chain, rows = problem.chain, problem.rows
        log_densities = problem.log_densities(slice(None))[:, chain.emits]
        if not (is_valid := (log_densities < np.inf).all(axis=1)).all():
            rows.check(problem.emission)
            raise sj.DataError("a log-density of NaN or +inf", int(is_valid.argmin()))
        logs = np.full((len(rows), chain.size, chain.size), -np.inf)
        logs[:, chain.sources, chain.targets] = problem.log_transitions_into(slice(None))
        answers, normalizers = [], []
        for begin, stop in zip(rows.begins, rows.stops, strict=True):
            moves, own = logs[begin + 1 : stop], log_densities[begin:stop]
            answers.append(by_recursion(chain.start, np.exp(moves), own, chain.end))
            alpha, totals = chain.log_start + own[0], [0.0]
            for move, density in zip(moves, own[1:], strict=True):
                totals.append(np.logaddexp.reduce(alpha))
                alpha = np.logaddexp.reduce(alpha[:, None] + move, axis=0) + density
            with np.errstate(invalid="ignore"):
                steps = np.diff([*totals, np.logaddexp.reduce(alpha + chain.log_end)])
            normalizers.append(np.where(np.isnan(steps), -np.inf, steps))
        normalizers = np.concatenate(normalizers)
        if np.isneginf(normalizers).any():
            rows.check(problem.emission)
            if must_be_possible:
                raise sj.ImpossibleSequenceError("impossible", int(np.isneginf(normalizers).argmax()))
        return answers, normalizers

    def _stacked(self, problem, name):
        table = np.concatenate([getattr(answer, name) for answer in self._solve(problem)[0]])
        return table @ np.eye(problem.chain.n_emitters)[problem.chain.emits]

    def log_likelihood(self, problem, must_be_possible=False):
        return problem.rows.weighted_total(self._solve(problem, must_be_possible)[1])

    def log_normalizers(self, problem):
        return self._solve(problem, must_be_possible=False)[1]

    def filtered(self, problem):
        return self._stacked(problem.without_end(), "filtered")

    def smoothed(self, problem):
        return self._stacked(problem, "smoothed")

    def viterbi(self, problem, out=None, progress=None):
        answers, path = self._solve(problem)[0], np.empty(len(problem.rows), int) if out is None else out
        path[:] = problem.chain.emits[np.concatenate([answer.path for answer in answers])]
        return path, sum(answer.path_log_probability for answer in answers)

    def marginals(self, problem, counting):
        (answers, normalizers), chain = self._solve(problem), problem.chain
        moves = np.concatenate([np.pad(answer.moves, ((1, 0), (0, 0), (0, 0))) for answer in answers])
        by_row = moves[:, chain.sources, chain.targets]
        by_sequence = np.add.reduceat(by_row, problem.rows.begins)
        counts = {"total": by_row.sum(axis=0), "by_sequence": by_sequence, "by_row": by_row}[counting]
        return Marginals(normalizers, self.smoothed(problem), counts)

    def expectations(self, problem, of_emission=None, of_moves=None, of_starts=None):
        rows, answers = problem.rows, self._solve(problem)[0]
        normalizers, smoothed, by_row = self.marginals(problem, "by_row")
        weights = np.ones(len(answers)) if rows.weights is None else rows.weights
        smoothed, by_row = (table * weights.repeat(rows.lengths)[:, None] for table in (smoothed, by_row))
        counts = by_row if problem.chain.varies else by_row.sum(axis=0)
        return rows.weighted_total(normalizers), Expectations(
            (of_emission or problem.emission.statistics)(np.asfortranarray(rows.values, float), smoothed),
            of_moves and of_moves(rows.finite_covariates, counts),
            weights @ [answer.smoothed[0] for answer in answers],
            by_row.sum(axis=0),
            weights @ [answer.smoothed[-1] for answer in answers],
            of_starts(rows.start_covariates, smoothed) if of_starts and problem.log_start_factors else None,
        )
