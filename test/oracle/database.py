"""A connection, with the shorthand that the tests share."""

import numpy as np
import psycopg
from psycopg.rows import namedtuple_row
from psycopg.types.json import Jsonb

KERNELS = ["portable", "blas", "avx2", "avx512", "dotprod"]


def by_query(rows):
    """Put a batch's rows in order of their integer query ids.  Scopes change that order."""
    return sorted(rows, key=lambda row: int(row.query_id))


class Database:
    """Rows come back as named tuples, and notices collect in self.notices."""

    def __init__(self, name, **connection_options):
        self.name = name
        self.connection = psycopg.connect(
            dbname=name, autocommit=True, row_factory=namedtuple_row, **connection_options
        )
        self.notices = []
        self.connection.add_notice_handler(
            lambda notice: self.notices.append(notice.message_primary)
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()

    def run(self, statement, *parameters):
        return self.connection.execute(statement, parameters or None)

    def rows(self, statement, *parameters):
        return self.run(statement, *parameters).fetchall()

    def row(self, statement, *parameters):
        [row] = self.rows(statement, *parameters)
        return row

    def column(self, statement, *parameters):
        return [value for [value] in self.rows(statement, *parameters)]

    def value(self, statement, *parameters):
        [value] = self.row(statement, *parameters)
        return value

    def vectors(self, statement, *parameters):
        """Return a column of real[] as a NumPy matrix."""
        cursor = self.connection.execute(statement, parameters, binary=True)
        return np.array([vector for [vector] in cursor], np.float32)

    def matrix(self, projection):
        return self.vectors(f"SELECT weights::real[] FROM {projection} ORDER BY component")

    def call(self, function, *positional, **named):
        """Return the rows of function(positional, ..., name => value, ...)."""
        arguments = ["%s"] * len(positional) + [f"{name} => %s" for name in named]
        statement = f"SELECT * FROM {function}({', '.join(arguments)})"
        return self.rows(statement, *positional, *named.values())

    def set(self, name, value):
        self.run("SELECT set_config(%s, %s, false)", name, str(value))

    def use_kernel(self, kernel):
        """Return False if the CPU lacks it."""
        self.run("SELECT cknn_dims(0)")  # until cknn is loaded, any value is accepted
        try:
            self.set("cknn.kernel", kernel)
        except psycopg.errors.InvalidParameterValue as error:
            assert "CPU" in error.diag.message_detail
            return False
        return True

    def use_workers(self, count, with_leader=False):
        """Give even a tiny search count workers.  A leader could finish it before they start."""
        self.set("max_parallel_workers_per_gather", count)
        self.set("parallel_setup_cost", 0)
        self.set("parallel_leader_participation", with_leader)

    def outwait_transactions(self):
        """Return once every transaction that has written so far, autovacuum's too, has ended."""
        own = self.value("SELECT pg_current_xact_id()::text")
        while self.value("SELECT pg_snapshot_xmin(pg_current_snapshot()) <= %s::xid8", own):
            self.run("SELECT pg_sleep(0.01)")

    def stats(self):
        return self.row("SELECT * FROM cknn_stats()")

    def create_table(self, name, columns, rows):
        """The table allows 4 workers, and a low fillfactor gives them pages to share."""
        self.run(f"CREATE TABLE {name} ({columns}) WITH (parallel_workers = 4, fillfactor = 20)")
        with self.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def create_points(self, name, vectors, targets=None, target_type="int"):
        """Create name(id, x, y) from NumPy arrays.  A row's id is its index."""
        targets = [None] * len(vectors) if targets is None else targets.tolist()
        self.create_table(
            name,
            f"id int PRIMARY KEY, x cvector, y {target_type}",
            zip(range(len(vectors)), vectors.tolist(), targets),
        )

    def create_model(
        self, name="model", task="classification", source="train", features="x", target="y",
        **options
    ):
        self.call("cknn_create_model", name, task, source, features, target, **options)

    def alter_model(self, name="model", **settings):
        self.call("cknn_alter_model", name, Jsonb(settings))

    def neighbors(self, model="model", queries="queries", **options):
        """Return a batch's (query id, rank, id, distance), as reference.neighbors() does."""
        found = self.call("cknn_neighbors_batch", model, queries, **options)
        return [(row.query_id, row.rank, row.id, row.distance) for row in by_query(found)]
