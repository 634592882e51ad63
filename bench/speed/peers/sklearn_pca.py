"""scikit-learn's PCA, with the solver that it chooses.  Its time is fit() alone."""

import numpy as np
import sklearn
from sklearn.decomposition import PCA

from speed.peers import protocol


def main() -> None:
    given = protocol.inputs()
    pca = PCA(int(given["dims"]), random_state=0)
    protocol.serve(
        "scikit-learn",
        sklearn.__version__,
        lambda: pca.fit(given["vectors"]),
        lambda _: np.empty(0),
    )


if __name__ == "__main__":
    main()
