"""The guides run, and print what they show.

A guide's sql blocks go to psql, and its python blocks share one namespace.  A text block
is how the output of the block before it ends.
"""

import contextlib
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

DOCS = Path(__file__).parents[2] / "docs"
HOMES = (DOCS / "examples/homes.csv").read_text()
MATRIX = (DOCS / "examples/samples_as_columns.csv").read_text()


@pytest.fixture
def load_csv(tmp_path, monkeypatch):
    """The guides' module, with a copy of the examples as the working directory."""
    monkeypatch.chdir(shutil.copytree(DOCS / "examples", tmp_path / "examples"))
    monkeypatch.syspath_prepend(DOCS / "examples")
    import load_csv

    return load_csv


@pytest.fixture
def reader(empty_database, load_csv, monkeypatch):
    """A connection to the database in which the guide runs."""
    db = empty_database()
    db.run("CREATE EXTENSION cknn")
    monkeypatch.setenv("PGDATABASE", db.name)
    return db


def run_block(language, code, namespace):
    if language == "sql":
        return subprocess.check_output(
            ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--pset=footer=off"],
            input=code, text=True,
        )
    assert language == "python"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    return printed.getvalue()


def lines(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


def follow(guide):
    """Return the names that the guide's Python defined."""
    namespace = {}
    try:
        for language, code in re.findall(r"^```(\w*)\n(.*?)^```", guide, re.DOTALL | re.MULTILINE):
            if language != "text":
                printed = run_block(language, code, namespace)
            else:
                assert lines(printed)[-len(lines(code)):] == lines(code)
    finally:
        if "conn" in namespace:
            namespace["conn"].close()
    return namespace


def read_guide(name):
    return (DOCS / f"{name}.md").read_text()


def test_ticket_routing(reader):
    role = f"{reader.name}_helpdesk"  # roles outlive the database
    guide = read_guide("ticket-routing").replace("helpdesk", role)
    if not reader.rows("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        guide = guide.replace("CREATE EXTENSION IF NOT EXISTS vector;", "")
        guide = re.sub(r"\bvector\(256\)", "cvector(256)", guide)
    try:
        follow(guide)
    finally:
        if reader.value("SELECT to_regrole(%s)", role):
            reader.run(f"DROP OWNED BY {role}; DROP ROLE {role}")


@pytest.mark.slow
def test_gene_expression(reader):
    made = follow(read_guide("gene-expression"))

    levels, subtype = np.log2(1 + made["counts"]).round(3), made["subtype"]
    scaled = StandardScaler().fit(levels[:-3]).transform(levels)
    peer = KNeighborsClassifier(metric="correlation").fit(scaled[:-3], subtype[:-3])
    assert (peer.predict_proba(scaled[-3:]) == np.eye(3)[subtype[-3:]]).all()


def test_price_estimates(reader):
    follow(read_guide("price-estimates"))

    sales = pd.read_csv("sales.csv", index_col="id", parse_dates=["sold"]).dropna(subset="price")
    days = (sales.sold - sales.sold.min()).dt.days
    numbers = sales[["area_m2", "rooms", "built"]].assign(days=days)
    features = np.column_stack([
        StandardScaler().fit_transform(numbers.fillna(numbers.mean())),
        pd.get_dummies(sales[["zip", "heating"]].astype(str)) * np.sqrt(0.5),
    ])
    errors = []
    for row, day, price in zip(features, days, sales.price):
        is_earlier = (days < day).to_numpy()
        if is_earlier.any():
            peer = KNeighborsRegressor(min(3, is_earlier.sum()), weights="distance")
            peer.fit(features[is_earlier], sales.price[is_earlier])
            errors.append(abs(peer.predict([row])[0] - price))
    found = reader.value("SELECT value FROM cknn_evaluate('home_price') WHERE metric = 'mae'")
    assert found == pytest.approx(np.mean(errors))


def test_loading(reader):
    follow(read_guide("loading"))


def test_clients(reader):
    """test/clients runs the part on node-postgres."""
    follow(read_guide("clients").partition("## node-postgres")[0])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("dims", [1, 65536, 70001])
def test_numpy_round_trip(reader, rng, dims, binary):
    from cknn_numpy import register_cvector

    register_cvector(reader.connection)
    sent = rng.normal(size=(dims, 2))[:, 0]
    [received] = reader.connection.execute("SELECT %s", [sent], binary=binary).fetchone()

    assert received.dtype == np.float32
    assert received.tolist() == sent.astype(np.float32).tolist()
    with pytest.raises(ValueError, match="one-dimensional"):
        reader.run("SELECT %s", np.eye(2))


def semicolons(text):
    return text.replace(",", ";")


def quoted(text):
    return re.sub(r"[^,\n]+", r'"\g<0>"', text)


def padded(row, text):
    return row + "," * text.splitlines()[0].count(",") + "\n"


# How a file was saved, the options that it needs, and the error without them
SAVED = {
    "bom and crlf": (lambda text: "\ufeff" + text.replace("\n", "\r\n"), {}, None),
    "quotes": (quoted, {}, None),
    "blank rows": (lambda text: text.replace("\n", "\n\n", 2) + padded("", text), {}, None),
    "spaces": (lambda text: text.replace(",", ", "), {}, None),
    "empty column": (lambda text: text.replace("\n", ",\n"), {}, None),
    "NA": (lambda text: re.sub(r",(?=[,\n])", ",NA", text), {}, None),
    "semicolons": (semicolons, {"sep": ";"}, "one column.*sep"),
    "semicolons and decimal commas": (
        lambda text: semicolons(text).replace(".", ","),
        {"sep": ";", "decimal": ","},
        "do not fit its header.*sep",
    ),
    "decimal commas": (lambda text: quoted(text).replace(".", ","), {"decimal": ","}, r"\d,\d"),
    "title": (lambda text: "Export\n\n" + text, {"skiprows": 2}, "header.*skiprows"),
    "padded title": (lambda text: padded("Export", text) + text, {"skiprows": 1}, "title.*skip"),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("shape", ["table", "matrix"])
def test_file_saved_by_a_spreadsheet(db, load_csv, shape, form):
    save, options, error = SAVED[form]
    if shape == "table":
        text = HOMES
        db.run(re.search(r"CREATE TABLE homes.*?;", read_guide("loading"), re.DOTALL)[0])
        db.run("ALTER TABLE homes RENAME TO loaded")
        with db.connection.cursor().copy("COPY loaded FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(text)
        expected = db.rows("DELETE FROM loaded RETURNING *")
    else:
        text = MATRIX
        db.run("CREATE TABLE loaded (sample text, levels cvector)")
        expected = [
            ("S1", "[5.25,0.5,7.75,2]"), ("S2", "[4.5,1.25,8,2.5]"), ("S3", "[0.75,6.5,1.5,9.25]")
        ]
    Path("saved.csv").write_bytes(save(text).encode())

    def load(**options):
        if shape == "table":
            frame = load_csv.read_table("saved.csv", **options)
            load_csv.copy_table(db.connection, "loaded", frame)
        else:
            frame = load_csv.read_matrix("saved.csv", **options).T
            load_csv.copy_matrix(db.connection, "loaded", frame)

    if error:
        with pytest.raises((ValueError, psycopg.Error), match=error):
            load()
    load(**options)

    assert db.rows("SELECT * FROM loaded ORDER BY 1") == expected


@pytest.mark.parametrize("axis, option, value", [(0, "nrows", 4), (1, "usecols", range(4))])
def test_totals_are_not_loaded_as_data(load_csv, axis, option, value):
    clean = load_csv.read_matrix("samples_as_columns.csv")
    totals = clean.sum(axis=axis).to_frame("Total")
    pd.concat([clean, totals if axis else totals.T], axis=axis).to_csv("totals.csv")

    with pytest.raises(ValueError, match=rf"totals: set {option}=(range\()?4"):
        load_csv.read_matrix("totals.csv")
    assert load_csv.read_matrix("totals.csv", **{option: value}).equals(clean)


def test_file_with_no_rows_is_an_error(load_csv):
    Path("header.csv").write_text(HOMES.splitlines()[0])

    with pytest.raises(ValueError, match="no rows"):
        load_csv.read_table("header.csv")


def test_gap_in_a_matrix_is_an_error(db, load_csv):
    Path("gap.csv").write_text(MATRIX.replace("1.25", "NA"))
    db.run("CREATE TABLE loaded (sample text, levels cvector)")

    with pytest.raises(psycopg.DataError, match="element 2"):
        load_csv.copy_matrix(db.connection, "loaded", load_csv.read_matrix("gap.csv").T)


def test_samples_as_rows_past_the_column_limit(db, load_csv, rng):
    levels = rng.normal(size=(3, 2000)).astype(np.float32)
    pd.DataFrame(levels, ["007", "08", "9"]).to_csv("wide.csv")
    db.run("CREATE TABLE loaded (sample text, levels cvector(2000))")

    load_csv.copy_matrix(db.connection, "loaded", load_csv.read_matrix("wide.csv"))

    names, vectors = zip(*db.rows("SELECT sample, levels::real[] FROM loaded ORDER BY 1"))
    assert names == ("007", "08", "9")
    assert np.array_equal(np.float32(vectors), levels)
