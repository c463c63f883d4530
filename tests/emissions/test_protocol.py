"""What the library asks of an emission: its column schema and capabilities, and room for users' settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sojourn as sj
from sojourn.emissions.schema import ColumnSchema

MATRIX = [[0.9, 0.1], [0.2, 0.8]]


class Shifted(sj.Emission):
    """A unit normal about `centre`, with whatever settings it is given, and neither a cdf nor a mean."""

    centre = sj.Parameter(sj.Real(), "state")
    n_columns = 1

    def log_density(self, block):
        return np.nan_to_num(-((block - self.centre) ** 2 + np.log(2 * np.pi)) / 2)

    def statistics(self, block, weights):
        return ~np.isnan(block[:, 0]) @ weights, np.nan_to_num(block[:, 0]) @ weights

    def update(self, statistics):
        return self.replace(centre=statistics[1] / statistics[0])

    def sample(self, states, block, rng):
        return rng.normal(self.centre[states])

    def guess(self, block, n_states, rng):
        return self.filled(centre=rng.normal(size=n_states))


@pytest.mark.parametrize(
    "name", ["sources", "inputs", "features", "support", "passes", "present", "scored", "floor", "symbols"]
)
@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: sj.Independent(x=own)], ids=["bare", "child"])
def test_a_setting_may_have_an_everyday_name(name, wrap, tmp_path):
    x = sj.HMM(MATRIX, wrap(Shifted(centre=[0, 6]))).sample(80, seed=0)[0]
    plain, model = (sj.fit(x, wrap(Shifted(**own)), 2, restarts=2).model for own in ({}, {name: 7}))
    sj.save(model, tmp_path / "model.json")
    loaded = sj.load(tmp_path / "model.json")
    assert getattr(loaded.find("centre")[0].owner, name) == 7
    assert loaded.log_likelihood(x) == plain.log_likelihood(x)
    live = sj.Filter(loaded)
    for row in x:
        live.update(row)
    assert live.log_likelihood == pytest.approx(plain.log_likelihood(x))
    assert_array_equal(sj.forecast(loaded, x).mean, sj.forecast(plain, x).mean)


@pytest.mark.parametrize("name", ["sample", "check", "prepare", "replace"])
def test_a_setting_may_not_hide_a_method(name):
    with pytest.raises(sj.ModelError, match=f"Shifted cannot have a setting or parameter named '{name}'"):
        Shifted(**{name: 1})


def test_the_schema_of_a_composition():
    emission = sj.Independent(
        turn=sj.ZeroInflated(sj.VonMises()),
        word=sj.Categorical(symbols=["a", "b"]),
        y=sj.Mixture(sj.Regression("y", ["turn", "u"], lags=1)),
    )
    assert emission.column_schema == ColumnSchema(
        inputs=("turn", "word", "y", "u"),
        covariates=("u",),
        modelled=("turn", "word", "y"),
        in_block=(("turn", 0), ("word", 0), ("y", 0), ("turn", 0), ("u", 0), ("y", 1)),
        supports=("circle", ("a", "b"), "line"),
        max_lag=1,
    )
    assert not emission.has_expectation  # y depends on an angle


def test_a_schema_without_names_takes_those_of_the_data():
    schema = sj.Regression(lags=1).column_schema
    assert schema.named("ab").in_block == (("a", 0), ("b", 0), ("a", 1), ("b", 1))
    assert schema.block_titles(["A", "B"]) == ["A", "B", "A lag 1", "B lag 1"]


def test_each_column_has_its_own_cdf_or_none():
    emission = sj.Independent(a=sj.Mixture(Shifted()), b=sj.Poisson())
    assert [emission.has_cdf(0), emission.has_cdf(1), emission.has_expectation] == [False, True, False]


def test_a_subclass_does_not_inherit_the_selection_of_states():
    class Stepped(sj.Gaussian):
        def log_density(self, block):
            return super().log_density(block) - np.abs(block - np.arange(150))

    own = Stepped(np.full(150, 90.0), 1e4)
    assert sj.Mixture(sj.Gaussian()).can_select_states
    assert not own.can_select_states
    assert not sj.Independent(x=own).can_select_states
    model = sj.HMM(sparse.csr_array((np.eye(150) + np.roll(np.eye(150), 1, 1)) / 2), own, np.eye(150)[70])
    assert_array_equal(model.decode(np.arange(70, 90), beam=5).states, np.arange(70, 90))


def test_a_subclass_with_its_own_density_is_not_looked_up():
    class Doubled(sj.Precomputed):
        def log_density(self, block):
            return 2 * super().log_density(block)

    table, x = np.log(MATRIX), [0, 1, 1, 0]
    own, doubled = sj.HMM(MATRIX, Doubled(table)), sj.HMM(MATRIX, sj.Precomputed(2 * table))
    assert_allclose(own.log_likelihood(x), doubled.log_likelihood(x))
