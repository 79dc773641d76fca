"""Robust variances, against R and against numerical derivatives in each cluster's weight."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

import survbook as sb
from survbook.datasets import load_veteran

TIMES, COVARIATES, CRITICAL_VALUE = [3.0, 5.0, 8.0], ["dose", "age"], ndtri(0.975)
PROFILE = {"dose": 1.0, "age": 0.5, "site": 1, "shift": 0.2}
SCHEDULE = sb.StepSchedule.from_changepoints([0, 4], {"dose": [0, 1], "age": [0.5, -1]})


def simulate_table(row_count=90):
    rng, row = np.random.default_rng(1), np.arange(row_count)
    time = np.ceil(rng.exponential(7, row_count))
    return pd.DataFrame(
        {
            "time": time,
            "entry": np.floor(time * rng.random(row_count)) * (row % 3 == 0),
            "event": rng.random(row_count) < 0.8,
            "dose": rng.integers(2, size=row_count) * 1.0,
            "age": rng.normal(size=row_count),
            "site": row % 2,
            "shift": rng.random(row_count),
            "weight": rng.uniform(0.3, 3, row_count),
            "count": 1 + (row % 4 == 0),
            "clinic": rng.integers(12, size=row_count),
        }
    )


TABLE = simulate_table()


def fit_cox(table=TABLE, **options):
    columns = {"event_col": "event", "tl_col": "entry", "strata_col": "site", "offset_col": "shift"}
    return sb.CoxPH.fit_from_df(table, "time", COVARIATES, **columns, **options)


def compute_jackknife_se(estimate, groups, step=1e-5):
    """Return the root sum of squares of the derivatives of `estimate(multiplier)` by group."""
    differences = [
        estimate(1 + step * (groups == group)) - estimate(1 - step * (groups == group))
        for group in np.unique(groups)
    ]
    return np.linalg.norm(differences, axis=0) / (2 * step)


def get_half_width(bounds):
    return np.ptp(bounds, axis=-1).ravel() / (2 * CRITICAL_VALUE)


@pytest.mark.parametrize("tie_method", ["efron", "breslow"])
@pytest.mark.parametrize("cluster_col", ["clinic", None])
def test_every_band_is_the_infinitesimal_jackknife(tie_method, cluster_col):
    table = TABLE if cluster_col else TABLE[:40]
    options = {"weights_col": "weight", "tie_method": tie_method}
    row_options, given = {"stratum": 1, "offset": 0.2}, np.array([0, 2, 3, 2])
    treated, untreated = table.assign(dose=1), table.assign(dose=0)

    def estimate(multiplier):
        model = fit_cox(table.assign(weight=table.weight * multiplier), robust=False, **options)
        curves = [model.sf(TIMES, rows, grid=True).mean(axis=0) for rows in (treated, untreated)]
        hazards = [
            model.Hf(TIMES, PROFILE),
            model.Hf(8, table[:4], given=given),
            model.Hf_tvc(TIMES, SCHEDULE, **row_options),
            model.Hf_tvc(8, SCHEDULE, given=3, **row_options),
            -np.log(curves[0]),
        ]
        return np.r_[np.log(np.hstack(hazards)), curves[0] - curves[1], model.beta]

    model = fit_cox(table, cluster_col=cluster_col, **options)
    hazard_bounds = [
        model.cb(TIMES, PROFILE, on="Hf"),
        model.cb(8, table[:4], on="Hf", given=given),
        model.cb_tvc(TIMES, SCHEDULE, on="Hf", **row_options),
        model.cb_tvc(8, SCHEDULE, on="Hf", given=3, **row_options),
        -np.log(model.standardised_sf(TIMES, treated)[["lower", "upper"]]),
    ]
    difference = model.standardised_difference(TIMES, treated, untreated).to_numpy()[:, 1:]
    actual = np.r_[get_half_width(np.r_[np.log(np.vstack(hazard_bounds)), difference]), model.se]
    groups = table.clinic if cluster_col else table.index
    assert_allclose(actual, compute_jackknife_se(estimate, groups), rtol=1e-4)


def fit_veterans(**options):
    table = load_veteran()
    table = table.assign(
        w=0.5 + np.arange(137) % 4 / 3,
        entry=np.minimum(table.diagtime, table.time - 1),
        known=table.age / 100,
        id=table.diagtime % 20,
    )
    return sb.CoxPH.fit_from_df(table, "time", event_col="status", weights_col="w", **options)


def test_standard_errors_and_score_test_match_r():
    # coxph(Surv(entry, time, status) ~ karno + trt + strata(celltype) + offset(known), weights = w)
    columns = {"tl_col": "entry", "strata_col": "celltype", "offset_col": "known"}
    model = fit_veterans(formula="karno + trt", **columns)
    assert_allclose(model.se, [0.005823111360, 0.189873394606], rtol=1e-6)
    assert_allclose(model.summary(robust=False)["se(coef)"], [0.005690355, 0.20508038], rtol=1e-6)
    assert model.tests().index.tolist() == ["wald", "score"]
    # R's rscore drops the offset, so this is from residuals(type = "score") with iter.max = 0.
    assert_allclose(model.tests().statistic, [35.042055, 27.5631331], rtol=1e-6)

    model = fit_veterans(formula="karno + trt", cluster_col="id", **columns)  # cluster = id
    assert_allclose(model.se, [0.006515279409, 0.187910673795], rtol=1e-6)

    del columns["offset_col"]
    for cluster_col, rscore in [(None, 29.680457793), ("id", 10.334065627)]:
        model = fit_veterans(formula="karno + trt", cluster_col=cluster_col, **columns)
        assert_allclose(model.tests().statistic["score"], rscore, rtol=1e-6)


def test_band_without_covariates_matches_r():
    # survfit(Surv(time, status) ~ 1, weights = w, cluster = id, stype = 2, ctype = 1)$std.chaz
    model, times = fit_veterans(cluster_col="id", tie_method="breslow"), [30, 100, 300]
    se = model.Hf(times) * get_half_width(np.log(model.cb(times, on="Hf")))
    assert_allclose(se, [0.05593572993, 0.11233682150, 0.19102886385], rtol=1e-6)


def test_ph_test_is_the_robust_score_test_of_the_enlarged_model():
    model = fit_cox(weights_col="weight", cluster_col="clinic")
    rows = TABLE.merge(pd.DataFrame({"stop": np.arange(1, TABLE.time.max() + 1)}), how="cross")
    rows = rows[(rows.entry < rows.stop) & (rows.stop <= rows.time)]
    Z = rows[COVARIATES].to_numpy()

    def differentiate(multiplier):
        enlarged = sb.CoxPH.fit(
            rows.stop,
            np.c_[Z, Z * np.log(rows[["stop"]].to_numpy())],
            event=rows.event & (rows.stop == rows.time),
            tl=rows.stop - 1,
            strata=rows.site,
            offset=rows["shift"],
            weights=rows.weight * multiplier,
        )
        return enlarged.jac(np.r_[model.beta, 0, 0])

    score, information = differentiate(1)
    parts = [differentiate(1 + 1e-6 * (rows.clinic == k))[0] - score for k in range(12)]
    projection = np.r_[-np.linalg.solve(information[:2, :2], information[:2, 2:]), np.eye(2)]
    adjusted = np.array(parts) @ projection / 1e-6
    variance, trend = adjusted.T @ adjusted, score[2:]
    expected = [*trend**2 / variance.diagonal(), trend @ np.linalg.solve(variance, trend)]
    assert_allclose(model.check_ph("log").statistic, expected, rtol=1e-4)


def collect_inference(model):
    results = [model.se, model.tests().p, model.check_ph("log").p, model.qf_cb(0.5, PROFILE)]
    results += [model.cb(TIMES, PROFILE, given=2), model.hazard_ratio([1, 1], [0, 0])]
    return np.concatenate([np.ravel(result) for result in results])


def collect_plot_bands(model):
    figure, axes = plt.subplots(2)
    model.plot_schoenfeld("age", "log", ax=axes[0])
    model.plot_martingale("age", ax=axes[1])
    bands = [ax.collections[-1].get_paths()[0].vertices for ax in axes]
    plt.close(figure)
    return bands


def test_duplicated_rows_and_rescaled_weights_add_no_precision():
    options = {"cluster_col": "clinic", "tie_method": "breslow", "weights_col": "weight"}
    original = fit_cox(**options)
    for table in [pd.concat([TABLE] * 4), TABLE.assign(weight=37.5 * TABLE.weight)]:
        model = fit_cox(table, **options)
        assert_allclose(collect_inference(model), collect_inference(original), rtol=1e-6)
        assert_allclose(collect_plot_bands(model), collect_plot_bands(original), atol=1e-6)


@pytest.mark.parametrize("cluster_col", ["clinic", None])
def test_counts_equal_repeated_rows(cluster_col):
    options = {"weights_col": "weight", "cluster_col": cluster_col}
    counted = fit_cox(n_col="count", **options)
    repeated = fit_cox(TABLE.loc[TABLE.index.repeat(TABLE["count"])], **options)
    assert_allclose(collect_inference(counted), collect_inference(repeated), rtol=1e-6)


def test_start_stop_rows_are_clustered_by_subject():
    table = TABLE.assign(id=TABLE.index, entry=0.0)
    first = table.assign(time=table.time / 3, event=False)
    rows = pd.concat([first, table.assign(entry=first.time)], ignore_index=True)
    options = {"Z_cols": COVARIATES, "event_col": "event", "weights_col": "weight"}
    split = sb.CoxPH.fit_tvc_from_df(rows, "id", "entry", "time", **options)
    whole = sb.CoxPH.fit_from_df(table, "time", **options)
    assert_allclose(collect_inference(split), collect_inference(whole), rtol=1e-6)


def test_outlier_and_distant_origin_leave_the_band_unchanged():
    outlier = TABLE[TABLE.site == 1][:1].assign(time=0.5, entry=0, event=True, age=-999, clinic=0)
    table = TABLE.assign(age=TABLE.age + np.log(TABLE.time))
    model = fit_cox(table, cluster_col="clinic")
    extended = fit_cox(pd.concat([table, outlier]), cluster_col="clinic")
    shifted = fit_cox(table.assign(age=table.age + 2e4), cluster_col="clinic")
    for site in (0, 1):
        profile = PROFILE | {"site": site}
        expected = model.cb(TIMES, profile)
        assert_allclose(extended.cb(TIMES, profile), expected, rtol=1e-5)
        assert_allclose(shifted.cb(TIMES, profile | {"age": 2e4 + 0.5}), expected, rtol=1e-5)


def test_default_variance_depends_on_the_weights():
    whole, fractional = fit_cox(weights_col="count"), fit_cox(weights_col="weight")
    assert "model-based" in str(whole)
    assert "robust" in str(fractional)
    assert "Weights" in str(fractional)
    assert "12 clusters" in str(fit_cox(cluster_col="clinic"))
    assert_allclose(fit_cox(weights_col="count", robust=True).summary(), whole.summary(robust=True))
    model_based = fit_cox(weights_col="weight", robust=False)
    assert_allclose(model_based.summary(), fractional.summary(robust=False))
    assert fit_cox(weights_col="weight", penalty=0.01, l1_ratio=1).beta.shape == (2,)
    with pytest.raises(ValueError, match="robust=False"):
        fit_cox(cluster_col="clinic", robust=False)
    with pytest.raises(ValueError, match="robust must be"):
        fit_cox(robust="no")


def test_likelihood_inference_is_unsupported():
    model = fit_cox(cluster_col="clinic")
    calls = [model.aic, model.bic, lambda: sb.compare([model, fit_cox()])]
    for call in [*calls, lambda: model.param_cb("dose", method="profile")]:
        with pytest.raises(ValueError, match="robust standard errors"):
            call()


def test_score_tests_need_more_clusters_than_columns():
    model = fit_cox(cluster_col="count")
    assert np.isnan(model.check_ph().statistic["GLOBAL"])
    with pytest.warns(sb.AliasWarning):
        assert model.tests().statistic.isna().all()


def test_saved_model_keeps_robust_bands():
    model = fit_cox(weights_col="weight", cluster_col="clinic")
    assert "sums" not in vars(model._curves.robust)
    for restored in [
        sb.from_dict(model.to_dict(include_data=True)),
        pickle.loads(pickle.dumps(model)),
    ]:
        assert_allclose(collect_inference(restored), collect_inference(model))

    restored = sb.from_dict(model.to_dict())
    expected = model.cb(TIMES, PROFILE)  # pooled over few failures, and so only approximate
    assert (np.abs(restored.cb(TIMES, PROFILE) - expected) < 0.1 * np.diff(expected)).all()
    assert_allclose(restored.tests(), model.tests())
    for call in [
        lambda: restored.cb(8, PROFILE, given=3),
        lambda: restored.cb_tvc(8, SCHEDULE, stratum=1, offset=0),
        lambda: restored.standardised_sf(8, TABLE),
    ]:
        with pytest.raises(ValueError, match="include_data=True"):
            call()


def test_fine_gray_band_is_the_infinitesimal_jackknife():
    # Without censoring, G is constant, so that treating it as known is exact.
    table = TABLE.assign(cause=2 - TABLE.event)
    options = {"Z_cols": COVARIATES, "cause_col": "cause", "cause": 1, "strata_col": "site"}

    def estimate(multiplier):
        counted = table.assign(count=np.round(1e6 * multiplier))
        model = sb.FineGray.fit_from_df(counted, "time", n_col="count", **options)
        return np.log(model.Hf(TIMES, PROFILE))

    model = sb.FineGray.fit_from_df(table, "time", cluster_col="clinic", **options)
    actual = get_half_width(np.log(model.cb(TIMES, PROFILE, on="Hf")))
    assert_allclose(actual, compute_jackknife_se(estimate, table.clinic, 1e-3), rtol=1e-4)


def test_fine_gray_variance_follows_the_censoring_weights():
    table = TABLE.assign(cause=TABLE.event * (1 + TABLE.index % 3 // 2))
    options = {"cause_col": "cause", "cause": 1, "tl_col": "entry", "strata_col": "site"}
    model = sb.FineGray.fit_from_df(table, "time", COVARIATES, cluster_col="clinic", **options)
    robust, strata = model._curves.robust, model._curves.event_times.strata
    influence, index = robust.influence, np.arange(len(strata))
    for k, stratum in enumerate(strata):
        by_cluster = influence.sum_over_times(1.0 * (index <= k) * (strata == stratum))
        assert_allclose(robust.sums.variance[k + 1], by_cluster @ by_cluster)
    restored = sb.from_dict(model.to_dict(include_data=True))
    assert_allclose(restored.cif_cb(TIMES, PROFILE), model.cif_cb(TIMES, PROFILE))
