"""Leave-one-out on California housing, where few dimensions suit scikit-learn's trees."""

from dataclasses import replace

import numpy as np

from speed import memory, tables, timing, with_baseline, with_cknn, with_peers
from speed.bench import Bench
from speed.data import K, Points
from speed.report import Report, within

PLACE = ["latitude", "longitude"]
NUMBERS = [
    *PLACE, "housing_median_age", "total_rooms", "total_bedrooms", "population", "households",
    "median_income",
]
RADIUS = 0.01  # in standard deviations, which is about 2 km
RADIUS_K = 100_000  # more than there are rows


def by_place(bench: Bench) -> Report:
    return _run(bench, "Housing, 2 dimensions", PLACE, K, None)


def by_all_numbers(bench: Bench) -> Report:
    return _run(bench, "Housing, 8 dimensions", NUMBERS, K, None)


def within_radius(bench: Bench) -> Report:
    report = _run(bench, "Housing, radius search", PLACE, RADIUS_K, RADIUS)
    peaks = memory.watch(lambda db: with_cknn.leave_one_out(db, "model"))
    return replace(report, targets=[*report.targets, memory.bounded(report.title, peaks)])


def _run(bench: Bench, title: str, columns: list[str], k: int, radius: float | None) -> Report:
    homes = _standardized(bench, columns)
    for db in bench.versions:
        tables.create(db, "homes", homes)
        db.create_model(
            "model", "regression", "homes", "features", "label", k=k, max_distance=radius
        )

    counts, about_radius = None, ""
    if radius:
        statement = "SELECT query_id, n_neighbors FROM cknn_regress_batch('model')"
        counts = np.asarray(timing.regress(bench.db, statement).labels)
        about_radius = (
            f" A `max_distance` of {radius} leaves {counts.mean():.1f} neighbors on average."
            " Accuracy here is agreement with cknn on their number."
        )
    cknn = with_baseline.Versions(
        bench, title, lambda db: with_cknn.leave_one_out(db, "model"), None
    )
    peers = with_peers.sklearn_neighbors(bench, homes, radius, counts)
    results = bench.measure([*cknn.contenders, *peers])
    best = min((results[peer] for peer in peers), key=lambda result: result.median)
    return Report(
        title,
        f"California housing, {len(homes):,} rows, standardized, leave-one-out, k={k:,}. cknn"
        " estimates each price and sends it to the client. scikit-learn's time is the fit and the"
        f" search alone, and the target takes its fastest.{about_radius}",
        [results.values()],
        [within(title, results[cknn.ours], best, 1), *cknn.targets(results)],
    )


def _standardized(bench: Bench, columns: list[str]) -> Points:
    """A missing value becomes the mean."""
    [dataset] = bench.catalog().get("california").values()
    x = dataset.x[:, [dataset.columns.index(column) for column in columns]]
    scores = np.nan_to_num((x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0))
    homes = Points(np.ascontiguousarray(scores, np.float32), dataset.y.astype(np.int32))
    return homes.first(bench.size(len(homes)))
