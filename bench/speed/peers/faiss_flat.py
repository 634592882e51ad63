"""FAISS's exact index.  Its time is the search alone, without the vote."""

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
    protocol.serve(
        "FAISS",
        f"{faiss.__version__} ({faiss.get_compile_options().strip()})",
        lambda: index.search(given["queries"], int(given["k"]))[1],
        lambda ids: np.array([np.bincount(votes).argmax() for votes in given["labels"][ids]]),
    )


if __name__ == "__main__":
    main()
