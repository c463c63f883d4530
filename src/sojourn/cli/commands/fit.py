"""`sojourn fit`."""

from typing import Any

from typer import BadParameter

from sojourn.cli import fit_options, large_options, options, outputs


def fit(
    data: options.Data,
    states: fit_options.States = None,
    output: fit_options.Output = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    columns: options.Columns = None,
    by: options.By = None,
    time: options.Time = None,
    labels: options.Labels = None,
    transform: fit_options.Transform = None,
    window: fit_options.Window = None,
    emission: fit_options.Emission = None,
    structure: fit_options.Structure = None,
    components: fit_options.Components = None,
    lags: fit_options.Lags = None,
    covariates: fit_options.Covariates = None,
    transition_covariates: fit_options.TransitionCovariates = None,
    topology: fit_options.Topology = None,
    skips: fit_options.Skips = None,
    durations: fit_options.Durations = None,
    longest: fit_options.Longest = None,
    start: fit_options.Start = None,
    origin: fit_options.Origin = None,
    fixed: fit_options.Fixed = None,
    restarts: fit_options.Restarts = None,
    max_iter: fit_options.MaxIter = 1000,
    tol: fit_options.Tolerance = None,
    seed: options.Seed = 0,
    criterion: fit_options.Criterion = None,
    held_out: fit_options.HeldOut = None,
    file_order: options.FileOrder = False,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    scheduler: large_options.Scheduler = None,
    part_rows: large_options.PartRows = None,
    checkpoint: large_options.Checkpoint = None,
) -> None:
    """Fit a model to a table or a FASTA file, and print a summary."""
    if not (states or labels or origin):
        raise BadParameter("say how many states there are, as in --states 2, or compare with --states 1-4")
    outputs.check(output, plot, data=data, model=origin)

    from sojourn.cli import large_jobs
    from sojourn.cli.large_inputs import Request
    from sojourn.cli.support import fit, fit_output
    from sojourn.cli.support.fit_emission import EmissionOptions
    from sojourn.cli.support.fit_transitions import ChainOptions
    from sojourn.common.atomic import check_outputs
    from sojourn.learn.checkpoint import Checkpoint
    from sojourn.tables.recipe import Recipe

    counts = fit.read_states(states)
    if (criterion or held_out is not None) and not isinstance(counts, list):
        raise BadParameter("--criterion and --held-out compare numbers of states, as in --states 2-6")
    asked = Recipe(tuple(columns or ()), by, time, file_order, transform, decimal, dates, (), window, labels)
    family = EmissionOptions(tuple(emission or ()), structure, components, lags, tuple(covariates or ()))
    chain = ChainOptions(topology, skips, durations, longest, tuple(transition_covariates or ()), start)
    search: dict[str, Any] = {
        "fixed": fixed or (),
        "restarts": restarts,
        "max_iter": max_iter,
        "tol": tol,
        "seed": seed,
    }
    choice: dict[str, Any] = {"criterion": (criterion or "bic").replace("-", "_"), "held_out": held_out}
    if checkpoint:
        if isinstance(counts, list):
            raise BadParameter("--checkpoint keeps one fit, so give --states one number")
        check_outputs([output, plot, checkpoint], [data, origin])
        search["checkpoint"] = Checkpoint(checkpoint)

    request = Request(data, scheduler, part_rows)
    if request.is_in_parts({"--plot": plot, "--held-out": held_out or criterion == "held-out"}):
        with large_jobs.open_training(request, asked, family, chain, origin, [output, checkpoint]) as (
            job,
            size,
        ):
            result = fit.run(job, counts, start, choice, search)
            large_jobs.deliver(result, job.series, size, output, as_json)
        return
    with fit.open_training(data, asked, family, chain, origin) as job:
        result = fit.run(job, counts, start, choice, search)
        fit_output.deliver(result, job.series, job.sequences, output, plot, as_json)
