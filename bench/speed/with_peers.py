"""Contenders that run as child processes, each from its own conda-forge environment."""

import json
import subprocess
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speed.bench import Bench
from speed.data import K, Labels, Points
from speed.server import CPUS
from speed.timing import Contender, Outcome

BENCH = Path(__file__).resolve().parents[1]
CONDA_ENV = BENCH.parent / "tools" / "conda-env"

# Each gets the build of OpenBLAS that it is fastest on.  Left to itself, faiss-cpu can
# resolve to an MKL build that fails on import.
ENVIRONMENTS = {
    "faiss": ["faiss-cpu", "libfaiss=*=cpu_openblas*", "libopenblas=*=openmp*", "threadpoolctl"],
    "catboost": ["catboost", "pandas", "threadpoolctl"],
    "sklearn": ["scikit-learn", "libblas=*=*openblas", "libopenblas=*=pthreads*"],
}


def conda_env(name: str, *packages: str) -> str:
    return subprocess.check_output([str(CONDA_ENV), name, *packages], text=True).strip()


class Peer:
    """Runs peers/<module>.py until the section ends.  peers/protocol.py is the other side."""

    def __init__(self, bench: Bench, environment: str, module: str, **arrays: NDArray[Any]):
        prefix = conda_env(environment, *ENVIRONMENTS[environment])
        self.module = module
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            inputs: dict[str, Any] = arrays
            np.savez(file.name, **inputs)
            # -E and -s keep out the packages of other Pythons.
            command = [f"{prefix}/bin/python", "-BEs", "-m", f"speed.peers.{module}", file.name]
            self.process = bench.resources.enter_context(subprocess.Popen(
                command, cwd=BENCH, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            ))
            bench.setup.update(self._receive())

    def run(self) -> Outcome:
        print(file=self.process.stdin, flush=True)
        reply = self._receive()
        return Outcome(reply["seconds"], np.array(reply["labels"]), "in memory")

    def _receive(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.module} ended with status {self.process.wait()}")
        return json.loads(line)


def faiss_flat(
    bench: Bench,
    train: Points,
    test: Points,
    name: str = "FAISS flat",
    k: int = K,
    cosine: bool = False,
    threads: int = CPUS,
    divides: bool = False,
) -> Contender:
    """With divides, each thread searches its own part of the queries."""
    peer = Peer(
        bench, "faiss", "faiss_flat", cosine=np.array(cosine), threads=np.array(threads),
        divides=np.array(divides), **_arrays(train, test, k),
    )
    return Contender(name, peer.run, test.labels)


def sklearn_brute(bench: Bench, train: Points, test: Points) -> Contender:
    peer = Peer(bench, "sklearn", "sklearn_brute", **_arrays(train, test))
    return Contender("scikit-learn brute", peer.run, test.labels)


def sklearn_neighbors(
    bench: Bench, points: Points, radius: float | None, counts: Labels | None
) -> list[Contender]:
    """Return each algorithm with one job and with many.  They answer with counts of neighbors."""
    arrays = {
        "vectors": np.asarray(points.vectors, np.float64),  # which spares the trees a copy
        "k": np.array(K),
        "radius": np.array(radius or 0),
    }
    contenders = []
    for algorithm, jobs in product(["kd_tree", "ball_tree", "brute"], sorted({1, CPUS})):
        choice = {"algorithm": np.array(algorithm), "jobs": np.array(jobs)}
        peer = Peer(bench, "sklearn", "sklearn_neighbors", **arrays, **choice)
        contenders.append(Contender(f"scikit-learn {algorithm}, n_jobs={jobs}", peer.run, counts))
    return contenders


def sklearn_pca(bench: Bench, train: Points, dims: int) -> Contender:
    vectors = np.asarray(train.vectors, np.float32)
    peer = Peer(bench, "sklearn", "sklearn_pca", vectors=vectors, dims=np.array(dims))
    return Contender("scikit-learn PCA", peer.run)


def _arrays(train: Points, test: Points, k: int = K) -> dict[str, NDArray[Any]]:
    return {
        "vectors": np.asarray(train.vectors, np.float32),
        "labels": train.labels,
        "queries": np.asarray(test.vectors, np.float32),
        "k": np.array(k),
    }
