"""Writing a fitted model to a JSON file, reading it back and predicting once."""

from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import Case, get_arrays, simulate_table


def prepare_round_trip(library, fitter, table):
    package, (x, Z, c) = import_module(library), get_arrays(table)
    covariates = {} if fitter == "KaplanMeier" else {"Z": Z}
    model = getattr(package, fitter).fit(x=x, c=c, **covariates)
    prediction_arguments = [np.quantile(x, [0.25, 0.5]), *(rows[0] for rows in covariates.values())]
    directory = TemporaryDirectory()

    def call():
        path = Path(directory.name, "model.json")
        model.to_json(path)
        return package.from_json(path).sf(*prediction_arguments)

    return call


def prepare_forest_round_trip(library, table):
    module = "surpyval.ml" if library == "surpyval" else library
    package, (x, Z, c), directory = import_module(library), get_arrays(table), TemporaryDirectory()
    options = {"n_trees": 20, "kind": "non-parametric", "random_state": 0}
    forest = import_module(module).RandomSurvivalForest.fit(x=x, Z=Z, c=c, **options)
    before = forest.sf(np.median(x), Z[0])

    def call():
        path = Path(directory.name, "forest.json")
        forest.to_json(path)
        # The two libraries grow different trees, so each is compared with its own original.
        return 1 + package.from_json(path).sf(np.median(x), Z[0]) - before

    return call


def make_saving_case(name, fitter, **shape):
    survbook_contender, peer = (
        partial(prepare_round_trip, library, fitter) for library in ("survbook", "surpyval")
    )
    return Case(
        f"Save and load, {name}",
        partial(simulate_table, **shape),
        survbook_contender,
        {"surpyval": peer},
    )


CASES = [
    make_saving_case("Cox", "CoxPH"),
    make_saving_case("Kaplan-Meier", "KaplanMeier"),
    make_saving_case("Weibull AFT", "WeibullAFT"),
    Case(
        "Save and load, forest of 20 trees",
        simulate_table,
        partial(prepare_forest_round_trip, "survbook"),
        {"surpyval": partial(prepare_forest_round_trip, "surpyval")},
        limits={"surpyval": 500},
    ),
]
