"""Step lengths and turning angles, from planar and geographic positions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import nan, pi
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj

from_table = sj.Sequences.from_table
EQUATOR_KM_PER_DEGREE = 111.3194908


def geographic(*positions):
    return sj.steps_and_angles(np.array(positions, float), geographic=True).T


def test_a_row_has_the_step_that_leaves_it_and_left_turns_are_positive():
    steps, angles = sj.steps_and_angles(np.array([[0, 0], [3, 0], [3, 4], [4, 4], [6, 4], [1, 4]])).T
    assert_array_equal(steps, [3, 4, 1, 2, 5, nan])
    assert_array_equal(angles, [nan, pi / 2, -pi / 2, 0, pi, nan])


@pytest.mark.parametrize("is_geographic", [False, True])
def test_turning_back_is_always_plus_pi(is_geographic):
    there, back = np.random.default_rng(0).uniform(-30, 30, (2, 200, 2))
    found = sj.steps_and_angles(np.stack([there, back, there], axis=1), geographic=is_geographic)
    assert_array_equal(found[1::3, 1], pi)


def test_a_walk_gives_back_the_steps_and_angles_that_made_it():
    rng = np.random.default_rng(0)
    steps, angles = rng.gamma(2, size=500), rng.uniform(-pi, pi, 500)
    walk = np.r_[0, (steps * np.exp(1j * angles.cumsum())).cumsum()]
    found = sj.steps_and_angles({"easting": 5e5 + walk.real, "northing": 5e6 + walk.imag})
    assert_allclose(found, np.column_stack([[*steps, nan], [nan, *angles[1:], nan]]), atol=1e-7)


def test_a_missing_coordinate_spoils_two_steps_and_three_angles():
    steps, angles = sj.steps_and_angles({"x": [0, 1, 2, 3, 4, 5, 6], "y": [0, 0, 0, None, 0, 0, 0]}).T
    assert_array_equal(steps, [1, 1, nan, nan, 1, 1, nan])
    assert_array_equal(angles, [nan, 0, nan, nan, nan, 0, nan])


def test_a_step_of_zero_has_no_angle_at_either_end():
    steps, angles = sj.steps_and_angles({"x": [0, 1, 1, 2, 3], "y": [0] * 5}).T
    assert_array_equal(steps, [1, 0, 1, 1, nan])
    assert_array_equal(angles, [nan, nan, nan, 0, nan])


def test_narrow_integers_do_not_overflow():
    assert sj.steps_and_angles(np.array([[200, 0], [10, 0]], np.uint8))[0, 0] == 190


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, dict])
def test_animals_are_apart_and_results_follow_the_given_rows(kind):
    rng = np.random.default_rng(1)
    walks = [rng.normal(size=(length, 2)) for length in (7, 1, 2, 5)]
    expected, order = np.vstack([sj.steps_and_angles(walk) for walk in walks]), rng.permutation(15)
    x, y = np.vstack(walks)[order].T
    table = kind({"id": np.repeat(range(4), [7, 1, 2, 5])[order], "t": order, "y": y, "x": x})
    assert_array_equal(sj.steps_and_angles(from_table(table, by="id", time="t")), expected[order])
    assert_array_equal(sj.steps_and_angles(walks), expected)


def test_a_pandas_frame_keeps_its_index_and_is_read_in_its_order():
    index = pd.to_datetime(["2024-01-03", "2024-01-01", "2024-01-02"])
    found = sj.steps_and_angles(pd.DataFrame({"x": [3, 0, 1], "y": 0}, index))
    pd.testing.assert_frame_equal(found, pd.DataFrame({"step": [nan, 1, 2], "angle": [nan, nan, 0]}, index))


@pytest.mark.parametrize(
    ("first", "second", "km", "tolerance"),
    [
        ((0, 0), (1, 0), EQUATOR_KM_PER_DEGREE, 1e-9),
        ((179.5, 0), (-179.5, 0), EQUATOR_KM_PER_DEGREE, 1e-9),
        ((359.5, 0), (0.5, 0), EQUATOR_KM_PER_DEGREE, 1e-9),
        ((144.424867889, -37.951033417), (143.926495528, -37.652821139), 54.972271, 2e-8),
        ((0, 0), (0, 90), 10001.965729, 1e-5),
        ((0, 0), (180, 0), 20003.931459, 2e-3),
    ],
)
def test_steps_are_geodesics_on_wgs84(first, second, km, tolerance):
    assert geographic(first, second)[0, 0] == pytest.approx(km, rel=tolerance)


def test_short_geographic_steps_turn_as_on_a_plane():
    walk = np.random.default_rng(2).normal(size=(50, 2)).cumsum(axis=0)
    degrees = [179.9999, 60] + walk * [2e-5, 1e-5]
    degrees[:, 0] = (degrees[:, 0] + 180) % 360 - 180
    assert_allclose(geographic(*degrees)[1], sj.steps_and_angles(walk)[:, 1], atol=5e-3)


def test_crossing_a_pole_or_the_date_line_is_no_turn():
    assert_allclose(geographic((10, 88), (10, 89), (-170, 89), (-170, 88))[1], [nan, 0, 0, nan], atol=1e-12)
    assert_allclose(geographic((179, 0), (-180, 0), (-179, 0))[1], [nan, 0, nan], atol=1e-12)


@pytest.mark.parametrize("longitude", [0, 37, -180])
def test_the_longitude_of_a_pole_does_not_matter(longitude):
    assert geographic((0, 89), (longitude, 90), (90, 89))[1, 1] == pytest.approx(-pi / 2)
    assert geographic((0, -89), (longitude, -90), (90, -89))[1, 1] == pytest.approx(pi / 2)


def test_one_place_under_two_longitudes_is_a_step_of_zero():
    assert geographic((180, 12), (-180, 12))[0, 0] == geographic((5, 90), (77, 90))[0, 0] == 0


@pytest.mark.parametrize(
    ("east", "north", "length"),
    [
        ("lon", "lat", EQUATOR_KM_PER_DEGREE),
        ("location-long", "location-lat", EQUATOR_KM_PER_DEGREE),
        ("decimalLongitude", "decimalLatitude", EQUATOR_KM_PER_DEGREE),
        ("LNG", "LAT", EQUATOR_KM_PER_DEGREE),
        ("X", "Y", 1),
        ("easting_m", "northing_m", 1),
    ],
)
def test_columns_are_found_by_name(east, north, length):
    table = {"latency": [9, 5, 7], north: [0, 0, 1], east: [0, 1, 1], "day": [1, 2, 3]}
    found = sj.steps_and_angles(table)
    assert (found[0, 0], found[1, 1]) == pytest.approx((length, pi / 2))


def test_arguments_overrule_names():
    table = {"lon": [0, 2], "lat": [0, 0], "x": [0, 1], "y": [0, 0]}
    assert sj.steps_and_angles(table, ["lon", "lat"], geographic=False)[0, 0] == 2
    assert sj.steps_and_angles(table, ["x", "y"], geographic=True)[0, 0] == pytest.approx(
        EQUATOR_KM_PER_DEGREE
    )


@pytest.mark.parametrize(
    ("positions", "options", "message"),
    [
        ({"lon": [1, 2], "lat": [3, 91]}, {}, "row 1.*'lat' has 91, but a latitude .* may be swapped"),
        ({"lon": [100, 2], "lat": [3, -91]}, {}, "from -90 to 90 degrees$"),
        ({"x": [769928], "y": [4992847]}, {"geographic": True}, "'x' has 769928, but a longitude"),
        ({"lon": [1], "lat": [3]}, {"columns": ["lat", "lon"]}, "'lat' and 'lon' are swapped"),
        ({"x": [1, np.inf], "y": [3, 4]}, {}, "row 1.*must be finite"),
        ({"x": [1, "3 W"], "y": [3, 4]}, {}, "'3 W', which is not a number"),
        ({"lon": [1], "lat": [3], "x": [1], "y": [1]}, {}, "name the columns"),
        ({"a": [1], "b": [3], "c": [1]}, {}, "among 'a', 'b', 'c'"),
        ({"a": [1], "b": [3]}, {"columns": "ab"}, "need two columns"),
        ({"a": [1], "b": [3]}, {"columns": ["a", "a"]}, "need two columns"),
        ({"a": [1], "b": [3]}, {"columns": ["a", "c"]}, "'c'"),
        (np.zeros((2, 5)), {}, "rows of 2 coordinates, but these have 5"),
    ],
)
def test_bad_positions_are_named(positions, options, message):
    with pytest.raises(sj.DataError, match=message):
        sj.steps_and_angles(positions, **options)


def test_animals_that_are_run_together_get_a_warning():
    with pytest.warns(UserWarning, match="'ID' has 2 values.*by='ID'"):
        sj.steps_and_angles({"ID": [1, 1, 2], "x": [0, 1, 2], "y": [0, 0, 0]})


def test_a_position_that_was_left_out_gets_a_warning_and_an_empty_one_does_not():
    minutes = pd.to_timedelta([0, 61, 120, 179, 241, 300], "min")
    table = pd.DataFrame({"x": [0, 1, 2, nan, 4, 5], "y": 0}, pd.Timestamp("2024-01-01") + minutes)
    assert sj.steps_and_angles(table).step.count() == 3
    with pytest.warns(UserWarning, match="1 of 4 steps take much more or less time"):
        sj.steps_and_angles(table.dropna())


def test_haggis_as_in_movehmm(shared_data):
    table = pd.read_csv(shared_data / "haggis.csv")
    table[["step", "angle"]] = sj.steps_and_angles(from_table(table, by="ID"))
    assert_allclose(table.step[:3], [1.0863417, 5.5578218, 1.4002860], atol=1e-7)
    assert_allclose(table.angle[:3], [nan, -0.5961622, -0.7500230], atol=1e-7)
    fit = sj.fit(from_table(table, by="ID"), sj.Independent(step=sj.Gamma(), angle=sj.VonMises()), states=2)
    assert fit.log_likelihood == pytest.approx(-3462.487, abs=1e-3)


def test_elk_from_their_positions(shared_data):
    table = pd.read_csv(shared_data / "elk.csv")
    found = sj.steps_and_angles(from_table(table, by="id"))
    assert_allclose(found.step / 1000, table.step_km, atol=1e-8)
    assert_allclose(np.exp(1j * found.angle), np.exp(1j * table.angle), atol=1e-8)
    data = from_table(table.assign(step=found.step / 1000, angle=found.angle), by="id")
    emission = sj.Independent(step=sj.ZeroInflated(sj.Gamma()), angle=sj.VonMises())
    fit = sj.fit(data, emission, states=2, transitions=sj.Logistic("dist_water_m"))
    assert fit.log_likelihood == pytest.approx(-1884.747, abs=1e-3)
