"""The scores against their definitions, and on awkward input."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from survbook import CoxPH, DroppedRowsWarning, ExtrapolationWarning, KaplanMeier
from survbook.datasets import load_heart, load_lung, load_rossi
from survbook.metrics import (
    auc_td,
    brier_score,
    calibration_curve,
    concordance_index,
    cross_validate,
    integrated_brier_score,
    survival_probability,
    uno_concordance,
)
from survbook.sklearn import structured_y

quick_settings = settings(derandomize=True, deadline=None, max_examples=60, database=None)
# Time, censoring flag, score, count, time under observation and stratum: all heavily tied.
RANGES = [(1, 6), (0, 1), (0, 4), (1, 3), (1, 6), (0, 1)]
tables = st.lists(st.tuples(*[st.integers(*bounds) for bounds in RANGES]), min_size=2, max_size=14)


def compute_concordance_by_pairs(rows, ties):
    concordant = comparable = 0
    for pair in combinations(rows, 2):
        (x, c, r, w, _, stratum), (x2, c2, r2, w2, entry2, stratum2) = sorted(pair)
        if c or stratum != stratum2 or entry2 >= x:
            continue
        if x2 > x or c2:
            concordant, comparable = (
                concordant + w * w2 * ((r > r2) + (r == r2) / 2),
                comparable + w * w2,
            )
        elif ties == "harrell":
            concordant, comparable = (
                concordant + w * w2 * (1 if r == r2 else 0.5),
                comparable + w * w2,
            )
    return concordant / comparable if comparable else None


@quick_settings
@given(tables, st.sampled_from(["therneau", "harrell"]))
def test_concordance_matches_pair_sum(rows, ties):
    x, c, risk, n, span, strata = np.array(rows).T
    rows = np.column_stack([x, c, risk, n / 4, x - span, strata]).tolist()
    assume((expected := compute_concordance_by_pairs(rows, ties)) is not None)
    actual = concordance_index(x, c, risk, ties=ties, weights=n / 4, tl=x - span, strata=strata)
    assert_allclose(actual, expected, atol=1e-12)


@quick_settings
@given(tables)
def test_counts_equal_repeated_rows(rows):
    x, c, risk, n = np.array([*rows, (1, 0, 2, 1, 0, 0), (7, 1, 1, 1, 0, 0)]).T[:4]
    for score in [
        lambda *data, **n: concordance_index(*data, ties="harrell", **n),
        lambda *data, **n: uno_concordance(*data, 5, ties="harrell", **n),
        lambda *data, **n: auc_td(*data, [1, 3, 6], **n)[1],
        lambda *data, **n: brier_score(*data, 3, **n)[1],
    ]:
        repeated = (np.repeat(column, n)[::-1] for column in (x, c, risk / 4))
        assert_allclose(score(x, c, risk / 4, n=n), score(*repeated), atol=1e-12)


@pytest.fixture(scope="module")
def lung():
    table = load_lung().dropna(subset=["ph_ecog"])
    ratio = np.exp(0.5 * table.ph_ecog - 0.5 * table.sex)
    S = np.exp(-np.outer(ratio, [0.3, 0.9, 1.9]))
    return table.time.to_numpy(float), 2 - table.status.to_numpy(), S, np.array([105, 269, 550])


@pytest.mark.parametrize("unit", [1, 0.1, 1e9, 1e-6])
def test_brier_and_auc_match_risk_regression(lung, unit):
    x, c, S, times = lung
    x, times = x * unit, times / (1 / unit)
    assert_allclose(
        brier_score(x, c, S, times)[1], [0.121126267544, 0.229816534256, 0.177992123044]
    )
    assert_allclose(auc_td(x, c, 1 - S, times)[1], [0.645109814774, 0.680283970905, 0.64723837748])
    assert_allclose(integrated_brier_score(x, c, S[:, ::-1], times[::-1]), 0.193425676625)


def test_auc_ranks_each_horizon_separately(lung):
    x, c, S, times = lung
    areas = auc_td(x, c, S * [-1, 1, -1], times)[1]
    assert_allclose(areas, [0.645109814774, 1 - 0.680283970905, 0.64723837748])


def test_training_outcomes_give_the_weights():
    train = {"x_train": [1, 2, 3, 9], "c_train": [1, 0, 0, 1]}  # G is 3/4 from 1, and 0 from 9
    x, c, S = [2, 5, 10, 12], [0, 1, 0, 1], np.full((4, 2), 0.5)
    with pytest.warns(ExtrapolationWarning, match="nan at 11"):
        assert_allclose(brier_score(x, c, S, [6, 11], **train)[1], [0.25, np.nan])
    with pytest.warns(ExtrapolationWarning, match="nan at 11"):
        assert_allclose(auc_td(x, c, [2, 0, 1, 3], [6, 11], **train)[1], [0.5, np.nan])
    with pytest.warns(ExtrapolationWarning):
        assert np.isnan(uno_concordance(x, c, [2, 0, 1, 3], **train))
    assert_allclose(uno_concordance(x, c, [2, 0, 1, 3], 6, **train), 2 / 3)


def test_missing_rows_are_dropped_with_one_warning(lung):
    x, c, S, times = lung
    with_missing, flags = S.copy(), pd.array(c, dtype="Int64")
    with_missing[0, 1], flags[1] = np.nan, pd.NA
    with pytest.warns(DroppedRowsWarning, match="2 rows") as caught:
        actual = brier_score(pd.Series(x, index=x), flags, pd.DataFrame(with_missing), times)[1]
    assert len(caught) == 1
    assert_allclose(actual, brier_score(x[2:], c[2:], S[2:], times)[1])


def test_score_ties_use_relative_tolerance():
    assert concordance_index([1, 2], None, [0.1 + 0.2, 0.3]) == 0.5
    assert concordance_index([1, 2, 3, 4], None, [np.inf, 1e-20, 1e-30, -np.inf]) == 1
    assert concordance_index([0.1 + 0.2, 0.3], [0, 1], [2, 1]) == 1


X, C, P = [1, 2, 3], [0, 0, 1], [0.2, 0.5, 0.7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: concordance_index(X, C, P[:2]), "risk has 2"),
        (lambda: concordance_index(X, C), "Give risk"),
        (lambda: concordance_index(X, [1, 1, 1], P), "c = 1 means censored"),
        (lambda: concordance_index(X, [0, -1, 1], P), "left-censored in row 1"),
        (lambda: concordance_index(X, event=[1, 2, 2], risk=P), "event_value"),
        (lambda: concordance_index(X, C, P, ties="Harrel"), "Did you mean 'harrell'"),
        (lambda: uno_concordance(X, C, P, 0.5), "no event by time 0.5"),
        (lambda: brier_score(X, C, [20, 50, 70], 2), "between 0 and 1"),
        (lambda: brier_score(X, C, [P, P], [1, 2]), r"shape \(2, 3\)"),
        (lambda: brier_score(X, C, P), "at least one horizon"),
        (lambda: brier_score(X, C, P, np.nan), "finite"),
        (lambda: brier_score(X, C, P, 2, x_train=X), "both x_train and c_train"),
        (lambda: calibration_curve(X, C, P, [1, 2]), "one horizon"),
        (lambda: calibration_curve(X, C, P, 2, bins=0), "bins"),
        (lambda: calibration_curve(X, C, P, 9, bins=1), "Nobody was followed"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_start_stop_concordance_matches_r():
    model = CoxPH.fit_tvc_from_df(
        load_heart(), "id", "start", "stop", Z_cols=["age", "transplant"], event_col="event"
    )
    assert_allclose(model.concordance(), 0.575680460279)


def test_survival_probability_is_always_a_matrix():
    rossi = load_rossi()
    cox = CoxPH.fit_from_df(rossi, "week", formula="age + C(fin)", event_col="arrest")
    new = pd.DataFrame({"fin": [0, 1], "age": [20, np.nan]})
    S = survival_probability(cox, new, [10, 20])
    assert_array_equal(S, [cox.sf([10, 20], {"fin": 0, "age": 20}), [np.nan, np.nan]])
    curve = KaplanMeier.fit([1, 2, 3, 4])
    for Z in (new, new.to_numpy()):
        assert_allclose(survival_probability(curve, Z, 1), [[0.75], [0.75]])


def test_calibration_groups_equal_predictions():
    calibration = calibration_curve([1, 5, 5, 5, 1, 1], None, [0.7] * 4 + [0.2] * 2, 3)
    assert_allclose(
        calibration.table[["units", "predicted", "observed"]], [[2, 0.2, 0], [4, 0.7, 0.75]]
    )
    assert_allclose(calibration.error, 0.1)
    assert "Calibration at time 3" in repr(calibration) and "<table" in calibration._repr_html_()


def test_pandas_arguments_in_different_orders_are_refused():
    rossi = load_rossi()
    x, c, shuffled = (
        rossi.week,
        (1 - rossi.arrest).rename("c"),
        rossi.sample(frac=1, random_state=0),
    )
    q, model = shuffled.age / 100, CoxPH.fit(x, rossi[["age"]], c=c)
    stratified = CoxPH.fit(x, rossi[["age"]], c=c, strata=rossi.fin)
    calls = [
        lambda: concordance_index(x, c, q),
        lambda: uno_concordance(x, c, q),
        lambda: auc_td(x, c, q, 30),
        lambda: brier_score(x, c, q.to_frame(), 30),
        lambda: brier_score(x, c, q.sort_index(), 30, shuffled.week, c),
        lambda: calibration_curve(x, c, q, 30),
        lambda: model.concordance(x, c, shuffled),
        lambda: stratified.concordance(x, c, rossi[["age"]].to_numpy(), stratum=shuffled.fin),
        lambda: cross_validate(CoxPH, rossi, x_col="week", Z_cols="age", groups=shuffled.prio),
        lambda: structured_y(x, event=shuffled.arrest),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="different orders"):
            call()
    assert concordance_index(x, c, q.sort_index()) == concordance_index(x, c, rossi.age)
