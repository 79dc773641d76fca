"""Compiled loops run where numba has no writable cache directory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from numpy.testing import assert_allclose

import survbook

PROGRAM = """
import numba, pytest, survbook
from survbook import *
from survbook.cox.objective import run_subset_recursion

with pytest.raises(RuntimeError, match="no locator available"):
    numba.njit(cache=True)(run_subset_recursion)
print(CoxPH.fit([1, 1, 2, 2, 2, 2], [1, 0, 1, 0, 0, 0], event=[1, 1, 0, 0, 0, 0], tie_method="kp").beta[0])
forest = RandomSurvivalForest.fit([2.0] * 6, range(6), kind="non-parametric", n_trees=2)
print(forest.sf(1, [0]), forest.sf(2, [0]))
"""


def test_forest_and_kp_ties_run_without_writable_cache(tmp_path):
    package = tmp_path / "survbook"
    source = Path(survbook.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but no user can create a directory where a file exists.
    for directory in {module.parent for module in package.rglob("*.py")}:
        (directory / "__pycache__").touch()
    unwritable = str(package / "__pycache__")
    variables = ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]
    environment = os.environ | dict.fromkeys(variables, unwritable) | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    # The kp likelihood is w / (w**2 + 8 w + 6), whose maximum is at w = sqrt(6).
    # Each leaf has the Nelson-Aalen jump 1 at time 2.
    assert_allclose(list(map(float, result.stdout.split())), [0.895880, 1, 0.367879], atol=1e-6)
