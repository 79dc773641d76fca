"""Exact bounds from data with no failures."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, stats

import survbook as sb

X, ENTRY, COUNT = np.array([400.0, 900, 1500]), np.array([0.0, 300, 1000]), np.array([5, 20, 3])
DATA = {"x": X, "event": [0, 0, 0], "n": COUNT, "tl": ENTRY}
CASES = [
    (sb.Weibull, {"beta": 2.5}, lambda s: stats.weibull_min(2.5, scale=s)),
    (sb.Exponential, None, lambda s: stats.expon(scale=s)),
    (sb.Rayleigh, None, lambda s: stats.rayleigh(scale=s)),
    (sb.LogNormal, {"sigma": 0.7}, lambda s: stats.lognorm(0.7, scale=s)),
    (sb.LogLogistic, {"beta": 3}, lambda s: stats.fisk(3, scale=s)),
    (sb.Gamma, {"alpha": 2}, lambda s: stats.gamma(2, scale=s)),
    (sb.Gumbel, {"sigma": 300}, lambda s: stats.gumbel_l(s, 300)),
    (sb.Normal, {"sigma": 300}, lambda s: stats.norm(s, 300)),
]


@pytest.mark.parametrize("alpha_ci", [0.4, 0.05, 0.001])
@pytest.mark.parametrize(("distribution", "fixed", "build_reference"), CASES)
def test_bound_makes_no_failures_as_probable_as_alpha_ci(
    distribution, fixed, build_reference, alpha_ci
):
    def compute_excess(life):
        reference = build_reference(life)
        return COUNT @ (reference.logsf(X) - reference.logsf(ENTRY)) - np.log(alpha_ci)

    limit = build_reference(optimize.brentq(compute_excess, 300, 1e5))
    model, times = distribution.fit(**DATA, fixed=fixed), np.array([500, 2000])
    lower, upper = ({"alpha_ci": alpha_ci, "bound": side} for side in ("lower", "upper"))
    assert_allclose(model.qf_cb(0.1, **lower), limit.ppf(0.1), rtol=1e-5)
    assert_allclose(model.cb(times, on="ff", **upper), limit.cdf(times), rtol=1e-4)
    assert_allclose(model.cb(600, on="hf", **upper), limit.pdf(600) / limit.sf(600), rtol=1e-4)
    assert_allclose(model.cb(900, given=500, **lower), limit.sf(900) / limit.sf(500), rtol=1e-5)
    assert_allclose(model.cb(500, alpha_ci=min(2 * alpha_ci, 0.5))[1], 1)
    assert model.qf_cb(0.1, **upper) == np.inf


@pytest.mark.parametrize(("distribution", "fixed"), [case[:2] for case in CASES])
def test_model_prints_plots_and_restores(distribution, fixed):
    model = distribution.fit(**DATA, fixed=fixed)
    assert "no failures" in repr(model)
    assert_allclose([model.sf(1e4), model.hf(10), model.rmst(50)], [1, 0, 50])
    assert model.plot(ax=Figure().subplots()).collections
    for restored in (sb.from_dict(model.to_dict()), pickle.loads(pickle.dumps(model))):
        assert repr(restored) == repr(model)
        assert restored.qf_cb(0.1).tolist() == model.qf_cb(0.1).tolist()


def test_parameter_bounds_match_weibayes_formula():
    model = sb.Weibull.fit(**DATA, fixed={"beta": 2})
    expected = [np.sqrt(COUNT @ (X**2 - ENTRY**2) / -np.log(0.025)), np.inf]
    assert_allclose(model.params, [np.inf, 2])
    assert_allclose(model.param_cb("alpha"), expected)
    assert_allclose(model.summary().loc["alpha", ["coef lower 95%", "coef upper 95%"]], expected)


@pytest.mark.parametrize("fixed", [None, {"alpha": 10}])
def test_free_shape_error_names_fixed(fixed):
    with pytest.raises(ValueError, match=r"fixed=\{'beta'"):
        sb.Weibull.fit(**DATA, fixed=fixed)


def test_regression_with_no_failures_raises():
    with pytest.raises(ValueError, match="at least one event"):
        sb.WeibullAFT.fit(Z=[0, 1, 2], **DATA, fixed={"beta": 2})
