"""Every prediction that depends on times after a schedule's end warns, in every model."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved_models import get_model

import survbook as sb
from survbook import StepSchedule
from survbook.exceptions import capture_warnings

MODELS = ["cox", "parametric_ph", "parametric_aft", "additive_hazards", "proportional_odds"]
PREDICTIONS = {
    "sf_tvc": lambda model, path: model.sf_tvc([0.1, 5], path),
    "Hf_tvc": lambda model, path: model.Hf_tvc(5, path, given=1),
    "cb_tvc": lambda model, path: model.cb_tvc(5, path),
    "qf_tvc": lambda model, path: model.qf_tvc(0.3, path),
    "qf_cb_tvc": lambda model, path: model.qf_cb_tvc(0.3, path),
    "hf": lambda model, path: model.along(path).hf(5),
    "rmst": lambda model, path: model.along(path).rmst(5),
    "random": lambda model, path: model.along(path).random(20, random_state=0),
    "plot": lambda model, path: (
        model.along(path).plot(until=5, ax=plt.Figure().subplots()).lines[0].get_ydata()
    ),
}


def make_schedule(model, end):
    covariates = model.typical_unit()
    rows = covariates if isinstance(covariates, dict) else [covariates] * 2
    return StepSchedule.from_intervals([0, 0.1], [0.1, end], rows)


def assert_warns_only_past_end(predict, model):
    short = make_schedule(model, end=0.2)
    with pytest.warns(sb.ExtrapolationWarning, match="schedule ends at t = 0.2,") as caught:
        actual = predict(model, short)
    assert len(caught) == 1
    for schedule in [short.hold_last_value(), make_schedule(model, end=1e6)]:
        assert_allclose(actual, predict(model, schedule))  # pytest turns a warning into an error


@pytest.mark.parametrize("prediction", PREDICTIONS)
@pytest.mark.parametrize("name", MODELS)
def test_prediction_warns_only_past_the_end(name, prediction):
    assert_warns_only_past_end(PREDICTIONS[prediction], get_model(name))


@pytest.mark.parametrize(
    "predict",
    [
        lambda model, path: model.mean_tvc(path),
        lambda model, path: model.mean_tvc(path, given=1),
        lambda model, path: sb.forecast_failures(model, [0, 0.1], [0.15], path),
        lambda model, path: sb.forecast_failures(model, [0, 1, 2], [0.15], [path] * 3),
    ],
)
def test_mean_and_forecast_warn_only_past_the_end(predict):
    assert_warns_only_past_end(predict, get_model("parametric_aft"))


def test_predict_tvc_warns_only_past_the_last_row():
    model = get_model("cox")
    with capture_warnings() as caught:
        model.predict_tvc([0], [2], model.typical_unit())
        model.predict_tvc([0], [2], model.typical_unit(), times=[2])
    assert not caught
    with pytest.warns(sb.ExtrapolationWarning, match="ends at t = 2,"):
        model.predict_tvc([0], [2], model.typical_unit(), times=[3])


def test_each_constructor_sets_the_end():
    history = StepSchedule.from_intervals([5, 0], [10, 5], [1, 0])
    cycle, constant = StepSchedule.cyclic([0, 1], [0, 1], period=2), StepSchedule.constant(1)
    assert history.end == 10
    assert StepSchedule.from_expression("t % 24 < 8", horizon=96).end == 96
    assert history.then(cycle, at=10, horizon=52).end == 62
    assert constant.then(history, at=3).end == 13
    unbounded = [
        cycle,
        history.then(constant, at=10),
        StepSchedule.from_intervals([0], [np.inf], 1),
    ]
    assert all(schedule.end == np.inf for schedule in unbounded)
    with pytest.warns(sb.ExtrapolationWarning, match="ends at t = 10,"):
        history.then(constant, at=12)
