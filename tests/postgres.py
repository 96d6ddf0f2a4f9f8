"""A throwaway PostgreSQL server on loopback, from the system's binaries."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg2


def find_binaries():
    """The folder that holds initdb, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Server:
    def __init__(self, folder, settings):
        self.folder, self.data, self.password = folder, folder / "data", secrets.token_hex(12)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "''",
            **settings,
        }
        (folder / "password").write_text(self.password)
        if os.geteuid() == 0:  # the server refuses to run as root
            for path in (folder, folder / "password"):
                shutil.chown(path, "postgres")
        self._run("initdb", "-U", "postgres", "-A", "password", "--pwfile=password", "-E", "UTF8", "--locale=C", "-N")

    def start(self):
        options = " ".join(f"-c {name}={value}" for name, value in self.settings.items())
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        """As abruptly as a crash."""
        if (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def url(self, name):
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/{name}"

    def create_database(self, name=None):
        """The URL of a new, empty database."""
        name = name or f"test_{secrets.token_hex(6)}"
        with closing(psycopg2.connect(self.url("postgres"))) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        user = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        command = [find_binaries() / program, "-D", self.data, *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **user)


@contextmanager
def throwaway_postgres(**settings):
    """`settings` are the server's. By default it does not wait for the disk, and its time zone is not UTC."""
    with tempfile.TemporaryDirectory(prefix="mcweather-postgres-") as folder:
        server = Server(Path(folder), {"fsync": "off", "timezone": "Asia/Singapore", **settings})
        try:
            server.start()
            yield server
        finally:
            server.stop()
