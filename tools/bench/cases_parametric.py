"""Parametric fits with standard errors, compared by log-likelihood; then predictions."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case, R, get_arrays, get_covariate_names, simulate_table

TIMES = np.linspace(5, 150, 20)


def simulate_right_censored(rows, **shape):
    return simulate_table(rows, **shape).drop(columns="entry")


def simulate_uncensored(rows):
    return simulate_right_censored(rows).assign(event=1.0)


def simulate_inspections(rows):
    """Failures are found at inspections 20 apart."""
    table = simulate_right_censored(rows)
    before = np.floor(table.x / 20) * 20
    failed = table.event == 1
    return table.assign(
        x=np.where(failed, before + 1e-3, table.x), xr=np.where(failed, before + 20, table.x)
    )


def simulate_episodes(rows):
    """Four episodes for each subject, with a covariate that changes."""
    subjects, rng = rows // 4, np.random.default_rng(1)
    table, cuts = simulate_table(subjects, 3), np.sort(rng.random((subjects, 5)), axis=1)
    cuts[:, 0], cuts[:, -1] = 0, 1
    cuts *= table.x.to_numpy()[:, None]
    long = table.loc[table.index.repeat(4)].reset_index(names="subject")
    return long.assign(
        entry=cuts[:, :-1].ravel(),
        x=cuts[:, 1:].ravel(),
        event=long.event * np.tile([0, 0, 0, 1], subjects),
        z0=rng.normal(size=len(long)),
    )


def simulate_type_one_censoring(end, life, Z):
    table = pd.DataFrame(Z).add_prefix("z")
    return table.assign(x=np.minimum(life, end), event=1.0 * (life <= end))


def simulate_shocks(rows):
    """Wear, and shocks at a rate to which each of three covariates adds."""
    rng = np.random.default_rng(0)
    Z = rng.random((rows, 3)) * (rng.random((rows, 3)) < 0.5)
    shock = rng.exponential(size=rows) / (Z @ [0.1, 0.15, 0.2] + 1e-12)
    return simulate_type_one_censoring(12, np.minimum(10 * rng.weibull(2, rows), shock), Z)


def simulate_life_test(rows):
    """A life test at three temperatures, in kelvin, and two voltages."""
    rng = np.random.default_rng(0)
    T, V = rng.choice([358.0, 378, 398], rows), rng.choice([10.0, 20], rows)
    life = 1e-4 * np.exp(8000 / T) * V**-1.5 * rng.weibull(2, rows)
    return simulate_type_one_censoring(6000, life, np.column_stack([T, V]))


def load_rossi_table(rows):
    from survbook.datasets import load_rossi

    table = load_rossi()[:rows]
    Z = table[["fin", "age", "race", "wexp", "mar", "paro", "prio"]].to_numpy(float)
    return pd.DataFrame(Z).add_prefix("z").assign(x=table.week, event=table.arrest)


def prepare_fit(library, name, table):
    """The call that fits a model in survbook or SurPyval, which take the same arguments."""
    module = __import__(library, fromlist=["life_models"])
    distribution, family, *life_model = name.split()
    if life_model:
        life_model_names = module.life_models
        fitter = module.AcceleratedLife(
            getattr(module, distribution), getattr(life_model_names, *life_model)
        )
    else:
        fitter = getattr(module, family)(getattr(module, distribution))
    x, Z, c = get_arrays(table)
    if "subject" in table:
        i, start = table.subject.to_numpy(), table.entry.to_numpy()
        return partial(fitter.fit_tvc, i=i, xl=start, xr=x, c=c, Z=Z)
    if "xr" in table:
        return partial(fitter.fit, x=table[["x", "xr"]].to_numpy(), Z=Z, c=2 - c)
    if "entry" in table:
        t = np.column_stack([table.entry, np.full(len(x), np.inf)])
        return partial(fitter.fit, x=x, Z=Z, c=c, t=t)
    return partial(fitter.fit, x=x, Z=Z, c=c)


def prepare_fit_survival(distribution, table):
    from survival.regression import SurvregData, SurvregDistribution, survreg_fit

    x, Z, c = get_arrays(table)
    X, status = np.column_stack([np.ones(len(x)), Z]), (1 - c).astype(np.int32)
    upper = table.xr.to_numpy() if "xr" in table else None
    status = status if upper is None else 3 * status
    return lambda: survreg_fit(
        SurvregData(x, status, X, upper), SurvregDistribution(distribution.lower())
    )


def prepare_fit_lifelines(distribution, table):
    import lifelines

    fitter = getattr(lifelines, f"{distribution}AFTFitter")
    entry = "entry" if "entry" in table else None
    columns = pd.DataFrame(
        table[[*get_covariate_names(table), "x", "event", *[entry] * bool(entry)]]
    )
    return lambda: fitter().fit(columns, "x", "event", entry_col=entry)


def get_loglik_with_errors(model):
    model.standard_errors()
    return [-model.neg_ll()]


def get_loglik_with_variance(fit):
    np.diag(fit.variance_matrix)
    return [fit.log_likelihood]


def make_fit_contender(prepare, answer, table):
    fit = prepare(table)
    return lambda: answer(fit())


def make_fit_case(
    name, label="", data=simulate_right_censored, peers=("surpyval",), *, title=None, **options
):
    distribution = name.split()[0]
    response = "Surv(d$x, d$event)"
    if data is simulate_inspections:
        response = "Surv(d$x, d$xr, 3 * d$event, type = 'interval')"
    every = {
        "R": R(f"f <- survreg({response} ~ Z, dist = '{distribution.lower()}'); f$loglik[2]"),
        "survival": partial(
            make_fit_contender,
            partial(prepare_fit_survival, distribution),
            get_loglik_with_variance,
        ),
        "lifelines": partial(
            make_fit_contender,
            partial(prepare_fit_lifelines, distribution),
            lambda f: [f.log_likelihood_],
        ),
        "surpyval": partial(
            make_fit_contender, partial(prepare_fit, "surpyval", name), get_loglik_with_errors
        ),
    }
    return Case(
        f"{title or name}{label}",
        data,
        partial(make_fit_contender, partial(prepare_fit, "survbook", name), get_loglik_with_errors),
        {peer: every[peer] for peer in peers},
        **{"limits": {"lifelines": 50_000, "surpyval": 50_000}} | options,
    )


def make_prediction_contender(prepare, prediction, table):
    model, Z = prepare(table)(), get_arrays(table)[1]
    return lambda: np.ravel(prediction(model, Z))


def make_prediction_case(
    title, survbook_contender, distribution="Weibull", *, r=None, options=None, **peers
):
    """Each contender is a function of its library's fitted AFT model and the covariates."""
    prepare = {
        "survbook": partial(prepare_fit, "survbook", f"{distribution} AFT"),
        "surpyval": partial(prepare_fit, "surpyval", f"{distribution} AFT"),
        "survival": partial(prepare_fit_survival, distribution),
        "lifelines": partial(prepare_fit_lifelines, distribution),
    }
    timed = {
        name: partial(make_prediction_contender, prepare[name], predict)
        for name, predict in peers.items()
    }
    if r:
        fit = f"f <- survreg(Surv(d$x, d$event) ~ Z, dist = '{distribution.lower()}', x = TRUE)"
        timed["R"] = R(r, fit)
    return Case(
        f"{distribution} AFT, {title}",
        simulate_right_censored,
        partial(make_prediction_contender, prepare["survbook"], survbook_contender),
        timed,
        **{"limits": dict.fromkeys(["R", "lifelines", "surpyval"], 50_000)} | (options or {}),
    )


def prepare_shape_bounds(library, method, table):
    fit = prepare_fit(library, "Weibull AFT", table)
    return lambda: fit().param_cb("beta", method=method)


def make_frame(Z):
    return pd.DataFrame(Z).add_prefix("z")


def compute_b10_bounds_survival(fit, Z):
    X = np.column_stack([np.ones(len(Z)), Z])
    result = fit.predict(X, "uquantile", se_fit=True, p=[0.1])
    center, se = np.ravel(result.fit), np.ravel(result.se_fit)
    return np.exp(center[:, None] + 1.959964 * se[:, None] * [-1, 1])


ALL, COMPILED = ("R", "survival", "lifelines", "surpyval"), ("R", "survival")
MEDIUM = (500, 50_000)
FITS = [
    make_fit_case("Weibull AFT", ", right-censored", peers=ALL),
    make_fit_case("LogNormal AFT", ", right-censored", peers=ALL),
    make_fit_case("LogLogistic AFT", peers=ALL),
    make_fit_case("Weibull AFT", ", intervals", simulate_inspections, [*COMPILED, "surpyval"]),
    make_fit_case("Weibull AFT", ", tied", partial(simulate_right_censored, tied=True), COMPILED),
    make_fit_case(
        "Weibull AFT", ", 95% censored", partial(simulate_right_censored, censored=0.95), COMPILED
    ),
    make_fit_case(
        "LogNormal AFT", ", 95% censored", partial(simulate_right_censored, censored=0.95), COMPILED
    ),
    make_fit_case(
        "Weibull AFT",
        ", 100 columns",
        partial(simulate_right_censored, columns=100),
        COMPILED,
        rows=MEDIUM,
    ),
    make_fit_case("Weibull AFT", ", Rossi's data", load_rossi_table, ALL, rows=(432,)),
    make_fit_case("Weibull PH", ", entry", simulate_table, ["lifelines", "surpyval"]),
    make_fit_case("Gamma AFT", ", uncensored", simulate_uncensored),
    make_fit_case("Gamma AFT", ", censored"),
    make_fit_case("Weibull PO"),
    make_fit_case("LogNormal PH"),
    make_fit_case("Weibull AH", data=simulate_shocks),
    make_fit_case(
        "Weibull life PowerExponential", data=simulate_life_test, title="Weibull accelerated life"
    ),
    make_fit_case("Weibull PH", ", start-stop", simulate_episodes),
    make_fit_case("Weibull AFT", ", start-stop", simulate_episodes),
]
PREDICTIONS = [
    make_prediction_case(
        "survival at 20 times",
        lambda model, Z: model.sf(TIMES, Z, grid=True),
        "LogNormal",
        r="t(pnorm(outer(predict(f, type = 'lp'), log(seq(5, 150, length = 20)), '-') / f$scale))",
        lifelines=lambda fit, Z: fit.predict_survival_function(make_frame(Z), TIMES).T,
        surpyval=lambda model, Z: model.sf(TIMES, Z, grid=True),
        options={"rows": MEDIUM},
    ),
    make_prediction_case(
        "mean lives",
        lambda model, Z: model.mean(Z),
        lifelines=lambda fit, Z: fit.predict_expectation(make_frame(Z)),
    ),
    make_prediction_case(
        "Wald bounds on B10 lives",
        lambda model, Z: model.qf_cb(0.1, Z),
        r="q <- predict(f, type = 'uquantile', p = 0.1, se.fit = TRUE); "
        "exp(rbind(q$fit - 1.959964 * q$se.fit, q$fit + 1.959964 * q$se.fit))",
        survival=compute_b10_bounds_survival,
    ),
    make_prediction_case(
        "Wald band at 20 times",
        lambda model, Z: model.cb(TIMES, Z[0]),
        surpyval=lambda model, Z: model.cb(TIMES, Z[0]),
        options={"rows": (500,)},
    ),
    # SurPyval caches a bound, so each call makes a new fit.
    Case(
        "Weibull AFT, fit and likelihood-ratio bounds",
        simulate_right_censored,
        partial(prepare_shape_bounds, "survbook", "profile"),
        {"surpyval": partial(prepare_shape_bounds, "surpyval", "lr")},
        limits={"surpyval": 500},
    ),
    make_prediction_case(
        "Cox-Snell residuals",
        lambda model, Z: model.compute_residuals(),
        r="exp((log(d$x) - predict(f, type = 'lp')) / f$scale)",
    ),
]
CASES = FITS + PREDICTIONS
