"""Diagnostics, predictions and confidence intervals of a fitted Cox model."""

from functools import partial

import numpy as np
from cases_cox import get_optional_columns, make_generator
from harness import Case, R, get_arrays

TIMES, FEW_SUBJECTS = [20.0, 50.0, 80.0], 100  # whole curves are asked for only a few units
COXPH = "coxph(Surv(d$x, d$event) ~ Z"
FITTED = f"""f <- {COXPH}, x = TRUE)
few <- data.frame(row = 1:{FEW_SUBJECTS}); few$Z <- Z[1:{FEW_SUBJECTS}, ]"""
tied = partial(make_generator, tied=True)


def prepare_survbook_fit(table):
    """The call that fits a table, and its covariates."""
    from survbook import CoxPH

    x, Z, c = get_arrays(table)
    return partial(CoxPH.fit, x, Z, c, **get_optional_columns(table, stratum="strata")), Z


def prepare_survival_fit(table):
    from survival.regression import coxph_fit

    x, Z, c = get_arrays(table)
    strata = table.stratum.to_numpy(np.int32) if "stratum" in table else None
    return partial(coxph_fit, x, (1 - c).astype(np.int32), Z, strata=strata), Z


def prepare_lifelines_fit(table):
    from lifelines import CoxPHFitter

    return partial(CoxPHFitter().fit, table, "x", "event"), table


def make_fit_contender(library, operation):
    """A contender that times `operation(fit)`, which makes its own fit."""
    return lambda table: partial(operation, library(table)[0])


def make_prediction_contender(library, operation):
    """A contender that fits first, and then times `operation(model, Z, table)`."""

    def contender(table):
        fit, Z = library(table)
        return partial(operation, fit(), Z, table)

    return contender


def run_diagnostics(fit):
    model = fit()
    return [model.check_ph().statistic["GLOBAL"], *np.sqrt(model.robust_covariance().diagonal())]


def run_diagnostics_survival(fit):
    from survival.regression import cox_zph

    model = fit(robust=True)
    return [cox_zph(model).global_test.chisq, *np.sqrt(np.diag(model.var))]


def make_diagnostics_case(name, data):
    r_contender = (
        f"f <- {COXPH}, robust = TRUE); c(tail(cox.zph(f)$table[, 1], 1), sqrt(diag(vcov(f))))"
    )
    peers = {
        "R": R(r_contender),
        "survival": make_fit_contender(prepare_survival_fit, run_diagnostics_survival),
    }
    survbook_contender = make_fit_contender(prepare_survbook_fit, run_diagnostics)
    return Case(
        name, data, survbook_contender, peers, limits={"R": 500}
    )  # its score residuals are quadratic


def compute_residuals(model, Z, table):
    kinds = ["deviance", "dfbeta", "schoenfeld"]
    return [np.abs(model.compute_residuals(kind)).mean() for kind in kinds]


def compute_residuals_survival(model, Z, table):
    kinds = model.deviance_residuals(), model.dfbeta(), model.schoenfeld_residuals().residuals
    return [np.abs(kind).mean() for kind in kinds]


def predict_strata_survival(model, Z, table):
    strata = table.stratum.to_numpy(np.int32)
    return model.predict_survival_at(TIMES, newdata=Z, new_strata=strata).mean()


def compute_bounds_survival(model, Z, table):
    expected = model.predict("expected", newdata=Z, new_time=table.x.to_numpy(), se_fit=True)
    H, se = np.array(expected.fit), np.array(expected.se_fit)
    return np.exp(-H * np.exp(1.959964 * se / H)).mean()


def predict_curves_survival(model, Z, se_fit=False):
    """That peer gives whole curves, from which NumPy reads the answers."""
    (curves,) = model.survfit(Z[:FEW_SUBJECTS], se_fit=se_fit, censor=False)
    return np.array(curves.time), np.array(curves.cumhaz), curves


def compute_b10_bounds_survival(model, Z, table):
    times, H, curves = predict_curves_survival(model, Z, se_fit=True)
    spread = np.exp(1.959964 * np.array(curves.std_err) / H)
    return [
        times[(edge >= -np.log(0.9)).argmax(axis=0)].mean() for edge in (H * spread, H / spread)
    ]


def compute_b10_survival(model, Z, table):
    times, H, _ = predict_curves_survival(model, Z)
    return times[(-np.log(0.9) <= H).argmax(axis=0)].mean()


def compute_means_survival(model, Z, table):
    times, H, _ = predict_curves_survival(model, Z)
    return times[0] + (np.diff(np.minimum(times, 80), append=80) @ np.exp(-H)).mean()


def standardize_survival(model, Z, table):
    population = np.zeros(len(Z), np.int32), np.ones(len(Z))
    return np.ravel(model.expected_survival(Z, *population, times=TIMES).surv)


def make_prediction_case(
    name, data, survbook_contender, r_contender=None, survival=None, **options
):
    peers = {"R": R(r_contender, FITTED)} if r_contender else {}
    peers |= (
        {"survival": make_prediction_contender(prepare_survival_fit, survival)} if survival else {}
    )
    return Case(
        name,
        data,
        make_prediction_contender(prepare_survbook_fit, survbook_contender),
        peers,
        **options,
    )


# R has no profile bounds of its own. This is the recipe of Therneau and Grambsch.
PROFILE = """fall <- function(b) 2 * (f$loglik[2] - coxph(Surv(d$x, d$event) ~ Z[, -1] +
  offset(b * Z[, 1]), init = coef(f)[-1])$loglik[2]) - qchisq(0.95, 1)
sapply(c(-3, 3) * sqrt(vcov(f)[1, 1]), function(s) uniroot(fall, coef(f)[1] + c(0, s), tol = 1e-6)$root)"""
SMALL_SIZES = (500, 50_000)
CASES = [
    make_diagnostics_case("Cox with check_ph and sandwich, tied", tied),
    make_diagnostics_case("Cox with check_ph and sandwich, untied", make_generator),
    make_prediction_case(
        "Cox, deviance, dfbeta and Schoenfeld residuals",
        tied,
        compute_residuals,
        "sapply(c('deviance', 'dfbeta', 'schoenfeld'), function(k) mean(abs(resid(f, k))))",
        compute_residuals_survival,
        limits={"R": 500},
    ),
    Case(
        "Cox, survival of each row at 3 times",
        tied,
        make_prediction_contender(
            prepare_survbook_fit, lambda m, Z, _: m.sf(TIMES, Z, grid=True).mean()
        ),
        {
            "survival": make_prediction_contender(
                prepare_survival_fit, lambda m, Z, _: m.predict_survival_at(TIMES, newdata=Z).mean()
            ),
            "lifelines": make_prediction_contender(
                prepare_lifelines_fit,
                lambda m, Z, _: m.predict_survival_function(Z, times=TIMES).to_numpy().mean(),
            ),
        },
        tolerance=0.02,  # lifelines' baseline has no tie correction
    ),
    make_prediction_case(
        "Cox, survival of each row in strata of 250",
        partial(tied, per_stratum=250),
        lambda m, Z, table: m.sf(TIMES, Z, stratum=table.stratum, grid=True).mean(),
        survival=predict_strata_survival,
    ),
    make_prediction_case(
        "Cox, bounds on each row's survival",
        tied,
        lambda m, Z, table: m.cb(table.x, Z)[:, 0].mean(),
        """p <- predict(f, type = 'expected', se.fit = TRUE)
        mean(exp(-p$fit * exp(1.959964 * p$se.fit / p$fit)))""",
        compute_bounds_survival,
        tolerance=0.01,  # R gives a tied unit of the fit only its own part of the last jump
        limits={"R": 50_000},
    ),
    make_prediction_case(
        f"Cox, B10 life of {FEW_SUBJECTS} units",
        make_generator,
        lambda m, Z, _: m.qf(0.1, Z[:FEW_SUBJECTS]).mean(),
        "mean(quantile(survfit(f, few, se.fit = FALSE), 0.1, conf.int = FALSE))",
        compute_b10_survival,
        rows=SMALL_SIZES,  # the peers hold every curve whole
        limits={"R": 500},
    ),
    make_prediction_case(
        f"Cox, bounds on the B10 life of {FEW_SUBJECTS} units",
        make_generator,
        lambda m, Z, _: m.qf_cb(0.1, Z[:FEW_SUBJECTS]).mean(axis=0),
        "sapply(quantile(survfit(f, few, conf.type = 'log-log'), 0.1)[-1], mean)",
        compute_b10_bounds_survival,
        rows=SMALL_SIZES,
        limits={"R": 500},
    ),
    make_prediction_case(
        f"Cox, restricted mean of {FEW_SUBJECTS} units",
        make_generator,
        lambda m, Z, _: m.rmst(80, Z[:FEW_SUBJECTS]).mean(),
        "mean(summary(survfit(f, few, se.fit = FALSE), rmean = 80)$table[, 'rmean'])",
        compute_means_survival,
        rows=SMALL_SIZES,
        limits={"R": 500},
    ),
    make_prediction_case(
        "Cox, standardised survival at 3 times",
        tied,
        lambda m, Z, _: m.standardised_sf(TIMES, Z).sf,
        survival=standardize_survival,
    ),
    make_prediction_case(
        "Cox, profile bounds on a coefficient",
        tied,
        lambda m, Z, _: m.param_cb("beta_0", method="profile"),
        PROFILE,
        rows=SMALL_SIZES,
    ),
    Case(
        "Cox, Firth's correction",
        tied,
        make_fit_contender(prepare_survbook_fit, lambda fit: fit(firth=True).beta),
    ),
]
