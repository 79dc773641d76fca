"""The Cox model through its public API: a case solved by hand, R's values, and invariances."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from survbook import CoxPH, InfiniteEstimateWarning, SurvbookWarning
from survbook.datasets import load_rossi, load_veteran

# Four subjects: one with z = 0 fails first, then one of each kind together; the last is censored.
FOUR_SUBJECTS = {"x": [1, 2, 2, 3], "Z": [0, 1, 0, 1], "event": [1, 1, 1, 0]}
# What the tie contributes, with r = exp(beta). The first event contributes 1 / (2r + 2).
TIE_TERMS = {
    "breslow": lambda r: r / (2 * r + 1) ** 2,
    "efron": lambda r: r / (2 * r + 1) / (2 * r + 1 - (r + 1) / 2),
    "exact": lambda r: r / (2 * r + 1) / (r + 1) + 1 / (2 * r + 1) * r / (2 * r),
    "kp": lambda r: r / (r * r + 2 * r),
}


def test_breslow_fit_matches_hand_derivation():
    model = CoxPH.fit(**FOUR_SUBJECTS, tie_method="breslow")
    r = (np.sqrt(5) - 1) / 4  # the score is zero where 4 r**2 + 2 r = 1
    assert_allclose(model.beta, np.log(r))
    assert_allclose(model.se**-2, r / (r + 1) ** 2 + 4 * r / (2 * r + 1) ** 2)
    h = np.array([1 / (2 * r + 2), 2 / (2 * r + 1)])
    assert_allclose(model.h0, h)
    assert_allclose(model.sf([0.5, 1, 2.5], 1), np.exp(-r * np.r_[0, h.cumsum()]))
    expected = [h[0], r * h.sum(), h.sum(), r * h.sum()]
    assert_allclose(
        model.compute_residuals("martingale"), np.subtract(FOUR_SUBJECTS["event"], expected)
    )


@pytest.mark.parametrize("method", TIE_TERMS)
def test_each_tie_method_matches_hand_derivation(method):
    def compute_loglik(beta):
        return np.log(TIE_TERMS[method](np.exp(beta)) / (2 * np.exp(beta) + 2))

    fixed = CoxPH.fit(
        **FOUR_SUBJECTS | {"Z": None}, offset=0.7 * np.array(FOUR_SUBJECTS["Z"]), tie_method=method
    )
    assert_allclose(fixed.loglik, compute_loglik(0.7))
    if method in ("exact", "kp"):  # these two increase monotonically as r falls to 0
        with pytest.warns(InfiniteEstimateWarning):
            assert CoxPH.fit(**FOUR_SUBJECTS, tie_method=method).beta == [-np.inf]
    else:
        optimum = minimize_scalar(lambda beta: -compute_loglik(beta), (-2, 0))
        assert_allclose(CoxPH.fit(**FOUR_SUBJECTS, tie_method=method).beta, optimum.x, atol=1e-6)


def get_main_results(model):
    return [
        *model.beta,
        *model.se,
        model.loglik_null,
        model.loglik,
        model.tests().statistic["score"],
    ]


# From coxph in R's survival 3.5-3, whose ties = "exact" is our "kp".
R_ROSSI_RESULTS = {
    "efron": "-0.34695446 -0.067105329 0.096893199 0.19024727 0.020850546 0.027253376 -675.38063 -660.85703 29.033524",
    "breslow": "-0.34644402 -0.066920769 0.096528277 0.19023565 0.02083973 0.027241211 -675.68339 -661.23261 28.887067",
    "kp": "-0.34868133 -0.067249804 0.097304586 0.19085165 0.020891062 0.027395606 -613.75281 -599.21824 29.0395",
}


@pytest.mark.parametrize("method", R_ROSSI_RESULTS)
def test_rossi_matches_r(method):
    model = CoxPH.fit_from_df(
        load_rossi(), "week", formula="fin + age + prio", event_col="arrest", tie_method=method
    )
    assert_allclose(
        get_main_results(model), np.array(R_ROSSI_RESULTS[method].split(), float), rtol=1e-6
    )


def test_entry_strata_weights_and_offset_together_match_r():
    table = load_veteran()
    table = table.assign(
        w=1 + table.age % 3, entry=table.time * (table.diagtime % 4) // 5, known=table.prior / 20
    )

    def fit_veterans(**options):
        columns = {"event_col": "status", "tl_col": "entry", "strata_col": "celltype"}
        return CoxPH.fit_from_df(table, "time", ["karno", "trt"], **columns, **options)

    model = fit_veterans(weights_col="w", offset_col="known")
    expected = [
        -0.028434704,
        0.22134224,
        0.0040572112,
        0.14191653,
        -734.28788,
        -708.35747,
        53.799967,
    ]
    assert_allclose(get_main_results(model), expected, rtol=1e-6)
    assert_allclose(model.check_ph().statistic, [4.7201234, 0.10004376, 4.7579766], rtol=1e-6)
    assert_allclose(
        model.robust_summary(table.diagtime % 20).se, [0.0054527081, 0.14843809], rtol=1e-6
    )

    model, profile = fit_veterans(weights_col="w"), {"karno": 60, "trt": 1, "celltype": "large"}
    assert_allclose(model.sf([50, 150], profile), [0.66947918, 0.37348246], rtol=1e-6)
    assert_allclose(
        model.cb([50, 150], profile),
        [[0.44871373, 0.81798353], [0.21710493, 0.52989588]],
        rtol=1e-6,
    )

    model = fit_veterans(tie_method="kp")
    assert_allclose([*model.beta, model.loglik], [-0.026220475, 0.20593418, -266.8118], rtol=1e-6)


@st.composite
def draw_study(draw):
    """Draw a small table with ties, entry, strata and counts, and a method of ties."""
    rng, size = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(25, 60))
    entry = rng.integers(0, 4, size) * draw(st.booleans())
    columns = {
        "entry": entry,
        "x": entry + rng.integers(1, draw(st.sampled_from([6, 1000])), size),
        "event": rng.random(size) < 0.7,
        "a": rng.normal(size=size),
        "b": rng.integers(0, 2, size),
        "site": rng.integers(0, draw(st.integers(1, 2)), size),
        "n": rng.integers(1, draw(st.sampled_from([2, 4])), size),
    }
    return pd.DataFrame(columns), draw(st.sampled_from(list(TIE_TERMS)))


def collect_results(table, method, profile=(0.5, 1), time=4, n_col="n"):
    """Return the main results of a fit, or None under separation."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", SurvbookWarning)
        try:
            model = CoxPH.fit_from_df(
                table,
                "x",
                ["a", "b"],
                n_col=n_col,
                event_col="event",
                tl_col="entry",
                strata_col="site",
                tie_method=method,
            )
        except InfiniteEstimateWarning:
            return None
    band = model.cb(time, profile, stratum=0)
    robust_z = model.robust_summary().z
    return np.r_[
        model.summary().z,
        robust_z,
        model.loglik,
        band,
        model.check_ph().statistic,
        model.check_ph("rank").statistic,
    ]


few_examples = settings(max_examples=25, derandomize=True, deadline=None)


@few_examples
@given(draw_study())
def test_fit_is_invariant_to_row_order(study):
    table, method = study
    assume((expected := collect_results(table, method)) is not None)
    assert_allclose(
        collect_results(table.sample(frac=1, random_state=0), method), expected, atol=1e-7
    )


@few_examples
@given(
    draw_study(),
    st.sampled_from([1e-9, 0.1, 1e9]),
    st.sampled_from([1e-8, 3, 1e8]),
    st.sampled_from([0, 20_000]),
)
def test_fit_is_invariant_to_scale_and_origin(study, time_scale, scale, origin):
    table, method = study
    assume((expected := collect_results(table, method)) is not None)
    rescaled = table.assign(
        x=table.x * time_scale, entry=table.entry * time_scale, a=(table.a + origin) * scale
    )
    assert_allclose(
        collect_results(rescaled, method, ((0.5 + origin) * scale, 1), 4 * time_scale),
        expected,
        atol=1e-6,
    )


@few_examples
@given(draw_study())
def test_counts_equal_repeated_rows(study):
    table, method = study
    assume((expected := collect_results(table, method)) is not None)
    assert_allclose(
        collect_results(table.loc[table.index.repeat(table.n)], method, n_col=None),
        expected,
        atol=1e-7,
    )


def test_model_copies_its_training_data():
    rossi = load_rossi()
    x, Z = rossi.week.to_numpy(float, copy=True), rossi[["age"]].to_numpy(float, copy=True)
    expected = CoxPH.fit(x, Z, event=rossi.arrest).sf(30, 25)
    model = CoxPH.fit(x, Z, event=rossi.arrest)
    x[:], Z[:] = 1, 0
    assert model.sf(30, 25) == expected
