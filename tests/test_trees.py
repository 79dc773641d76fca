"""Trees and forests against literal searches, reference values from R, invariances and invalid input."""

import copy
import json
import pickle
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

import survbook
from survbook import (
    ConvergenceWarning,
    DroppedRowsWarning,
    ExtrapolationWarning,
    NelsonAalen,
    RandomSurvivalForest,
    SurvbookWarning,
    SurvivalTree,
    Turnbull,
    logrank,
)
from survbook.datasets import load_veteran

KINDS = ["weibull", "exponential", "non-parametric"]
SCHEMES = ["right", "entry", "intervals", "current status", "limit", "everything"]
VETERAN = load_veteran()
COLUMNS = {"x_col": "time", "event_col": "status", "Z_cols": ["karno", "celltype", "age"]}
parametrize_kinds = pytest.mark.parametrize("kind", KINDS)
parametrize_fitters = pytest.mark.parametrize("fitter", [SurvivalTree, RandomSurvivalForest])


def simulate_scheme(scheme, n=300, seed=0):
    """Return data, observed under `scheme`, whose lifetimes are a third as long where Z0 > 0.5."""
    rng = np.random.default_rng(seed)
    Z = rng.random((n, 3))
    life = rng.weibull(1.5, n) * np.where(Z[:, 0] > 0.5, 3, 9)
    inspection, tl, tr = rng.uniform(1, 15, n), rng.uniform(-2, 2, n).clip(0), rng.uniform(8, 40, n)
    intervals = {"xl": np.floor(life), "xr": np.where(life > 12, np.inf, np.ceil(life))}
    columns, is_observed = {
        "right": ({"x": np.minimum(life, inspection), "event": life < inspection}, life > 0),
        "entry": ({"x": life, "tl": tl}, life > tl),
        "intervals": (intervals, life > 0),
        "current status": ({"x": inspection, "c": np.where(life < inspection, -1, 1)}, life > 0),
        "limit": ({"x": life, "tr": tr}, life < tr),
        "everything": (
            intervals | {"tl": np.floor(tl), "tr": np.ceil(tr)},
            (life > np.floor(tl)) & (life < np.ceil(tr)),
        ),
    }[scheme]
    return {name: values[is_observed] for name, values in (columns | {"Z": Z}).items()}


@parametrize_kinds
@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_kind_finds_a_threshold_in_every_scheme(kind, scheme):
    data = simulate_scheme(scheme)
    tree = SurvivalTree.fit(**data, kind=kind, selection="ctree", n_features_split="all")
    root = tree.splits().iloc[0]
    assert root.feature == "Z0" and abs(root.threshold - 0.5) < 0.06 and root.p_value < 1e-4
    forest = RandomSurvivalForest.fit(**data, kind=kind, n_trees=30, max_depth=2, random_state=0)
    assert np.isfinite(forest.oob_log_likelihood())
    assert forest.feature_importances(random_state=0).idxmax() == "Z0"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_step_leaf_is_the_estimate_of_its_own_rows(scheme):
    data, times = simulate_scheme(scheme), np.linspace(0, 11, 23)
    tree = SurvivalTree.fit(**data, kind="non-parametric", max_depth=3, random_state=0)
    Z = data.pop("Z")
    leaf = tree._curves.get_leaf_indices(tree._make_inputs(Z))[:, 0]
    for index in range(tree.n_leaves):
        leaf_data = {name: values[leaf == index] for name, values in data.items()}
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
            curve = (NelsonAalen if scheme in ("right", "entry") else Turnbull).fit(**leaf_data)
            assert_allclose(tree.sf(times, Z[leaf == index][0]), curve.sf(times), atol=1e-6)


def test_one_weibull_leaf_is_survreg():
    tree = SurvivalTree.fit_from_df(VETERAN, **COLUMNS, max_depth=0)
    expected = (np.array([10, 100]) / np.exp(4.7931456368)) ** 0.8520847803
    assert_allclose(tree.Hf([10, 100], VETERAN.iloc[0]), expected, rtol=1e-5)
    assert tree.n_leaves == 1 and tree.splits().empty


rows = st.lists(
    st.tuples(st.integers(1, 6), st.booleans(), st.integers(0, 5), st.integers(1, 3)),
    min_size=4,
    max_size=14,
)
SMALL = {"min_leaf_samples": 2, "min_leaf_failures": 1}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(rows)
def test_the_first_cut_has_the_largest_log_rank_statistic(table):
    x, event, z, _ = map(np.array, zip(*table, strict=True))
    sides = {cut: z <= cut for cut in np.unique(z)}
    allowed = [
        cut
        for cut, left in sides.items()
        if min(left.sum(), (~left).sum()) >= 2 and event[left].any() and event[~left].any()
    ]
    assume(allowed and x[event].min() < x.max())
    statistic = {cut: logrank(x, groups=sides[cut], event=event).statistic for cut in allowed}
    assume(max(statistic.values()) > 1e-6)
    tree = SurvivalTree.fit(x, z, event=event, kind="non-parametric", max_depth=1, **SMALL)
    chosen = z[z <= tree.splits().threshold[0]].max()
    assert_allclose(statistic[chosen], max(statistic.values()))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(rows, st.sampled_from(KINDS))
def test_counts_are_repeated_rows_in_any_order(table, kind):
    x, event, z, n = map(np.array, zip(*table, strict=True))
    assume(event.any())
    index = np.repeat(np.arange(len(x)), n)[::-1]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        counted = SurvivalTree.fit(x, z, event=event, n=n, kind=kind, **SMALL)
        repeated = SurvivalTree.fit(x[index], z[index], event=event[index], kind=kind, **SMALL)
    assert_allclose(counted.sf(x, z), repeated.sf(x, z), atol=1e-4)


@parametrize_kinds
@pytest.mark.parametrize("unit", [1e9, 1e-6])
def test_units_and_origins_do_not_matter(kind, unit):
    data, options = simulate_scheme("right"), {"kind": kind, "n_trees": 5, "random_state": 1}
    transformed = data | {"x": data["x"] * unit, "Z": data["Z"] + 20000}
    first = RandomSurvivalForest.fit(**data, **options).sf([2, 5], data["Z"])
    second = RandomSurvivalForest.fit(**transformed, **options).sf(
        [2 * unit, 5 * unit], transformed["Z"]
    )
    assert_allclose(first, second, atol=1e-5)


@parametrize_kinds
def test_leaves_respect_their_limits(kind):
    data = simulate_scheme("right")
    limits = {"min_leaf_samples": 12, "min_leaf_failures": 9, "max_depth": 4}
    tree = SurvivalTree.fit(**data, kind=kind, random_state=0, **limits)
    leaf = tree._curves.get_leaf_indices(tree._make_inputs(data["Z"]))[:, 0]
    assert np.bincount(leaf).min() >= 12 and np.bincount(leaf, data["event"]).min() >= 9
    assert tree.splits().depth.max() == 3 and tree.n_leaves == len(tree.splits()) + 1


def test_a_split_must_exceed_min_split_gain():
    x, z, gain = [1] * 5 + [4] * 5, [0] * 5 + [1] * 5, 5 * np.log(2.5) + 5 * np.log(2.5 / 4)
    for min_gain, leaves in [(gain - 1e-3, 2), (gain + 1e-3, 1), ("aic", 2), ("bic", 2)]:
        assert (
            SurvivalTree.fit(x, z, kind="exponential", min_split_gain=min_gain).n_leaves == leaves
        )


@parametrize_kinds
def test_a_factor_splits_into_sets_whatever_its_order(kind):
    rng, levels = np.random.default_rng(0), list("abcdefghijk")
    site = rng.choice(levels, 600)
    life = rng.weibull(2, 600) * np.where(np.isin(site, list("adk")), 1, 5)
    for order in (levels, levels[::-1]):
        table = pd.DataFrame({"life": life, "site": pd.Categorical(site, order)})
        tree = SurvivalTree.fit_from_df(table, "life", "site", kind=kind, max_depth=1)
        is_high_risk = tree.sf(2, {"site": levels}) < 0.5
        assert np.array(levels)[is_high_risk].tolist() == list("adk") and tree.feature_names == [
            "site"
        ]
    with pytest.raises(ValueError, match="'z'"):
        tree.sf(2, {"site": "z"})


@parametrize_kinds
def test_forest_depends_on_seed_but_not_on_n_jobs(kind):
    def predict_survival(**options):
        forest = RandomSurvivalForest.fit_from_df(VETERAN, **COLUMNS, kind=kind, **options)
        return forest.sf(90, VETERAN)

    assert_array_equal(predict_survival(random_state=3), predict_survival(random_state=3, n_jobs=2))
    assert not np.array_equal(predict_survival(random_state=3), predict_survival(random_state=4))
    np.random.seed(0)  # noqa: NPY002
    first = predict_survival()
    np.random.seed(0)  # noqa: NPY002
    predict_survival(random_state=3)
    assert_array_equal(first, predict_survival())


@parametrize_fitters
@parametrize_kinds
def test_shapes_missing_rows_and_copies(fitter, kind):
    incomplete = VETERAN.assign(age=VETERAN.age.mask(VETERAN.index == 1))
    with pytest.warns(DroppedRowsWarning, match="1 row") as caught:
        model = fitter.fit_from_df(incomplete, **COLUMNS, kind=kind, random_state=0)
    assert len(caught) == 1
    for function in (model.sf, model.ff, model.Hf, model.hf, model.df, model.rmst):
        grid = function([90, 30, 60], incomplete[:3])
        assert_array_equal(np.isnan(grid).all(axis=1), [False, True, False])
        assert_allclose(function([90, 30, 60], incomplete[:3], grid=False), grid.diagonal())
        assert_allclose(function([90, 30, 60], incomplete.iloc[2]), grid[2])
        assert function([], incomplete[:3]).shape == (3, 0) and function(
            [9], incomplete[:0]
        ).shape == (0, 1)
    document = json.loads(json.dumps(model.to_dict()))
    restored = survbook.from_dict(document)
    for restored_copy in (restored, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(restored_copy.hf([30, 90], incomplete), model.hf([30, 90], incomplete))
        assert_array_equal(restored_copy.mortality(incomplete), model.mortality(incomplete))
        assert repr(restored_copy) == repr(model)
    assert restored.data is None


def test_a_weibull_forest_is_one_consistent_distribution():
    forest = RandomSurvivalForest.fit_from_df(
        VETERAN, **COLUMNS, n_trees=10, max_depth=2, random_state=0
    )
    unit = VETERAN.loc[0, COLUMNS["Z_cols"]].to_dict()
    assert_allclose(forest.ff(forest.qf([0.1, 0.9], unit), unit), [0.1, 0.9])
    t = np.linspace(20, 200, 2001)
    S = forest.sf(t, unit)
    assert_allclose(np.trapezoid(forest.df(t, unit), t), S[0] - S[-1], rtol=1e-5)
    assert_allclose(forest.rmst(200, unit, given=20), 20 + np.trapezoid(S, t) / S[0], rtol=1e-5)
    assert_allclose(forest.mean(unit), quad(forest.sf, 0, np.inf, (unit,))[0], rtol=1e-6)
    assert_array_equal(forest.sf([-1, 0, np.inf], unit), [1, 1, 0])
    assert_array_equal(forest.qf([0, 1], unit), [0, np.inf])


def test_a_turnbull_hazard_stays_finite_where_the_curve_ends():
    tree = SurvivalTree.fit(**simulate_scheme("limit"), kind="non-parametric", random_state=0)
    assert np.isfinite(tree.hf(np.linspace(0, 15, 16), [0.9, 0.5, 0.5])).all()


def test_counts_are_scored_out_of_bag_as_units():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=2000)
    table = pd.DataFrame({"z": z, "x": np.ceil(rng.exponential(2 + 4 * z))})
    options = {"x_col": "x", "Z_cols": "z", "kind": "exponential", "random_state": 0}
    units = RandomSurvivalForest.fit_from_df(table, **options)
    counts = RandomSurvivalForest.fit_from_df(
        table.value_counts().reset_index(), n_col="count", **options
    )
    assert_allclose(counts.oob_log_likelihood(), units.oob_log_likelihood(), atol=0.002)
    assert_allclose(*(f.feature_importances(random_state=0) for f in (counts, units)), rtol=0.25)


def test_out_of_bag_problems_are_counted():
    few = RandomSurvivalForest.fit_from_df(
        VETERAN, **COLUMNS, n_trees=2, kind="exponential", random_state=0
    )
    with pytest.warns(DroppedRowsWarning, match=r"\d+ rows"):
        assert np.isfinite(few.oob_log_likelihood())
    x = np.append(np.linspace(1, 1.1, 50), 1000)
    steep = RandomSurvivalForest.fit(x, np.zeros(51), random_state=0)
    with pytest.warns(ExtrapolationWarning, match="1 row"):
        assert steep.oob_log_likelihood() == -np.inf
    with pytest.warns(ExtrapolationWarning, match="1 row"):
        assert steep.feature_importances().tolist() == [0]
    with pytest.raises(ValueError, match="include_data"):
        survbook.from_dict(few.to_dict()).oob_log_likelihood()
    with_data = survbook.from_dict(steep.to_dict(include_data=True))
    with pytest.warns(SurvbookWarning):
        assert with_data.oob_log_likelihood() == -np.inf


def test_feature_names_are_escaped():
    name = "<b>$a_$</b>"
    table = VETERAN.rename(columns={"karno": name})
    tree = SurvivalTree.fit_from_df(table, "time", name, event_col="status", max_depth=2)
    assert name in repr(tree) and "<b>" not in tree._repr_html_()
    tree.plot_tree().figure.canvas.draw()
    plt.close("all")


def test_fit_warns_if_likelihood_has_no_maximum():
    with pytest.warns(ConvergenceWarning, match="has no maximum"):
        SurvivalTree.fit([4, 4, 4], [1, 2, 3])


@parametrize_fitters
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "nonparametric"}, "Did you mean 'non-parametric'"),
        ({"selection": "best"}, "ctree"),
        ({"max_depth": -1}, "max_depth"),
        ({"min_leaf_samples": 0}, "min_leaf_samples"),
        ({"min_leaf_failures": 1.5}, "min_leaf_failures"),
        ({"alpha_split": 5}, "alpha_split"),
        ({"n_features_split": 4}, "from 1 to 3"),
        ({"min_split_gain": -1}, "min_split_gain"),
        ({"min_split_gain": "aic", "kind": "non-parametric"}, "ctree"),
        ({"n_trees": 10**9}, "n_trees"),
        ({"Z": None}, "needs covariates"),
        ({"x": np.zeros(300)}, "event at time 0"),
    ],
)
def test_invalid_options_raise(fitter, options, message):
    with pytest.raises(ValueError, match=message):
        fitter.fit(**simulate_scheme("right") | options)


@parametrize_kinds
def test_a_sample_with_no_failure_predicts_none(kind):
    x, z = np.append(5, np.full(49, 10)), np.zeros(50)
    options = {"kind": kind, "n_trees": 400, "random_state": 0}
    forest = RandomSurvivalForest.fit(x, z, event=x < 10, **options)
    assert_allclose(forest.ff(10, 0), 1 / 50, rtol=0.15)
    assert np.isfinite([forest.hf(7, 0), forest.rmst(10, 0)]).all()


def test_leaves_far_from_their_parent_get_their_own_fit():
    x = np.append(np.arange(1, 11), 1e8 * np.arange(1, 11))
    tree = SurvivalTree.fit(x, np.repeat([0, 1], 10), kind="exponential")
    assert_allclose(tree.mean([0, 1]), [5.5, 5.5e8], rtol=1e-5)


def test_exponential_leaves_are_exact_under_heavy_left_truncation():
    origin = 1.7e9
    arguments = {"event": VETERAN.status, "tl": np.full(137, origin), "kind": "exponential"}
    tree = SurvivalTree.fit(VETERAN.time + origin, VETERAN.karno, **arguments, max_depth=2)
    leaves = VETERAN.groupby(tree.mean(VETERAN.karno))
    expected = leaves.time.sum() / leaves.status.sum()
    assert_allclose(expected.index, expected, rtol=1e-5)
    assert tree.n_leaves == 4


def test_log_rank_forest_does_not_depend_on_the_time_origin():
    def predict_survival(origin):
        table = VETERAN.assign(time=VETERAN.time + origin)
        options = {"kind": "non-parametric", "n_trees": 10, "random_state": 0}
        return RandomSurvivalForest.fit_from_df(table, **COLUMNS, **options).sf(origin + 90, table)

    assert_array_equal(predict_survival(1.7e9), predict_survival(0))
