"""Life-stress relationships with temperatures in Celsius and in kelvin."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import survbook as sb
from survbook import life_models

CELSIUS = np.repeat([-10.0, 45, 65, 85], 15)
VOLTS = np.tile([5.0, 10, 20], 20)
HOURS = np.exp(7000 / (CELSIUS + 273.15) - 12) * np.random.default_rng(0).weibull(2, 60)
ONE_STRESS = ["Arrhenius", "Exponential", "InverseExponential", "Eyring", "InverseEyring"]
RELATIONSHIPS = [*ONE_STRESS, "DualExponential", "PowerExponential"]


def fit_relationship(relationship, temperatures):
    Z = np.column_stack([temperatures, VOLTS])[:, : 1 if relationship.name in ONE_STRESS else 2]
    return sb.AcceleratedLife(sb.Weibull, relationship).fit(HOURS, Z), Z


@pytest.mark.parametrize("name", RELATIONSHIPS)
def test_celsius_model_equals_kelvin_model_and_restores(name):
    relationship = getattr(life_models, name)
    expected, kelvin = fit_relationship(relationship, CELSIUS + 273.15)
    model, celsius = fit_relationship(relationship(unit="celsius"), CELSIUS)
    assert_allclose(model.params, expected.params)
    for variant in (model, sb.from_dict(model.to_dict())):
        assert "Celsius" in repr(variant)
        assert_allclose(variant.qf(0.1, celsius), expected.qf(0.1, kelvin))
        assert_allclose(
            variant.sf_tvc(3e4, celsius[[0, -1]], [0, 2.9e4]),
            expected.sf_tvc(3e4, kelvin[[0, -1]], [0, 2.9e4]),
        )


@pytest.mark.parametrize("offset", [20, 120, 200])
@pytest.mark.parametrize("name", RELATIONSHIPS)
def test_fit_refuses_undeclared_celsius(name, offset):
    with pytest.raises(ValueError, match=rf"{name}\(unit='celsius'\)"):
        fit_relationship(getattr(life_models, name), CELSIUS + offset)


@pytest.mark.parametrize(
    "predict",
    [
        lambda model: model.qf(0.1, 25),
        lambda model: model.qf(0.1, 220),
        lambda model: model.sf(10, [25, 350]),
        lambda model: model.acceleration_factor(350, use=25),
        lambda model: model.life_plot(25, ax=Figure().subplots()),
        lambda model: model.sf_tvc(10, [210, 250], [0, 5]),
        lambda model: model.sf_tvc(10, sb.CovariatePath.from_callable(lambda t: 25 + t)),
    ],
)
def test_prediction_refuses_celsius_unless_kelvin_is_declared(predict):
    with pytest.raises(ValueError, match="looks like Celsius"):
        predict(fit_relationship(life_models.Arrhenius, CELSIUS + 273.15)[0])
    declared = fit_relationship(life_models.Arrhenius(unit="kelvin"), CELSIUS + 273.15)[0]
    assert predict(sb.from_dict(declared.to_dict(include_data=True))) is not None


def test_path_may_fall_below_freezing():
    path = sb.CovariatePath.from_callable(lambda t: 250 + t / 100)
    models = [
        fit_relationship(life_models.Arrhenius(unit), CELSIUS + 273.15)[0]
        for unit in (None, "kelvin")
    ]
    assert_allclose(*(model.Hf_tvc(5000, path) for model in models))


def test_invalid_units_are_refused():
    with pytest.raises(ValueError, match="'kelvin', 'celsius'"):
        life_models.Arrhenius(unit="fahrenheit")
    with pytest.raises(ValueError, match="no temperature"):
        life_models.Power(unit="celsius")
    with pytest.raises(ValueError, match=r"above -273\.15"):
        fit_relationship(life_models.Arrhenius(unit="celsius"), CELSIUS - 300)
