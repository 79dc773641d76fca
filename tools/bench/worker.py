"""One library's process: for each job on its input, print the seconds, the peak bytes and the answer."""

import contextlib
import json
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from importlib import import_module

import numpy as np
import pandas as pd
from harness import MAX_RUNS, SINGLE_RUN_SECONDS, TIME_BUDGET


def measure_peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure_contender(
    contender: str, module: str, case_name: str, path: str, *columns: str
) -> list[float]:
    case = next(case for case in import_module(module).CASES if case.name == case_name)
    table = pd.DataFrame(np.fromfile(path).reshape(len(columns), -1).T, columns=list(columns))
    call = (case.survbook if contender == "survbook" else case.peers[contender])(table)
    times: list[float] = []
    # The first run pays for imports and compilation, so there is a second unless it was long.
    max_seconds = np.inf if contender == "survbook" else SINGLE_RUN_SECONDS
    while len(times) < MAX_RUNS and sum(times[1:]) < TIME_BUDGET and sum(times) < max_seconds:
        start_time = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start_time)
    peak = measure_peak_bytes(call) if contender == "survbook" else np.nan
    return [min(times), peak, *np.ravel(np.asarray(answer, dtype=float))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        with contextlib.redirect_stdout(sys.stderr):
            numbers = measure_contender(*json.loads(line))
        print(*numbers, flush=True)
