"""Throwaway servers: the one of tools/with-server, and more beside it."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"


class NoThrowawayServer(RuntimeError):
    """The environment names no server, or one that may be somebody's own."""


@dataclass(frozen=True)
class Server:
    """Its port needs the password.  Its socket does not, but is in a private folder."""

    folder: Path
    port: int
    password: str = ""

    @property
    def conninfo(self) -> str:
        return f"host={self.folder} port={self.port}"

    @property
    def log(self) -> Path:
        return self.folder / "log"

    def run(self, *command: str, environment: Mapping[str, str] = {}) -> None:
        """Run a command in the server's folder, as its user."""
        owner = self.folder.stat()
        become: dict[str, Any] = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
        subprocess.run(
            command, cwd=self.folder, env={**os.environ, **environment}, check=True,
            stdout=subprocess.DEVNULL, **(become if os.geteuid() == 0 else {}),
        )

    def start(
        self, settings: Mapping[str, object] = {}, environment: Mapping[str, str] = {}
    ) -> None:
        """The settings hold until it stops."""
        options = " ".join(f"-c {name}={value}" for name, value in settings.items())
        self._pg_ctl("start", f"--options={options}", environment=environment)

    def stop(self) -> None:
        if (self.folder / "data/postmaster.pid").exists():
            self._pg_ctl("stop", "--mode=fast")

    def _pg_ctl(self, *arguments: str, environment: Mapping[str, str] = {}) -> None:
        self.run(
            "pg_ctl", "--silent", "--pgdata=data", "--log=log", *arguments, environment=environment
        )


def main_server() -> Server:
    """Return the server of tools/with-server, which has a socket only."""
    folder = Path(os.environ.get("PGHOST", ""))
    if not (folder.is_absolute() and folder.match("cknn.*/server")):
        raise NoThrowawayServer("PGHOST names no throwaway server. Run under tools/with-server.")
    for variable in "PGHOSTADDR", "PGSERVICE":
        if os.environ.get(variable):
            raise NoThrowawayServer(f"{variable} could lead away from the throwaway server.")
    return Server(folder, int(os.environ["PGPORT"]))


@contextmanager
def extra_server(name: str, settings: Mapping[str, object]) -> Iterator[Server]:
    """Run an empty server on a free port of the loopback address."""
    main = main_server()
    with socket.create_server((LOOPBACK, 0)) as probe:
        server = Server(main.folder / name, probe.getsockname()[1], secrets.token_hex())
    main.run("mkdir", name)
    # By default, this signal would end Python and leave the server running.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _create(server, main, settings)
        server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.folder)
        signal.signal(signal.SIGTERM, handler)


def _create(server: Server, main: Server, settings: Mapping[str, object]) -> None:
    (server.folder / "password").write_text(server.password)
    (server.folder / "password").chmod(0o644)
    server.run(
        "initdb", "--pgdata=data", f"--username={os.environ['PGUSER']}",
        "--pwfile=password", "--auth-local=trust", "--auth-host=scram-sha-256",
        "--encoding=UTF8", "--locale=C", "--no-sync",
    )
    # The main server's file says where cknn is installed.
    lines = {
        "include": main.folder / "data/postgresql.conf",
        "listen_addresses": LOOPBACK,
        "port": server.port,
        "unix_socket_directories": server.folder,
        **settings,
    }
    (server.folder / "data/postgresql.conf").write_text(
        "".join(f"{name} = '{value}'\n" for name, value in lines.items())
    )
