"""Every distribution, family and kind of censoring, through the public API."""

import copy
import pickle

import autograd.numpy as anp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import survbook as sb
from survbook import life_models
from survbook.parametric.cumulative_exposure import build_likelihood


class Gompertz(sb.Distribution):
    name = "Gompertz"
    parameters = {"rate": (0, None), "growth": (0, None)}

    def cumulative_hazard(self, x, rate, growth):
        return rate / growth * anp.expm1(growth * x)

    def start(self, x):
        return [0.5 / x.mean(), 0.5 / x.mean()]


class Cured(sb.Distribution):
    name, life = "Cured", "alpha"
    parameters = {"alpha": (0, None), "beta": (0, None), "cured": (0, 1)}

    def cumulative_hazard(self, x, alpha, beta, cured):
        return -anp.log1p((1 - cured) * anp.expm1(-((x / alpha) ** beta)))

    def start(self, x):
        return [x.mean(), 1, 0.3]


DISTRIBUTIONS = {
    "Exponential": (sb.Exponential, [0.1], stats.expon(scale=10)),
    "Weibull": (sb.Weibull, [10, 1.5], stats.weibull_min(1.5, scale=10)),
    "Rayleigh": (sb.Rayleigh, [8], stats.rayleigh(scale=8)),
    "Normal": (sb.Normal, [10, 3], stats.norm(10, 3)),
    "LogNormal": (sb.LogNormal, [2, 0.6], stats.lognorm(0.6, scale=np.exp(2))),
    "Gumbel": (sb.Gumbel, [10, 2], stats.gumbel_l(10, 2)),
    "Logistic": (sb.Logistic, [10, 2], stats.logistic(10, 2)),
    "LogLogistic": (sb.LogLogistic, [10, 3], stats.fisk(3, scale=10)),
    "Gamma": (sb.Gamma, [3, 0.3], stats.gamma(3, scale=1 / 0.3)),
    "Gompertz": (Gompertz(), [0.05, 0.1], stats.gompertz(0.5, scale=10)),
}
TABLE = pd.DataFrame(
    {
        "time": [2, 3, 3, 5, 6, 8, 9, 11, 12, 15],
        "event": [1, 1, 1, 0, 1, 1, 0, 1, 1, 0],
        "z": [1, 0, 1, 1, 0, 1, 0, 0, 1, 0],
    }
)


def simulate_lifetimes(family, reference, eta, rng):
    """Return lifetimes from each family's definition, with SciPy's distributions."""
    u = rng.random(len(eta))
    if family == "PH":
        return reference.isf(u ** np.exp(-eta))
    if family == "AFT":
        return reference.isf(u) * np.exp(-eta)
    if family == "PO":
        return reference.isf(u / (u + np.exp(eta) * (1 - u)))
    return np.minimum(reference.isf(u), rng.exponential(size=len(eta)) / (eta + 1e-300))


def censor_and_truncate(lifetimes, Z, reference, rng):
    """Return rows with every kind of censoring, each with no, left, right or both truncations."""
    n = len(lifetimes)
    tl = np.where(rng.random(n) < 0.3, reference.ppf(rng.uniform(0.02, 0.2, n)), -np.inf)
    tr = np.where(rng.random(n) < 0.3, reference.ppf(rng.uniform(0.8, 0.98, n)), np.inf)
    first, second = (
        reference.ppf(rng.uniform(0.25, 0.45, n)),
        reference.ppf(rng.uniform(0.55, 0.75, n)),
    )
    inspected = rng.random(n) < 0.5
    low = np.select(
        [lifetimes > second, ~inspected, lifetimes > first], [second, lifetimes, first], -np.inf
    )
    high = np.select(
        [lifetimes > second, ~inspected, lifetimes > first], [np.inf, lifetimes, second], first
    )
    observed = (lifetimes > tl) & (lifetimes <= tr)
    return {
        "xl": low[observed],
        "xr": high[observed],
        "tl": tl[observed],
        "tr": tr[observed],
        "Z": Z[observed],
    }


def check_derivatives(model):
    likelihood, fit = build_likelihood(model._specification, model.data), model._centered_estimates
    se = np.sqrt(fit.covariance.diagonal()) + 0.01 * model._is_fixed
    values = fit.values + 0.3 * se
    point = likelihood(values)
    for j, step in enumerate(1e-4 * np.diag(se)):
        up, down = likelihood(values + step), likelihood(values - step)
        assert_allclose(
            point.score[j] * se[j], (up.value - down.value) / 2e-4, rtol=1e-5, atol=1e-5
        )
        expected = (down.score - up.score) / 2e-4 * se
        assert_allclose(point.information[j] * se[j] * se, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", ["PH", "AFT", "PO", "AH"])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_fit_recovers_parameters_with_correct_derivatives(name, family):
    distribution, params, reference = DISTRIBUTIONS[name]
    rng, beta = np.random.default_rng(1), [0.06, 0.04] if family == "AH" else [0.4, -0.3]
    Z = np.column_stack([rng.integers(0, 2, 700), rng.random(700)])
    rows = censor_and_truncate(
        simulate_lifetimes(family, reference, Z @ beta, rng), Z, reference, rng
    )
    model = getattr(sb, family)(distribution).fit(**rows)
    assert set(model.data.c) == {-1, 0, 1, 2}
    assert (np.abs(model.params - [*params, *beta]) < 3.5 * model.standard_errors()).all()
    check_derivatives(model)

    # The likelihood, written out from the model's own curves.
    def compute_survival(x):
        return model.sf(x, rows["Z"])

    low, high = np.maximum(rows["xl"], rows["tl"]), np.minimum(rows["xr"], rows["tr"])
    observed = np.where(
        low == high, model.df(high, rows["Z"]), compute_survival(low) - compute_survival(high)
    )
    terms = np.log(observed / (compute_survival(rows["tl"]) - compute_survival(rows["tr"])))
    if family != "AH" or (rows["Z"] @ model.beta >= 0).all():
        assert_allclose(model.working().loglik, terms, rtol=1e-7, atol=1e-9)
    assert_allclose(model.working().loglik.sum(), model.loglik)
    p = np.array([1e-6, 0.1, 0.5, 0.999])
    assert_allclose(model.ff(model.qf(p, [1, 0.5]), [1, 0.5]), p, rtol=1e-8)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_functions_match_scipy(name):
    distribution, params, reference = DISTRIBUTIONS[name]
    p = np.array([1e-12, 1e-3, 0.3, 0.9, 1 - 1e-9])
    x = np.append(reference.ppf(p), [-1, np.inf])
    assert_allclose(distribution.qf(p, *params), x[:5], rtol=1e-6)
    assert_allclose(distribution.ff(x, *params), reference.cdf(x), rtol=1e-9)
    assert_allclose(distribution.sf(x, *params), reference.sf(x), rtol=1e-6)
    assert_allclose(distribution.df(x[:-1], *params), reference.pdf(x[:-1]), rtol=1e-9)
    assert_allclose(distribution.mean(*params), reference.mean(), rtol=1e-7)
    assert distribution.df(np.inf, *params) == 0 and distribution.qf(1, *params) == np.inf


@pytest.mark.parametrize(
    "fitter",
    [sb.WeibullAFT, sb.WeibullPH, sb.LogLogisticPO, sb.GumbelPH, sb.NormalAFT, sb.GammaAFT],
)
@pytest.mark.parametrize(("shift", "unit"), [(20000, 1), (0, 1e9), (0, 1e-6)])
def test_fit_is_invariant_to_origin_and_time_unit(fitter, shift, unit):
    expected = fitter.fit(TABLE.time, TABLE.z, event=TABLE.event)
    transformed = fitter.fit(TABLE.time * unit, TABLE.z + shift, event=TABLE.event)
    assert_allclose([transformed.beta, transformed.se], [expected.beta, expected.se], rtol=1e-6)
    assert_allclose(transformed.cb(7 * unit, [1 + shift]), expected.cb(7, [1]), rtol=1e-6)
    profile = transformed.qf_cb(0.3, [1 + shift], method="profile")
    assert_allclose(profile / unit, expected.qf_cb(0.3, [1], method="profile"), rtol=1e-5)
    assert_allclose(transformed.mean([1 + shift]) / unit, expected.mean([1]), rtol=1e-6)


def test_fit_handles_time_zero_collinearity_and_few_failures():
    assert_allclose(
        sb.WeibullAFT.fit(TABLE.time, TABLE.z, event=TABLE.event).beta, 0.513233, atol=1e-6
    )
    at_zero = sb.WeibullAFT.fit([*TABLE.time, 0], [*TABLE.z, 1], event=[*TABLE.event, 0])
    assert_allclose(at_zero.beta, 0.513233, atol=1e-6)
    with pytest.warns(sb.AliasWarning, match="other") as caught:
        collinear = sb.WeibullAFT.fit_from_df(
            TABLE.assign(other=1 - TABLE.z), "time", ["z", "other"], event_col="event"
        )
    assert len(caught) == 1 and collinear.n_parameters == 3
    assert_allclose(collinear.beta, [0.513233, np.nan], atol=1e-6)
    two_failures = sb.Weibull.fit([40, 55, 60], [0, 0, 1], [1, 1, 30])
    assert_allclose(two_failures.sf(150), 0.057065, atol=1e-6)
    for method in ("wald", "profile"):
        low, high = two_failures.cb(150, method=method)
        assert 0 <= low < 0.057065 < high <= 1


@pytest.mark.parametrize(
    ("name", "coding"),
    [(name, 0) for name in ["WeibullPH", "WeibullPO", "LogNormalPH", "LogisticPO", "GammaAFT"]]
    + [(name, 1) for name in ["WeibullPH", "LogNormalAFT", "ExponentialPH", "LogisticAFT"]],
)
def test_fit_warns_once_on_separation(name, coding):
    event = np.array([1, 0, 1, 0, 1, 0])
    with pytest.warns(sb.InfiniteEstimateWarning, match="beta_0") as caught:
        model = getattr(sb, name).fit(np.arange(1, 7), 1 - event ^ coding, event=event)
    assert len(caught) == 1 and list(model.infinite) == [0]
    assert np.isinf(model.beta[0]) and np.isnan([model.se, model.p_values]).all()


@pytest.mark.parametrize("name", ["Exponential", "Weibull", "Normal", "LogLogistic"])
@pytest.mark.parametrize(
    ("x", "c"),
    [([5, 5, 5], [0, 0, 0]), ([1, 2, 3], [1, 1, 0]), ([3, 4], [-1, -1]), ([5, 5], [-1, 1])],
)
def test_fit_warns_once_without_a_maximum(name, x, c):
    distribution, params, _ = DISTRIBUTIONS[name]
    if len(params) == 1 and c != [-1, -1]:
        assert distribution.fit(x, c=c).converged
        return
    with pytest.warns((sb.ConvergenceWarning, sb.InfiniteEstimateWarning)) as caught:
        model = distribution.fit(x, c=c)
    assert len(caught) == 1 and not model.converged and "no regular maximum" in repr(model)
    assert np.isnan(model.standard_errors()).any()


def test_profile_bounds_agree_with_refitting():
    model = sb.WeibullPH.fit(TABLE.time, TABLE.z, event=TABLE.event)
    for name in model.parameter_names:
        for end in model.param_cb(name, method="profile"):
            constrained = sb.WeibullPH.fit(
                TABLE.time, TABLE.z, event=TABLE.event, fixed={name: end}
            )
            assert_allclose(
                2 * (model.loglik - constrained.loglik), stats.chi2.isf(0.05, 1), rtol=1e-6
            )
    # alpha is the quantile at 1 - 1/e, and at that time's bound survival's bound is 1/e.
    limits = model.qf_cb(1 - 1 / np.e, [0], method="profile")
    assert_allclose(limits, model.param_cb("alpha", method="profile"), rtol=1e-6)
    assert_allclose(model.cb(limits, [0], method="profile").diagonal(), 1 / np.e, rtol=1e-6)


@pytest.mark.parametrize("method", ["wald", "profile"])
@pytest.mark.parametrize("on", ["sf", "ff", "Hf", "hf", "df"])
@pytest.mark.parametrize("given", [None, 2])
def test_bounds_contain_the_estimate(on, method, given):
    model, x = sb.LogNormalAFT.fit(TABLE.time, TABLE.z, event=TABLE.event), [-1, 0, 1, 7, np.inf]
    value, (low, high) = (
        getattr(model, on)(x, [1], given=given),
        model.cb(x, [1], on, method=method, given=given).T,
    )
    assert ((low <= value) & (value <= high)).all() and low[3] < high[3]
    assert_allclose(model.cb(7, [1], on, 0.025, "lower", method=method, given=given), low[3])


def test_distribution_has_probability_plot_and_infinite_extreme_quantiles():
    model, ax = sb.Normal.fit(TABLE.time, event=TABLE.event), Figure().subplots()
    t, F = model.probability_plot(ax=ax).lines[0].get_data()
    assert_allclose(F, stats.norm(*model.params).cdf(t))
    assert_allclose(model.qf_cb([0, 1]), [[-np.inf, -np.inf], [np.inf, np.inf]])


def test_life_stress_coefficients_align_with_columns():
    fitter = sb.AcceleratedLife(sb.Weibull, life_models.GeneralLogLinear)
    with pytest.warns(sb.AliasWarning):
        model = fitter.fit(TABLE.time, np.column_stack([TABLE.z, 1 - TABLE.z]), event=TABLE.event)
    assert_allclose(model.beta, [-0.513233, np.nan], atol=1e-6)
    assert list(model.aliased) == [1]
    named = fitter.fit_from_df(TABLE, "time", "z", event_col="event")
    assert list(named.summary().index) == ["beta", "c", "z"]
    assert_allclose(named.param_cb("z"), named.param_cb("beta_0"))


@pytest.mark.parametrize(
    "fitter",
    [sb.WeibullPH, sb.LogNormalPO, sb.AcceleratedLife(sb.Normal, life_models.Power)],
    ids=repr,
)
def test_null_model_is_the_marginal_distribution(fitter):
    model = fitter.fit(TABLE.time, TABLE.z + 1, event=TABLE.event)
    marginal = fitter.distribution.fit(TABLE.time, event=TABLE.event)
    ratio = model.tests().loc["likelihood ratio"]
    assert_allclose([ratio.statistic, ratio.df], [2 * (model.loglik - marginal.loglik), 1])


def test_custom_distribution_with_cure_fraction():
    rng = np.random.default_rng(0)
    lifetimes = np.where(rng.random(600) < 0.3, np.inf, 10 * rng.weibull(2, 600))
    model = Cured().fit(np.minimum(lifetimes, 30), c=lifetimes > 30)
    assert (np.abs(model.params - [10, 2, 0.3]) < 3 * model.standard_errors()).all()
    assert_allclose(model.param_cb("cured", method="profile"), model.param_cb("cured"), atol=2e-3)
    with pytest.warns(sb.ExtrapolationWarning):
        assert model.mean() == np.inf
    with pytest.warns(sb.ExtrapolationWarning):
        assert model.qf(0.9) == np.inf
    for method in ("wald", "profile"):
        plateau = model.cb(np.inf, method=method)
        assert_allclose(plateau, model.param_cb("cured", method=method), atol=2e-3)
    low, high = model.qf_cb(1.01 - model.params[2])
    assert model.qf(0.5) < low < 30 and high == np.inf
    assert 20 < model.plot(ax=Figure().subplots()).get_xlim()[1] < 40


def simulate_histories(rng, subjects=150):
    count = rng.integers(1, 5, subjects)
    i = np.repeat(np.arange(subjects), count)
    length = rng.uniform(1, 4, len(i))
    xr = pd.Series(length).groupby(i).cumsum().to_numpy()
    c = np.ones(len(i))
    c[count.cumsum() - 1] = rng.random(subjects) < 0.3
    xl = pd.Series(xr).groupby(i).shift(fill_value=0).to_numpy()
    order = rng.permutation(len(i))
    return [each[order] for each in (i, xl, xr, c, rng.uniform(1, 2, (len(i), 1)))]


LIFE_FITTERS = [
    sb.AcceleratedLife(sb.Weibull, relationship)
    for relationship in (life_models.Eyring(unit="kelvin"), life_models.Linear)
]


@pytest.mark.parametrize(
    "fitter",
    [
        sb.WeibullPH,
        sb.LogisticPO,
        sb.WeibullAH,
        sb.WeibullAFT,
        sb.NormalAFT,
        sb.GammaAFT,
        *LIFE_FITTERS,
    ],
    ids=repr,
)
def test_start_stop_fit_has_correct_derivatives_and_ignores_splits(fitter):
    rng = np.random.default_rng(0)
    rows = simulate_histories(rng)
    if fitter is not sb.WeibullAH:
        model = fitter.fit_tvc(*rows)
        check_derivatives(model)
        assert_allclose(model.working().loglik.sum(), model.loglik)

    # Cutting a constant covariate into episodes changes nothing.
    z = rng.uniform(1, 2, 200)
    x, c = (
        1 / np.maximum(1 / (10 * rng.weibull(2, 200)), 0.1 * z / rng.exponential(size=200)),
        rng.random(200) < 0.3,
    )
    unsplit, split_time = fitter.fit(x, z, c=c), x * rng.uniform(0.1, 0.9, 200)
    split = fitter.fit_tvc(
        np.tile(np.arange(200), 2),
        np.r_[split_time, 0 * x],
        np.r_[x, split_time],
        c=np.r_[c, c | True],
        Z=np.tile(z, 2),
    )
    assert_allclose(
        [split.params, split.standard_errors()],
        [unsplit.params, unsplit.standard_errors()],
        rtol=1e-6,
    )
    assert_allclose([split.loglik, split.bic()], [unsplit.loglik, unsplit.bic()])
    assert_allclose(
        split.compute_residuals().reshape(2, -1).sum(axis=0), unsplit.compute_residuals(), rtol=1e-5
    )


RELATIONSHIPS = {
    "Exponential": (lambda T, V, a, b: b * np.exp(a / T), [8000, 1e-6]),
    "InverseExponential": (lambda T, V, a, b: 1 / (b * np.exp(a / T)), [-8000, 1e6]),
    "Eyring": (lambda T, V, a, b: np.exp(a / T - b) / T, [8000, 8]),
    "InverseEyring": (lambda T, V, a, c: T * np.exp(c - a / T), [-8000, -19]),
    "Power": (lambda T, V, a, n: a * T**n, [1e56, -20.5]),
    "InversePower": (lambda T, V, a, n: 1 / (a * T**n), [1e-56, 20.5]),
    "Linear": (lambda T, V, a, b: a + b * T, [8200, -20]),
    "DualExponential": (lambda T, V, a, b, c: c * np.exp(a / T + b / V), [8000, 20, 1e-6]),
    "DualPower": (lambda T, V, c, m, n: c * T**m * V**n, [1e56, -20, -1.5]),
    "PowerExponential": (lambda T, V, c, a, n: c * np.exp(a / T) * V**n, [1e-4, 8000, -1.5]),
    "GeneralLogLinear": (lambda T, V, c, a, b: c * np.exp(a * T + b * V), [1e12, -0.05, -0.1]),
}


@pytest.mark.parametrize("name", RELATIONSHIPS)
@pytest.mark.parametrize("distribution", ["Weibull", "LogNormal", "Gamma", "Normal"])
def test_life_stress_fit_recovers_parameters(name, distribution):
    (formula, truth), relationship, rng = (
        RELATIONSHIPS[name],
        getattr(life_models, name),
        np.random.default_rng(2),
    )
    T, V = np.repeat([358.0, 378, 398], 40), np.tile([10.0, 20], 60)
    Z, lifetimes = np.column_stack([T, V])[:, : len(truth) - 1], formula(T, V, *truth)
    assert_allclose(relationship.phi(Z, *truth), lifetimes)
    x = {
        "Weibull": lifetimes * rng.weibull(2, 120),
        "LogNormal": lifetimes * rng.lognormal(0, 0.5, 120),
        "Gamma": lifetimes * rng.gamma(3, 1, 120),
        "Normal": lifetimes + rng.normal(0, lifetimes.min() / 4, 120),
    }[distribution]
    fitter, end = sb.AcceleratedLife(getattr(sb, distribution), relationship), np.quantile(x, 0.85)
    model = fitter.fit(np.minimum(x, end), Z, c=x > end)
    assert_allclose(model.phi(Z), formula(T, V, *model.params[2:]), rtol=1e-8)
    check_derivatives(model)
    for parameter, value in zip(model.parameter_names[2:], truth, strict=True):
        low, high = model.param_cb(parameter, 0.001)
        assert low < value < high
    refitted = fitter.fit(np.minimum(x, end), Z, c=x > end, init=model.params)
    assert refitted.n_iter == 0
    for parameter, value in zip(model.parameter_names[2:], model.params[2:], strict=True):
        constrained = fitter.fit(np.minimum(x, end), Z, c=x > end, fixed={parameter: value})
        assert_allclose(constrained.params, model.params, rtol=1e-5)


def test_subsampled_start_keeps_a_rare_level():
    rng = np.random.default_rng(0)
    z = np.arange(30_000) < 4
    x = rng.exponential(size=len(z))
    model = sb.ExponentialPH.fit(x, z)
    assert_allclose(model.beta, np.log(x[~z].mean() / x[z].mean()))
    assert_allclose(model.se, np.sqrt(1 / 4 + 1 / (len(z) - 4)), rtol=1e-6)


def test_model_pickles_and_random_uses_the_global_seed():
    model = LIFE_FITTERS[0].fit(TABLE.time, TABLE.z + 1, event=TABLE.event)
    model.cb(5, [1], method="profile")
    for restored in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_allclose(restored.cb(5, [1], method="profile"), model.cb(5, [1], method="profile"))
    draws = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        draws.append(model.random(3, [2, 1, 2]))
    assert_allclose(draws[0][0], draws[1][0])
    assert_allclose(draws[0][1].ravel(), [1, 1, 1, 2, 2, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sb.Weibull.fit([0, 1, 2]), "time 0"),
        (lambda: sb.Weibull.sf(1, -1, 2), "alpha must lie"),
        (lambda: sb.Weibull.sf(1, 2), "alpha, beta"),
        (lambda: sb.Weibull.fit([1, 2], fixed={"shape": 2}), "'beta'"),
        (lambda: sb.Weibull.fit([1, 2], fixed={"beta": 0}), "beta must lie"),
        (lambda: sb.Weibull.fit([1, 2], init=[1, 2, 3]), "alpha, beta"),
        (lambda: sb.PH("weibull"), "survbook.Weibull"),
        (lambda: LIFE_FITTERS[0].fit(TABLE.time, TABLE.z), "kelvin"),
        (lambda: LIFE_FITTERS[0].fit(TABLE.time, TABLE.z + 1).sf(1, [-5]), "kelvin"),
        (lambda: LIFE_FITTERS[1].fit(TABLE.time, TABLE.z + 1).sf(1, [500]), "not positive"),
        (
            lambda: LIFE_FITTERS[0].fit(TABLE.time, np.column_stack([TABLE.z + 1, TABLE.z + 2])),
            "1 column",
        ),
        (lambda: LIFE_FITTERS[0].fit(TABLE.time, TABLE.z + 1).param_cb("alpha"), "life model"),
        (lambda: sb.WeibullAFT.fit_tvc(["a", "a"], [0, 2], [1, 3], [1, 0], [0, 1]), "subject 'a'"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_probability_plot_rejects_misaligned_groups():
    table = pd.DataFrame({"x": [1.0, 2, 3, 5, 8, 13], "lot": list("ababab")})
    model = sb.Weibull.fit_from_df(table, "x")
    with pytest.raises(ValueError, match="different orders"):
        model.probability_plot(by=table.lot.sort_values(), ax=Figure().subplots())


@pytest.mark.parametrize("distribution", [sb.Weibull, sb.Exponential, sb.Rayleigh], ids=repr)
def test_hazard_ratio_is_the_same_in_equivalent_models(distribution):
    arguments, z = (TABLE.time, TABLE.z + 1, 1 - TABLE.event.to_numpy()), stats.norm.isf(0.025)
    ph = sb.PH(distribution).fit(*arguments)
    expected = np.exp(ph.beta[0] + np.array([0, -z, z]) * ph.se[0])
    for fitter in (
        sb.PH(distribution),
        sb.AFT(distribution),
        sb.AcceleratedLife(distribution, life_models.Power),
    ):
        assert_allclose(fitter.fit(*arguments).hazard_ratio([2], [1]).iloc[0, :3], expected, 1e-5)


@pytest.mark.parametrize("fitter", [sb.LogNormalAFT, sb.GumbelAFT, sb.WeibullPO], ids=repr)
def test_hazard_ratio_raises_without_proportional_hazards(fitter):
    with pytest.raises(sb.UnsupportedOperationError, match="not proportional"):
        fitter.fit(TABLE.time, TABLE.z, event=TABLE.event).hazard_ratio([1], [0])


def test_standardised_difference_matches_the_delta_method():
    model, rows = sb.LogNormalAFT.fit(TABLE.time, TABLE.z, event=TABLE.event), np.array([0, 1, 1.5])

    def compute_difference(params):
        survival = stats.norm.sf(np.log(7) + params[2] * np.append(rows, 0), *params[:2])
        return survival[:3].mean() - survival[3]

    steps = 1e-6 * np.eye(3)
    gradient = [
        (compute_difference(model.params + d) - compute_difference(model.params - d)) / 2e-6
        for d in steps
    ]
    margin = stats.norm.isf(0.025) * np.sqrt(gradient @ model.covariance() @ gradient)
    expected = compute_difference(model.params) + np.array([0, -margin, margin])
    assert_allclose(
        model.standardised_difference([7], rows[:, None], [[0]]).iloc[0], expected, 1e-6
    )
