"""Predictions along covariate paths, and fleet forecasts."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import binom

import survbook as sb
from survbook import CovariatePath, StepSchedule, forecast_failures
from survbook.life_models import Power

PARAMETRIC = [
    *["WeibullPH", "WeibullAFT", "WeibullPO", "WeibullAH", "LogNormalPH", "GammaAFT"],
    *["LogLogisticPO", "NormalAFT", "GumbelPH", "LogisticPO"],
]
MODELS = ["CoxPH", "ProportionalOdds", *PARAMETRIC]
TIMES = np.array([-1, 0, 1e-4, 0.5, 2, 5, 9])
DAILY = StepSchedule.cyclic([0, 0.1], [1, 0], period=0.3)
RAMP = CovariatePath.from_points([1, 4, 4], [0, 1, 0.5])
few_examples = settings(derandomize=True, max_examples=40, deadline=None, database=None)


@cache
def fit_model(name, shape=1.6):
    rng = np.random.default_rng(0)
    z = rng.uniform(size=300)
    lifetimes = 8 * rng.weibull(shape, 300) / np.exp(0.6 * z)
    return getattr(sb, name).fit(np.minimum(lifetimes, 14), z, event=lifetimes < 14)


def make_constant_paths(z):
    return [
        StepSchedule.from_changepoints([-2, 1, 3], [z, z, z]),
        StepSchedule.cyclic([0, 0.3], [z, z], period=0.7),
        CovariatePath.from_points([2], [z]),
        CovariatePath.from_callable(lambda t: z, period=3),
    ]


@pytest.mark.parametrize("age", [None, 1.5])
@pytest.mark.parametrize("name", MODELS)
def test_constant_path_matches_fixed_covariates(name, age):
    model, z, p = fit_model(name), 0.4, [0, 1e-4, 0.1, 0.6]
    paths = make_constant_paths(z)
    for path in paths:
        curve = model.along(path)
        for method, x in [("Hf", TIMES), ("hf", TIMES), ("cb", TIMES), ("qf", p), ("rmst", [1, 7])]:
            expected = getattr(model, method)(x, [z], given=age)
            assert_allclose(getattr(curve, method)(x, given=age), expected, 1e-9, err_msg=method)
        if name in PARAMETRIC:
            expected = model.mean([z], given=age) - (age or 0)
            assert_allclose(model.mean_tvc(path, given=age), expected, rtol=1e-8)
            assert model.sf_tvc(np.inf, path) == 0 and model.qf_tvc(1, path) == np.inf


@pytest.mark.parametrize("shape", [0.3, 1.6, 12])
@pytest.mark.parametrize("name", ["WeibullPH", "WeibullAFT"])
def test_early_times_keep_relative_precision(name, shape):
    model, t = fit_model(name, shape), np.geomspace(1e-12, 9, 30)
    path = CovariatePath.from_callable(lambda t: 0.4)
    assert_allclose(model.Hf_tvc(t, path), model.Hf(t, [0.4]), rtol=1e-10)
    assert_allclose(model.mean_tvc(path), model.mean([0.4]), rtol=1e-8)


@pytest.mark.parametrize("shape", [0.7, 1.6])
def test_negative_additive_hazard_matches_fixed_covariates(shape):
    model, t = fit_model("WeibullAH", shape), np.linspace(0, 40, 60)
    for path in make_constant_paths(-0.7):
        assert_allclose(model.Hf_tvc(t, path), model.Hf(t, [-0.7]), rtol=1e-8)
        assert_allclose(model.cb_tvc(t, path), model.cb(t, [-0.7]), rtol=1e-4)


steps = st.lists(st.tuples(st.floats(0.01, 3), st.floats(0, 1)), min_size=1, max_size=5)


@few_examples
@given(st.sampled_from(MODELS), steps, st.floats(0.001, 12))
def test_splitting_a_segment_preserves_bounds(name, rows, cut):
    lengths, values = np.array(rows).T
    model, schedule = fit_model(name), StepSchedule.from_changepoints(lengths.cumsum() - 1, values)
    times = np.union1d(schedule.times, cut)
    assert_allclose(
        model.cb_tvc(TIMES, schedule(times), xl=times), model.cb_tvc(TIMES, schedule), 1e-10
    )


@few_examples
@given(st.sampled_from(MODELS), steps, st.floats(0, 5))
def test_segment_sum_matches_quadrature(name, rows, age):
    lengths, values = np.array(rows).T
    model, times = fit_model(name), lengths.cumsum() - lengths[0]
    schedule = StepSchedule.cyclic(times, values, period=times[-1] + 1)
    continuous = CovariatePath.from_callable(schedule, breakpoints=times, period=schedule.period)
    S = model.sf_tvc(TIMES, schedule, given=age)
    assert_allclose(model.sf_tvc(TIMES, continuous, given=age), S, rtol=1e-9)
    assert_allclose(S * model.sf_tvc(age, schedule), model.sf_tvc(np.maximum(TIMES, age), schedule))


@pytest.mark.parametrize("name", PARAMETRIC)
def test_fine_steps_converge_to_the_path(name):
    model, errors = fit_model(name), []
    for n in (40, 400):
        starts = np.linspace(0, 4, n + 1)
        errors.append(model.Hf_tvc(6, RAMP(starts + 2 / n), xl=starts) - model.Hf_tvc(6, RAMP))
    assert abs(errors[1]) < min(1e-5, abs(errors[0]) / 30 + 1e-12)


@pytest.mark.parametrize("name", ["WeibullPH", "WeibullAFT", "WeibullAH", "LogisticPO"])
def test_quantiles_and_areas_agree_with_the_curve(name):
    model, p = fit_model(name), np.array([0.1, 0.5, 0.99])
    for path in (DAILY, RAMP):
        curve = model.along(path)
        assert_allclose(curve.ff(curve.qf(p)), p, rtol=1e-10)
        assert_allclose(curve.ff(curve.qf_cb(p)), curve.cb(curve.qf(p), on="ff"))
        area = quad(curve.sf, 0, 5, points=path.get_edges(0, 5), limit=99, epsabs=1e-11)[0]
        assert_allclose(curve.rmst(5), area, rtol=1e-9)


def test_cyclic_mean_matches_unrolled_schedule():
    cycle = StepSchedule.cyclic([0, 0.004], [2, -1], period=0.01)
    unrolled = StepSchedule.constant(2).then(cycle, at=1e-300, horizon=100)
    for name in ("WeibullPH", "WeibullAFT"):
        assert_allclose(
            fit_model(name).mean_tvc(cycle), fit_model(name).mean_tvc(unrolled), rtol=1e-10
        )


@pytest.mark.parametrize("name", ["WeibullPH", "WeibullAFT"])
def test_fast_cycle_acts_as_its_mean_multiplier(name):
    model = fit_model(name)
    cycle = StepSchedule.cyclic([0, 1e-9], [1, 0], period=4e-9)
    z = np.log(0.25 * np.exp(model.beta) + 0.75) / model.beta
    assert_allclose(model.mean_tvc(cycle), model.mean(z), rtol=1e-8)
    if name == "WeibullAFT":
        assert_allclose(model.qf_tvc(0.1, cycle), model.qf(0.1, z), rtol=1e-8)


@pytest.mark.parametrize("name", ["WeibullPH", "WeibullAFT"])
def test_survival_plateau_gives_infinite_mean_and_quantiles(name):
    model, decreasing = fit_model(name), CovariatePath.from_callable(lambda t: -t)
    plateau = model.sf_tvc(200, decreasing)
    with pytest.warns(sb.ExtrapolationWarning, match="levels off") as caught:
        assert model.mean_tvc(decreasing) == np.inf
    assert len(caught) == 1
    assert_allclose(model.sf_tvc(np.inf, decreasing), plateau)
    with pytest.warns(sb.ExtrapolationWarning):
        assert model.qf_tvc(0.9, decreasing) == np.inf
    p = np.mean(
        [1 - plateau, model.cb_tvc(200, decreasing, on="ff")[1]]
    )  # only the band gets there
    lower, upper = model.qf_cb_tvc(p, decreasing)
    assert_allclose([model.cb_tvc(lower, decreasing, on="ff")[1], upper], [p, np.inf])


@pytest.mark.parametrize("name", ["CoxPH", "WeibullPH", "NormalAFT", "LogLogisticPO"])
def test_constant_path_matches_fixed_quantile_bounds(name):
    model, p = fit_model(name), [0, 0.1, 0.6, 1]
    for path in make_constant_paths(0.4):
        assert_allclose(model.qf_cb_tvc(p, path), model.qf_cb(p, [0.4]), rtol=1e-9)


def test_mean_residual_life_beyond_the_segment_limit():
    model, fast_cycle = (
        fit_model("WeibullPH"),
        StepSchedule.cyclic([0, 1e-6], [0.4, 0.4], period=2e-6),
    )
    assert_allclose(model.mean_tvc(fast_cycle, given=5), model.mean([0.4], given=5) - 5, rtol=1e-8)


def test_life_model_accumulates_exposure_unless_life_is_a_location():
    rng, volts = np.random.default_rng(2), np.repeat([10.0, 20.0], 30)
    lifetimes, ramp = (
        rng.weibull(3, 60) * 1e4 / volts**2,
        CovariatePath.from_points([0, 40], [10, 20]),
    )
    model = sb.AcceleratedLife(sb.Weibull, Power).fit(lifetimes, volts)
    age = quad(lambda t: model.qf(0.5, [10]) / model.qf(0.5, [10 + t / 4]), 0, 40)[0]
    assert_allclose(model.Hf_tvc(40, ramp), model.Hf(age, [10]), rtol=1e-9)
    with pytest.raises(NotImplementedError, match="shifts"):
        sb.AcceleratedLife(sb.Normal, Power).fit(lifetimes, volts).sf_tvc(40, ramp)


def test_exceeding_segment_limit_raises():
    for method in ("sf_tvc", "qf_tvc"):
        with pytest.raises(ValueError, match="limit"):
            getattr(fit_model("WeibullPH"), method)(
                0.5, StepSchedule.cyclic([0, 1e-9], [1, 0], 3e-9)
            )
    with pytest.raises(ValueError, match="too fast"):
        fit_model("WeibullAFT").sf_tvc(5, CovariatePath.from_callable(lambda t: np.sin(1e9 * t)))


@pytest.mark.parametrize(
    "name", ["CoxPH", "ProportionalOdds", "WeibullPH", "WeibullAFT", "WeibullAH"]
)
def test_shapes_and_missing_times(name):
    model = fit_model(name)
    for path in (DAILY, RAMP):
        assert np.ndim(model.sf_tvc(1, path)) == 0 and model.sf_tvc([], path).shape == (0,)
        assert model.cb_tvc(np.ones((2, 3)), path).shape == (2, 3, 2)
        assert np.isnan(model.sf_tvc([1, np.nan], path)).tolist() == [False, True]
        expected = [model.qf_tvc(0.2, path, given=age) for age in (0, 1, 3)]
        assert_allclose(model.qf_tvc(0.2, path, given=[0, 1, 3]), expected)
        curve = model.along(path)
        assert curve.sf(2) == pickle.loads(pickle.dumps(curve)).sf(2)
    with pytest.raises(ValueError, match="1 column"):
        model.sf_tvc(1, StepSchedule.constant([1, 2]))
    with pytest.raises(ValueError, match="StepSchedule.constant"):
        model.sf_tvc(1, [1])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    site, load = rng.choice(["north", "south"], 200), rng.uniform(1, 3, 200)
    return pd.DataFrame({"x": rng.weibull(2, 200) * 9 / load, "site": site, "load": load})


def test_formula_is_applied_to_path_values(table):
    model = sb.WeibullAFT.fit_from_df(table, x_col="x", formula="site + np.log(load)")
    path = CovariatePath.from_points([0, 4], {"load": [1, 3], "site": "south"})
    power = model.beta[1] + 1
    age = 2 * (3**power - 1) / power
    assert_allclose(model.Hf_tvc(4, path), model.Hf(age, {"load": 1, "site": "south"}), rtol=1e-10)
    with pytest.raises(ValueError, match="'west'"):
        model.sf_tvc(4, StepSchedule.constant({"load": 1, "site": "west"}))


def test_cox_strata(table):
    model = sb.CoxPH.fit_from_df(table, x_col="x", Z_cols="load", strata_col="site")
    expected = model.sf([2, 4], {"load": 2}, stratum="south")
    assert_allclose(
        model.sf_tvc([2, 4], StepSchedule.constant({"load": 2, "site": "south"})), expected
    )
    assert_allclose(model.predict_tvc([0, 1], [1, 4], [2, 2], [2, 4], "south")[1], expected)
    with pytest.raises(ValueError, match="stratum="):
        model.sf_tvc(1, StepSchedule.constant(2))
    with pytest.raises(ValueError, match="one stratum"):
        model.sf_tvc(1, {"load": 2, "site": ["north", "south"]}, xl=[0, 1])


def test_cox_path_is_left_continuous_at_event_times():
    model = sb.CoxPH.fit([0.1, 0.1 + 0.2, 0.5, 0.9], [1, 0, 1, 0])
    h, w = model.h0, np.exp(model.beta[0])
    for path in (
        StepSchedule.from_changepoints([0, 0.3], [0, 1]),
        CovariatePath.from_points([0.3, 0.3], [0, 1]),
    ):
        assert_allclose(model.Hf_tvc([0.3, 0.5], path), h[0] + h[1] + np.array([0, w * h[2]]))


@pytest.mark.parametrize("name", ["WeibullPH", "WeibullAFT", "WeibullAH", "NormalAFT"])
def test_forecast_is_the_same_for_rows_counts_and_paths(name):
    model, ages, periods, path = fit_model(name), [0, 2, 5], [1, 2, 4], StepSchedule.constant(0.4)
    grouped = forecast_failures(model, ages, periods, [0.4], n=[30, 20, 10])
    F = model.ff(np.add(ages, 4), [0.4], given=ages)
    assert_allclose(grouped.expected.sum(), F @ [30, 20, 10])
    assert_allclose(grouped.expected.cumsum(), grouped["total expected"])
    unit_ages = np.repeat(ages, [30, 20, 10])
    for Z in (np.full(60, 0.4), path, [path] * 60):
        assert_allclose(forecast_failures(model, unit_ages, periods, Z), grouped)


def test_forecast_interval_tends_to_binomial_and_to_confidence_band():
    precise = sb.Weibull.fit([1, 2, 3, 5], n=[10**8] * 4)
    row = forecast_failures(precise, 1, [1], n=200).iloc[0]
    assert [row.lower, row.upper] == list(binom.ppf([0.025, 0.975], 200, precise.ff(2, given=1)))
    model = fit_model("WeibullPH")
    row = forecast_failures(model, 1, [2], RAMP, n=10**9).iloc[0]
    assert_allclose(row.iloc[1:3] / 1e9, model.cb_tvc(3, RAMP, given=1, on="ff"), rtol=0.005)


def test_forecast_raises_for_a_model_without_failures():
    model = sb.Weibull.fit([100, 200], c=[1, 1], fixed={"beta": 2})
    with pytest.raises(ValueError, match="no failures.*cb"):
        forecast_failures(model, [0], [10])


def test_forecast_handles_probabilities_zero_and_one():
    table = forecast_failures(fit_model("GumbelPH"), [0, 1], [1e-12, 1e4, 1e5], [0.5])
    assert_allclose(table.iloc[:, :3], [[0, 0, 0], [2, 2, 2], [0, 0, 0]], atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ages": [1, np.nan]}, "missing or negative"),
        ({"periods": [2, 1]}, "must rise"),
        ({"Z": [0.1, np.nan]}, "missing covariate"),
        ({"Z": [0.1, 0.2, 0.3]}, "one for each"),
        ({"Z": [DAILY]}, "one for each"),
        ({"n": 0.5}, "not a count"),
        ({"n": [1, 2, 3]}, "3 counts"),
        ({"alpha_ci": 95}, "alpha_ci"),
        ({"model": None}, "parametric"),
    ],
)
def test_forecast_rejects_invalid_arguments(changes, message):
    arguments = {"model": fit_model("WeibullPH"), "ages": [1, 2], "periods": [1], "Z": [0.5]}
    with pytest.raises(ValueError, match=message):
        forecast_failures(**arguments | changes)
