"""FAISS's exact index.  Its time is the search alone, without the vote."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import faiss
import numpy as np

from speed.peers import protocol


def main() -> None:
    given = protocol.inputs()
    if given["cosine"]:
        faiss.normalize_L2(given["vectors"])
        faiss.normalize_L2(given["queries"])
    flat = faiss.IndexFlatIP if given["cosine"] else faiss.IndexFlatL2
    index = flat(given["vectors"].shape[1])
    index.add(given.pop("vectors"))
    queries, k, threads = given["queries"], int(given["k"]), int(given["threads"])
    faiss.omp_set_num_threads(threads)
    pool = ThreadPoolExecutor(threads, initializer=lambda: faiss.omp_set_num_threads(1))

    def search(part: Any) -> Any:
        return index.search(part, k)[1]

    def divide() -> Any:
        return np.concatenate(list(pool.map(search, np.array_split(queries, threads))))

    protocol.serve(
        "FAISS",
        f"{faiss.__version__} ({faiss.get_compile_options().strip()})",
        divide if given["divides"] else lambda: search(queries),
        lambda ids: np.array([np.bincount(votes).argmax() for votes in given["labels"][ids]]),
    )


if __name__ == "__main__":
    main()
