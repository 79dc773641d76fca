"""Every function that takes n_jobs gives the same result on every joblib backend."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from survbook import BuckleyJames, CoxPH, FineGray, RandomSurvivalForest
from survbook.datasets import load_veteran
from survbook.metrics import bootstrap_optimism, cross_validate

VETERAN = load_veteran().assign(cause=lambda table: table.status * (1 + table.index % 2))
COLUMNS = {"x_col": "time", "event_col": "status", "formula": "karno + celltype"}


def predict_forest(kind, n_jobs):
    forest = RandomSurvivalForest.fit_from_df(
        VETERAN, n_trees=30, kind=kind, random_state=0, n_jobs=n_jobs, **COLUMNS
    )
    return forest.sf([30, 90], VETERAN, grid=True)


def cross_validate_lambda(n_jobs):
    metrics = {"mean": lambda model, data: float(np.mean(data.Z @ model.beta))}
    return cross_validate(CoxPH, VETERAN, metrics=metrics, random_state=0, n_jobs=n_jobs, **COLUMNS)


def cross_validate_forest(n_jobs):
    return cross_validate(
        RandomSurvivalForest, VETERAN, folds=2, n_trees=30, random_state=0, n_jobs=n_jobs, **COLUMNS
    )


def bootstrap_fine_gray(n_jobs):
    arrays = {"x": VETERAN.time, "Z": VETERAN.karno, "causes": VETERAN.cause, "cause": 1}
    return bootstrap_optimism(FineGray, n_boot=4, times=90, random_state=0, n_jobs=n_jobs, **arrays)


def bootstrap_buckley_james(n_jobs):
    model = BuckleyJames.fit(VETERAN.time, VETERAN.karno, event=VETERAN.status)
    return model.bootstrap_ci(n_boot=40, random_state=0, n_jobs=n_jobs)


@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "threading", "sequential"])
@pytest.mark.parametrize(
    "compute_result",
    [
        pytest.param(lambda n_jobs: predict_forest("weibull", n_jobs), id="weibull_forest"),
        pytest.param(lambda n_jobs: predict_forest("non-parametric", n_jobs), id="step_forest"),
        cross_validate_lambda,
        cross_validate_forest,
        bootstrap_fine_gray,
        bootstrap_buckley_james,
    ],
)
def test_backend_matches_sequential_result(compute_result, backend):
    expected = compute_result(1)
    with joblib.parallel_config(backend=backend):
        assert_array_equal(compute_result(2), expected)
