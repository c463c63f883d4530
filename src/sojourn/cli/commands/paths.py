"""`sojourn paths`."""

import math
from typing import Annotated

from typer import Option, echo

from sojourn.cli import options, outputs

_MOST_PATHS = 1000


def paths(
    model_path: options.Model,
    data: options.Data,
    best: Annotated[
        int | None,
        Option(
            metavar="N", min=1, max=_MOST_PATHS, help="The N likeliest paths. By default 5, without --sample."
        ),
    ] = None,
    sample: Annotated[
        int | None,
        Option(metavar="N", min=1, max=_MOST_PATHS, help="N paths drawn at random, given the data."),
    ] = None,
    seed: options.DrawSeed = None,
    output: options.TableOutput = None,
    *,
    table: options.TableOptions,
) -> None:
    """Write a table's rows with several paths of states: best_1, best_2, ... and sample_1, sample_2, ...

    The best paths' probabilities go to standard error.
    """
    output = outputs.destination(output, reads=[data, model_path])

    from sojourn.cli import inputs, models
    from sojourn.common import formatting
    from sojourn.tables.write import Labels
    from sojourn.tables.write_states import write_steps

    model, recipe = models.read_model(model_path)
    reader = models.ModelReader(table.recipe(), model, recipe)
    with inputs.open_series(data, reader) as series:
        sequences = models.as_sequences(series, model)
        found = model.best_paths(sequences, best or 5) if best or not sample else []
        drawn = list(model.sample_paths(sequences, sample, seed)) if sample else []
        added = {f"best_{rank}": path.states for rank, path in enumerate(found, 1)}
        added |= {f"sample_{number}": states for number, states in enumerate(drawn, 1)}
        names = models.state_names(model)
        write_steps(series, {title: Labels(states, names) for title, states in added.items()}, output)
        if found:
            total = model.log_likelihood(sequences)
            lines = [["path", "log P(path, data)", "P(path | data)", "rows changed"]]
            for title, path in zip(added, found, strict=False):
                score, changed = path.log_probability, (path.states != found[0].states).sum()
                lines.append([title, f"{score:.6f}", f"{math.exp(score - total):.4g}", f"{changed:,}"])
            echo(formatting.grid(lines), err=True)
