"""Defines a benchmark case, and simulates the data that the cases share.

Files of cases are imported by the peers' Python too, so a contender imports its library itself.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

TIME_BUDGET, MAX_RUNS = 0.4, 60  # seconds and runs for repeating a call; the best run counts
SINGLE_RUN_SECONDS, TIMEOUT = 2, 45  # seconds after which a peer is not repeated, and is killed
LARGE_ROW_COUNT, MAX_SLOWDOWN = (
    10_000,
    3,
)  # from this row count, a peer this many times slower than the fastest is dropped

# Does its untimed preparation, and returns the call to time. That returns the numbers to compare.
Contender = Callable[[pd.DataFrame], Callable[[], Any]]


@dataclass(frozen=True)
class R:
    """A contender in R, with survival loaded, the table as `d` and its z columns as `Z`."""

    timed: str
    setup: str = ""


@dataclass(frozen=True)
class Case:
    """One operation, timed in survbook and in each peer that supports it."""

    name: str
    data: Callable[[int], pd.DataFrame]  # takes a row count; has numeric columns only
    survbook: Contender
    peers: Mapping[str, Contender | R] = field(default_factory=dict)
    rows: tuple[int, ...] = (500, 50_000, 500_000)
    tolerance: float = 1e-4  # of the difference between answers, relative to the largest
    limits: Mapping[str, int] = field(
        default_factory=dict
    )  # the maximum row count of each slow peer


def simulate_table(
    rows: int, columns: int = 10, *, tied: bool = False, censored: float = 0.3, seed: int = 0
) -> pd.DataFrame:
    """Weibull lifetimes `x` with an `event` flag, an `entry` time and covariates z0, z1, ..."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, columns))
    Z[:, ::3] = Z[:, ::3] > 0.3
    beta = np.linspace(-1.5, 1.5, columns) / np.sqrt(columns)
    life = 100 * (rng.exponential(size=rows) / np.exp(Z @ beta)) ** (1 / 1.5)
    limit = rng.uniform(0.05, 1, rows)
    limit *= np.quantile(life / limit, 1 - censored)
    x = np.minimum(life, limit)
    entry = x * rng.uniform(0, 0.5, rows)
    # Untied times lie on a fine grid, so that no peer has to decide whether two are equal.
    x, entry = (
        (np.ceil(x), np.floor(entry)) if tied else (make_distinct(x), make_distinct(entry) - 5e-6)
    )
    table = pd.DataFrame(Z, columns=[f"z{j}" for j in range(columns)])
    return table.assign(x=x, event=1.0 * (life <= limit), entry=np.minimum(entry, x - 5e-6))


def make_distinct(times: np.ndarray) -> np.ndarray:
    """Return the times in the same order, moved onto different multiples of 1e-5."""
    order, rank = np.argsort(times), np.arange(len(times))
    ticks = np.maximum.accumulate(np.ceil(times[order] * 1e5) - rank) + rank
    return ticks[np.argsort(order)] / 1e5


def get_covariate_names(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name.startswith("z")]


def get_arrays(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the times, the covariates and the censoring flags."""
    Z = np.ascontiguousarray(table[get_covariate_names(table)].to_numpy())
    return table["x"].to_numpy(), Z, (1 - table["event"].to_numpy()).astype(int)
