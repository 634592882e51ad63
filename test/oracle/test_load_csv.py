"""docs/examples/load_csv.py loads a file as it was meant, or says what is wrong with it."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
import pytest

from test_guides import DOCS, read_guide

HOMES = (DOCS / "examples/homes.csv").read_text()
MATRIX = (DOCS / "examples/samples_as_columns.csv").read_text()


@pytest.fixture
def load_csv(tmp_path, monkeypatch):
    """The module, with a copy of the examples as the working directory."""
    monkeypatch.chdir(shutil.copytree(DOCS / "examples", tmp_path / "examples"))
    monkeypatch.syspath_prepend(DOCS / "examples")
    import load_csv

    return load_csv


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
    "commas after rows": (
        lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
        {"index_col": False},
        "do not fit its header.*index_col=False",
    ),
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
            load_csv.load_table(db.connection, "loaded", "saved.csv", **options)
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
        load_csv.read_matrix("header.csv")


@pytest.mark.parametrize("header", ["id,label,dose", "id, label , dose"])
@pytest.mark.parametrize("labels", [
    ["None", "None", "Severe"], ["NA", "null", "nan"], ["TRUE", "FALSE", "true"],
    ["007", "1e3", "1.50"],
])
@pytest.mark.parametrize("kind", ["text", "varchar(6)", "grade"])
def test_text_stays_text(db, load_csv, kind, labels, header):
    db.run(f"CREATE TYPE grade AS ENUM {tuple(set(labels))}")
    db.run(f'CREATE TABLE "Trial 1" (id int, label {kind}, dose int)')
    rows = "1,{},NA\n2,{},5.0\n3,{},#N/A\n4,,7\n".format(*labels)
    Path("trial.csv").write_text(f"{header}\n{rows}")

    load_csv.load_table(db.connection, "Trial 1", "trial.csv")

    assert db.rows('SELECT * FROM "Trial 1" ORDER BY id') == [
        (1, labels[0], None), (2, labels[1], 5), (3, labels[2], None), (4, None, 7)
    ]


def test_long_number_keeps_its_digits_as_str(db, load_csv):
    db.run("CREATE TABLE loaded (id int, amount numeric)")
    Path("long.csv").write_text("id,amount\n1,0.12345678901234567891\n")

    load_csv.load_table(db.connection, "loaded", "long.csv", dtype={"amount": str})

    assert db.value("SELECT amount::text FROM loaded") == "0.12345678901234567891"


@pytest.mark.parametrize("names", [["NA", "None"], ["007", "08"], ["0", "1"]])
@pytest.mark.parametrize("corner", ["gene,", ",", ""], ids=["named", "pandas", "R"])
@pytest.mark.parametrize("sep", [",", " ", "\t"])
def test_matrix_keeps_every_name(load_csv, names, corner, sep):
    text = '{0}"{1}","{2}"\n"{1}",1,2\n"{2}",3,4\n'.format(corner, *names)
    Path("names.csv").write_text(text.replace(",", sep))

    matrix = load_csv.read_matrix("names.csv", sep=sep)

    assert matrix.to_dict("split") == {"index": names, "columns": names, "data": [[1, 2], [3, 4]]}


@pytest.mark.parametrize("corner", [",", ""], ids=["pandas", "R"])
def test_row_names_in_a_table_are_an_error(db, load_csv, corner):
    db.run("CREATE TABLE loaded (id int, label text)")
    Path("named.csv").write_text(f"{corner}id,label\n0,5,a\n1,6,b\n")

    with pytest.raises(ValueError, match="no name for its first column.*short.*index=False"):
        load_csv.load_table(db.connection, "loaded", "named.csv")


@pytest.mark.parametrize("decimal", [".", ","])
@pytest.mark.parametrize("cell, shown", [("#DIV/0!", "#DIV/0!"), ("", "nan"), ("NA", "nan")])
def test_bad_cell_in_a_matrix_is_located(load_csv, cell, shown, decimal):
    Path("bad.csv").write_text(semicolons(MATRIX).replace("1.25", cell).replace(".", decimal))

    with pytest.raises(ValueError, match=f"row G2, column S2: {shown}$"):
        load_csv.read_matrix("bad.csv", sep=";", decimal=decimal)
    matrix = load_csv.read_matrix(
        "bad.csv", allow_gaps=True, na_values=["#DIV/0!"], sep=";", decimal=decimal
    )

    assert matrix.S2.fillna(-1).tolist() == [4.5, -1, 8, 2.5]


def test_text_in_a_matrix_is_not_a_gap(load_csv):
    Path("bad.csv").write_text(MATRIX.replace("0.5", "").replace("1.25", "<1"))

    with pytest.raises(ValueError, match="row G2, column S2: <1$"):
        load_csv.read_matrix("bad.csv", allow_gaps=True)


def test_samples_as_rows_past_the_column_limit(db, load_csv, rng):
    levels = rng.normal(size=(3, 2000)).astype(np.float32)
    pd.DataFrame(levels, ["007", "08", "9"]).to_csv("wide.csv")
    db.run("CREATE TABLE loaded (sample text, levels cvector(2000))")

    load_csv.copy_matrix(db.connection, "loaded", load_csv.read_matrix("wide.csv"))

    names, vectors = zip(*db.rows("SELECT sample, levels::real[] FROM loaded ORDER BY 1"))
    assert names == ("007", "08", "9")
    assert np.array_equal(np.float32(vectors), levels)


def test_number_options_apply_to_the_first_column(db, load_csv):
    db.run("CREATE TABLE loaded (amount numeric, other numeric)")
    Path("saved.csv").write_text("amount;other\n182.000;182.000\n48,5;48,5\n")
    load_csv.load_table(db.connection, "loaded", "saved.csv", sep=";", decimal=",", thousands=".")

    assert db.rows("SELECT * FROM loaded ORDER BY 1") == [(48.5, 48.5), (182000, 182000)]
