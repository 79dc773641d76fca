"""Survival trees and forests. The Rust survival uses every core, and the others one.

Every library tries the square root of the columns in a node, and keeps 5 different rows in a leaf.
ranger counts a row each time it is drawn, so its limit is 8. survival draws without replacement,
and tries 10 cuts of a column where the others try all. Only survbook and surpyval keep two
failures in a leaf, which makes smaller trees under heavy censoring.

Random forests cannot agree exactly, so a fit is scored by its concordance on held-out rows. A peer's
risk is its cumulative hazard summed over the training times. survival's own `predict_risk` is that
at the last time only, which ranks worse: by about 0.015 on 500 rows.
"""

from functools import partial

import numpy as np
from harness import Case, R, get_arrays, simulate_table

HELD_OUT, STEPS = 1000, "non-parametric"
MANY_TREES, FEW_TREES = 50, 2  # trees; a peer's time grows about as the square of the rows
NOISE = {
    MANY_TREES: 0.05,
    FEW_TREES: 0.08,
}  # with 100 columns, a new seed moves a library's answer by 5%


class DeferredResult:
    """A result that is computed after the timed section."""

    def __init__(self, compute):
        self.work = compute

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.work(), dtype)


def prepare_survbook(outcomes, Z, trees, **options):
    from survbook import RandomSurvivalForest

    forest = RandomSurvivalForest.fit(Z=Z, **outcomes, n_trees=trees, random_state=1, **options)
    return {"risk": forest.mortality, "curves": lambda new, t: forest.sf(t, new), "model": forest}


def prepare_surpyval(outcomes, Z, trees, **options):
    from surpyval.ml import RandomSurvivalForest

    forest = RandomSurvivalForest.fit(Z=Z, **outcomes, n_trees=trees, random_state=1, **options)
    survival = partial(forest.sf, np.arange(10, 150, 10), grid=True)
    return {"risk": lambda new: -survival(new).sum(axis=1), "model": forest}


def prepare_sksurv(outcomes, Z, trees):
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    forest = RandomSurvivalForest(trees, min_samples_leaf=5, random_state=1)
    forest.fit(Z, Surv.from_arrays(outcomes["c"] == 0, outcomes["x"]))
    predict_curves = partial(forest.predict_survival_function, return_array=True)
    return {"risk": forest.predict, "curves": lambda new, _: predict_curves(new)}


def prepare_survival(outcomes, Z, trees):
    from survival.ml import SurvivalForestConfig, survival_forest

    mtry, status = int(np.sqrt(Z.shape[1])), (1 - outcomes["c"]).astype(np.int32)
    config = SurvivalForestConfig(trees, min_node_size=5, mtry=mtry, seed=1, oob_error=False)
    forest = survival_forest(Z.ravel(), *Z.shape, outcomes["x"], status, config)
    return {
        "risk": lambda new: np.sum(forest.predict_cumulative_hazard(new.ravel(), len(new)), axis=1),
        "curves": lambda new, _: np.array(forest.predict_survival(new.ravel(), len(new))),
    }


def make_ranger_contender(trees, timed, setup=""):
    """ranger as a contender. `as.double` scores a forest after the timed section."""
    common = f"""
    library(ranger); new <- seq_len({HELD_OUT}); y <- Surv(d$x, d$event)
    grow <- function(k = -new) ranger(x = Z[k, ], y = y[k], num.trees = {trees}, min.node.size = 8,
      num.threads = 1, oob.error = FALSE, verbose = FALSE, seed = 1)
    ask <- function(f, k = new) predict(f, Z[k, ], num.threads = 1, verbose = FALSE)
    judge <- function(risk) concordance(y[new] ~ risk, reverse = TRUE)$concordance
    as.double.ranger <- function(f, ...) judge(rowSums(ask(f)$chf))
    """
    return R(timed, common + setup)


def make_generator(rows, **shape):
    return simulate_table(rows + HELD_OUT, **shape).drop(columns="entry")


def get_outcomes(x, c):
    return {"x": x, "c": c}


def simulate_inspections(x, c):
    """Each unit is inspected every 20 hours, on its own schedule."""
    since = np.random.default_rng(0).uniform(0, 20, len(x))
    low, high = np.maximum(x - since, 0), x - since + 20
    return {"xl": np.where(c == 0, low, x), "xr": np.where(c == 0, high, np.inf)}


def score_held_out(risk, x, c):
    """The concordance of the held-out rows' risks."""
    k = min(len(risk), HELD_OUT)
    is_earlier = (x[:k, None] < x[:k]) & (c[:k, None] == 0)
    return np.mean(np.sign(risk[:k, None] - risk[:k])[is_earlier]) / 2 + 0.5


def fit_training_rows(fit_forest, trees, table, observed=get_outcomes):
    """Grow a forest on the rows that are not held out."""
    x, Z, c = get_arrays(table)
    outcomes = observed(x[HELD_OUT:], c[HELD_OUT:])
    fit_forest(
        observed(x[:200], c[:200]), Z[:200], 1
    )  # so that a peer that runs once is not timed importing

    def call():
        forest = fit_forest(outcomes, Z[HELD_OUT:], trees)
        return DeferredResult(lambda: score_held_out(forest["risk"](Z[:HELD_OUT]), x, c))

    return call


def predict_curves(fit_forest, trees, table):
    """Each held-out row's survival at every training time. The answer is its mean at the first."""
    x, Z, c = get_arrays(table)
    forest = fit_forest(get_outcomes(x[HELD_OUT:], c[HELD_OUT:]), Z[HELD_OUT:], trees)
    times = np.unique(x[HELD_OUT:])
    return lambda: forest["curves"](Z[:HELD_OUT], times)[:, 0].mean()


def predict_risks(fit_forest, trees, table):
    """The risks of all but the last 1,000 rows, from a forest grown on those."""
    x, Z, c = get_arrays(table)
    forest = fit_forest(get_outcomes(x[-HELD_OUT:], c[-HELD_OUT:]), Z[-HELD_OUT:], trees)
    return lambda: DeferredResult(partial(score_held_out, forest["risk"](Z[:-HELD_OUT]), x, c))


def score_out_of_bag(fit_forest, trees, table):
    """The covariates' importances, and the log-likelihood out of bag, which is the answer."""
    x, Z, c = get_arrays(table)
    forest = fit_forest(get_outcomes(x[HELD_OUT:], c[HELD_OUT:]), Z[HELD_OUT:], trees)["model"]
    return lambda: (forest.feature_importances(n_repeats=1), forest.oob_log_likelihood())[1]


def make_log_rank_case(name, operation, trees, rows, limits=None, **shape):
    """Return a case for Nelson-Aalen forests, which every peer can grow."""
    r_contender = {
        fit_training_rows: ["grow()"],
        predict_curves: ["mean(ask(f)$survival[, 1])", "f <- grow()"],
        predict_risks: [
            "judge(rowSums(ask(f, -last)$chf)[new])",
            "last <- nrow(d) + 1 - new; f <- grow(last)",
        ],
    }
    peers = {
        "ranger": make_ranger_contender(trees, *r_contender[operation]),
        "scikit-survival": partial(operation, prepare_sksurv, trees),
        "survival": partial(operation, prepare_survival, trees),
    }
    survbook_contender = partial(operation, partial(prepare_survbook, kind=STEPS), trees)
    max_rows = dict.fromkeys(peers, 5000) | (limits or {})
    return Case(
        name,
        partial(make_generator, **shape),
        survbook_contender,
        peers,
        rows,
        NOISE[trees],
        max_rows,
    )


def make_surpyval_case(name, operation, trees, rows, **options):
    """Return a case that surpyval alone among the peers supports."""
    survbook_contender, peer_contender = (
        partial(operation, partial(f, **options), trees) for f in LIKE_SURPYVAL
    )
    return Case(
        name,
        make_generator,
        survbook_contender,
        {"surpyval": peer_contender},
        rows,
        NOISE[trees],
        {"surpyval": 500},
    )


LIKE_SURPYVAL = prepare_survbook, prepare_surpyval
LARGE, ALL = (5000, 50_000, 500_000), (500, 50_000, 500_000)
INTERVAL_OUTCOMES = partial(fit_training_rows, observed=simulate_inspections)
CASES = [
    make_log_rank_case("Forest of 50 trees", fit_training_rows, MANY_TREES, (500,)),
    make_log_rank_case(
        "Forest of 50 trees, tied", fit_training_rows, MANY_TREES, (500,), tied=True
    ),
    make_log_rank_case(
        "Forest of 50 trees, 100 columns", fit_training_rows, MANY_TREES, (500,), columns=100
    ),
    make_log_rank_case(
        "Forest of 50 trees, 95% censored", fit_training_rows, MANY_TREES, (500,), censored=0.95
    ),
    make_log_rank_case("Forest of 2 trees", fit_training_rows, FEW_TREES, LARGE),
    make_log_rank_case(
        "Forest of 2 trees, tied",
        fit_training_rows,
        FEW_TREES,
        LARGE,
        {"scikit-survival": 50_000},
        tied=True,
    ),
    make_log_rank_case("Forest, whole curves", predict_curves, MANY_TREES, (500,)),
    make_log_rank_case(
        "Forest, whole curves, tied", predict_curves, MANY_TREES, (500, 2000), tied=True
    ),
    make_log_rank_case("Forest, risks of new rows", predict_risks, MANY_TREES, LARGE, tied=True),
    make_surpyval_case("Forest of 2 Weibull trees", fit_training_rows, FEW_TREES, ALL),
    make_surpyval_case(
        "Forest of 2 exponential trees", fit_training_rows, FEW_TREES, ALL[:2], kind="exponential"
    ),
    make_surpyval_case(
        "Forest of 2 trees that test",
        fit_training_rows,
        FEW_TREES,
        ALL[:2],
        kind=STEPS,
        selection="ctree",
    ),
    # surpyval optimises at every cut here, and is too slow to wait for even at 500 rows.
    Case(
        "Forest of 2 Weibull trees, intervals",
        make_generator,
        partial(INTERVAL_OUTCOMES, prepare_survbook, FEW_TREES),
        rows=ALL[:2],
    ),
    make_surpyval_case(
        "Forest of 2 Turnbull trees, intervals", INTERVAL_OUTCOMES, FEW_TREES, ALL[:2], kind=STEPS
    ),
    make_surpyval_case(
        "Forest, out of bag", score_out_of_bag, MANY_TREES, (500, 5000), kind=STEPS, max_depth=3
    ),
]
