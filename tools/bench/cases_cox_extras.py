"""The exact methods for ties, penalties and hazard ratios."""

from functools import partial

import numpy as np
from harness import Case, R, get_arrays, get_covariate_names, simulate_table

RESPONSE = "Surv(d$x, d$event)"
GLMNET = "suppressMessages(library(glmnet))"
PATH = np.geomspace(0.1, 0.005, 20)


def make_survbook_contender(**options):
    def contender(table):
        from survbook import CoxPH

        data, strata = get_arrays(table), table.get("stratum")
        return lambda: CoxPH.fit(*data, strata=strata, **options).beta

    return contender


def prepare_surpyval(**options):
    def contender(table):
        from surpyval import CoxPH

        (x, Z, c), strata = get_arrays(table), table.get("stratum")
        return lambda: CoxPH.fit(x=x, Z=Z, c=c, strata=strata, **options).beta

    return contender


def simulate_matched_sets(rows):
    """One occasion, and strata of ten: conditional logistic regression."""
    return simulate_table(rows, 4, censored=0.7).assign(x=1.0, stratum=np.arange(rows) // 10)


def make_tie_case(name, method, data, terms=None, **extra_options):
    peers = {"surpyval": prepare_surpyval(tie_method=method)}
    if terms:
        peers["R"] = R(f"coef(coxph({RESPONSE} ~ {terms}, ties = 'exact'))")
    return Case(name, data, make_survbook_contender(tie_method=method), peers, **extra_options)


def simulate_correlated(rows):
    """Each column shares half its variance with all the others."""
    table = simulate_table(rows, 100)
    table[get_covariate_names(table)] += np.random.default_rng(1).normal(size=(rows, 1))
    return table


def prepare_sksurv(penalties, l1_ratio):
    def contender(table):
        from sksurv.linear_model import CoxnetSurvivalAnalysis
        from sksurv.util import Surv

        x, Z, c = get_arrays(table)
        y = Surv.from_arrays(c == 0, x)
        net = CoxnetSurvivalAnalysis(alphas=penalties, l1_ratio=l1_ratio, tol=1e-9)

        def call():
            spread = Z.std(axis=0)
            return net.fit(Z / spread, y).coef_.T / spread

        return call

    return contender


def prepare_glmnet(penalties, l1_ratio):
    options = f"family = 'cox', alpha = {l1_ratio}, lambda = c({', '.join(map(str, penalties))})"
    options += ", thresh = 1e-8"  # at its default it stops 3% short on correlated columns
    return R(f"as.numeric(coef(glmnet(Z, {RESPONSE}, {options})))", GLMNET)


def prepare_ridge_survival(table):
    from survival.regression import CoxPenalty, coxpenal_fit

    x, Z, c = get_arrays(table)
    status, columns = (1 - c).astype(np.int32), [list(range(Z.shape[1]))]
    ridge = [CoxPenalty.ridge(theta=0.02 * (len(x) - 1))]
    return lambda: coxpenal_fit(x, status, Z, ridge, columns).coefficients


def make_penalty_case(name, data, l1_ratio, penalty=0.02, **extra_options):
    peers = {"R": prepare_glmnet([penalty], l1_ratio)}
    peers["surpyval"] = prepare_surpyval(penalizer=penalty, l1_ratio=l1_ratio)
    if l1_ratio:
        peers["scikit-survival"] = prepare_sksurv([penalty], l1_ratio)
    else:
        peers["survival"] = prepare_ridge_survival
    fit = make_survbook_contender(penalty=penalty, l1_ratio=l1_ratio)
    return Case(name, data, fit, peers, tolerance=0.02, **extra_options)  # the peers stop early


def prepare_lasso_path(table):
    from survbook import CoxPH

    data = get_arrays(table)
    return lambda: CoxPH.fit(*data, penalty=PATH[0], l1_ratio=1).penalty_path(PATH)


def make_prediction_contender(operation):
    """A contender that times `operation(model, Z)` on a model that is already fitted."""

    def contender(table):
        from survbook import CoxPH

        x, Z, c = get_arrays(table)
        return partial(operation, CoxPH.fit(x, Z, c), Z)

    return contender


rounded, wide = partial(simulate_table, columns=4, tied=True), partial(simulate_table, columns=100)
CASES = [
    make_tie_case("Cox, exact ties", "exact", rounded, limits={"surpyval": 50_000}),
    # The work is the rows times the largest tie. Past a few hundred in a tie, R overflows.
    make_tie_case(
        "Cox, kp ties",
        "kp",
        rounded,
        "Z",
        rows=(500, 5000, 50_000),
        limits={"R": 5000, "surpyval": 500},
    ),
    make_tie_case(
        "Cox, kp ties, strata of 10",
        "kp",
        simulate_matched_sets,
        "Z + strata(d$stratum)",
        limits={"surpyval": 500},
    ),
    make_penalty_case("Cox, lasso of 100 columns", wide, 1, limits={"surpyval": 500}),
    make_penalty_case(
        "Cox, elastic net of 100 correlated columns",
        simulate_correlated,
        0.5,
        0.005,
        rows=(500, 50_000),
        limits={"surpyval": 0, "R": 500},
    ),
    make_penalty_case("Cox, ridge", simulate_table, 0),
    Case(
        "Cox, lasso path of 20 penalties",
        partial(simulate_table, columns=30),
        prepare_lasso_path,
        {"R": prepare_glmnet(PATH, 1), "scikit-survival": prepare_sksurv(PATH, 1.0)},
        tolerance=0.02,
    ),
    Case(
        "Cox, hazard ratio of each row with bounds",
        simulate_table,
        make_prediction_contender(lambda model, Z: model.hazard_ratio(Z, Z[0]).iloc[-1]),
    ),
]
