"""Cox fits with standard errors."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case, R, get_arrays, simulate_table

LABELS = {"stratum": np.int32}  # tables are stored as floats
WEIGHTED = {"weight": "weights", "offset": "offset"}  # every library's names for these


def get_optional_columns(table, **columns):
    """The optional columns that a case uses, under one library's names for them."""
    used = {role: name for role, name in columns.items() if role in table}
    return {name: table[role].to_numpy(LABELS.get(role)) for role, name in used.items()}


def prepare_survbook(table):
    from survbook import CoxPH

    (x, Z, c), extra_options = (
        get_arrays(table),
        get_optional_columns(table, entry="tl", stratum="strata", **WEIGHTED),
    )

    def call():
        model = CoxPH.fit(x, Z, c, **extra_options)
        return [model.beta, model.se]

    return call


def prepare_survival(table):
    from survival.regression import coxph_fit

    (x, Z, c), extra_options = (
        get_arrays(table),
        get_optional_columns(table, entry="entry", stratum="strata", **WEIGHTED),
    )
    status = (1 - c).astype(np.int32)

    def call():
        fit = coxph_fit(x, status, Z, robust=False, **extra_options)
        return [fit.coefficients, np.sqrt(np.diag(fit.var))]

    return call


def prepare_surpyval(table):
    from surpyval import CoxPH

    (x, Z, c), extra_options = (
        get_arrays(table),
        get_optional_columns(table, entry="tl", stratum="strata"),
    )

    def call():
        model = CoxPH.fit(x=x, Z=Z, c=c, **extra_options)
        return [model.beta, model.summary()["se(coef)"]]

    return call


def prepare_lifelines(table):
    from lifelines import CoxPHFitter

    extra_options = {"entry_col": "entry" if "entry" in table else None}
    extra_options["strata"] = "stratum" if "stratum" in table else None

    def call():
        fit = CoxPHFitter().fit(table, "x", "event", **extra_options)
        return [fit.params_, fit.standard_errors_]

    return call


def prepare_sksurv(table):
    """It has no standard errors, so it is timed only where the coefficients are enough."""
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    x, Z, c = get_arrays(table)
    y = Surv.from_arrays(c == 0, x)
    return lambda: CoxPHSurvivalAnalysis(ties="breslow").fit(Z, y).coef_


def make_generator(rows, *, entry=False, per_stratum=0, weighted=False, **options):
    table, rng = simulate_table(rows, **options), np.random.default_rng(1)
    if per_stratum:
        table["stratum"] = rng.integers(0, rows // per_stratum, rows)
    if weighted:
        table = table.assign(weight=rng.uniform(0.5, 2, rows), offset=rng.normal(0, 0.3, rows))
    return table if entry else table.drop(columns="entry")


def simulate_episodes(rows):
    """Subjects with five episodes each, in which the covariates change."""
    table = make_generator(rows, tied=True)
    step, subject = np.arange(rows) % 5, np.arange(rows) // 5
    end = table.x.to_numpy()[subject * 5] * 5
    stop, start = end * (step + 1) / 5, end * step / 5
    return table.assign(id=subject, entry=start, x=stop, event=table.event * (step == 4))


def prepare_episode_fit(table):
    from survbook import CoxPH

    (x, Z, c), subject, entry = get_arrays(table), table.id.to_numpy(int), table.entry.to_numpy()

    def call():
        model = CoxPH.fit_tvc(subject, entry, x, c, Z)
        return [model.beta, model.se]

    return call


def load_rossi_episodes(rows):
    """The released prisoners, with a row for each man's week and whether he was employed in it."""
    from survbook.datasets import load_rossi_time_varying

    weeks = load_rossi_time_varying().head(rows)
    covariates = weeks[["fin", "age", "race", "wexp", "mar", "paro", "prio", "employed"]]
    table = pd.get_dummies(covariates, drop_first=True, dtype=float)
    table.columns = [f"z{j}" for j in range(table.shape[1])]
    return table.assign(id=weeks.id, entry=weeks.start, x=weeks.stop, event=weeks.event)


def prepare_breslow(table):
    from survbook import CoxPH

    x, Z, c = get_arrays(table)
    return lambda: CoxPH.fit(x, Z, c, tie_method="breslow").beta


def prepare_breslow_survival(table):
    from survival.regression import coxph_fit

    x, Z, c = get_arrays(table)
    status = (1 - c).astype(np.int32)
    return lambda: coxph_fit(x, status, Z, method="breslow").coefficients


def make_r_contender(model):
    return R(f"f <- coxph({model}); c(coef(f), sqrt(diag(vcov(f))))")


def make_fit_case(name, model="Surv(d$x, d$event) ~ Z", *, slow_peers=(), rows=Case.rows, **shape):
    """The peers that are in `slow_peers` on this shape get only the smallest table."""
    peers = {
        "R": make_r_contender(model),
        "survival": prepare_survival,
        "surpyval": prepare_surpyval,
        "lifelines": prepare_lifelines,
    }
    limits = dict.fromkeys(slow_peers, 500)
    return Case(
        name, partial(make_generator, **shape), prepare_survbook, peers, rows, limits=limits
    )


TRUNCATED = "Surv(d$entry, d$x, d$event) ~ Z"
EPISODE_PEERS = {"R": make_r_contender(TRUNCATED), "survival": prepare_survival}
CASES = [
    make_fit_case("Cox, tied", tied=True),
    make_fit_case("Cox, untied", slow_peers=["lifelines"]),
    make_fit_case("Cox, late entry", TRUNCATED, slow_peers=["lifelines"], entry=True),
    make_fit_case(
        "Cox, strata of 10",
        "Surv(d$x, d$event) ~ Z + strata(d$stratum)",
        slow_peers=["lifelines", "surpyval"],
        tied=True,
        per_stratum=10,
    ),
    make_fit_case("Cox, 95% censored", tied=True, censored=0.95, rows=(50_000, 500_000)),
    make_fit_case("Cox, 100 columns", tied=True, columns=100, rows=(500, 50_000)),
    Case(
        "Cox, weights and offsets",
        partial(make_generator, tied=True, weighted=True),
        prepare_survbook,
        {
            "R": make_r_contender(
                "Surv(d$x, d$event) ~ Z + offset(d$offset), weights = d$weight, robust = F"
            ),
            "survival": prepare_survival,
        },
    ),
    Case(
        "Cox, Breslow ties",
        partial(make_generator, tied=True),
        prepare_breslow,
        {
            "R": R("coef(coxph(Surv(d$x, d$event) ~ Z, ties = 'breslow'))"),
            "survival": prepare_breslow_survival,
            "scikit-survival": prepare_sksurv,
        },
        limits={"scikit-survival": 500},
    ),
    Case("Cox, start-stop", simulate_episodes, prepare_episode_fit, EPISODE_PEERS),
    Case(
        "Cox, Rossi's prisoners week by week",
        load_rossi_episodes,
        prepare_episode_fit,
        EPISODE_PEERS,
        (19_809,),
    ),
]
