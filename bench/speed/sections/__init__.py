"""The sections, in the order that they run.  Each starts in an empty schema."""

from collections.abc import Callable

from speed.bench import Bench
from speed.report import Report
from speed.sections import (
    awkward, batch, cores, cosine, housing, index, index_growth, index_upkeep, inserts,
    interfaces, match, materialize, overhead, partitions, pca, release, scale, shards, single, text,
    trained, tune, twins,
)

SECTIONS: dict[str, Callable[[Bench], Report]] = {
    "release": release.run,
    "batch128": batch.projected,
    "batch784": batch.unprojected,
    "cores": cores.fashion,
    "cores_mnist": cores.mnist,
    "batch20": batch.small,
    "pgvector128": batch.pgvector_projected,
    "pgvector784": batch.pgvector_unprojected,
    "words": text.words,
    "banking": text.banking,
    "trained": trained.images,
    "trained_million": trained.million,
    "trained_suite": trained.suite,
    "interfaces": interfaces.run,
    "housing2": housing.by_place,
    "housing8": housing.by_all_numbers,
    "radius": housing.within_radius,
    "cosine": cosine.run,
    "match": match.run,
    "single": single.run,
    "materialize": materialize.run,
    "inserts": inserts.run,
    "pca": pca.run,
    "tune": tune.run,
    "scale": scale.run,
    "awkward": awkward.run,
    "index": index.exact,
    "index784": index.unprojected,
    "index_words": index.words,
    "index_scale": index.probed,
    "index_batches": index_growth.batches,
    "index_millions": index_growth.millions,
    "index_upkeep": index_upkeep.run,
    "twins": twins.unscoped,
    "twins_scopes": twins.far_scopes,
    "twins_tenants": twins.tenants,
    "twins_btree": twins.tenants_with_btree,
    "twins_partitions": twins.partitions,
    "twins_outlier": twins.outlier,
    "partitions": partitions.run,
    "overhead": overhead.run,
    "shards": shards.run,
}
