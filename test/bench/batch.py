"""Classifies Fashion-MNIST's test set with cknn and with scikit-learn.

cknn's time covers reading and projecting the queries, searching the stored
vectors, and sending the labels to the client.  scikit-learn starts with the
same vectors, projected and in memory.
"""

import argparse
import os
from functools import partial
from typing import Any

import numpy as np
import psycopg
import sklearn
from numpy.typing import NDArray
from psycopg import sql
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_info

import fashion_mnist
from timing import Contender, Labels, measure, print_table

Connection = psycopg.Connection[Any]

K = 5
DIMS = 128
SEED = 42


def cknn_contender(conn: Connection) -> Contender:
    conn.execute(
        "SELECT cknn_create_model('fashion', 'classification', 'train', 'pixels', 'label',"
        " k => %s, projection => 'projection')",
        [K],
    )
    conn.execute("SELECT cknn_materialize('fashion')")
    # Keeps autovacuum and the checkpointer out of the timed runs.
    conn.execute("VACUUM ANALYZE")
    conn.execute("CHECKPOINT")

    def predict() -> Labels:
        [(labels,)] = conn.execute(
            "SELECT array_agg(label::int ORDER BY query_id::int)"
            " FROM cknn_classify_batch('fashion', 'test')"
        )
        return np.array(labels, np.uint8)

    return Contender("cknn, from SQL", predict)


def sklearn_contender(conn: Connection) -> Contender:
    _, labels = fashion_mnist.read("train")
    classifier = KNeighborsClassifier(K, algorithm="brute")
    classifier.fit(projected(conn, "train"), labels)
    queries = projected(conn, "test")
    return Contender("scikit-learn, in memory", partial(classifier.predict, queries))


def projected(conn: Connection, split: fashion_mnist.Split) -> NDArray[np.float32]:
    query = sql.SQL("SELECT cknn_project(pixels, 'projection') FROM {} ORDER BY id")
    rows = conn.execute(query.format(sql.Identifier(split)), binary=True)
    # The binary form is a 4-byte header, then the floats.
    vectors = [np.frombuffer(vector, ">f4", offset=4) for (vector,) in rows]
    return np.array(vectors, np.float32)


def print_setup(conn: Connection) -> None:
    [(version, kernel, workers)] = conn.execute(
        "SELECT current_setting('server_version'), kernel, workers FROM cknn_stats()"
    )
    print(f"CPUs: {len(os.sched_getaffinity(0))}")
    print(f"cknn: PostgreSQL {version}, {kernel} kernel, {workers} workers")
    print(f"scikit-learn: {sklearn.__version__}")
    for pool in threadpool_info():
        facts = (pool.get(key) for key in ("internal_api", "version", "architecture"))
        print(f"  {' '.join(filter(None, facts))}, {pool['num_threads']} threads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="timed runs of each contender")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")

    _, truth = fashion_mnist.read("test")
    with psycopg.connect(autocommit=True) as conn:
        fashion_mnist.load(conn)
        conn.execute(
            "SELECT cknn_create_projection('projection', %s, %s, seed => %s)",
            [fashion_mnist.PIXELS, DIMS, SEED],
        )
        results = measure([cknn_contender(conn), sklearn_contender(conn)], truth, rounds)
        print_setup(conn)
    print(f"\nFashion-MNIST, {len(truth):,} queries, d={DIMS}, k={K}, {rounds} rounds")
    print_table(results)


if __name__ == "__main__":
    main()
