"""A peer sends a line of JSON that describes it, then one for each line that it is sent."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_info


def inputs() -> dict[str, NDArray[Any]]:
    with np.load(sys.argv[1]) as arrays:
        return dict(arrays)


def serve(
    name: str, version: str, work: Callable[[], Any], labels: Callable[[Any], Any] = np.asarray
) -> None:
    """Time work(), but not labels(), which turns its result into an array of labels."""
    _send({name: "; ".join([version, *map(_describe_pool, threadpool_info())])})
    for _ in sys.stdin:
        start = time.perf_counter()
        found = work()
        seconds = time.perf_counter() - start
        _send({"seconds": seconds, "labels": labels(found).tolist()})


def _describe_pool(pool: dict[str, Any]) -> str:
    words = [pool.get(key) for key in ("prefix", "version", "threading_layer", "architecture")]
    return f"{' '.join(filter(None, words))}, {pool['num_threads']} threads"


def _send(message: object) -> None:
    print(json.dumps(message), flush=True)
