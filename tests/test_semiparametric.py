"""Lin-Ying, Buckley-James and proportional odds, through the public API."""

import json
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import survbook
from survbook import AdditiveHazards, BuckleyJames, ProportionalOdds
from survbook import from_dict as restore
from survbook.datasets import load_rossi, load_veteran

parametrize_all = pytest.mark.parametrize(
    "fitter", [AdditiveHazards, BuckleyJames, ProportionalOdds], ids=repr
)
parametrize_truncated = pytest.mark.parametrize(
    "fitter", [AdditiveHazards, ProportionalOdds], ids=repr
)
parametrize_multiplicative = pytest.mark.parametrize(
    "fitter", [BuckleyJames, ProportionalOdds], ids=repr
)

X = np.array([2.0, 3, 3, 5, 6, 8, 9, 11, 12, 15])
C = 1 - np.array([1, 1, 1, 0, 1, 1, 0, 1, 1, 0])
Z = np.array([1.0, 0, 1, 1, 0, 1, 0, 0, 1, 0])
ENTRY = np.array([0.0, 0, 0, 1, 4, 5, 2, 7, 9, 10])
TIMES = np.array([1, 2.5, 4.2, 7.1])


def test_lin_ying_matches_r():
    model = AdditiveHazards.fit_from_df(
        load_rossi(),
        "week",
        formula="fin + age + race + wexp + mar + paro + prio",
        event_col="arrest",
    )
    assert_allclose(model.beta[[0, 6]], [-0.00218952802174, 0.000690302760358])
    assert_allclose(model.se[[0, 6]], [0.00111679107063, 0.000284007560783])


@parametrize_all
def test_origin_units_and_order_do_not_matter(fitter):
    model = fitter.fit(X, Z, C)
    for scale in (1e9, 1e-6):
        transformed = fitter.fit(X[::-1] * scale, (Z[::-1] + 20000) * 1000, C[::-1])
        per_time = scale if fitter is AdditiveHazards else 1
        assert_allclose(transformed.beta * 1000 * per_time, model.beta, rtol=1e-6)
        assert_allclose(transformed.sf(TIMES * scale, 20001000), model.sf(TIMES, 1), rtol=1e-6)


@parametrize_all
def test_counts_are_repeated_rows(fitter):
    n = np.arange(10) % 3 + 1
    counted, repeated = fitter.fit(X, Z, C, n), fitter.fit(X.repeat(n), Z.repeat(n), C.repeat(n))
    assert_allclose(counted.beta, repeated.beta, rtol=1e-6)
    assert_allclose(counted.sf(TIMES, 1), repeated.sf(TIMES, 1), rtol=1e-6)
    if fitter is not BuckleyJames:
        assert_allclose(counted.cb(TIMES, 1), repeated.cb(TIMES, 1), rtol=1e-6)


@parametrize_all
def test_collinear_and_constant_columns_are_aliased(fitter):
    with pytest.warns(survbook.AliasWarning) as caught:
        model = fitter.fit(X, np.column_stack([Z, 1 - Z, np.full(10, 0.1)]), C)
    reduced = fitter.fit(X, Z, C)
    assert len(caught) == 1 and model.aliased.tolist() == [1, 2]
    assert_allclose(model.beta, [reduced.beta[0], np.nan, np.nan])
    assert_allclose(model.sf(TIMES, [1, 0, 0.1]), reduced.sf(TIMES, 1))


@parametrize_multiplicative
def test_a_level_without_events_has_no_finite_estimate(fitter):
    table = load_veteran().assign(event_free=lambda t: (t.status == 0) & (t.index % 2 == 1))
    with pytest.warns(survbook.InfiniteEstimateWarning, match="event_free") as caught:
        model = fitter.fit_from_df(table, "time", ["karno", "event_free"], event_col="status")
    subset_model = fitter.fit_from_df(table[~table.event_free], "time", "karno", event_col="status")
    assert len(caught) == 1 and model.infinite.tolist() == [1] and np.isnan(model.se[1])
    assert model.beta[1] == (np.inf if fitter is ProportionalOdds else -np.inf)
    assert_allclose(model.beta[0], subset_model.beta[0], rtol=5e-3)


@parametrize_all
def test_a_row_censored_at_zero_changes_nothing(fitter):
    extended = fitter.fit(np.append(X, 0), np.append(Z, 1), np.append(C, 1))
    assert_allclose(extended.sf(TIMES, 1), fitter.fit(X, Z, C).sf(TIMES, 1))


@parametrize_all
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"c": np.where(X == 5, -1, C)}, "left-censored"),
        ({"c": np.ones(10)}, "at least one event"),
        ({"strata": Z}, "CoxPH takes strata"),
        ({"x": X - 3}, "negative"),
        ({"Z": Z * 1e200}, "Rescale"),
    ],
)
def test_invalid_data_raise(fitter, change, message):
    with pytest.raises(ValueError, match=message):
        fitter.fit(**{"x": X, "Z": Z, "c": C} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tl": ENTRY}, "entry times"),
        ({"x": X - 2}, "time 0"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_buckley_james_rejects_invalid_input(change, message):
    with pytest.raises(ValueError, match=message):
        BuckleyJames.fit(**{"x": X, "Z": Z, "c": C} | change)


@parametrize_truncated
def test_splitting_a_subject_changes_nothing(fitter):
    cut = (ENTRY + 2 * X) / 3
    split = fitter.fit_tvc(
        np.tile(np.arange(10), 2),
        np.append(ENTRY, cut),
        np.append(cut, X),
        np.append(np.ones(10), C),
        np.tile(Z, 2),
    )
    unsplit = fitter.fit(X, Z, C, tl=ENTRY)
    assert_allclose([split.beta, split.se], [unsplit.beta, unsplit.se], rtol=1e-6)
    assert_allclose(split.cb(TIMES, 1), unsplit.cb(TIMES, 1), rtol=1e-6)


def test_lin_ying_is_constant_while_risk_set_is_empty():
    model = AdditiveHazards.fit(
        np.append(X, X + 20), np.tile(Z, 2), np.tile(C, 2), tl=np.repeat([0, 20], 10)
    )
    single_period = AdditiveHazards.fit(X, Z, C)
    assert_allclose(model.beta, single_period.beta)
    assert_allclose(model.Hf([15, 18, 20, 35], 1), single_period.Hf(15, 1) * np.array([1, 1, 1, 2]))


@parametrize_all
def test_all_prediction_methods_are_consistent(fitter):
    model = fitter.fit_from_df(
        load_veteran(), "time", formula="karno + celltype", event_col="status"
    )
    new = pd.DataFrame({"karno": [50, np.nan, 70], "celltype": ["adeno", "large", "large"]})
    for predict in (model.sf, model.ff, model.Hf, model.hf, model.df, model.rmst):
        grid = predict([30, 60, 90], new, given=10, grid=True)
        assert_array_equal(np.isnan(grid).any(axis=1), [False, True, False])
        assert_allclose(predict([30, 60, 90], new, given=10), grid.diagonal())
    new = new.dropna()
    assert_allclose(model.sf(60, new, given=20), model.sf(60, new) / model.sf(20, new))
    for (lower, upper), estimate in [
        (model.cb(60, new, given=20).T, model.sf(60, new, given=20)),
        (model.qf_cb(0.4, new).T, model.qf(0.4, new)),
    ]:
        assert (lower < estimate).all() and (estimate < upper).all()
    assert model.concordance() > 0.7
    assert model.term_tests().df.tolist() == [1, 3]
    assert_allclose(model.param_cb("karno"), model.summary().loc["karno"].iloc[3:5])
    assert "karno" in repr(model) and "karno" in model._repr_html_()
    assert len(model.plot(new, ax=Figure().subplots()).lines) == 2
    assert_array_equal(pickle.loads(pickle.dumps(model)).sf(60, new), model.sf(60, new))


@parametrize_all
def test_curve_is_constant_after_follow_up(fitter):
    model = fitter.fit_from_df(load_rossi(), "week", "fin", event_col="arrest")
    with pytest.warns(survbook.ExtrapolationWarning, match="ends at 52"):
        late = model.sf([1e6, np.inf], 0)
    assert_allclose(late, model.sf(52, 0))


def test_bootstrap_is_lazy_and_reproducible():
    model = BuckleyJames.fit_from_df(load_veteran(), "time", "karno", event_col="status")
    without_data = replace(model, data=None)
    assert "karno" in repr(without_data) and "karno" in without_data._repr_html_()
    with pytest.raises(ValueError, match="training data"):
        without_data.summary()
    first = model.bootstrap_ci(n_boot=20, random_state=3)
    assert_array_equal(first, model.bootstrap_ci(n_boot=20, random_state=3, n_jobs=1))
    assert not np.array_equal(first, model.bootstrap_ci(n_boot=20, random_state=4))


def test_resamples_without_an_estimate_are_reported():
    model = BuckleyJames.fit(X, Z, C)
    with pytest.warns(survbook.ConvergenceWarning, match="resamples have no finite estimate"):
        assert model.se[0] > 0


def test_buckley_james_warns_if_not_converged():
    with pytest.warns(survbook.ConvergenceWarning, match="max_iter"):
        model = BuckleyJames.fit(X, Z, C, max_iter=1)
    assert not model.converged and model.n_iter == 1


@parametrize_truncated
def test_bands_cover_the_truth(fitter):
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(150):
        z, E = rng.random(200), rng.exponential(size=200)
        additive = fitter is AdditiveHazards
        life = E / (1 + z) if additive else np.expm1(E) * np.exp(z)
        lower, upper = fitter.fit(np.minimum(life, 2), z, c=life > 2).cb(0.7, 0.9)
        covered_count += (
            lower < (np.exp(-1.9 * 0.7) if additive else 1 / (1 + 0.7 / np.exp(0.9))) < upper
        )
    assert 0.9 < covered_count / 150 < 0.995


row = st.tuples(
    st.integers(1, 6), st.integers(0, 1), st.integers(-2, 2), st.integers(0, 1), st.integers(0, 5)
)


@parametrize_all
@settings(derandomize=True, deadline=None, max_examples=60)
@given(rows=st.lists(row, min_size=1, max_size=9), late=st.booleans())
def test_any_small_table_gives_a_survival_curve(fitter, rows, late):
    x, c, *columns, entry = np.array(rows, float).T
    c[0], t = 0, np.arange(-1, 8, 0.125)
    truncation = {"tl": np.minimum(entry, x - 1)} if late and fitter is not BuckleyJames else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", survbook.SurvbookWarning)
        model = fitter.fit(x, np.column_stack(columns), c=c, **truncation)
        S, rate = model.sf(t, [1, 0]), model.hf(t, [1, 0])
        median, area = model.qf(0.5, [1, 0]), model.rmst(7, [1, 0])
    assert S[0] == 1 and S[-1] >= 0 and (np.diff(S) <= 1e-14).all() and (rate >= -1e-12).all()
    assert (S[t >= median] <= 0.5 + 1e-9).all() and (S[t < median * (1 - 1e-9)] >= 0.5 - 1e-9).all()
    assert S[9:65].sum() / 8 - 1e-9 <= area <= S[8:64].sum() / 8 + 1e-9


@pytest.mark.parametrize("rows", [10, 5000])
def test_a_covariate_that_orders_the_times_has_no_finite_odds_ratio(rows):
    x = np.arange(1.0, rows + 1)
    with pytest.warns(survbook.InfiniteEstimateWarning):
        assert ProportionalOdds.fit(x, x).beta[0] == np.inf


@parametrize_all
def test_a_saved_model_predicts_without_its_data(fitter):
    model = fitter.fit_from_df(load_veteran(), "time", ["karno", "age"], event_col="status")
    restored = restore(json.loads(json.dumps(model.to_dict(), allow_nan=False)))
    assert restored.data is None and repr(restored) == repr(model)
    pd.testing.assert_frame_equal(restored.summary(), model.summary())
    for name in ("sf", "hf", "rmst"):
        assert_array_equal(*(getattr(m, name)([30, 90], [60, 55]) for m in (restored, model)))
    if fitter is BuckleyJames:
        assert_array_equal(restored.bootstrap_ci(), model.bootstrap_ci())
        with pytest.raises(ValueError, match="include_data"):
            restored.cb(30, [60, 55])
    else:
        expected = model.cb([30, 90], [60, 55])
        assert (abs(restored.cb([30, 90], [60, 55]) - expected) < 0.02 * np.diff(expected)).all()


def test_a_saved_buckley_james_model_raises_on_cb():
    model = BuckleyJames.fit(X, Z, C)
    with pytest.raises(ValueError, match=r"resampling the rows.*include_data=True"):
        survbook.from_dict(model.to_dict()).cb(5, 1)


def test_a_saved_lin_ying_model_follows_a_path_across_a_gap_in_follow_up():
    x, entry, z = [1, 3, 4, 7, 8, 9], [0, 0, 0, 6, 6, 6], [1, 0, 1, 1, 0, 0]
    model = survbook.from_dict(AdditiveHazards.fit(x, z, tl=entry).to_dict())
    times = [0.5, 2, 5, 6.5, 9]
    # Nobody is at risk from 4 to 6, so what the path does then cannot matter.
    path = survbook.StepSchedule.from_changepoints([0, 4.5, 5.5], [1, 50, 1])
    assert_allclose(model.cb_tvc(times, path), model.cb(times, 1), atol=1e-12)
    assert_allclose(model.sf_tvc(times, path), model.sf(times, 1))
