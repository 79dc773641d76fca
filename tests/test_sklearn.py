"""The scikit-learn estimator: column order, parameters, and the scope of its formula."""

import math
import pickle

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import survbook as sb
from survbook.datasets import load_veteran
from survbook.metrics import cross_validate
from survbook.sklearn import SurvivalRegressor, structured_y

VETERAN = load_veteran()
X = VETERAN[["trt", "age", "karno", "celltype"]]
y = structured_y(VETERAN.time, event=VETERAN.status)
CLIPPED = X.assign(clipped=np.minimum(X.karno, 60))


def fit_directly(table, **options):
    outcome = {"time": VETERAN.time, "status": VETERAN.status}
    return sb.CoxPH.fit_from_df(table.assign(**outcome), "time", event_col="status", **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"Z_cols": ["karno", "trt", "age"]},
        {"formula": "log(karno) + celltype + age + trt"},
        {"strata_col": "trt"},
    ],
)
def test_array_has_the_column_order_of_the_training_table(options):
    estimator = SurvivalRegressor(**options).fit(X, y)
    for array in [X.to_numpy(), X.to_numpy().tolist()]:
        with pytest.warns(UserWarning, match="valid feature names"):
            assert_allclose(estimator.predict(array), estimator.predict(X))
            assert estimator.score(array, y) == estimator.score(X, y)
            survival = estimator.predict_survival_function(array, [100])
        assert_allclose(survival, estimator.predict_survival_function(X, [100]))


@pytest.mark.parametrize("options", [{}, {"penalty": 0.1}])
def test_attribute_is_a_parameter(options):
    expected = fit_directly(X, Z_cols=list(X), penalty=10, l1_ratio=0).beta
    estimator = SurvivalRegressor(l1_ratio=0, **options)
    estimator.penalty = 10
    assert estimator.get_params() == {"fitter": sb.CoxPH, "l1_ratio": 0, "penalty": 10}
    for variant in [estimator, clone(estimator), pickle.loads(pickle.dumps(estimator))]:
        assert_allclose(variant.fit(X, y).model_.beta, expected)
    search = GridSearchCV(estimator, {"tie_method": ["efron"]}).fit(X, y)
    assert_allclose(search.best_estimator_.model_.beta, expected)
    assert estimator.set_params(penalty=3).penalty == 3


def test_mistyped_parameter_is_refused():
    estimator = SurvivalRegressor()
    estimator.penalti = 1
    with pytest.raises(ValueError, match="Did you mean 'penalty'"):
        estimator.fit(X, y)
    with pytest.raises(ValueError, match="'score' is not an option"):
        estimator.set_params(score=1)


def make_estimator(limit):
    return SurvivalRegressor(formula="np.minimum(karno, limit)")


def test_formula_uses_the_scope_where_it_was_set():
    limit = 90  # noqa: F841 (must not be used)
    pipeline = pickle.loads(pickle.dumps(make_pipeline(make_estimator(60)))).fit(X, y)
    assert_allclose(pipeline[-1].model_.beta, fit_directly(CLIPPED, formula="clipped").beta)


def test_formula_uses_the_value_at_the_fit():
    limit = 90
    estimator = SurvivalRegressor(formula="np.minimum(karno, limit)")
    limit = 60  # noqa: F841 (the formula uses it)
    assert_allclose(estimator.fit(X, y).model_.beta, fit_directly(CLIPPED, formula="clipped").beta)


def test_formula_does_not_see_scikit_learn_variables():
    with pytest.raises(ValueError, match="Unknown column 'verbose'"):
        cross_val_score(SurvivalRegressor(formula="I(age + verbose)"), X, y, error_score="raise")


def test_pickle_holds_only_the_variables_of_the_formula():
    limit, unrelated, karno = 60, "private text", "private value"  # noqa: F841
    pickled = pickle.dumps(SurvivalRegressor(formula="np.minimum(karno, limit)").fit(X, y))
    assert b"private" not in pickled


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky"])
def test_formula_variables_reach_workers(backend):
    def clip(values):
        return np.minimum(values, 60)

    verbose = 60 / math.pi  # noqa: F841 (scikit-learn's frames have this name too)
    formulas = ["clip(karno)", "np.minimum(karno, verbose * math.pi)"]
    options = {"cv": 2, "error_score": "raise"}
    expected = cross_val_score(SurvivalRegressor(formula="clipped"), CLIPPED, y, **options)
    with parallel_config(backend, n_jobs=2):
        for formula in formulas:
            pipeline = make_pipeline(SurvivalRegressor(formula=formula))
            assert_allclose(cross_val_score(pipeline, X, y, **options), expected)
        grid = {"survivalregressor__formula": formulas}
        search = GridSearchCV(make_pipeline(SurvivalRegressor()), grid, **options).fit(X, y)
        assert_allclose(search.cv_results_["mean_test_score"], expected.mean())
        assert_allclose(cross_val_score(search, X, y, **options), expected)
        call = {"x_col": "time", "event_col": "status", "random_state": 0}
        table = VETERAN.assign(clipped=CLIPPED.clipped)
        scores = cross_validate(sb.CoxPH, table, formula=formulas[1], n_jobs=2, **call)
    assert_allclose(scores, cross_validate(sb.CoxPH, table, formula="clipped", **call))


def test_score_allows_for_competing_events():
    table = X[["age", "karno"]].assign(cause=VETERAN.status * VETERAN.trt)
    estimator = SurvivalRegressor(sb.FineGray, cause_col="cause", cause=1).fit(table, y)
    assert estimator.score(table, y) == estimator.model_.concordance()


def test_structured_y_takes_censored_values():
    status = ["dead", "alive", "lost"]
    y = structured_y([1, 2, 3], event=status, event_value="dead", censored_value=["alive", "lost"])
    assert y["event"].tolist() == [True, False, False]
