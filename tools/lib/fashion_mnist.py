"""Fashion-MNIST, from Debian's dataset-fashion-mnist package.

Run as a script, it loads the data into the server of tools/with-server.
"""

import gzip
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from database import Database

Split = Literal["train", "test"]
Bytes = NDArray[np.uint8]

FOLDER = Path("/usr/share/datasets/fashion-mnist")
FILE_PREFIXES: dict[Split, str] = {"train": "train", "test": "t10k"}
PIXELS = 784


def read(split: Split) -> tuple[Bytes, Bytes]:
    """Return a split's images, one to a row, and their labels."""
    prefix = FILE_PREFIXES[split]
    images = _read_idx(f"{prefix}-images-idx3-ubyte.gz", header_nbytes=16)
    labels = _read_idx(f"{prefix}-labels-idx1-ubyte.gz", header_nbytes=8)
    return images.reshape(-1, PIXELS), labels


def load(db: Database) -> None:
    """Create the tables train and test.  A row's id is its index in read()."""
    db.run("CREATE EXTENSION IF NOT EXISTS cknn")
    for split in FILE_PREFIXES:
        db.load_points(split, *read(split), features=f"pixels cvector({PIXELS})", target="label")
        db.run(f"ANALYZE {split}")


def _read_idx(name: str, header_nbytes: int) -> Bytes:
    data = gzip.decompress((FOLDER / name).read_bytes())
    return np.frombuffer(data, np.uint8, offset=header_nbytes)


if __name__ == "__main__":
    with Database() as main_db:
        load(main_db)
