"""The proportional odds intervals agree with those from dense covariance matrices."""

import numpy as np
from numpy.testing import assert_allclose

from survbook import ProportionalOdds, StepSchedule
from survbook.datasets import load_heart


def test_intervals_match_inverse_of_full_information():
    heart = load_heart()
    fit = ProportionalOdds.fit_tvc_from_df(
        heart, "id", "start", "stop", Z_cols="age", event_col="event"
    )
    age, event = heart.age.to_numpy(), heart.event.to_numpy()
    mle = np.append(fit.beta, np.diff(np.expm1(fit.H0), prepend=0))
    d = heart.groupby("stop").event.sum()[fit.x].to_numpy()

    def compute_hazard_gradient(params, t, z):
        """Return the gradient of log(1 + O(t) exp(-beta z)) in beta and the jumps, by row."""
        is_earlier, multiplier = t[:, None] >= fit.x, np.exp(-params[0] * z)
        odds = is_earlier @ params[1:] * multiplier
        return np.column_stack([-z * odds, is_earlier * multiplier[:, None]]) / (1 + odds[:, None])

    def compute_score(params):
        exits = compute_hazard_gradient(params, heart.stop.to_numpy(), age)
        entries = compute_hazard_gradient(params, heart.start.to_numpy(), age)
        return np.append(-event @ age, d / params[1:]) - (1 + event) @ exits + entries.sum(axis=0)

    differences = [compute_score(mle - h) - compute_score(mle + h) for h in 1e-6 * np.eye(len(mle))]
    covariance = np.linalg.inv(np.array(differences) / 2e-6)
    for given in [0, 30]:
        g = np.subtract(*compute_hazard_gradient(mle, np.array([300, given]), np.full(2, 10.0)))
        H = fit.Hf(300, 10, given=given)
        expected = H * np.exp(np.array([-1, 1]) * 1.959964 * np.sqrt(g @ covariance @ g) / H)
        assert_allclose(fit.cb(300, 10, on="Hf", given=given), expected, rtol=1e-6)
    assert_allclose(compute_score(mle), 0, atol=1e-6)
    assert_allclose(fit.se, covariance[0, 0] ** 0.5, rtol=1e-6)


def test_path_intervals_match_delta_method():
    fit = ProportionalOdds.fit_tvc_from_df(
        load_heart(), "id", "start", "stop", Z_cols=["age", "transplant"], event_col="event"
    )
    waiting, transplanted = [0, 0], [0, 1]
    path = StepSchedule.from_changepoints([0, 50], [waiting, transplanted])
    # Form the whole of Sigma, and differentiate the sum of the increments numerically.
    baseline = fit._baseline
    u, k = baseline.log_odds, np.arange(len(baseline.variance))
    later, earlier = np.maximum.outer(k, k), np.minimum.outer(k, k)
    Sigma = (
        np.exp(baseline.log_decay[later] - baseline.log_decay[earlier]) * baseline.variance[later]
    )
    z = np.where(fit.x[:, None] <= 50, waiting, transplanted) - baseline.covariate_center

    def sum_increments(start, u, beta):
        increments = np.log1p(np.exp(u[1:] - z @ beta)) - np.log1p(np.exp(u[:-1] - z @ beta))
        return increments[(fit.x > start) & (fit.x <= 365)].sum()

    intervals = fit.cb_tvc(365, path, on="Hf", given=[0, 20, 100])
    for start, actual in zip([0, 20, 100], intervals, strict=True):
        H = sum_increments(start, u, fit.beta)
        by_u = np.array([sum_increments(start, u + h, fit.beta) - H for h in 1e-7 * np.eye(len(u))])
        by_beta = np.array([sum_increments(start, u, fit.beta + h) - H for h in 1e-7 * np.eye(2)])
        g = by_beta + by_u @ baseline.jacobian
        se = np.sqrt(by_u @ Sigma @ by_u + g @ fit.covariance() @ g) / 1e-7
        assert_allclose(actual, H * np.exp(np.array([-1, 1]) * 1.959964 * se / H), rtol=1e-5)
    assert_allclose(fit.cb_tvc(365, StepSchedule.constant(waiting)), fit.cb(365, waiting))
