"""Schedules, expressions and continuous paths, with no model."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from survbook import CovariatePath, StepSchedule, StepValuedError

PYTHON_NAMES = {"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc, "pi": math.pi}
SAMPLE_TIMES = np.random.default_rng(0).uniform(0, 12, 60)


def build_recursive_expressions(leaves, *templates):
    def extend_expressions(operand):
        return st.builds(str.format, st.sampled_from(templates), operand, operand, operand)

    return st.recursive(leaves, extend_expressions, max_leaves=5)


numbers = st.sampled_from(["0", "1", "2", "0.3", "-1.5", "pi", "True"])
continuous_terms = st.sampled_from(
    ["t", "t / 3", "t % 2.5", "abs(t - 5)", "(t - 4) ** 2", "9 / (t + 1)"]
)
quantizers = ["floor({})", "ceil({})", "trunc(-({}))", "round({}, ndigits=1)", "(({}) // 0.7)"]
step_terms = st.builds(
    str.format,
    st.sampled_from([*quantizers, "({} < {})", "(2 >= {} > {})"]),
    continuous_terms,
    numbers,
)
expressions = build_recursive_expressions(
    step_terms | numbers,
    *(f"({{}} {op} {{}})" for op in ["+", "-", "*", "and", "or", "==", "!="]),
    *["({} if {} else {})", "(not {})", "min({}, {}, {})", "max({}, {}, key=abs)", "({} % 3)"],
)


def evaluate_with_python(text, times):
    return [float(eval(text, PYTHON_NAMES | {"t": float(t)})) for t in times]


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(expressions, st.sampled_from([1, 0.3, 50]))
def test_expression_matches_python_evaluation(text, resolution):
    schedule = StepSchedule.from_expression(text, 12, resolution)
    assert_allclose(
        schedule(SAMPLE_TIMES)[:, 0], evaluate_with_python(text, SAMPLE_TIMES), rtol=1e-12
    )


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.floats(0, 999), st.floats(1e-9, 0.5))
def test_narrow_step_is_found(start, width):
    assume(start > 1e-6)
    schedule = StepSchedule.from_expression(f"{start} < t < {start + width}", horizon=1000)
    assert_allclose(schedule.times, [0, start, start + width], rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "t", "value"),
    [
        ("(t > 50) and 2.0 or 1.0", 51, 2),
        ("round(0.15, 1)", 1, 0.1),
        ("round(number=t / 10, ndigits=1)", 12.2, 1.2),
        ("round(t, None)", 2.6, 3),
        ("1 / ceil(t * t)", 1.2, 0.5),
        ("0 if t < 1 else 6 / floor(t)", 3.5, 2),
        ("(-2) ** floor(t)", 3.5, -8),
        ("t < inf", 3, 1),
        (" 0.3 * 2 ** floor(t / 20)\n", 999, 0.3 * 2**5),
    ],
)
def test_expression_edge_cases(text, t, value):
    assert StepSchedule.from_expression(text, 100)(t)[0, 0] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9**9**9", "no finite value"),
        ("1 / floor(t)", "no finite value just after t = 0"),
        ("(-1) ** 0.5", "no finite value"),
        ("1e999", "no finite value"),
        ("9" * 400, "cannot be read"),
        ("1+" * 2000 + "1", "limit is 2,000"),
        ("1+" * 900 + "1", "nested"),
        ("(" * 300 + "1" + ")" * 300, "nested"),
        ("round(t, 10**9)", "ndigits"),
        ("round(t, floor(t))", "ndigits"),
        ("round(t, 1, ndigits=1)", "keyword 'ndigits'"),
        ("round(ndigits=1)", "keyword 'ndigits'"),
        ("max(1, 2, default=0)", "keyword 'default'"),
        ("min(1)", "positional"),
        ("floor(*t)", "not part of the language"),
        ("t.__class__", "not part of the language"),
        ("(lambda: 1)()", "not part of the language"),
        ("'on'", "not part of the language"),
        ("1j", "not part of the language"),
        ("floor(T)", "Did you mean 't'"),
        ("", "cannot be read"),
        ("1\0", "cannot be read"),
        ("1if t else", "cannot be read"),
        ("t // t", "too many steps"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_invalid_expression_raises(text, message):
    with pytest.raises(ValueError, match=message):
        StepSchedule.from_expression(text, 100)


@pytest.mark.parametrize("text", ["t", "abs(t)", "not t", "1 if t % 2 else 0", "t != 3", "exp(t)"])
def test_continuous_expression_raises(text):
    with pytest.raises(StepValuedError):
        StepSchedule.from_expression(text, 100)


def test_several_expressions_share_their_change_points():
    schedule = StepSchedule.from_expression(["t > 12", "t // 10", 5], horizon=20, t0=5)
    assert_allclose(schedule.times, [5, 10, 12, 20])
    assert_allclose(schedule([0, 11, 13, 99]), [[0, 0, 5], [0, 1, 5], [1, 1, 5], [1, 2, 5]])


@pytest.mark.parametrize(
    ("make_path", "message"),
    [
        (lambda: StepSchedule.from_changepoints([0, 2, 1], [1, 2, 3]), "must increase"),
        (lambda: StepSchedule.from_changepoints([0, 1], [1, 2, 3]), "2 rows"),
        (lambda: StepSchedule.from_changepoints([], []), "at least one"),
        (lambda: StepSchedule.from_changepoints([0, np.nan], [1, 2]), "not finite"),
        (lambda: StepSchedule.from_changepoints(pd.date_range("2020", periods=2), [1, 2]), "dates"),
        (lambda: StepSchedule.from_changepoints(np.arange(2e6), 0), "limit is 1,000,000"),
        (lambda: StepSchedule.constant([np.inf]), "not finite"),
        (lambda: StepSchedule.constant({"load": pd.NA}), "missing"),
        (lambda: StepSchedule.from_intervals([0, 1], [2, 3], [0, 1]), "overlap"),
        (lambda: StepSchedule.cyclic([0, 30], [1, 0], 24), "between 0 and the period"),
        (lambda: StepSchedule.cyclic([0, 24], [1, 0], 24), "ends at its period"),
        (lambda: StepSchedule.cyclic([0], [1], 0), "positive"),
        (lambda: StepSchedule.from_expression("1"), "horizon"),
        (lambda: StepSchedule.from_expression("1", np.inf), "not finite"),
        (lambda: StepSchedule.from_expression("1", 10, resolution=0), "positive"),
        (lambda: CovariatePath.from_points([1, 2], [0, 1], period=3), "at time 0"),
        (lambda: CovariatePath.from_points([0, 1], {"z": ["1.5", "2"]}), "numbers as text"),
        (lambda: CovariatePath.from_callable([1, 2]), "function"),
        (lambda: CovariatePath.from_callable(lambda t: t * np.nan)(2), "not finite at t = 2"),
    ],
)
def test_invalid_path_raises(make_path, message):
    with pytest.raises(ValueError, match=message):
        make_path()


def test_expression_with_constant_factor():
    schedule = StepSchedule.from_expression({"load": "t // 10", "site": "'north'"}, horizon=30)
    assert schedule(25).iloc[0].tolist() == [2, "north"]


def test_path_copies_its_input_and_can_be_pickled():
    table = pd.DataFrame({"load": pd.array([1, 2], "Int64"), "site": pd.Categorical(["a", "b"])})
    path = CovariatePath.from_points([0, 10], table)
    table.loc[0, "load"] = 9
    assert pickle.loads(pickle.dumps(path))(5).iloc[0].tolist() == [1.5, "a"]


def test_plot_escapes_mathtext():
    figure = Figure()
    schedule = StepSchedule.from_changepoints([0, 1], {"$^$": ["$_$", "b"]})
    line = schedule.plot(ax=figure.subplots()).lines[0]
    figure.draw_without_rendering()
    assert len(set(line.get_ydata())) == 2
