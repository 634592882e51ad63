"""From CSV files to tables, with pandas and psycopg 3.  See docs/loading.md."""

import re
from typing import Any

import numpy as np
import pandas as pd
from psycopg import Connection, sql

DEFAULTS = {"skipinitialspace": True, "float_precision": "round_trip"}
TOTAL = re.compile(r"(grand )?(totals?|sum):?\s*", re.IGNORECASE)
TEXT_COLUMNS = """
    SELECT attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = quote_ident(%s)::regclass AND typcategory IN ('S', 'E')"""


def _read(path: str, text: list[str | int], **options: Any) -> pd.DataFrame:
    """The columns in text, by name or position, keep their spelling."""
    kept = dict.fromkeys(text, lambda cell: cell or None)
    misfit = f"{path} has rows that do not fit its header: set sep, skiprows or index_col=False"
    try:
        frame = pd.read_csv(path, converters=kept, **DEFAULTS | options)
    except pd.errors.ParserError as error:
        raise ValueError(f"{misfit} ({str(error).strip()})") from error
    # pandas makes an index of the cells that a header is too short for, such as R's row names.
    if len(frame) and not isinstance(frame.index, pd.RangeIndex):
        if frame.index.nlevels > 1 or frame.shape[1] == 1 or frame.iloc[:, -1].isna().all():
            raise ValueError(misfit)
        frame = frame.reset_index(names="Unnamed: 0")
    frame = frame.dropna(how="all")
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


def load_table(conn: Connection[Any], table: str, path: str, **options: Any) -> None:
    """The table says which columns are text.  The options are pandas.read_csv's."""
    text = [name for (name,) in conn.execute(TEXT_COLUMNS, [table])]
    header = pd.read_csv(path, **DEFAULTS | options | {"nrows": 0})
    # The first column is usually an id, whose digits must not pass through a float.
    first = [] if "decimal" in options or "thousands" in options else [0]
    frame = _read(path, [*first, *(name for name in header if name.strip() in text)], **options)
    if frame.columns[0].startswith("Unnamed: "):
        raise ValueError(
            f"{path} has no name for its first column, or a header one cell short: "
            "save it with index=False in pandas, or row.names=FALSE in R"
        )
    copy_table(conn, table, frame)


def read_matrix(path: str, allow_gaps: bool = False, **options: Any) -> pd.DataFrame:
    """Numbers, with names in the first row and the first column."""
    frame = _read(path, [0], **options)
    if TOTAL.fullmatch(frame.columns[-1]):
        raise ValueError(
            f"{path} ends with a column of totals: set usecols=range({frame.shape[1] - 1})"
        )
    cells = frame.set_index(frame.columns[0])
    # One bad cell leaves its whole column as text, decimal commas included.
    numbers = cells.replace(re.escape(options.get("decimal", ".")), ".", regex=True)
    is_bad = numbers.apply(pd.to_numeric, errors="coerce").isna() & ~(cells.isna() & allow_gaps)
    for row, column in np.argwhere(is_bad.to_numpy()):
        place = f"row {cells.index[row]}, column {cells.columns[column]}"
        raise ValueError(f"{path} has no number in {place}: {cells.iat[row, column]}")
    return cells.astype(float)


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
