"""Plots, comparisons and forecasts from models that are already fitted.

A plot is timed from an empty figure to its pixels. What must agree is read back from its lines.
"""

from functools import partial

import numpy as np
from harness import Case, R, get_arrays, get_covariate_names, simulate_table

TIMES, QUARTERS = [20.0, 50.0, 80.0], [13.0, 26.0, 39.0, 52.0]
PLOT_SIZES = "png(tempfile(), 640, 480); {}; dev.off(); {}"


def make_render_call(draw, read):
    """A call that draws on new axes, renders them, and reads its answer from them."""
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    def call():
        figure, ax = plt.subplots(figsize=(6.4, 4.8), dpi=100, layout="none")
        draw(ax)
        figure.canvas.draw()
        plt.close(figure)
        return read(ax)

    return call


def read_line_heights(ax):
    x, y = ax.lines[0].get_data()
    return np.interp(TIMES, np.asarray(x, float), y)


def prepare_curve_survbook(table, at_risk=False):
    from survbook import KaplanMeier

    curve = KaplanMeier.fit(table.x, event=table.event)
    return make_render_call(lambda ax: curve.plot(at_risk=at_risk, ax=ax), read_line_heights)


def prepare_curve_lifelines(table, at_risk=False):
    from lifelines import KaplanMeierFitter

    curve = KaplanMeierFitter().fit(table.x, table.event)
    return make_render_call(lambda ax: curve.plot(at_risk_counts=at_risk, ax=ax), read_line_heights)


def prepare_curve_surpyval(table):
    from surpyval import KaplanMeier

    curve = KaplanMeier.fit(table.x.to_numpy(), c=get_arrays(table)[2])
    return make_render_call(lambda ax: curve.plot(ax=ax), read_line_heights)


def prepare_forest_survbook(table):
    from survbook import CoxPH

    model = CoxPH.fit(*get_arrays(table))

    return make_render_call(
        lambda ax: model.plot_forest(ax=ax), lambda ax: np.sort(ax.lines[1].get_xdata())
    )


def prepare_forest_lifelines(table):
    from lifelines import CoxPHFitter

    model = CoxPHFitter().fit(table[[*get_covariate_names(table), "x", "event"]], "x", "event")
    draw = partial(model.plot, hazard_ratios=True)
    return make_render_call(lambda ax: draw(ax=ax), lambda ax: np.sort(ax.lines[0].get_xdata()))


def prepare_probability_plot_survbook(table):
    from survbook import Weibull

    model = Weibull.fit(table.x, event=table.event)
    return make_render_call(lambda ax: model.probability_plot(ax=ax), lambda ax: model.params)


def prepare_probability_plot_surpyval(table):
    from surpyval import Weibull

    model = Weibull.fit(table.x.to_numpy(), c=get_arrays(table)[2])
    return make_render_call(lambda ax: model.plot(ax=ax), lambda ax: model.params)


def prepare_schoenfeld_plot(table):
    from survbook import CoxPH

    model = CoxPH.fit_from_df(table, "x", get_covariate_names(table), event_col="event")
    return make_render_call(lambda ax: model.plot_schoenfeld("z1", ax=ax), lambda ax: model.beta)


def prepare_comparison(table):
    import survbook as sb

    fitters = [sb.WeibullAFT, sb.LogNormalAFT, sb.LogLogisticAFT]
    models = [fitter.fit(*get_arrays(table)) for fitter in fitters]
    return lambda: sb.compare(models).aic


def prepare_forecast(table):
    from survbook import WeibullAFT, forecast_failures

    x, Z, c = get_arrays(table)
    model = WeibullAFT.fit(x, Z, c)
    return lambda: forecast_failures(model, x, QUARTERS, Z).expected


def make_generator(**shape):
    return partial(simulate_table, **{"columns": 1} | shape)


CURVE_IN_R = R(
    PLOT_SIZES.format("plot(f)", "f$surv[findInterval(c(20, 50, 80), f$time)]"),
    "f <- survfit(Surv(d$x, d$event) ~ 1)",
)
CASES = [
    *(
        Case(
            f"Plot of Kaplan-Meier with its band, {name}",
            data,
            prepare_curve_survbook,
            {
                "lifelines": prepare_curve_lifelines,
                "surpyval": prepare_curve_surpyval,
                "R": CURVE_IN_R,
            },
            tolerance=0.02,  # heights are read between the corners of the steps
        )
        for name, data in [
            ("untied", make_generator()),
            ("95% censored", make_generator(censored=0.95)),
        ]
    ),
    Case(
        "Plot of Kaplan-Meier with numbers at risk",
        make_generator(),
        partial(prepare_curve_survbook, at_risk=True),
        {"lifelines": partial(prepare_curve_lifelines, at_risk=True)},
        tolerance=0.02,
    ),
    *(
        Case(
            f"Plot of {columns} hazard ratios",
            make_generator(columns=columns, tied=True),
            prepare_forest_survbook,
            {"lifelines": prepare_forest_lifelines},
            (500,),  # the plot does not depend on the rows
            tolerance=1e-3,
        )
        for columns in (10, 100)
    ),
    Case(
        "Weibull probability plot",
        make_generator(),
        prepare_probability_plot_survbook,
        {"surpyval": prepare_probability_plot_surpyval},
        limits={"surpyval": 50_000},
    ),
    Case(
        "Plot of Schoenfeld residuals",
        make_generator(columns=4),
        prepare_schoenfeld_plot,
        {
            "R": R(
                PLOT_SIZES.format("plot(cox.zph(f, terms = FALSE)[2])", "coef(f)"),
                "f <- coxph(Surv(d$x, d$event) ~ Z)",
            )
        },
        limits={"R": 50_000},
    ),
    Case(
        "Comparison of three fits, with a check of their data", make_generator(), prepare_comparison
    ),
    Case(
        "Forecast of a fleet's failures in four quarters",
        make_generator(columns=4),
        prepare_forecast,
    ),
]
