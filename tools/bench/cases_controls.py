"""Control cases: the time that NumPy and Matplotlib take alone, for scaling the other results."""

import numpy as np
from cases_plots import PLOT_SIZES, make_render_call
from harness import Case, R, get_arrays, simulate_table


def prepare_numpy(table):
    x, Z, _ = get_arrays(table)
    return lambda: Z.take(np.argsort(x), axis=0).cumsum(axis=0)[-1]


def prepare_cox(table):
    from survbook import CoxPH

    given = get_arrays(table)
    return lambda: CoxPH.fit(*given).se


def prepare_empty_axes(table):
    return make_render_call(lambda ax: None, lambda ax: [1])


CASES = [
    Case(
        "NumPy alone: running sums in order of time",
        simulate_table,
        prepare_numpy,
        rows=(50_000, 500_000),
    ),
    Case(
        "Cox, untied, on tables too large for the cache",
        simulate_table,
        prepare_cox,
        rows=(500_000, 5_000_000),
    ),
    Case(
        "Matplotlib alone: empty axes",
        simulate_table,
        prepare_empty_axes,
        {"R": R(PLOT_SIZES.format("plot(0:1, 0:1, type = 'n')", "1"))},
        rows=(500,),
    ),
]
