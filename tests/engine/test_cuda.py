"""What the card's engine must do beyond the conformance suite."""

import json
import os
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from card import as_if_large, cuda_engine, need_torch
from chains import case, draw, levels
from checks import assert_exact, sticky
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn.cli import main
from sojourn.engine import choice
from sojourn.engine.cpu.stacked import ModelsInLanes

torch = need_torch()

from sojourn.engine.cuda import batches, card, passes, sweep  # noqa: E402

HERE = Path(__file__).parent
SHARED_CASES = runpy.run_path(str(HERE.parent / "core" / "test_shared_cases.py"))
TWO_LEVELS = sj.HMM([[0.8, 0.2], [0.3, 0.7]], levels(2, gap=4))


@pytest.fixture
def traffic(monkeypatch):
    with as_if_large(monkeypatch) as counted:
        yield counted


@pytest.fixture
def engine(traffic):
    return cuda_engine()


def with_memory(engine, memory):
    return replace(engine, card=replace(engine.card, memory=memory))


def assert_as_on_the_processor(engine, problem):
    def of_moves(covariates, counts):
        return counts if covariates is None else covariates.T @ counts

    def answers(own):
        score, expected = own.expectations(problem, of_moves=of_moves)
        marginals = own.marginals(problem, "by_sequence")
        return score, *expected.emission, *expected[1:5], *marginals, *own.viterbi(problem)

    for found, right in zip(answers(engine), answers(sj.Threads(1)), strict=True):
        assert_allclose(found, right, rtol=1e-9, atol=1e-9)


def test_what_a_card_would_refuse_is_noticed(engine):
    tensor = engine.card.upload(np.ones(2))
    for slip in lambda: tensor * np.ones(2), lambda: np.asarray(tensor), lambda: tensor + torch.ones(2):
        with pytest.raises((AssertionError, RuntimeError)):
            slip()


@pytest.mark.parametrize(("name", "size", "count"), [("dense", 3, 11), ("dense", 17, 17), ("logistic", 9, 3)])
def test_the_tiles_that_a_card_uses_over_several_programs(monkeypatch, name, size, count):
    model = case(f"{name} ending", size).model(levels(size))
    x = [draw(model, 1 + seed % 3, seed)[0] for seed in range(count)]
    with as_if_large(monkeypatch, has_own_tiles=True):
        assert_as_on_the_processor(cuda_engine(), model.problem(model.prepare(sj.Sequences(x))))


def test_a_card_without_matrix_instructions(monkeypatch):
    model, engine = case("dense", 40).model(levels(40)), cuda_engine()
    problem = model.problem(model.prepare(sj.Sequences(draw(model, 3)[0])))
    with as_if_large(monkeypatch, has_own_tiles=True):
        assert_as_on_the_processor(replace(engine, card=replace(engine.card, capability=(8, 9))), problem)


@pytest.mark.parametrize(("name", "memory"), [("dense ending", 6000), ("logistic", 9000)])
def test_sequences_may_be_larger_than_the_memory(engine, traffic, name, memory):
    model = case(name).model(levels(gap=3))
    rows = model.prepare(sj.Sequences([draw(model, length, length)[0] for length in (2, 75, 1, 3)]))
    labels = np.where(np.arange(len(rows)) % 31 == 0, 1, -1)
    problem = model.problem(replace(rows, labels=labels, weights=np.array([1, 2, 0.5, 1])))
    small = with_memory(engine, memory)
    plan = batches.batches_for(problem, small.card)
    assert any(batch.follows_on and batch.goes_on for batch in plan)
    assert_as_on_the_processor(small, problem)
    assert_allclose(small.filtered(problem), sj.Threads(1).filtered(problem), atol=1e-10)


def test_an_error_in_a_later_batch_names_its_row(engine):
    model, x = sj.HMM(np.eye(2), sj.Categorical(np.eye(2))), np.repeat([0, 1], [25, 20])
    assert model.log_likelihood(x, engine=with_memory(engine, 1500)) == -np.inf
    with pytest.raises(sj.ImpossibleSequenceError, match="row 25"):
        model.smooth(x, engine=with_memory(engine, 1500))


def test_a_card_that_runs_out_of_memory_takes_smaller_batches(engine, monkeypatch):
    most_rows, run = 20, sweep.Sweep.run

    def run_if_small(self):
        if self.plan.n_rows > most_rows:
            raise torch.OutOfMemoryError
        return run(self)

    monkeypatch.setattr(sweep.Sweep, "run", run_if_small)
    monkeypatch.setattr(passes, "_LEAST_MEMORY", 100)
    x = [TWO_LEVELS.sample(6, seed=seed)[0] for seed in range(6)]
    assert_allclose(TWO_LEVELS.smooth(x, engine=engine), TWO_LEVELS.smooth(x), atol=1e-10)
    most_rows = 0
    with pytest.raises(sj.SojournError, match="too little free memory"):
        TWO_LEVELS.smooth(x, engine=engine)


def test_wrong_guesses_are_mended_without_running_in_order(engine, monkeypatch):
    steps, run_again = set(), sweep.Sweep._run_again

    def noted(self, chunks, step):
        steps.add(step)
        run_again(self, chunks, step)

    monkeypatch.setattr(sweep.Sweep, "_run_again", noted)
    for name in "_forward_in_order", "_backward_in_order":
        monkeypatch.setattr(sweep.Sweep, name, None)
    model = sj.HMM(sticky(np.random.default_rng(0), 3), levels(gap=8))
    x = model.sample(240, seed=0)[0]
    x[100:125] = np.nan
    assert_as_on_the_processor(engine, model.problem(model.prepare(sj.Sequences(x))))
    assert steps == {1, -1}


def test_a_chain_that_never_forgets_runs_in_order(engine, monkeypatch):
    monkeypatch.setattr(sweep, "REPAIRS_PER_CHUNK", 0)
    model = sj.HMM([[0, 1], [1, 0]], levels(2, gap=0.1), start=[0.3, 0.7])
    x = model.sample(40, seed=0)[0]
    assert_as_on_the_processor(engine, model.problem(model.prepare(sj.Sequences(x))))


def test_an_outlier_nearest_an_unreachable_state_leaves_the_odds_alone(engine):
    matrix = [[0.1, 0.9, 0], [0.1, 0.9, 0], [0, 0, 1]]
    model, x = sj.HMM(matrix, sj.Gaussian([0, 0, 1e9], [1, 1, 1]), start=[0.1, 0.9, 0]), [0.3, 1e9, -0.2]
    for job in model.filter, model.smooth:
        assert_allclose(job(x, engine=engine), [[0.1, 0.9, 0]] * 3, atol=1e-12)
    assert_array_equal(model.decode(x, engine=engine).states, 1)


@pytest.mark.parametrize(
    "file",
    [file for file in SHARED_CASES["FILES"] if not file.stem.startswith(("fit_default", "gmm"))],
    ids=lambda file: file.stem,
)
@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
def test_the_cases_on_which_other_libraries_go_wrong(engine, file):
    """All but the two that search among restarts, which would take the interpreter minutes."""
    with choice.default_engine(engine):
        SHARED_CASES["test_case"](file)


@pytest.mark.parametrize(
    "emission",
    [
        sj.Categorical([[0.9, 0.1], [0.2, 0.8]]),
        sj.Bernoulli([0.1, 0.8]),
        sj.Poisson([1, 5]),
        sj.Gaussian([[0, 0], [3, 3]], covariance=[np.eye(2)] * 2),
        sj.Mixture(levels(4), weights=np.full((2, 2), 0.5)),
    ],
    ids=lambda emission: type(emission).__name__,
)
def test_data_go_up_once_and_only_statistics_come_back(engine, traffic, emission):
    model = sj.HMM([[0.8, 0.2], [0.3, 0.7]], emission)
    x = [model.sample(10, seed=seed)[0] for seed in range(12)]
    fitted = sj.fit(x, model, max_iter=3, tol=0, engine=engine)
    assert traffic.uploaded.count(np.size(x)) == 1
    assert not any(120 <= cells < 1000 for cells in traffic.uploaded if cells != np.size(x))
    assert max(traffic.downloaded) <= 8
    assert_allclose(fitted.history, sj.fit(x, model, max_iter=3, tol=0).history, rtol=1e-9)


class Flattened(sj.Gaussian):
    def log_density(self, block):
        return super().log_density(block) / 2


class Undefined(sj.Gaussian):
    def log_density(self, block):
        return np.where((block > 5) & [False, True], np.nan, super().log_density(block))


@pytest.mark.parametrize(
    "wrap", [lambda family: family, lambda family: sj.Mixture(family, weights=[[1], [1]])]
)
def test_a_subclass_keeps_its_own_density(engine, wrap):
    model, x = TWO_LEVELS.replace(emission=wrap(Flattened([0, 4], [1, 1]))), [0.5, 3, 2]
    assert model.log_likelihood(x, engine=engine) == pytest.approx(model.log_likelihood(x), rel=1e-12)
    assert model.log_likelihood(x) != pytest.approx(TWO_LEVELS.log_likelihood(x))


def test_bad_values_and_densities_are_named(engine):
    with pytest.raises(sj.DataError, match="row 2: Undefined gave a log-density of NaN"):
        TWO_LEVELS.replace(emission=Undefined([0, 4], [1, 1])).log_likelihood([0, 1, 6, 7], engine=engine)
    for emission, bad in (
        (sj.Poisson([1, 2]), -1),
        (sj.Poisson([1, 2]), 0.5),
        (sj.Bernoulli([0.1, 0.9]), np.inf),
    ):
        with pytest.raises(sj.DataError, match=r"row 1: .* needs"):
            TWO_LEVELS.replace(emission=emission).log_likelihood([0, bad, 1], engine=engine)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", ">f8", "?"])
def test_any_type_and_order_of_array(engine, dtype):
    x = np.array([1, 0, 1]).astype(dtype)[::-1]
    x.setflags(write=False)
    assert_exact(TWO_LEVELS, [x], engine=engine)


def test_a_search_takes_no_step_on_the_processor(engine, monkeypatch):
    x = [np.array([0, 1, 9, 11]), np.array([10, 1, 0])]
    monkeypatch.setattr(sj.Threads, "_run", None)
    monkeypatch.setattr(ModelsInLanes, "run", None)
    fitted = sj.fit(x, sj.Poisson(), states=2, restarts=2, max_iter=3, engine="cuda")
    assert_allclose(fitted.model.emission.rate, [0.5, 10], atol=0.05)


def test_a_chain_of_too_many_states_is_refused(engine):
    model = sj.HMM(np.eye(1025), levels(1025))
    with pytest.raises(sj.SojournError, match=r"1,025 states.*at most 1,024"):
        model.log_likelihood([0.0], engine=engine)


@pytest.mark.parametrize(
    ("build", "count", "major", "message"),
    [
        (None, 0, 9, "was built without CUDA"),
        ("12.8", 0, 9, "finds none"),
        ("12.8", 1, 9, "there is no card 1"),
        ("12.8", 2, 7, "compute capability 7.0"),
    ],
)
def test_a_missing_card_is_an_error(monkeypatch, build, count, major, message):
    monkeypatch.setattr(card.triton, "JITFunction", object)  # as it is outside the interpreter
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="It", major=major, minor=0)
    )
    with pytest.raises(sj.SojournError, match=message):
        TWO_LEVELS.log_likelihood([0.0], engine="cuda:1")


def test_commands_take_the_engine(engine, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sj.save(TWO_LEVELS, "model.json")
    Path("x.csv").write_text("x\n0.1\n4.2\n3.9\n")

    def printed(*options):
        with pytest.raises(SystemExit) as stopped:
            main(["score", "model.json", "x.csv", *options])
        assert not stopped.value.code
        return capsys.readouterr().out

    right = printed()
    monkeypatch.setattr(sj.Threads, "_run", None)
    assert printed("--engine", "cuda") == right
    assert isinstance(choice.choose_engine(), sj.Threads)


def test_a_command_without_a_card_says_so_in_one_line():
    command = [sys.executable, "-m", "sojourn", "score", "model.json", "x.csv", "--engine", "cuda"]
    no_card = os.environ | {"TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, capture_output=True, text=True, env=no_card)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "needs an NVIDIA card" in done.stderr


def test_a_cluster_takes_no_card(capsys):
    with pytest.raises(SystemExit):
        main(["score", "model.json", "x.csv", "--engine", "cuda", "--scheduler", "scheduler.json"])
    assert "does not go with --scheduler" in capsys.readouterr().err


def test_the_benchmark_needs_only_the_numerical_libraries():
    absent = (
        "charset_normalizer duckdb dynamax joblib matplotlib pandas pytest rich threadpoolctl typer xopen"
    )
    script = HERE.parents[1] / "benchmarks" / "gpu.py"
    code = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({absent.split()}))
sys.path.insert(0, {str(script.parent)!r})
runpy.run_path({str(script)!r}, run_name="__main__")
"""
    command = [sys.executable, "-c", code]
    done = subprocess.run([*command, "--tiny", "--checks", "ties_go"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Conformance: 1 passed" in done.stdout
    assert done.stdout.count("| em |") == 2


@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles_for_a_card(capability, tmp_path):
    """In every semiring: a small matrix, the largest, and lists of edges."""
    command = [sys.executable, HERE / "compile_kernels.py", str(capability), "4", "64", "100"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"TRITON_CACHE_DIR": str(tmp_path)}
    )
    assert done.returncode == 0, done.stderr
    kernels = [json.loads(line) for line in done.stdout.splitlines()]
    assert {own["kernel"] for own in kernels} == {
        "forward",
        "backward",
        "backtrace",
        "_products",
        "_count_edges",
    }
    for own in kernels:
        assert not any(own[fault] for fault in ("float32", "narrow offsets", "specialised")), own
        assert own["spilled"] <= 64, own  # bytes
        assert own["shared"] <= 99 * 1024, own  # the least that any card from sm_80 on gives a program
