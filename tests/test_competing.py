"""The log-rank test, Aalen-Johansen and Fine-Gray, through the public API."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from survbook import (
    AalenJohansen,
    AliasWarning,
    CoxPH,
    FineGray,
    InfiniteEstimateWarning,
    KaplanMeier,
    logrank,
)
from survbook.exceptions import ExtrapolationWarning


def simulate_data(rows=60, seed=0):
    """Return tied times with three causes, left truncation and two strata."""
    rng = np.random.default_rng(seed)
    x = np.ceil(rng.exponential(6, rows))
    return {
        "x": x,
        "Z": rng.normal(size=(rows, 2)),
        "causes": rng.choice(4, rows, p=[0.25, 0.4, 0.25, 0.1]),
        "tl": np.floor(x * rng.uniform(-0.8, 0.6, rows)).clip(0),
        "strata": np.arange(rows) % 2,
    }


def omit_keys(data, *names):
    return {name: values for name, values in data.items() if name not in names}


def compute_jackknife_se(estimate, rows):
    """Return the standard error from the effect of one more copy of each row."""
    base = estimate(np.full(rows, 1e6))
    return np.linalg.norm(
        [1e6 * (estimate(1e6 + increment) - base) for increment in np.eye(rows)], axis=0
    )


def test_logrank_with_entry_and_strata_is_the_exact_score_test():
    data = simulate_data()
    group, event = data["Z"][:, 0] > 0, data["causes"] > 0
    other_arguments = omit_keys(data, "Z", "causes")
    cox = CoxPH.fit(Z=group, event=event, tie_method="kalbfleisch-prentice", **other_arguments)
    assert_allclose(
        logrank(groups=group, event=event, **other_arguments).statistic,
        cox.tests().statistic["score"],
    )


def test_logrank_df_counts_only_groups_that_share_risk_sets():
    x, group = [1, 2, 3, 4, 1, 2, 3, 4, 0.5], list("aabbccdde")
    test = logrank(x, [0] * 8 + [1], group, strata=[0] * 4 + [1] * 5)
    # In each stratum U = 1/2 + 2/3 and V = 1/4 + 2/9.
    assert_allclose([test.statistic, test.df], [2 * (7 / 6) ** 2 / (17 / 36), 2])


def test_counts_equal_repeated_rows_in_any_order_and_unit():
    data, n = simulate_data(), np.arange(60) % 3 + 1
    repeated = {name: np.repeat(values, n, axis=0)[::-1] for name, values in data.items()}
    repeated |= {name: repeated[name] * 1e9 for name in ("x", "tl")}

    def compute_results(d, t, **counts):
        model = FineGray.fit(**d, cause=1, **counts)
        curves = AalenJohansen.fit(**omit_keys(d, "Z"), **counts)
        other_arguments = omit_keys(d, "Z", "causes") | counts
        test = logrank(event=d["causes"] == 1, groups=d["Z"][:, 0] > 0, rho=1, **other_arguments)
        bounds = [*model.cif_cb(t, [0, 1], stratum=1), *curves.cif_cb(t, 2, stratum=1)]
        return [*model.beta, *model.se, *bounds, test.statistic]

    assert_allclose(compute_results(data, 5, n=n), compute_results(repeated, 5e9), rtol=1e-7)


def test_single_cause_equals_kaplan_meier_and_cox():
    data = omit_keys(simulate_data(), "tl", "causes", "strata")
    event = np.arange(60) % 5 > 0
    event[data["x"] == data["x"].max()] = True
    curves, km = (
        AalenJohansen.fit(data["x"], causes=1 * event),
        KaplanMeier.fit(data["x"], event=event),
    )
    assert_allclose(curves.cif_cb(km.x), km.cb(km.x, on="ff"))
    model, cox = (
        FineGray.fit(**data, causes=1 * event),
        CoxPH.fit(**data, event=event, tie_method="breslow"),
    )
    assert_allclose(model.covariance(), cox.robust_covariance())
    assert_allclose(model.cif(5, [1, 0]), cox.ff(5, [1, 0]))
    assert_allclose(model.concordance(), cox.concordance())


def test_incidence_se_matches_jackknife():
    data = omit_keys(simulate_data(), "Z", "tl")
    arguments = {"x": [4, 9], "cause": 2, "stratum": 1, "given": 1}
    expected = compute_jackknife_se(lambda n: AalenJohansen.fit(**data, n=n).cif(**arguments), 60)
    assert_allclose(AalenJohansen.fit(**data).cif_se(**arguments), expected, rtol=1e-4)


def test_fine_gray_with_entry_and_strata_solves_its_score_equation():
    data = simulate_data()
    x, Z, causes, tl, strata = data.values()
    model = FineGray.fit(**data, cause=1)
    km = KaplanMeier.fit(x, event=causes > 0, tl=tl, strata=strata)
    at_risk = (tl < x[:, None]) & (x >= x[:, None]) & (strata == strata[:, None])
    G = at_risk.sum(axis=1) / km.sf(x - 0.5, stratum=strata)
    had_competing_event = (causes > 1) & (x < x[:, None]) & (strata == strata[:, None])
    w = ((at_risk + had_competing_event * G[:, None] / G) * np.exp(Z @ model.beta))[causes == 1]
    assert_allclose((Z[causes == 1] - w @ Z / w.sum(axis=1)[:, None]).sum(axis=0), 0, atol=1e-8)
    assert_allclose(
        model.se,
        compute_jackknife_se(lambda n: FineGray.fit(**data, n=n, cause=1).beta, 60),
        rtol=1e-4,
    )


def test_copies_in_one_cluster_add_no_precision():
    data = simulate_data()
    duplicated = {name: np.repeat(values, 2, axis=0) for name, values in data.items()}
    clustered = FineGray.fit(**duplicated, cause=1, cluster=np.arange(120) // 2)
    assert_allclose(pickle.loads(pickle.dumps(clustered)).se, FineGray.fit(**data, cause=1).se)


def test_fine_gray_reports_aliased_and_infinite_columns():
    data = simulate_data()
    z = data.pop("Z")[:, 0]
    with pytest.warns(AliasWarning):
        model = FineGray.fit(Z=np.column_stack([z, 1 - z]), cause=1, **data)
    assert_allclose(model.se, [FineGray.fit(Z=z, cause=1, **data).se[0], np.nan])
    with pytest.warns(InfiniteEstimateWarning):
        model = FineGray.fit(Z=np.column_stack([z, data["causes"] == 2]), cause=1, **data)
    assert model.infinite.tolist() == [1] and np.isfinite(model.se[0])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda d: FineGray.fit(**d), "cause=. The data have 1, 2, 3"),
        (lambda d: FineGray.fit(**d, cause=0), "Unknown cause 0"),
        (lambda d: FineGray.fit(**d, cause=1).cif(3, [0, 0], given=1), "cannot condition"),
        (
            lambda d: FineGray.fit([1, 4, 5], [0, 1, 0], causes=[2, 1, 1], tl=[0, 2, 2], cause=1),
            "rows 1, 2",
        ),
        (lambda d: AalenJohansen.fit([1, 2], causes=["wear", "running"]), "censored_value="),
        (lambda d: AalenJohansen.fit([1, 2], [0, 1]), "needs causes="),
        (lambda d: logrank([1, 2], [0, 0]), "needs groups="),
        (lambda d: logrank([1, 2], [0, 0], ["a", "a"]), "groups has 1"),
        (lambda d: logrank(np.arange(2000), groups=np.arange(2000)), "use CoxPH"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call(simulate_data())


def test_incidence_plot_refuses_too_many_causes():
    model = AalenJohansen.fit(np.arange(1, 102), causes=np.arange(1, 102))
    with pytest.raises(ValueError, match="room for 100 curves"):
        model.plot()


def test_event_free_survival_warns_and_is_constant_after_follow_up():
    model = KaplanMeier.fit([1, 2], event=[1, 0])
    with pytest.warns(ExtrapolationWarning):
        assert_allclose(model.sf(10), 0.5)
