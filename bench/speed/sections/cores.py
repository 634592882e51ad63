"""Time against the number of cores, beside FAISS with as many threads."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from database import Database
from paper import inputs
from speed import tables, with_cknn, with_peers
from speed.bench import Bench
from speed.data import DIMS, K, PROJECTION, Points
from speed.report import Report, Target, faster
from speed.sections.scale import with_shifts
from speed.server import CPUS
from speed.timing import Contender, Outcome, Result

CORES = sorted({CPUS, *(2**power for power in range(CPUS.bit_length()))})
LARGE_K = 100
INDEX = "Index build"

# By the number of cores
SPEEDUPS = {2: 1.8, 16: 8}
INDEX_SPEEDUPS = {2: 1.6, 16: 6}

# CPU time with more workers than cores shows what many cores would waste.
FORCED_WORKERS = 7
MOST_CPU = 1.3
MOST_LEADER_CPU = 0.2
CPU_RUNS = 5


@dataclass(frozen=True)
class Work:
    name: str
    model: str
    train: Points
    test: Points
    leads: dict[int, float]  # over FAISS, by the number of cores
    k: int = K


def fashion(bench: Bench) -> Report:
    return _run(bench, "Fashion-MNIST", bench.images("train"), bench.images("test"))


def mnist(bench: Bench) -> Report:
    folder = bench.catalog().folder
    splits = [inputs.mnist(folder, split) for split in inputs.MNIST_SIZES]
    train, test = (
        Points(each.vectors, each.targets).first(bench.size(len(each.targets))) for each in splits
    )
    return _run(bench, "MNIST", train, test)


def _run(bench: Bench, data: str, train: Points, test: Points) -> Report:
    sessions = {
        cores: bench.connect({
            "max_parallel_workers_per_gather": cores - 1,
            "max_parallel_maintenance_workers": cores - 1,
        })
        for cores in CORES
    }
    times: dict[str, dict[str, dict[int, Result]]] = {}
    targets = []
    for work in _load(bench, train, test):
        ours, theirs = _measure(bench, sessions, work)
        times[work.name] = {"cknn": ours, "FAISS": theirs}
        targets += [
            faster(f"{data}, {work.name}, {cores} cores", ours[cores], theirs[cores], lead)
            for cores, lead in work.leads.items() if cores in ours
        ]
        targets += _speedups(f"{data}, {work.name}", ours, SPEEDUPS)
        targets += _cpu_targets(bench, f"{data}, {work.name}", sessions[1], work.model)

    builds = [Contender(f"cknn on {n}", partial(_build_index, sessions[n])) for n in CORES]
    times[INDEX] = {"cknn": dict(zip(CORES, bench.measure(builds).values()))}
    return Report(
        f"Cores, {data}",
        f"{len(train):,} rows x {len(test):,} queries. cknn has a worker for each core but one."
        " FAISS has a thread for each, and the better of its own threading and of dividing the"
        " queries. The index is on ten times the rows.",
        [
            [replace(each, name=f"{each.name}: {work}") for side in sides.values()
             for each in side.values()]
            for work, sides in times.items()
        ],
        targets + _speedups(f"{data}, {INDEX}", times[INDEX]["cknn"], INDEX_SPEEDUPS),
        {
            work: {name: {n: side[n].median for n in CORES} for name, side in sides.items()}
            for work, sides in times.items()
        },
    )


def _load(bench: Bench, train: Points, test: Points) -> Iterator[Work]:
    db = bench.db
    tables.create(db, "test", test)
    with_cknn.load_model(db, "model", train, materialized=True)
    with_cknn.create_model(db, "large_k", "model_rows", PROJECTION, k=LARGE_K)
    with_cknn.load_model(db, "pixels", train)
    rows, queries = with_cknn.projected(db, "model_rows"), with_cknn.projected(db, "test")
    yield Work(f"d={DIMS}, k={K}", "model", rows, queries, {2: 4, 16: 3})
    yield Work(f"d={DIMS}, k={LARGE_K}", "large_k", rows, queries, {2: 3, 16: 2}, LARGE_K)
    yield Work(f"{train.dims} features", "pixels", train, test, {2: 5, 16: 3.5})

    with_cknn.load_model(db, "big", with_shifts(train), materialized=True)
    yield Work("10x rows", "big", with_cknn.projected(db, "big_rows"), queries, {2: 9, 16: 7})


def _measure(
    bench: Bench, sessions: dict[int, Database], work: Work
) -> tuple[dict[int, Result], dict[int, Result]]:
    ours = {
        cores: with_cknn.batch(f"cknn on {cores}", db, work.model, "test", work.test.labels)
        for cores, db in sessions.items()
    }
    theirs = {
        cores: [
            with_peers.faiss_flat(
                bench, work.train, work.test, f"FAISS on {cores}{', divided' * divides}", work.k,
                threads=cores, divides=divides,
            )
            for divides in sorted({False, cores > 1})
        ]
        for cores in CORES
    }
    results = bench.measure([*ours.values(), *(each for ways in theirs.values() for each in ways)])
    return {cores: results[each] for cores, each in ours.items()}, {
        cores: min((results[each] for each in ways), key=lambda result: result.median)
        for cores, ways in theirs.items()
    }


def _speedups(work: str, ours: dict[int, Result], goals: dict[int, float]) -> list[Target]:
    return [
        faster(f"{work}, {cores} cores", ours[cores], ours[1], goal)
        for cores, goal in goals.items() if cores in ours
    ]


def _build_index(db: Database) -> Outcome:
    db.run("DROP INDEX IF EXISTS big_index")
    return Outcome(db.seconds("CREATE INDEX big_index ON big_rows USING cknn (big_vector)"))


def _cpu_targets(bench: Bench, work: str, alone: Database, model: str) -> list[Target]:
    forced = bench.connect()
    forced.use_workers(FORCED_WORKERS, with_leader=True)
    with_cknn.classify_batch(forced, model, "test")
    one = leader = workers = 0.0
    for _ in range(CPU_RUNS):
        one += _cpu_seconds(alone, model)[0]
        own, others = _cpu_seconds(forced, model)
        leader, workers = leader + own, workers + others
    return [
        Target(
            f"{work}, {FORCED_WORKERS} workers", f"{who} at most {most}x one process's CPU time",
            f"{seconds / one:.2f}x", seconds <= most * one,
        )
        for who, seconds, most in [
            ("All use", leader + workers, MOST_CPU), ("The leader uses", leader, MOST_LEADER_CPU),
        ]
    ]


def _cpu_seconds(db: Database, model: str) -> tuple[float, float]:
    """Return the leader's time for a batch, and its workers', which their parent is told of."""
    def read() -> tuple[float, float]:
        parent = db.value("SELECT pg_read_file(%s)", f"/proc/{db.status('PPid')}/stat")
        ticks = sum(map(int, parent.split()[15:17]))
        return int(db.proc("schedstat").split()[0]) / 1e9, ticks / os.sysconf("SC_CLK_TCK")

    before = read()
    with_cknn.classify_batch(db, model, "test")
    after = read()
    return after[0] - before[0], after[1] - before[1]
