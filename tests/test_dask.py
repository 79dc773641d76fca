"""Forests, the bootstrap and cross-validation on a Dask cluster that listens on loopback only."""

import joblib
import psutil
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from survbook import CoxPH, RandomSurvivalForest
from survbook.datasets import load_veteran
from survbook.metrics import bootstrap_optimism, cross_validate

VETERAN = load_veteran()
FIT = {"x_col": "time", "event_col": "status", "formula": "karno + celltype", "random_state": 0}
JOBS = [
    lambda: RandomSurvivalForest.fit_from_df(VETERAN, n_trees=30, **FIT).sf([30, 90], VETERAN),
    lambda: bootstrap_optimism(CoxPH, VETERAN, n_boot=6, **FIT),
    lambda: cross_validate(CoxPH, VETERAN, folds=3, **FIT),
]


def test_a_cluster_gives_the_same_results():
    serial, distributed_results = [job() for job in JOBS], []
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, scheduler_kwargs={"dashboard": False}, **local) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask", n_jobs=-1),
    ):
        for job in JOBS:
            task_count = cluster.scheduler.n_tasks
            distributed_results.append(job())
            assert cluster.scheduler.n_tasks > task_count
        workers = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
        sockets = [s for process in [psutil.Process(), *workers] for s in process.net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
    assert_array_equal(serial[0], distributed_results[0])
    assert_frame_equal(serial[1], distributed_results[1])
    assert_frame_equal(serial[2], distributed_results[2])
