"""Run one contender on one table, in a process of its own."""

import json
import subprocess
import threading
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

import numpy as np
from harness import MAX_RUNS, SINGLE_RUN_SECONDS, TIME_BUDGET, TIMEOUT, R

WORKERS: dict[str, subprocess.Popen] = {}
R_PROGRAM = """
suppressMessages(library(survival)); names <- commandArgs(TRUE)[-1]; path <- commandArgs(TRUE)[1]
d <- as.data.frame(matrix(readBin(path, "double", file.size(path) / 8), ncol = length(names)))
names(d) <- names; Z <- as.matrix(d[startsWith(names, "z")])
{setup}
sink(stderr()); call <- function() {{ {timed} }}; times <- c()
while (length(times) < {runs} && sum(times[-1]) < {budget} && sum(times) < {long}) {{
  began <- Sys.time(); answer <- call(); times <- c(times, as.numeric(Sys.time() - began, "secs"))
}}
sink(); cat(format(c(min(times), NA, as.numeric(answer)), digits = 15), "\\n")
"""


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: float  # traced for survbook alone
    answer: np.ndarray


def read_measurement(process: subprocess.Popen) -> Measurement | str:
    """Read a measurement from `process`, or return the reason for failure. Kills it on timeout."""
    stopped = threading.Event()
    timer = threading.Timer(TIMEOUT, lambda: (stopped.set(), process.kill()))
    timer.start()
    line = process.stdout.readline()
    timer.cancel()
    if not line:
        process.wait()
        return f"over {TIMEOUT} s" if stopped.is_set() else "failed"
    numbers = np.array(line.replace("NA", "nan").split(), float)
    return Measurement(numbers[0], numbers[1], numbers[2:])


def measure_python(python: str, name: str, operation: list[str]) -> Measurement | str:
    if name not in WORKERS or WORKERS[name].poll() is not None:
        command = [python, Path(__file__).with_name("worker.py")]
        WORKERS[name] = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True)
    print(json.dumps([name, *operation]), file=WORKERS[name].stdin, flush=True)
    return read_measurement(WORKERS[name])


def measure_r(peer: R, directory: Path, table: list[str]) -> Measurement | str:
    limits = {"budget": TIME_BUDGET, "runs": MAX_RUNS, "long": SINGLE_RUN_SECONDS}
    (directory / "peer.R").write_text(
        R_PROGRAM.format(setup=peer.setup, timed=peer.timed, **limits)
    )
    command = ["Rscript", directory / "peer.R", *table]
    with subprocess.Popen(command, stdout=PIPE, text=True, cwd=directory) as process:
        return read_measurement(process)
