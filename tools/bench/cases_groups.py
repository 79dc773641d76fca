"""Nonparametric curves, the log-rank test and competing risks."""

from functools import partial

import numpy as np
from harness import Case, R, get_arrays, simulate_table

TIMES = np.array([30.0, 60, 90])


def simulate_inspections(rows, shared=False):
    """Failures found at inspections 25 apart, on one schedule or on each unit's own."""
    table = simulate_table(rows, 1)
    phase = 0 if shared else np.random.default_rng(1).uniform(0, 25, rows).round(4)
    upper = (phase + 25 * np.ceil((table.x - phase) / 25)).round(4)
    lower = np.maximum(upper - 25, 1e-5).round(5)
    return table[["event"]].assign(lower=lower, upper=np.where(table.event, upper, np.inf))


def prepare_turnbull_survbook(table):
    from survbook import Turnbull

    return lambda: Turnbull.fit(xl=table.lower, xr=table.upper).sf([50, 100])


def prepare_turnbull_bounds(table):
    from survbook import Turnbull

    return lambda: Turnbull.fit_from_df(table, xl_col="lower", xr_col="upper").cb([50, 100])


def prepare_turnbull_surpyval(table):
    from surpyval import Turnbull

    ends = {"xl": table.lower.to_numpy(), "xr": table.upper.to_numpy()}
    return lambda: Turnbull.fit(**ends, turnbull_estimator="Kaplan-Meier").sf([50, 100])


def prepare_turnbull_survival(table):
    from survival.interval import turnbull

    lower, status = table.lower.to_numpy(), (3 * table.event).to_numpy(np.int32)
    upper = np.where(status, table.upper, lower)

    def call():
        curve = turnbull(lower, upper, status, se_fit=False).curves[0]
        return np.array(curve.surv)[np.searchsorted(curve.time, [50, 100], "right") - 1]

    return call


def make_turnbull_case(name, shared, limits):
    fit = 'survfit(Surv(d$lower, upper, type = "interval2") ~ 1, se.fit = FALSE, robust = FALSE)'
    setup = "upper <- ifelse(d$event == 1, d$upper, NA)"
    peers = {
        "R": R(f"summary({fit}, times = c(50, 100))$surv", setup),
        "survival": prepare_turnbull_survival,
        "surpyval": prepare_turnbull_surpyval,
    }
    # The peers stop EM early, and some put each step in the middle of its cell.
    data = partial(simulate_inspections, shared=shared)
    return Case(name, data, prepare_turnbull_survbook, peers, tolerance=0.1, limits=limits)


def simulate_causes(rows, columns=1, tied=True, groups=4, per_stratum=0):
    table, rng = simulate_table(rows, columns, tied=tied), np.random.default_rng(1)
    table["cause"] = table.event * rng.integers(1, 3, rows)
    table["group"] = rng.integers(0, groups, rows)
    if per_stratum:
        table["stratum"] = rng.integers(0, rows // per_stratum, rows)
    return table


def get_columns(table):
    return table.x.to_numpy(), *(table[n].to_numpy(np.int32) for n in ("event", "group", "cause"))


def get_strata(table):
    return table.stratum.to_numpy(np.int32) if "stratum" in table else None


def make_column_contender(operation):
    """A contender that times `operation(x, event, group, strata)`."""
    return lambda table: partial(operation, *get_columns(table)[:3], get_strata(table))


def compute_bounds_survbook(x, event, group, strata):
    from survbook import KaplanMeier

    return KaplanMeier.fit(x, event=event).cb(TIMES)[:, 0]


def compute_bounds_survival(x, event, group, strata):
    from survival.surv_analysis import survfitkm

    curve = survfitkm(x, event, conf_type="log-log")
    return np.asarray(curve.lower)[np.searchsorted(curve.time, TIMES, "right") - 1]


def compute_bounds_surpyval(x, event, group, strata):
    from surpyval import KaplanMeier

    return KaplanMeier.fit(x, 1 - event).cb(TIMES)[:, 0]


def compute_hazard_survbook(x, event, group, strata):
    from survbook import NelsonAalen

    return NelsonAalen.fit(x, event=event).Hf(TIMES)


def compute_hazard_survival(x, event, group, strata):
    from survival.surv_analysis import nelson_aalen

    curve = nelson_aalen(x, event)
    return np.asarray(curve.cumulative_hazard)[np.searchsorted(curve.time, TIMES, "right") - 1]


def compute_hazard_surpyval(x, event, group, strata):
    from surpyval import NelsonAalen

    return NelsonAalen.fit(x, 1 - event).Hf(TIMES)


def compute_means_survbook(table):
    from survbook import KaplanMeier

    def call():
        curves = KaplanMeier.fit_from_df(table, "x", event_col="event", strata_col="group")
        each = {"stratum": curves.strata_labels}
        return [curves.rmst(60, **each), curves.rmst_se(60, **each)]

    return call


def compute_means_survival(x, event, group, strata):
    from survival.surv_analysis import survfitkm, survmean

    means = survmean(survfitkm(x, event, strata=group), rmean="60")
    return [means.rmean, means.se_rmean]


def make_means_case(name, **shape):
    table = "summary(survfit(Surv(x, event) ~ group, d), rmean = 60)$table"
    peers = {"R": R(f"c({table}[, c('rmean', 'se(rmean)')])")}
    peers["survival"] = make_column_contender(compute_means_survival)
    return Case(name, partial(simulate_causes, **shape), compute_means_survbook, peers)


def prepare_truncated_survbook(table):
    from survbook import KaplanMeier

    columns = {"event_col": "event", "tl_col": "entry"}
    return lambda: KaplanMeier.fit_from_df(table, "x", **columns).sf(TIMES)


def prepare_truncated_survival(table):
    from survival.surv_analysis import survfitkm

    (x, event, _, _), entry = get_columns(table), table.entry.to_numpy()

    def call():
        curve = survfitkm(x, event, entry, se_fit=False)
        return np.asarray(curve.surv)[np.searchsorted(curve.time, TIMES, "right") - 1]

    return call


def make_logrank_case(name, rho=0, **shape):
    def prepare_survbook(x, event, group, strata):
        from survbook import logrank

        return logrank(x, event=event, groups=group, strata=strata, rho=rho).statistic

    def prepare_survival(x, event, group, strata):
        from survival.surv_analysis import survdiff

        return survdiff(x, event, group, strata=strata, rho=rho).chisq

    def prepare_surpyval(x, event, group, strata):
        from surpyval import logrank

        weights = {"weighting": "fleming-harrington", "rho": rho} if rho else {}
        return logrank(x, group, 1 - event, strata=strata, **weights).statistic

    def prepare_lifelines(x, event, group, strata):
        from lifelines.statistics import multivariate_logrank_test

        return multivariate_logrank_test(x, group, event).test_statistic

    terms = "group + strata(stratum)" if "per_stratum" in shape else "group"
    peers = {
        "R": R(f"survdiff(Surv(x, event) ~ {terms}, d, rho = {rho})$chisq"),
        "survival": make_column_contender(prepare_survival),
        "surpyval": make_column_contender(prepare_surpyval),
    }
    if not rho and "per_stratum" not in shape:
        peers["lifelines"] = make_column_contender(prepare_lifelines)
    return Case(
        name, partial(simulate_causes, **shape), make_column_contender(prepare_survbook), peers
    )


def prepare_incidence_survbook(table):
    from survbook import AalenJohansen

    x, _, _, cause = get_columns(table)

    def call():
        curves = AalenJohansen.fit(x, causes=cause)
        return [curves.cif(TIMES, 1), curves.cif_se(TIMES, 1)]

    return call


def prepare_incidence_survival(table):
    from survival.surv_analysis import survfitaj

    x, _, _, cause = get_columns(table)

    def call():
        fit = survfitaj(x, cause, ["first", "second"])
        rows = np.searchsorted(fit.time, TIMES, "right") - 1
        return [np.asarray(each)[rows, 1] for each in (fit.pstate, fit.std_err)]

    return call


def prepare_incidence_sksurv(table):
    from sksurv.nonparametric import cumulative_incidence_competing_risks as estimate

    x, _, _, cause = get_columns(table)

    def call():
        times, F, bounds = estimate(cause, x, conf_type="log-log")
        rows = np.searchsorted(times, TIMES, "right") - 1
        F, lower = F[1, rows], bounds[1, 0, rows]
        return [F, np.abs(np.log(np.log(lower) / np.log(F)) * F * np.log(F)) / 1.959964]

    return call


def prepare_fine_gray_survbook(table):
    from survbook import FineGray

    (x, Z, _), cause = get_arrays(table), get_columns(table)[3]

    return lambda: FineGray.fit(x, Z, causes=cause, cause=1).beta


def prepare_fine_gray_bounds(table):
    from survbook import FineGray

    options = {"formula": "z0 + z1 + C(group)", "cause_col": "cause", "cause": 1}

    def call():
        model = FineGray.fit_from_df(table, "x", **options)
        return model.cif_cb(TIMES, table, grid=True).mean(axis=0)

    return call


def prepare_fine_gray_survival(table):
    from survival.regression import finegray_regression

    (x, Z, _), cause = get_arrays(table), get_columns(table)[3]
    return lambda: finegray_regression(x, cause, Z, 1).coefficients


def prepare_fine_gray_surpyval(table):
    from surpyval import FineGray

    (x, Z, c), cause = get_arrays(table), [int(each) or None for each in table.cause]
    return lambda: FineGray.fit(x, Z, cause, c, event=1).beta


def evaluate_at_times(column, response="d$x, d$event"):
    fit = f"survfit(Surv({response}) ~ 1, conf.type = 'log-log')"
    return R(f"summary({fit}, times = c(30, 60, 90))${column}")


untied = partial(simulate_causes, tied=False)
CASES = [
    Case(
        "Kaplan-Meier with bounds",
        untied,
        make_column_contender(compute_bounds_survbook),
        {
            "R": evaluate_at_times("lower"),
            "survival": make_column_contender(compute_bounds_survival),
            "surpyval": make_column_contender(compute_bounds_surpyval),
        },
    ),
    Case(
        "Kaplan-Meier, entry, from a table",
        untied,
        prepare_truncated_survbook,
        {
            "R": evaluate_at_times("surv", "d$entry, d$x, d$event"),
            "survival": prepare_truncated_survival,
        },
    ),
    Case(
        "Nelson-Aalen, tied",
        simulate_causes,
        make_column_contender(compute_hazard_survbook),
        {
            "R": evaluate_at_times("cumhaz"),
            "survival": make_column_contender(compute_hazard_survival),
            "surpyval": make_column_contender(compute_hazard_surpyval),
        },
    ),
    make_means_case("Restricted means of 20 groups, with errors", tied=False, groups=20),
    make_logrank_case("Log-rank, four groups"),
    make_logrank_case("Log-rank, 30 groups, untied", tied=False, groups=30),
    make_logrank_case("Log-rank, weighted, strata of 100", rho=1, per_stratum=100),
    make_turnbull_case("Turnbull, own inspections", False, {"R": 500, "survival": 500}),
    make_turnbull_case("Turnbull, shared inspections", True, {}),
    Case("Turnbull with bounds, from a table", simulate_inspections, prepare_turnbull_bounds),
    Case(
        "Aalen-Johansen, with errors",
        simulate_causes,
        prepare_incidence_survbook,
        {
            "R": R(
                "f <- cmprsk::timepoints(cmprsk::cuminc(d$x, d$cause), c(30, 60, 90)); "
                "c(f$est[1, ], sqrt(f$var[1, ]))"
            ),
            "survival": prepare_incidence_survival,
            "scikit-survival": prepare_incidence_sksurv,
        },
        tolerance=1e-3,
    ),
    # Every fit also computes standard errors. They are not compared, because the survival package's are
    # those of the inverse information, where the others' are the sandwich.
    Case(
        "Fine-Gray, with errors",
        partial(untied, columns=10),
        prepare_fine_gray_survbook,
        {
            "R": R("cmprsk::crr(d$x, d$cause, Z)$coef"),
            "survival": prepare_fine_gray_survival,
            "surpyval": prepare_fine_gray_surpyval,
        },
        limits={"R": 5000, "survival": 5000},
    ),
    Case(
        "Fine-Gray, formula, bounds for each row",
        partial(simulate_causes, columns=2),
        prepare_fine_gray_bounds,
    ),
]
