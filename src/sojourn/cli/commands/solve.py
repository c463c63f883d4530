"""`sojourn solve`."""

import sys

from typer import echo


def solve() -> None:
    """Solve a Viterbi problem in the contest format, from standard input.

    The input is K V T, then K start probabilities, K*K transitions, K*V emissions and T symbols counted
    from 1, split by any whitespace. The output is the Viterbi path, counted from 1, then log P(symbols).
    """
    from sojourn.common.arrays import log
    from sojourn.errors import DataError
    from sojourn.files.contest import read_problem
    from sojourn.functional import Graph

    start, matrix, probabilities, symbols = read_problem(sys.stdin.buffer.read())
    graph, by_symbol = Graph(log(start), log(matrix)), log(probabilities).T
    try:
        states = graph.viterbi(by_symbol, rows=symbols)
        (log_likelihood,) = graph.log_likelihoods(by_symbol, rows=symbols)
    except DataError as error:
        raise DataError(error.cause, place=None if error.row is None else f"symbol {error.row + 1}") from None
    echo(" ".join(map(str, (states + 1).tolist())))
    echo(f"{log_likelihood:z.3f}")
