"""Tables to learn from, and shorthand for training "model" and asking it."""

import numpy as np
from psycopg.types.json import Jsonb


def create(db, columns, nrows):
    """The columns are SQL expressions of i."""
    db.run(f"""SELECT setseed(0);
               CREATE TABLE train AS SELECT i AS id, {columns} FROM generate_series(1, {nrows}) i;
               ALTER TABLE train ADD PRIMARY KEY (id)""")


def hidden_classes(rng, nrows, ndims=12):
    """One quiet direction tells three classes apart, among loud ones that say nothing."""
    y = np.arange(nrows) % 3
    x = rng.normal(0, 10, (nrows, ndims))
    x[:, 1] = x[:, 0] + y + rng.normal(0, 0.15, nrows)
    return x.astype(np.float32), y


def train(db, task="classification", features="x", source="train", **options):
    """Return what the report says of the new model."""
    report = db.call("cknn_train", "model", task, source, features, "y", Jsonb(options))
    return {fact: value for fact, value in report if fact != "previous score"}


def predict(db, **query):
    return db.row("SELECT * FROM cknn_predict('model', %s)", Jsonb(query))


def metrics(db, test="test"):
    """A label's metric goes by both names, with a space between."""
    rows = db.call("cknn_evaluate", "model", test)
    return {" ".join(filter(None, row[:2])): row.value for row in rows}


def accuracy(db):
    return metrics(db)["accuracy"]
