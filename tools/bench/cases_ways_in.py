"""Input interfaces: one fit from arrays, a table and a formula; factors, histories and dates."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case, R, get_arrays, get_covariate_names, simulate_table

TIMES = [20.0, 50.0, 80.0]
INTERFACES = ("arrays", "a table", "a formula")
SITES = np.array([f"site {k:03}" for k in range(300)])


def simulate_plain(rows):
    return simulate_table(rows, tied=True).drop(columns="entry")


def simulate_sites(levels, rows):
    """Each site has an equal number of events, so that every coefficient is finite."""
    table = simulate_plain(rows)
    return table.assign(site=table.groupby("event").cumcount() % levels)


def simulate_episodes(rows):
    """Subjects with five episodes each, in which the covariates change."""
    table = simulate_plain(rows)
    step, subject = np.arange(rows) % 5, np.arange(rows) // 5
    end = table.x.to_numpy()[subject * 5]
    return table.assign(
        id=subject, entry=end * step, x=end * (step + 1), event=table.event * (step == 4)
    )


def simulate_terms(table, terms):
    return " + ".join([*get_covariate_names(table), *terms])


def make_design_matrix(table, terms):
    """The design matrix, for the peers that have no formulas."""
    Z = get_arrays(table)[1]
    if "C(site)" in terms:
        return np.column_stack([Z, pd.get_dummies(table.site, drop_first=True, dtype=float)])
    if terms:  # with z1 itself, these span the natural spline on the quartiles
        z, knots = table.z1.to_numpy()[:, None], table.z1.quantile(np.linspace(0, 1, 5)).to_numpy()
        pieces = np.maximum(z - knots[:-1], 0) ** 3 / (knots[-1] - knots[:-1])
        return np.column_stack([Z, pieces[:, :-1] - pieces[:, -1:], table.z0 * table.z2])
    return Z


def get_covariate_arguments(interface, terms, table):
    """The table and the keywords that choose its covariates. Z_cols takes text for a factor."""
    if interface == "a formula":
        return table, {"formula": simulate_terms(table, terms)}
    if "site" in table:
        return table.assign(site=SITES[table.site.astype(int)]), {
            "Z_cols": [*get_covariate_names(table), "site"]
        }
    return table, {"Z_cols": get_covariate_names(table)}


def make_fit_call(name, interface, terms, table):
    import survbook

    fitter, history = getattr(survbook, name), ["id", "entry", "x"] if "id" in table else []
    if interface == "arrays":
        x, _, c = get_arrays(table)
        given = {"Z": np.ascontiguousarray(make_design_matrix(table, terms)), "c": c}
        if history:
            return partial(fitter.fit_tvc, *(table[each].to_numpy() for each in history), **given)
        return partial(fitter.fit, x, **given)
    table, columns = get_covariate_arguments(interface, terms, table)
    fit = fitter.fit_tvc_from_df if history else fitter.fit_from_df
    return partial(fit, table, *history or ["x"], event_col="event", **columns)


def make_survbook_contender(name, interface, terms, table):
    return partial(get_loglik, make_fit_call(name, interface, terms, table))


def get_loglik(fit):
    """The log-likelihood is compared, since it does not depend on how terms are coded."""
    model = fit()
    return [model.loglik + 0 * model.se[0]]


def prepare_cox_survival(terms, table):
    from survival.regression import coxph_fit

    Z, status = (
        np.ascontiguousarray(make_design_matrix(table, terms)),
        table.event.to_numpy(np.int32),
    )
    entry = {"entry": table.entry.to_numpy()} if "entry" in table else {}
    return lambda: [coxph_fit(table.x.to_numpy(), status, Z, **entry).loglik[-1]]


def prepare_weibull_survival(terms, table):
    from survival.regression import SurvregData, SurvregDistribution, survreg_fit

    X = np.column_stack([np.ones(len(table)), make_design_matrix(table, terms)])
    given = table.x.to_numpy(), table.event.to_numpy(np.int32), X, None
    return lambda: [survreg_fit(SurvregData(*given), SurvregDistribution("weibull")).log_likelihood]


MODELS = {
    "Cox": ("CoxPH", "coxph", prepare_cox_survival),
    "Weibull AFT": ("WeibullAFT", "survreg", prepare_weibull_survival),
}
# For each design: its table, and its further terms as we write them and as R does.
DESIGNS = {
    "10 columns": (simulate_plain, [], ""),
    "30 levels": (partial(simulate_sites, 30), ["C(site)"], "+ factor(d$site)"),
    "300 levels": (partial(simulate_sites, 300), ["C(site)"], "+ factor(d$site)"),
    "start-stop rows": (simulate_episodes, [], ""),
    "a spline and an interaction": (
        simulate_plain,
        ["ns(z1, df=4) - z1", "z0:z2"],
        "[, -2] + splines::ns(d$z1, df = 4) + d$z0:d$z2",
    ),
}


def make_fit_cases(model, design, interfaces=INTERFACES, rows=Case.rows, peer_max_rows=50_000):
    """The peers' work does not depend on survbook's interface, so they run in the formula case only."""
    (name, r_code, prepare_survival), (data, terms, R_terms) = MODELS[model], DESIGNS[design]
    entry = "d$entry, " if data is simulate_episodes else ""
    peers = {
        "R": R(f"{r_code}(Surv({entry}d$x, d$event) ~ Z{R_terms})$loglik[2]"),
        "survival": partial(prepare_survival, terms),
    }
    return [
        Case(
            f"{model} with {design}, from {interface}",
            data,
            partial(make_survbook_contender, name, interface, terms),
            peers if interface == "a formula" else {},
            rows=rows,
            tolerance=1e-7,
            limits=dict.fromkeys(peers, peer_max_rows),
        )
        for interface in interfaces
    ]


def prepare_timeline_fit(table):
    from survbook import CoxPH

    log = pd.concat([table.assign(x=table.entry), table[4::5]]).sort_values(["id", "x"])
    columns = {"Z_cols": get_covariate_names(table), "event_col": "event"}
    return partial(get_loglik, partial(CoxPH.fit_tvc_timeline_from_df, log, "id", "x", **columns))


def prepare_prediction(interface, table):
    """Survival at three times for every row, from a model fitted to the first few thousand."""
    model = make_fit_call("CoxPH", interface, ["C(site)"], table[:5000])()
    Z = (
        make_design_matrix(table, ["C(site)"])
        if interface == "arrays"
        else get_covariate_arguments(interface, [], table)[0]
    )
    Z = np.ascontiguousarray(Z) if interface == "arrays" else Z
    return lambda: model.sf(TIMES, Z, grid=True).mean(axis=0)


def prepare_prediction_lifelines(table):
    from lifelines import CoxPHFitter

    fit = CoxPHFitter().fit(table[:5000], "x", "event", formula=simulate_terms(table, ["C(site)"]))
    return lambda: fit.predict_survival_function(table, times=TIMES).mean(axis=1)


def prepare_durations(text, table):
    from survbook import durations

    days = np.random.default_rng(1).integers(0, 3000, len(table))
    start = pd.Series(pd.Timestamp("2000-01-01") + pd.to_timedelta(days, "D"))
    end = (start + pd.to_timedelta(table.x, "D")).where(table.event == 1)
    dates = [each.dt.strftime("%d/%m/%Y") if text else each for each in (start, end)]
    return lambda: [durations(*dates, unit="days", as_of="2020-01-01").x.mean()]


ENDS = (INTERFACES[0], INTERFACES[-1])
CASES = [
    *make_fit_cases("Cox", "10 columns"),
    *make_fit_cases("Weibull AFT", "10 columns"),
    *make_fit_cases("Cox", "30 levels"),
    *make_fit_cases("Weibull AFT", "30 levels", rows=(500, 50_000)),
    # 500 rows cannot determine 300 levels, and 500,000 make a matrix of more than a gigabyte.
    *make_fit_cases("Cox", "300 levels", ENDS, rows=(5_000, 50_000), peer_max_rows=5_000),
    *make_fit_cases("Cox", "a spline and an interaction", ENDS),
    *make_fit_cases("Cox", "start-stop rows"),
    Case(
        "Cox with a timeline",
        simulate_episodes,
        prepare_timeline_fit,
        {"survival": partial(prepare_cox_survival, [])},
        limits={"survival": 50_000},
    ),
    *(
        Case(
            f"Cox survival of each row with 30 levels, from {interface}",
            partial(simulate_sites, 30),
            partial(prepare_prediction, interface),
            {"lifelines": prepare_prediction_lifelines} if interface == "a formula" else {},
            tolerance=0.03,  # lifelines' baseline has no correction for ties
        )
        for interface in INTERFACES
    ),
    Case("Durations of dates", simulate_plain, partial(prepare_durations, False)),
    Case("Durations of dates as text", simulate_plain, partial(prepare_durations, True)),
]
