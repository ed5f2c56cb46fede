"""What checkpoints cost, and what a second Dask worker gains.

python benchmarks/long_runs.py [checkpoints] [workers]
"""

import pickle
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

from distributed import Client, LocalCluster
from timing import print_table, timed

from gibbous import events, ising
from gibbous.runs import checkpoints, cluster, records

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import mm1

JOB_S = 30


def glass(*shape, seed=1):
    return ising.lattice(shape, weights="gaussian", seed=seed)


def checkpoint_rows(folder):
    """Each job runs for some seconds with frequent checkpoints, of which the last three are timed."""
    endless = {"precision": 1e-9}
    jobs = {
        "16³ glass, plain chains": partial(ising.sample, glass(16, 16, 16), 0.5, method="gibbs", **endless),
        "8³ glass, tempering": partial(ising.sample, glass(8, 8, 8), 1.5, method="tempering", **endless),
        "16² glass, populations": partial(ising.sample, glass(16, 16), 1.5, method="population", **endless),
        "100³ glass, plain chains": partial(ising.sample, glass(100, 100, 100), 0.3, method="gibbs", **endless),
        "16³ glass, `solve`": partial(ising.solve, glass(16, 16, 16)),
        "M/M/1 shots": partial(events.replicate, mm1.compiled, **endless),
    }
    save = checkpoints.FileKeeper.save
    for number, (name, job) in enumerate(jobs.items()):
        path, took = folder / str(number), []
        with patch.object(
            checkpoints.FileKeeper, "save", lambda keeper, took=took: took.append(timed(save, keeper)[1])
        ):
            job(seed=1, time_limit=12 if "100³" in name else 5, checkpoint=path, checkpoint_every=1)
        seconds = statistics.median(took[-3:])
        every_s = max(checkpoints.EVERY_S, seconds / checkpoints.MOST_COST)
        yield [
            name,
            f"{path.stat().st_size / 1e6:,.2f}",
            f"{seconds:.3f}",
            f"{every_s:.0f}",
            f"{seconds / every_s:.2%}",
        ]
        path.unlink()


def sized(job, unit, trial):
    """The job with as many of `unit` as take one thread about `JOB_S`."""
    job(**{unit: trial // 8}, threads=1)
    return partial(job, **{unit: int(trial * JOB_S / timed(job, **{unit: trial}, threads=1)[1])})


def study_of(models, **options):
    return ising.study([glass(12, 12, seed=k) for k in range(models)], 1.0, **options)


def worker_rows(client):
    plain = partial(ising.sample, glass(16, 16, 16), 0.5, method="gibbs", precision=1e-9, seed=1)
    jobs = {
        "16³ glass, 64 plain chains": (plain, "max_sweeps", 60_000),
        "M/M/1 shots": (partial(events.replicate, mm1.compiled, seed=1), "shots", 400),
        "A study of 12² glasses": (partial(study_of, seed=1), "models", 16),
    }
    for name, (job, unit, trial) in jobs.items():
        whole, seconds, digests, tasks = sized(job, unit, trial), {}, set(), []
        for workers in (1, 2):
            client.cluster.scale(workers)
            while len(client.nthreads()) != workers:
                pass
            job(**{unit: trial // 4}, executor=client)  # New workers load their kernels.
            result, seconds[workers] = timed(whole, executor=client)
            digests.add(records.digest(result))
        assert len(digests) == 1
        with (
            patch.object(cluster.Cluster, "submit", weighing(tasks)),
            patch.object(cluster.Cluster, "results", weighed(tasks)),
        ):
            job(**{unit: 4 * trial}, executor=client)
        out, back = (f"{max(size for way, size in tasks if way == each) / 1e3:,.1f}" for each in ("out", "back"))
        yield [name, f"{seconds[1]:.1f}", f"{seconds[2]:.1f}", f"{seconds[1] / seconds[2]:.2f}×", out, back]


def weighing(sizes, submit=cluster.Cluster.submit):
    return lambda self, *task: sizes.append(("out", len(pickle.dumps(task)))) or submit(self, *task)


def weighed(sizes, results=cluster.Cluster.results):
    return lambda self: (sizes.append(("back", len(pickle.dumps(each)))) or each for each in results(self))


def empty_task_ms(client):
    """The time for one to come back, and for each of many."""
    executor = client.get_executor(pure=False)
    alone = statistics.median(timed(lambda: executor.submit(int).result())[1] for _ in range(50))
    return 1e3 * alone, timed(lambda: [task.result() for task in [executor.submit(int) for _ in range(1000)]])[1]


if __name__ == "__main__":
    parts = sys.argv[1:] or ["checkpoints", "workers"]
    if "checkpoints" in parts:
        with tempfile.TemporaryDirectory() as folder:
            print_table(["Job", "MB", "Seconds to write", "Default interval, s", "Cost"], checkpoint_rows(Path(folder)))
    if "workers" in parts:
        options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(**options) as local, Client(local) as client:
            header = ["Job", "One worker, s", "Two workers, s", "Gain", "Largest task, kB out", "kB back"]
            print_table(header, worker_rows(client))
            print("An empty task takes {:.1f} ms alone, and {:.1f} ms in a crowd".format(*empty_task_ms(client)))
