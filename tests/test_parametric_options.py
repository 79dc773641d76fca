"""The center= and init= options of the parametric fitters."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import survbook as sb


def simulate_years(row_count):
    rng = np.random.default_rng(0)
    year = rng.integers(2010, 2021, row_count).astype(float)
    survival = rng.random(row_count) ** np.exp(-0.2 * (year - 2015))
    return sb.LogNormal.qf(1 - survival, 2, 1), year


TIME, YEAR = simulate_years(400)


@pytest.mark.filterwarnings("ignore::survbook.ConvergenceWarning")
@pytest.mark.parametrize(
    "fitter", [sb.LogNormalPH, sb.WeibullPO, sb.WeibullAH, sb.WeibullPH, sb.LogNormalAFT], ids=str
)
def test_center_equals_subtracting_the_mean(fitter):
    model, expected = fitter.fit(TIME, YEAR, center=True), fitter.fit(TIME, YEAR - YEAR.mean())
    years = np.array([2014.0, 2019])
    assert_allclose(model.covariance(), expected.covariance(), rtol=1e-5, atol=1e-12)
    for candidate in (model, sb.from_dict(model.to_dict())):
        assert_allclose(candidate.params, expected.params, rtol=1e-6)
        assert_allclose(candidate.cb(5, years), expected.cb(5, years - YEAR.mean()), rtol=1e-6)
        assert_allclose(
            candidate.cb_tvc(8, years, [0, 4]),
            expected.cb_tvc(8, years - YEAR.mean(), [0, 4]),
            rtol=1e-6,
        )


def test_phi_and_fixed_refer_to_the_mean():
    model = sb.WeibullPH.fit(TIME, YEAR, center=True, fixed={"alpha": 10})
    assert_allclose([model.phi(YEAR.mean()), model.Hf(10, YEAR.mean())], 1)


def test_splitting_rows_does_not_change_centered_fit():
    split = np.flatnonzero(YEAR > 2017)
    start = np.where(YEAR > 2017, TIME / 2, 0)
    model = sb.LogNormalPH.fit_tvc(
        np.r_[np.arange(400), split],
        np.r_[start, 0 * split],
        np.r_[TIME, start[split]],
        np.r_[np.zeros(400), np.ones(len(split))],
        np.r_[YEAR, YEAR[split]],
        center=True,
    )
    assert_allclose(model.params, sb.LogNormalPH.fit(TIME, YEAR, center=True).params, rtol=1e-6)


@pytest.mark.parametrize("row_count", [400, 20_000])
@pytest.mark.parametrize("fitter", [sb.LogNormalPH, sb.ExponentialPO], ids=str)
def test_fit_warns_when_distant_origin_loses_the_effect(fitter, row_count):
    with pytest.warns(sb.CodingWarning, match="center=True"):
        fitter.fit(*simulate_years(row_count))


def test_fit_does_not_warn_when_origin_is_harmless():
    with warnings.catch_warnings(action="error"):
        assert sb.WeibullPH.fit(TIME, YEAR).converged
        assert sb.LogNormalPH.fit(TIME, YEAR - 2010).converged


@pytest.mark.parametrize("init", [[1e-6, 50], [1e30, 30], [1e9, 1e-9], [1e-3, 20], [1e300, 1]])
def test_poor_init_gives_the_maximum_or_names_init(init):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model = sb.Weibull.fit(TIME, init=init)
        except ValueError as error:
            assert "If you gave init=" in str(error)
            return
    assert_allclose(model.params, sb.Weibull.fit(TIME).params, rtol=1e-6)
    assert all("init" in str(warning.message) for warning in caught)
