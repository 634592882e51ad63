"""scikit-learn's exact classifier.  Its time is predict() alone."""

import sklearn
from sklearn.neighbors import KNeighborsClassifier

from speed.peers import protocol


def main() -> None:
    given = protocol.inputs()
    classifier = KNeighborsClassifier(int(given["k"]), algorithm="brute")
    classifier.fit(given["vectors"], given["labels"])
    protocol.serve(
        "scikit-learn", sklearn.__version__, lambda: classifier.predict(given["queries"])
    )


if __name__ == "__main__":
    main()
