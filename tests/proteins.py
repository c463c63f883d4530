"""Simulated protein families, and a profile's local model written out plainly."""

import numpy as np
from scipy.special import logsumexp

import sojourn as sj
from sojourn.files.proteins import AMINO_ACIDS
from sojourn.tasks.profiles import Alignment, Profile
from sojourn.tasks.profiles.priors import BACKGROUND, normalised_moves


def random_protein(rng, length):
    return "".join(rng.choice(list(AMINO_ACIDS), length, p=BACKGROUND / BACKGROUND.sum()))


def random_profile(rng, length, name="random", gappy=False):
    moves = rng.gamma(2, size=(length + 1, 7)) * [2 if gappy else 40, 1, 1, 1, 1, 1, 1]
    match = 0.9 * rng.dirichlet(BACKGROUND * 4, length) + 0.1 * BACKGROUND
    return Profile(name, match, np.tile(BACKGROUND, (length + 1, 1)), normalised_moves(moves))


def random_alignment(rng, n_rows, width, fragments=True):
    """Relatives of one ancestor, with runs of gaps, sparse columns, ambiguous letters and fragments."""
    ancestor, is_sparse, rows = list(random_protein(rng, width)), rng.random(width) < 0.15, []
    for _ in range(n_rows):
        row = np.where(rng.random(width) < 0.4, list(random_protein(rng, width)), ancestor)
        row[rng.random(width) < 0.01] = rng.choice(list("XBZ"))
        row[is_sparse & (rng.random(width) < 0.75)] = "."
        for first in rng.integers(width, size=2):
            row[first : first + rng.integers(4)] = "-"
        if fragments and rng.random() < 0.3:
            first = rng.integers(width - 8)
            row[:first] = row[first + rng.integers(8, width // 2) :] = "-"
        rows.append("".join(row))
    return Alignment([f"s{number}" for number in range(n_rows)], rows, "family")


class LocalModel:
    """The search model for proteins of one length, as weighted edges between named states.

    Lower-case n, j and c emit for the silent N, J and C.
    """

    def __init__(self, profile, length, many=True):
        size, leave = len(profile), (2 + many) / (length + 2 + many)
        used = [profile.moves[0, :2].sum()]
        for mm, mi, *_, dm, _ in profile.moves[1:-1]:
            used.append(used[-1] * (mm + mi) + (1 - used[-1]) * dm)
        entry = np.array(used) / sum(u * (size - k) for k, u in enumerate(used))
        edges = {("N", "B"): leave, ("C", "T"): leave, ("E", "C"): 0.5 if many else 1.0}
        edges |= {("E", "J"): 0.5, ("J", "B"): leave} if many else {}
        for flank in "NJC" if many else "NC":
            edges |= {(flank, flank.lower()): 1 - leave, (flank.lower(), flank): 1.0}
        for k in range(1, size + 1):
            edges |= {("B", f"M{k}"): entry[k - 1], (f"M{k}", "E"): 1.0, (f"D{k}", "E"): 1.0}
            for move, weight in zip(
                ("MM", "MI", "MD", "IM", "II", "DM", "DD"), profile.moves[k], strict=True
            ):
                if k < size and weight:
                    edges[f"{move[0]}{k}", f"{move[1]}{k + (move[1] != 'I')}"] = weight
        self.profile, self.edges = profile, edges
        self.names = sorted(
            {name for edge in edges for name in edge}, key=lambda name: name[0] not in "MInjc"
        )
        self.emitting = [name for name in self.names if name[0] in "MInjc"]

    def emitted(self, name):
        return self.profile.match[int(name[1:]) - 1] if name[0] == "M" else BACKGROUND

    def every_path(self, protein, state="N"):
        """Each path's emitting states, and its odds."""
        odds, here = 1.0, ()
        if state in self.emitting:
            if not protein:
                return
            odds = (self.emitted(state) / BACKGROUND)[AMINO_ACIDS.index(protein[0])]
            protein, here = protein[1:], (state,)
        if state == "T" and not protein:
            yield (), 1.0
        for (source, target), weight in self.edges.items():
            if source == state:
                yield from (
                    (here + rest, odds * weight * more) for rest, more in self.every_path(protein, target)
                )

    def as_hmm(self):
        """An ordinary model, and the log of the total weight by which it divides every path.

        The weights are no probabilities. They become so when each edge is scaled by all that follows it.
        """
        number, weights = self.names.index, np.zeros((len(self.names),) * 2)
        for (source, target), weight in self.edges.items():
            weights[number(source), number(target)] = weight
        ahead = np.linalg.solve(np.eye(len(weights)) - weights, np.eye(len(weights))[number("T")])
        silent = range(len(self.emitting), len(weights))
        graph = sj.Silent(
            weights * ahead / ahead[:, None], silent=silent, begin=number("N"), final=number("T")
        )
        emission = sj.Categorical([self.emitted(name) for name in self.emitting], list(AMINO_ACIDS))
        return sj.HMM(graph, emission, states=self.emitting), np.log(ahead[number("N")])

    def log_odds(self, protein):
        """By the library's general engine."""
        model, log_total = self.as_hmm()
        background = sum(np.log(BACKGROUND[AMINO_ACIDS.index(letter)]) for letter in protein)
        return model.log_likelihood(protein) + log_total - background

    def enumerated_log_odds(self, protein):
        return logsumexp(np.log([odds for _, odds in self.every_path(protein)]))
