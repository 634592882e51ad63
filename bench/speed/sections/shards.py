"""Searching on two shards, against pulling their rows."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from cluster import Server, extra_server
from database import Database
from speed import server, tables, with_cknn
from speed.bench import Bench
from speed.data import DIMS, K, Points
from speed.relay import relay_to
from speed.report import Report, Target, within
from speed.timing import Contender, Outcome, Result

SHARDS = 2
SINGLE_QUERIES = 5
INDEXED_QUERIES = 500
FETCH_SIZE = 10_000  # the default of 100 would slow the pulling
MODELS = {"pushed": "on the shards", "pulled": "pulling the rows", "local": "one server"}


def run(bench: Bench) -> Report:
    db = bench.db
    with_cknn.load_model(db, "images", bench.images("train"))
    tables.create(db, "test_images", bench.images("test"))
    train, test = with_cknn.projected(db, "images_rows"), with_cknn.projected(db, "test_images")
    with_cknn.load_model(db, "local", train)
    tables.create(db, "test", test)
    shards = [_start_shard(bench, number, train) for number in range(SHARDS)]
    db.run("CREATE EXTENSION postgres_fdw")
    _create_model(db, "pushed", shards, extensions="cknn")
    _create_model(db, "pulled", shards, extensions="")

    few = test.first(SINGLE_QUERIES)
    singles = {
        model: with_cknn.single(f"cknn, one query, {how}", db, model, few)
        for model, how in MODELS.items()
    }
    batches = {
        model: with_cknn.batch(f"cknn, batch, {how}", db, model, "test", test.labels)
        for model, how in MODELS.items()
    }
    fits = {
        model: Contender(f"cknn, fitting a scale and PCA, {how}", partial(_fit, db, model))
        for model, how in MODELS.items()
    }
    groups = []
    for contenders, calls in (singles, len(few)), (batches, 1), (fits, 1):
        results = bench.measure(list(contenders.values()))
        for model in "pushed", "pulled":
            work = contenders[model]
            results[work] = _with_bytes(results[work], _count_bytes(db, model, shards, work), calls)
        groups.append(results.values())
    indexed, targets = _with_index(bench, shards, test.first(bench.size(INDEXED_QUERIES)))
    return Report(
        f"Shards, d={DIMS}",
        f"Fashion-MNIST, {len(train):,} projected rows on {SHARDS} shards, k={K}. One query is the"
        f" mean of {SINGLE_QUERIES}, and the batch has {len(test):,}. The shards are on loopback"
        " and share the coordinator's CPUs. To pull the rows, the same model runs without the"
        " server option `extensions`. Bytes are the TCP payload of all shards, counted in a run"
        f" of their own. An indexed query is the mean of {bench.size(INDEXED_QUERIES)}.",
        [*groups, indexed],
        targets,
    )


def _fit(db: Database, model: str) -> Outcome:
    """Create a second model on the same rows, and drop it."""
    start = time.perf_counter()
    db.run(
        "SELECT cknn_create_model('fitted', 'classification', %s, 'features', 'label',"
        " id => 'id', scale => 'standard', method => 'pca', dims => 16)",
        f"{model}_rows",
    )
    seconds = time.perf_counter() - start
    db.run("DROP VIEW fitted")
    return Outcome(seconds, note="PCA samples 10,000 rows")


def _with_index(
    bench: Bench, shards: Sequence[Server], queries: Points
) -> tuple[list[Result], list[Target]]:
    db = bench.db
    db.run("CREATE INDEX ON local_rows USING cknn (features)")
    for shard in shards:
        with server.connect(server=shard) as remote:
            remote.run("CREATE INDEX ON train USING cknn (features)")
    contenders = [
        with_cknn.single(f"cknn, one indexed query, {MODELS[model]}", db, model, queries)
        for model in ("pushed", "local")
    ]
    pushed, local = bench.measure(contenders).values()
    pushed = _with_bytes(pushed, _count_bytes(db, "pushed", shards, contenders[0]), len(queries))
    return [pushed, local], [within("One indexed query on two shards", pushed, local, 4)]


def _with_bytes(result: Result, nbytes: tuple[int, int], calls: int) -> Result:
    sent, received = (count // calls for count in nbytes)
    return replace(result, note=f"{result.note}; {sent:,} bytes sent, {received:,} received")


def _start_shard(bench: Bench, number: int, train: Points) -> Server:
    settings = {**server.SETTINGS, "shared_buffers": "256MB"}
    shard = bench.resources.enter_context(extra_server(f"shard{number}", settings))
    with server.connect(server=shard) as db:
        db.run("CREATE EXTENSION cknn")
        db.run(f"CREATE SCHEMA {server.SCHEMA}")
        tables.create(db, "everything", train)
        db.run(
            f"CREATE TABLE train AS SELECT *, {number} AS part FROM everything"
            f" WHERE id % {SHARDS} = {number}"
        )
        db.run("DROP TABLE everything")
        db.run("VACUUM ANALYZE")
    return shard


def _create_model(db: Database, model: str, shards: Sequence[Server], extensions: str) -> None:
    source = f"{model}_rows"
    db.run(
        f"CREATE TABLE {source} (id int, features cvector({DIMS}), label int, part int)"
        " PARTITION BY LIST (part)"
    )
    for number, shard in enumerate(shards):
        name = f"{model}_{number}"
        db.create_foreign_server(name, shard, extensions=extensions, fetch_size=FETCH_SIZE)
        db.run(
            f"CREATE FOREIGN TABLE {name} PARTITION OF {source} FOR VALUES IN ({number})"
            f" SERVER {name} OPTIONS (table_name 'train')"
        )
    db.create_model(model, "classification", source, "features", "label", k=K, id="id")


def _count_bytes(
    db: Database, model: str, shards: Sequence[Server], work: Contender
) -> tuple[int, int]:
    def use_ports(ports: Sequence[int]) -> None:
        for number, port in enumerate(ports):
            db.run(f"ALTER SERVER {model}_{number} OPTIONS (SET port '{port}')")

    with ExitStack() as stack:
        relays = [stack.enter_context(relay_to(shard.port)) for shard in shards]
        use_ports([relay.port for relay in relays])
        work.run()  # connects
        for relay in relays:
            relay.sent = relay.received = 0
        work.run()
        sent, received = sum(r.sent for r in relays), sum(r.received for r in relays)
        use_ports([shard.port for shard in shards])
    return sent, received
