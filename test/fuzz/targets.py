"""For each decoder: valid inputs to start from, and how to use what it decodes."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random
from typing import Any

from psycopg import sql

from database import Database
from mutate import mutate_bytes, mutate_json, mutate_text
from stored import encoding_targets, fit_targets, index_target, numbers_target
from target import Target

VECTORS = [
    "[1,2.5,-3]", "{1e-45, 3.4e38}", "(0;-0;7)", "[1. 2.\n 3.]", " 4 ", "1,2,3,4,5,6,7,8,9",
    "{1:0.5, 7:-2}/9", "{}/2",
]
PROJECTIONS = [
    "gaussian(3,2,42)", " Sparse ( 17, 5, -1, 0.333 ) ", "matrix(3,2,[1,2,3],[4,5.5,-6])",
    "matrix(1,1,[1])", 'public."stored"',
]
FEATURES = [
    '{"a": 1, "b": [2.5, true], "x": "[1,2]"}', '{"x": false, "b": "3", "a": 1e-9, "c": {}}',
    "[1, 2.5, 3]",
]
QUERIES = [
    '{"x": [1, 2, 3], "amount": 7.5, "labels": ["a", null, "c"], "ids": [1, "2", 3.0, 4]}',
    '{"x": "[0,0,1]", "amount": "2", "labels": "{a,b}", "ids": "{{1,2},{3,NULL}}"}',
]
OPTIONS = [
    '{"k": 3, "weights": [3, 2, 1], "scale": [1, 0.5, 2], "max_distance": 2.5}',
    '{"dims": 2, "seed": 7, "method": "sparse", "candidates": 9, "metric": "cosine"}',
    '{"dims": 2, "method": "pca", "scale": "standard", "metric": "correlation"}',
    '{"projection": "matrix(3,1,[1,2,3])", "filter": "id > 3", "weights": "distance"}',
    '{"metric": "minkowski(3)", "weights": "{3,2,1}", "class_weights": null}',
    '{"match": "amount < query.amount AND label <> query.label", "row_weights": "amount"}',
    '{"groups": "tenant", "row_weights": "id"}',
    '{"features": "x, amount", "categorical": "amount", "missing": "mean", "objective": null}',
    '{"weights": "softmax(0.5)", "k": 9}',
    '{"weights": "exp(0.5)", "k": 9}',
]

# The fields after cknn_search's vector, and examples of their types
ROW_TYPES = {
    "id, label": "0, ''::text",
    "tenant, id::bigint, amount": "''::text, 0::bigint, 0.0",
    "id, x": "0, NULL::cvector",
}
REQUEST_MAGIC = 0x636B7103
OBJECTION = struct.pack(">bi", 2, 1) + b"bigint\0"


def decode(function: str, type_name: str, send: str, db: Database, data: Any) -> None:
    """Whatever is accepted must survive both forms, bit for bit."""
    read = f"(%s, NULL::{type_name})"
    [(text, binary)] = db.run(f"SELECT v::text, {send}(v) FROM {function}{read} v", data)
    assert db.value(f"SELECT {send}(fuzz_input{read})", text) == binary
    assert db.value(f"SELECT fuzz_receive{read}::text", binary) == text
    assert not re.search("NaN|Inf", text)
    if type_name == "cknn_projection":
        input_dims, output_dims = struct.unpack_from(">ii", binary, 8)
        if input_dims * output_dims < 10_000:
            project = "SELECT cknn_dims(cknn_project(array_fill(0.5, ARRAY[%s]), %s))"
            assert db.value(project, input_dims, text) == output_dims


def read_features(type_name: str, db: Database, text: str) -> None:
    named = f"cknn_named_features(%s::{type_name}, '{{a,b,x}}', '{{1,0,0}}')"
    vector = db.value(f"SELECT cknn_vector({named})::float8[]", text)
    assert vector is None or vector and all(map(math.isfinite, vector))


def request(
    metric: int = 0, scopes: bytes = b"", nscopes: int = 0, signatures: Sequence[bytes] = (),
    operators: Sequence[int] = (), values: Sequence[Sequence[Sequence[bytes]]] = (),
    has_weight: bool = False, max_distance: float = math.inf,
) -> bytes:
    """Four queries, laid out as src/search/request.h says.

    values has, for each condition, a list for each query.
    """
    def count(number: int) -> bytes:
        return struct.pack(">i", number)

    operands = b"".join(
        count(sum(map(len, lists)))
        + b"".join(count(len(each)) + b"".join(count(len(v)) + v for v in each) for each in lists)
        for lists in values
    )
    return b"".join([
        struct.pack("=I6id12f", REQUEST_MAGIC, 3, 4, nscopes, 3, 1024, metric, 3, *range(12)),
        bytes([len(signatures) > 0, len(signatures)]), *(each + b"\0" for each in signatures),
        struct.pack(">d2b", max_distance, has_weight, len(operators)), bytes(operators),
        count(len(operands)), operands, scopes,
    ])


def request_with_conditions(
    operators: Sequence[int], values: Sequence[Sequence[Sequence[bytes]]], has_weight: bool = False,
    scopes: bytes = b"", nscopes: int = 0, max_distance: float = 30,
) -> bytes:
    return request(0, scopes, nscopes, (), operators, values, has_weight, max_distance)


def search(fields: str, db: Database, data: bytes) -> Any:
    return db.value(f"SELECT cknn_search(%s::bytea || '', x, {fields}) FROM train", data)


def merge(examples: str, db: Database, data: bytes) -> None:
    hits = db.value(f"SELECT fuzz_merge(%s, 4, 3, {examples})", data)
    assert not re.search(r"^\d (NaN|Infinity|-[1-9])", hits or "", re.MULTILINE)


def predict(db: Database, model: str) -> None:
    task = db.value("SELECT (SELECT task FROM cknn_describe_model(%s::regclass))", model)
    function = "cknn_regress" if task == "regression" else "cknn_classify"
    query = """'{"x": [1, 2, 3], "amount": 5, "label": "a"}'"""
    for call in [f"{function}(%s, {query})", f"{function}_batch(%s)"]:
        for row in db.run(f"SELECT * FROM {call}", model):
            assert all(math.isfinite(x) for x in row if isinstance(x, float)), row


def read_fields(db: Database, query: str) -> None:
    db.run("SELECT * FROM cknn_neighbors('matched', %s::json)", query)


def alter(model: str, db: Database, options: str) -> None:
    with db.connection.transaction(force_rollback=True):
        db.run("SELECT cknn_alter_model(%s, %s)", model, options)
        predict(db, model)


def imitate(before: str, after: str, db: Database, settings: str) -> None:
    view = f"{before}{sql.Literal(settings).as_string(db.connection)}{after}"
    with db.connection.transaction(force_rollback=True):
        db.run(f"CREATE VIEW imitation WITH (security_invoker) AS {view}")
        predict(db, "imitation")
        db.run("SELECT cknn_predict_batch('imitation', confidence => 0.6)")
        db.run("SELECT cknn_alter_model('imitation', '{}')")


def type_targets(db: Database, name: str, type_name: str, seeds: list[str]) -> Iterator[Target]:
    send = f"cknn_{name}_send"
    binaries = [db.value(f"SELECT {send}(%s)", seed) for seed in seeds]
    yield Target(f"{name} text", seeds, mutate_text, partial(decode, "fuzz_input", type_name, send))
    yield Target(
        f"{name} binary", binaries, mutate_bytes, partial(decode, "fuzz_receive", type_name, send)
    )


def invalid_partials(valid: bytes) -> list[bytes]:
    """The offsets are those of src/search/partial.c: two counts, and the first distance."""
    def patch(offset: int, code: str, number: float) -> bytes:
        return valid[:offset] + struct.pack(code, number) + valid[offset + 8:]

    return [
        *(patch(offset, ">q", -1) for offset in [2, 10]),
        *(patch(offset, ">q", 2**63 - 1) + valid for offset in [2, 10]),
        *(patch(23, ">d", distance) for distance in [-1, math.inf, math.nan]),
    ]


def search_targets(db: Database) -> Iterator[Target]:
    scopes = b"".join(struct.pack(">ii", 2, 8) + b"tenant %d" % i for i in range(2))
    for name, fields, seeds in [
        ("request", "id, label", [request(metric) for metric in range(5)]),
        ("request with scopes", "tenant, id, label", [request(i, scopes, 2) for i in range(2)]),
        ("request for shards", "id, id", [request(signatures=[b"integer", b"integer"])]),
        ("request for shards, with scopes", "tenant, id, id",
         [request(0, scopes, 2, [b"text", b"integer", b"integer"])]),
    ]:
        yield Target(name, seeds, mutate_bytes, partial(search, fields))
    for fields, examples in ROW_TYPES.items():
        first, second = (search(fields, db, request(metric)) for metric in range(2))
        yield Target(
            f"partial result of {fields}", [first, first + second, first + OBJECTION], mutate_bytes,
            partial(merge, examples), invalid=invalid_partials(first),
        )


def condition_targets() -> Iterator[Target]:
    numbers = [[struct.pack(">i", number)] for number in (7, 30, 7, -1)]
    sets: list[list[bytes]] = [[b"a", b"c"], [], [b"b", b"b", b"a"], [b"none"]]
    groups: list[list[bytes]] = [[b"tenant 0"], [], [b"tenant 1"], [b""]]
    scopes = b"".join(struct.pack(">ii", 2, 8) + b"tenant %d" % i for i in range(2))
    yield Target(
        "request with a condition", [request_with_conditions([op], [numbers]) for op in range(8)],
        mutate_bytes, partial(search, "nullif(id, 9), id, label"),
        invalid=[
            request_with_conditions([8], [numbers]),
            request_with_conditions([2], [numbers], max_distance=-1),
            request_with_conditions([2], [numbers], max_distance=float("nan")),
            request_with_conditions([2], [numbers[:3]]),
            request_with_conditions([2], [numbers + numbers]),
            request_with_conditions([2], [[[], *numbers[1:]]]),
            request_with_conditions([7], [[numbers[0] * 2, *numbers[1:]]]),
            request_with_conditions([2, 2], [numbers, numbers]),
            request_with_conditions([2], [numbers], has_weight=True),
            request_with_conditions([2] * 18, [numbers] * 18),
        ],
    )
    yield Target(
        "request with conditions, scopes and weights",
        [request_with_conditions([5, 6, 7], [numbers, sets, groups], True, scopes, 2)],
        mutate_bytes, partial(search, "tenant, id, label, nullif(tenant, ''), id, amount, label"),
    )
    yield Target("fields of a query", QUERIES, mutate_json, read_fields)


def summarize(kind: int, db: Database, data: bytes) -> None:
    db.value("SELECT fuzz_summary(%s, %s)", data, kind)


def summary_targets(db: Database) -> Iterator[Target]:
    for kind, name, column in [
        (0, "moments", "ARRAY[id, amount]"), (1, "texts", "label"), (2, "a profile", "amount"),
    ]:
        offer = f"cknn_offer_value({kind}, NULL, 2, true, false, false, 0, {column}, label, id)"
        seed = db.value(f"SELECT cknn_collect({offer}) FROM train")
        yield Target(
            f"summary of {name}", [seed, seed + seed], mutate_ends, partial(summarize, kind),
            invalid=[seed[:-1], seed + seed[:5]], max_length=100_000,
        )


def mutate_ends(rng: Random, data: bytes) -> bytes:
    """The middle of a profile is 16 kB of registers, which may hold anything."""
    if rng.random() < 0.5:
        return mutate_bytes(rng, data[:600]) + data[600:]
    return data[:-200] + mutate_bytes(rng, data[-200:])


def gather(db: Database, names: str) -> None:
    pipeline = struct.pack(">2i", 2, 0) + bytes(19)
    db.run("SELECT cknn_row_features(%s, sha256(%s), %s, 1.5, 2, 7)", names, pipeline, pipeline)


def calibrate(db: Database, options: str) -> None:
    with db.connection.transaction(force_rollback=True):
        db.run("SELECT cknn_calibrate('classes', options => %s)", options)


def model_targets(db: Database) -> Iterator[Target]:
    for model in ["classes", "amounts"]:
        yield Target(f"options of {model}", OPTIONS, mutate_json, partial(alter, model), 5)
    for model in ["balanced", "scaled", "sure", "ranged", "trained"]:
        view = db.value("SELECT pg_get_viewdef(%s::regclass)", model)
        before, settings, after = re.split(r"'(\{\"[^']*)'(?=::jsonb)", view)
        run = partial(imitate, before, after)
        yield Target(f"settings of {model}", [settings], mutate_json, run, 5)


def all_targets(db: Database) -> Iterator[Target]:
    yield from type_targets(db, "vector", "cvector", VECTORS)
    yield from type_targets(db, "projection", "cknn_projection", PROJECTIONS)
    for type_name in ["text", "json", "jsonb"]:
        run = partial(read_features, type_name)
        yield Target(f"features in {type_name}", FEATURES, mutate_json, run)
    yield from search_targets(db)
    yield from condition_targets()
    yield from summary_targets(db)
    yield from model_targets(db)
    yield Target("names of features", ['["a", "b"]'], mutate_json, gather)
    yield Target(
        "options of calibrating", ['{"sample": 9, "seed": 3, "query_filter": "id > 2"}'],
        mutate_json, calibrate, 5,
    )
    yield numbers_target(db)
    yield from encoding_targets()
    yield from fit_targets(db)
    yield index_target(db)
