"""From CSV files to tables, with pandas and psycopg 3.  See docs/loading.md."""

import re
import warnings
from typing import Any

import pandas as pd
from psycopg import Connection, sql

TOTAL = re.compile(r"(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def read_table(path: str, **options: Any) -> pd.DataFrame:
    """The options are pandas.read_csv's.  The first column stays text, so 007 is not 7."""
    defaults = {
        "dtype": {0: str},
        "index_col": False,
        "skipinitialspace": True,
        "float_precision": "round_trip",
    }
    with warnings.catch_warnings():
        # pandas would drop the cells that have no header, and only warn.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        try:
            frame = pd.read_csv(path, **defaults | options).dropna(how="all")
        except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
            raise ValueError(
                f"{path} has rows that do not fit its header: set sep or skiprows ({error})"
            ) from error
    if frame.shape[1] == 1:
        raise ValueError(f"{path} has one column, {frame.columns[0][:40]!r}: set sep or skiprows")
    if frame.empty:
        raise ValueError(f"{path} has no rows")
    if TOTAL.fullmatch(str(frame.iloc[-1, 0])):
        raise ValueError(f"{path} ends with a row of totals: set nrows={frame.index[-1]}")

    is_padding = frame.columns.str.startswith("Unnamed: ") & frame.isna().all()
    frame = frame.loc[:, ~is_padding].rename(columns=str.strip)
    if frame.columns[1:].str.startswith("Unnamed: ").any():
        raise ValueError(f"{path} has columns with no name: if it has a title, set skiprows")
    return frame


def read_matrix(path: str, **options: Any) -> pd.DataFrame:
    """Numbers, with names in the first row and the first column."""
    frame = read_table(path, **options)
    if TOTAL.fullmatch(frame.columns[-1]):
        raise ValueError(
            f"{path} ends with a column of totals: set usecols=range({frame.shape[1] - 1})"
        )
    return frame.set_index(frame.columns[0]).astype(float)


def copy_table(conn: Connection[Any], table: str, frame: pd.DataFrame) -> None:
    """Columns are matched by name, and missing values become NULL."""
    statement = sql.SQL("COPY {} ({}) FROM STDIN").format(
        sql.Identifier(table), sql.SQL(", ").join(map(sql.Identifier, frame.columns))
    )
    # A gap makes pandas read whole numbers as floats, which an integer column would refuse.
    cells = frame.convert_dtypes().astype(object).where(frame.notna(), None)
    with conn.cursor().copy(statement) as copy:
        for row in cells.itertuples(index=False, name=None):
            copy.write_row(row)


def copy_matrix(conn: Connection[Any], table: str, frame: pd.DataFrame) -> None:
    """The table has two columns, for each row's name and its vector."""
    with conn.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(table))) as copy:
        for name, values in zip(frame.index, frame.to_numpy()):
            copy.write_row((name, str(values.tolist())))
