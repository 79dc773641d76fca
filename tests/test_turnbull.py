"""The Turnbull estimate is a maximum, whatever the censoring and truncation."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from survbook import KaplanMeier, Turnbull
from survbook.nonparametric.npmle import fit_npmle


def simulate_inspections(rows, seed, width=6.0, entry=False, limit=False):
    """Return the interval bounds and truncation limits of rows with every censoring type."""
    rng = np.random.default_rng(seed)
    lifetime, phase = 10 * rng.weibull(2, rows), rng.uniform(0, width, rows)
    upper = phase + width * np.ceil((lifetime - phase) / width)
    lower, selector = np.maximum(upper - width, 0), rng.uniform(size=rows)
    lower, upper = (np.where(selector < 0.1, lifetime, end) for end in (lower, upper))
    upper[selector > 0.8] = np.inf
    tl = np.maximum(rng.uniform(-4, 6, rows), 0) * entry
    tr = rng.uniform(4, 30, rows) if limit else np.full(rows, np.inf)
    is_observed = (tl < lifetime) & (lifetime < tr)
    return (
        np.maximum(lower, tl)[is_observed],
        np.minimum(upper, tr)[is_observed],
        tl[is_observed],
        tr[is_observed],
    )


def is_inside(points, lower, upper):
    return ((points > lower[:, None]) & (points <= upper[:, None])) | (points == upper[:, None])


@pytest.mark.parametrize("entry", [False, True])
@pytest.mark.parametrize("limit", [False, True])
@pytest.mark.parametrize("width", [0.5, 6.0])
def test_npmle_satisfies_kkt_conditions(entry, limit, width):
    lower, upper, tl, tr = simulate_inspections(1500, 1, width, entry, limit)
    npmle = fit_npmle(lower, upper, tl=tl, tr=tr)
    points = np.unique([*upper, *tl[tl > 0], *tr, *(lower + 1e-7)])
    gradient = sum(
        sign / (is_inside(npmle.right, *bounds) @ npmle.mass) @ is_inside(points, *bounds)
        for sign, bounds in [(1, (lower, upper)), (-1, (tl, tr))]
    )
    assert npmle.converged
    assert gradient.max() < 1e-4


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3, st.integers(1, 3)), min_size=1, max_size=8))
def test_small_tied_data_are_at_least_as_likely_as_under_em(rows):
    tl, delay, width, n = np.array(rows, float).T
    lower = tl + delay + (width == 0)
    upper = np.where(width == 4, np.inf, lower + width)
    points = np.append(np.arange(0.5, 14, 0.5), np.inf)
    intervals, windows = 1.0 * is_inside(points, lower, upper), 1.0 * (points > tl[:, None])
    p = np.ones(len(points))
    for _ in range(100):
        p *= (n / (intervals @ p) @ intervals) / (n / (windows @ p) @ windows + 1e-300)
    npmle = fit_npmle(lower, upper, n, tl)
    h = npmle.hazard
    actual = [
        np.log(-np.expm1(-h[start:stop].sum())) - h[entered:start].sum()
        for entered, start, stop in zip(npmle.windows.start, *npmle.intervals, strict=True)
    ]
    assert npmle.converged
    assert n @ actual >= n @ np.log(intervals @ p / (windows @ p)) - 1e-9


def test_fit_converges_with_short_observation_windows():
    rng = np.random.default_rng(1)
    tl = rng.uniform(0, 100, 300)
    lifetime, visit = tl + rng.exponential(10, 300), tl + rng.uniform(0, 6, 300)
    bounds = np.where(lifetime < visit, [tl, visit], [visit, visit + np.inf])
    assert fit_npmle(*bounds, tl=tl).converged


@pytest.mark.filterwarnings("ignore:.*exit time equal to its entry time")
def test_fit_is_invariant_to_counts_row_order_and_time_unit():
    lower, upper, tl, _ = simulate_inspections(200, 2, entry=True)
    n, t = np.arange(len(lower)) % 3 + 1, np.array([4.0, 8, 12])
    model = Turnbull.fit(xl=lower, xr=upper, tl=tl, n=n)
    rows = np.repeat(np.arange(len(n)), n)[::-1]
    for scale in (1e-12, 1e12):
        other = Turnbull.fit(xl=scale * lower[rows], xr=scale * upper[rows], tl=scale * tl[rows])
        assert_allclose(other.cb(scale * t), model.cb(t), rtol=1e-6)
        assert_allclose(other.loglik, model.loglik)


def test_strata_equal_separate_fits_after_copying():
    lower, upper, *_ = simulate_inspections(200, 3)
    group, t = np.arange(200) % 2, [4, 8, 12]
    model = Turnbull.fit(xl=lower, xr=upper, strata=group)
    single_stratum = Turnbull.fit(xl=lower[1::2], xr=upper[1::2])
    for copied in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_allclose(copied.cb(t, stratum=1, given=3), single_stratum.cb(t, given=3))
        assert_allclose(copied.qf_cb(0.5, stratum=1), single_stratum.qf_cb(0.5))
    assert_allclose(model.summary().loc[1], single_stratum.summary())


@pytest.mark.parametrize(
    "x, c", [([3], [0]), ([3, 3], [1, 1]), ([0, 2, 2], [0, 0, 1]), ([1, 2, 3], [0, 1, 0])]
)
def test_tiny_samples_match_kaplan_meier(x, c):
    actual, expected = Turnbull.fit(x, c=c), KaplanMeier.fit(x, c=c)
    for method in ("sf", "cb", "rmst"):
        assert_allclose(getattr(actual, method)(x), getattr(expected, method)(x), atol=1e-9)
    assert "Turnbull" in repr(actual)


def test_step_limit_applies_to_bounds_only():
    model = Turnbull.fit(np.arange(1, 2502))
    assert_allclose(model.sf(1), 2500 / 2501)
    with pytest.raises(ValueError, match="limit for bounds is 2,000"):
        model.cb(1)
