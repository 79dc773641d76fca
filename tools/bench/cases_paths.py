"""Predictions along covariate paths, and the explorers, from a fitted model. Times are in hours."""

from functools import partial
from importlib import import_module
from itertools import cycle

import numpy as np
import pandas as pd
from harness import Case, R, get_arrays, simulate_table

YEAR = 8760
END = 30 * YEAR
TIMES = np.linspace(100, END, 200)


def simulate_lifetimes(rows):
    table = simulate_table(rows, 1)
    return table.assign(x=table.x * 20 * YEAR / table.x.median())


def simulate_uniform(rows):
    """As many numbers between 0 and 1 as there are to be times or steps."""
    return pd.DataFrame({"u": np.random.default_rng(1).uniform(size=rows)})


def compute_wave(t):
    return 0.5 + 0.5 * np.sin(2 * np.pi * t / 24)


PATHS = {
    "a daily shift": lambda sb: sb.StepSchedule.cyclic([0, 8], [1.0, 0.0], 24),
    "a daily wave": lambda sb: sb.CovariatePath.from_callable(compute_wave, period=24),
    "a ramp": lambda sb: sb.CovariatePath.from_points([0, 20 * YEAR], [0.0, 1.0]),
    "an expression": lambda sb: sb.StepSchedule.from_expression("t % 24 < 8", END),
}
PREDICTIONS = {"sf_tvc": "survival", "cb_tvc": "band", "mean_tvc": "mean life"}


def fit_model(package, fitter, table):
    library, (x, Z, c) = import_module(package), get_arrays(table)
    return library, getattr(library, fitter).fit(x=x, Z=Z, c=c)


def prepare_many_times(package, fitter, method, path, table):
    library, model = fit_model(package, fitter, simulate_lifetimes(2000))
    times = 100 + END * table.u.to_numpy()
    return lambda: getattr(model, method)(times, PATHS[path](library))


def prepare_many_steps(package, fitter, method, table):
    library, model = fit_model(package, fitter, simulate_lifetimes(2000))
    loads, starts = table.u.to_numpy(), np.linspace(0, END, len(table), endpoint=False)
    times = [] if method == "mean_tvc" else [TIMES]
    return lambda: getattr(model, method)(
        *times, library.StepSchedule.from_changepoints(starts, loads)
    )


def prepare_many_rows(package, table):
    library, model = fit_model(package, "CoxPH", table)
    starts = [0, 5 * YEAR, 10 * YEAR]
    return lambda: model.sf_tvc(TIMES, library.StepSchedule.from_changepoints(starts, [0, 1, 0]))


def make_surpyval_case(name, data, operation, *details, peers=None, **options):
    survbook_contender, peer_contender = (
        partial(operation, package, *details) for package in ("survbook", "surpyval")
    )
    return Case(
        name,
        data,
        survbook_contender,
        {"surpyval": peer_contender, **(peers or {})},
        tolerance=1e-3,
        **options,
    )


def make_times_case(fitter, method, path, **options):
    name = f"{fitter} {PREDICTIONS[method]} on {path} (rows are times asked for)"
    return make_surpyval_case(
        name, simulate_uniform, prepare_many_times, fitter, method, path, **options
    )


def make_steps_case(fitter, method, **options):
    name = f"{fitter} {PREDICTIONS[method]} on a schedule (rows are steps)"
    return make_surpyval_case(name, simulate_uniform, prepare_many_steps, fitter, method, **options)


def prepare_update(explorer, fitter, label, settings, table):
    """Move a control to each of its values in turn, as far as the HTML for the widgets."""
    models = [fit_model("survbook", fitter, table)[1]] if fitter else []
    live = getattr(import_module("survbook.explore"), explorer)(*models).set(settings)
    panel, values = live._get_panel(), cycle(live._get_control(label).values[1:-1])

    def call():
        panel.inputs[label].value = next(values)
        assert live.error is None, live.error
        return [1]

    return call


def make_update_case(explorer, label, fitter=None, rows=(500, 50_000), **settings):
    name = f"One update of explore.{explorer}"
    name += f", {fitter} (rows are rows fitted)" if fitter else " (rows in its own example)"
    return Case(
        name,
        simulate_lifetimes,
        partial(prepare_update, explorer, fitter, label, settings),
        rows=rows,
    )


SURVFIT = R(
    setup=f"""d$start <- 0
    fit <- coxph(Surv(start, x, event) ~ z0, d, control = coxph.control(timefix = FALSE))
    ends <- c(0, 5, 10, 99) * {YEAR}
    plan <- data.frame(start = ends[-4], x = ends[-1], event = 0, z0 = c(0, 1, 0), unit = 1)""",
    timed=f"""curve <- survfit(fit, plan, id = unit, se.fit = FALSE)
    c(1, curve$surv)[1 + findInterval(seq(100, {END}, length.out = 200), curve$time)]""",
)

CASES = [
    make_times_case("CoxPH", "sf_tvc", "a daily shift"),
    Case(
        "ProportionalOdds bounds on a daily shift (rows are times asked for)",
        simulate_uniform,
        partial(prepare_many_times, "survbook", "ProportionalOdds", "cb_tvc", "a daily shift"),
    ),
    make_times_case("WeibullPH", "sf_tvc", "a daily shift", limits={"surpyval": 500}),
    make_times_case("WeibullPH", "sf_tvc", "a daily wave"),
    make_times_case("WeibullPO", "sf_tvc", "an expression", limits={"surpyval": 500}),
    make_times_case("WeibullPH", "cb_tvc", "a ramp", limits={"surpyval": 50_000}),
    make_times_case("WeibullAFT", "cb_tvc", "a daily wave", limits={"surpyval": 50_000}),
    make_steps_case("WeibullAFT", "sf_tvc", limits={"surpyval": 50_000}),
    make_steps_case("WeibullPH", "cb_tvc", limits={"surpyval": 500}),
    make_steps_case("WeibullPH", "mean_tvc", limits={"surpyval": 500}),
    make_surpyval_case(
        "CoxPH survival on three steps (rows are rows fitted)",
        simulate_lifetimes,
        prepare_many_rows,
        peers={"R": SURVFIT},
    ),
    make_update_case("bands", "Level", "CoxPH"),
    make_update_case("bands", "Level", "WeibullAFT"),
    make_update_case("schedule", "Share high", "CoxPH", Period=24),
    make_update_case("schedule", "Share high", "WeibullAFT", Period=24),
    make_update_case("schedule", "Share high", "LogLogisticPO", Period=168),
    make_update_case("risk_sets", "Event", rows=(12,)),
    make_update_case("ties", "Period", rows=(120,)),
]
