"""A real PostgreSQL server, on a loopback port and in a folder of its own."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import psycopg

PASSWORD = "s3cret/p@ss"
LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


def find_programs():
    """Debian keeps them off the path."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, durable=False, parent=None):
        self.folder, self._names = Path(tempfile.mkdtemp(prefix="asi-postgres-", dir=parent)), count()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._options = f"-h 127.0.0.1 -p {self.port} -k '' -N 200{'' if durable else ' -F -c max_wal_size=64MB'}"
        login = "-U", "asi", "-A", "password", "--pwfile", "password"
        self.run("initdb", "-D", "data", *login, "-E", "UTF8", "--locale", LOCALE, "--no-sync")
        self.start()

    def run(self, program, *arguments):
        environment = {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGUSER": "asi", "PGPASSWORD": PASSWORD}
        command = [find_programs() / program, *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self._user, env=environment, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", self._options, "start")

    def stop(self):
        """As a crash would."""
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def connect(self, url=None):
        name = url.rpartition("/")[2] if url else "postgres"
        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="asi", password=PASSWORD, dbname=name, autocommit=True
        )

    def new_database(self):
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE agent_{(number := next(self._names))}")
        return f"postgresql://asi:{PASSWORD}@127.0.0.1:{self.port}/agent_{number}"

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)
