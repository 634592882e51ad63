"""More servers beside the one of tools/with-server, which becomes their coordinator."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = "127.0.0.1"


def server_folder() -> Path:
    folder = Path(os.environ.get("PGHOST", ""))
    if not folder.match("cknn.*/server"):
        sys.exit("This starts and stops servers, so it only runs under tools/with-server.")
    return folder


def as_server(folder: Path, *command: str) -> None:
    """Run a command in a folder, as the user that servers run as."""
    owner = server_folder().stat()
    become = ["setpriv", f"--reuid={owner.st_uid}", f"--regid={owner.st_gid}", "--clear-groups"]
    subprocess.run(
        [*become, *command] if os.geteuid() == 0 else command,
        cwd=folder, check=True, stdout=subprocess.DEVNULL,
    )


def pg_ctl(folder: Path, *arguments: str) -> None:
    as_server(folder, "pg_ctl", "--silent", "--pgdata=data", "--log=log", *arguments)


@dataclass(frozen=True)
class Shard:
    """Its port needs the password.  Its socket does not, but is in a private folder."""

    folder: Path
    port: int
    password: str

    @property
    def conninfo(self) -> str:
        return f"host={self.folder} port={self.port}"

    @property
    def log(self) -> Path:
        return self.folder / "log"

    def start(self) -> None:
        pg_ctl(self.folder, "start")

    def stop(self) -> None:
        if (self.folder / "data/postmaster.pid").exists():
            pg_ctl(self.folder, "stop", "--mode=fast")


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def _create(shard: Shard, settings: Mapping[str, object]) -> None:
    as_server(server_folder(), "mkdir", str(shard.folder))
    (shard.folder / "password").write_text(shard.password)
    (shard.folder / "password").chmod(0o644)
    as_server(
        shard.folder, "initdb", "--pgdata=data", f"--username={os.environ['PGUSER']}",
        "--pwfile=password", "--auth-local=trust", "--auth-host=scram-sha-256",
        "--encoding=UTF8", "--locale=C", "--no-sync",
    )
    # The coordinator's file says where cknn is installed.
    lines = {
        "include": server_folder() / "data/postgresql.conf",
        "listen_addresses": LOOPBACK,
        "port": shard.port,
        "unix_socket_directories": shard.folder,
        **settings,
    }
    (shard.folder / "data/postgresql.conf").write_text(
        "".join(f"{name} = '{value}'\n" for name, value in lines.items())
    )


@contextmanager
def shard(name: str, settings: Mapping[str, object]) -> Iterator[Shard]:
    """Run an empty server on a free port of the loopback address."""
    made = Shard(server_folder() / name, _free_port(), secrets.token_hex())
    # By default, this signal would end Python and leave the server running.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _create(made, settings)
        made.start()
        yield made
    finally:
        made.stop()
        shutil.rmtree(made.folder)
        signal.signal(signal.SIGTERM, handler)
