"""scikit-learn's search of every row's neighbors.  Its time is fit() and the query."""

from typing import Any

import numpy as np
import sklearn
from sklearn.neighbors import NearestNeighbors

from speed.peers import protocol


def main() -> None:
    given = protocol.inputs()
    vectors, radius = given["vectors"], float(given["radius"])
    search = NearestNeighbors(algorithm=str(given["algorithm"]), n_jobs=int(given["jobs"]))

    # Each row also finds itself, which is faster than having scikit-learn leave it out.
    def work() -> Any:
        search.fit(vectors)
        if radius:
            return search.radius_neighbors(vectors, radius, return_distance=False)
        return search.kneighbors(vectors, int(given["k"]) + 1, return_distance=False)

    protocol.serve(
        "scikit-learn",
        sklearn.__version__,
        work,
        lambda found: np.array([len(ids) - 1 for ids in found]),
    )


if __name__ == "__main__":
    main()
