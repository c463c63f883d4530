"""`sojourn fit`."""

from typer import BadParameter

from sojourn.cli import fit_options, options, outputs


def fit(
    data: options.Data,
    *,
    states: fit_options.States = None,
    output: fit_options.Output = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    table: options.TableOptions,
    labels: options.Labels = None,
    grouping: fit_options.SequenceOptions,
    transform: fit_options.Transform = None,
    window: fit_options.Window = None,
    emission: fit_options.EmissionOptions,
    transitions: fit_options.TransitionOptions,
    origin: fit_options.Origin = None,
    search: fit_options.SelectionOptions,
    partitioning: options.PartitionOptions,
    checkpoint: fit_options.Checkpoint = None,
) -> None:
    """Fit a model to a table or a FASTA file, and print a summary."""
    if not (states or labels or origin or emission.observed):
        raise BadParameter("say how many states there are, as in --states 2, or compare with --states 1-4")

    from sojourn.cli import inputs
    from sojourn.cli.support import fit, fit_output
    from sojourn.files import model_file
    from sojourn.tables.partitioned.glob import files_of

    outputs.check(output, checkpoint, plot=plot, reads=[*files_of(data), origin])
    counts = fit.read_states(states)
    if (search.criterion or search.held_out is not None) and not isinstance(counts, list):
        raise BadParameter("--criterion and --held-out compare numbers of states, as in --states 2-6")
    if checkpoint and isinstance(counts, list):
        raise BadParameter("--checkpoint keeps one fit, so give --states one number")
    asked = fit.with_sequences(table.recipe(transform=transform, window=window, labels=labels), grouping)
    initial, reader = fit.choose_reader(asked, emission, transitions, search, origin)

    in_memory_for = {"--plot": plot, "--held-out": search.held_out or search.criterion == "held-out"}
    with inputs.open_input(data, reader, partitioning, in_memory_for=in_memory_for) as source:
        sequences, summary = fit.read_training_data(source, initial, transitions.rates)
        wanted = fit.model_arguments(
            reader, source, summary.kinds, sequences.schema, counts, summary.is_dated
        )
        result = fit.run(sequences, search, checkpoint, **wanted)
        best = fit_output.best_fit(result).model
        recipe = fit.remembered(source.recipe, best, summary)
        if output:
            model_file.save(best, output, recipe=recipe.to_dict())
        if plot:
            fit_output.draw(plot, source, sequences, best)
        fit_output.print_result(result, source.table.name, recipe, summary, as_json)
