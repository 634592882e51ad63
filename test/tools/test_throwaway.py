"""tools/lib reaches no server but a throwaway one.  The driver is a mock, so nothing connects."""

from unittest.mock import Mock

import pytest

from cluster import NoThrowawayServer, extra_server
from database import Database

FOLDER = "/nonexistent/cknn.abcdef/server"


@pytest.fixture(autouse=True)
def connect(monkeypatch: pytest.MonkeyPatch) -> Mock:
    """Sets the environment as tools/with-server does."""
    monkeypatch.setenv("PGHOST", FOLDER)
    monkeypatch.setenv("PGPORT", "5432")
    for variable in "PGHOSTADDR", "PGSERVICE":
        monkeypatch.delenv(variable, raising=False)
    mock = Mock()
    monkeypatch.setattr("psycopg.connect", mock)
    return mock


def test_server_is_named_to_the_driver(connect: Mock) -> None:
    Database()

    assert connect.call_args.kwargs["host"] == FOLDER


@pytest.mark.parametrize("variable, value", [
    ("PGHOST", None), ("PGHOST", ""), ("PGHOST", "/nonexistent/postgresql"),
    ("PGHOST", "db.invalid"), ("PGHOST", "cknn.invalid/server"),
    ("PGHOSTADDR", "invalid"), ("PGSERVICE", "invalid"),
])
def test_any_other_is_refused(
    connect: Mock, monkeypatch: pytest.MonkeyPatch, variable: str, value: str | None
) -> None:
    if value is None:
        monkeypatch.delenv(variable)
    else:
        monkeypatch.setenv(variable, value)

    with pytest.raises(NoThrowawayServer, match=variable):
        Database()
    with pytest.raises(NoThrowawayServer, match=variable), extra_server("shard", {}):
        pass
    connect.assert_not_called()
