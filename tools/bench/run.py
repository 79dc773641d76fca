"""Time survbook beside its peers, after checking that their answers agree."""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np
from harness import LARGE_ROW_COUNT, MAX_SLOWDOWN, TIMEOUT, Case, R
from measuring import Measurement, measure_python, measure_r
from record import RESULTS_PATH, describe_run, save_result

Outcomes = dict[str, Measurement | str]


def measure_all(module: str, case: Case, rows: int, names: list[str], python: str) -> Outcomes:
    """Measure survbook and the peers `names` on a table of `rows` rows."""
    with tempfile.TemporaryDirectory() as directory:
        table, path = case.data(rows), Path(directory, "table")
        table.to_numpy(float).T.tofile(path)
        table_arguments = [str(path), *table.columns]
        request = [module, case.name, *table_arguments]
        outcomes = {"survbook": measure_python(sys.executable, "survbook", request)}
        for name in names:
            if isinstance(peer := case.peers[name], R):
                outcomes[name] = measure_r(peer, path.parent, table_arguments)
            else:
                outcomes[name] = measure_python(python, name, request)
        return outcomes


def get_seconds(outcomes: Outcomes) -> dict[str, float]:
    return {
        name: outcome.seconds
        for name, outcome in outcomes.items()
        if isinstance(outcome, Measurement)
    }


def compare_measurements(
    survbook_result: Measurement, peers: Outcomes, tolerance: float
) -> dict[str, object]:
    remarks = []
    for name, peer_result in peers.items():
        if isinstance(peer_result, str):
            remarks.append(f"{name} {peer_result}")
            continue
        difference = np.inf
        if peer_result.answer.shape == survbook_result.answer.shape:
            difference = (
                np.abs(peer_result.answer - survbook_result.answer).max()
                / np.abs(survbook_result.answer).max()
            )
        if not difference <= tolerance:
            remarks.append(f"{name} differs by {difference:.0e}")
    seconds = get_seconds(peers)
    fastest = min(seconds, key=seconds.__getitem__, default="")
    return {
        "survbook ms": float(f"{1e3 * survbook_result.seconds:.3g}"),
        "survbook MB": float(f"{survbook_result.peak_bytes / 1e6:.3g}"),
        "fastest peer": fastest,
        "peer ms": float(f"{1e3 * seconds.get(fastest, np.nan):.3g}"),
        "ratio": round(seconds.get(fastest, np.nan) / survbook_result.seconds, 1),
        "remarks": "; ".join(remarks),
        "all peers ms": ", ".join(f"{name} {1e3 * time:.3g}" for name, time in seconds.items()),
    }


def run_case(module: str, case: Case, sizes: Sequence[int], python: str) -> Iterator[dict]:
    """Yield the result at each size. A peer that is slow on a large table skips larger ones."""
    names = list(case.peers)
    for rows, next_rows in zip(sizes, [*sizes[1:], 0], strict=True):
        names = [name for name in names if rows <= case.limits.get(name, rows)]
        peers = measure_all(module, case, rows, names, python)
        survbook_result = peers.pop("survbook")
        heading = {"part": module.removeprefix("cases_"), "case": case.name, "rows": rows}
        if isinstance(survbook_result, str):
            yield heading | {"remarks": f"survbook {survbook_result}"}
            return
        yield heading | compare_measurements(survbook_result, peers, case.tolerance)
        if rows >= LARGE_ROW_COUNT and next_rows:
            seconds = get_seconds(peers)
            max_seconds = min(
                MAX_SLOWDOWN * min(seconds.values(), default=0), TIMEOUT * rows / next_rows
            )
            names = [name for name, time in seconds.items() if time <= max_seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the cases whose part or name holds one")
    parser.add_argument("--rows", type=int, nargs="+", help="instead of each case's own sizes")
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' Python")
    parser.add_argument("--save", action="store_true", help="put the figures in the book")
    options = parser.parse_args()
    if options.save and not options.names:
        RESULTS_PATH.unlink(missing_ok=True)
        RESULTS_PATH.with_suffix(".txt").write_text(describe_run(options.peers))
    for module in sorted(path.stem for path in Path(__file__).parent.glob("cases_*.py")):
        for case in import_module(module).CASES:
            if options.names and not any(n in f"{module} {case.name}" for n in options.names):
                continue
            for result in run_case(module, case, options.rows or case.rows, options.peers):
                print(*result.values(), sep=" | ", flush=True)
                if options.save:
                    save_result(result)


if __name__ == "__main__":
    main()
