"""The default bounds of parametric models with fewer than 100 failures."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import survbook as sb

RNG = np.random.default_rng(1)
Z = np.column_stack([RNG.normal(size=24), np.arange(24) % 2])
LIFETIMES = 100 * RNG.weibull(2, 24) * np.exp(0.3 * Z[:, 0])
DATA = {"x": np.minimum(LIFETIMES, 110), "Z": Z, "event": LIFETIMES < 110}
SUBJECT = [0.5, 1]


@pytest.mark.parametrize(
    "fitter", [sb.WeibullPH, sb.LogNormalAFT, sb.LogisticPO, sb.GammaAFT], ids=lambda f: f.name
)
@pytest.mark.parametrize("given", [None, 30])
def test_curve_and_quantile_bounds_are_inverses(fitter, given):
    model = fitter.fit(**DATA)
    times = model.qf_cb(0.2, SUBJECT, given=given)
    assert_allclose(model.cb(times, SUBJECT, given=given).diagonal(), 0.8, rtol=1e-5)


def test_lognormal_regression_median_matches_student_t():
    design, row = np.column_stack([np.ones(12), Z[:12]]), np.array([1, *SUBJECT])
    coefficients, squares, *_ = np.linalg.lstsq(design, np.log(LIFETIMES[:12]))
    se = np.sqrt(squares[0] / 9 * row @ np.linalg.solve(design.T @ design, row))
    bounds = sb.LogNormalAFT.fit(LIFETIMES[:12], Z[:12]).qf_cb(0.5, SUBJECT)
    expected = stats.t.ppf([0.025, 0.975], 9)
    assert_allclose((np.log(bounds) - row @ coefficients) / se, expected, rtol=0.03)


@pytest.mark.parametrize("on", ["sf", "ff", "Hf", "hf", "df"])
def test_interpolated_band_matches_exact_bounds_in_both_weibull_forms(on):
    times = np.linspace(0, 150, 301)
    band = sb.WeibullAFT.fit(**DATA).cb(times, SUBJECT, on)[::60]
    expected = sb.WeibullPH.fit(**DATA).cb(times[::60], SUBJECT, on)
    assert (np.abs(band - expected) <= 0.02 * np.diff(expected)).all()


def test_subjects_that_differ_in_one_covariate_are_interpolated():
    model, rows = sb.WeibullAFT.fit(**DATA), np.linspace([-2, 1], [2, 1], 6001)
    assert_allclose(model.qf_cb(0.1, rows)[::2000], model.qf_cb(0.1, rows[::2000]), rtol=0.01)


def test_too_many_distinct_subjects_raise():
    with pytest.raises(ValueError, match="limit is 5,000"):
        sb.WeibullAFT.fit(**DATA).cb(50, np.random.default_rng(0).normal(size=(5001, 2)))


@pytest.mark.parametrize("fitter", [sb.WeibullAFT, sb.WeibullPH], ids=lambda f: f.name)
def test_constant_path_matches_fixed_covariates(fitter):
    model, path = fitter.fit(**DATA), sb.StepSchedule.constant(SUBJECT)
    assert_allclose(model.qf_cb_tvc(0.1, path), model.qf_cb(0.1, SUBJECT), rtol=1e-4)
    assert_allclose(model.cb_tvc(80, path, given=30), model.cb(80, SUBJECT, given=30), rtol=1e-4)


@pytest.mark.parametrize(("failure_count", "is_wald"), [(99, False), (100, True)])
def test_auto_is_wald_from_100_failures(failure_count, is_wald):
    model = sb.Weibull.fit(np.arange(1, failure_count + 1))
    assert np.allclose(model.qf_cb(0.1), model.qf_cb(0.1, method="wald")) == is_wald


def test_model_saved_without_data_rejects_auto_and_still_plots():
    model = sb.WeibullAFT.fit(**DATA)
    restored = sb.from_dict(model.to_dict())
    with pytest.raises(ValueError, match=r"include_data=True.*method='wald'"):
        restored.qf_cb(0.1, SUBJECT)
    assert_allclose(restored.cb(50, SUBJECT, method="wald"), model.cb(50, SUBJECT, method="wald"))
    _, (default_axes, wald_axes) = plt.subplots(2)
    assert not restored.plot(SUBJECT, ax=default_axes).collections
    assert restored.plot(SUBJECT, method="wald", ax=wald_axes).collections
    plt.close()
    with_data = sb.from_dict(model.to_dict(include_data=True))
    assert_allclose(with_data.cb(50, SUBJECT), model.cb(50, SUBJECT))


def test_confidence_level_as_alpha_ci_raises():
    with pytest.raises(ValueError, match="alpha_ci"):
        sb.Weibull.fit(LIFETIMES).qf_cb(0.1, alpha_ci=0.95, bound="lower")
