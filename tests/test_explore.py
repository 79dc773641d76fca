"""The explorers, driven from code: on every kind of model, and with markup and invalid input."""

import ast

import nbformat
import numpy as np
import pytest
from numpy.testing import assert_allclose
from project_files import list_sections
from saved_models import FITS, get_model, simulate_study

import survbook as sb
from survbook import explore
from survbook.base.time_varying import PathModel
from survbook.explore.predictions import FUNCTIONS_BY_LABEL

REQUIRED_OPTIONS = {"cox_stratified": {"offset": 0.0}}
MARKUP_NAME = "<i>$\\bad$ & _x"


@pytest.fixture(scope="module")
def weibull():
    return sb.WeibullPH.fit_from_df(
        simulate_study(), "time", event_col="event", formula="age + site"
    )


@pytest.fixture(scope="module")
def cox():
    return sb.CoxPH.fit_from_df(simulate_study(), "time", event_col="event", formula="age + site")


@pytest.mark.parametrize("name", FITS)
def test_bands_reports_the_prediction_of_every_model(name):
    model, options = get_model(name), REQUIRED_OPTIONS.get(name, {})
    explorer = explore.bands(model, **options)
    settings = explorer.settings
    Z = {variable: settings[variable] for variable in model.design.variables} or None
    options = options | ({"stratum": settings["Stratum"]} if "Stratum" in settings else {})
    assert f": {model.sf(settings['Time'], Z, **options):.4g}." in explorer.view.notes[0]


@pytest.mark.parametrize(("title", "on"), FUNCTIONS_BY_LABEL.items())
def test_bands_reports_each_function_and_side(weibull, title, on):
    subject = {"age": 50, "site": "west"}
    explorer = explore.bands(weibull, subject).set(Function=title, Time=5, Side="upper", Level=0.8)
    assert f"at most {weibull.cb(5, subject, on, 0.2, 'upper'):.4g}." in explorer.view.notes[0]
    assert not explorer.view.cautions and not explorer.error


def test_extrapolation_warning_appears_and_clears(weibull):
    explorer = explore.bands(weibull)
    assert "age = 80" in explorer.set(age=80).view.cautions[0]
    assert "follow-up ends at 12" in explorer.set(age=55, Time=15).view.cautions[0]
    assert not explorer.set(Time=5).view.cautions


def test_bands_takes_given_and_an_arbitrary_time(weibull):
    subject = {"age": 50, "site": "east"}
    explorer = explore.bands(weibull, subject, given=7, until=10)
    assert explorer.figure.axes[0].get_xlim() == (7, 10) and explorer.settings["Time"] == 8
    slider = explorer._get_panel().inputs["Time"]
    assert f"{weibull.sf(8.123, subject, given=7):.4g}" in explorer.set(Time=8.123).view.notes[0]
    assert slider.value == explorer.settings["Time"] == 8.123
    with pytest.raises(ValueError, match="must be at least 7"):
        explorer.set(Time=6)


EXPLORERS = {
    "bands": (lambda: explore.bands(get_model("parametric_aft")), {"age": 3.25, "Level": 0.975}),
    "schedule": (lambda: explore.schedule(get_model("cox")), {"High": 463.15, "Share high": 0.31}),
    "risk_sets": (explore.risk_sets, {"Event": 3, "Coefficient": -7.125}),
    "ties": (explore.ties, {"Period": 12.34}),
    "families": (explore.families, {"Effect": 5.55}),
    "frailty": (explore.frailty, {"Theta": 6.25, "Ratio": 0.125}),
    "coverage": (lambda: explore.coverage(studies=3), {"Units": 55, "Studies": 2}),
}


@pytest.mark.parametrize("name", EXPLORERS)
def test_typed_slider_value_is_drawn(name):
    make_explorer, values = EXPLORERS[name]
    explorer = make_explorer()
    for label, value in values.items():
        image, widget = explorer.view.image, explorer._get_panel().inputs[label]
        widget.text_box.value = str(value)
        assert explorer.settings[label] == widget.slider.value == value
        assert not explorer.error and explorer.view.image != image


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0", "at least 1"),
        ("2.5", "must be an integer"),
        ("nan", "finite"),
        ("1/0", "must be a number"),
        ("1,5", "no commas"),
        ("", "must be a number"),
        ("<b>", "&lt;b&gt;"),
    ],
)
def test_invalid_typed_value_is_reported_and_reverted(text, message):
    slider = explore.Slider(label="Count", start=2, values=[1, 2, 3], limits=(1, 10))
    explorer = explore.Explorer([slider], lambda axes, settings: [], {}, "")
    text_box = explorer._get_panel().inputs["Count"].text_box
    text_box.value = text
    assert message in explorer._get_panel().notes.value
    assert explorer.settings == {"Count": 2} and text_box.value == "2"


def test_slider_of_labels_takes_a_typed_label():
    slider = explore.Slider(label="Dose", start="low", values=["low", "high"])
    explorer = explore.Explorer([slider], lambda axes, settings: [], {}, "")
    explorer._get_panel().inputs["Dose"].text_box.value = " high"
    assert explorer.settings == {"Dose": "high"}


def test_value_outside_the_formulas_domain_is_reported():
    model = sb.WeibullPH.fit_from_df(
        simulate_study(), "time", event_col="event", formula="np.log(age)"
    )
    assert "undefined at age = -5" in explore.bands(model).set(age=-5).error


def test_creating_a_schedule_explorer_computes_one_band(weibull, monkeypatch):
    calls, original = [], PathModel.cb
    monkeypatch.setattr(PathModel, "cb", lambda *args: calls.append(1) or original(*args))
    explorer = explore.schedule(weibull)
    assert len(calls) == 1
    assert len(explorer.set(High=58).pin().figure.axes[1].collections) == 2 and len(calls) == 2


def test_pinned_schedule_warns_past_its_end(weibull):
    history = sb.StepSchedule.from_intervals([0], [2], {"age": 50, "site": "west"})
    assert "ends at t = 2," in explore.schedule(weibull, pinned=history).view.cautions[-1]


def test_bands_takes_a_model_saved_without_data(weibull):
    explorer = explore.bands(sb.from_dict(weibull.to_dict())).set(age=80)
    assert (
        explorer._get_control("Method").values == ["auto", "wald"]
        and "age = 80" in explorer.view.cautions[0]
    )


def test_names_and_levels_are_escaped():
    table = simulate_study()
    table = table.assign(
        **{MARKUP_NAME: table.age, "Level": table.ward, "site": table.site + MARKUP_NAME}
    )
    model = sb.CoxPH.fit_from_df(
        table, "time", Z_cols=[MARKUP_NAME, "Level"], event_col="event", strata_col="site"
    )
    for explorer in (
        explore.bands(model).set({MARKUP_NAME: 80, "Level (covariate)": 2}),
        explore.schedule(model).set(High=80),
    ):
        html = explorer.to_html({"Stratum": ["west" + MARKUP_NAME]})
        assert not explorer.error and "&lt;i&gt;$\\bad$ &amp; _x = 80" in html
        assert "<i>" not in html + explorer._get_panel().notes.value
    assert explore.risk_sets(sb.CoxPH.fit(table.time, table[[MARKUP_NAME]])).view.image


SHAPES = {
    "duty cycle": ({"Period": 2, "Share high": 0.25}, [0, 0.4, 0.5, 2], [60, 60, 45, 60]),
    "steps": ({"Steps": "0: 41; 3:52.5,"}, [0, 2.9, 3, 99], [41, 41, 52.5, 52.5]),
    "ramp": ({"Ramp time": 3}, [0, 1, 3, 9], [45, 50, 60, 60]),
    "expression": (
        {"Expression": "45 + 5 * floor(t)", "Horizon": 2.5, "Afterwards": "hold"},
        [0, 1, 2, 9],
        [45, 50, 55, 55],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_schedule_builds_each_shape(cox, shape):
    settings, times, ages = SHAPES[shape]
    explorer = explore.schedule(cox).set(settings, Shape=shape, Low=45, High=60, site="west")
    path = explorer.schedule(times)
    assert_allclose(path.age, ages)
    assert set(path.site) == {"west"} and not explorer.error


@pytest.mark.parametrize("has_names", [True, False])
def test_lives_match_the_exponential_formulas(has_names):
    # The rates are 2/4 at z = 0 and 2/2 at z = 1.
    z = [0, 0, 1, 1]
    model = sb.ExponentialPH.fit([1, 3, 0.5, 1.5], {"z": z} if has_names else z)
    constant = sb.StepSchedule.constant({"z": 0} if has_names else [0])
    explorer = explore.schedule(model, pinned=constant).set(Shape="steps", Steps="0: 0, 1: 1")
    stepped = [-2 * np.log(0.9), 1 + np.log(2) - 0.5, 2 - np.exp(-0.5)]
    assert_allclose(explorer.lives, [stepped, [-2 * np.log(0.9), 2 * np.log(2), 2]], rtol=1e-6)
    assert explorer.pinned is constant


@pytest.mark.parametrize(
    "name",
    [
        "cox_stratified",
        "parametric_ph",
        "accelerated_life",
        "additive_hazards",
        "proportional_odds",
    ],
)
def test_schedule_on_other_models(name):
    explorer = explore.schedule(get_model(name), **REQUIRED_OPTIONS.get(name, {}))
    assert_allclose(*explorer.lives.to_numpy())
    assert not explorer.set(Shape="ramp").error
    assert (explorer.lives.iloc[0] != explorer.lives.iloc[1]).any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"Shape": "expression", "Expression": "50 + t"}, "not step-valued"),
        ({"Shape": "expression", "Expression": "50 if"}, "50 if"),
        ({"Shape": "expression", "Expression": "flor(t)"}, "floor"),
        ({"Shape": "steps", "Steps": ""}, "Write time: value"),
        ({"Shape": "steps", "Steps": "5: 50, 1: 60"}, "must increase"),
        ({"Shape": "duty cycle", "Period": 0}, "positive length"),
    ],
)
def test_invalid_path_shows_an_error_and_keeps_the_view(cox, settings, message):
    explorer = explore.schedule(cox)
    panel, pinned = explorer._get_panel(), explorer.pinned
    for label, value in settings.items():
        view = explorer.view
        panel.inputs[label].value = value
    panel.buttons[0].click()
    assert message in panel.notes.value and explorer.view is view and explorer.pinned is pinned
    assert "Median" in explorer.set(Shape="ramp")._get_panel().notes.value


def test_frames_are_drawn_only_for_a_static_copy(monkeypatch):
    sizes, size = [], explore.Slider(label="Size", start=1, values=[1, 2, 3])
    explorer = explore.Explorer(
        [size], lambda _, s: sizes.append(s["Size"]) or [], {"Size": [2, 3]}, ""
    )
    monkeypatch.delenv("SURVBOOK_STATIC", raising=False)
    assert "text/html" not in explorer._repr_mimebundle_() and sizes == [1]
    monkeypatch.setenv("SURVBOOK_STATIC", "1")
    assert list(explorer._repr_mimebundle_()) == ["text/html"] and sizes == [1, 1, 2, 3]


def test_teaching_explorers_take_a_model(weibull, cox):
    shared = get_model("frailty")
    assert f"before rounding, {cox.beta[0]:.3f}" in explore.ties(cox).view.notes[0]
    median = weibull.qf(0.5, weibull.typical_unit())
    assert f"{median:.4g} falls from 0.5 to 0.25" in explore.families(weibull).view.notes[0]
    assert explore.frailty(shared).settings["Theta"] == round(shared.theta, 3)
    assert "of 2 intervals" in explore.coverage(sb.WeibullAFT, studies=2).view.notes[0]


@pytest.mark.parametrize(
    ("explorer", "name", "message"),
    [
        (lambda model: explore.bands(model, {"aeg": 1}), "cox", "Did you mean .age"),
        (explore.schedule, "kaplan_meier", "use bands"),
        (explore.risk_sets, "parametric_aft", "CoxPH"),
        (explore.risk_sets, "cox_stratified", "single stratum"),
        (explore.ties, "cox_lasso", "no penalty"),
        (explore.families, "cox", "smooth curve"),
        (explore.frailty, "cox", "frailty model"),
        (explore.coverage, "cox", "regression fitter"),
    ],
)
def test_unsuitable_model_raises(explorer, name, message):
    with pytest.raises(ValueError, match=message):
        explorer(get_model(name))


def test_controls_are_set_by_label_or_title():
    explorer = explore.frailty().set({"Frailty distribution": "lognormal", "Ratio": 2})
    assert explorer.settings == {"Theta": 1, "Ratio": 2, "Law": "lognormal"}
    html = explorer.to_html({"Frailty variance θ": [0.0, 1.0]})
    assert "Conditional hazard ratio = 2; Frailty distribution = lognormal" in html


def test_pinned_schedule_is_described_and_can_be_unpinned(cox):
    explorer = explore.schedule(cox).set(Period=2, High=60).pin().set(Period=3, High=55)
    assert "Cycle period = 2;" in explorer.view.notes[1]
    assert "High level of age = 60;" in explorer.view.notes[1]
    explorer._get_panel().buttons[1].click()
    assert explorer.pinned is None and list(explorer.lives.index) == ["This plan"]
    assert explorer.view.notes[1] == "Nothing is pinned."
    assert len(explorer.figure.axes[0].lines) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"Period": 0.125, "Share high": 1e-5},
        {"Shape": "expression", "Expression": "60 if t % 0.125 < 0.0625 else 45", "Horizon": 12},
    ],
)
def test_short_cycle_is_drawn_over_three_periods(cox, settings):
    explorer = explore.schedule(cox).unpin().set(settings, Low=45, High=60)
    t, age = explorer.figure.axes[0].lines[0].get_data()
    assert t[-1] == pytest.approx(3 * 0.125, rel=0.01) and (np.diff(age) < 0).sum() == 3
    left = explorer.pin().set(Shape="ramp").figure.axes[0]
    assert len(left.lines) == len(left.collections) == 1  # the pinned cycle is shaded


def find_explorer_reads(sources):
    """Return the variables that hold an explorer in one cell and are read in a later one."""
    factories, variables, reads = {"explore"}, set(), set()
    for tree in map(ast.parse, sources):
        nodes = list(ast.walk(tree))
        reads |= variables & {node.id for node in nodes if isinstance(node, ast.Name)}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module == "survbook.explore":
                factories |= {alias.asname or alias.name for alias in node.names}
            elif isinstance(node, ast.Assign | ast.NamedExpr):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if factories & set(ast.unparse(node.value).partition("(")[0].split(".")):
                    variables.add(ast.unparse(target))
    return reads


def test_no_cell_reads_an_earlier_cells_explorer():
    assert find_explorer_reads(["a = sb.explore.ties().set(Period=1)", "a.view"]) == {"a"}
    assert find_explorer_reads(["from survbook.explore import ties", "b = ties()", "b"]) == {"b"}
    reads = {}
    for _, paths in list_sections(("Book", "User guide")):
        for path in paths:
            cells = nbformat.read(path, as_version=4).cells
            reads[path.name] = find_explorer_reads(c.source for c in cells if c.cell_type == "code")
    assert not {name: variables for name, variables in reads.items() if variables}
