"""Factors and stateful transforms in Cox model formulas, on the veterans' lung cancer trial."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from survbook import AliasWarning, CoxPH
from survbook.data.splines import ns
from survbook.datasets import load_veteran

VETERANS = load_veteran()
NEW_ROWS = pd.DataFrame({"karno": [30, 90], "celltype": ["large", "adeno"]})


def fit_formula(formula, table=VETERANS):
    return CoxPH.fit_from_df(table, "time", event_col="status", formula=formula)


@pytest.fixture(scope="module")
def model():
    return fit_formula("karno + celltype")


def test_scale_reuses_training_moments_in_predictions(model):
    scaled = fit_formula("scale(karno) + celltype")
    assert_allclose(scaled.beta[0], model.beta[0] * VETERANS.karno.std())
    assert_allclose(scaled.sf(100, NEW_ROWS), model.sf(100, NEW_ROWS))


def test_numeric_column_with_stray_text_raises():
    mistyped = VETERANS.assign(age=VETERANS.age.astype(str).replace("69", "n/a"))
    with pytest.raises(ValueError, match="column 'age' is text.*'n/a'"):
        fit_formula("age", mistyped)


def test_missing_level_predicts_nan(model):
    survival = model.sf(100, NEW_ROWS.assign(celltype=[None, "large"]))
    assert np.isnan(survival).tolist() == [True, False]


def test_empty_level_is_aliased_and_prediction_raises(model):
    levels = [*sorted(VETERANS.celltype.unique()), "oat"]
    with pytest.warns(AliasWarning, match="no rows.*'oat'"):
        declared = fit_formula(f"karno + C(celltype, levels={levels})")
    assert_allclose(declared.beta, [*model.beta, np.nan])
    for fitted in [model, declared]:
        with pytest.raises(ValueError, match="celltype.*'oat'"):
            fitted.sf(100, {"karno": 60, "celltype": "oat"})


def test_full_indicator_coding_aliases_last_level(model):
    with pytest.warns(AliasWarning, match="squamous"):
        assert_allclose(fit_formula("0 + celltype + karno").loglik, model.loglik)


def test_linear_term_aliases_last_spline_column():
    with pytest.warns(AliasWarning, match=r"ns\(age, df=4\)\[4\]"):
        fit_formula("age + ns(age, df=4)")


def test_tied_knots_raise():
    with pytest.raises(ValueError, match="Lower df"):
        ns([0, 0, 0, 0, 0, 0, 1, 2], df=4)
