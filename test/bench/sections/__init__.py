"""The sections, in the order that they run.  Each starts in an empty schema."""

from collections.abc import Callable

from bench import Bench
from report import Report
from sections import awkward, batch, cosine, index, materialize, pca, scale, shards, single, tune

SECTIONS: dict[str, Callable[[Bench], Report]] = {
    "batch128": batch.projected,
    "batch784": batch.unprojected,
    "cosine": cosine.run,
    "single": single.run,
    "materialize": materialize.run,
    "pca": pca.run,
    "tune": tune.run,
    "scale": scale.run,
    "awkward": awkward.run,
    "index": index.exact,
    "index_scale": index.probed,
    "shards": shards.run,
}
