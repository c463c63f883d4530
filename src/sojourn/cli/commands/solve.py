"""`sojourn solve`."""

import sys

from typer import echo


def solve() -> None:
    """Solve a Viterbi problem in the contest format, from standard input.

    The input is K V T, then K start probabilities, K*K transitions, K*V emissions and T symbols counted
    from 1, split by any whitespace. The output is the Viterbi path, counted from 1, then log P(symbols).
    """
    from sojourn.engine import decode_tables
    from sojourn.errors import DataError
    from sojourn.files.contest import read_problem

    problem = read_problem(sys.stdin.buffer.read())
    try:
        states, log_likelihood = decode_tables(*problem)
    except DataError as error:
        raise DataError(error.cause, place=None if error.row is None else f"symbol {error.row + 1}") from None
    echo(" ".join(map(str, (states + 1).tolist())))
    echo(f"{log_likelihood:z.3f}")
