"""Metrics at horizons or on data where they are undefined, and the two rules for tied events."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import survbook as sb
from survbook.metrics import auc_td, brier_score, calibration_curve, concordance_index


def test_tied_events_count_half_under_harrell_rule():
    # Four of five comparable pairs are concordant, and the tied events add half of a sixth.
    x, risk = [1, 2, 2, 3], [4, 1, 3, 2]
    assert_allclose(concordance_index(x, risk=risk), 4 / 5)
    assert_allclose(concordance_index(x, risk=risk, ties="harrell"), 4.5 / 6)


def test_concordance_raises_without_comparable_pairs():
    with pytest.raises(ValueError, match="no unit is seen to outlive"):
        concordance_index([2, 2], risk=[1, 2])


def test_auc_is_nan_before_first_event():
    with pytest.warns(UserWarning, match="nan at 0.5"):
        assert np.isnan(auc_td([1, 2, 3], risk=[3, 2, 1], times=0.5)[1]).all()


def test_brier_score_is_nan_when_censoring_survival_is_zero():
    with pytest.warns(sb.ExtrapolationWarning, match="earlier time"):
        _, scores = brier_score([1, 2, 5, 5], [0, 0, 1, 1], np.full((4, 2), 0.5), [4, 5])
    assert_allclose(scores, [0.25, np.nan])


def test_calibration_error_omits_unobserved_groups():
    survival = [0.2, 0.2, 0.6, 0.6]
    with pytest.warns(sb.ExtrapolationWarning, match="fewer bins"):
        curve = calibration_curve([1, 2, 3, 9], [0, 1, 0, 1], survival, 5, bins=2)
    assert_allclose(curve.table.observed, [np.nan, 0.5])
    assert_allclose(curve.error, 0.1)
