"""Two embeddings of texts, as unit vectors.  They are kept between runs."""

import hashlib
import io
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import page

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[1]
CACHE = Path(os.environ.get("CKNN_ACCURACY_CACHE", TOP / "build" / "accuracy"))
LSA_DIMS = 768

Vectors = NDArray[np.float32]


def embed(method: str, train: list[str], test: list[str]) -> Vectors:
    """Return the training texts' vectors, then the test texts'."""
    digest = hashlib.sha256(json.dumps([train, test]).encode()).hexdigest()
    path = CACHE / f"{method}-{digest[:16]}.npy"
    if not path.exists():
        page.announce(f"Embedding the texts by {method}")
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".new.npy")
        np.save(unfinished, normalize(METHODS[method](train, test)).astype(np.float32))
        unfinished.rename(path)
    vectors: Vectors = np.load(path)
    return vectors


def conda_python(name: str, *packages: str) -> str:
    """The Python of an environment that has those packages."""
    install = [str(TOP / "tools" / "conda-env"), name, *packages]
    return f"{subprocess.check_output(install, text=True).strip()}/bin/python"


def _spacy(train: list[str], test: list[str]) -> Vectors:
    python = conda_python("spacy", "spacy", "spacy-model-en_core_web_md")
    output = subprocess.check_output(
        [python, "-I", HERE / "word_vectors.py"],
        input=json.dumps(train + test).encode(),
    )
    vectors: Vectors = np.load(io.BytesIO(output))
    return vectors


def _lsa(train: list[str], test: list[str]) -> Vectors:
    lsa = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TruncatedSVD(LSA_DIMS, random_state=0),
    )
    vectors: Vectors = lsa.fit(train).transform(train + test)
    return vectors


METHODS: dict[str, Callable[[list[str], list[str]], Vectors]] = {"spaCy": _spacy, "LSA": _lsa}
