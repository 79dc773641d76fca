"""Scores of given predictions, and the validation of a Cox model."""

from functools import partial

import numpy as np
from harness import Case, R, get_arrays, get_covariate_names, simulate_table

HORIZONS = np.linspace(10.5, 100.5, 10)
CURVES = ("brier_score", "auc_td")  # these return their horizons too


def simulate_scores(rows, **options):
    """Outcomes with a risk score, and a stratum of about 100 rows."""
    table = simulate_table(rows, **options)
    Z = table[get_covariate_names(table)].to_numpy()
    risk = Z @ np.linspace(-1.5, 1.5, Z.shape[1]) / np.sqrt(Z.shape[1])
    stratum = np.random.default_rng(1).integers(0, rows // 100, rows)
    return table[["x", "event", "entry"]].assign(risk=risk, stratum=stratum)


def simulate_coarse_scores(rows):
    """Few events, and a score with some 60 values, as a single tree or a checklist gives."""
    return simulate_scores(rows, censored=0.95).round({"risk": 1})


def get_outcomes(table):
    return table["x"].to_numpy(), (1 - table["event"].to_numpy()).astype(int)


def make_structured_outcomes(table):
    from sksurv.util import Surv

    return Surv.from_arrays(table["event"] == 1, table["x"])


def get_survival_predictions(table):
    return np.exp(-np.outer(np.exp(table["risk"]), (HORIZONS / 100) ** 1.5))


def get_risk_scores(table):
    return table["risk"].to_numpy()


def make_survbook_contender(name, predict, *extra_options, **columns):
    """A contender that calls one of survbook's metrics."""

    def contender(table):
        from survbook import metrics

        extra = {role: table[column].to_numpy() for role, column in columns.items()}
        call = partial(
            getattr(metrics, name), *get_outcomes(table), predict(table), *extra_options, **extra
        )
        return (lambda: call()[1]) if name in CURVES else call

    return contender


def make_surpyval_contender(name, predict, *extra_options, **options):
    def contender(table):
        from surpyval import metrics

        call = partial(
            getattr(metrics, name), *get_outcomes(table), predict(table), *extra_options, **options
        )
        return (lambda: call()[1]) if name in CURVES else (lambda: float(call()))

    return contender


def prepare_concordance_survival(table, **options):
    from survival.core import CovariateMatrix, SurvivalData, concordancefit

    x, status, risk = (
        table["x"].to_numpy(),
        table["event"].to_numpy(np.int32),
        get_risk_scores(table),
    )
    options |= {"reverse": True, "std_err": False, "timefix": False}

    def call():
        scores = CovariateMatrix(risk, len(risk), 1)
        return concordancefit(SurvivalData(x, status), scores, **options).concordance

    return call


def prepare_concordance_lifelines(table):
    from lifelines.utils import concordance_index

    return partial(concordance_index, table["x"], -table["risk"], table["event"])


def make_r_concordance(extra_options=""):
    """R's quickest route: no model frame, no standard error and no search for near ties."""
    options = f"reverse = TRUE, std.err = FALSE, timefix = FALSE{extra_options}"
    return R(f"concordancefit(Surv(d$x, d$event), d$risk, {options})$concordance")


def prepare_brier_sksurv(table):
    from sksurv.metrics import brier_score

    y, S = make_structured_outcomes(table), get_survival_predictions(table)
    return lambda: brier_score(y, y, S, HORIZONS)[1]


def prepare_brier_survival(table):
    from survival.validation import brier

    x, status = table["x"].to_numpy(), table["event"].to_numpy(np.int32)
    failure = np.ascontiguousarray(1 - get_survival_predictions(table).T)
    return lambda: brier(x, status, HORIZONS, failure, timefix=False).brier


def integrate_scores(contender):
    """The mean height of a peer's Brier scores."""

    def prepare_average(table):
        call = contender(table)
        return lambda: np.trapezoid(call(), HORIZONS) / np.ptp(HORIZONS)

    return prepare_average


def get_failure_probabilities(table):
    return 1 - get_survival_predictions(table)


def prepare_auc_sksurv(table):
    from sksurv.metrics import cumulative_dynamic_auc

    y, F = make_structured_outcomes(table), get_failure_probabilities(table)
    return lambda: cumulative_dynamic_auc(y, y, F, HORIZONS)[0]


def prepare_auc_survival(table):
    from survival.validation import cumulative_dynamic_auc

    x, status, risk = (
        table["x"].to_numpy(),
        table["event"].to_numpy(np.int32),
        get_risk_scores(table),
    )
    return lambda: cumulative_dynamic_auc(x, status, risk, HORIZONS).auc


def prepare_calibration(table):
    from survbook.metrics import calibration_curve

    call = partial(
        calibration_curve, *get_outcomes(table), np.exp(-np.exp(get_risk_scores(table)) / 3), 50
    )
    return lambda: call().table["observed"]


CALIBRATION_R = """
group <- floor((rank(q) - 0.5) / length(q) * 10)
fit <- survfit(Surv(d$x, d$event) ~ group, conf.type = "log-log", timefix = FALSE)
predicted <- tapply(q, group, mean)
summary(fit, times = 50)$surv
"""


def prepare_cross_validation(table):
    from survbook import CoxPH
    from survbook.metrics import cross_validate

    x, Z, c = get_arrays(table)
    return lambda: cross_validate(CoxPH, x=x, Z=Z, c=c, random_state=0)["concordance"].mean()


def prepare_optimism(table):
    from survbook import CoxPH
    from survbook.metrics import bootstrap_optimism

    x, Z, c = get_arrays(table)
    return lambda: bootstrap_optimism(CoxPH, x=x, Z=Z, c=c, n_boot=3, random_state=0)["corrected"]


# coxph.fit skips the model frame and the concordance.
REFIT_R = """
y <- Surv(d$x, d$event); everyone <- seq_len(nrow(d))
fit <- function(k) coxph.fit(Z[k, ], y[k], NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL,
  resid = FALSE)$coefficients
score <- function(beta, k) concordancefit(y[k], drop(Z[k, ] %*% beta), reverse = TRUE,
  std.err = FALSE, timefix = FALSE)$concordance
"""
VALIDATE_R = """
fold <- sample(rep_len(1:5, nrow(d)))
mean(sapply(1:5, function(k) score(fit(fold != k), fold == k)))
"""
OPTIMISM_R = """
score(fit(everyone), everyone) - mean(replicate(3, {
  drawn <- sample(everyone, replace = TRUE); beta <- fit(drawn)
  score(beta, drawn) - score(beta, everyone)
}))
"""


def prepare_estimator_survbook(table):
    from survbook.sklearn import SurvivalRegressor, structured_y

    Z, y = get_arrays(table)[1], structured_y(table["x"], event=table["event"])
    return lambda: SurvivalRegressor().fit(Z, y).score(Z, y)


def prepare_estimator_sksurv(table):
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    Z, y = get_arrays(table)[1], make_structured_outcomes(table)
    return lambda: CoxPHSurvivalAnalysis(ties="efron").fit(Z, y).score(Z, y)


def make_concordance_case(name, data):
    peers = {
        "R": make_r_concordance(),
        "survival": prepare_concordance_survival,
        "surpyval": make_surpyval_contender("concordance_index", get_risk_scores),
        "lifelines": prepare_concordance_lifelines,
    }
    return Case(
        name,
        data,
        make_survbook_contender("concordance_index", get_risk_scores),
        peers,
        tolerance=1e-7,
    )


BRIER_PEERS = {
    "survival": prepare_brier_survival,
    "surpyval": make_surpyval_contender("brier_score", get_survival_predictions, HORIZONS),
    "scikit-survival": prepare_brier_sksurv,
}
# Folds and resamples are random, so their answers agree only to the noise of 500 rows.
RESAMPLED = 0.05

CASES = [
    make_concordance_case("Concordance, untied", simulate_scores),
    make_concordance_case("Concordance, tied", partial(simulate_scores, tied=True)),
    make_concordance_case("Concordance, tied scores, 95% censored", simulate_coarse_scores),
    # With entry or strata, R's survival 3.5 crashes unless it also finds the standard error.
    Case(
        "Concordance, entry",
        simulate_scores,
        make_survbook_contender("concordance_index", get_risk_scores, tl="entry"),
        {"R": R("concordance(Surv(entry, x, event) ~ risk, d, reverse = TRUE)[[1]]")},
    ),
    Case(
        "Concordance, strata of 100",
        simulate_scores,
        make_survbook_contender("concordance_index", get_risk_scores, strata="stratum"),
        {"R": R("concordance(Surv(x, event) ~ risk + strata(stratum), d, reverse = TRUE)[[1]]")},
    ),
    Case(
        "Uno's C",
        simulate_scores,
        make_survbook_contender("uno_concordance", get_risk_scores),
        {
            "R": make_r_concordance(extra_options=', timewt = "n/G2"'),
            "survival": partial(prepare_concordance_survival, timewt="n/G2"),
        },
    ),
    Case(
        "Brier score, 10 horizons",
        simulate_scores,
        make_survbook_contender("brier_score", get_survival_predictions, HORIZONS),
        BRIER_PEERS,
    ),
    Case(
        "Integrated Brier score",
        simulate_scores,
        make_survbook_contender("integrated_brier_score", get_survival_predictions, HORIZONS),
        {name: integrate_scores(peer) for name, peer in BRIER_PEERS.items()},
    ),
    Case(
        "AUC, 10 horizons",
        simulate_scores,
        make_survbook_contender("auc_td", get_risk_scores, HORIZONS),
        {
            "survival": prepare_auc_survival,
            "surpyval": make_surpyval_contender("auc_td", get_risk_scores, HORIZONS),
            "scikit-survival": prepare_auc_sksurv,
        },
    ),
    Case(
        "Calibration, 10 groups",
        simulate_scores,
        prepare_calibration,
        {"R": R(CALIBRATION_R, "q <- exp(-exp(d$risk) / 3)")},
    ),
    Case(
        "Cox, 5 folds",
        simulate_table,
        prepare_cross_validation,
        {"R": R(VALIDATE_R, REFIT_R)},
        tolerance=RESAMPLED,
    ),
    Case(
        "Cox, optimism from 3 resamples",
        simulate_table,
        prepare_optimism,
        {"R": R(OPTIMISM_R, REFIT_R)},
        tolerance=RESAMPLED,
    ),
    Case(
        "scikit-learn estimator, fit and score",
        simulate_table,
        prepare_estimator_survbook,
        {"scikit-survival": prepare_estimator_sksurv},
        limits={"scikit-survival": 50_000},
    ),
]
