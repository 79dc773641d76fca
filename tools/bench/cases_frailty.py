"""Shared frailty: fits with standard errors, whose coefficients are compared; curves; and bounds.

R and `survival` fit the Cox model. With a parametric baseline they maximise a penalised likelihood
instead of the integrated one, which gives another estimate.
"""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from harness import Case, R, get_arrays, make_distinct

SIZES, MEDIUM_SIZES = (500, 50_000, 500_000), (50_000,)


def simulate_groups(rows, *, size=10, theta=0.5, columns=5, tied=False, censored=0.3):
    """Weibull lifetimes in groups of about `size` that share a gamma frailty."""
    rng = np.random.default_rng(0)
    Z, group = rng.normal(size=(rows, columns)), rng.integers(0, rows // size, rows)
    Z[:, ::3] = Z[:, ::3] > 0.3
    frailty = rng.gamma(1 / theta, theta, rows // size)[group] if theta else 1
    risk = frailty * np.exp(Z @ np.linspace(-1.5, 1.5, columns) / np.sqrt(columns))
    life, limit = 100 * (rng.exponential(size=rows) / risk) ** (1 / 1.5), rng.uniform(0.05, 1, rows)
    limit *= np.quantile(life / limit, 1 - censored)
    x = (np.ceil if tied else make_distinct)(np.minimum(life, limit))
    table = pd.DataFrame(Z, columns=[f"z{j}" for j in range(columns)])
    return table.assign(x=x, event=1.0 * (life <= limit), group=group)


def load_kidney_table(rows):
    from survbook.datasets import load_kidney

    table = load_kidney().head(rows)[["age", "sex", "time", "status", "id"]]
    return table.set_axis(["z0", "z1", "x", "event", "group"], axis=1)


def import_fitter(name, family, table):
    """survbook and surpyval take the same call. No family means the Cox baseline."""
    library, (x, Z, c) = import_module(name), get_arrays(table)
    fitter = library.Frailty(library.Weibull, family=family) if family else library.CoxFrailty
    return partial(fitter.fit, x=x, Z=Z, c=c, groups=table["group"].to_numpy())


def prepare_fit(name, family, table):
    fitter = import_fitter(name, family, table)

    def call():
        model = fitter()
        model.standard_errors()
        return model.beta

    return call


def prepare_prediction(name, family, table):
    """Each row's marginal survival at its own time."""
    model, (x, Z, _) = import_fitter(name, family, table)(), get_arrays(table)
    return lambda: model.sf(x, Z)


def prepare_band(name, family, table):
    """A fit, since a Cox baseline's covariance is cached, and then 100 bands."""
    fitter, (x, Z, _) = import_fitter(name, family, table), get_arrays(table)
    times = np.linspace(*np.quantile(x, [0.05, 0.9]), 50)
    return lambda: fitter().cb(times, Z[:100], grid=True)


def prepare_profile(name, family, table):
    """With the fit, since surpyval caches an interval."""
    fitter = import_fitter(name, family, table)
    return lambda: fitter().param_cb("theta", method="profile")


def prepare_frailty_table(name, family, table):
    model = import_fitter(name, family, table)()
    return lambda: model.frailty_table().mean()


def prepare_survival(table):
    from survival.regression import CoxPenalty, coxpenal_fit

    x, Z, c = get_arrays(table)
    status, columns = (1 - c).astype(np.int32), np.column_stack([Z, table["group"]])
    penalty = [CoxPenalty.frailty()], [[Z.shape[1]]]
    return lambda: coxpenal_fit(x, status, columns, *penalty).coefficients


def make_cox_fit_case(description, rows, data=None, r_max_rows=500, **shape):
    """R and survival take time as the square of the groups, so they get tables of `r_max_rows` rows."""
    peers = {
        "R": R("coef(coxph(Surv(d$x, d$event) ~ Z + frailty(d$group)))[1:ncol(Z)]"),
        "survival": prepare_survival,
        "surpyval": partial(prepare_fit, "surpyval", None),
    }
    survbook_contender, data = (
        partial(prepare_fit, "survbook", None),
        data or partial(simulate_groups, **shape),
    )
    limits = {"R": r_max_rows, "survival": r_max_rows, "surpyval": 50_000}
    # R and survival stop their search for theta early, so their results are approximate.
    return Case(f"Cox frailty, {description}", data, survbook_contender, peers, rows, 2e-2, limits)


def make_case(name, operation, family, rows=SIZES, peer_max_rows=50_000, **shape):
    survbook_contender, peer_contender = (
        partial(operation, library, family) for library in ["survbook", "surpyval"]
    )
    peers = {"surpyval": peer_contender} if peer_max_rows else {}
    return Case(
        name,
        partial(simulate_groups, **shape),
        survbook_contender,
        peers,
        rows,
        1e-3,
        {"surpyval": peer_max_rows},
    )


CASES = [
    make_cox_fit_case("groups of 10", SIZES),
    make_cox_fit_case("tied pairs", SIZES, size=2, tied=True),
    make_cox_fit_case("groups of 200", SIZES[1:], r_max_rows=50_000, size=200, tied=True),
    make_cox_fit_case("none present", SIZES[:2], theta=0),
    make_cox_fit_case("95% censored", MEDIUM_SIZES, censored=0.95),
    make_cox_fit_case("100 columns", (10_000,), r_max_rows=10_000, columns=100, size=200),
    make_cox_fit_case("kidney catheters", (76,), load_kidney_table),
    make_case("Cox frailty, survival of every row", prepare_prediction, None),
    make_case("Cox frailty, fit and 100 bands", prepare_band, None, peer_max_rows=0),
    make_case(
        "Cox frailty, fit and profile interval", prepare_profile, None, SIZES[:2], peer_max_rows=0
    ),
    make_case("Cox frailty, table of groups", prepare_frailty_table, None, peer_max_rows=0),
    make_case("Weibull frailty, gamma", prepare_fit, "gamma", peer_max_rows=500_000),
    make_case("Weibull frailty, log-normal", prepare_fit, "lognormal", peer_max_rows=500_000),
    make_case("Weibull frailty, 95% censored", prepare_fit, "gamma", MEDIUM_SIZES, censored=0.95),
    make_case("Weibull frailty, survival of every row", prepare_prediction, "lognormal"),
    make_case("Weibull frailty, fit and 100 bands", prepare_band, "gamma", peer_max_rows=0),
    make_case(
        "Weibull frailty, fit and profile interval",
        prepare_profile,
        "gamma",
        SIZES[:2],
        peer_max_rows=500,
    ),
]
